// Known work for node. Each line of input names a scene, which answers in JSON.
'use strict';
const { Worker, isMainThread } = require('worker_threads');
const readline = require('readline');
const vm = require('vm');

const kept = [];

function heavy(seed) {
  for (let i = 0; i < 6000 * scale; i++) seed = (seed * 31 + i) % 1000003;
  return seed;
}

class Helper {
  static light(seed) {
    for (let i = 0; i < 2000 * scale; i++) seed = (seed * 31 + i) % 1000003;
    return seed;
  }
}

// Uneven work can't fall into step with the sampler.
let scale = 1;

function both(seed) {
  scale = 1 + Math.floor(Math.random() * 10);
  return heavy(seed) + Helper.light(seed);
}

// By CPU time, so that a busy machine gives as many samples.
function shares(milliseconds = 2000) {
  let seed = 1;
  for (const began = process.cpuUsage(); process.cpuUsage(began).user < milliseconds * 1000;) {
    for (let round = 0; round < 50; round++) seed = both(seed) % 1000;
  }
  return seed;
}

const größe関数 = () => kept.push(Buffer.alloc(8 << 20));

function leakBuffers() {
  for (let i = 0; i < 20; i++) kept.push(Buffer.alloc(16 << 20));
  [1].forEach(größe関数);
}

function sleeper() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60000);
}

function inWorker() {
  shares(1500);
  sleeper();
}

function startWorker() {
  new Worker(__filename).unref();
}

// Function N allocates a block of a size that gives N away. The collector moves and frees them all.
function shortLived() {
  for (let number = 0; number < 3000; number++) {
    const source = `${'\n'.repeat(number % 7)}(function f${number}() {
      new ArrayBuffer(${8000000 + number}); })()`;
    vm.runInThisContext(source, { filename: `made${number}.js` });
    if (number % 100 === 0) global.gc();
  }
}

// Function N is at line 100,000 N + 1 of a script of 10 MB, and is called only once.
function bundle() {
  const filler = '//        \n'.repeat(99999);
  for (const prefix of ['narrow', '関']) {
    let source = '';
    for (let number = 0; number < 10; number++) {
      const name = prefix + number;
      source += `function ${name}() { new ArrayBuffer(9000000); } ${name}();\n${filler}`;
    }
    vm.runInThisContext(source, { filename: `${prefix}.js` });
  }
}

function descend(depth) {
  return depth ? descend(depth - 1) + 1 : new ArrayBuffer(10000000).byteLength;
}

function deep() {
  return descend(5000);
}

if (!isMainThread) {
  inWorker();
} else {
  const scenes = { shares, leakBuffers, startWorker, shortLived, bundle, deep };
  readline.createInterface({ input: process.stdin }).on('line', (line) => {
    console.log(JSON.stringify(scenes[line]() ?? null));
  });
  console.log('ready');
}
