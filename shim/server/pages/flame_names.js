// The parts of a function's name, and how it is cut to fit. The method is the last to go.
"use strict";

// A class is worth more than its namespace, and this much of its arguments too.
const USEFUL_ARGUMENTS = 12;
// `operator<<`, `->` and the like have no closing bracket. `[` opens nothing worth cutting.
const NAME_TOKEN = /\boperator ?(?:\(\)|<=>|<<?=?|>>?=?|->\*?)|->|::|[<>(){}]|\.(?=[a-z_<(])|[^]/gi;

// Splits `Codec<Json>::encode<int>(char) (a.cc)` into its place, " (a.cc)", and its scopes: each a
// `word`, such as "::encode", and the bracketed `groups` that follow it. The last is the method.
function parseName(name) {
  const [, rest, place = ""] = name.match(/^([^]+?)( \([^()]+\))?$/) ?? ["", name];
  // A regular expression, a made-up frame and an address have no parts.
  if (/^\[|^\w+: |\+0x[\da-f]+$/.test(rest)) return {scopes: [{word: rest, groups: []}], place};
  // Its place is all the name that it has.
  if (rest === "(anonymous)" && place)
    return {scopes: [{word: "", groups: [rest]}, {word: place, groups: []}], place: ""};
  const scopes = [{word: "", groups: []}];
  let depth = 0;
  for (const token of rest.match(NAME_TOKEN) ?? []) {
    const scope = scopes.at(-1);
    const opens = "<({".includes(token);
    if (!depth && (token === "::" || token === ".")) scopes.push({word: token, groups: []});
    else if (!depth && opens) scope.groups.push(token);
    else if (scope.groups.length) scope.groups[scope.groups.length - 1] += token;
    else scope.word += token;
    depth = Math.max(0, depth + opens - ">)}".includes(token));
  }
  // In `<module>` and `run::{{closure}}`, the brackets are the method's name.
  const method = scopes.at(-1);
  if (/^[:.]*$/.test(method.word)) method.word += method.groups.shift() ?? "";
  return {scopes, place};
}

const spellScope = ({word, groups}) => word + groups.join("");

// What other builds may call the function, the most like its own name first: with no line and
// column, with no place, with no parameters, and with no template arguments. Older clang numbers a
// file's lambdas in one series, so `$_2` counts as a place too.
function plainerNames(name) {
  name = name.replace(/\$_\d+/g, () => "$_");
  const {scopes} = parseName(name);
  const without = brackets => scopes.map(({word, groups}) =>
    word + groups.filter(group => /^[:.]*$/.test(word) || !brackets.includes(group[0])).join("")).join("");
  return [name.replace(/(?:(?::\d+)+|\+0x[\da-f]+)\)$/, ")"), ...["", "(", "(<"].map(without)];
}

// For a box. What is in brackets is cut first, and then the outer scopes go.
function shorten(name, letters, {scopes, place} = parseName(name)) {
  if (name.length <= letters) return name;
  const spell = (first, most) => {
    const cut = group => (group.length > most + 3 ? group.slice(0, most + 1) + "…" + group.at(-1) : group);
    const text = scopes.slice(first).map(({word, groups}) => word + groups.map(cut).join("")).join("");
    // A place ends in the line and column, which are what tells it from others.
    return (first ? text.replace(/^(?:::|\.)/, "…") : text) +
      (place.length > most + 4 ? " (…" + place.slice(-most - 1) : place);
  };
  for (let first = 0; first < scopes.length; first++) {
    let most = first < scopes.length - 2 ? USEFUL_ARGUMENTS : 0;
    if (spell(first, most).length > letters) continue;
    for (let step = 512; step >= 1; step /= 2) if (spell(first, most + step).length <= letters) most += step;
    return spell(first, most);
  }
  const method = scopes.at(-1).word.replace(/^(?:::|\.)/, "");
  if (method.length <= letters) return method + (method.length < letters ? "…" : "");
  // Of an address or a place, it is the start that can be spared.
  return /\+0x|:\d+\)$/.test(method) ? "…" + method.slice(1 - letters) : method.slice(0, letters - 1) + "…";
}

// For a line of the page. It has the whole name, in parts that the style sheet cuts as `shorten` does.
function nameLine(name) {
  const {scopes, place} = parseName(name);
  const [owner, method] = [scopes.at(-2), scopes.at(-1)];
  const parts = [
    ["", scopes.slice(0, -2).map(spellScope).join("")],
    ["owner", owner?.word], ["", owner?.groups.join("")],
    ["method", method.word], ...method.groups.map(group => ["", group]), ["place", place],
  ];
  const spans = parts.filter(([, text]) => text).map(([role, text]) =>
    element("span", role, element("bdi", "", text)));
  return Object.assign(element("span", "name parts", ...spans), {title: name});
}
