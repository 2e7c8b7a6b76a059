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

/** At the field that the server names, or holds it, or is the only one changed; else under the form. */
function showProblem(form, { message, field = "", problem }) {
  const holds = ({ name }) => field === name || [".", "["].some((step) => field.startsWith(name + step));
  const controls = controlsIn(form).filter((each) => each.closest(".field"));
  const ofRow = field.endsWith("/"), changed = controls.filter(isChanged);
  const within = changed.filter(({ name }) => field && name.startsWith(ofRow ? field : `${field}.`));
  const control = controls.find(holds) ?? (ofRow && within.length > 1 ? null : within[0]);
  const textContent = control && (ofRow || control.name === field) ? problem : message;
  const notice = Object.assign(document.createElement("p"), { className: "notice problem", role: "alert", textContent });
  $("output", form).replaceChildren();
  if (!control) return $("output", form).append(notice);
  control.ariaInvalid = "true";
  control.after(notice);
  control.closest("details")?.setAttribute("open", "");
  control.focus();
}

/** The server's own rendering of what was saved: a new key is hidden, and fields may come or go. */
async function showSaved(form) {
  const saved = new DOMParser().parseFromString(await call(location.href), "text/html").getElementById(form.id);
  if (!saved) return location.reload();
  const focused = form.contains(document.activeElement) && document.activeElement.name;
  $("details", saved)?.toggleAttribute("open", Boolean($("details", form)?.open));
  $("output", saved).replaceWith($("output", form));
  form.replaceChildren(...saved.childNodes);
  form.elements[focused]?.focus();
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
