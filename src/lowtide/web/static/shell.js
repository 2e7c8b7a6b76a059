// What every page does: forms that post JSON, parts that load when opened, and preferences.

import { $, call, leaveFor, on, Refusal, toast } from "./dom.js";
import "./pulse.js";
import { sendSettings } from "./settings.js";

export { $, call, on };

addEventListener("unhandledrejection", (event) => {
  toast(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault();
});
on("click", "#toast", () => toast());

on("submit", "form[data-post]", async (form, event) => {
  event.preventDefault();
  const { confirm: question, prefix, changed } = { ...form.dataset, ...event.submitter?.dataset };
  if (form.ariaBusy || (question && !confirm(question))) return;
  const url = event.submitter?.dataset.post ?? form.dataset.post;
  const data = Object.fromEntries(new FormData(form, event.submitter));
  if (prefix) data.text = prefix + data.text;
  form.ariaBusy = "true";
  toast();
  try {
    if (changed !== undefined) return await sendSettings(form, url);
    const answer = await call(url, data);
    document.dispatchEvent(new CustomEvent("posted", { detail: answer }));
    if (answer.go) await leaveFor(answer.go);
  } finally {
    form.ariaBusy = null;
  }
});

on("toggle", "details[data-load]", async (details) => {
  if (!details.open) return;
  const content = document.createElement("div");
  content.innerHTML = await call(details.dataset.load);
  if (!$(":scope > div", details)) details.append(content);
}, true);

on("click", "[data-more]", async (button) => {
  button.disabled = true;
  const html = await call(button.dataset.more).finally(() => (button.disabled = false));
  const pager = button.closest(".pager");
  pager.insertAdjacentHTML("afterend", html);
  $("summary", pager.nextElementSibling)?.focus({ preventScroll: true });
  if (pager.nextElementSibling.matches("pre")) pager.nextElementSibling.focus();
  pager.querySelectorAll("button").forEach((used) => used.remove());
});

on("click", "[data-copy]", async (button) => {
  await navigator.clipboard.writeText(button.dataset.copy);
  button.textContent = button.dataset.copied;
});

// Neither preference is a secret, and a cookie keeps it when the port changes.
function remember(name, value) {
  document.cookie = `lowtide-${name}=${value}; path=/; max-age=31536000; samesite=strict`;
}

on("click", "[data-act=language]", (button) => {
  remember("language", button.value);
  location.reload();
});

on("click", "[data-act=theme]", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  remember("theme", (root.theme = dark ? "light" : "dark"));
});

on("click", "[data-act=skip]", () => $("main").focus());
