"""What can be taken back, as the log tells it."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence

from msgspec import Struct, structs

from lowtide.core.changes import FileChange
from lowtide.core.events import FilesChanged, Logged, Rewind, TakenBack, User


class UndoHistory(Struct):
    prompts: list[User] = []  # those that began the turns of the conversation as it stands
    changes: dict[int, FilesChanged] = {}  # those that stand, by their number in the log
    undone: list[TakenBack] = []  # what /redo can take back, the newest last
    last_turn: int = 0  # the number of the newest event of any turn's start

    def since(self, prompt: User) -> list[FilesChanged]:
        return [event for _, event in sorted(self.changes.items()) if event.turn >= prompt.seq]


def history_of(events: Iterable[Logged]) -> UndoHistory:
    history, every_change = UndoHistory(), {}
    # The prompts as they stood from each event on, since a rewind may lead to any of them.
    moments, prompts = [0], [history.prompts]
    for event in events:
        match event:
            case User(steers=False):
                history.prompts, history.last_turn = [*history.prompts, event], event.seq
            case Rewind():
                history.prompts = prompts[bisect_right(moments, event.to) - 1]
            case FilesChanged():
                history.changes[event.seq] = every_change[event.seq] = event
            case TakenBack(redoes=None):
                history.undone.append(event)
                for seq in event.changes:
                    history.changes.pop(seq, None)
            case TakenBack():
                history.undone = [each for each in history.undone if each.seq != event.redoes]
                history.changes.update((seq, every_change[seq]) for seq in event.changes)
        if history.prompts is not prompts[-1]:
            moments.append(event.seq)
            prompts.append(history.prompts)
    return history


def combined(turns: Sequence[FilesChanged]) -> list[FileChange]:
    """Each path from its first version to its last. One that changed in between is disputed."""
    found: dict[str, FileChange] = {}
    for change in (change for turn in turns for change in turn.files):
        if earlier := found.get(change.name):
            disputed = earlier.disputed or change.disputed or earlier.after != change.before
            change = structs.replace(
                change, before=earlier.before, disputed=disputed, added=None, removed=None
            )
        found[change.name] = change
    return [found[name] for name in sorted(found) if found[name].before != found[name].after]
