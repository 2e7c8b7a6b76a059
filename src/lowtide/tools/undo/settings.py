"""The settings of the row `undo`."""

from typing import Annotated

from msgspec import Meta

from lowtide.plugins import Section


class Settings(Section):
    max_file_bytes: Annotated[int, Meta(gt=0, description="A larger file is not covered.")] = (
        32 << 20
    )
    max_files: Annotated[
        int, Meta(gt=0, description="In a workspace with more, commands' changes are not covered.")
    ] = 250_000
    max_bytes: Annotated[int, Meta(gt=0, description="The same, for their size in all.")] = 2 << 30
