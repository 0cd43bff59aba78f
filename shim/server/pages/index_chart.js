// One chart of the history. Choosing a span in it, by pointer or keyboard, opens a profile.
"use strict";

const CHART_HEIGHT = 100;

function drawing(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

class Chart {
  // `lines` gives a grid's series by name, and `link` the address for a span.
  constructor({id, title, format, least, lines, link}) {
    Object.assign(this, {format, least, lines, link});
    this.anchor = this.cursor = null;
    this.reading = element("output");
    this.top = element("span", "top muted");
    this.axis = element("div", "axis muted");
    this.band = drawing("rect", {class: "band", height: CHART_HEIGHT});
    this.plot = drawing("svg", {
      tabindex: 0, role: "application", preserveAspectRatio: "none",
      "aria-label": `${title}. Arrow keys move, Shift extends, and Enter opens the profile.`,
    });
    this.element = element("figure", "panel",
      element("figcaption", "", element("strong", "", title), this.reading),
      this.top, this.plot, this.axis);
    this.element.id = id;
    this.connect();
  }

  connect() {
    const {plot} = this;
    const stepAt = ({clientX}) => {
      const {left, width} = plot.getBoundingClientRect();
      return Math.floor(((clientX - left) / width) * this.grid.count);
    };
    plot.onpointerdown = event => {
      if (event.button !== 0) return;
      plot.setPointerCapture(event.pointerId);
      this.choose(stepAt(event), stepAt(event));
    };
    plot.onpointermove = event => this.choose(stepAt(event), this.anchor);
    plot.addEventListener("pointerup", () => this.anchor !== null && this.open());
    plot.onpointerleave = plot.onpointercancel = plot.onblur = () => this.choose(null, null);
    plot.onkeydown = event => this.press(event);
  }

  press(event) {
    const last = this.grid.count - 1;
    const from = this.cursor ?? last;
    const stride = Math.ceil(this.grid.count / 60);
    const to = {ArrowLeft: from - stride, ArrowRight: from + stride, Home: 0, End: last}[event.key];
    if (to !== undefined) this.choose(to, event.shiftKey ? this.anchor ?? from : null);
    else if (event.key === "Enter" && this.cursor !== null) this.open();
    else if (event.key === "Escape") this.choose(null, null);
    else return;
    event.preventDefault();
  }

  open() {
    const anchor = this.anchor ?? this.cursor;
    const address = this.link(this.grid.span(anchor, this.cursor), anchor === this.cursor);
    this.choose(null, null);
    location.assign(address);
  }

  // A chart holds still while someone is choosing in it.
  show(grid) {
    if (this.anchor !== null) return;
    this.grid = grid;
    this.series = Object.entries(this.lines(grid));
    const highest = Math.max(...this.series.flatMap(([, values]) => values));
    const top = Math.max(this.least, 1.1 * highest);
    this.element.dataset.highest = highest;
    this.top.textContent = this.format(top);
    this.plot.setAttribute("viewBox", `0 0 ${grid.count} ${CHART_HEIGHT}`);
    this.plot.replaceChildren(...this.series.map(([, values], line) => {
      const steps = values.map(value => `V${(CHART_HEIGHT * (1 - value / top)).toFixed(2)}h1`);
      const d = `M0 ${CHART_HEIGHT}${steps.join("")}V${CHART_HEIGHT}`;
      return drawing("path", {class: "line" + line, d});
    }), this.band);
    this.axis.replaceChildren(...[grid.start, grid.end].map(time =>
      element("span", "", formatTime(1000 * time).slice(11))));
    this.choose(this.cursor, null);
  }

  choose(cursor, anchor) {
    const within = step => step && Math.min(Math.max(step, 0), this.grid.count - 1);
    [this.cursor, this.anchor] = [within(cursor), within(anchor)];
    const step = this.cursor ?? this.grid.count - 1;
    const other = this.anchor ?? step;
    const {at, seconds} = this.grid.span(other, step);
    this.band.setAttribute("x", Math.min(step, other));
    this.band.setAttribute("width", cursor === null ? 0 : Math.abs(step - other) + 1);
    const figures = this.series.map(([name, values]) => `${this.format(values[step])} ${name}`);
    const time = formatTime(1000 * at).slice(11);
    this.reading.textContent = other !== step ? `${seconds} s from ${time}`
      : figures.join(", ") + (cursor === null ? "" : ` at ${time}`);
  }
}
