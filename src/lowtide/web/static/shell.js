// What every page does: forms that post JSON, parts that load when opened, and preferences.

export const $ = (selector, root = document) => root.querySelector(selector);

export function on(type, selector, handle, capture = false) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  }, capture);
}

/** GET, or POST `data`. The answer is JSON, or HTML that the server has escaped. */
export async function call(url, data) {
  const options = data && { method: "POST", body: JSON.stringify(data, wellFormed) };
  const response = await fetch(url, options).catch(() => null);
  const json = response?.headers.get("content-type")?.includes("json");
  if (!response?.ok) {
    throw new Error(json ? (await response.json()).error : document.body.dataset.offline);
  }
  const answer = json ? await response.json() : await response.text();
  if (answer.go) location.assign(answer.go);
  return answer;
}

const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

export function toast(message = "") {
  $("#toast").textContent = message;
}

addEventListener("unhandledrejection", (event) => toast(event.reason.message));
on("click", "#toast", () => toast());

// A settings form sends only what was changed, and shows the answer in its <output>.

const valueOf = (control) => (control.type === "checkbox" ? (control.checked ? "on" : "") : control.value);

function isChanged(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (control.options) return !control.selectedOptions[0].defaultSelected;
  return control.value !== control.defaultValue;
}

const changedIn = (form) => [...form.elements].filter((control) => control.name && isChanged(control));

async function sendSettings(form, url) {
  const output = $("output", form);
  const fields = Object.fromEntries(changedIn(form).map((control) => [control.name, valueOf(control)]));
  try {
    output.innerHTML = await call(url, { fields });
  } catch (error) {
    output.replaceChildren(Object.assign(document.createElement("p"), { className: "notice", textContent: error.message }));
    return;
  }
  if (!$(".saved", output)) return;
  // The server's own rendering of what was saved, in which a new key is hidden.
  const page = new DOMParser().parseFromString(await call(location.href), "text/html");
  for (const control of [...form.elements].filter((control) => control.name)) {
    const focused = control === document.activeElement;
    const saved = page.getElementById(form.id).elements[control.name];
    control.replaceWith(saved);
    if (focused) saved.focus();
  }
  $("summary", form)?.replaceWith($("summary", page.getElementById(form.id)));
  form.classList.remove("changed");
}

on("input", "[data-changed]", (form) => form.classList.toggle("changed", changedIn(form).length > 0));
on("reset", "[data-changed]", (form) => form.classList.remove("changed"));

on("submit", "form[data-post]", async (form, event) => {
  event.preventDefault();
  const { confirm: question, prefix, changed } = form.dataset;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const url = event.submitter?.dataset.post ?? form.dataset.post;
  const data = Object.fromEntries(new FormData(form, event.submitter));
  if (prefix) data.text = prefix + data.text;
  form.ariaBusy = "true";
  toast();
  try {
    if (changed !== undefined) return await sendSettings(form, url);
    const answer = await call(url, data);
    document.dispatchEvent(new CustomEvent("posted", { detail: { form, data, answer } }));
  } finally {
    form.ariaBusy = null;
  }
});

// Enter sends, unless it is choosing a word in an input method.
on("keydown", ".composer textarea", (input, event) => {
  const composing = event.isComposing || event.keyCode === 229;
  if (event.key !== "Enter" || event.shiftKey || composing || event.defaultPrevented) return;
  event.preventDefault();
  if (input.value.trim()) input.form.requestSubmit();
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
