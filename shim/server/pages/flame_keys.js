// The flame graph's keyboard.
"use strict";

function pressKey(viewer, event) {
  if (event.defaultPrevented || event.altKey || document.querySelector("dialog[open]")) return;
  const {graph, view} = viewer;
  const find = () => byId("search").select();
  const inField = {
    Escape() {
      if (view.search || view.picked) viewer.change({search: "", picked: null});
      else viewer.resetZoom();
      byId("scroller").focus();
    },
  };
  const anywhere = {
    ...inField,
    "/": find,
    "?": () => byId("keys").showModal(),
    c: () => byId("compare").click(),
    i: () => viewer.change({inverted: !view.inverted}),
    n: () => viewer.showNextMatch(),
    s: () => viewer.showType((viewer.column + 1) % viewer.profile.types.length),
    t: () => theme.toggle(),
    Backspace: () => viewer.zoom(graph.focus.parent ?? graph.focus),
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
    : {...anywhere, Enter: () => viewer.zoom(graph.selected)};
  if (!keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
  // Enter must now go to the graph, and not to the button that was clicked last.
  if (event.key.startsWith("Arrow")) byId("scroller").focus();
}
