// A side is a profile and the choice of its samples. The page shows one, or compares it with another
// that is chosen alike. The other's request, samples, caption and notes all follow from this.
//
// Besides what flame.c writes, a side's data has either `asked`, the parameters that it was taken
// with, or `fileName`. A process is known by its label: its name, a space and its pid.
"use strict";

const WHOLE_STACKS = "# frames=all";

const pidOf = label => label.slice(label.lastIndexOf(" ") + 1);
const programOf = label => label.replace(/ ?\d+$/, "");
const unixTime = millis => (millis / 1000).toFixed(3);

const profiles = new WeakMap();

class Side {
  // `process` and `thread` are null for all of them. `programs`, if given, is a set of their names.
  // `idle` is "on" or "off", or null for what was asked.
  constructor(data, {process = null, thread = null, programs = null, idle = null} = {}) {
    if (!profiles.has(data)) profiles.set(data, new Profile(data));
    Object.assign(this, {data, process, thread, programs, profile: profiles.get(data)});
    this.asked = data.asked ?? {};
    this.showsIdle = /^\s*(1|true|on|y|yes|enabled?)\s*$/i.test(idle ?? this.asked.idle);
    this.labels = [...new Set(this.profile.processes)].filter(Boolean);
  }

  has(sample) {
    const {processes, threads, idle} = this.profile;
    return (this.showsIdle || !idle.has(sample)) &&
      (this.process === null || processes[sample] === this.process) &&
      (this.thread === null || threads[sample] === this.thread) &&
      (!this.programs || this.programs.has(programOf(processes[sample])));
  }

  // The label of its process, if it was asked or picked to have only one. Otherwise null.
  get onlyProcess() {
    const {pid} = this.asked;
    return pid ? this.labels[0] ?? `${this.profile.program} ${pid}` : this.process;
  }

  get isPast() {
    return Boolean(this.asked.at || this.asked.ago);
  }

  get hasWholeStacks() {
    return this.data.comments.includes(WHOLE_STACKS);
  }

  // In milliseconds. As in Go, a change that was waited for has the time of its end.
  get start() {
    const {timeMillis, durationNanos} = this.data;
    return timeMillis - (this.profile.isChange && !this.isPast ? durationNanos / 1e6 : 0);
  }

  // What a view needs to fetch it again, or "" if the server does not keep it.
  get id() {
    const {kept, fileName} = this.data;
    return fileName || !kept ? "" : kept + (this.isPast ? "@" + unixTime(this.start) : "");
  }

  // The parameters for a side like this one, but `at` another time (null is now), or of another
  // process. A merged profile counts inherited memory once, and one asked by `pid` does not, so a
  // process is asked for in the way that this one was.
  request(at, process = null) {
    const {hz = null, pid} = this.asked;
    const scope = process === null ? {} : {pid: pid ? pidOf(process) : null, process: null};
    return {...this.asked, ...scope, kept: null, ago: null, at, hz: at === null ? hz : null};
  }

  // The side of `data` that this one is compared with. `named` is a process that the reader chose.
  counterpart(data, named = null) {
    // Idle threads can be left out only if both sides tell them.
    this.showsIdle ||= !data.idle;
    const other = new Side(data, {thread: this.thread, idle: this.showsIdle ? "on" : "off"});
    const own = this.onlyProcess;
    if (named !== null && (own === null || own === named))
      throw new Error(`Pick one other process, to compare it with ${named}.`);
    if (named !== null) other.process = named;
    else if (!other.labels.length) return other;
    else if (!data.fileName) other.process = this.process;
    else if (own !== null) other.process = other.labels.includes(own) ? own : other.findLikest(this);
    else if (this.asked.process) other.programs = new Set(this.labels.map(programOf));
    return other;
  }

  // The names of the functions in each process's chosen samples.
  listFunctions() {
    const {processes, starts, frames, sites} = this.profile;
    const found = new Map();
    processes.forEach((label, sample) => {
      if (!this.has(sample)) return;
      if (!found.has(label)) found.set(label, new Set());
      const names = found.get(label);
      for (let at = starts[sample]; at < starts[sample + 1]; at++) names.add(sites[frames[at]].routine.name);
    });
    return found;
  }

  // Another run has other pids. So this gives the process that ran most nearly the same functions
  // as `model`'s one: a worker for a worker, and not their master or a shell.
  findLikest(model) {
    const [[label, wanted] = ["", new Set()]] = model.listFunctions();
    const scores = [...new Side(this.data).listFunctions()].map(([candidate, names]) => {
      const shared = [...names].filter(name => wanted.has(name)).length;
      const isNamesake = programOf(candidate) === programOf(model.onlyProcess ?? label);
      return [isNamesake + shared / (names.size + wanted.size - shared || 1), candidate];
    });
    return scores.reduce((best, next) => (next[0] > best[0] ? next : best))[1];
  }

  // What sets it apart from `own`.
  caption(own) {
    const [count, ownCount] = [this, own].map(({labels}) => labels.length || 1);
    const isWhole = this.process === null && own.onlyProcess === null && !this.programs;
    return [
      this.data.fileName,
      this.process !== own.onlyProcess && this.process,
      isWhole && count !== ownCount && (count > 1 ? `${count} processes` : "1 process"),
      !this.data.fileName && this.data !== own.data && formatTime(this.start),
    ].filter(Boolean).join(", ");
  }

  // What a reader must know before believing its comparison with `own`.
  notes(own, comparison, column) {
    const scale = comparison.scaleOf(column);
    const chosen = [this.process, this.thread !== null && `thread ${this.thread}`].filter(Boolean);
    const isEmpty = !this.profile.processes.some((_, sample) => this.has(sample));
    const gist = comment => comment.replace(/[\d.,]+/g, "");
    const said = new Set(own.data.comments.map(gist));
    return [
      this.data.fileName && this.describeStranger(own, comparison),
      isEmpty && chosen.length && `The other profile has no samples of ${chosen.join(", ")}.`,
      !this.data.idle && own.profile.idle.size &&
        "The other profile does not tell which threads were idle, so they are shown in both.",
      isScaled(scale) && `The other profile is scaled by ${scale.toFixed(2)}, for its ` +
        (scale === comparison.scale ? "length." : "length and its rate of samples."),
      this.hasWholeStacks !== own.hasWholeStacks && `Only ${own.hasWholeStacks ? "this" : "the other"} ` +
        "profile has whole stacks (frames=all). Compare them by Total, not by Self.",
      own.asked.pid && this.data.fileName && this.labels.length > 1 && own.profile.isLive &&
        "The other profile is of a group, so its processes lack the memory that they inherited.",
      ...this.data.comments.filter(comment => !comment.startsWith("#") && !said.has(gist(comment)))
        .map(comment => `In the other profile: ${comment}`),
    ].filter(Boolean);
  }

  // A build may have another name, and two scripts have one interpreter, so the functions decide.
  describeStranger(own, comparison) {
    const [others, owns] = [this, own].map(({labels, profile}) =>
      [...new Set(labels.length ? labels.map(programOf) : [profile.program])].filter(Boolean));
    const isRenamed = this.profile.program !== own.profile.program && others.length && owns.length &&
      !others.some(name => owns.includes(name));
    const shared = comparison.findSharedPart();
    if (isRenamed && !(shared >= 0.5))
      return `The other profile is of another program: ${others.join(", ")}, not ${owns.join(", ")}.`;
    return shared < 0.1 && "The other profile may be of another program: the two share few functions.";
  }
}
