// Two profiles as one, whose samples are the current one's and then the base's, negated. So a node's
// weight is both sides together, its value is the change, and its variance says if that is noise.
"use strict";

// Functions with the same name are told apart by a line or an address after it. That changes from
// build to build, so it is cut off before comparing.
const lastingName = name => name.replace(/(?::\d+|\+0x[\da-f]+)\)$/, ")");

// True if chance alone would give so large a change more than one time in twenty.
const isWithinError = ({value, variance}) => value * value < 4 * variance;

class Comparison {
  // `baseProcess`, unless it is null, is the one process of `base` that counts.
  constructor(current, base, baseProcess = null) {
    const columns = current.types.map(({name}) => base.types.findIndex(type => type.name === name));
    if (columns.at(-1) < 0)
      throw new Error(`That profile has ${base.types.map(({name}) => name).join(", ")}, and no ` +
        `${current.types.at(-1).name}.`);
    Object.assign(this, {current, base, columns, types: current.types, program: current.program});
    this.isDelta = this.isComparison = true;
    // Recordings of different lengths are compared as rates.
    this.scale = current.durationNanos && base.durationNanos
      ? current.durationNanos / base.durationNanos : 1;
    this.count = current.count + base.count;
    this.threads = [...current.threads, ...base.threads];
    this.processes = [...current.processes, ...base.processes.map(() => null)];
    this.factors = Float64Array.from(base.processes,
      label => (baseProcess === null || label === baseProcess ? -this.scale : 0));
    this.values = columns.map((column, own) => this.join(current.values[own], base.values[column], 1));
    this.joinStacks();
  }

  join(own, others, power) {
    const joined = new Float64Array(this.count);
    joined.set(own);
    others?.forEach((value, sample) =>
      (joined[own.length + sample] = value * this.factors[sample] ** power));
    return joined;
  }

  variances(column) {
    const other = this.columns[column];
    return this.join(this.current.variances(column), other < 0 ? [] : this.base.variances(other), 2);
  }

  joinStacks() {
    const {current, base} = this;
    const routines = new Map();
    this.sites = [...current.sites, ...base.sites].map(({routine, file, line}) => {
      const name = lastingName(routine.name);
      if (!routines.has(name)) routines.set(name, {id: routines.size, name, module: routine.module});
      return {routine: routines.get(name), file, line};
    });
    this.routines = [...routines.values()];
    this.routineOf = Int32Array.from(this.sites, site => site.routine.id);

    const [ownSize, otherSize] = [current, base].map(({starts}) => starts.at(-1));
    const joined = (key, size, own, offset) => {
      const array = new Int32Array(own + size);
      array.set(current[key].subarray(0, own));
      array.set(base[key].subarray(0, size).map(value => value + offset), own);
      return array;
    };
    this.frames = joined("frames", otherSize, ownSize, current.sites.length);
    this.repeats = joined("repeats", otherSize, ownSize, 0);
    this.starts = joined("starts", base.count + 1, current.count, ownSize);
  }
}
