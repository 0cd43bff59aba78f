// The top of the front page: the charts, and what `leaks` has found.
"use strict";

const REFRESH_MILLIS = 5000;
const MOST_LEAKS = 3;

const flameOf = (route, span) => server.url(route, {format: "flame", ...span});

const charts = [
  new Chart({
    id: "cpu", title: "CPU", least: 0.1, format: value => value.toFixed(2),
    lines: grid => ({cores: grid.rate("cpu_seconds")}),
    link: span => flameOf("profile", span),
  }),
  new Chart({
    id: "memory", title: "Memory", least: 2 ** 20, format: value => formatAmount(value, "bytes"),
    lines: grid => ({resident: grid.level("rss_bytes"), heap: grid.level("heap_bytes")}),
    link: (span, isMoment) => flameOf("heap", isMoment ? {at: span.at} : span),
  }),
  new Chart({
    id: "locks", title: "Lock delay", least: 0.001,
    format: value => formatAmount(Math.round(1e9 * value), "nanoseconds"),
    lines: grid => ({"a second": grid.rate("lock_delay_seconds")}),
    link: span => flameOf("mutex", span),
  }),
];

// False if there is no more to ask for.
async function showHistory() {
  const past = JSON.parse(await server.fetch(server.url("history")));
  const grid = new Grid(past);
  byId("state").hidden = !past.history_seconds;
  byId("cpu-history").hidden = past.history_hz > 0 || !mayChangeSettings;
  for (const chart of charts) chart.show(grid);
  return past.history_seconds > 0;
}

async function keepShowingHistory() {
  try {
    if (document.hidden || await showHistory()) setTimeout(keepShowingHistory, REFRESH_MILLIS);
  } catch (error) {
    byId("notice").textContent = `${error.message} This page shows what it last said.`;
  }
}

async function showLeaks() {
  const grown = new Map();
  const folded = await server.fetch(server.url("leaks", {format: "folded"}));
  for (const [, name, bytes] of folded.matchAll(/([^;\n]+) (\d+)$/gm))
    grown.set(name, (grown.get(name) ?? 0) + Number(bytes));
  for (const [name, bytes] of [...grown].sort((a, b) => b[1] - a[1]).slice(0, MOST_LEAKS)) {
    const link = Object.assign(element("a", "", "See the leak"), {href: flameOf("leaks")});
    byId("findings").append(element("li", "", element("code", "", name),
      ` keeps growing, by ${formatAmount(bytes, "bytes")} so far. `, link));
  }
}

byId("charts").append(...charts.map(chart => chart.element));
byId("cpu-history").lastElementChild.onclick = () => changeSetting("PPROF_HISTORY_HZ", "19")
  .then(showHistory);
if (server.isReachable) {
  keepShowingHistory();
  showLeaks().catch(error => (byId("notice").textContent = error.message));
}
