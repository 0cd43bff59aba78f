// Formatting of amounts, times and sources.
"use strict";

const UNITS = {
  nanoseconds: [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"], [0, "s"]],
  bytes: [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [0, "B"]],
};
const DIGITS = new Intl.NumberFormat("en-US", {maximumFractionDigits: 2});

const baseName = path => path.slice(path.lastIndexOf("/") + 1);

function formatAmount(value, unit, isSigned = false) {
  const size = Math.abs(value);
  const sign = value < 0 ? "−" : value > 0 && isSigned ? "+" : "";
  const [scale, suffix] = UNITS[unit]?.find(([least]) => size >= least) ?? [1, ""];
  return `${sign}${DIGITS.format(size / (scale || 1))} ${suffix}`.trim();
}

function formatShare(value, whole) {
  const percent = whole ? (100 * Math.abs(value)) / whole : 0;
  return percent > 0 && percent < 0.05 ? "<0.1%" : percent.toFixed(1) + "%";
}

function formatSource(site, shortenPath = path => path) {
  return site?.file ? shortenPath(site.file) + (site.line ? ":" + site.line : "") : "";
}

const formatTime = millis => new Date(millis).toISOString().replace(/T(.{8}).*/, " $1 UTC");
