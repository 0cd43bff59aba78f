// Which two processes a reader most likely wants to compare.
//
// A process here has a `label`, a `weight` in the profile shown, and, if it is still running, what the
// route `processes` says of it.
"use strict";

// Servers such as nginx and PostgreSQL write each process's job in its title.
const roleOf = ({title}) => title?.replace(/\d+/g, "");

// The most alike first: the same program, doing the same job, for the same parent. Among equals it
// is the one of middling weight, which is least likely to have a fault of its own.
function rankSiblings(own, processes) {
  const likeness = other => [
    isSibling(own, other), roleOf(other) === roleOf(own), other.weight > 0, other.ppid === own.ppid,
  ].reduce((sum, holds) => 2 * sum + holds, 0);
  const others = processes.filter(other => other !== own && !other.wrapper)
    .sort((a, b) => likeness(b) - likeness(a) || a.weight - b.weight);
  const equals = others.filter(other => likeness(other) === likeness(others[0]));
  return [...others.splice(Math.max(equals.length - 1, 0) >> 1, 1), ...others];
}

const isParentOf = (parent, child) => String(child.ppid) === pidOf(parent.label);

// A worker's master is no sibling, though it runs the same program.
const isSibling = (own, other) => other !== own && !other.wrapper && !isParentOf(other, own) &&
  programOf(other.label) === programOf(own.label);

// Of those `shown`, the heaviest that has a sibling with the same job, or failing that any sibling.
// A master comes after its workers.
function findSuspect(shown, processes) {
  const parents = new Set(processes.map(({ppid}) => String(ppid)));
  const candidates = [...shown].sort((a, b) =>
    parents.has(pidOf(a.label)) - parents.has(pidOf(b.label)) || b.weight - a.weight);
  const having = isAlike =>
    candidates.find(own => processes.some(other => isSibling(own, other) && isAlike(own, other)));
  return having((own, other) => roleOf(own) === roleOf(other)) ?? having(() => true) ?? candidates[0];
}
