"""The settings of rows that are not part of the context engine and are not plugins."""

from typing import Annotated

from msgspec import Meta

from lowtide.core.section import Section


class SpillLocal(Section):
    """Where spilled results are stored, and for how long before they are compressed."""

    root: Annotated[
        str | None, Meta(description="Relative to the working directory. Default: `HOME/spill`.")
    ] = None
    cleanup_period_days: Annotated[
        float, Meta(ge=0, description="Older files are compressed into their session. 0: never.")
    ] = 30
    max_result_bytes: Annotated[
        int, Meta(gt=0, description="A command that writes more is stopped.")
    ] = 1 << 30
    max_session_bytes: Annotated[
        int, Meta(gt=0, description="The most that one session may store.")
    ] = 16 << 30


class StatsView(Section):
    """The `/stats` command and the web UI's stats tab."""


class TerminalView(Section):
    """How the terminal calls you back, when a question waits or a long turn ends."""

    notify: Annotated[
        bool, Meta(description="Ring the bell, and notify the desktop if the terminal can.")
    ] = True
    long_turn_seconds: Annotated[
        float, Meta(ge=0, description="A turn is long if it ends this long after your last key.")
    ] = 15
