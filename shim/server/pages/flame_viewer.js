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
    this.own = new Side(data).profile;
    this.graph = new Graph(node => this.zoom(node), () => this.showZoom());
    this.table = new Table(change);
    this.bases = new Bases(data, savedBases, change);
    byId("type").replaceChildren(...this.own.types.map(type => new Option(type.name)));
    byId("type").hidden = this.own.types.length < 2;
    byId("type").onchange = event => this.showType(event.target.selectedIndex);
    byId("top-down").onclick = () => change({inverted: false});
    byId("inverted").onclick = () => change({inverted: true});
    byId("reset").onclick = () => this.resetZoom();
    byId("across").onclick = () => change({[this.view.inverted ? "zoom" : "leaves"]: []}, true);
    byId("uncompare").onclick = () => change({base: null, baseProcess: null}, true);
    byId("idle").onclick = () => change({idle: this.sides[0].showsIdle ? "off" : "on"});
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
    if (differs("base") || (view.base && this.base !== this.bases.known.get(view.base)))
      this.showBase();
    else if (differs("type", "process", "baseProcess", "thread", "idle", "inverted", across)) this.rebuild();
    else if (differs(along)) this.graph.zoom(this.tree.find(view[along]));
    else if (differs("search", "sort", "reversed")) this.showRows();
    else this.showMarks();
  }

  // The profile is shown by itself until the other has come.
  showBase(failure) {
    const {view, bases} = this;
    this.base = bases.known.get(view.base);
    this.comparison = null;
    this.failure = failure;
    if (view.base && !this.base && !failure)
      bases.find(view.base).then(() => this.showBase(), error => this.showBase(error.message));
    this.rebuild();
  }

  // Sets `sides` to the one or two that the view asks for, and `profile` to what has their samples.
  // Returns the notes on them.
  chooseSides() {
    const {view, base, data, column} = this;
    this.sides = [new Side(data, view)];
    this.profile = this.own;
    if (!base) return this.failure ? [this.failure] : [];
    try {
      const own = new Side(base.against ?? data, view);
      const other = own.counterpart(base, view.baseProcess);
      this.comparison ??= new Comparison(own.profile, other.profile, Boolean(base.fileName));
      this.comparison.checkColumn(column);
      [this.sides, this.profile] = [[own, other], this.comparison];
      return other.notes(own, this.comparison, column);
    } catch (error) {
      return [error.message];
    }
  }

  showComparison(notes) {
    const {sides: [own, other], tree, view} = this;
    this.factor = other ? 1 : 0;
    if (other && own.data.durationNanos) this.factor = findCommonFactor(tree.top(tree.root));
    if (other && isScaled(this.factor))
      notes.push(`Most functions have ${this.factor.toFixed(2)} times as much here as in the other ` +
        "profile. The table starts with those that differ from the rest.");
    showComments(notes, this.data.comments);
    byId("uncompare").hidden = !view.base;
    byId("uncompare").textContent =
      other ? `Compared with ${other.caption(own)} ✕` : notes.length ? "Not compared ✕" : "Compared with … ✕";
  }

  // Libraries get their hues once, the heaviest first, so that no choice changes a frame's colour.
  choosePalette() {
    const {profile} = this;
    const weights = new Map(profile.sites.map(({module}) => [module, 0]));
    for (const {site: {module}, self, total} of this.rows)
      weights.set(module, weights.get(module) + Math.abs(self.value) + Math.abs(total.value));
    const libraries = [...weights.keys()]
      .filter(module => module && module !== profile.program)
      .sort((a, b) => weights.get(b) - weights.get(a));
    theme.onChange = () => this.graph.setPalette(new Palette(profile, libraries));
    theme.onChange();
  }

  // Lists a filter's labels, the heaviest first, with their shares of what the other lets through.
  showFilter(key, labelOf, everything) {
    const values = this.own.values[this.column];
    const idle = this.sides[0].showsIdle ? "on" : "off";
    const side = new Side(this.data, {...this.view, idle, [key]: null});
    const chosen = this.view[key];
    const weights = new Map(chosen === null ? [] : [[chosen, 0]]);
    let whole = 0;
    labelOf.forEach((label, sample) => {
      const weight = side.has(sample) ? Math.abs(values[sample]) : 0;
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

  // Returns the idle threads' part of the chosen samples, if it is left out.
  showIdle() {
    const [{showsIdle}, other] = this.sides;
    const side = new Side(this.data, {...this.view, idle: "on"});
    let [idle, whole] = [0, 0];
    this.own.values[this.column].forEach((value, sample) => {
      whole += side.has(sample) ? value : 0;
      idle += side.has(sample) && this.own.idle.has(sample) ? value : 0;
    });
    byId("idle").hidden = !this.sides.some(({profile}) => profile.idle.size);
    byId("idle").disabled = Boolean(other && !other.data.idle);
    byId("idle").setAttribute("aria-pressed", showsIdle);
    byId("idle").textContent =
      `Idle threads ${showsIdle ? "shown" : "left out"} · ${formatShare(idle, whole)}`;
    return showsIdle ? 0 : idle;
  }

  // A zoom in the other direction lives on as a filter, which the title names.
  buildTree() {
    const {profile, column, view} = this;
    const [own, base] = this.sides;
    const {count} = own.profile;
    const isChosen = sample => (sample < count ? own.has(sample) : base.has(sample - count));
    const across = view.inverted ? view.zoom : view.leaves;
    const other = across.length ? new Tree(profile, column, !view.inverted, isChosen) : null;
    const node = other?.find(across);
    byId("across").hidden = !node?.parent;
    if (!node?.parent) return [new Tree(profile, column, view.inverted, isChosen), "all"];
    const names = [];
    for (let step = node; step.parent; step = step.parent) names.push(shorten(step.routine.name, 40));
    const title = view.inverted ? `under ${names[0]}`
      : `in ${names.at(-1)}${names.length > 1 ? ` from ${names[0]}` : ""}`;
    byId("across").textContent = `Only ${title} · ${formatShare(node.weight, other.root.weight)} ✕`;
    const passes = other.samplesOf(node);
    return [new Tree(profile, column, view.inverted, sample => passes[sample]), `all ${title}`];
  }

  rebuild() {
    const {view, own, data} = this;
    const column = own.types.findIndex(type => type.name === view.type);
    this.column = this.bases.column = byId("type").selectedIndex = column < 0 ? data.column : column;
    const notes = this.chooseSides();
    const [tree, title] = this.buildTree();
    this.tree = tree;
    this.showComparison(notes);
    byId("top-down").setAttribute("aria-pressed", !view.inverted);
    byId("inverted").setAttribute("aria-pressed", view.inverted);
    this.showFilter("process", own.processes, data.asked.pid ? "" : "All processes");
    this.showFilter("thread", own.threads, "All threads");
    showSummary(tree, own.types[this.column], data);
    showEmptiness(tree, own.types[this.column], view, this.showIdle());
    this.graph.show(tree, tree.find(view.inverted ? view.leaves : view.zoom), title);
    this.showZoom();
    if (this.graph.palette?.profile !== this.profile) this.choosePalette();
  }

  showZoom() {
    byId("reset").hidden = !this.view.zoom.length && !this.view.leaves.length;
    this.rows = this.tree.top(this.graph.focus);
    this.showRows();
  }

  showRows() {
    this.searched = searchTest(this.view.search.trim());
    const rows = this.rows.filter(row => this.searched?.(row.routine) ?? true);
    this.table.show(this.tree, rows, this.view, this.factor);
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
