// The profile as flat arrays, read from the form that flame.c describes.
"use strict";

// The block and mutex profiles keep a shorter wait only by chance, as one of this length.
const SAMPLED_DELAY_NANOS = 10000;
// The budget thins only the default rate, and the period is then the mean of the rates it gave.
const DEFAULT_HEAP_RATE = 512 * 1024;

const LANGUAGES = {
  Python: /\.pyw?$|^<(?:frozen .*|string|stdin)>$/,
  JavaScript: /\.[cm]?[jt]sx?$|^node:|^\[(?:eval|stdin)\]/,
};
const languageOf = file => Object.keys(LANGUAGES).find(name => LANGUAGES[name].test(file));

// A routine is a function, known by its name as in pprof. A site is a line in one. Sample N's
// stack is frames[starts[N]] to frames[starts[N + 1] - 1]: sites, outermost first. Recursion is
// folded, and `repeats` says how many calls a frame stands for.
class Profile {
  constructor(data) {
    const strings = ["", ...data.strings];
    this.isDelta = data.isDelta;
    this.thinned = new Map(data.thinned);
    this.idle = new Set(data.idle);
    this.period = data.period;
    this.durationNanos = data.durationNanos;
    this.types = data.types.map(([name, unit]) => ({name: strings[name], unit: strings[unit]}));
    // A recording has the samples of a span of time. A change is one snapshot less another.
    this.isRecording = this.types.some(({name}) => name === "samples");
    this.isChange = !this.isRecording && this.durationNanos > 0;
    this.isLive = this.types.at(-1).name === "inuse_space";
    this.program = baseName(strings[data.mappings[1] ?? 0]);
    this.routines = [];
    this.sites = [];
    const locations = this.readLocations(data, strings);
    this.routineOf = Int32Array.from(this.sites, site => site.routine.id);
    this.readSamples(data.samples, locations, strings);
  }

  // Gives each location's sites. Location 0 stands for a missing one.
  readLocations(data, strings) {
    const routines = new Map();
    const sites = new Map();
    // Interpreted code is in no module, so its language stands for one. A script's file may have any
    // name, and is then taken to be in the language of the other scripts.
    const scripts = new Set(data.locations.filter(([mapping]) => !mapping).map(([, , file]) => file));
    const languages = new Set([...scripts].map(file => languageOf(strings[file])).filter(Boolean));
    const usual = languages.size === 1 ? [...languages][0] : "script";
    const modules = data.mappings.map(path => baseName(strings[path]));
    const siteId = (mapping, name, file, line) => {
      if (!routines.has(name)) {
        routines.set(name, {id: routines.size, name: strings[name] || "[unknown]"});
        this.routines.push(routines.get(name));
      }
      const key = `${mapping} ${name} ${file} ${line}`;
      if (!sites.has(key)) {
        sites.set(key, sites.size);
        const module = mapping || !file ? modules[mapping] : languageOf(strings[file]) ?? usual;
        this.sites.push({routine: routines.get(name), module, file: strings[file], line});
      }
      return sites.get(key);
    };
    return [[0], ...data.locations].map(location => {
      const ids = [];
      for (let at = 1; at < location.length; at += 3)
        ids.push(siteId(location[0], location[at], location[at + 1], location[at + 2]));
      return ids.length ? ids : [siteId(location[0], 0, 0, 0)];
    });
  }

  readSamples(samples, locations, strings) {
    const firstValue = 3;
    const sharedAt = firstValue + this.types.length;
    this.count = samples.length;
    this.threads = samples.map(row => strings[row[0]]);
    this.processes = samples.map(row => (row[2] ? `${strings[row[1]]} ${row[2]}`.trim() : ""));
    this.values = this.types.map((_, column) =>
      new Float64Array(samples.map(row => row[firstValue + column])));
    this.starts = new Int32Array(this.count + 1);

    this.frames = new Int32Array(1024);
    this.repeats = new Int32Array(1024);
    // For writeStack: where each routine was first and last written.
    [this.firstAt, this.lastAt] = [0, 0].map(() => new Int32Array(this.routines.length).fill(-1));
    const stack = [];
    const lengths = [0]; // of `stack`, after each number of locations
    samples.forEach((row, sample) => {
      let depth = row[sharedAt];
      stack.length = lengths[depth];
      for (let at = sharedAt + 1; at < row.length; at++) {
        for (const site of locations[row[at]]) stack.push(site);
        lengths[++depth] = stack.length;
      }
      this.starts[sample + 1] = this.writeStack(this.starts[sample], stack);
    });
  }

  // Returns where it ends. A call back to a routine takes the stack back to that routine's frame,
  // unless a routine would then be lost. So a b a b a b c is a b c, and a b a c stays as it is: every
  // call that is shown was made, and each routine keeps its self and its total.
  writeStack(start, stack) {
    for (const key of start + stack.length > this.frames.length ? ["frames", "repeats"] : []) {
      const larger = new Int32Array(2 * (start + stack.length));
      larger.set(this[key]);
      this[key] = larger;
    }
    const {frames, repeats, routineOf, firstAt, lastAt} = this;
    let end = start;
    let newest = start; // the last frame that is its routine's first
    for (const site of stack) {
      const id = routineOf[site];
      if (firstAt[id] < start) newest = firstAt[id] = end;
      const last = lastAt[id];
      if (last >= newest && last < end && routineOf[frames[last]] === id)
        while (--end > last) repeats[firstAt[routineOf[frames[end]]]] += repeats[end];
      else repeats[end] = 0;
      frames[end] = site;
      repeats[end]++;
      lastAt[id] = end++;
    }
    return end;
  }

  // Each sample's variance in a column: its value, times the amount that one recorded event stands
  // for.
  variances(column) {
    const {name, unit} = this.types[column];
    const find = wanted => this.values[this.types.findIndex(type => type.name === wanted)];
    const [kind] = name.match(/^(alloc|inuse)(?=_)/) ?? [];
    const [bytes, objects] = [find(kind + "_space"), find(kind + "_objects")];
    const usualRate = this.thinned.size ? Math.min(this.period, DEFAULT_HEAP_RATE) : this.period;
    const weightOf = sample => {
      const oneIn = this.thinned.get(sample) ?? 1;
      if (name === "delay") {
        const mean = Math.abs(this.values[column][sample] / find("contentions")?.[sample]);
        return SAMPLED_DELAY_NANOS * oneIn + (Number.isFinite(mean) ? mean * (oneIn - 1) : 0);
      }
      if (!bytes || !objects)
        return unit === "nanoseconds" || name === "faults" ? this.period : +(name === "samples");
      const rate = oneIn > 1 && this.period > 1 ? DEFAULT_HEAP_RATE : usualRate;
      const size = Math.abs(bytes[sample] / objects[sample]) || 1;
      if (!Number.isFinite(size)) return rate <= 1 ? 0 : rate * oneIn;
      const chance = rate <= 1 ? 1 : -Math.expm1(-size / rate);
      return (unit === "bytes" ? size : 1) * (oneIn / chance - 1);
    };
    return this.values[column].map((value, sample) => Math.abs(value) * weightOf(sample));
  }
}
