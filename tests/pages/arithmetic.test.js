// The pages' arithmetic, without a browser.
"use strict";

const assert = require("node:assert/strict");
const test = require("node:test");
const {load, profileOf, treeOf, rowsOf, seeded} = require("./support.js");

const {Comparison, Message, isWithinError, pathOf, readView, writeView, formatAmount, readPprof} = load();

const MIB = 2 ** 20;
const CPU = {types: [["cpu", "nanoseconds"]], period: 1e7, durationNanos: 1e10};
const HEAP = {types: [["inuse_objects", "count"], ["inuse_space", "bytes"]], period: MIB / 2};

test("a function that calls itself is one row, and counts once", () => {
  const tree = treeOf(profileOf(CPU, {"main;f;f;f;g": 5, "main;f;f": 2}));
  const [f] = tree.childrenOf(tree.childrenOf(tree.root)[0]);
  assert.deepEqual([tree.depth, f.repeats, f.value], [3, 3, 7]);
  assert.deepEqual([rowsOf(tree).f.self.value, rowsOf(tree).f.total.value], [2, 7]);
});

test("a path leads to the same functions in another profile, or as far as it can", () => {
  const first = treeOf(profileOf(CPU, {"main;a;b": 1}));
  const way = pathOf(first.nodeAt(0, 3));
  assert.equal(treeOf(profileOf(CPU, {"x": 9, "main;a;b": 1})).find(way).routine.name, "b");
  assert.equal(treeOf(profileOf(CPU, {"main;a;c": 1})).find(way).routine.name, "a");
});

test("a line that leaks is shown beside the one that frees", () => {
  const tree = treeOf(profileOf({...HEAP, isDelta: true}, {"f:3": [-3, -24], "f:9": [1, 8]}));
  assert.deepEqual(rowsOf(tree).f.sides.map(({site, value}) => [site.line, value]), [[9, 8], [3, -24]]);
});

test("a comparison goes by name, and scales a recording to the other's length", () => {
  const base = profileOf({...CPU, durationNanos: 5e9},
    {"main:7;same (a.c:10)": 1e9, "main:7;gone": 1e9, "main:7;noisy": 1e9});
  const current = profileOf(CPU, {"main;same (a.c:14)": 2e9, "main;new": 3e9, "main;noisy": 2.3e9});
  const rows = rowsOf(treeOf(new Comparison(current, base, true)));
  const changes = Object.entries(rows).map(([name, {self}]) => [name, self.value, isWithinError(self)]);
  assert.deepEqual(changes, [["main", 0, false], ["same (a.c:14)", 0, true], ["new", 3e9, false],
    ["noisy", 3e8, true], ["gone", -2e9, false]]);
  assert.throws(() => new Comparison(current, profileOf(HEAP, {})), /no cpu/);
});

test("chance passes for a change about one time in twenty", () => {
  const random = seeded(1);
  const size = 4096;
  const chance = -Math.expm1(-size / HEAP.period);
  const draw = () => {
    let seen = 0;
    for (let block = 0; block < 8000; block++) seen += random() < chance;
    return profileOf(HEAP, {f: [seen / chance, (seen / chance) * size]});
  };
  const alarms = Array.from({length: 1000}, () => treeOf(new Comparison(draw(), draw())).root)
    .filter(root => !isWithinError(root)).length;
  assert.ok(alarms > 20 && alarms < 80, String(alarms));
});

test("blocks that are always sampled have no error", () => {
  const [base, current] = [10, 11].map(count => profileOf(HEAP, {f: [count, count * 32 * MIB]}));
  assert.ok(!isWithinError(treeOf(new Comparison(current, base)).root));
});

test("a view comes back from its address whole", () => {
  const view = {...readView(""), thread: "", search: "a&b #c", inverted: true, zoom: ["x", "y"]};
  assert.deepEqual(readView("#" + writeView(view)), view);
  assert.equal(writeView(readView("#unknown=1")), "");
});

test("figures are short and clear", () => {
  assert.deepEqual([formatAmount(0, "nanoseconds"), formatAmount(-1536, "bytes")], ["0 s", "−1.5 KiB"]);
});

test("a pprof file's negative numbers are read, and what is no such file is refused", () => {
  assert.equal(new Message(Uint8Array.of(8, 0xfb, ...Array(8).fill(0xff), 1)).number(1), -5);
  for (const text of ["", "hello, world", "\n\x7fshort"])
    assert.throws(() => readPprof(new TextEncoder().encode(text)));
});

test("a row that the budget thinned has a wider error, and the others keep theirs", () => {
  const stacks = {"main;churn": [MIB, 1024 * MIB], "main;rare": [MIB, 1024 * MIB]};
  const [usual] = profileOf(HEAP, stacks).variances(1);
  const [churn, rare] =
    profileOf({...HEAP, period: 16.25 * MIB, thinned: [[0, 64]]}, stacks).variances(1);
  assert.equal(rare, usual);
  assert.ok(Math.abs(churn / usual / 64 - 1) < 0.01);

  const waits = {types: [["contentions", "count"], ["delay", "nanoseconds"]], period: 1};
  const [thinned, whole] = profileOf({...waits, thinned: [[0, 8]]},
    {"main;often": [800, 8e8], "main;seldom": [800, 8e8]}).variances(1);
  // 100 samples of 1 ms, each standing for 8.
  assert.ok(Math.abs(thinned / (100 * 8 * 7 * 1e12) - 1) < 0.02 && whole < thinned / 100);
});
