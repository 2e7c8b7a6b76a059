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
