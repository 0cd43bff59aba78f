// The front page's links and commands. They work without this, for a fixed time.
"use strict";

const LONGEST_TRACE_SECONDS = 600;

function commandFor(link) {
  return link.classList.contains("trace")
    ? `curl -o trace.out ${server.shellWord(link)} && go tool trace trace.out`
    : `go tool pprof ${server.shellWord(link)}`;
}

const commands = [...document.querySelectorAll("a.download, a.trace")].map(link => {
  const code = element("code");
  link.closest("tr").cells[2].append(copyable(code));
  return {link, code};
});

// A recording has no text form, so its name does what its first button does.
for (const row of document.querySelectorAll("#recordings tr"))
  row.querySelector("a").setAttribute("href", row.querySelector(".button").getAttribute("href"));

const timedLinks = [...document.querySelectorAll("a[href*='seconds=']")];

// A download shows nothing until it ends.
for (const link of timedLinks.filter(({search}) => !search.includes("format=flame")))
  link.addEventListener("click", () => {
    const seconds = new URLSearchParams(link.search).get("seconds");
    const line = (byId("notice").textContent = `Recording for ${seconds} s. A download follows.`);
    setTimeout(() => byId("notice").textContent === line && byId("notice").replaceChildren(),
      1000 * seconds);
  });

function applySeconds() {
  const field = byId("seconds");
  const seconds = field.validity.valid ? field.valueAsNumber : Number(field.dataset.applied);
  byId("notice").textContent = field.validity.valid ? ""
    : `“Record for” takes a whole number from 1 to ${field.max}. It is still ${seconds} s.`;
  field.dataset.applied = seconds;
  preferences.set("seconds", seconds);
  for (const link of timedLinks) {
    const most = link.pathname.endsWith("/trace") ? LONGEST_TRACE_SECONDS : Infinity;
    const query = "seconds=" + Math.min(seconds, most);
    link.setAttribute("href", link.getAttribute("href").replace(/seconds=\d+/, query));
  }
  for (const link of document.querySelectorAll("a.change"))
    link.textContent = `Change in ${seconds} s`;
  for (const {link, code} of commands) code.textContent = commandFor(link);
}

byId("seconds").dataset.applied = byId("seconds").defaultValue;
byId("seconds").value = preferences.get("seconds") ?? byId("seconds").value;
byId("seconds").oninput = applySeconds;
byId("theme").onclick = () => theme.toggle();
// Going back to this page restores the field only after the script has run.
addEventListener("pageshow", applySeconds);
applySeconds();
