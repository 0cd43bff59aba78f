// The flame graph page: shows progress until the data has arrived, then ties the controls to the
// graph and the table. The reader's choices are kept in the address, after the #.
"use strict";

// A browser may not tell a page that its connection has broken. After this long, we suggest it.
const OVERDUE_SECONDS = 5;

// Names are full of brackets and stars, so the text matches as typed as well as in its regex sense.
function searchTest(text) {
  if (!text) return null;
  const literal = text.toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(text, "i");
  } catch {
    // Then it is only text.
  }
  return ({name}) => name.toLowerCase().includes(literal) || Boolean(pattern?.test(name));
}

class Viewer {
  constructor(data) {
    this.data = data;
    this.profile = new Profile(data);
    this.graph = new Graph(() => this.showZoom());
    this.table = new Table(() => this.showMarks());

    const kept = new URLSearchParams(location.hash.slice(1));
    const column = this.profile.types.findIndex(type => type.name === kept.get("type"));
    this.column = column < 0 ? data.column : column;
    this.isInverted = kept.has("inverted");
    this.filters = {process: this.profile.processes, thread: this.profile.threads};
    this.chosen = {};
    for (const [key, labels] of Object.entries(this.filters))
      this.chosen[key] = labels.includes(kept.get(key)) ? kept.get(key) : null;
    byId("search").value = kept.get("search") ?? "";

    byId("type").replaceChildren(...this.profile.types.map(type => new Option(type.name)));
    byId("type").hidden = this.profile.types.length < 2;
    this.showComments();
    this.connect();
    this.rebuild();
    this.choosePalette();
  }

  connect() {
    byId("type").onchange = event => this.showType(event.target.selectedIndex);
    byId("top-down").onclick = () => this.invert(false);
    byId("inverted").onclick = () => this.invert(true);
    byId("reset").onclick = () => this.graph.zoom(this.tree.root);
    byId("search").oninput = () => this.search(byId("search").value);
    document.onkeydown = event => this.press(event);
  }

  showComments() {
    const comments = this.data.comments.filter(comment => !comment.startsWith("#"));
    const box = byId("comments");
    const more = comments.length > 1 ? `${comments.length} notes: ` : "Note: ";
    box.hidden = comments.length === 0;
    box.firstElementChild.replaceChildren(element("strong", "", more), comments[0] ?? "");
    box.lastElementChild.replaceChildren(...comments.map(comment => element("li", "", comment)));
  }

  // Libraries get their hues once, the heaviest first, so that no choice changes a frame's colour.
  choosePalette() {
    const weights = new Map(this.profile.routines.map(({module}) => [module, 0]));
    for (const {routine, self, total} of this.rows)
      weights.set(routine.module, weights.get(routine.module) + Math.abs(self) + Math.abs(total));
    const libraries = [...weights.keys()]
      .filter(module => module && module !== this.profile.program)
      .sort((a, b) => weights.get(b) - weights.get(a));
    theme.onChange = () => this.graph.setPalette(new Palette(this.profile, libraries));
    theme.onChange();
  }

  passes(sample, key) {
    return this.chosen[key] === null || this.filters[key][sample] === this.chosen[key];
  }

  // Lists a filter's labels, the heaviest first, with their shares of what the other lets through.
  showFilter(key, otherKey, everything) {
    const values = this.profile.values[this.column];
    const weights = new Map();
    let whole = 0;
    this.filters[key].forEach((label, sample) => {
      const weight = this.passes(sample, otherKey) ? Math.abs(values[sample]) : 0;
      weights.set(label, (weights.get(label) ?? 0) + weight);
      whole += weight;
    });
    const labels = [...weights.keys()]
      .filter(label => weights.get(label) || label === this.chosen[key])
      .sort((a, b) => weights.get(b) - weights.get(a));
    const select = byId(key);
    select.hidden = ![...weights.keys()].some(Boolean);
    select.replaceChildren(new Option(everything), ...labels.map(label =>
      new Option(`${label || "(unnamed)"} · ${formatShare(weights.get(label), whole)}`)));
    select.selectedIndex = labels.indexOf(this.chosen[key]) + 1;
    select.onchange = () => {
      this.chosen[key] = labels[select.selectedIndex - 1] ?? null;
      this.rebuild();
    };
  }

  showType(column) {
    this.column = column;
    this.rebuild();
  }

  invert(isInverted) {
    this.isInverted = isInverted;
    this.rebuild();
  }

  rebuild() {
    const keepsZoom = this.tree?.isInverted === this.isInverted;
    const tree = (this.tree = new Tree(this.profile, this.column, this.isInverted,
      sample => this.passes(sample, "process") && this.passes(sample, "thread")));
    byId("type").selectedIndex = this.column;
    byId("top-down").setAttribute("aria-pressed", !this.isInverted);
    byId("inverted").setAttribute("aria-pressed", this.isInverted);
    this.showFilter("process", "thread", "All processes");
    this.showFilter("thread", "process", "All threads");
    this.showSummary();
    this.showEmptiness();
    this.graph.show(tree, keepsZoom ? tree.counterpart(this.graph.focus) : tree.root);
    this.showZoom();
  }

  showSummary() {
    const {durationNanos, timeMillis} = this.data;
    const {value, weight} = this.tree.root;
    const {name} = this.profile.types[this.column];
    const total = element("strong", "", this.tree.format(value));
    total.dataset.value = value;
    const parts = [total, ` ${name}`];
    if (durationNanos) parts.push(` in ${formatAmount(durationNanos, "nanoseconds")}`);
    if (durationNanos && name === "cpu")
      parts.push(` (${(value / durationNanos).toFixed(2)} cores)`);
    if (weight !== Math.abs(value))
      parts.push(": ", element("span", "growth", this.tree.format((value + weight) / 2)),
        " and ", element("span", "shrinkage", this.tree.format((value - weight) / 2)));
    const time = new Date(timeMillis).toISOString().replace(/T(.{8}).*/, " $1 UTC");
    if (timeMillis) parts.push(` · ${time}`);
    byId("summary").replaceChildren(...parts);
  }

  showEmptiness() {
    const isEmpty = !this.tree.root.weight;
    const {name} = this.profile.types[this.column];
    byId("scroller").hidden = byId("top").hidden = isEmpty;
    byId("graph").lastElementChild.hidden = isEmpty;
    byId("empty").hidden = !isEmpty;
    byId("empty").textContent =
      this.profile.count ? `No ${name} here. Try another sample type or filter.`
      : this.profile.isDelta ? "Nothing changed during the recording."
      : name === "cpu" ? "No CPU samples. If the program is idle, wall shows where it waits."
      : "Nothing has been recorded in this profile.";
  }

  showZoom() {
    byId("reset").hidden = !this.graph.focus.parent;
    this.rows = this.tree.top(this.graph.focus);
    this.showRows();
  }

  search(text) {
    byId("search").value = text;
    this.table.pick(null);
    this.showRows();
  }

  showRows() {
    this.searched = searchTest(byId("search").value.trim());
    this.table.show(this.tree, this.rows.filter(row => this.searched?.(row.routine) ?? true));
    this.showMarks();
    this.keepChoices();
  }

  showMarks() {
    const {tree, table: {picked}, graph: {focus}} = this;
    tree.mark(picked ? routine => routine === picked : this.searched);
    const {value, weight} = tree.markedIn(focus.start, focus.end, 1);
    const share = formatShare(weight, focus.weight) + (focus.parent ? " of the zoom" : "");
    byId("matched").dataset.value = value;
    byId("matched").textContent =
      !tree.marked ? "" : weight ? `Matched ${share} · ${tree.format(value)}` : "No match";
    this.graph.redraw();
  }

  keepChoices() {
    const kept = new URLSearchParams();
    if (this.column !== this.data.column) kept.set("type", this.profile.types[this.column].name);
    for (const [key, label] of Object.entries(this.chosen))
      if (label !== null) kept.set(key, label);
    if (this.isInverted) kept.set("inverted", "1");
    if (this.searched) kept.set("search", byId("search").value);
    const hash = kept.toString();
    if (hash !== location.hash.slice(1)) location.replace("#" + hash);
  }

  escape() {
    if (byId("search").value || this.table.picked) this.search("");
    else this.graph.zoom(this.tree.root);
    byId("scroller").focus();
  }

  press(event) {
    if (event.defaultPrevented || event.altKey || byId("keys").open) return;
    const {graph} = this;
    const find = () => byId("search").select();
    const inField = {Escape: () => this.escape()};
    const anywhere = {
      ...inField,
      "/": find,
      "?": () => byId("keys").showModal(),
      i: () => this.invert(!this.isInverted),
      s: () => this.showType((this.column + 1) % this.profile.types.length),
      t: () => theme.toggle(),
      Backspace: () => graph.zoom(graph.focus.parent ?? graph.focus),
      ArrowUp: () => graph.moveUp(),
      ArrowDown: () => graph.moveDown(),
      ArrowLeft: () => graph.moveAcross(-1),
      ArrowRight: () => graph.moveAcross(1),
    };
    const keys =
      event.ctrlKey || event.metaKey ? {f: find}
      : event.target.matches("input") ? {...inField, Enter: () => byId("scroller").focus()}
      : event.target.matches("select") ? {...inField, "/": find}
      : event.target.matches("button, a, summary") ? anywhere
      : {...anywhere, Enter: () => graph.zoom(graph.selected)};
    if (!keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
    // Enter must now go to the graph, and not to the button that was clicked last.
    if (event.key.startsWith("Arrow")) byId("scroller").focus();
  }
}

function showProgress(waitMillis, elapsed) {
  const left = Math.ceil((waitMillis - elapsed) / 1000);
  byId("waiting-title").textContent = left > 0 ? "Recording" : "Naming the functions";
  byId("waiting-detail").textContent = left > 0 ? `${left} s left`
    : left > -OVERDUE_SECONDS ? ""
    : "A large program takes a while. But if the browser has stopped loading this page, the " +
      "connection was lost: reload to try again.";
  byId("progress").value = elapsed / waitMillis;
}

function showFailure(line) {
  byId("progress").hidden = true;
  byId("waiting-title").textContent = "No profile";
  byId("waiting-detail").textContent = line;
}

function readData() {
  try {
    return JSON.parse(byId("data").textContent);
  } catch {
    return {error: "The connection ended before the profile had arrived. Reload to try again."};
  }
}

function offerToSave(source, timeMillis) {
  const stamp = new Date(timeMillis).toISOString().replace(/[-:]|\.\d+/g, "");
  byId("save").hidden = false;
  byId("save").onclick = () => {
    const href = URL.createObjectURL(new Blob(["<!DOCTYPE html>\n", source], {type: "text/html"}));
    const download = `${byId("program").textContent}-${byId("name").textContent}-${stamp}.html`;
    Object.assign(element("a"), {href, download}).click();
  };
}

function start() {
  const data = readData();
  if (data.error !== undefined) return showFailure(data.error);
  offerToSave(document.documentElement.outerHTML, data.timeMillis);
  byId("waiting").hidden = true;
  byId("viewer").hidden = false;
  new Viewer(data);
}

function awaitData() {
  const waitMillis = Number(document.body.dataset.waitMillis);
  const began = performance.now();
  const tick = () => showProgress(waitMillis, performance.now() - began);
  const timer = waitMillis && setInterval(tick, 100);
  if (waitMillis) tick();
  // Unlike DOMContentLoaded, this comes even if the reader stops the page.
  document.addEventListener("readystatechange", () => {
    clearInterval(timer);
    start();
  }, {once: true});
}

byId("theme").onclick = () => theme.toggle();
byId("show-keys").onclick = () => byId("keys").showModal();
byId("keys").onclick = () => byId("keys").close();
if (location.protocol === "file:") byId("home").removeAttribute("href");
else if (location.pathname.endsWith("/fgprof")) byId("home").href = "pprof/";
awaitData();
