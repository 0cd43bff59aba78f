// Known work for V8's own parts. Each line of input names a scene, which answers in JSON.
'use strict';
const fs = require('fs');
const readline = require('readline');
const vm = require('vm');

// By CPU time, so that a busy machine gives as many samples.
function repeat(work, milliseconds = 1000) {
  for (const began = process.cpuUsage(); process.cpuUsage(began).user < milliseconds * 1000;) work();
}

// Uneven work can't fall into step with the sampler.
function uneven(size) {
  return Math.floor(size * (0.5 + Math.random()));
}

function spin(rounds) {
  let seed = 1;
  for (let i = 0; i < rounds; i++) seed = (seed * 31 + i) % 1000003;
  return seed;
}

const live = new Array(300000).fill(null);
let next = 0;

function churn() {
  for (let i = uneven(30000); i > 0; i--) live[next++ % live.length] = { i, parts: [i, i] };
}

function allocate() {
  repeat(churn);
}

function tidy() {
  const began = process.cpuUsage();
  global.gc();
  const { user, system } = process.cpuUsage(began);
  return (user + system) * 1000;
}

// The nanoseconds that all threads have used during collections.
function collect() {
  let used = 0;
  repeat(() => {
    used += tidy();
    spin(uneven(10000000));
  }, 1500);
  return used;
}

function validate(size) {
  return /^(a|aa)+[;<é]$/.test('a'.repeat(size));
}

function tokenize(text) {
  return text.replace(/\w+関$/g, '');
}

function match() {
  repeat(() => validate(24) + tokenize(`${'b'.repeat(uneven(1000))}関.`));
}

function progress() {
  return spin(uneven(100000));
}

function hashUpload(digest) {
  return digest(uneven(200000));
}

// While this library loads, none of the code that V8 has generated can be read.
function loadPlugin(path) {
  try {
    process.dlopen({ exports: {} }, path);
  } catch {
    // It is no addon.
  }
}

function digestOf(path, callback) {
  const compiled = new WebAssembly.Module(fs.readFileSync(path));
  return new WebAssembly.Instance(compiled, { env: { progress: callback } }).exports.digest;
}

function hide(path, plugin) {
  hashUpload(digestOf(path, loadPlugin.bind(null, plugin)));
}

function hash(path) {
  const digest = digestOf(path, progress);
  repeat(() => hashUpload(digest));
}

// Each function allocates a block whose size gives it away.
function namesakes() {
  const body = (number) => `{new ArrayBuffer(${7000000 + number})}`;
  const run = (filename, source) => vm.runInThisContext(source, { filename });
  run('/srv/short.js', `({e()${body(0)}}).e();({e()${body(1)}}).e()`);
  run('/srv/app.min.js', `({e()${body(2)}}).e();${' '.repeat(3e6)}({e()${body(3)}}).e()`);
  run('/srv/routes/index.js', `\n[0].forEach(() => ${body(4)});\n[0].forEach(function plain() ${body(5)})`);
  run('/srv/node_modules/a/node_modules/b/lib/関.js', `/* 関 */\n  (() => ${body(6)})()`);
}

const scenes = { allocate, collect, match, hash, hide, namesakes };
readline.createInterface({ input: process.stdin }).on('line', (line) => {
  const [scene, ...words] = line.split(' ');
  console.log(JSON.stringify(scenes[scene](...words) ?? null));
});
console.log('ready');
