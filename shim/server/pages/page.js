// What both pages use. Text from the host enters a page only as a text node.
"use strict";

const byId = id => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// A browser may refuse storage, and then a choice lasts as long as the page.
const preferences = {
  get(name) {
    try {
      return localStorage.getItem("pprofshim-" + name);
    } catch {
      return null;
    }
  },

  set(name, value) {
    try {
      localStorage.setItem("pprofshim-" + name, value);
    } catch {
      // The choice is not stored.
    }
  },
};

// navigator.clipboard is missing on plain http, other than at localhost.
function copyable(code) {
  const button = element("button", "quiet", "Copy");
  button.onclick = () => {
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return element("div", "command", code, button);
}

// The system's theme, unless the reader has chosen the other.
const theme = {
  system: matchMedia("(prefers-color-scheme: dark)"),
  chosen: preferences.get("theme"),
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
    preferences.set("theme", this.chosen);
    this.apply();
  },
};

theme.system.addEventListener("change", () => theme.apply());
theme.apply();
