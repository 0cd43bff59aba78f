// Which process, moment and profile explain a span of the memory chart.
"use strict";

// The heap's running peak shows a spike that came and went between two points. A smaller one than
// this may be sampling noise.
const LEAST_SPIKE_BYTES = 4 * 2 ** 20;
const LEAST_SPIKE_SHARE = 0.25;

// A profile explains a rise if it grew by this share of it.
const EXPLAINING_SHARE = 0.25;

// The heap's series with its spikes, each in the middle of its interval.
function heapWithSpikes({time, heap_bytes: heap, heap_peak_bytes: peak}) {
  const series = {times: [], values: [], spikes: new Map()};
  time.forEach((moment, point) => {
    const beside = Math.max(heap[point - 1], heap[point]);
    if (point > 0 && heap[point] !== null && peak[point - 1] !== null && peak[point] > peak[point - 1] &&
        peak[point] > beside * (1 + LEAST_SPIKE_SHARE) + LEAST_SPIKE_BYTES) {
      series.spikes.set(series.times.length, point);
      series.times.push((time[point - 1] + moment) / 2);
      series.values.push(peak[point]);
    }
    series.times.push(moment);
    series.values.push(heap[point]);
  });
  return series;
}

// A process's first point has an RSS of 0, which is not true of a fork.
function memorySeries(process) {
  return [
    {process, name: "RSS", times: process.time, values: process.rss_bytes.map(bytes => bytes || null)},
    {process, name: "heap", ...heapWithSpikes(process)},
    {process, name: "mmap", times: process.time, values: process.mmap_bytes},
  ];
}

// A series' highest point in a span, or null if it has none there.
function summit(series, from, to) {
  const {times, values} = series;
  if (to < times[0] || from > times.at(-1)) return null;
  const [first, last] = pointsAround(times, from, to);
  let point = null;
  for (let next = first; next <= last; next++)
    if (values[next] !== null && (point === null || values[next] >= values[point])) point = next;
  return point === null ? null : {...series, point, time: times[point], value: values[point]};
}

// How far a summit is above the lowest point since then.
function riseSince({times, values, point, value}, since) {
  let lowest = value;
  while (point > 0 && times[point] > since) lowest = Math.min(lowest, values[--point] ?? lowest);
  return value - lowest;
}

function greatest(items, measure) {
  const measures = items.map(measure);
  return items[measures.indexOf(Math.max(...measures))];
}

// The summit that last rose by `least` bytes or more, with its `rise` and the time `since` which it
// did. A plateau rose before the span that begins at `from`, so this looks ever further back.
function lastRisen(summits, from, least) {
  for (let reach = 0; summits.length; reach = 2 * reach || 1) {
    const since = from - reach;
    const top = greatest(summits, top => riseSince(top, since));
    const rise = riseSince(top, since);
    if (rise >= least) return {...top, rise, since};
    if (summits.every(({times}) => times[0] >= since)) break;
  }
  return null;
}

// The summit to open for a span: that of the series which rose by `visible` bytes, or else of the
// largest profile. It is of RSS only if no profile can hold what rose.
function findGrowth(allSeries, from, to, visible) {
  const summits = allSeries.map(series => summit(series, from, to)).filter(Boolean);
  const profiles = summits.filter(({name, value}) => name !== "RSS" && value > 0);
  const largestOf = tops => greatest(tops, ({value}) => value);
  const top = lastRisen(summits.filter(({isHidden}) => !isHidden), from, visible);
  if (top?.name !== "RSS") return top ?? largestOf(profiles) ?? largestOf(summits);

  const own = profiles.filter(({process}) => process === top.process);
  const least = EXPLAINING_SHARE * top.rise;
  const holder = lastRisen(own, from, least);
  // Pages become resident when they are first touched, which may be long after they were allocated.
  const untouched = own.reduce((sum, {value}) => sum + value, 0) - (top.value - top.rise);
  return holder?.since >= top.since || untouched >= least ? holder ?? largestOf(own) : top;
}

// The route and parameters that show what a summit was made of, or else why none does.
function explainGrowth({process, name, spikes, point, time, value}) {
  const {pid, absence, exited} = process;
  const spike = spikes?.get(point);
  if (absence) return {why: absence};
  if (name === "RSS")
    return !exited && process.rss_bytes.at(-1) >= (1 - EXPLAINING_SHARE) * value
      ? {route: "memory", parameters: {pid}} : {why: "had that in neither heap nor mmap"};
  const flame = (route, span) => ({route, parameters: {format: "flame", ...span, pid}});
  if (!spike) return flame(name, {at: time.toFixed(3)});
  if (!exited && value === process.heap_peak_bytes.findLast(peak => peak !== null)) return flame("peak");
  // `peak` has moved on, so all that is left of this spike is what was allocated around it.
  const [at, end] = process.time.slice(spike - 1);
  return flame("allocs", {at: at.toFixed(3), seconds: (end - at).toFixed(3)});
}
