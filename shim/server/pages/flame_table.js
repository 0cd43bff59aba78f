// The table of functions, for the part of the graph that is in view.
"use strict";

const ROWS_AT_A_TIME = 50;

const bySize = key => (a, b) => Math.abs(b[key]) - Math.abs(a[key]);
const byText = text => (a, b) => text(a).localeCompare(text(b));
const byFile = byText(row => baseName(row.site.file));
const bySource = (a, b) => byFile(a, b) || a.site.line - b.site.line;

// How each column sorts at the first click.
const COLUMNS = {
  self: {direction: "descending", compare: bySize("self")},
  total: {direction: "descending", compare: bySize("total")},
  name: {direction: "ascending", compare: byText(row => row.routine.name)},
  source: {direction: "ascending", compare: bySource},
  module: {direction: "ascending", compare: byText(row => row.routine.module)},
};

class Table {
  constructor(onPick) {
    this.onPick = onPick;
    this.key = "self";
    this.isReversed = false;
    this.picked = null;
    this.headings = document.querySelectorAll("#top th");
    for (const heading of this.headings) heading.onclick = () => this.sortBy(heading.dataset.key);
    byId("more").onclick = () => this.extend();
  }

  show(tree, rows) {
    this.tree = tree;
    this.rows = rows;
    const {direction, compare} = COLUMNS[this.key];
    const sign = this.isReversed ? -1 : 1;
    rows.sort((a, b) => sign * compare(a, b) || COLUMNS.total.compare(a, b));
    const opposite = direction === "ascending" ? "descending" : "ascending";
    for (const heading of this.headings) {
      if (heading.dataset.key !== this.key) heading.removeAttribute("aria-sort");
      else heading.setAttribute("aria-sort", this.isReversed ? opposite : direction);
    }
    byId("rows").replaceChildren();
    byId("top").scrollTop = 0;
    this.extend();
  }

  sortBy(key) {
    this.isReversed = key === this.key && !this.isReversed;
    this.key = key;
    this.show(this.tree, this.rows);
  }

  extend() {
    const body = byId("rows");
    const next = this.rows.slice(body.rows.length, body.rows.length + ROWS_AT_A_TIME);
    body.append(...next.map((row, place) => this.line(row, place === 0)));
    const left = this.rows.length - body.rows.length;
    byId("more").hidden = !left;
    byId("more").textContent = `Show more (${formatAmount(left)} left)`;
  }

  figure(value) {
    const {tree} = this;
    const change = !tree.profile.isDelta || !value ? "" : value > 0 ? "growth" : "shrinkage";
    const cell = element("td", "figure",
      element("span", change, value ? tree.format(value) : "–"), " ",
      element("span", "muted", value ? tree.share(value) : ""));
    cell.dataset.value = value;
    cell.style.setProperty("--share", (86 * Math.abs(value)) / tree.root.weight + "%");
    return cell;
  }

  line({routine, self, total, site}, isTabStop) {
    const text = (className, shown, whole = shown) =>
      Object.assign(element("td", className, shown), {title: whole});
    const line = element("tr", "", this.figure(self), this.figure(total),
      text("name", routine.name),
      text("muted", formatSource(site, baseName), formatSource(site)),
      text("muted", routine.module));
    line.tabIndex = isTabStop ? 0 : -1;
    line.setAttribute("aria-current", routine === this.picked);
    line.onclick = () => {
      this.pick(routine === this.picked ? null : routine);
      line.setAttribute("aria-current", routine === this.picked);
      this.onPick();
    };
    line.onkeydown = event => {
      if (event.key === "Enter" || event.key === " ") line.click();
      else if (event.key === "ArrowDown") line.nextElementSibling?.focus();
      else if (event.key === "ArrowUp") line.previousElementSibling?.focus();
      else return;
      event.preventDefault();
    };
    return line;
  }

  pick(routine) {
    this.picked = routine;
    document.querySelector("#rows [aria-current=true]")?.setAttribute("aria-current", false);
  }
}
