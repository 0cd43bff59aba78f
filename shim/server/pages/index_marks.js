// The marks for stalls, under a chart. Each is a link to its stack.
"use strict";

// Stalls that begin closer together than this share a mark.
const MARK_PIXELS = 12;
const STALL_WORDS = {loop: "event loop stalled", lock: "lock held", gil: "GIL held"};

// The stalls of a Past, oldest first, in groups that each begin within `seconds`.
function groupStalls({processes, start}, seconds) {
  const stalls = processes.filter(({absence}) => !absence)
    .flatMap(process => process.stalls.map(stall => ({...stall, process, from: Math.max(stall.time, start)})))
    .filter(stall => stall.time + stall.seconds >= start);
  const groups = [];
  for (const stall of stalls.sort((a, b) => a.time - b.time)) {
    if (!groups.length || stall.from - groups.at(-1)[0].from >= seconds) groups.push([]);
    groups.at(-1).push(stall);
  }
  return groups;
}

// Times are cut to milliseconds, so 1.5 ms later a stall has surely begun, and is the newest.
function parametersOfStalls(stalls) {
  const [first, last] = [stalls[0], stalls.at(-1)];
  const at = (first.time + 0.0015).toFixed(4);
  return first === last ? {debug: 1, pid: first.process.pid, at}
    : {debug: 1, at, seconds: (last.time - first.time + 0.001).toFixed(3)};
}

function describeStalls(stalls) {
  const longest = greatest(stalls, ({seconds}) => seconds);
  const length = formatAmount(Math.round(1e9 * longest.seconds), "nanoseconds");
  return joinNotes(formatClock(longest.time), nameOf(longest.process),
    `${STALL_WORDS[longest.kind]} for ${length}${longest.ongoing ? " so far" : ""}, ` +
      `${longest.thread ? "in" : "awaited in"} ${longest.function}`,
    stalls.length > 1 && `and ${stalls.length - 1} more`);
}

class Marks {
  constructor(chart) {
    this.strip = Object.assign(element("div"), {id: "marks", hidden: true});
    this.note = Object.assign(element("div", "note muted"), {id: "mark-note", hidden: true});
    this.strip.setAttribute("role", "toolbar");
    this.strip.setAttribute("aria-label", "Stalls. Arrow keys move, and Enter opens the stack.");
    for (const type of ["pointerover", "pointerleave", "focusin", "focusout"])
      this.strip.addEventListener(type, () => this.showNote());
    this.strip.onkeydown = event => this.press(event);
    chart.plot.after(this.strip);
    chart.element.append(element("div", "notes", chart.note, this.note));
  }

  press(event) {
    const {target} = event;
    const next = {
      ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling,
      Home: this.strip.firstChild, End: this.strip.lastChild,
    }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    next?.focus();
  }

  // The marks are one stop for Tab: the one in focus, or else the newest.
  showNote() {
    const focused = this.strip.querySelector(":focus");
    for (const mark of this.strip.children)
      mark.tabIndex = mark === (focused ?? this.strip.lastChild) ? 0 : -1;
    this.note.textContent = (this.strip.querySelector(":hover") ?? focused)?.getAttribute("aria-label") ??
      `${this.count} ${this.count === 1 ? "stall" : "stalls"}: a mark opens its stack`;
  }

  // Links are used again, so that a refresh takes neither the focus nor a click.
  show(past) {
    const {strip} = this;
    const span = past.end - past.start;
    const groups = groupStalls(past, (span * MARK_PIXELS) / (strip.parentNode.clientWidth || 1));
    while (strip.children.length > groups.length) strip.lastChild.remove();
    groups.forEach((stalls, index) => {
      const mark = strip.children[index] ?? strip.appendChild(element("a"));
      const end = Math.min(past.end, Math.max(...stalls.map(({time, seconds}) => time + seconds)));
      mark.href = server.url("stalls", parametersOfStalls(stalls));
      mark.className = stalls.some(({kind}) => kind === "loop") ? "loop" : "held";
      mark.setAttribute("aria-label", describeStalls(stalls));
      mark.style.left = `${(100 * (stalls[0].from - past.start)) / span}%`;
      mark.style.width = `${(100 * (end - stalls[0].from)) / span}%`;
    });
    this.count = groups.flat().length;
    strip.hidden = this.note.hidden = !this.count;
    this.showNote();
  }
}
