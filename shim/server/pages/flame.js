// The flame graph page's life: waiting for the data, giving it an address, and saving it.
"use strict";

// A browser may not tell a page that its connection has broken. After this long, we suggest it.
const OVERDUE_SECONDS = 5;
const HEARTBEAT_MILLIS = 1000;

function showProgress(waitMillis, elapsed) {
  const left = Math.ceil((waitMillis - elapsed) / 1000);
  byId("waiting-title").textContent = left > 0 ? "Recording" : "Naming the functions";
  byId("waiting-detail").textContent = left > 0 ? `${left} s left`
    : left > -OVERDUE_SECONDS ? ""
    : "A large program takes a while. But if it has restarted, the recording is lost: reload.";
  byId("progress").value = elapsed / waitMillis;
}

// Without `kept`, the page's address asks for a new profile.
function takeAgain() {
  const address = new URL(location.href);
  address.searchParams.delete("kept");
  if (!server.query.has("kept")) location.reload();
  else location.assign(address);
}

function showFailure(line) {
  byId("progress").hidden = true;
  byId("waiting-title").textContent = "No profile";
  byId("waiting-detail").textContent = line;
  byId("ways-on").hidden = !server.isReachable;
  byId("retry").onclick = takeAgain;
  // The process that was asked for may be what has gone.
  if (server.isReachable) byId("index").href = byId("home").href = server.root;
}

function readData() {
  try {
    return JSON.parse(byId("data").textContent);
  } catch {
    return {error: "The connection ended before the profile had arrived: the program may have ended."};
  }
}

// A saved page has the view, and any profile that it is compared with, in an element of their own.
function offerToSave(source, viewer) {
  const stamp = new Date(viewer.data.timeMillis).toISOString().replace(/[-:]|\.\d+/g, "");
  byId("save").onclick = () => {
    const {view, base} = viewer;
    const saved = {
      view: writeView(view),
      asked: viewer.data.asked,
      bases: base && view.base !== "self" ? {[view.base]: base} : {},
      theme: theme.isDark ? "dark" : "light",
      scroll: byId("scroller").scrollTop,
    };
    const json = JSON.stringify(saved).replaceAll("<", "\\u003c");
    const end = source.lastIndexOf("</" + "body>");
    const parts = ["<!DOCTYPE html>\n", source.slice(0, end),
      `<script type="application/json" id="saved">${json}</` + "script>", source.slice(end)];
    const href = URL.createObjectURL(new Blob(parts, {type: "text/html"}));
    const download = `${byId("program").textContent}-${byId("name").textContent}-${stamp}.html`;
    Object.assign(element("a"), {href, download}).click();
  };
}

// Puts the kept profile's id in the address, so that a reload or Back takes no new recording.
function offerToShare({kept}) {
  if (!server.isReachable) return;
  const address = new URL(document.URL);
  if (kept) address.searchParams.set("kept", kept);
  history.replaceState(null, "", address);
  server.query = address.searchParams;
  byId("refresh").hidden = false;
  byId("refresh").onclick = takeAgain;
  if (!kept) return;
  const frames = server.query.get("frames");
  const source = server.url(byId("name").textContent, {kept, frames, pid: null, process: null});
  const [link, command] = [element("code"), element("code")];
  command.textContent = `go tool pprof ${server.shellWord(source)}`;
  byId("share-link").append(copyable(link));
  byId("share-command").append(copyable(command));
  byId("share").hidden = false;
  byId("share").onclick = () => {
    link.textContent = location.origin + location.pathname + location.search + location.hash;
    byId("sharing").showModal();
  };
}

function start() {
  const data = readData();
  if (data.error !== undefined) {
    showLinks(data);
    return showFailure(data.error);
  }
  const saved = JSON.parse(byId("saved")?.textContent ?? "{}");
  byId("saved")?.remove();
  const source = document.documentElement.outerHTML;
  byId("waiting").hidden = true;
  byId("viewer").hidden = byId("save").hidden = false;
  if (saved.theme) Object.assign(theme, {chosen: saved.theme}).apply();
  else offerToShare(data);
  if (!saved.theme) showLinks(data);
  if (saved.view && !location.hash) history.replaceState(null, "", "#" + saved.view);
  data.asked = saved.asked ?? Object.fromEntries(server.query);
  const viewer = new Viewer(data, saved.bases ?? {});
  viewer.show(readView(location.hash));
  if (saved.scroll) byId("scroller").scrollTop = saved.scroll;
  offerToSave(source, viewer);
}

function awaitData() {
  const waitMillis = server.isReachable ? Number(document.body.dataset.waitMillis) : 0;
  const began = performance.now();
  const timers = [];
  const stopWaiting = () => timers.splice(0).forEach(clearInterval);
  let silences = 0;
  const listen = () => server.fetch(server.url("symbol", {pid: null, process: null}), "HEAD").then(
    () => (silences = 0),
    () => {
      if (++silences < 2 || !timers.length) return;
      stopWaiting();
      showFailure("The program has ended, or can no longer be reached, so the recording is lost.");
    });
  if (waitMillis) {
    showProgress(waitMillis, 0);
    timers.push(setInterval(() => showProgress(waitMillis, performance.now() - began), 100),
      setInterval(listen, HEARTBEAT_MILLIS));
  }
  // Unlike DOMContentLoaded, this comes even if the reader stops the page.
  document.addEventListener("readystatechange", () => {
    stopWaiting();
    start();
  }, {once: true});
}

byId("theme").onclick = () => theme.toggle();
byId("show-keys").onclick = () => byId("keys").showModal();
byId("keys").onclick = () => byId("keys").close();
byId("share-close").onclick = () => byId("sharing").close();
if (document.body.dataset.isFile === "yes") server.isReachable = false;
if (server.isReachable) {
  const [pid, name] = [server.query.get("pid"), server.query.get("process")];
  byId("home").href = server.url("");
  byId("scope").textContent = pid ? `pid ${pid}` : name ? `processes named ${name}` : "";
} else {
  byId("home").removeAttribute("href");
}
awaitData();
