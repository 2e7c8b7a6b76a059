"""A row's settings as a form, and what a form submits as changes to rows."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from lowtide.config.builtin import BUILTINS
from lowtide.config.edit import RowChange
from lowtide.config.errors import Place
from lowtide.config.rows import Row, row_type
from lowtide.config.settings import Settings, settings_file
from lowtide.core.errors import UsageError
from lowtide.web.fields import Field, fields_of, with_texts

SWITCH = ""  # the key of the field that turns a row on


class Form(Struct):
    row: Row
    fields: list[Field]


class Submitted(Struct):
    """Only the fields that were changed, so that a page left open undoes nobody's edits.

    Each is named `owner/key`, where the owner is a row or a model.
    """

    fields: dict[str, str]

    def by_owner(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {}
        for name, text in self.fields.items():
            owner, _, key = name.rpartition("/")
            found.setdefault(owner, {})[key] = text
        return found


def target(settings: Settings) -> Path:
    """The file that changes are saved to."""
    return settings_file(settings.home, settings.profile)


def form(settings: Settings, row_id: str, keys: Collection[str] | None = None) -> Form:
    if (row := settings.rows.get(row_id)) is None:
        try:
            kind = row_type(row_id, settings.home) if row_id in BUILTINS else None
        except ImportError as error:
            raise UsageError(
                f"The row `{row_id}` cannot be loaded: {error}.", code="row-unloadable", row=row_id
            ) from None
        if kind is None:
            raise UsageError(f"There is no row `{row_id}`. Reload the page.", code="stale-page")
        row = Row(row_id, kind, kind.settings(), enabled=False)
    fields = fields_of(row.type.settings, row.written, settings.secrets)
    return Form(row, [field for field in fields if keys is None or field.key in keys])


def changes(settings: Settings, submitted: Submitted) -> dict[str, RowChange]:
    """A row's `config` replaces the earlier one whole, so it repeats what was not changed."""
    found: dict[str, RowChange] = {}
    for row_id, texts in submitted.by_owner().items():
        shown, change = form(settings, row_id), RowChange()
        if SWITCH in texts:
            change.disabled = texts.pop(SWITCH) != "on"
        elif row_id not in settings.rows:  # merely naming it would turn it on
            change.disabled = True
        if texts:
            place = Place(target(settings).name, row=row_id)
            change.config = with_texts(shown.row.written, shown.fields, texts, place)
        found[row_id] = change
    return found
