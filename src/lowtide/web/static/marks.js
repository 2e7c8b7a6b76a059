// What has left the model's view is marked, whenever its row was drawn.

let folded = 0, checkpoint = 0, cut = new Set();

export function learn(state) {
  folded = state.folded ?? folded;
  checkpoint = state.checkpoint ?? checkpoint;
  cut = new Set(state.cut ?? cut);
}

export function markFolded(root) {
  for (const row of root.querySelectorAll("[data-seq]")) {
    const seq = Number(row.dataset.seq);
    row.classList.toggle("folded", seq <= folded);
    row.classList.toggle("in-force", seq === checkpoint);
    row.classList.toggle("cut", cut.has(seq));
  }
}

/** Only the last turn can be tried again or undone, and only the last undo taken back. */
export function markLast(transcript) {
  for (const old of transcript.querySelectorAll(".last")) old.classList.remove("last");
  const rows = [...transcript.querySelectorAll(".ending, .changed-files, [data-rewinds], .user, .prose, .call")];
  for (const row of rows.reverse()) {
    if (row.matches(".user, .prose, .call")) return;
    row.classList.add("last");
    if ("rewinds" in row.dataset) return;
  }
}

/** Rows load from the end, so whatever took a row back is on the page before that row is. */
export function markTakenBack(transcript) {
  if (!transcript.querySelector("[data-rewinds], [data-undoes]")) return;
  let horizon = Infinity, undone = 0;
  for (const row of [...transcript.querySelectorAll("[data-seq]")].reverse()) {
    const rewound = Number(row.dataset.seq) > horizon;
    row.classList.toggle("rewound", rewound);
    if (rewound) continue;
    if ("rewinds" in row.dataset) {
      horizon = Number(row.dataset.rewinds);
      // Going back to just before a rewind takes that back, and leaves nothing to tell of either.
      const taken = transcript.querySelector(`[data-rewinds][data-seq="${horizon + 1}"]`);
      if (taken) taken.hidden = row.hidden = true;
    }
    if ("undoes" in row.dataset) undone += 1;
    if (!row.matches(".checkpoint")) continue;
    row.classList.toggle("undone", undone > 0);
    undone = Math.max(0, undone - 1);
  }
}
