// What is typed outlives a reload and the server. The tab keeps it until the server has it.

import { $, call } from "./dom.js";

const input = $("#composer textarea"), { session } = document.body.dataset;
const key = `draft-${session}`, PAUSE = 300, MOST_ON_LEAVING = 15_000; // keepalive carries 64 kB
let timer, saving = Promise.resolve();

async function send(text) {
  await call("draft", { session, text }, { keepalive: text.length < MOST_ON_LEAVING });
  if (input.value === text) sessionStorage.removeItem(key);
}

/** One after another, so that an older text never lands on a newer. */
export function save() {
  if (timer) saving = saving.then(() => send(input.value)).catch(() => {});
  timer = clearTimeout(timer);
  return saving;
}

function keep() {
  try {
    sessionStorage.setItem(key, input.value);
  } catch {
    sessionStorage.removeItem(key); // over the browser's quota
  }
  clearTimeout(timer);
  timer = setTimeout(save, PAUSE);
}

export function write(text) {
  input.value = text;
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

const unsaved = sessionStorage.getItem(key);
if (unsaved !== null && input.value === input.defaultValue) input.value = unsaved;
if (input.value !== input.defaultValue) keep();
else input.setSelectionRange(input.value.length, input.value.length);
input.addEventListener("input", keep);
addEventListener("pagehide", save);
