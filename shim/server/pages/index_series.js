// The history's series of many processes, added up on one grid of times.
"use strict";

const MOST_STEPS = 300;

// The series' value at `time`, by a straight line between its points and level beyond its ends.
function interpolate(times, values, time) {
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < time) low = middle + 1;
    else high = middle;
  }
  if (low === 0 || low === times.length) return values[low && low - 1];
  const share = (time - times[low - 1]) / (times[low] - times[low - 1]);
  return values[low - 1] + share * (values[low] - values[low - 1]);
}

class Grid {
  constructor({start, end, processes}) {
    this.processes = processes.filter(({time}) => time.length);
    this.start = start;
    this.end = end;
    this.count = Math.max(1, Math.min(MOST_STEPS, Math.round(end - start)));
    this.step = (end - start) / this.count;
  }

  timeAt(index) {
    return this.start + index * this.step;
  }

  sum(valueOf) {
    return Array.from({length: this.count}, (_, index) => this.processes.reduce(
      (sum, process) => sum + valueOf(process, this.timeAt(index), this.timeAt(index + 1)), 0));
  }

  // For a total that only rises: how fast it did in each step.
  rate(key) {
    return this.sum(({time, [key]: values}, from, to) =>
      (interpolate(time, values, to) - interpolate(time, values, from)) / this.step);
  }

  // For an amount: its highest in each step, so that a short spike is not averaged away.
  level(key) {
    return this.sum(({time, exited, [key]: values}, from, to) => {
      if (to < time[0] || (exited && from > time.at(-1))) return 0;
      const within = values.filter((_, point) => time[point] >= from && time[point] <= to);
      return Math.max(...within, within.length ? 0 : interpolate(time, values, to));
    });
  }

  // The parameters that ask for steps `first` to `last`, in whole seconds.
  span(first, last) {
    const at = Math.max(Math.floor(this.timeAt(Math.min(first, last))), Math.ceil(this.start));
    const seconds = Math.ceil(this.timeAt(Math.max(first, last) + 1)) - at;
    return {at, seconds: Math.max(seconds, 1)};
  }
}
