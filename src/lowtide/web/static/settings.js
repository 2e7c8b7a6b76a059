// A settings form sends only what was changed, and shows the answer in its <output>.

import { $, call, on } from "./dom.js";

const valueOf = (control) => (control.type === "checkbox" ? (control.checked ? "on" : "") : control.value);
const controlsIn = (form) => [...form.elements].filter((control) => control.name);

function isChanged(control) {
  if (control.type === "checkbox") return control.checked !== control.defaultChecked;
  if (control.options) return !control.selectedOptions[0].defaultSelected;
  return control.value !== control.defaultValue;
}

const changedIn = (form) => controlsIn(form).filter(isChanged);

function forgetProblems(form) {
  form.querySelectorAll(".problem").forEach((problem) => problem.remove());
  for (const control of controlsIn(form)) control.ariaInvalid = null;
}

/** At the field that the server names, or else under the form. */
function showProblem(form, { message, field }) {
  const problem = Object.assign(document.createElement("p"), { className: "notice problem", role: "alert", textContent: message });
  const control = form.elements[field];
  $("output", form).replaceChildren();
  if (!control?.closest(".field")) return $("output", form).append(problem);
  control.ariaInvalid = "true";
  control.after(problem);
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

/** The server's own rendering of what was saved, in which a new key is hidden. */
async function showSaved(form) {
  const page = new DOMParser().parseFromString(await call(location.href), "text/html");
  const saved = page.getElementById(form.id);
  if (!saved) return form.remove();
  for (const control of controlsIn(form)) {
    const focused = control === document.activeElement, fresh = saved.elements[control.name];
    if (fresh) control.replaceWith(fresh);
    if (focused) fresh?.focus();
  }
  const summary = $("summary", saved);
  if (summary) $("summary", form)?.replaceWith(summary);
  form.classList.remove("changed");
}

export async function sendSettings(form, url, { all = false } = {}) {
  const fields = Object.fromEntries((all ? controlsIn(form) : changedIn(form)).map((control) => [control.name, valueOf(control)]));
  forgetProblems(form);
  try {
    $("output", form).innerHTML = await call(url, { fields });
  } catch (error) {
    return showProblem(form, error);
  }
  if ($("output .saved", form)) await showSaved(form);
}

on("input", "[data-changed]", (form) => form.classList.toggle("changed", changedIn(form).length > 0));
on("reset", "[data-changed]", (form) => {
  form.classList.remove("changed");
  forgetProblems(form);
});
