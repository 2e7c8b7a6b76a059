// Which sessions work or wait: in the side bar, in the tab's title, and as notifications.
//
// A browser allows six connections to a server, so one tab listens and tells the others.

import { $, on } from "./dom.js";

const base = document.baseURI, channel = new BroadcastChannel(base);
const { session, askingTitle } = document.body.dataset;
let title = document.title, asking = false, ended = false, latest;

export function setTitle(text = title) {
  title = text;
  document.title = (asking ? `● ${askingTitle} · ` : ended ? "✓ " : "") + title;
}

function show(pulse) {
  const current = $("#recent [aria-current]");
  $("#recent").innerHTML = pulse.recent;
  const own = $(`#recent [href="chat/${session}"]`);
  if (own) own.ariaCurrent = "true";
  else if (current) $("#recent h2").after(current);
  asking = pulse.asking.includes(session);
  ended ||= !document.hasFocus() && pulse.alerts.some((alert) => alert.session === session && alert.ended);
  setTitle();
}

// A tab holds this lock while the user looks at it, and then needs no notification.
const lookingAt = (id) => `${base}looking/${id}`;
let lookAway;

function look() {
  lookAway?.();
  if (!document.hasFocus()) return;
  ended = false;
  setTitle();
  const away = new Promise((resolve) => (lookAway = resolve));
  navigator.locks.request(lookingAt(session), { mode: "shared" }, () => away);
}

async function notify({ session: id, heading }) {
  const { held } = await navigator.locks.query();
  if (window.Notification?.permission !== "granted" || held.some((lock) => lock.name === lookingAt(id))) return;
  const body = $(`#recent [href="chat/${id}"] span`)?.textContent ?? "";
  new Notification(heading, { body, tag: id, icon: "static/icon.svg" }).onclick = () => {
    if (id === session) focus();
    else open(`chat/${id}`);
  };
}

channel.onmessage = ({ data }) => {
  if (data !== "hello") show(data);
  else if (latest) channel.postMessage({ ...latest, alerts: [] });
};
channel.postMessage("hello");

navigator.locks.request(`${base}pulse`, () => new Promise(() => {
  new EventSource("pulse").onmessage = ({ data }) => {
    channel.postMessage((latest = JSON.parse(data)));
    show(latest);
    latest.alerts.forEach(notify);
  };
}));

addEventListener("focus", look);
addEventListener("blur", look);
look();

$("[data-act=notify]").hidden = window.Notification?.permission !== "default";
on("click", "[data-act=notify]", async (button) => {
  button.hidden = (await Notification.requestPermission()) !== "default";
});
