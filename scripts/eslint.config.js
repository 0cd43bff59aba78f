// The pages' scripts share one scope, so what any of them declares is known to all.
"use strict";

const fs = require("fs");
const globals = require("globals");
const recommended = require("@eslint/js").configs.recommended;

const PAGES = "shim/server/pages/";
const declared = fs.readdirSync(PAGES).filter(name => name.endsWith(".js"))
  .flatMap(name => [...fs.readFileSync(PAGES + name, "utf8")
    .matchAll(/^(?:const|class|(?:async )?function) (\w+)/gm)].map(match => [match[1], "readonly"]));

module.exports = [
  recommended,
  {
    languageOptions: {sourceType: "commonjs", globals: globals.node},
    rules: {"eqeqeq": "error", "prefer-const": "error", "max-len": ["error", 110]},
  },
  {
    files: [PAGES + "*.js"],
    languageOptions: {sourceType: "script", globals: {...globals.browser, ...Object.fromEntries(declared)}},
    rules: {
      "no-redeclare": ["error", {builtinGlobals: false}],
      "no-unused-vars": ["error", {vars: "local"}],
    },
  },
];
