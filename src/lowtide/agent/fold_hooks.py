"""What the agent adds to a fold: its plugins, and a look at the workspace."""

from collections.abc import Callable
from contextlib import suppress

from lowtide.context.compaction.commit import Disk
from lowtide.context.extension import Fold
from lowtide.context.hooks import Hooks
from lowtide.core.encoding import decode
from lowtide.core.errors import StorageError
from lowtide.core.events import Checkpoint
from lowtide.plugins import Host

_LARGEST_FILE = 2_000_000  # bytes


class FoldHooks(Hooks):
    def __init__(self, host: Host) -> None:
        self._host, self.policies = host, host.policies

    async def before_fold(self, fold: Fold) -> None:
        await self._host.fire("before_compaction", fold)

    def summary_ended(self, collect: Callable[[], None]) -> None:
        with suppress(StorageError):  # on a full disk, the next step says so
            collect()

    async def disk(self) -> Disk:
        return Disk(read=self._read, changed=None)

    async def after_fold(self, checkpoint: Checkpoint) -> None:
        await self._host.fire("after_compaction", checkpoint)

    def _read(self, path: str) -> str | None:
        """Only text that the model has seen is looked up, and the log masks secrets in it."""
        file = self._host.workspace / path
        with suppress(OSError, ValueError):
            if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                return decode(file.read_bytes()).replace("\r\n", "\n")
        return None
