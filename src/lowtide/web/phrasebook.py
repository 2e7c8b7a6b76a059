"""The page's phrases, in the reader's language."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from lowtide.agent import narration
from lowtide.config.errors import SettingsError
from lowtide.core.errors import LowtideError, ModelError
from lowtide.core.events import Checkpoint, Result, Rewrite, TurnEnd, User
from lowtide.core.live import Live, Notice, Retrying
from lowtide.core.phrase import Phrase, Text
from lowtide.insight.phrases import LANGUAGES, Phrasebook
from lowtide.plugins.permissions import Approval

_HERE = Path(__file__).parent
_BOUNDS = ("above", "at_least", "below", "at_most")


class PagePhrasebook(Phrasebook):
    """The entries of the files in phrases/, and then those of stats."""

    def __call__(self, key: str, /, **values: object) -> str:
        if key not in entries():
            return super().__call__(key, **values)
        return self.vformat(entries()[key][LANGUAGES.index(self.language)], (), values)

    def __contains__(self, key: str) -> bool:
        return key in entries() or super().__contains__(key)

    def described(self, key: str, english: str) -> str:
        """What a command, a row or a setting says of itself."""
        return chinese("descriptions").get(key, english) if self.language == "zh" else english

    def answer(self, text: Text) -> str:
        """A command's output."""
        if self.language == "zh" and isinstance(text, Phrase):
            return text.translated(chinese("answers") | chinese("descriptions"))
        return str(text)

    def asked(self, key: str, english: str) -> str:
        """A command's question, by its code, or one of its choices, by `code/value`."""
        if self.language == "zh" and key in chinese("questions"):
            return chinese("questions")[key].format(english=english)
        return english

    def error(self, error: Exception) -> str:
        """In Chinese it is worded from its code, or else its kind introduces the English."""
        if self.language == "en":
            return str(error)
        if isinstance(error, SettingsError):
            return f"{error.place}：{self.problem(error)}"
        if isinstance(error, ModelError):  # the provider's own words are in it
            return f"{self._coded(error, str(error))}。\n{error}"
        return self._coded(error, str(error))

    def problem(self, error: SettingsError) -> str:
        """What is wrong with a setting, to stand at its field."""
        if self.language == "en":
            return error.problem[:1].upper() + error.problem[1:]
        table, values = chinese("errors"), error.values
        if error.code == "expected":
            bounds = [
                table[f"bound-{name}"].format(values[name]) for name in _BOUNDS if name in values
            ]
            limits = f"（{'，'.join(bounds)}）" if bounds else ""
            return self.vformat(
                table[f"expected-{values['kind']}"], (), values | {"limits": limits}
            )
        if error.code == "unknown-name" and values["nearest"]:
            return self.vformat(table["misspelt-name"], (), values)
        return self._coded(error, error.problem)

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec == "list":
            return "、".join(value)
        return (
            format(value, "g") if format_spec == "g" else super().format_field(value, format_spec)
        )

    def narrate(self, event: Live) -> str:
        """The line that every interface gives to this event."""
        english = narration.narrate(event) or ""
        if self.language == "en" or not english:
            return english
        match event:
            case Result(spill=spill) | User(spill=spill) if spill:
                return self._chinese("spill", before=spill.tokens, after=event.tokens)
            case Rewrite():
                return self._chinese(f"stage-{event.stage}", n=len(event.edits), freed=event.freed)
            case Checkpoint():
                after = max(0, event.before - event.freed)
                line = self._chinese(f"fold-{event.reason}", before=event.before, after=after)
                return line + self._chinese("no-summary") if event.method == "ledger" else line
            case Retrying():
                cause = chinese("errors").get(event.fault or "", event.error)
                return self._chinese("retrying", cause=cause, seconds=event.seconds)
            case Notice() if event.code in chinese("notices"):
                return self.vformat(chinese("notices")[event.code], (), event.values)
            case Notice(warning=True):
                return self._chinese("warning", english=english)
        return english

    def ending(self, end: TurnEnd) -> str:
        """Why a turn ended with its work undone."""
        if self.language == "zh" and end.cause in chinese("errors"):
            return chinese("errors")[end.cause]
        if end.error:
            return self.error(LowtideError(end.error))
        return self(f"cause-{end.cause}" if f"cause-{end.cause}" in self else "interrupted")

    def approval(self, approval: Approval) -> str:
        """Why it is asked, and what a lasting yes would cover."""
        reason, scope, always = approval.reason, approval.scope, approval.always
        if self.language == "zh" and f"reason-{approval.cause}" in chinese("narration"):
            values = {"subject": approval.subject, "tool": approval.tool}
            reason = self._chinese(f"reason-{approval.cause}", **values)
            key = (
                "scope-tool"
                if approval.cause == "read-only" and approval.subject
                else f"scope-{approval.cause}"
            )
            scope = self._chinese(key, **values)
            if always and f"always-{approval.cause}" in chinese("narration"):
                always = self._chinese(f"always-{approval.cause}", **values)
        said = self("ask-why", reason=reason, scope=scope)
        return said + self("ask-always", scope=always) if always else said

    def _coded(self, error: Exception, english: str) -> str:
        table, values = chinese("errors"), {"english": english}
        if isinstance(error, LowtideError) and error.code in table:
            return self.vformat(table[error.code], (), values | error.values)
        kind = next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in table)
        return self.vformat(table[kind], (), values)

    def _chinese(self, key: str, /, **values: object) -> str:
        return self.vformat(chinese("narration")[key], (), values)


@cache
def entries() -> dict[str, list[str]]:
    files = (_HERE / "phrases").glob("*.toml")
    return {key: pair for file in files for key, pair in _read(file).items()}


@cache
def chinese(name: str) -> dict[str, str]:
    """A table for text whose English stands in the code below the page."""
    return _read(_HERE / "chinese" / f"{name}.toml")


def _read(file: Path) -> dict[str, Any]:
    return tomllib.loads(file.read_text(encoding="utf-8"))
