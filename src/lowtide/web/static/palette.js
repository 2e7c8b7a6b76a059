// The list above the composer: commands after a `/`, and paths after an `@`.

import { $, call, on } from "./dom.js";

const input = $("#composer textarea"), list = $("#palette"), { session } = document.body.dataset;
const MAY_COMPLETE = /^\/[\w-]*( +\S*)?$|@[^\s@]*$/, MOST = 500;
let listed, coming; // the text that the list is for, and the request for a newer one

const typed = () => input.value.slice(Math.max(0, input.selectionStart - MOST), input.selectionStart);

function select(chosen) {
  for (const option of list.children) option.ariaSelected = String(option === chosen);
  input.setAttribute("aria-activedescendant", chosen?.id ?? "");
  list.hidden = !chosen;
  chosen?.scrollIntoView({ block: "nearest" });
}

function complete({ dataset: { replaces, text } }) {
  input.focus();
  input.setRangeText(text, input.selectionStart - replaces.length, input.selectionStart, "end");
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

async function fetchList(before) {
  const { folder, mode, model } = Object.fromEntries(new FormData(input.form));
  // If the agent cannot be opened, sending will say why.
  const html = await call("complete", { session, before, folder, mode, model }).catch(() => "");
  if (before !== typed()) return;
  listed = before;
  list.innerHTML = html;
  select(list.firstElementChild);
}

input.addEventListener("input", () => {
  coming = null;
  if (!MAY_COMPLETE.test(typed())) return select(null);
  const fetched = (coming = fetchList(typed()).then(() => coming === fetched && (coming = null)));
});

input.addEventListener("keydown", (event) => {
  const { key, altKey, shiftKey, isComposing, keyCode } = event;
  if (isComposing || keyCode === 229 || shiftKey) return;
  if (coming && (key === "Enter" || key === "Tab")) {
    // A quick typist's key acts on the list that is on its way, and not on the old one.
    event.preventDefault();
    return coming.then(() => input.dispatchEvent(new KeyboardEvent("keydown", { key, altKey, bubbles: true, cancelable: true })));
  }
  if (list.hidden) return;
  if (listed !== typed() && key !== "Escape") return coming || select(null); // the cursor has moved
  const options = [...list.children], at = options.findIndex((option) => option.ariaSelected === "true");
  const { replaces, text } = options[at].dataset, unfinished = replaces && replaces !== text.trimEnd();
  const move = { ArrowDown: 1, ArrowUp: options.length - 1 }[key];
  if (move !== undefined) select(options[(at + move) % options.length]);
  else if (key === "Escape") select(null);
  else if (key === "Tab" || (key === "Enter" && (unfinished || at > 0))) complete(options[at]);
  else return;
  event.preventDefault();
});

on("click", "#palette li", (option) => listed === typed() && complete(option));
