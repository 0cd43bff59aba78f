// What the three charts draw, say and open.
"use strict";

// Less than this share of a chart's height is not a rise that anyone points at.
const VISIBLE_SHARE = 0.04;

const nameOf = ({name, pid}) => `${name} ${pid}`;
const joinNotes = (...notes) => notes.filter(Boolean).join(" · ");

// Delay is drawn as it passes, but may be charged to a holder this many seconds later: see
// LONG_UNKNOWN_HOLD.
const CHARGING_LAG = 11;

// When the level of a step ends, within `lag` seconds. It may outlast the chart.
function endOfLevel(steps, step, lag) {
  const isOver = ({from, to, value}) => from >= step.to && (value < step.value / 2 || to >= step.to + lag);
  return lag && step.value ? steps.find(isOver)?.to ?? step.to + lag : step.to;
}

// A burst is judged against the steps this far on each side, at least.
const SURROUNDING_STEPS = 30;

// What a click on the steps from `first` to `last` means: the burst that the highest of them is in,
// with a step more at each end for its edges; or all of them, if none stands out.
function findBurst(steps, first, last) {
  const valueAt = index => steps[index]?.value ?? 0;
  const near = steps.slice(Math.max(0, first - SURROUNDING_STEPS), last + 1 + SURROUNDING_STEPS);
  const usual = near.map(({value}) => value ?? 0).sort((a, b) => a - b)[near.length >> 1];
  const top = greatest(steps.slice(first, last + 1), ({value}) => value ?? -1);
  if (!(top.value > 1.5 * usual)) return {top, chosen: steps.slice(first, last + 1)};
  const level = usual + (top.value - usual) / 3;
  let [from, to] = [steps.indexOf(top), steps.indexOf(top)];
  while (valueAt(from) > level) from--;
  while (valueAt(to) > level) to++;
  return {top, chosen: steps.slice(Math.max(0, from), to + 1)};
}

// The processes are added up.
const ratePlotter = (key, unit, route, lag = 0) => (past, format) => {
  const steps = past.rate(key).map((step, index) =>
    ({...step, from: past.timeAt(index), to: past.timeAt(index + 1)}));
  const figuresOf = value => [value === null ? "not measured" : `${format(value)} ${unit}`];
  const lackOf = step => step?.lacks && past.processes.length > 1 && `without ${nameOf(step.lacks)}`;
  return {
    highest: Math.max(...steps.map(({value}) => value)),
    lines: [{style: "total", isFilled: true, times: steps.flatMap(({from, to}) => [from, to]),
      values: steps.flatMap(({value}) => [value, value])}],
    unknown: steps.filter(({lacks, value}) => lacks || value === null).map(({from, to}) => [from, to]),
    latest: () => ({figures: figuresOf(steps.at(-1).value), note: joinNotes(lackOf(steps.at(-1)))}),

    pick(from, to, isMoment) {
      const first = Math.max(0, steps.findLastIndex(step => step.from <= from));
      const last = Math.max(first, steps.findLastIndex(step => step.from <= to));
      const {top, chosen} = isMoment ? findBurst(steps, first, last) : {chosen: steps.slice(first, last + 1)};
      const measured = (top ? [top] : chosen).filter(({value}) => value !== null);
      const at = chosen[0].from;
      const seconds = endOfLevel(steps, chosen.at(-1), lag) - at;
      const lost = past.processes.find(({absence, time}) =>
        absence && time[0] < at + seconds && time.at(-1) > at);
      const over = Math.round(top?.over ?? 0);
      return {
        figures: figuresOf(measured.length
          ? measured.reduce((sum, {value}) => sum + value, 0) / measured.length : null),
        note: joinNotes(`${Math.round(chosen.length * past.step)} s from ${formatClock(at)}`,
          over > 2 * past.step && `mean of ${over} s`, lackOf(chosen.find(({lacks}) => lacks)),
          lost && `${nameOf(lost)} ${lost.absence}`),
        span: [at, at + seconds],
        address: measured.length &&
          server.url(route, {format: "flame", at: at.toFixed(3), seconds: seconds.toFixed(3)}),
      };
    },
  };
};

// Each process has lines of its own. A sum would count a fork's pages twice.
function memoryPlotter(past, format) {
  const all = past.processes.flatMap(memorySeries);
  const topOf = ({times, values}) => Math.max(...values.slice(pointsAround(times, past.start, past.end)[0]));
  const used = Math.max(0, ...all.filter(({name}) => name !== "mmap").map(topOf));
  // Runtimes map far more than they touch, and that must not flatten the other lines.
  for (const series of all) series.isHidden = series.name === "mmap" && topOf(series) > 2 * used;
  const drawn = all.filter(({isHidden}) => !isHidden);
  const highest = Math.max(0, ...drawn.map(topOf));
  const isGroup = past.processes.length > 1;
  const brief = value => format(value).replace(/^\d{2,3}\.\d+/, number => Math.round(number));
  const figuresOf = (process, time) => all.filter(series => series.process === process)
    .map(({name, times, values}) => [name, values[times.findLastIndex(moment => moment <= time)]])
    .filter(([name, value]) => value !== 0 || name !== "mmap")
    .map(([name, value]) =>
      element("span", name, value === null ? `${name} not measured` : `${brief(value)} ${name}`));
  return {
    highest,
    lines: drawn.filter(topOf).map(series => ({...series, style: series.name, isFilled: !isGroup})),
    unknown: past.processes.filter(({until}) => until).map(({time, until}) => [time.at(-1), until]),

    latest() {
      const living = past.processes.filter(({exited, absence}) => !exited && !absence);
      const largest = greatest(living, ({rss_bytes: resident}) => resident.at(-1) ?? 0);
      return {figures: largest ? figuresOf(largest, past.end) : [],
        note: isGroup && largest ? `each process apart · the largest is ${nameOf(largest)}` : ""};
    },

    pick(from, to) {
      const top = findGrowth(all, from, to, VISIBLE_SHARE * highest);
      if (!top) return {figures: ["not measured"], note: formatClock(from)};
      const {route, parameters, why} = explainGrowth(top);
      return {
        figures: figuresOf(top.process, top.time),
        note: joinNotes(formatClock(top.time),
          why ? `${nameOf(top.process)} ${why}` : `opens ${route} of ${nameOf(top.process)}`),
        span: [top.time, top.time],
        address: route && server.url(route, parameters),
      };
    },
  };
}

const makeCharts = () => [
  {id: "cpu", title: "CPU", least: 0.1, format: value => value.toFixed(2),
    plotter: ratePlotter("cpu_seconds", "cores", "profile")},
  {id: "memory", title: "Memory", least: 2 ** 20, format: value => formatAmount(value, "bytes"),
    plotter: memoryPlotter},
  {id: "locks", title: "Lock delay", least: 0.001,
    format: value => formatAmount(Math.round(1e9 * value), "nanoseconds"),
    plotter: ratePlotter("lock_delay_seconds", "a second", "mutex", CHARGING_LAG)},
].map(chart => new Chart(chart));
