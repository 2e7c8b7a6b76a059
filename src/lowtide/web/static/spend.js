// Spend over a period. The sums come first, since the replays behind the saving take longer.

import { $, call } from "./shell.js";

const figures = $("#spend"), status = $("#reading");
const load = (replay) => call(`spend/figures?${new URLSearchParams({ since: figures.dataset.since, replay })}`);

try {
  figures.innerHTML = await load(false);
  status.textContent = status.dataset.replaying;
  const replayed = new DOMParser().parseFromString(await load(true), "text/html");
  $(".lt-totals", figures)?.replaceWith($(".lt-totals", replayed));
  status.textContent = "";
} catch (error) {
  status.textContent = error.message;
}
