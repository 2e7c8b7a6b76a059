"""Reading a span of history into a ledger, so that no summariser can lose its facts."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import structs

from lowtide.context import words
from lowtide.context.names import Weights, names_in
from lowtide.context.working_set import WorkingSet
from lowtide.core import calls, tokens
from lowtide.core.events import Checkpoint, FileUse, Item, Ledger, Reply, Result, User
from lowtide.core.text import one_line

_WRITES = {"content", "new_string", "new_str", "newText", "edits", "file_text"}
_FILES, _NAMES_A_FILE, _FAILURES, _SPILLS = 200, 6, 4, 100


class Reader:
    """The span's facts on top of the earlier ledger's, before any budget is applied."""

    def __init__(self, span: Sequence[Item]) -> None:
        earlier = span[0].ledger if isinstance(span[0], Checkpoint) else Ledger()
        said = [*earlier.words, *(words.quoted(item) for item in span if isinstance(item, User))]
        self._earlier = earlier
        files = {
            path: structs.replace(use, rereads=use.rereads // 2)  # the need fades
            for path, use in earlier.files.items()
        }
        self._ledger = Ledger(said, earlier.left_out, files)
        self._ledger.failures, self._ledger.spills = dict(earlier.failures), list(earlier.spills)
        self._ledger.last_said = earlier.last_said
        self._weights = Weights(earlier.names)
        self.working_set = WorkingSet(earlier, "\n".join(quote.text for quote in said))
        self._shown_by: dict[str, str] = {}  # name -> the file that last showed it
        self._step = 0
        self._read(span)

    def ledger(self, remembered: int) -> Ledger:
        """`remembered` bounds the names and lines that are tracked, most of which are not shown."""
        ledger = self._ledger
        return structs.replace(
            ledger,
            files=dict([*ledger.files.items()][-_FILES:]),
            names=self._weights.heaviest(remembered),
            failures=dict([*ledger.failures.items()][-_FAILURES:]),
            spills=ledger.spills[-_SPILLS:],
            written=[*self.working_set.written][-remembered:],
            revisions=round(self.working_set.revisions, 2),
        )

    def _read(self, span: Sequence[Item]) -> None:
        asked: dict[str, dict[str, Any]] = {}
        for item in span:
            if isinstance(item, User | Result) and item.spill:
                self._ledger.spills.append(f"id={item.seq} {item.spill.path}")
            if isinstance(item, User):
                self._weights.used(names_in(item.text))
            elif isinstance(item, Reply):
                asked = {call.id: calls.arguments(call) for call in item.calls}
                self._step = item.seq
                self._weights.step()
                self._used(names_in("\n".join([item.text, *_texts([*asked.values()])])))
                if item.text.strip():
                    self._ledger.last_said = tokens.tail(item.text.strip(), 300)
            elif isinstance(item, Result):
                self._result(asked.get(item.call, {}), item)

    def _used(self, names: list[str]) -> None:
        self._weights.used(names)
        for name in names:
            if path := self._shown_by.pop(name, None):
                self._name_in_file(path, [name])

    def _name_in_file(self, path: str, names: list[str]) -> None:
        use = self._ledger.files[path]
        code_names = (name for name in names if "/" not in name)
        use.names = [*dict.fromkeys([*code_names, *use.names])][:_NAMES_A_FILE]

    def _result(self, given: dict[str, Any], result: Result) -> None:
        self._weights.seen(shown := names_in(result.text))
        command, path = given.get("command"), calls.path_in(given)
        if path and "pattern" not in given:
            if not result.error:
                self._file(path, given, result)
                self._shown_by.update(dict.fromkeys(shown, path))
        elif isinstance(command, str):
            self._ledger.failures.pop(key := one_line(command, 160), None)
            if result.error:
                self._ledger.failures[key] = (
                    f"{one_line(result.text[-200:], 200)} (id={result.seq})"
                )
            else:
                self.working_set.ran(command, result)

    def _file(self, path: str, given: dict[str, Any], result: Result) -> None:
        use = self._ledger.files[path] = self._ledger.files.pop(path, FileUse())
        if written := [value for key, value in given.items() if key in _WRITES]:
            use.changed = True
            self._name_in_file(path, names_in("\n".join(_texts(written))[:4000]))
            self.working_set.changed(path, given, self._step)
        else:
            use.rereads += path in self._earlier.files
            self.working_set.read(path, result)


def _texts(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        if isinstance(value := pending.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
