// Controls for the settings that `config` can change.
"use strict";

// Not inside a frame, where another site could lure the reader into a click.
const mayChangeSettings = server.isReachable && top === self;

const settingControls = new Map();

async function changeSetting(name, value) {
  const {field, verdict} = settingControls.get(name);
  field.value = value;
  try {
    const {unanswered} = JSON.parse(await server.fetch(server.url("config", {[name]: value}), "POST"));
    verdict.textContent = unanswered ? `Set, but not in ${unanswered.join(", ")}.` : "Set.";
    field.removeAttribute("aria-invalid");
  } catch (error) {
    verdict.textContent = error.message;
    field.setAttribute("aria-invalid", true);
  }
}

for (const item of mayChangeSettings ? document.querySelectorAll("#settings .live") : []) {
  const [{textContent: name}, value] = item.children;
  const field = Object.assign(element("input"), {id: name, value: value.textContent});
  const verdict = element("output", "muted");
  const button = element("button", "", "Set");
  field.setAttribute("aria-label", name);
  field.oninput = () => verdict.replaceChildren();
  field.addEventListener("keydown", ({key}) => key === "Enter" && button.click());
  button.onclick = () => changeSetting(name, field.value);
  settingControls.set(name, {field, verdict});
  value.replaceChildren(field, " ", button, verdict);
}
