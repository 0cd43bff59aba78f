// Scenes that make JavaScript objects. Each line of input names one, and gets its result in JSON.
'use strict';
const inspector = require('inspector');
const readline = require('readline');
const v8 = require('v8');
const { Worker, isMainThread, parentPort, workerData } = require('worker_threads');

const kept = (globalThis.kept = []);

class Entry {
  constructor(i) { this.a = this.b = this.c = this.d = this.e = i; }
}

class Link {
  constructor(next, i) { this.next = next; this.i = i; }
}

// Both are small enough to be inlined.
function keepOne(list, i) {
  list[i] = new Entry(i);
}

function dropOne(i) {
  globalThis.last = [i, i, i, i, i, i, i, i, i, i];
}

function handle(list, i) {
  keepOne(list, i);
  // A call in between keeps V8 from making both objects in one allocation.
  if (Date.now() && i % 3) dropOne(i);
}

// Returns by how much V8 says that its heap has grown. It needs --expose-gc.
function keep() {
  globalThis.gc();
  const before = process.memoryUsage().heapUsed;
  for (let round = 0; round < 1000; round++) {
    const list = new Array(1000);
    for (let i = 0; i < list.length; i++) Reflect.apply(handle, null, [list, i]);
    kept.push(list);
  }
  globalThis.gc();
  return process.memoryUsage().heapUsed - before;
}

function makeChain() {
  let chain = null;
  for (let i = 0; i < 100; i++) chain = new Link(chain, i);
  kept.push(chain);
}

function serve(i) {
  dropOne(Date.now() + i);
  makeChain();
}

function keepChains() {
  globalThis.gc();
  const before = process.memoryUsage().heapUsed;
  for (let i = 0; i < 10000; i++) Reflect.apply(serve, null, [i]);
  globalThis.gc();
  return process.memoryUsage().heapUsed - before;
}

async function churn() {
  for (let round = 0; round < 40; round++) {
    for (let i = 0; i < 150000; i++) dropOne(i);
    await new Promise((resolve) => setTimeout(resolve, 15));
  }
}

function release() {
  kept.length = 0;
  globalThis.gc();
}

let worker;

function startWorker() {
  worker = new Worker(__filename, { workerData: 'keep' });
  return new Promise((resolve) => worker.once('message', resolve));
}

function endWorker() {
  return worker.terminate();
}

function block() {
  console.log('null');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

let session, handleOfV8;

function post(method, parameters) {
  let result;
  session.post(method, parameters, (error, answer) => {
    if (error) throw error;
    result = answer;
  });
  return result;
}

function startInspector() {
  session = new inspector.Session();
  session.connect();
  post('HeapProfiler.startSampling', { samplingInterval: 16384 });
}

function stopInspector() {
  const { profile } = post('HeapProfiler.stopSampling');
  session.disconnect();
  return profile.samples.length;
}

function startOfV8() {
  handleOfV8 = v8.startHeapProfile?.();
  return Boolean(handleOfV8);
}

function stopOfV8() {
  return JSON.parse(handleOfV8.stop()).samples.length;
}

// Moves the starts of arrays that V8 has marked, and ends workers in each way meanwhile.
async function shiftQueues() {
  const queues = new Array(2000).fill([]);
  for (let round = 0; round < (isMainThread ? 60 : 3); round++) {
    if (isMainThread && round % 20 === 0) {
      const helper = new Worker(__filename, { workerData: round ? 'shift' : 'exit' });
      if (round === 20) helper.once('online', () => helper.terminate());
    }
    for (let i = 0; i < 300; i++) {
      queues[(round * 300 + i) % queues.length] = new Array(200 + 5 * i).fill(i % 2 ? {} : 0.5);
      for (let j = 0; j < 8; j++) queues[Math.floor(Math.random() * queues.length)].shift();
    }
    await new Promise(setImmediate);
  }
}

if (isMainThread) {
  const scenes = { keep, keepChains, churn, release, startWorker, endWorker, block,
                   startInspector, stopInspector, startOfV8, stopOfV8, shiftQueues };
  readline.createInterface({ input: process.stdin }).on('line', async (line) => {
    console.log(JSON.stringify((await scenes[line]()) ?? null));
  });
  console.log('ready');
} else if (workerData === 'keep') {
  parentPort.on('message', () => {});
  parentPort.postMessage(keep());
} else {
  shiftQueues().then(() => workerData === 'exit' && process.exit());
}
