// The chat page: a transcript that grows at both ends, and the parts that the server replaces.

import { setClock } from "./clock.js";
import "./composer.js";
import { follow } from "./follow.js";
import { learn, markFolded, markLast, markTakenBack } from "./marks.js";
import { setTitle } from "./pulse.js";
import { $, call, on } from "./shell.js";

const scroller = $("#scroller"), transcript = $("#transcript");
const { session } = document.body.dataset, { offset, asides } = scroller.dataset;
const LEAF = 120, NEAR_TOP = 2500, NEAR_END = 40;
const PARTS = ["title", "gauge", "draft", "status", "asks", "obstacle", "queue", "standing", "menus"];

function mark(root) {
  markFolded(root);
  markTakenBack(transcript);
  markLast(transcript);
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
  for (const seen of transcript.querySelectorAll("[data-at-once]")) delete seen.dataset.atOnce;
  if (transcript.lastElementChild.childElementCount > LEAF) {
    settle(transcript.lastElementChild);
    transcript.append(Object.assign(document.createElement("div"), { className: "leaf" }));
  }
  transcript.lastElementChild.insertAdjacentHTML("beforeend", rows);
  mark(transcript.lastElementChild);
  for (const offer of transcript.querySelectorAll("[data-at-once]")) {
    offer.click();
    offer.remove();
  }
}

let checkpoint;

/** Only the checkpoint in force has an editor, so what was loaded is out of date. */
function closeCheckpoints() {
  for (const loaded of transcript.querySelectorAll(".checkpoint > div")) {
    loaded.parentElement.open = false;
    loaded.remove();
  }
}

/** A child with an id stays as the user has it: an approval with a reason half typed, a list left open. */
function replace(part, html) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  const fresh = Object.assign(document.createElement("div"), { innerHTML: html });
  for (const child of [...fresh.children]) {
    const old = document.getElementById(child.id);
    if (old?.matches(".ask")) child.replaceWith(old);
    else if (old?.open) child.open = true;
  }
  part.replaceChildren(...fresh.childNodes);
  if (focused) (focused.isConnected ? focused : document.getElementById(focused.id) ?? $("#composer textarea"))?.focus();
}

pin(true);
loadEarlier();
follow(session, { offset, asides, chat: true }, (state, rows, now) => {
  learn(state);
  if (rows) append(rows);
  for (const id of PARTS) if (id in state) replace($(`#${id}`), state[id]);
  setClock(now, state);
  if ("title" in state) {
    $("#recent [aria-current] span").textContent = $("#title").textContent;
    setTitle(`${$("#title").textContent} · lowtide`);
  }
  if ("checkpoint" in state) {
    if (checkpoint !== undefined && checkpoint !== state.checkpoint) closeCheckpoints();
    checkpoint = state.checkpoint;
  }
  if ("folded" in state || "cut" in state || "checkpoint" in state) mark(transcript);
});

/** `quiet` leaves out the command's answer, where the page shows its effect anyway. */
async function say(text, control) {
  const answer = await call(`chat/${session}/say`, { text, quiet: "quiet" in control.dataset });
  document.dispatchEvent(new CustomEvent("posted", { detail: answer }));
}

const stop = () => call(`chat/${session}/stop`, {});
on("click", "#stop", stop);
addEventListener("keydown", (event) => {
  const answering = event.target.matches("select") || event.target.closest(".ask :is(input, textarea)")?.value;
  const free = !(event.defaultPrevented || event.isComposing || answering);
  if (event.key === "Escape" && free && document.body.matches(".busy")) stop();
});
document.addEventListener("posted", () => pin(true));
// The second half of a double click would answer the next question, unread.
on("click", ".ask button", (_, event) => event.detail > 1 && event.preventDefault());
on("click", "[data-say]", (button) => say(button.dataset.say, button));
on("click", "[data-whole]", async (button) => {
  pinned = false;
  const html = await call(button.dataset.whole);
  button.closest(".change").outerHTML = html;
});

// A menu shows only what the server says is in force.
on("change", "#menus select", (select) => {
  const chosen = select.value;
  for (const option of select.options) option.selected = option.defaultSelected;
  say(`${select.dataset.command} ${chosen}`, select);
});
