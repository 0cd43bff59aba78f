// The history's series, for the charts. A value is null where it was not measured.
"use strict";

// An hour in steps of a second, so that a short burst keeps its height.
const MOST_STEPS = 3600;

// The indexes of the first and last points that it takes to cover a span.
function pointsAround(times, from, to) {
  const after = times.findIndex(time => time >= to);
  return [Math.max(0, times.findLastIndex(time => time <= from)), after < 0 ? times.length - 1 : after];
}

// The commands of a script come and go all the time, and leave no history either.
const isWorthKeeping = ({time, cpu_seconds: cpu, rss_bytes: resident}) =>
  time.at(-1) - time[0] >= 2 && (cpu.at(-1) - cpu[0] >= 0.1 || resident.at(-1) >= 16 * 2 ** 20);

// What is known of each process. A reply has no points of one that is silent or was killed, so
// those are kept from the `earlier` Past. Such a process has an `absence`, which lasts `until`.
class Past {
  constructor({start, end, history_seconds: kept, processes}, earlier = null) {
    const known = processes.filter(({time}) => time.length);
    const silent = processes.filter(({error}) => error);
    const isSilent = old => !old.exited && silent.some(({pid}) => pid === old.pid);
    const missing = (earlier?.processes ?? []).filter(old =>
      old.time.at(-1) > end - kept && (isSilent(old) || isWorthKeeping(old)) &&
      !known.some(({pid, time}) => pid === old.pid && time[0] < old.time.at(-1)));
    this.processes = [...known, ...missing.map(old => (isSilent(old)
      ? {...old, absence: "does not answer", until: end}
      : {...old, absence: "left no profiles", exited: true, until: old.exited ? old.until : end}))];
    this.hasSilent = silent.length > 0;
    this.start = Math.min(start, ...missing.map(({time}) => Math.max(time[0], end - kept)));
    this.end = end;
    this.count = Math.max(1, Math.min(MOST_STEPS, Math.round(end - this.start)));
    this.step = (end - this.start) / this.count;
  }

  timeAt(index) {
    return this.start + index * this.step;
  }

  // Calls `visit` with each step that a span overlaps, and by how much.
  overlap(from, to, visit) {
    const first = Math.max(0, Math.floor((from - this.start) / this.step));
    for (let index = first; index < this.count && this.timeAt(index) < to; index++)
      visit(index, Math.min(to, this.timeAt(index + 1)) - Math.max(from, this.timeAt(index)));
  }

  // For a total that only rises: how fast it did in each step, in all processes together. A step
  // `lacks` a process that was not measured in it, and is a mean `over` so many seconds.
  rate(key) {
    const steps = Array.from({length: this.count}, () => ({value: null, lacks: null, over: 0}));
    for (const process of this.processes) {
      const {time, [key]: totals, exited, absence, until} = process;
      const amounts = new Map();
      const unknown = new Set();
      for (let point = 1; point < time.length; point++) {
        const seconds = time[point] - time[point - 1];
        const rate = seconds && (totals[point] - totals[point - 1]) / seconds;
        // A process that answers has its last point a moment before the end.
        const to = point === time.length - 1 && !exited && !absence ? this.end : time[point];
        this.overlap(time[point - 1], to, (index, shared) => {
          if (totals[point] === null || totals[point - 1] === null) return unknown.add(index);
          amounts.set(index, (amounts.get(index) ?? 0) + rate * shared);
          if (rate > 0) steps[index].over = Math.max(steps[index].over, seconds);
        });
      }
      if (until) this.overlap(time.at(-1), until, index => unknown.add(index));
      for (const index of unknown) steps[index].lacks = process;
      for (const [index, amount] of amounts)
        if (!unknown.has(index)) steps[index].value += amount / this.step;
    }
    return steps;
  }
}
