// The stats tab: figures that follow the session, and what the model saw at a step.

import { follow } from "./follow.js";
import { $, call, on } from "./shell.js";

const { of, session, seq, asides } = $("#stats").dataset;
const PAUSE = 500;
let until = 0, wanted = false, refreshing = false;

/** Makes each step a button, for the keyboard, and puts the table back as the reader had it. */
function prepare({ events = true, top = null, left = 0, focus } = {}) {
  const table = $("#steps .lt-scroll");
  if (!table) return;
  for (const cell of table.querySelectorAll("tbody tr:not(.lt-turn) > th")) {
    cell.replaceChildren(Object.assign(document.createElement("button"), { textContent: cell.textContent }));
  }
  $("#steps .lt-toggle").checked = events;
  table.scrollTo(left, top ?? table.scrollHeight);
  if (focus) $(focus, $("#steps"))?.focus({ preventScroll: true });
}

function position() {
  const table = $("#steps .lt-scroll"), active = document.activeElement;
  if (!table) return {};
  const atEnd = table.scrollHeight - table.scrollTop - table.clientHeight < 4;
  const row = active.closest("#steps tr")?.dataset.seq;
  const focus = row ? `[data-seq="${row}"] button` : active.matches(".lt-toggle") ? ".lt-toggle" : active.closest("#steps") && ".lt-scroll";
  return { events: $("#steps .lt-toggle").checked, top: atEnd ? null : table.scrollTop, left: table.scrollLeft, focus };
}

async function refresh() {
  wanted = true;
  if (refreshing) return;
  refreshing = true;
  try {
    while (wanted) {
      wanted = false;
      const parts = await call(`stats/figures?${new URLSearchParams({ of, until })}`);
      const before = position();
      for (const [id, html] of Object.entries(parts)) $(`#${id}`).innerHTML = html;
      prepare(before);
      await new Promise((resolve) => setTimeout(resolve, PAUSE));
    }
  } finally {
    refreshing = false;
  }
}

on("click", "[data-until]", (button) => {
  until = button.dataset.until;
  refresh();
});

on("click", ".lt-stats [data-seq]", async (step) => {
  const dialog = $("#seen");
  $(":scope > div", dialog).innerHTML = await call(`stats/step?${new URLSearchParams({ of, seq: step.dataset.seq })}`);
  dialog.showModal();
  dialog.scrollTop = 0;
});

prepare();
if (session) {
  let drawn = Number(seq);
  follow(session, { offset: 0, asides }, (state) => {
    if (state.seq > drawn) refresh();
    drawn = state.seq ?? drawn;
  });
}
