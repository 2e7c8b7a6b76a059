"""What the agent adds to a fold: its plugins, and a look at the workspace."""

from collections.abc import Callable
from contextlib import suppress

from lowtide.context.compaction.hooks import Disk, FoldHooks
from lowtide.context.extension import Fold
from lowtide.core.encoding import decode
from lowtide.core.errors import StorageError, ToolError
from lowtide.core.events import Checkpoint
from lowtide.plugins import Host
from lowtide.tools import files
from lowtide.tools.access import Access

_LARGEST_FILE = 2_000_000  # bytes


class AgentFoldHooks(FoldHooks):
    def __init__(self, host: Host) -> None:
        self._host, self.policies = host, host.policies

    async def before_fold(self, fold: Fold) -> None:
        await self._host.fire("before_compaction", fold)

    def summary_ended(self, collect: Callable[[], None]) -> None:
        with suppress(StorageError):  # on a full disk, the next step says so
            collect()

    async def disk(self) -> Disk:
        changed_files = self._host.changed_files
        return Disk(read=self._read, changed=await changed_files() if changed_files else None)

    async def after_fold(self, checkpoint: Checkpoint) -> None:
        await self._host.fire("after_compaction", checkpoint)

    def _read(self, path: str) -> str | None:
        """Only text that the model has seen is looked up, and the log masks secrets in it."""
        access = Access(self._host)
        with suppress(OSError, ValueError, ToolError):
            real = access.resolve(path)
            size = files.size_of(real, path)
            if size is not None and size <= _LARGEST_FILE and not access.hides(real):
                with files.open_real(real) as file:
                    return decode(file.read()).replace("\r\n", "\n")
        return None
