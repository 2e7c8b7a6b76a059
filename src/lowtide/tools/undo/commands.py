"""`/undo`, `/rewind`, `/redo` and `/diff`."""

import asyncio
import stat
from collections.abc import Iterator, Sequence

from msgspec import Struct

from lowtide.core import hunks
from lowtide.core.changes import FileChange, files_among, named, summary
from lowtide.core.errors import UsageError
from lowtide.core.events import FilesChanged, TakenBack, User
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.core.redactor import Redactor
from lowtide.core.text import one_line
from lowtide.plugins import Choice, Host, Prefill, Question
from lowtide.plugins.commands import Diff
from lowtide.tools import env_files
from lowtide.tools.undo import comparing, restoring
from lowtide.tools.undo.history import combined, history_of
from lowtide.tools.undo.recorder import Recorder
from lowtide.tools.undo.restoring import Restoration

_PARTS = ("both", "files", "conversation")
_CONTESTED = ("keep", "force")
_MOST_NAMED = 30  # paths, where one must act on each
_CANCELLED = Phrase("Nothing was changed.")


class _Wish(Struct):
    """A command's words. What is None has not been said."""

    command: str
    number: int | None = None
    seq: int | None = None  # names the prompt by its event, as a button beside it does
    part: str | None = None
    contested: str | None = None


class Commands:
    def __init__(self, host: Host, recorder: Recorder) -> None:
        self._host, self._recorder = host, recorder
        self._history = history_of(host.session.events())

    async def undo(self, argument: str) -> Text:
        return await self._go_back(self._prompts()[-1], _wish("undo", argument))

    async def rewind(self, argument: str) -> Text | Prefill:
        wish, prompts = _wish("rewind", argument), self._prompts()
        if wish.seq is not None:
            wish.number = next((n for n, p in enumerate(prompts, 1) if p.seq == wish.seq), 0)
        if wish.number is None:
            choices = [self._choice(n, prompt) for n, prompt in enumerate(prompts, 1)]
            question = Question("Go back to before which prompt?", choices[::-1], code="rewind-to")
            if (picked := await self._host.ask(question)) is None:
                lines = (f"{c.value:>3}  {c.label}  {c.detail}".rstrip() for c in choices)
                return joined([*lines, Phrase("/rewind N goes back to before prompt N.")])
            wish.number = int(picked)
            if wish.part is None and self._history.since(prompts[wish.number - 1]):
                if (part := await self._host.ask(_WHICH_PART)) is None:
                    return _CANCELLED
                wish.part = part
        if not 1 <= wish.number <= len(prompts):
            raise UsageError(
                f"The prompts are numbered 1 to {len(prompts)}. /rewind lists them.",
                code="no-such-prompt",
                last=len(prompts),
            )
        prompt, seq = prompts[wish.number - 1], self._host.session.view.seq
        said = await self._go_back(prompt, wish)
        if wish.part == "files" or self._host.session.view.seq == seq:
            return said
        return Prefill(said, self._whole(prompt))

    async def redo(self, argument: str) -> Text:
        wish, history, session = _wish("redo", argument), self._history, self._host.session
        if not history.undone:
            raise UsageError("Nothing has been undone.", code="nothing-to-redo")
        undo = history.undone[-1]
        rewind = undo.rewind if wish.part != "files" else None
        if rewind and history.last_turn > undo.seq:
            raise UsageError(
                "The conversation has gone on since then. `/redo files` brings back the files.",
                code="redo-too-late",
            )
        if (restored := await self._restore(undo.files, wish)) is None:
            return Phrase(
                "{cancelled} Say `/redo keep` or `/redo force` to go on.", cancelled=_CANCELLED
            )
        if rewind:
            self._host.engine.rewind(rewind - 1)
        else:
            self._note_restored(restored, "as they were before their undo")
        session.append(TakenBack(files=restored.files, changes=undo.changes, redoes=undo.seq))
        lines = [Phrase("The conversation is as it was before the undo.")] if rewind else []
        return (
            joined(said)
            if (said := [*lines, *_report(restored)])
            else Phrase("The files are as they were already.")
        )

    async def diff(self, argument: str) -> Text | Diff:
        if argument not in ("", "turn", "session"):
            raise UsageError(
                "Say /diff for the last turn, or /diff session.",
                code="usage",
                usage="/diff [session]",
            )
        prompts = self._history.prompts
        if argument == "session":
            turns = [event for _, event in sorted(self._history.changes.items())]
        else:
            turns = self._history.since(prompts[-1]) if prompts else []
        changes, notes = combined(turns), _not_covered(turns, unwatched=False)
        if not files_among(changes):
            none = (
                Phrase("The session changed no file.")
                if argument == "session"
                else Phrase("The last turn changed no file.")
            )
            return joined([none, *notes])
        found, remarks = await asyncio.to_thread(self._hunks, changes)
        return Diff(
            joined([Phrase("Changed {files}", files=summary(changes)), *remarks, *notes]), found
        )

    def _hunks(self, changes: list[FileChange]) -> tuple[list[hunks.Hunk], list[Text]]:
        """The hunks, and a line on each change that they do not show."""
        found = []
        remarks: list[Text] = []
        for file, both in comparing.texts(changes, self._recorder.shadow):
            own = hunks.between(file.path, *self._masked(file, both)) if both else []
            found += own
            if both:
                file.added, file.removed = hunks.lines_changed(*both)
            if remark := _remark(file, is_text=both is not None, has_hunks=bool(own)):
                remarks.append(joined([file.path, remark], ": "))
        if len(files_among(changes)) > comparing.MOST_COMPARED:
            remarks.append(Phrase("Only the first {most} are shown.", most=comparing.MOST_COMPARED))
        return found, remarks

    def _masked(self, file: FileChange, texts: tuple[str, str]) -> Iterator[str]:
        """The session knows the secrets that a `.env` has, but not those that it had."""
        own = Redactor()
        if env_files.is_env_file(file.path.rpartition("/")[2]):
            for secret in env_files.secrets_of("\n".join(texts)):
                own.add(secret.name, secret.value, after=secret.after)
        return (self._host.session.spills.redactor.text(own.text(text)) for text in texts)

    async def _go_back(self, prompt: User, wish: _Wish) -> Text:
        turns, session = self._history.since(prompt), self._host.session
        quoted = f"“{one_line(prompt.text, 60)}”"
        undone = [] if wish.part == "conversation" else turns
        if wish.part == "files" and not combined(turns):
            return joined(
                [Phrase("No file has changed since {prompt}.", prompt=quoted), *_not_covered(turns)]
            )
        if (restored := await self._restore(combined(undone), wish)) is None:
            return Phrase(
                "{cancelled} Add `keep` or `force` to the command to go on.", cancelled=_CANCELLED
            )
        rewind = None
        lines: list[Text]
        if wish.part == "files":
            lines = [
                Phrase(
                    "The files are back to before {prompt}. The conversation is kept.",
                    prompt=quoted,
                )
            ]
            self._note_restored(restored, f"as they were before the message {quoted}")
        else:
            lines = [Phrase("Back to before {prompt}.", prompt=quoted)]
            rewind = self._host.engine.rewind(prompt.seq - 1).seq
            left = combined(turns) if wish.part == "conversation" else []
            self._note_left(
                [*(f.path for f in files_among(left)), *restored.kept, *restored.failed]
            )
        changes = [turn.seq for turn in undone]
        session.append(TakenBack(files=restored.files, changes=changes, rewind=rewind))
        lines += [*_report(restored), *_not_covered(undone)]
        if restored.kept:
            again = " ".join(map(str, filter(None, [wish.command, wish.number, wish.part])))
            lines.append(Phrase("To restore those too: /redo, then /{again} force", again=again))
        return joined([*lines, Phrase("/redo takes this back.")])

    async def _restore(self, changes: Sequence[FileChange], wish: _Wish) -> Restoration | None:
        """Reverse `changes`. None if the user backs out."""
        disk, contested = self._recorder.disk, wish.contested
        journal = self._host.session.path.with_name("undo-steps")
        planned = await asyncio.to_thread(restoring.plan, changes, disk, journal)
        if planned.contested and contested is None and self._host.questioner:
            paths = named([step.path for step in planned.contested], _MOST_NAMED)
            title = f"Someone else has changed {paths} meanwhile."
            contested = await self._host.ask(Question(title, _KEEP_OR_FORCE, code="undo-contested"))
            if contested not in _CONTESTED:
                return None
            planned = await asyncio.to_thread(restoring.plan, changes, disk, journal)
        # Not in a thread: an interrupt must not part the files from the log's record of them.
        return restoring.carry_out(planned, disk, journal, overwrite=contested == "force")

    def _prompts(self) -> list[User]:
        if not self._history.prompts:
            raise UsageError("There is no turn to take back.", code="nothing-to-undo")
        return self._history.prompts

    def _choice(self, number: int, prompt: User) -> Choice:
        later = [each.seq for each in self._history.prompts[number : number + 1]]
        own = [turn for turn in self._history.since(prompt) if not later or turn.turn < later[0]]
        changes = files_among(combined(own))
        return Choice(
            str(number), one_line(prompt.text, 70), str(summary(changes)) if changes else ""
        )

    def _whole(self, prompt: User) -> str:
        if not prompt.spill:
            return prompt.text
        stored = self._host.session.stored(prompt.spill.path)
        return stored.read(0, stored.size).decode(errors="replace")

    def _note_restored(self, restored: Restoration, how: str) -> None:
        if paths := [file.path for file in files_among(restored.files)]:
            self._host.session.note(
                f"The user has put these files back {how}: {named(paths, _MOST_NAMED)}."
            )

    def _note_left(self, paths: list[str]) -> None:
        if paths:
            self._host.session.note(
                "These files have changed since the last message above, so read them before you "
                f"rely on them: {named(paths, _MOST_NAMED)}."
            )


_WHICH_PART = Question(
    "What should go back?",
    [
        Choice("both", "The files and the conversation"),
        Choice("conversation", "Only the conversation"),
        Choice("files", "Only the files"),
    ],
    code="rewind-part",
)
_KEEP_OR_FORCE = [
    Choice("keep", "Leave those as they are, and restore the rest"),
    Choice("force", "Restore those too", "/redo brings them back"),
    Choice("cancel", "Cancel"),
]


def _wish(command: str, argument: str) -> _Wish:
    wish = _Wish(command)
    parts = ("files",) if command == "redo" else _PARTS
    for word in argument.lower().split():
        if word in parts:
            wish.part = word
        elif word in _CONTESTED:
            wish.contested = word
        elif command == "rewind" and word.isdecimal() and len(word) < 10:
            wish.number = int(word)
        elif command == "rewind" and word[0] == "@" and word[1:].isdecimal() and len(word) < 15:
            wish.seq = int(word[1:])
        else:
            words = ["a prompt's number"] if command == "rewind" else []
            raise UsageError(
                f"/{command} does not know `{one_line(word, 40)}`. "
                f"It takes: {', '.join([*words, *parts, *_CONTESTED])}.",
                code="unknown-name",
                name=one_line(word, 40),
                choices=[*parts, *_CONTESTED],
            )
    return wish


def _report(restored: Restoration) -> list[Text]:
    files = files_among(restored.files)
    lines: list[Text] = []
    if put_back := [file for file in files if file.after]:
        lines.append(Phrase("Restored {files}", files=summary(put_back)))
    if removed := [file for file in files if not file.after]:
        lines.append(Phrase("Removed {files}", files=summary(removed)))
    if restored.kept:
        kept = named(restored.kept, _MOST_NAMED)
        lines.append(
            Phrase("Left as they are, since someone else changed them: {paths}", paths=kept)
        )
    if failed := [f"{path} ({why})" for path, why in restored.failed.items()]:
        lines.append(Phrase("Could not restore {paths}", paths=named(failed, _MOST_NAMED)))
    return lines


def _not_covered(turns: Sequence[FilesChanged], *, unwatched: bool = True) -> list[Text]:
    changed = sorted({path for turn in turns for path in turn.uncovered})
    folders = sorted({path for turn in turns for path in turn.unwatched}.difference(changed))
    lines: list[Text] = []
    if changed:
        lines.append(
            Phrase(
                "Changed, but not covered by snapshots: {paths}", paths=named(changed, _MOST_NAMED)
            )
        )
    if ".git" in changed:
        lines.append(Phrase("Commits and checkouts stand. `git reflog` lists them."))
    if "." in folders:
        lines.append(Phrase("What commands changed is not covered, since there was no snapshot."))
    elif folders and unwatched:
        lines.append(
            Phrase(
                "Not covered, if a command changed anything in them: {paths}", paths=named(folders)
            )
        )
    return lines


def _remark(file: FileChange, *, is_text: bool, has_hunks: bool) -> Text | None:
    before, after = file.before, file.after
    if before and after and before.mode != after.mode:
        return Phrase(
            "mode {before} became {after}",
            before=stat.filemode(before.mode),
            after=stat.filemode(after.mode),
        )
    if not after:
        return Phrase("deleted")
    if not is_text:
        return Phrase("binary or over 2 MB, not shown")
    if not has_hunks:
        return Phrase("line ends or encoding changed") if before else Phrase("new and empty")
    return None
