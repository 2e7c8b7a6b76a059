// The form that adds a model.

import { $, call, leaveFor, on } from "./dom.js";
import "./shell.js";

const form = $("#setup"), MOST_BUTTONS = 12;

function fitHost() {
  const { host, name, key_variable: variable } = form.elements, { dataset } = host.selectedOptions[0];
  for (const [kind, shown] of [["other", !host.value], ["remote", !("local" in dataset)]]) {
    for (const field of form.querySelectorAll(`.if-${kind}`)) {
      field.hidden = !shown;
      $("input, select", field).disabled = !shown;
    }
  }
  name.value = dataset.model;
  variable.placeholder = dataset.variable;
  variable.value = "keyed" in dataset ? dataset.variable : "";
  form.elements.key.value = ""; // one host's key must never go to another
  for (const stale of form.querySelectorAll("#names, #named, .problem")) stale.replaceChildren();
}

async function ask(url) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  $(".problem", form).textContent = "";
  try {
    return await call(url, Object.fromEntries(new FormData(form)));
  } catch (error) {
    $(".problem", form).textContent = error.message;
    if (error.code !== "no-window") return;
    form.elements.window.closest(".field").hidden = false;
    form.elements.window.focus();
  } finally {
    form.ariaBusy = null;
  }
}

on("change", "#host", fitHost);
on("click", "#list-names", async () => {
  const { names } = (await ask("setup/names")) ?? {};
  if (!names) return;
  $("#names").replaceChildren(...names.map((name) => new Option("", name)));
  const button = (name) => Object.assign(document.createElement("button"), { type: "button", className: "quiet", textContent: name });
  $("#named").replaceChildren(...(names.length ? names.slice(0, MOST_BUTTONS).map(button) : [$("#named").dataset.none]));
  if (names.length > MOST_BUTTONS) $("#named").append("…");
  form.elements.name.value ||= names[0] ?? "";
});
on("click", "#named button", (button) => (form.elements.name.value = button.textContent));
on("submit", "#setup", async (_, event) => {
  event.preventDefault();
  const answer = await ask("setup/add");
  if (answer) await leaveFor(answer.go);
});
if (form) fitHost();
