// The profile as flat arrays, read from the form that flame.c describes, and its figures as words.
"use strict";

const baseName = path => path.slice(path.lastIndexOf("/") + 1);

// A routine is a function, known by its name as in pprof. A site is a line in one. Sample N's
// stack is frames[starts[N]] to frames[starts[N + 1] - 1]: sites, outermost first.
class Profile {
  constructor(data) {
    const strings = ["", ...data.strings];
    this.isDelta = data.isDelta;
    this.types = data.types.map(([name, unit]) => ({name: strings[name], unit: strings[unit]}));
    this.program = baseName(strings[data.mappings[1] ?? 0]);
    this.routines = [];
    this.sites = [];
    this.readSamples(data.samples, this.readLocations(data, strings), strings);
    this.routineOf = Int32Array.from(this.sites, site => site.routine.id);
  }

  // Gives each location's sites. Location 0 stands for a missing one.
  readLocations(data, strings) {
    const routines = new Map();
    const sites = new Map();
    const siteId = (module, name, file, line) => {
      if (!routines.has(name)) {
        routines.set(name, {id: routines.size, name: strings[name] || "[unknown]", module});
        this.routines.push(routines.get(name));
      }
      const key = `${name} ${file} ${line}`;
      if (!sites.has(key)) {
        sites.set(key, sites.size);
        this.sites.push({routine: routines.get(name), file: strings[file], line});
      }
      return sites.get(key);
    };
    return [[0], ...data.locations].map(location => {
      const module = baseName(strings[data.mappings[location[0]] ?? 0]);
      const ids = [];
      for (let at = 1; at < location.length; at += 3)
        ids.push(siteId(module, location[at], location[at + 1], location[at + 2]));
      return ids.length ? ids : [siteId(module, 0, 0, 0)];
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

    let frames = new Int32Array(1024);
    const stack = [];
    const lengths = [0]; // of `stack`, after each number of locations
    samples.forEach((row, sample) => {
      let depth = row[sharedAt];
      stack.length = lengths[depth];
      for (let at = sharedAt + 1; at < row.length; at++) {
        for (const site of locations[row[at]]) stack.push(site);
        lengths[++depth] = stack.length;
      }
      const start = this.starts[sample];
      if (start + stack.length > frames.length) {
        const larger = new Int32Array(2 * (start + stack.length));
        larger.set(frames);
        frames = larger;
      }
      frames.set(stack, start);
      this.starts[sample + 1] = start + stack.length;
    });
    this.frames = frames;
  }
}

const UNITS = {
  nanoseconds: [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]],
  bytes: [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]],
};
const DIGITS = new Intl.NumberFormat("en-US", {maximumFractionDigits: 2});

function formatAmount(value, unit, isSigned = false) {
  const size = Math.abs(value);
  const sign = value < 0 ? "−" : value > 0 && isSigned ? "+" : "";
  const [scale, suffix] = UNITS[unit]?.find(([least]) => size >= least) ?? [1, ""];
  return `${sign}${DIGITS.format(size / scale)} ${suffix}`.trim();
}

function formatShare(value, whole) {
  const percent = whole ? (100 * Math.abs(value)) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : percent.toFixed(1) + "%";
}

function formatSource(site, shorten = path => path) {
  return site?.file ? shorten(site.file) + (site.line ? ":" + site.line : "") : "";
}
