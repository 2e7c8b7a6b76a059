// Times that count on the page between messages. All are by the server's own clock.

import { $ } from "./dom.js";

const LONG_SILENCE = 20; // seconds
let lead = null, heard = null;

function written(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

function tick() {
  if (lead === null) return;
  const now = performance.now() / 1000 + lead;
  for (const time of document.querySelectorAll("[data-since], [data-until-time]")) {
    const { since, untilTime } = time.dataset;
    time.textContent = written(Math.max(0, since ? now - since : Math.ceil(untilTime - now)));
  }
  const silence = $("#status .silence");
  if (!silence) return;
  silence.hidden = now - heard < LONG_SILENCE;
  $("time", silence).textContent = written(Math.max(0, now - heard));
}

export function setClock(now, state) {
  lead = now - performance.now() / 1000;
  heard = state.heard ?? heard;
  tick();
}

setInterval(tick, 1000);
