"""The base of every typed block of settings."""

from msgspec import Struct


class Section(Struct, rename="camel", forbid_unknown_fields=True):
    """Fields are snake_case in Python and camelCase in files. An unknown key is an error."""
