// Keeps the front page up to date: its charts, findings, processes and settings.
"use strict";

const REFRESH_MILLIS = 5000;
const LEAKS_MILLIS = 15000;
// A leader that is stopped takes requests, and leaves them waiting.
const PATIENCE_MILLIS = 6000;
const MOST_LEAKS = 3;
const LIVE_PARTS = ["h1", "#unseen", ".routes td:first-child", "#processes", "#reach", "#fixed-settings"];

const charts = makeCharts();
const marks = new Marks(charts[0]);
const state = {past: null, findings: [...byId("findings").cloneNode(true).children], leaks: []};

const listedProcesses = () => [...byId("processes").rows].slice(1)
  .map(({cells: [pid, name]}) => ({pid: pid.textContent, name: name.textContent}));

// From leaks?debug=1: each process's growth by innermost function, largest first.
function readLeaks(text, onlyPid) {
  const leaks = new Map();
  const records = text.matchAll(/^\d+: (\d+) .*\n# labels: (.*)\n(?:#\t\w+\t(.*)\+0x\w+\t)?/gm);
  for (const [, bytes, labels, place = "[unknown]"] of records) {
    const {pid = onlyPid, bytes_per_minute: rate} = JSON.parse(labels);
    const leak = leaks.get(`${pid} ${place}`) ?? {pid, place, bytes: 0, rate: 0};
    leak.bytes += Number(bytes);
    leak.rate += Number(rate);
    leaks.set(`${pid} ${place}`, leak);
  }
  return [...leaks.values()].sort((a, b) => b.bytes - a.bytes);
}

// Workers that leak alike are one finding, which names the worst.
function leakFindings() {
  const names = new Map(listedProcesses().map(({pid, name}) => [pid, name]));
  const leaks = state.leaks.filter(({pid}) => names.has(pid));
  const linkTo = (label, parameters) => Object.assign(element("a", "", label),
    {href: server.url("leaks", {format: "flame", ...parameters})});
  return [...new Set(leaks.map(({place}) => place))].slice(0, MOST_LEAKS).map(place => {
    const [{pid, bytes, rate}, ...others] = leaks.filter(leak => leak.place === place);
    const rest = others.length ? [` It grows in ${others.length} more of these processes. `,
      linkTo("See them all")] : [];
    return element("li", "", `${names.get(pid)} ${pid}: `, element("code", "", place),
      ` keeps growing, by ${formatAmount(rate, "bytes")} a minute,`,
      ` and ${formatAmount(bytes, "bytes")} so far. `, linkTo("See the leak", {pid}), ...rest);
  });
}

function showFindings() {
  const list = byId("findings").cloneNode();
  list.append(...state.findings.map(item => item.cloneNode(true)), ...leakFindings());
  patch(byId("findings"), list);
}

// A caveat has the reason, unless the user has turned the samples off.
function showWhyCpuIsNotKept() {
  const caveat = [...byId("unseen").querySelectorAll("li")]
    .find(item => item.textContent.includes("PPROF_HISTORY_HZ"));
  const isOff = rateControls.get("PPROF_HISTORY_HZ").field.defaultValue === "off";
  byId("cpu-history").textContent =
    isOff ? caveat?.textContent ?? "Past CPU samples are not kept, since PPROF_HISTORY_HZ is off." : "";
}

// This page as it is now. Our policy lets no script parse markup, so the request does that.
function fetchIndex() {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), {responseType: "document", timeout: GIVE_UP_MILLIS});
    request.onloadend = () => (request.response?.getElementById("findings") ? resolve(request.response)
      : reject(new Error("The program does not answer.")));
    request.open("GET", server.url(""));
    request.send();
  });
}

const historyPoll = new Poll(REFRESH_MILLIS, async signal => {
  const patience = setTimeout(() => historyPoll.report("The program does not answer."), PATIENCE_MILLIS);
  const reply = JSON.parse(await server.fetch(server.url("history"), "GET", signal)
    .finally(() => clearTimeout(patience)));
  state.past = new Past(reply, state.past);
  byId("state").hidden = !state.past.processes.length;
  for (const chart of [...charts, marks]) chart.show(state.past);
  return state.past.hasSilent;
});

const leaksPoll = new Poll(LEAKS_MILLIS, async signal => {
  const [{pid}] = listedProcesses();
  state.leaks = readLeaks(await server.fetch(server.url("leaks", {debug: 1}), "GET", signal), pid);
  showFindings();
  return state.past?.hasSilent;
});

const indexPoll = new Poll(REFRESH_MILLIS, async () => {
  const page = await fetchIndex();
  for (const selector of LIVE_PARTS) {
    const models = page.querySelectorAll(selector);
    document.querySelectorAll(selector).forEach((node, index) => patch(node, models[index]));
  }
  showRates(page.getElementById("rates"));
  showWhyCpuIsNotKept();
  state.findings = [...page.getElementById("findings").children];
  showFindings();
  return state.past?.hasSilent;
});

byId("charts").append(...charts.map(chart => chart.element));
if (server.isReachable) for (const poll of Poll.all) poll.run();
