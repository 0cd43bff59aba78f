// A view is all that a reader has chosen. It is kept in the address, after the #.
"use strict";

// `zoom` is a path from the outermost caller, and `leaves` one from the innermost function. The
// top-down graph zooms to `zoom`, and keeps only the samples that pass through `leaves`. The
// inverted graph does the reverse.
const PLAIN_VIEW = {
  type: null, process: null, thread: null, inverted: false, search: "", zoom: [], leaves: [],
  sort: "self", reversed: false, picked: null, base: null, baseProcess: null, idle: null,
};

function readView(hash) {
  const given = new URLSearchParams(hash.replace(/^#/, ""));
  return Object.fromEntries(Object.entries(PLAIN_VIEW).map(([name, plain]) => {
    const text = given.get(name);
    if (text === null) return [name, plain];
    return [name, Array.isArray(plain) ? text.split(".").filter(Boolean) : plain === false || text];
  }));
}

function writeView(view) {
  const given = new URLSearchParams();
  for (const [name, plain] of Object.entries(PLAIN_VIEW)) {
    const value = view[name];
    if (Array.isArray(value) ? value.length : value !== plain)
      given.set(name, Array.isArray(value) ? value.join(".") : value === true ? "1" : value);
  }
  return given.toString();
}
