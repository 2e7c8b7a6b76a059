"""One quiet line for each thing that the harness does, in the same words in every interface."""

from lowtide.core import changes
from lowtide.core.events import Checkpoint, FilesChanged, Result, Rewrite, User
from lowtide.core.live import Live, Notice, Retrying

_STAGES = {
    "micro": "Cleared {} old",
    "prune": "Pruned {} long",
    "squeeze": "To fit the window, cut {} large",
    "media": "Took the images out of {}",
    "policy": "A plugin shortened {}",
}
_FOLDS = {
    "pressure": "Compacted at the trigger",
    "overflow": "Compacted after an overflow",
    "manual": "Compacted",
    "planned": "Folded early, to save cost",
    "edited": "Edited the checkpoint",
    "handoff": "Folded for a fresh start",
}


def narrate(event: Live) -> str | None:
    match event:
        case Result(original=str()):
            return None  # the model has it whole; any spill only keeps bytes that are not UTF-8
        case Result(spill=spill) | User(spill=spill) if spill:
            what = f"a {event.tool} result" if isinstance(event, Result) else "the prompt"
            return (
                f"Spilled {what}: {spill.tokens:,} → {event.tokens:,} tokens; all of it is stored"
            )
        case Rewrite():
            results = "result" if len(event.edits) == 1 else "results"
            done = _STAGES[event.stage].format(len(event.edits))
            return f"{done} {results}: {event.freed:,} tokens freed"
        case Checkpoint():
            after = max(0, event.before - event.freed)
            bare = ", with no new summary" if event.method == "ledger" else ""
            return f"{_FOLDS[event.reason]}: {event.before:,} → {after:,} tokens{bare}"
        case FilesChanged() if changes.files_among(event.files) or event.uncovered:
            return _changed(event)
        case Retrying():
            return f"{event.error.rstrip('.')}. Trying again in {event.seconds:.0f} s"
        case Notice():
            return event.text
    return None


def _changed(event: FilesChanged) -> str:
    uncovered = f"{changes.named(event.uncovered)}, which /undo does not cover"
    if not changes.files_among(event.files):
        return f"Changed {uncovered}"
    also = f"; also {uncovered}" if event.uncovered else ""
    return f"Changed {changes.summary(event.files)}{also}"
