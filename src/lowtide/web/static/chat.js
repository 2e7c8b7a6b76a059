// The chat page: a transcript that grows at both ends, and the composer.

import { follow } from "./follow.js";
import "./palette.js";
import { $, call, on } from "./shell.js";

const scroller = $("#scroller"), transcript = $("#transcript"), input = $("#composer textarea");
const { session, offset, asides } = scroller.dataset;
const say = (text) => call(`chat/${session}/say`, { text });
const LEAF = 120, NEAR_TOP = 2500, NEAR_END = 40;

// What has left the model's view is marked, whenever its row was drawn.
let folded = 0, cut = new Set(), checkpoint;

function mark(root) {
  for (const row of root.querySelectorAll("[data-seq]")) {
    const seq = Number(row.dataset.seq);
    row.classList.toggle("folded", seq <= folded);
    row.classList.toggle("cut", cut.has(seq));
  }
}

// The page follows the newest row until the reader scrolls up or opens something.
let pinned = true, lastTop = 0, loading = false;

function pin(wanted) {
  pinned = wanted;
  if (pinned) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  $("#latest").hidden = pinned || distanceToEnd() < NEAR_END;
}

const distanceToEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight;
const resized = new ResizeObserver(() => pin(pinned));
resized.observe(scroller);
resized.observe(scroller.firstElementChild);

scroller.addEventListener("scroll", () => {
  const atEnd = distanceToEnd() < NEAR_END;
  if (scroller.scrollTop !== lastTop) pinned = scroller.scrollTop < lastTop ? distanceToEnd() < 2 : atEnd || pinned;
  lastTop = scroller.scrollTop;
  $("#latest").hidden = pinned || atEnd;
  loadEarlier();
}, { passive: true });
on("click", "#transcript summary", () => (pinned = false));
on("click", "#latest", () => pin(true));

/** A full leaf is laid out only while it is near the screen. */
function settle(leaf) {
  leaf.style.containIntrinsicHeight = `auto ${leaf.offsetHeight}px`;
  leaf.classList.add("settled");
}

async function loadEarlier() {
  const start = Number(transcript.firstElementChild.dataset.start);
  if (loading || !start || scroller.scrollTop > NEAR_TOP) return;
  loading = true;
  const html = await call(`chat/${session}/earlier?offset=${start}`).finally(() => (loading = false));
  const below = scroller.scrollHeight - scroller.scrollTop;
  transcript.ariaLive = "off";
  transcript.insertAdjacentHTML("afterbegin", html);
  mark(transcript.firstElementChild);
  settle(transcript.firstElementChild);
  lastTop = scroller.scrollTop = scroller.scrollHeight - below;
  loadEarlier();
}

function append(rows) {
  transcript.ariaLive = "polite";
  if (transcript.lastElementChild.childElementCount > LEAF) {
    settle(transcript.lastElementChild);
    transcript.append(Object.assign(document.createElement("div"), { className: "leaf" }));
  }
  transcript.lastElementChild.insertAdjacentHTML("beforeend", rows);
  mark(transcript.lastElementChild);
}

/** Only the checkpoint in force has an editor, so what was loaded is out of date. */
function closeCheckpoints() {
  for (const loaded of transcript.querySelectorAll(".checkpoint > div")) {
    loaded.parentElement.open = false;
    loaded.remove();
  }
}

pin(true);
loadEarlier();
follow(session, { offset, asides, chat: true }, (state, rows) => {
  if (rows) append(rows);
  const answering = $("#asks").contains(document.activeElement);
  for (const id of ["title", "gauge", "queue", "draft", "status", "asks", "mode"]) {
    if (id in state) $(`#${id}`).innerHTML = state[id];
  }
  if (answering && "asks" in state) input.focus();
  if ("title" in state) {
    const title = ($(".recent [aria-current] span").textContent = $("#title").textContent);
    document.title = `${title} · lowtide`;
  }
  if ("checkpoint" in state) {
    if (checkpoint !== undefined && checkpoint !== state.checkpoint) closeCheckpoints();
    checkpoint = state.checkpoint;
  }
  if ("folded" in state || "cut" in state) {
    folded = state.folded ?? folded;
    cut = new Set(state.cut ?? cut);
    mark(transcript);
  }
});

// What is typed outlives a reload, and stays in the box until the server has taken it.
const kept = `draft-${session}`;

function write(text) {
  input.value = text;
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

input.value ||= sessionStorage.getItem(kept) ?? "";
input.addEventListener("input", () => {
  try {
    sessionStorage.setItem(kept, input.value);
  } catch {
    sessionStorage.removeItem(kept); // over the browser's quota
  }
});

document.addEventListener("posted", ({ detail: { form, data, answer } }) => {
  if (form === input.form) write(input.value.replace(data.text, ""));
  if (answer.text) write([answer.text, input.value].filter(Boolean).join("\n\n"));
  pin(true);
});

const stop = () => call(`chat/${session}/stop`, {});
on("click", "#stop", stop);
// The second half of a double click would answer the next question, unread.
on("click", ".ask button", (_, event) => event.detail > 1 && event.preventDefault());
on("keydown", "#composer", (_, event) => {
  if (event.key === "Escape" && !event.defaultPrevented && !event.isComposing) stop();
});
on("click", "[data-say]", (button) => say(button.dataset.say).then(() => pin(true)));
on("change", "#mode select", (select) => say(`/permissions ${select.value}`));
