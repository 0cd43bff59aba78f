// The table of functions, for the part of the graph that is in view.
"use strict";

const ROWS_AT_A_TIME = 50;

// A function that grew at one line and shrank at another sorts by its growth, if that is larger.
const sizeOf = (row, key) => Math.max(Math.abs(row[key].value), row.sides[0]?.value ?? 0);
// In a comparison, sure changes come before those that chance or the common factor may explain.
const bySize = key => (a, b, factor) =>
  (factor && sureChange(b[key], factor) - sureChange(a[key], factor)) || sizeOf(b, key) - sizeOf(a, key);
const byText = text => (a, b) => text(a).localeCompare(text(b));
const byFile = byText(row => baseName(row.site.file));
const bySource = (a, b) => byFile(a, b) || a.site.line - b.site.line;

// How each column sorts at the first click.
const COLUMNS = {
  self: {direction: "descending", compare: bySize("self")},
  total: {direction: "descending", compare: bySize("total")},
  name: {direction: "ascending", compare: byText(row => row.routine.name)},
  source: {direction: "ascending", compare: bySource},
  module: {direction: "ascending", compare: byText(row => row.site.module)},
};

class Table {
  // `change` is given the parts of the view that the reader has changed.
  constructor(change) {
    this.change = change;
    this.headings = document.querySelectorAll("#top th");
    for (const heading of this.headings) {
      const sort = heading.dataset.key;
      heading.onclick = () => change({sort, reversed: sort === this.view.sort && !this.view.reversed});
    }
    byId("more").onclick = () => this.extend();
  }

  // `factor` is a comparison's common factor, or 0 if this is no comparison.
  show(tree, rows, view, factor) {
    const focused = document.activeElement?.closest("#rows tr")?.dataset.key;
    Object.assign(this, {tree, rows, view});
    const sort = Object.hasOwn(COLUMNS, view.sort) ? view.sort : PLAIN_VIEW.sort;
    const {direction, compare} = COLUMNS[sort];
    const sign = view.reversed ? -1 : 1;
    rows.sort((a, b) => sign * compare(a, b, factor) || COLUMNS.total.compare(a, b, factor));
    const opposite = direction === "ascending" ? "descending" : "ascending";
    for (const heading of this.headings) {
      if (heading.dataset.key !== sort) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", view.reversed ? opposite : direction);
    }
    byId("rows").replaceChildren();
    byId("top").scrollTop = 0;
    const index = focused ? rows.findIndex(({routine}) => keyOf(routine) === focused) : 0;
    do this.extend();
    while (index > 0 && byId("rows").rows.length <= index);
    if (focused) (byId("rows").rows[Math.max(index, 0)] ?? byId("scroller")).focus();
  }

  showPick(view) {
    this.view = view;
    for (const line of byId("rows").rows)
      line.setAttribute("aria-current", line.dataset.key === view.picked);
  }

  extend() {
    const body = byId("rows");
    const next = this.rows.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME);
    body.append(...next.map((row, index) => this.line(row, index === 0)));
    const left = this.rows.length - body.rows.length;
    byId("more").hidden = !left;
    byId("more").textContent = `Show more (${formatAmount(left)} left)`;
  }

  figure(sum) {
    const {tree} = this;
    const {value} = sum;
    const isNoise = Boolean(value) && isWithinError(sum);
    const change = isNoise ? "muted"
      : !tree.profile.isDelta || !value ? "" : value > 0 ? "growth" : "shrinkage";
    const cell = element("td", "figure",
      element("span", change, value ? (isNoise ? "≈ " : "") + tree.format(value) : "–"), " ",
      element("span", "share muted", value ? tree.share(value) : ""));
    if (isNoise) cell.title = "Within sampling error";
    cell.dataset.value = value;
    cell.style.setProperty("--share", (86 * Math.abs(value)) / tree.root.weight + "%");
    return cell;
  }

  source({site, sides}) {
    const describe = shortenPath => sides.map(side =>
      `${formatSource(side.site, shortenPath)} ${this.tree.format(side.value)}`).join(", ") ||
      formatSource(site, shortenPath);
    return Object.assign(element("td", "muted", describe(baseName)), {title: describe()});
  }

  line(row, isTabStop) {
    const {module} = row.site;
    const key = keyOf(row.routine);
    const line = element("tr", "", this.figure(row.self), this.figure(row.total),
      element("td", "", nameLine(row.routine.name)),
      this.source(row), Object.assign(element("td", "muted", module), {title: module}));
    line.tabIndex = isTabStop ? 0 : -1;
    line.dataset.key = key;
    line.setAttribute("aria-current", key === this.view.picked);
    line.onclick = () => this.change({picked: key === this.view.picked ? null : key});
    line.onkeydown = event => {
      if (event.key === "Enter" || event.key === " ") line.click();
      else if (event.key === "ArrowDown") line.nextElementSibling?.focus();
      else if (event.key === "ArrowUp") line.previousElementSibling?.focus();
      else return;
      event.preventDefault();
    };
    return line;
  }
}
