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

function memorySeries(process) {
  return [
    {process, name: "resident", times: process.time, values: process.rss_bytes},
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
  return items.reduce((best, item) => (measure(item) > measure(best) ? item : best), items[0]);
}

// The summit, in a span, of the series that last rose by `visible` bytes. A plateau rose before the
// span, so this looks ever further back. It is resident memory only if no profile rose with that.
// If nothing has risen, it is the largest profile's.
function findGrowth(allSeries, from, to, visible) {
  const summits = allSeries.map(series => summit(series, from, to)).filter(Boolean);
  const profiles = summits.filter(({name}) => name !== "resident");
  const earliest = Math.min(...summits.map(({times}) => times[0]));
  let risen = null;
  for (let reach = 0, rise = 0; ; reach = 2 * reach || 1) {
    const riseOf = top => (top ? riseSince(top, from - reach) : 0);
    const top = risen ?? greatest(summits, riseOf);
    if (risen && riseOf(top) < rise + visible) return risen;
    if ((rise = riseOf(top)) >= visible) {
      risen = top;
      const holder = greatest(profiles.filter(({process}) => process === top.process), riseOf);
      if (riseOf(holder) >= EXPLAINING_SHARE * rise) return holder;
    }
    if (!(from - reach > earliest))
      return risen ?? greatest(profiles.filter(({value}) => value).concat(summits),
        ({name, value}) => (name === "resident" ? value && 1 : value));
  }
}

// The route and parameters that show what a summit was made of, or else why none does.
function explainGrowth({process, name, spikes, point, time, value}) {
  const {pid, absence, exited} = process;
  const spike = spikes?.get(point);
  if (absence) return {why: absence};
  if (name === "resident")
    return !exited && process.rss_bytes.at(-1) >= (1 - EXPLAINING_SHARE) * value
      ? {route: "memory", parameters: {pid}} : {why: "had that in neither heap nor mmap"};
  const flame = (route, span) => ({route, parameters: {format: "flame", ...span, pid}});
  if (!spike) return flame(name, {at: time.toFixed(3)});
  if (!exited && value === process.heap_peak_bytes.findLast(peak => peak !== null)) return flame("peak");
  // `peak` has moved on, so all that is left of this spike is what was allocated around it.
  const [at, end] = process.time.slice(spike - 1);
  return flame("allocs", {at: at.toFixed(3), seconds: (end - at).toFixed(3)});
}
