// The colours of frames.
"use strict";

// The program is orange, and each library has a hue of its own. Violet is for search matches.
const LIBRARY_HUES = [205, 150, 345, 75, 180, 232, 110];
const [GROWTH_HUE, SHRINKAGE_HUE, MATCH_HUE] = [6, 212, 265];
const SHADES = {
  light: {warm: 30, saturation: 88, library: 52, lightness: 75, plain: "#e9e6e0", faint: "#f1efeb"},
  dark: {warm: 19, saturation: 62, library: 38, lightness: 37, plain: "#34373e", faint: "#26282d"},
};

class Palette {
  constructor(profile, libraries) {
    const style = getComputedStyle(document.documentElement);
    this.shades = SHADES[theme.isDark ? "dark" : "light"];
    this.text = style.getPropertyValue("--text");
    this.muted = style.getPropertyValue("--muted");
    this.font = "11px " + style.getPropertyValue("--mono");
    this.match = this.color(MATCH_HUE, 0.85 * this.shades.saturation, theme.isDark ? 14 : 5);
    this.profile = profile;
    this.libraries = libraries;
  }

  color(hue, saturation, lighter = 0) {
    return `hsl(${hue} ${saturation}% ${this.shades.lightness + lighter}%)`;
  }

  // `offset`, within a half of 0, tells neighbours apart.
  ofModule(module, offset = 0) {
    if (module === this.profile.program)
      return this.color(this.shades.warm + 20 * offset, this.shades.saturation, 4 * offset);
    const hue = LIBRARY_HUES[this.libraries.indexOf(module) % LIBRARY_HUES.length];
    return this.color(hue ?? 0, hue ? this.shades.library : 0, 8 * offset);
  }

  // From -1, all shrinkage, to 1, all growth.
  ofChange(balance) {
    const hue = balance > 0 ? GROWTH_HUE : SHRINKAGE_HUE;
    return this.color(hue, 0.85 * Math.abs(balance) * this.shades.saturation, 4);
  }

  ofNode(node) {
    const {routine, module, value, weight} = node;
    // Even a small change gets some colour, if it is a true one.
    const balance = isWithinError(node) ? 0 : Math.sign(value) * (0.3 + 0.7 * Math.abs(value / weight));
    if (this.profile.isDelta) return this.ofChange(balance);
    return this.ofModule(module, hashOf(routine) / 2 ** 32 - 0.5);
  }

  legend() {
    const changes = {"grew": 1, "shrank": -1, "no change beyond sampling error": 0};
    if (this.profile.isDelta)
      return Object.entries(changes).map(([label, balance]) => [label, this.ofChange(balance)]);
    const modules = [this.profile.program, ...this.libraries.slice(0, 4)];
    return modules.filter(Boolean).map(module => [module, this.ofModule(module)]);
  }
}
