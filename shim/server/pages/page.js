// What both pages use. Text from the host enters a page only as a text node.
"use strict";

const byId = id => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// The system's theme, unless the reader has chosen the other.
const theme = {
  system: matchMedia("(prefers-color-scheme: dark)"),
  chosen: null,
  onChange() {},

  get isDark() {
    return this.chosen ? this.chosen === "dark" : this.system.matches;
  },

  apply() {
    document.documentElement.dataset.theme = this.isDark ? "dark" : "light";
    this.onChange();
  },

  toggle() {
    const wantsDark = !this.isDark;
    this.chosen = wantsDark === this.system.matches ? "" : wantsDark ? "dark" : "light";
    this.withStorage(storage => storage.setItem("pprofshim-theme", this.chosen));
    this.apply();
  },

  withStorage(use) {
    try {
      use(localStorage);
    } catch {
      // A browser may refuse storage, and then the choice lasts as long as the page.
    }
  },
};

theme.withStorage(storage => (theme.chosen = storage.getItem("pprofshim-theme")));
theme.system.addEventListener("change", () => theme.apply());
theme.apply();
