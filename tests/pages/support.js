// Loads the flame graph's scripts, and makes profiles for them.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

// Runs the scripts, and returns an object that has whatever they declare.
function load(...names) {
  for (const name of names) {
    const filename = path.join(__dirname, "../../shim/server/pages", name + ".js");
    vm.runInThisContext(fs.readFileSync(filename, "utf8"), {filename});
  }
  return new Proxy({}, {get: (_, name) => vm.runInThisContext(name)});
}

const {Profile, Tree} = load("page_figures", "flame_names", "flame_profile", "flame_pprof", "flame_compare",
  "flame_side", "flame_siblings", "flame_base", "flame_tree", "flame_address");

// From {"main;work:12": values}, where a number after a name is a line.
function profileOf({types, ...head}, stacks) {
  const strings = [];
  const text = string => strings.indexOf(string) + 1 || strings.push(string);
  const locations = [];
  const samples = Object.entries(stacks).map(([stack, values]) => [0, 0, 0, ...[values].flat(), 0,
    ...stack.split(";").map(frame => {
      const [, name, line] = frame.match(/(.*?)(?::(\d+))?$/);
      return locations.push([0, text(name), text("a.c"), Number(line ?? 1)]);
    })]);
  const numbered = types.map(type => type.map(text));
  return new Profile({...head, types: numbered, strings, mappings: [0], locations, samples});
}

const treeOf = (profile, isInverted = false) =>
  new Tree(profile, profile.types.length - 1, isInverted, () => true);

const rowsOf = tree => Object.fromEntries(tree.top(tree.root).map(row => [row.routine.name, row]));

// Numbers from 0 to 1, the same on every run.
const seeded = seed => () => (seed = (seed * 48271) % 2147483647) / 2147483647;

module.exports = {load, profileOf, treeOf, rowsOf, seeded};
