// growth.js PATTERN...: each pattern runs ten times a second, and makes about 1 MiB of objects.
// Those whose names start with `leak` keep growing. With EXPRESS set, they are an app's routes.
'use strict';
const http = require('http');
const vm = require('vm');

const COUNT = Number(process.env.COUNT ?? 4000);
let serial = 0;

function leakIntoMap(state) {
  state.map ??= new Map();
  for (let i = 0; i < COUNT; i++)
    state.map.set(serial++, { visits: new Array(16).fill(i), seen: i });
  if (state.map.size === 60 * COUNT) console.log('grown');
}

// It also makes as much that is promoted and then dies.
function leakAmongGarbage(state) {
  state.kept ??= [];
  state.recent ??= [];
  for (let i = 0; i < 2 * COUNT; i++)
    (i % 2 ? state.kept : state.recent).push(new Array(26).fill(i));
  if (state.recent.length >= 20 * COUNT) state.recent = [];
}

function leakNumbers(state) {
  state.kept ??= [];
  for (let i = 0; i < 16 * COUNT; i++) state.kept.push(i);
}

// No one of its 4,096 stacks keeps enough to be named.
function leakEverywhere(state) {
  state.kept ??= [];
  state.makers ??= Array.from({ length: 4096 }, (_, i) =>
    vm.runInThisContext(`(function make${i}() { return new Array(26).fill(0); })`));
  for (const make of state.makers) state.kept.push(make());
}

function dieYoung(state) {
  for (let i = 0; i < 20 * COUNT; i++) state.last = new Array(26).fill(i);
}

function dieOld(state) {
  if (!(state.batch?.length < 20 * COUNT)) state.batch = [];
  for (let i = 0; i < COUNT; i++) state.batch.push(new Array(26).fill(i));
}

function evictOldest(state) {
  state.ring ??= [];
  for (let i = 0; i < COUNT; i++) {
    state.next = ((state.next ?? 0) + 1) % (10 * COUNT);
    state.ring[state.next] = new Array(26).fill(i);
  }
}

// It is filled at once, and takes half a minute to replace most of its entries.
function refresh(state) {
  state.cache ??= Array.from({ length: 200 * COUNT }, (_, i) => new Array(26).fill(i));
  for (let i = 0; i < COUNT; i++)
    state.cache[Math.floor(Math.random() * state.cache.length)] = new Array(26).fill(i);
}

const patterns = { leakIntoMap, leakAmongGarbage, leakNumbers, leakEverywhere, dieYoung, dieOld,
                   evictOldest, refresh };
const chosen = process.argv.slice(2).map((name) => [name, patterns[name], {}]);

if (process.env.EXPRESS) {
  const app = require(process.env.EXPRESS)();
  for (const [name, pattern, state] of chosen) {
    app.get(`/${name}`, (request, response) => {
      pattern(state);
      response.json({ name });
    });
  }
  const server = app.listen(0, '127.0.0.1', () => {
    const { port } = server.address();
    const agent = new http.Agent({ keepAlive: true });
    setInterval(() => {
      for (const [name] of chosen)
        http.get({ host: '127.0.0.1', port, agent, path: `/${name}` }, (reply) => reply.resume());
    }, 100);
  });
} else {
  setInterval(() => chosen.forEach(([, pattern, state]) => pattern(state)), 100);
}
console.log('ready');
