// The session's stream. It resumes from its cursor, so hanging up loses nothing.

import { $, leaveFor, toast } from "./dom.js";

const RETRY = 1000;

export function follow(session, cursor, handle) {
  let source, timer, lost;

  function connect() {
    source?.close();
    clearTimeout(timer);
    // A browser allows six connections to a server, so a tab out of sight gives its own up.
    if (document.hidden) return;
    source = new EventSource(`chat/${session}/stream?${new URLSearchParams(cursor)}`);
    source.onmessage = ({ data }) => receive(JSON.parse(data));
    source.onerror = () => {
      source.close();
      timer = setTimeout(() => {
        if (lost) toast(document.body.dataset.offline);
        lost = true;
        connect();
      }, RETRY);
    };
  }

  function receive({ go, rows, now, state = {}, cursor: reached }) {
    if (lost && $("#toast").textContent === document.body.dataset.offline) toast();
    lost = false;
    if (go) {
      source.close();
      return leaveFor(go);
    }
    Object.assign(cursor, reached);
    for (const flag of ["held", "busy", "asking"]) {
      if (flag in state) document.body.classList.toggle(flag, state[flag]);
    }
    handle(state, rows, now);
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
