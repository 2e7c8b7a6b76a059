// The box for prompts. Its text stays there until the server has taken it.

import { attached, reattach } from "./attachments.js";
import { $, beforeLeaving, call, leaveFor, on, toast } from "./dom.js";
import { save, write } from "./draft.js";
import "./palette.js";

const form = $("#composer"), input = $("textarea", form), problem = $(".problem", form);

/** Text that comes back to be edited goes above whatever is being typed. */
function offer(text) {
  write([text, input.value].filter(Boolean).join("\n\n"));
  input.focus();
}

async function send(data) {
  const { images, forget } = await attached();
  const answer = await call(form.dataset.url, { ...data, images, typed: true });
  write(input.value.replace(data.text, ""));
  if (!answer.unsent) forget();
  return answer;
}

let sending;
beforeLeaving(() => Promise.allSettled([sending]).then(save));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy || !input.value.trim()) return;
  form.ariaBusy = "true";
  toast();
  problem.textContent = "";
  try {
    const answer = await (sending = send(Object.fromEntries(new FormData(form, event.submitter))));
    document.dispatchEvent(new CustomEvent("posted", { detail: answer }));
    if (answer.go) await leaveFor(answer.go);
  } catch (error) {
    problem.textContent = error.message;
  } finally {
    form.ariaBusy = null;
  }
});

// Enter sends, unless it is choosing a word in an input method.
on("keydown", "#composer textarea", (_, event) => {
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composing || event.defaultPrevented) return;
  event.preventDefault();
  form.requestSubmit(event.altKey ? $("[name=queue]", form) : null);
});

const markShell = () => form.classList.toggle("shell", input.value.startsWith("!"));
markShell();
on("input", "#composer", () => {
  problem.textContent = "";
  markShell();
});

// In an empty box, the arrows go through the prompts on the page.
let recalled = -1;
on("keydown", "#composer textarea", (_, event) => {
  const move = { ArrowUp: 1, ArrowDown: -1 }[event.key];
  if (!move || event.defaultPrevented || event.isComposing || event.shiftKey) return;
  const prompts = [...document.querySelectorAll(".user:not(:has(details)) > p:not(.images)")].map((p) => p.textContent).reverse();
  if (input.value !== prompts[recalled]) recalled = -1;
  const beyond = move > 0 ? input.value.slice(0, input.selectionStart) : input.value.slice(input.selectionEnd);
  if ((input.value && recalled < 0) || beyond.includes("\n")) return;
  event.preventDefault();
  recalled = Math.max(-1, Math.min(prompts.length - 1, recalled + move));
  write(prompts[recalled] ?? "");
});

document.addEventListener("posted", ({ detail: { text, images = [] } }) => {
  if (text) offer(text);
  reattach(images);
});
on("click", "[data-offer]", (button) => offer(button.dataset.offer));
