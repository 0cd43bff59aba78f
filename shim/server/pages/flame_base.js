// The profile to compare with: the dialog that chooses it, and getting its data.
//
// A view names it as "self", "file", or the id by which the server keeps it.
"use strict";

class Bases {
  // `saved` has the data that a saved page came with, by name.
  constructor(data, saved, change) {
    this.data = data;
    this.known = new Map([...Object.entries(saved), ["self", data]]);
    this.change = change;
    this.route = byId("name").textContent;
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
    byId("base-again").onclick = () => location.assign(
      this.address({kept: null}) + "#" + writeView({...this.view, base: data.kept}));
  }

  // This page's own address, with other parameters.
  address(parameters) {
    return server.url(this.route, {...Object.fromEntries(server.query), ...parameters});
  }

  async fetch(parameters) {
    const data = readPage(await server.fetch(this.address({kept: null, ...parameters})));
    if (data.error !== undefined) throw new Error(data.error);
    this.known.set(data.kept || "file", data);
    return data.kept || "file";
  }

  async find(name) {
    if (name === "file" && !this.known.has(name))
      throw new Error("This view was compared with a file. Open that again, under Compare.");
    if (!this.known.has(name)) await this.fetch({kept: name});
    return this.known.get(name);
  }

  describe({base, baseProcess}) {
    const {fileName, timeMillis} = this.known.get(base);
    return baseProcess ?? fileName ?? formatTime(timeMillis);
  }

  async open() {
    const {isReachable} = server;
    byId("base-earlier").hidden = !isReachable;
    byId("base-later").hidden = !isReachable || !this.data.kept;
    byId("base-status").replaceChildren();
    byId("bases").showModal();
    const own = new Set(this.profile.processes.filter(Boolean));
    const isNarrowed = isReachable && (server.query.has("pid") || server.query.has("process"));
    const listed = isNarrowed ? await server.fetch(server.url("processes", {pid: null, process: null}))
      .then(JSON.parse, () => []) : [];
    const labels = new Set([...own, ...listed.map(({name, pid}) => `${name} ${pid}`)]);
    byId("base-others").hidden = labels.size < 2;
    if (own.size === 1) labels.delete([...own][0]);
    labels.delete(this.view.process);
    byId("base-process").replaceChildren(...[...labels].map(label => new Option(label)));
  }

  async attempt(choose) {
    byId("base-status").textContent = "Waiting for that profile…";
    try {
      const chosen = {baseProcess: null, ...await choose()};
      new Comparison(this.profile, new Profile(await this.find(chosen.base)));
      byId("bases").close();
      this.change(chosen, true);
    } catch (error) {
      byId("base-status").textContent = error.message;
    }
  }

  async chooseEarlier() {
    const text = byId("base-ago").value.trim();
    const isTime = /\d{9}|\d:\d/.test(text);
    if (!text) throw new Error("Give a length of time, such as 5m, or a date and time.");
    return {base: await this.fetch({ago: isTime ? null : text, at: isTime ? text : null})};
  }

  async chooseProcess() {
    const baseProcess = byId("base-process").value;
    const own = this.profile.processes;
    const process = this.view.process ?? own.find(label => label !== baseProcess) ?? null;
    if (own.includes(baseProcess)) return {base: "self", baseProcess, process};
    return {base: await this.fetch({pid: baseProcess.split(" ").at(-1), process: null}), baseProcess};
  }

  async chooseFile() {
    const [file] = byId("base-file").files;
    const data = await readFile(file, server.query.has("frames")).finally(() =>
      (byId("base-file").value = ""));
    new Comparison(this.profile, new Profile(data));
    this.known.set("file", {...data, fileName: file.name});
    return {base: "file"};
  }
}
