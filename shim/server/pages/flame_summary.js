// The words around the graph: its total, the profile's comments, and why it is empty.
"use strict";

// What follows a total of each type, for one and for any other number.
const TYPE_WORDS = {
  samples: ["sample", "samples"],
  cpu: ["of CPU"],
  time: ["of threads’ time"],
  alloc_objects: ["object allocated", "objects allocated"],
  alloc_space: ["allocated"],
  inuse_objects: ["object in use", "objects in use"],
  inuse_space: ["in use"],
  contentions: ["wait", "waits"],
  stalls: ["stall", "stalls"],
  delay: ["of delay"],
  faults: ["page fault", "page faults"],
  goroutine: ["thread", "threads"],
  threadcreate: ["thread created", "threads created"],
};

function showSummary(tree, {name}, {durationNanos, timeMillis}) {
  const {value, weight} = tree.root;
  const total = element("strong", "", tree.format(value));
  total.dataset.value = value;
  const parts = [total, " " + (TYPE_WORDS[name] ?? [name]).at(Math.abs(value) === 1 ? 0 : -1)];
  if (durationNanos) parts.push(` in ${formatAmount(durationNanos, "nanoseconds")}`);
  if (durationNanos && name === "cpu") parts.push(` (${(value / durationNanos).toFixed(2)} cores)`);
  const [growth, shrinkage] = [(value + weight) / 2, (value - weight) / 2];
  if (tree.profile.isComparison)
    parts.push(`: ${tree.formatSides(tree.root)}`, isWithinError(tree.root) ? ", within sampling error" : "");
  else if (weight !== Math.abs(value))
    parts.push(": ", element("span", "growth", tree.format(growth)),
      " and ", element("span", "shrinkage", tree.format(shrinkage)));
  if (timeMillis) parts.push(` · ${formatTime(timeMillis)}`);
  byId("summary").replaceChildren(...parts);
}

// The page's own `notes` come first, and then any comment on a process that failed.
function showComments(notes, all) {
  const isUrgent = comment => /^(process \d+|ended after)|deadlock/.test(comment);
  const comments = [...notes,
    ...all.filter(comment => !comment.startsWith("#")).sort((a, b) => isUrgent(b) - isUrgent(a))];
  const box = byId("comments");
  const more = comments.length > 1 ? `${comments.length} notes: ` : "Note: ";
  box.hidden = comments.length === 0;
  box.firstElementChild.replaceChildren(element("strong", "", more), comments[0] ?? "");
  box.lastElementChild.replaceChildren(...comments.map(comment => element("li", "", comment)));
}

function showEmptiness({root, profile}, {name}, view, idleLeftOut) {
  const isEmpty = !root.weight;
  byId("scroller").hidden = byId("top").hidden = isEmpty;
  byId("graph").lastElementChild.hidden = isEmpty;
  byId("empty").hidden = !isEmpty;
  const chosen = view.thread ?? view.process;
  byId("empty").textContent =
    idleLeftOut ? "Every thread only waited for work. Show idle threads to see where."
    : chosen !== null ? `${chosen || "That one"} has no samples here.`
    : profile.count ? `No ${name} here. Try another sample type or filter.`
    : profile.types[0].name === "stalls" ? `No event loop stalled${profile.isChange ? " in this time" : ""}.`
    : profile.isDelta ? "Nothing changed during the recording."
    : name === "cpu" ? "No CPU samples. If the program is idle, wall shows where it waits."
    : "Nothing has been recorded in this profile.";
}
