// The flame graph's names, recursion and ranking, without a browser.
"use strict";

const assert = require("node:assert/strict");
const test = require("node:test");
const {load, profileOf, treeOf, rowsOf, seeded} = require("./support.js");

const {
  Comparison, Profile, shorten, isWithinError, findCommonFactor, sureChange, readMillis, findSuspect,
  rankSiblings,
} = load();

const cpu = (seconds, hz = 100) =>
  ({types: [["samples", "count"], ["cpu", "nanoseconds"]], period: 1e9 / hz, durationNanos: 1e9 * seconds});

// From {"main;work": samples}.
const recording = (head, counts) => profileOf(head,
  Object.fromEntries(Object.entries(counts).map(([stack, count]) => [stack, [count, count * head.period]])));

test("a name of any length keeps its method", () => {
  const methods = {
    "app::detail::Codec<Json, std::vector<int>, 4>::encode<int>(char const*, int) const": "encode",
    "(anonymous namespace)::Less<Key>::operator<(Key const&, Key const&) (sort.cc)": "operator<",
    "Pool<Job>::run(int)::{lambda(Job&)#1}::operator()(Job&) const": "operator()",
    "<alloc::vec::Vec<fn(u8) -> u8> as core::ops::Drop>::drop": "drop",
    "tokio::runtime::task::poll::{{closure}}": "{{closure}}",
    "Billing.charge.<locals>.retry (billing.py)": "retry",
    "Report.build.<locals>.<listcomp>": "<listcomp>",
    "Server.handleRequest (express/lib/app.min.js:1:5320)": "handleRequest",
    "(anonymous) (main.js:12:5)": " (main.js:12:5)",
    "libcrypto.so.3+0x1a2b0": "0x1a2b0",
  };
  for (const [name, method] of Object.entries(methods)) {
    for (let letters = method.length + 1; letters <= name.length; letters++) {
      const short = shorten(name, letters);
      assert.ok(short.length <= letters && short.includes(method), `${letters}: ${short}`);
    }
  }
  const name = "app::detail::Codec<Json, 4>::encode<int>(char const*)";
  assert.deepEqual([46, 30, 14, 4].map(letters => shorten(name, letters)), [
    "…Codec<Json, 4>::encode<int>(char const*)", "…Codec<Js…>::encode<int>(ch…)", "…encode<…>(…)", "enc…"]);
  assert.equal(shorten("e (app.min.js:1:5320)", 12), "e (…:1:5320)");
  assert.equal(shorten("RegExp: ^(a|b.c)+$", 14), "RegExp: ^(a|b…");
});

function folded(stack) {
  const {frames, repeats, sites, starts} = recording(cpu(1), {[[...stack].join(";")]: 1});
  return [...frames.subarray(0, starts[1])].map((site, at) =>
    sites[site].routine.name + (repeats[at] > 1 ? repeats[at] : "")).join("");
}

test("cycles of any length are folded, and a helper that is used twice is not", () => {
  assert.deepEqual(["mabababc", "mababa", "mabcabcabcd", "maabaabaab", "mwfwg"].map(folded),
    ["ma3b3c", "ma2b2a", "ma3b3c3d", "ma6b3", "mwfwg"]);
});

test("folding loses no function, keeps the leaf, and makes up no call", () => {
  const random = seeded(1);
  for (let round = 0; round < 300; round++) {
    const stack = Array.from({length: 1 + round}, () => "abcdef"[Math.floor(6 * random())]).join("");
    const short = folded(stack).replace(/\d/g, "");
    assert.deepEqual([new Set(short), short.at(-1)], [new Set(stack), stack.at(-1)]);
    for (let at = 1; at < short.length; at++) assert.ok(stack.includes(short.slice(at - 1, at + 1)));
    assert.ok(short.length <= 21);
  }
});

test("a script with no extension has its neighbours' language, and a namesake its own module", () => {
  const strings = ["cpu", "nanoseconds", "/usr/bin/python3", "main", "python.c", "/usr/bin/tool", "load"];
  const modules = (...files) => new Profile({
    types: [[1, 2]], strings: [...strings, ...files], mappings: [0, 3], samples: [],
    locations: [[1, 4, 5, 1], [0, 4, 6, 1], ...files.map((_, at) => [0, 7, 8 + at, 1])],
  }).sites.slice(1).map(site => site.module);
  assert.deepEqual(modules("app.py"), ["python3", "Python", "Python"]);
  assert.deepEqual(modules("app.py", "view.tsx"), ["python3", "script", "Python", "JavaScript"]);
});

test("another build's names are joined only where they can mean one function", () => {
  const changes = (current, base, isFile) => Object.fromEntries(Object.entries(rowsOf(treeOf(
    new Comparison(recording(cpu(1), current), recording(cpu(1), base), isFile))))
    .map(([name, {self}]) => [name, self.value / 1e7]));
  assert.deepEqual(changes(
    {"put(int)": 5, "A<B>::get<C>": 7, "encode<Cbor>": 9, "e (a.js:1:5)": 3, "e (a.js:1:80)": 4},
    {"put": 5, "A::get": 7, "encode<Json>": 9, "e (a.js:1:5)": 1, "e (a.js:1:77)": 4}, true),
  {"put(int)": 0, "A<B>::get<C>": 0, "encode<Cbor>": 9, "encode<Json>": -9, "e (a.js:1:5)": 2,
    "e (a.js:1:80)": 0});
  assert.deepEqual(changes({"f()::$_2::operator()": 4}, {"f()::$_0::operator()": 4}, true),
    {"f()::$_2::operator()": 0});
  assert.deepEqual(changes({"e (a.js:1:80)": 4}, {"e (a.js:1:77)": 4}, false),
    {"e (a.js:1:80)": 4, "e (a.js:1:77)": -4});
});

test("recordings at different rates are alike in both columns", () => {
  const both = new Comparison(recording(cpu(10), {f: 500}), recording(cpu(10, 20), {f: 100}));
  assert.deepEqual(both.values.map(([own, other]) => own + other), [0, 0]);
});

test("a function that a short recording missed is not called new", () => {
  const both = new Comparison(recording(cpu(30), {f: 900, rare: 20}), recording(cpu(2), {f: 60}));
  assert.ok(isWithinError(rowsOf(treeOf(both)).rare.self));
});

test("the slowed function ranks first, whatever the lengths and the load", () => {
  const random = seeded(7);
  const poisson = mean => {
    let count = 0;
    while ((mean += Math.log(random())) > 0) count++;
    return count;
  };
  const shares = [0.4, 0.15, 0.12, 0.1, 0.08, 0.06, 0.05, 0.03, 0.01];
  const draw = (seconds, load, slowed) => recording(cpu(seconds), Object.fromEntries(shares.map((share, id) =>
    ["f" + id, poisson(100 * seconds * load * (id === slowed ? share + 0.3 : share))])));
  for (let round = 0; round < 200; round++) {
    const slowed = round % shares.length;
    const [length, otherLength] = [[30, 30], [20, 90], [90, 20]][round % 4 % 3];
    const tree = treeOf(new Comparison(draw(length, 0.5 + 2 * random(), slowed), draw(otherLength, 1, -1)));
    const rows = tree.top(tree.root);
    const factor = findCommonFactor(rows);
    rows.sort((a, b) => sureChange(b.self, factor) - sureChange(a.self, factor));
    assert.equal(rows[0].routine.name, "f" + slowed, `round ${round}`);
  }
});

test("the processes offered do the same job", () => {
  const all = [
    ["sh 1", 0, "sh run", 99], ["pg 2", 1, "pg -D data", 90], ["pg 3", 2, "pg: checkpointer", 50],
    ["pg 4", 2, "pg: app 10.0.0.1(4001)", 9], ["pg 5", 2, "pg: app 10.0.0.7(4002)", 30],
    ["pg 6", 2, "pg: walwriter", 9], ["redis 7", 1, "redis", 70],
  ].map(([label, ppid, title, weight]) => ({label, ppid, title, weight, wrapper: ppid === 0}));
  const own = findSuspect(all.slice(1), all);
  assert.deepEqual([own, ...rankSiblings(own, all)].map(({label}) => label),
    ["pg 5", "pg 4", "pg 6", "pg 3", "redis 7", "pg 2"]);
});

test("a length of time is read as people type it, and a date is not one", () => {
  assert.deepEqual(["90", "1h30m", "5 Min ago", "-1.5s", "1m 30s"].map(readMillis),
    [9e4, 54e5, 3e5, 1500, 9e4]);
  for (const text of ["1798754069", "2026-03-14T09:30:00Z", "20260314T093000Z", "1,5m", "5 parsecs", "1 30"])
    assert.ok(Number.isNaN(readMillis(text)), text);
});
