// The list of slash commands above the composer.

import { $, call, on } from "./shell.js";

const input = $("#composer textarea"), list = $("#commands");
let loaded;

const shown = () => [...list.children].filter((option) => !option.hidden);

function select(chosen) {
  for (const option of list.children) option.ariaSelected = String(option === chosen);
  input.setAttribute("aria-activedescendant", chosen?.id ?? "");
  list.hidden = !chosen;
  chosen?.scrollIntoView({ block: "nearest" });
}

function complete(option) {
  input.value = `/${option.dataset.name} `;
  input.focus();
  select(null);
}

const typed = () => input.value.match(/^\/([\w-]*)$/)?.[1];

input.addEventListener("input", async () => {
  if (typed() !== undefined) {
    loaded ??= call(`chat/${$("#scroller").dataset.session}/commands`, {}).then((html) => (list.innerHTML = html));
    await loaded.catch(() => (loaded = null)); // sending the command will say why
  }
  const name = typed();
  for (const option of list.children) option.hidden = name === undefined || !option.dataset.name.startsWith(name);
  select(shown().find((option) => option.dataset.name === name) ?? shown()[0]);
});

input.addEventListener("keydown", (event) => {
  if (list.hidden || event.isComposing) return;
  const options = shown(), at = options.findIndex((option) => option.ariaSelected === "true");
  const move = { ArrowDown: 1, ArrowUp: options.length - 1 }[event.key];
  if (move !== undefined) select(options[(at + move) % options.length]);
  else if (event.key === "Escape") select(null);
  else if (event.key === "Tab" || (event.key === "Enter" && options[at].dataset.name !== typed())) complete(options[at]);
  else return;
  event.preventDefault();
});

on("click", "#commands li", complete);
