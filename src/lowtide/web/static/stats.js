// The stats tab: figures that follow the session, and what the model saw at a step.
// The URL holds the reader's place: `until` and `sort` for the table, `step` or `seq` for the dialog.

import { follow } from "./follow.js";
import { sendSettings } from "./settings.js";
import { $, call, on } from "./shell.js";

const { of, session, seq, asides, pageSize } = $("#stats").dataset;
const dialog = $("#seen");
const PAUSE = 500;
const drawn = {};
let wanted = false, refreshing = false, moved = false, released = null, asked = 0;

const place = () => new URLSearchParams(location.search);

function address(changes) {
  const next = place();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  return `${location.pathname}?${next}`;
}

/** Makes each step a button, for the keyboard, and puts the table back as the reader had it. */
function prepare({ events = true, top = null, left = 0, focus } = {}) {
  const table = $("#steps .lt-scroll");
  if (!table) return;
  for (const cell of table.querySelectorAll("tbody tr:not(.lt-turn) > th")) {
    cell.replaceChildren(Object.assign(document.createElement("button"), { textContent: cell.textContent }));
  }
  $("#steps .lt-toggle").checked = events;
  const follows = !place().has("until") && !place().has("sort");
  table.scrollTo(left, top ?? (follows ? table.scrollHeight : 0));
  if (focus) $(focus, $("#steps"))?.focus({ preventScroll: true });
}

function position() {
  const table = $("#steps .lt-scroll"), active = document.activeElement;
  if (!table) return {};
  const atEnd = table.scrollHeight - table.scrollTop - table.clientHeight < 4;
  const row = active.closest("#steps tr")?.dataset.seq;
  const focus = row ? `[data-seq="${row}"] button` : active.matches(".lt-toggle") ? ".lt-toggle" : active.closest("#steps") && ".lt-scroll";
  const top = moved || (atEnd && !place().has("until") && !place().has("sort")) ? null : table.scrollTop;
  return { events: $("#steps .lt-toggle").checked, top, left: table.scrollLeft, focus };
}

// A click is lost if its element is replaced between the press and the release.
addEventListener("pointerdown", () => {
  released ??= new Promise((resolve) => {
    const ended = new AbortController();
    const end = () => {
      ended.abort();
      setTimeout(() => resolve((released = null)), 50); // a tap's click comes a little later
    };
    for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) {
      addEventListener(type, end, { signal: ended.signal });
    }
  });
}, true);

function draw(parts) {
  for (const [id, html] of Object.entries(parts)) {
    if (drawn[id] === html) continue;
    const before = position();
    $(`#${id}`).innerHTML = drawn[id] = html;
    if (id === "steps") prepare(before);
  }
  moved = false;
}

async function refresh() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (wanted) {
      wanted = false;
      const parts = await call(`stats/figures${location.search}`);
      while (released) await released;
      if (wanted && moved) continue; // these may be of the page that the reader has just left
      draw(parts);
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    }
  } finally {
    refreshing = false;
  }
}

function turnTo(changes) {
  history.pushState(null, "", address(changes));
  moved = true;
  refresh();
}

/** `at` has a `step`, or the `seq` of any event. */
async function open(at) {
  const turn = ++asked;
  const html = await call(`stats/step?${new URLSearchParams({ of, ...at })}`);
  if (turn !== asked) return;
  const pressed = dialog.contains(document.activeElement) && document.activeElement.name;
  $(":scope > div", dialog).innerHTML = html;
  const { step = "", event = "" } = $("#seen-title").dataset;
  history.replaceState(null, "", address({ step, seq: event }));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  $(".item[open]", dialog)?.scrollIntoView({ block: "center" });
  if (pressed) ($(`[name=${pressed}]:enabled`, dialog) ?? $("button", dialog)).focus({ preventScroll: true });
}

function openFromAddress() {
  const key = ["step", "seq"].find((name) => place().has(name));
  if (key) open({ [key]: place().get(key) });
  else dialog.close();
}

const plain = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey);

on("click", "[data-until]", (button) => turnTo({ until: button.dataset.until }));

on("click", "a[data-place]", (link, event) => {
  if (!plain(event)) return;
  event.preventDefault();
  turnTo({ until: "", sort: new URL(link.href).searchParams.get("sort") });
});

on("click", ".lt-stats [data-seq]", (target, event) => {
  if (!plain(event)) return;
  event.preventDefault();
  open({ seq: target.dataset.seq });
});

on("click", "#seen [data-step]:is(button)", (button) => open({ step: button.dataset.step }));

on("keydown", "#seen", (_, event) => {
  const name = { ArrowLeft: "previous", ArrowRight: "next" }[event.key];
  if (name && plain(event) && !event.altKey) $(`[name=${name}]`, dialog).click();
});

on("submit", "#go-to", async (form, event) => {
  event.preventDefault();
  const step = form.elements.step.valueAsNumber;
  await open({ step });
  turnTo({ sort: "", until: Math.ceil(step / pageSize) * pageSize });
});

// A replay is of all the values on the page, whatever the file has come to say since.
on("click", "#replay", async (button, event) => {
  event.preventDefault();
  button.disabled = true;
  await sendSettings(button.form, `stats/replay?${new URLSearchParams({ of })}`, { all: true });
  button.disabled = false;
});

dialog.addEventListener("close", () => history.replaceState(null, "", address({ step: "", seq: "" })));

addEventListener("popstate", () => {
  moved = true;
  refresh();
  openFromAddress();
});

prepare();
openFromAddress();
if (session) {
  let latest = Number(seq);
  follow(session, { offset: 0, asides }, (state) => {
    if (state.seq > latest) refresh();
    latest = state.seq ?? latest;
  });
}
