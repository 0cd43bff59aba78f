// One chart of the history. Choosing a span in it, by pointer or keyboard, opens a profile.
"use strict";

const CHART_HEIGHT = 100;
// A click means this share of the chart's width on each side, and an arrow key moves by as much.
const CLICK_REACH = 0.01;

const formatClock = seconds => formatTime(1000 * seconds).slice(11);

function drawing(tag, attributes = {}) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// `plotter` gives, for a Past:
//   highest      the value that must fit
//   lines        each with a style, times and values, and whether it is filled
//   unknown      the spans in which something was not measured
//   latest()     the figures to show while nobody points
//   pick(from, to, isMoment)   the figures, a note, the span to mark, and the address to open if any
class Chart {
  constructor({id, title, format, least, plotter}) {
    Object.assign(this, {format, least, plotter});
    this.anchor = this.cursor = null;
    this.reading = element("output");
    this.note = element("div", "note muted");
    this.top = element("span", "top muted");
    this.axis = element("div", "axis muted");
    this.band = drawing("rect", {class: "band", height: CHART_HEIGHT});
    this.plot = drawing("svg", {
      tabindex: 0, role: "application", preserveAspectRatio: "none", viewBox: `0 0 1000 ${CHART_HEIGHT}`,
      "aria-label": `${title}. Arrow keys move, Shift extends, and Enter opens the profile.`,
    });
    this.element = element("figure", "panel",
      element("figcaption", "", element("strong", "", title), this.reading),
      this.top, this.plot, this.axis, this.note);
    this.element.id = id;
    this.connect();
  }

  // The cursor and the anchor are shares of the width.
  connect() {
    const {plot} = this;
    const shareAt = ({clientX}) => {
      const {left, width} = plot.getBoundingClientRect();
      return (clientX - left) / width;
    };
    plot.onpointerdown = event => {
      if (event.button !== 0) return;
      plot.setPointerCapture(event.pointerId);
      this.choose(shareAt(event), shareAt(event));
    };
    plot.onpointermove = event => this.choose(shareAt(event), this.anchor);
    plot.addEventListener("pointerup", () => this.anchor !== null && this.open());
    plot.onpointerleave = plot.onpointercancel = plot.onblur = () => this.choose(null, null);
    plot.onkeydown = event => this.press(event);
  }

  press(event) {
    const from = this.cursor ?? 1;
    const stride = 2 * CLICK_REACH;
    const to = {ArrowLeft: from - stride, ArrowRight: from + stride, Home: 0, End: 1}[event.key];
    if (to !== undefined) this.choose(to, event.shiftKey ? this.anchor ?? from : null);
    else if (event.key === "Enter" && this.cursor !== null) this.open();
    else if (event.key === "Escape") this.choose(null, null);
    else return;
    event.preventDefault();
  }

  // Where there is nothing to open, the note stays to say why.
  open() {
    const {address} = this.picked;
    this.anchor = null;
    if (!address) return;
    this.choose(null, null);
    location.assign(address);
  }

  across(time) {
    return (1000 * (time - this.past.start)) / (this.past.end - this.past.start);
  }

  // A line breaks at each null.
  trace({style, times, values, isFilled}, top) {
    const runs = [[]];
    values.forEach((value, point) => (value === null ? runs.push([]) : runs.at(-1).push(
      [this.across(times[point]).toFixed(1), (CHART_HEIGHT * (1 - value / top)).toFixed(1)])));
    const path = (kind, ends) => drawing("path", {class: `${kind} ${style}`,
      d: runs.filter(run => run.length).map(run => `M${run.join("L")}${ends(run)}`).join("")});
    const area = isFilled ? [path("area", run => `V${CHART_HEIGHT}H${run[0][0]}`)] : [];
    return [...area, path("line", () => "h0")];
  }

  // A chart holds still while someone is choosing in it.
  show(past) {
    if (this.anchor !== null) return;
    this.past = past;
    const {highest, lines, unknown} = (this.content = this.plotter(past, this.format));
    const top = Math.max(this.least, 1.1 * highest);
    const shades = unknown.map(([from, to]) =>
      `M${this.across(from)} 0H${this.across(to)}V${CHART_HEIGHT}H${this.across(from)}z`);
    this.element.dataset.highest = highest;
    this.top.textContent = this.format(top);
    this.plot.replaceChildren(drawing("path", {class: "unknown", d: shades.join("")}),
      ...lines.flatMap(line => this.trace(line, top)), this.band);
    this.axis.replaceChildren(...[past.start, past.end].map(time => element("span", "", formatClock(time))));
    this.choose(this.cursor, null);
  }

  choose(cursor, anchor) {
    const within = share => share && Math.min(Math.max(share, 0), 1);
    [this.cursor, this.anchor] = [within(cursor), within(anchor)];
    const [left, right] = [this.cursor, this.anchor ?? this.cursor].sort((a, b) => a - b);
    const isMoment = right - left < CLICK_REACH;
    const reach = isMoment ? CLICK_REACH : 0;
    const {start, end} = this.past;
    const [from, to] = [left - reach, right + reach].map(share => start + within(share) * (end - start));
    this.picked = cursor === null ? this.content.latest() : this.content.pick(from, to, isMoment);
    const [x, beyond] = (isMoment && this.picked.span || [from, to]).map(time => this.across(time));
    this.band.setAttribute("x", x - 2);
    this.band.setAttribute("width", cursor === null ? 0 : beyond - x + 4);
    this.reading.replaceChildren(...this.picked.figures);
    this.note.textContent = this.picked.note;
  }
}
