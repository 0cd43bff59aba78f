// Controls for the settings that `config` can change.
"use strict";

// Not inside a frame, where another site could lure the reader into a click.
const mayChangeSettings = server.isReachable && top === self;

const rateControls = new Map();

// Takes #rates as the server wrote it. A field that is being edited is left alone.
function showRates(rates) {
  for (const {children: [{textContent: name}, value, differences]} of rates.children) {
    const {item, field} = rateControls.get(name);
    if (field.value === field.defaultValue) field.value = value.textContent;
    field.defaultValue = value.textContent;
    patch(item.children[2], differences);
    if (!mayChangeSettings) patch(item.children[1], value);
  }
}

async function changeSetting(name, value) {
  const {field, verdict} = rateControls.get(name);
  field.value = value;
  try {
    const {unanswered} = JSON.parse(await server.fetch(server.url("config", {[name]: value}), "POST"));
    field.defaultValue = value;
    field.removeAttribute("aria-invalid");
    await indexPoll.refresh();
    verdict.textContent = `Set. It went to ${byId("whom").textContent}` +
      (unanswered ? `, but ${unanswered.join(", ")} did not answer.` : ".");
  } catch (error) {
    verdict.textContent = error.message;
    field.setAttribute("aria-invalid", true);
  }
}

const servedRates = byId("rates").cloneNode(true);
for (const item of byId("rates").children) {
  const [{textContent: name}, value] = item.children;
  const field = Object.assign(element("input"), {id: name, placeholder: "differs"});
  const verdict = element("output", "muted");
  const button = element("button", "", "Set");
  field.setAttribute("aria-label", name);
  field.oninput = () => verdict.replaceChildren();
  field.addEventListener("keydown", ({key}) => key === "Enter" && button.click());
  button.onclick = () => changeSetting(name, field.value);
  rateControls.set(name, {item, field, verdict});
  if (mayChangeSettings) value.replaceChildren(field, " ", button, verdict);
}

showRates(servedRates);
