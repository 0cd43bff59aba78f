// Shows a view of the profile. The controls only change the view, and the address follows it.
"use strict";

const MOST_MATCHES = 100;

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
  constructor(data, savedBases) {
    const change = (parts, isStep) => this.change(parts, isStep);
    this.data = data;
    this.own = new Profile(data);
    this.graph = new Graph(node => this.zoom(node), () => this.showZoom());
    this.table = new Table(change);
    this.bases = Object.assign(new Bases(data, savedBases, change), {profile: this.own});
    byId("type").replaceChildren(...this.own.types.map(type => new Option(type.name)));
    byId("type").hidden = this.own.types.length < 2;
    byId("type").onchange = event => this.showType(event.target.selectedIndex);
    byId("top-down").onclick = () => change({inverted: false});
    byId("inverted").onclick = () => change({inverted: true});
    byId("reset").onclick = () => this.resetZoom();
    byId("uncompare").onclick = () => change({base: null, baseProcess: null}, true);
    byId("next-match").onclick = () => this.showNextMatch();
    byId("search").oninput = () => change({search: byId("search").value, picked: null});
    byId("scroller").addEventListener("scroll", () => this.pointToMatch());
    document.onkeydown = event => pressKey(this, event);
    addEventListener("hashchange", () => this.show(readView(location.hash)));
  }

  // If `isStep`, the change gets an entry in the browser's history, so that Back undoes it.
  change(parts, isStep = false) {
    const view = {...this.view, ...parts};
    const hash = writeView(view);
    if (hash !== location.hash.slice(1))
      history[isStep ? "pushState" : "replaceState"](null, "", document.URL.replace(/#.*|$/, "#" + hash));
    this.show(view);
  }

  showType(column) {
    this.change({type: column === this.data.column ? null : this.own.types[column].name});
  }

  zoom(node) {
    this.change({[this.view.inverted ? "leaves" : "zoom"]: pathOf(node)}, true);
  }

  resetZoom() {
    this.change({zoom: [], leaves: []}, true);
  }

  // Does only the work that the change needs.
  show(view) {
    const old = this.view ?? {};
    const differs = (...names) => names.some(name => String(view[name]) !== String(old[name]));
    const [along, across] = view.inverted ? ["leaves", "zoom"] : ["zoom", "leaves"];
    this.view = this.bases.view = view;
    if (byId("search").value !== view.search) byId("search").value = view.search;
    if (differs("base", "baseProcess") || (view.base && this.base !== this.bases.known.get(view.base)))
      this.showBase();
    else if (differs("type", "process", "thread", "inverted", across)) this.rebuild();
    else if (differs(along)) this.graph.zoom(this.tree.find(view[along]));
    else if (differs("search", "sort", "reversed")) this.showRows();
    else this.showMarks();
  }

  // The profile is shown by itself until the other has come.
  showBase(failure) {
    const {view, bases} = this;
    const notes = failure ? [failure] : [];
    this.base = bases.known.get(view.base);
    this.profile = this.own;
    try {
      if (this.base) this.profile = new Comparison(this.own, new Profile(this.base), view.baseProcess);
    } catch (error) {
      notes.push(error.message);
    }
    if (view.base && !this.base && !failure)
      bases.find(view.base).then(() => this.showBase(), error => this.showBase(error.message));
    if (Math.abs(this.profile.scale - 1) > 0.05)
      notes.push(`The other profile is scaled by ${this.profile.scale.toFixed(2)}, for its length.`);
    byId("uncompare").hidden = !view.base;
    byId("uncompare").textContent = `Compared with ${this.base ? bases.describe(view) : "…"} ✕`;
    showComments([...notes, ...this.data.comments]);
    this.rebuild();
    this.choosePalette();
  }

  // Libraries get their hues once, the heaviest first, so that no choice changes a frame's colour.
  choosePalette() {
    const {profile} = this;
    const weights = new Map(profile.routines.map(({module}) => [module, 0]));
    for (const {routine: {module}, self, total} of this.rows)
      weights.set(module, weights.get(module) + Math.abs(self.value) + Math.abs(total.value));
    const libraries = [...weights.keys()]
      .filter(module => module && module !== profile.program)
      .sort((a, b) => weights.get(b) - weights.get(a));
    theme.onChange = () => this.graph.setPalette(new Palette(profile, libraries));
    theme.onChange();
  }

  // The samples of a comparison's base have no process, and pass for any.
  passes(sample, key) {
    const label = this.profile[key === "process" ? "processes" : "threads"][sample];
    return this.view[key] === null || label === null || label === this.view[key];
  }

  // Lists a filter's labels, the heaviest first, with their shares of what the other lets through.
  showFilter(key, otherKey, labelOf, everything) {
    const values = this.own.values[this.column];
    const chosen = this.view[key];
    const weights = new Map(chosen === null ? [] : [[chosen, 0]]);
    let whole = 0;
    labelOf.forEach((label, sample) => {
      const weight = this.passes(sample, otherKey) ? Math.abs(values[sample]) : 0;
      weights.set(label, (weights.get(label) ?? 0) + weight);
      whole += weight;
    });
    const labels = [...weights.keys()]
      .filter(label => weights.get(label) || label === chosen)
      .sort((a, b) => weights.get(b) - weights.get(a));
    const select = byId(key);
    select.hidden = chosen === null && (![...weights.keys()].some(Boolean) || !everything);
    select.replaceChildren(new Option(everything || "Any process"), ...labels.map(label =>
      new Option(`${label || "(unnamed)"} · ${formatShare(weights.get(label), whole)}`)));
    select.selectedIndex = labels.indexOf(chosen) + 1;
    select.onchange = () => this.change({[key]: labels[select.selectedIndex - 1] ?? null});
  }

  buildTree() {
    const {profile, column, view} = this;
    const isChosen = sample => this.passes(sample, "process") && this.passes(sample, "thread");
    const across = view.inverted ? view.zoom : view.leaves;
    if (!across.length) return new Tree(profile, column, view.inverted, isChosen);
    const other = new Tree(profile, column, !view.inverted, isChosen);
    const passes = other.samplesOf(other.find(across));
    return new Tree(profile, column, view.inverted, sample => passes[sample]);
  }

  rebuild() {
    const {view, own, data} = this;
    const column = own.types.findIndex(type => type.name === view.type);
    this.column = byId("type").selectedIndex = column < 0 ? data.column : column;
    const tree = (this.tree = this.buildTree());
    byId("top-down").setAttribute("aria-pressed", !view.inverted);
    byId("inverted").setAttribute("aria-pressed", view.inverted);
    const isOfOne = byId("scope").textContent.startsWith("pid");
    this.showFilter("process", "thread", own.processes, isOfOne ? "" : "All processes");
    this.showFilter("thread", "process", own.threads, "All threads");
    showSummary(tree, own.types[this.column], data);
    showEmptiness(tree, own.types[this.column], view);
    this.graph.show(tree, tree.find(view.inverted ? view.leaves : view.zoom));
    this.showZoom();
  }

  showZoom() {
    byId("reset").hidden = !this.view.zoom.length && !this.view.leaves.length;
    this.rows = this.tree.top(this.graph.focus);
    this.showRows();
  }

  showRows() {
    this.searched = searchTest(this.view.search.trim());
    const rows = this.rows.filter(row => this.searched?.(row.routine) ?? true);
    this.table.show(this.tree, rows, this.view);
    this.showMarks();
  }

  showMarks() {
    const {tree, view: {picked}, graph: {focus}} = this;
    tree.mark(picked ? routine => keyOf(routine) === picked : this.searched);
    const {value, weight} = tree.markedIn(focus.start, focus.end, 1);
    const share = formatShare(weight, focus.weight) + (focus.parent ? " of the zoom" : "");
    byId("matched").dataset.value = value;
    byId("matched").textContent =
      !tree.marked ? "" : weight ? `Matched ${share} · ${tree.format(value)}` : "No match";
    this.matches = weight ? tree.matchesIn(focus, MOST_MATCHES) : [];
    this.table.showPick(this.view);
    this.pointToMatch();
    this.graph.redraw();
  }

  get nextMatch() {
    return this.matches[(this.matches.indexOf(this.graph.selected) + 1) % this.matches.length];
  }

  pointToMatch() {
    const labels = {above: "↑ Match above", below: "↓ Match below", narrow: "Zoom to a match"};
    byId("next-match").hidden = !this.nextMatch;
    if (this.nextMatch)
      byId("next-match").textContent = labels[this.graph.whereIs(this.nextMatch)] ?? "Next match";
  }

  showNextMatch() {
    const match = this.nextMatch;
    if (!match) return;
    this.graph.select(match);
    if (this.graph.whereIs(match) === "narrow") this.zoom(match);
    this.pointToMatch();
  }
}
