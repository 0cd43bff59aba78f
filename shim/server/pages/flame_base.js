// The profile to compare with: the dialog that chooses it, and getting its data.
//
// A view names it as "self", "file", or by its side's `id`.
"use strict";

// Within this of a profile's time, the present will do for "the same moment".
const RECENT_MILLIS = 10000;
const SAME_MOMENT_MILLIS = 5;

const MILLIS_IN = [
  [/^(ms|msec)$/, 1], [/^(s|secs?|seconds?)?$/, 1e3], [/^(m|mins?|minutes?)$/, 6e4],
  [/^(h|hrs?|hours?)$/, 36e5], [/^(d|days?)$/, 864e5],
];

// Of "90", "1h30m" or "5 min ago". NaN for anything else, such as a date or Unix time.
function readMillis(text) {
  let millis = 0;
  const rest = text.toLowerCase().replace(/^-|(ago|earlier|before)$/g, "")
    .replace(/(\d*\.?\d+)\s*([a-z]+|$)/g, (_, number, unit) => {
      millis += number * MILLIS_IN.find(([names]) => names.test(unit))?.[1];
      return "";
    });
  return rest.trim() || millis > 1e10 ? NaN : millis;
}

class Bases {
  // `saved` has the data that a saved page came with, by name. The viewer sets `view` and `column`.
  constructor(data, saved, change) {
    this.known = new Map([...Object.entries(saved), ["self", data]]);
    this.change = change;
    const seconds = Math.round(data.durationNanos / 1e9);
    if (seconds > 60) byId("base-ago").value = seconds + "s";
    if (seconds) byId("base-again").textContent = `Record ${seconds} s now, and compare that with this`;
    byId("compare").onclick = () => this.open();
    byId("base-close").onclick = () => byId("bases").close();
    byId("base-ago-go").onclick = () => this.attempt(() => this.chooseEarlier());
    byId("base-ago").addEventListener("keydown", event => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      byId("base-ago-go").click();
    });
    byId("base-process-go").onclick = () => this.attempt(() => this.chooseProcess());
    byId("base-file").onchange = () => this.attempt(() => this.chooseFile());
    byId("base-again").onclick = () => location.assign(this.address(this.own.request(null)) + "#" +
      writeView({...this.view, base: this.own.id, baseProcess: null}));
  }

  get own() {
    return new Side(this.known.get("self"), this.view);
  }

  address(parameters) {
    return server.url(byId("name").textContent, parameters);
  }

  async fetch(asked) {
    const data = readPage(await server.fetch(this.address(asked)));
    if (data.error !== undefined) throw new Error(data.error);
    return {...data, asked};
  }

  // The data of a base that the view names.
  async find(name) {
    if (name === "file")
      throw new Error("This view was compared with a file. Open that again, under Compare.");
    const [kept, at = null] = name.split("@");
    this.known.set(name, await this.fetch({...this.own.request(at), kept}));
  }

  async open() {
    const {isReachable} = server;
    byId("base-earlier").hidden = !isReachable;
    byId("base-later").hidden = !isReachable || !this.own.data.kept;
    byId("base-others").hidden = true;
    byId("base-status").replaceChildren();
    byId("bases").showModal();
    const listed = isReachable ? await server.fetch(server.url("processes", {pid: null, process: null}))
      .then(JSON.parse, () => []) : [];
    this.offerProcesses(listed);
  }

  offerProcesses(listed) {
    const {asked, labels, onlyProcess, profile} = this.own;
    const byLabel = new Map([
      ...[...labels, onlyProcess].filter(Boolean).map(label => [pidOf(label), {label}]),
      ...listed.map(entry => [String(entry.pid), {...entry, label: `${entry.name} ${entry.pid}`}]),
    ].map(([pid, process]) => [pid, {...process, weight: 0}]));
    profile.processes.forEach((label, sample) => {
      if (label) byLabel.get(pidOf(label)).weight += Math.abs(profile.values[this.column][sample]);
    });
    const processes = [...byLabel.values()];
    const picked = byLabel.get(pidOf(onlyProcess ?? ""));
    const shown = processes.filter(process =>
      process === picked || (!asked.pid && labels.includes(process.label) && !process.wrapper));
    // A title helps only if it tells the processes apart.
    const titles = new Set(listed.filter(({wrapper}) => !wrapper).map(({title}) => title));
    const option = ({label, title}) =>
      new Option(title && titles.size > 1 ? `${label} · ${title.slice(0, 60)}` : label, label);
    const [ownMenu, otherMenu] = [byId("base-own"), byId("base-process")];
    const offerOthers = own => {
      const others = rankSiblings(own, processes);
      const prompt = others.length && isSibling(own, others[0]) ? [] : [new Option("Choose one", "")];
      otherMenu.replaceChildren(...prompt, ...others.map(option));
      return others.length;
    };
    const first = picked ?? findSuspect(shown, processes);
    if (!first) return;
    ownMenu.replaceChildren(...shown.map(option));
    ownMenu.value = first.label;
    ownMenu.onchange = () => offerOthers(shown[ownMenu.selectedIndex]);
    byId("base-others").hidden = !offerOthers(first);
  }

  // `choose` gives the base's data, and any other changes to the view.
  async attempt(choose) {
    byId("base-status").textContent = "Waiting for that profile…";
    try {
      const {data, ...changes} = await choose();
      const [own, other] = [this.own, new Side(data)];
      new Comparison(own.profile, other.profile).checkColumn(this.column);
      const base = data === own.data ? "self" : other.id || "file";
      this.known.set(base, data);
      byId("bases").close();
      this.change({baseProcess: null, ...changes, base}, true);
    } catch (error) {
      byId("base-status").textContent = error.message;
    }
  }

  async chooseEarlier() {
    const {own} = this;
    const text = byId("base-ago").value.trim();
    const millis = readMillis(text);
    if (Number.isNaN(millis) ? !/\d{6}|\d:\d/.test(text) : !millis)
      throw new Error("Give a length of time, such as 5m, or a date and time.");
    const data = await this.fetch(own.request(millis ? unixTime(own.start - millis) : text));
    if (Math.abs(new Side(data).start - own.start) < SAME_MOMENT_MILLIS)
      throw new Error("The history's nearest point to that is the one shown. Go further back.");
    return {data};
  }

  async chooseProcess() {
    const {own} = this;
    const {data} = own;
    const {pid, process} = own.asked;
    const baseProcess = byId("base-process").value;
    if (!baseProcess) throw new Error("Choose the process to compare with.");
    const changes = {process: pid ? null : byId("base-own").value, baseProcess};
    if (!pid && (!process || own.labels.includes(baseProcess))) return {data, ...changes};
    // The same moment is best. But not every profile has a past, and then it is the present.
    const take = at => this.fetch(own.request(at, baseProcess));
    const at = unixTime(own.start);
    const isRecent = data.nowMillis + performance.now() - own.start < RECENT_MILLIS;
    const taken = own.isPast ? take(at) : isRecent ? take(null) : take(at).catch(() => take(null));
    return {data: await taken, ...changes};
  }

  async chooseFile() {
    const {own} = this;
    const [file] = byId("base-file").files;
    const data = await readFile(file, own.hasWholeStacks).finally(() => (byId("base-file").value = ""));
    const other = new Side(Object.assign(data, {fileName: file.name}));
    // Only the server can cut stacks, so it is this profile that is made like the file.
    if (other.hasWholeStacks !== own.hasWholeStacks && server.isReachable && own.data.kept) {
      const asked = {...own.asked, kept: own.data.kept, frames: other.hasWholeStacks ? "all" : null};
      data.against = await this.fetch(asked).catch(() => undefined);
    }
    // A file of one worker is compared with one worker.
    const [label = ""] = other.labels;
    const program = programOf(label) || other.profile.program;
    const namesakes = own.labels.filter(one => programOf(one) === program);
    if (own.onlyProcess !== null || other.labels.length > 1 || namesakes.length < 2) return {data};
    return {data, process: own.labels.includes(label) ? label : own.findLikest(other)};
  }
}
