// The index's charts, without a browser.
"use strict";

const assert = require("node:assert/strict");
const test = require("node:test");
const {load} = require("./support.js");

const {Past, memorySeries, findGrowth, explainGrowth, endOfLevel, findBurst, groupStalls,
  parametersOfStalls} = load("index_series", "index_memory", "index_plots", "index_marks");

const MIB = 2 ** 20;

const pastOf = (start, end, processes, earlier) =>
  new Past({start, end, history_seconds: 900, processes}, earlier);
const ratesOf = past =>
  past.rate("cpu_seconds").map(({value, lacks}) => (lacks ? `${value} but ${lacks.pid}` : value));

test("rates add up while processes join and exit, and the last step is whole", () => {
  assert.deepEqual(ratesOf(pastOf(0, 5, [
    {pid: 1, time: [0, 1, 4, 4.5], cpu_seconds: [0, 1, 4, 4.5]},
    {pid: 2, time: [1, 3], cpu_seconds: [70, 71], exited: true},
  ])), [1, 1.5, 1.5, 1, 1]);
});

test("a merged interval has its mean and says so, and one that was not measured has no rate", () => {
  const steps = pastOf(0, 7, [{time: [0, 4, 5, 6, 7], cpu_seconds: [0, 2, null, 2, 3]}]).rate("cpu_seconds");
  assert.deepEqual(steps.map(({value}) => value), [0.5, 0.5, 0.5, 0.5, null, null, 1]);
  assert.deepEqual([steps[0].over, steps[6].over], [4, 1]);
});

test("a process that is silent or killed keeps its past, and the rest is marked as unknown", () => {
  const busy = (pid, end) => ({pid, time: [0, end], cpu_seconds: [0, end]});
  const silent = pastOf(0, 3, [busy(1, 3), {pid: 2, time: [], error: "stopped"}],
    pastOf(0, 2, [busy(1, 2), busy(2, 2)]));
  assert.deepEqual(ratesOf(silent), [2, 2, "1 but 2"]);
  assert.deepEqual(ratesOf(pastOf(0, 4, [busy(1, 4), busy(2, 4)], silent)), [2, 2, 2, 2]);
  const killed = pastOf(0, 5, [busy(1, 5)], pastOf(0, 4, [busy(1, 4)], silent));
  assert.deepEqual(ratesOf(killed), [2, 2, "1 but 2", "1 but 2", 1]);
  assert.equal(pastOf(100, 1000, [busy(1, 1000)], killed).processes.length, 1);
});

test("a script's idle command is forgotten when it ends", () => {
  const sleep = {pid: 2, time: [0, 5], cpu_seconds: [0, 0.001], rss_bytes: [null, MIB]};
  assert.deepEqual(pastOf(0, 6, [], pastOf(0, 5, [sleep])).processes, []);
});

test("a restart with the same pid is another process", () => {
  const before = pastOf(0, 2, [{pid: 1, time: [0, 2], cpu_seconds: [0, 2]}]);
  const after = pastOf(3, 4, [{pid: 1, time: [3, 4], cpu_seconds: [0, 0.5]}], before);
  assert.deepEqual(ratesOf(after).slice(0, 3), [1, 1, "null but 1"]);
});

test("a span of lock delay reaches to where its holder is charged", () => {
  const steps = [0, 1, 1, 1, 0.2, 0, 3, 1, 1].map((value, from) => ({value, from, to: from + 1}));
  assert.deepEqual([0, 1, 6, 7].map(index => endOfLevel(steps, steps[index], 11)), [1, 5, 8, 19]);
  assert.equal(endOfLevel(steps, steps[1], 0), 2);
});

test("in an hour, a burst of two seconds keeps its height, and a click near it picks all of it", () => {
  for (const usual of [0, 0.5]) {
    const time = [0, 900, 1800.4, 1801.4, 1802.4, 1803.4, 3600];
    const extra = [0, 0, 0, 0.2, 1.2, 2, 2];
    const steps = pastOf(0, 3600, [{time, cpu_seconds: time.map((at, point) => usual * at + extra[point])}])
      .rate("cpu_seconds").map((step, index) => ({...step, index}));
    const {top, chosen} = findBurst(steps, 1750, 1822);
    assert.ok(top.value > usual + 0.8);
    assert.deepEqual([chosen[0].index, chosen.at(-1).index], [1800, 1804]);
    assert.equal(findBurst(steps, 1000, 1072).chosen.length, 73);
  }
});

test("stalls that are close together share a mark, which opens them all", () => {
  const worker = (pid, ...times) =>
    ({pid, time: [0, 100], stalls: times.map(time => ({time, seconds: 0.2}))});
  const past = pastOf(5, 100, [worker(1, 50, 10, 1), worker(2, 11.5)]);
  assert.deepEqual(groupStalls(past, 2).map(parametersOfStalls),
    [{debug: 1, at: "10.0015", seconds: "1.501"}, {debug: 1, pid: 1, at: "50.0015"}]);
});

// A hundred seconds. Each series is a function of the second, in MiB.
function processOf(pid, {heap = () => 0, mmap = () => 0, unseen = () => 0, peak = () => 0}) {
  const time = Array.from({length: 101}, (_, second) => second);
  const bytes = mebibytes => time.map(second => MIB * mebibytes(second));
  return {pid, time, heap_bytes: bytes(heap), mmap_bytes: bytes(mmap),
    rss_bytes: bytes(second => 10 + heap(second) + mmap(second) + unseen(second)),
    heap_peak_bytes: bytes(second => Math.max(peak(second), ...time.slice(0, second + 1).map(heap)))};
}

const during = (from, to, size, base = 0) => second => base + (second >= from && second <= to ? size : 0);

function opened(from, to, ...processes) {
  const {route, parameters, why} =
    explainGrowth(findGrowth(processes.flatMap(memorySeries), from, to, 20 * MIB));
  return why ?? [route, parameters.pid, parameters.at, parameters.seconds].filter(Boolean).join(" ");
}

test("the highest point opens in the profile and process that grew, not in the largest", () => {
  const large = processOf(1, {heap: () => 900});
  const small = processOf(2, {heap: during(20, 20, 100, 300), mmap: during(50, 70, 60, 5)});
  assert.equal(opened(19.2, 19.4, large, small), "heap 2 20.000");
  assert.equal(opened(10, 40, large, small), "heap 2 20.000");
  assert.equal(opened(64, 65, large, small), "mmap 2 65.000");
  assert.equal(opened(45, 80, large, small), "mmap 2 70.000");
  assert.equal(opened(90, 91, large, small), "heap 1 91.000");
});

test("what a fork inherits is no growth", () => {
  const fork = processOf(2, {heap: () => 900});
  fork.rss_bytes[0] = 0;
  assert.equal(opened(0, 30, fork, processOf(1, {heap: during(20, 20, 100, 900)})), "heap 1 20.000");
});

test("a spike between two points opens peak, or allocs once a higher one has replaced it", () => {
  const process = processOf(1, {heap: () => 50, peak: second => (second > 60 ? 400 : second > 30 ? 200 : 0)});
  assert.equal(opened(60, 61, process), "peak 1");
  assert.equal(opened(30, 31, process), "allocs 1 30.000 1.000");
  assert.equal(opened(60, 61, {...process, exited: true}), "allocs 1 60.000 1.000");
});

test("memory that no profile holds is not laid on the heap", () => {
  const heap = second => (second ? 500 : 0);
  assert.equal(opened(50, 51, processOf(1, {heap, unseen: during(50, 100, 300)})), "memory 1");
  assert.match(opened(50, 51, processOf(1, {heap, unseen: during(50, 60, 300)})), /neither heap nor mmap/);
});

test("pages that are touched after they were allocated open the heap", () => {
  const untouched = second => (second < 40 ? 0 : -30 * Math.max(0, 50 - second));
  const process = processOf(1, {heap: during(40, 100, 300), unseen: untouched});
  assert.equal(opened(49, 50, process), "heap 1 50.000");
  const later = processOf(1, {heap: during(10, 100, 300), mmap: () => 400, unseen: during(10, 60, -300)});
  assert.equal(opened(70, 71, later), "heap 1 71.000");
});
