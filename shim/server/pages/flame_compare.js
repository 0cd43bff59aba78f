// Two profiles as one, whose samples are the current one's and then the base's, negated. So a node's
// weight is both sides together, its value is the change, and its variance says if that is noise.
"use strict";

// True if chance alone would give so large a change more than one time in twenty.
const isWithinError = ({value, variance}) => value * value < 4 * variance;

const isScaled = factor => Math.abs(factor - 1) > 0.05;

// Another build may give a function another name: its line has moved, or it now has an overload.
// Among the names that only one side has, this joins those of which one is a plainer form of the
// other, or that differ only in position. It gives a map from each to the name of them all.
function joinRenamed(current, base) {
  const sides = [current, base].map(({routines}) => new Set(routines.map(({name}) => name)));
  const lone = sides.map((names, side) => new Map([...names]
    .filter(name => !sides[1 - side].has(name)).map(name => [name, plainerNames(name)])));
  const stems = lone.map(names => new Set([...names.values()].map(([stem]) => stem)));
  const groups = new Map();
  lone.forEach((names, side) => names.forEach((forms, name) => {
    const stem = forms.find(form => stems[1 - side].has(form)) ?? forms[0];
    if (!groups.has(stem)) groups.set(stem, [[], []]);
    groups.get(stem)[side].push(name);
  }));
  return new Map([...groups].filter(([, [owns, others]]) => owns.length && others.length)
    .flatMap(([stem, [owns, others]]) =>
      [...owns, ...others].map(name => [name, owns.length === 1 ? owns[0] : stem])));
}

// More load, or a longer pause, changes most functions by one factor. This is that factor, or 1.
function findCommonFactor(rows) {
  const known = rows.map(row => row.self)
    .filter(({value, base, variance}) => base > 0 && value > -base && (value + 2 * base) ** 2 > 25 * variance)
    .sort((a, b) => a.value / a.base - b.value / b.base);
  if (known.length < 3) return 1;
  const factor = 1 + known[known.length >> 1].value / known[known.length >> 1].base;
  const fitting = known.filter(sum => isWithinError(beyondFactor(sum, factor)));
  const total = key => fitting.reduce((sum, one) => sum + one[key], 0);
  const all = {value: total("value"), variance: total("variance")};
  return 2 * fitting.length > known.length && !isWithinError(all) ? 1 + all.value / total("base") : 1;
}

const beyondFactor = ({value, base, variance}, factor) =>
  ({value: value - (factor - 1) * base, variance: factor * variance});

// How much a function has surely changed by itself, or 0. A fall must clear twice the margin, since
// in a program that is always busy, one slower function takes time from all the others.
function sureChange(sum, factor) {
  const {value, variance} = beyondFactor(sum, factor);
  return Math.max(0, Math.abs(value) - (value > 0 ? 2 : 4) * Math.sqrt(variance));
}

class Comparison {
  // Only profiles that `mayBeOtherBuilds` can have two names for one function.
  constructor(current, base, mayBeOtherBuilds = false) {
    const columns = current.types.map(({name, unit}) =>
      base.types.findIndex(type => type.name === name && type.unit === unit));
    Object.assign(this, {current, base, columns, types: current.types, program: current.program});
    this.checkColumn(columns.length - 1);
    if (current.isChange !== base.isChange)
      throw new Error(`${base.isChange ? "That" : "This"} profile is a change over time, and ` +
        `${base.isChange ? "this" : "that"} one is of a single moment.`);
    this.isDelta = this.isComparison = true;
    this.count = current.count + base.count;
    this.firstOfBase = current.count;
    // Spans of different lengths are compared as rates. A change's exact figures are not spoilt for
    // the few milliseconds by which its snapshots were late.
    const [ownLength, otherLength] = [current, base].map(({durationNanos, isChange}) =>
      (isChange && Math.round(durationNanos / 1e9) * 1e9) || durationNanos);
    this.scale = ownLength && otherLength ? ownLength / otherLength : 1;
    this.periodRatio = (current.isRecording && base.period / current.period) || 1;
    this.values = columns.map((other, column) =>
      this.join(current.values[column], 1, base.values[other], -this.scaleOf(column)));
    this.joinStacks(mayBeOtherBuilds ? joinRenamed(current, base) : new Map());
  }

  checkColumn(column) {
    if (this.columns[column] < 0)
      throw new Error(`That profile has ${this.base.types.map(({name}) => name).join(", ")}, and no ` +
        `${this.types[column].name}.`);
  }

  // What the base's values are multiplied by. A count of samples also depends on their rate.
  scaleOf(column) {
    return this.scale * (this.types[column].name === "samples" ? this.periodRatio : 1);
  }

  join(own, ownFactor, others, otherFactor) {
    const joined = new Float64Array(this.count);
    own.forEach((value, sample) => (joined[sample] = value * ownFactor));
    others?.forEach((value, sample) => (joined[own.length + sample] = value * otherFactor));
    return joined;
  }

  // The variance if nothing had changed, so each side's samples also stand for those that the other
  // would have had. Otherwise a function that a short recording missed would look new.
  variances(column) {
    const coarser = this.scale * this.periodRatio;
    return this.join(this.current.variances(column), coarser,
      this.base.variances(this.columns[column]), this.scaleOf(column) ** 2 / coarser);
  }

  joinStacks(renamed) {
    const {current, base} = this;
    const routines = new Map();
    this.sites = [...current.sites, ...base.sites].map(site => {
      const name = renamed.get(site.routine.name) ?? site.routine.name;
      if (!routines.has(name)) routines.set(name, {id: routines.size, name});
      return {...site, routine: routines.get(name)};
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

  // How much of one side is in functions that the other has too, for the side where that is more.
  // A sample counts for its innermost function that not every program has. NaN if there are none.
  findSharedPart() {
    const {sites, starts, frames} = this;
    const sidesOf = new Uint8Array(this.routines.length);
    sites.forEach(({routine}, site) => (sidesOf[routine.id] |= site < this.current.sites.length ? 1 : 2));
    const isCommon = sites.map(({routine: {name}, module, file}) =>
      /\.so\b|^\[|^(node|python[\d.]*)$/.test(module) || /^(main|_start)$|^\[/.test(name) ||
      /^node:|^<frozen |\/lib\/python[\d.]+\/(?!\w+-packages)/.test(file));
    const [shared, all] = [[0, 0], [0, 0]];
    this.values.at(-1).forEach((value, sample) => {
      const site = frames.subarray(starts[sample], starts[sample + 1]).findLast(one => !isCommon[one]);
      if (site === undefined) return;
      const side = Number(sample >= this.firstOfBase);
      all[side] += Math.abs(value);
      if (sidesOf[this.routineOf[site]] === 3) shared[side] += Math.abs(value);
    });
    return Math.max(shared[0] / all[0], shared[1] / all[1]);
  }
}
