// The front page works without this. It adds the commands, whose address only the browser knows.
"use strict";

const LONGEST_TRACE_SECONDS = 600;

// The link as one word for a shell. The token is left for the shell to fill in.
function shellWord(link) {
  const rest = (link.host + link.pathname + link.search).replace(/["$`\\!]/g,
    character => "%" + character.charCodeAt(0).toString(16));
  const user = document.body.dataset.needsToken === "yes" ? "user:$PPROF_TOKEN@" : "";
  const word = `${link.protocol}//${user}${rest}`;
  return /^[\w:/.-]+$/.test(word) ? word : `"${word}"`;
}

function commandFor(link) {
  return link.classList.contains("trace")
    ? `curl -o trace.out ${shellWord(link)} && go tool trace trace.out`
    : `go tool pprof ${shellWord(link)}`;
}

// navigator.clipboard is missing on plain http, other than at localhost.
function copy(code, button) {
  getSelection().selectAllChildren(code);
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

const commands = [...document.querySelectorAll("a.download, a.trace")].map(link => {
  const code = element("code");
  const button = element("button", "quiet", "Copy");
  button.onclick = () => copy(code, button);
  link.closest("tr").cells[2].append(element("div", "command", code, button));
  return {link, code};
});

function applySeconds() {
  const field = byId("seconds");
  if (!field.value || !field.validity.valid) return;
  const seconds = field.valueAsNumber;
  for (const link of document.querySelectorAll("a.button")) {
    const most = link.classList.contains("trace") ? LONGEST_TRACE_SECONDS : Infinity;
    const query = "seconds=" + Math.min(seconds, most);
    link.setAttribute("href", link.getAttribute("href").replace(/seconds=\d+/, query));
  }
  for (const link of document.querySelectorAll("a.change"))
    link.textContent = `Change in ${seconds} s`;
  for (const {link, code} of commands) code.textContent = commandFor(link);
}

byId("seconds").oninput = applySeconds;
byId("theme").onclick = () => theme.toggle();
// Going back to this page restores the field only after the script has run.
addEventListener("pageshow", applySeconds);
applySeconds();
