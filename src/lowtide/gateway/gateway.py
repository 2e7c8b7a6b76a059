"""What is done with each request. Whatever goes wrong in here, the request goes on unchanged."""

import asyncio
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from lowtide.config.document import MALFORMED
from lowtide.config.settings import Settings
from lowtide.core.errors import LowtideError, StorageError, UsageError
from lowtide.core.events import Logged
from lowtide.core.redactor import Redactor
from lowtide.core.text import one_line
from lowtide.gateway.asked import Asked, Reading, UnknownModel
from lowtide.gateway.clients import Headers, credentials
from lowtide.gateway.conversation import Conversation, Shaped
from lowtide.gateway.driver import Driver, Shared
from lowtide.gateway.exchange import Exchange, Understood
from lowtide.gateway.formats import Format
from lowtide.gateway.metrics import Cause, Metrics
from lowtide.gateway.shared_log import SharedLog
from lowtide.gateway.stores.base import Store
from lowtide.gateway.upstream import BodyTooLarge, Outgoing, Upstream

# Past either, the conversations that have been idle longest leave memory, until their next request.
_MOST_HELD, _MOST_BYTES_HELD = 1_000, 80 << 20  # a log takes about three times its size
_MOST_SUMMARIES = 32
_MOST_NOTICES = 100
_SWEEP = 3600.0  # seconds
_ONLY_OBSERVED = {
    "subscription": "A client has logged in to a subscription, where lowtide makes no request of "
    "its own. Its requests go through unchanged and are only observed. An API key lifts this.",
    "safeguards": "A client's requests carry a safety check that the server makes on the history, "
    "so they go through unchanged and are only observed. In Claude Code that is auto mode: choose "
    "another permission mode.",
}


class Gateway:
    """`bases` maps the start of a path to its upstream, where "" matches any.

    `tell` gets what the user should know, each thing once. `logged` gets the name of a
    conversation whenever it is written to. `cwd` is the folder of the one client that it serves,
    if it lives no longer than that client.
    """

    def __init__(
        self,
        settings: Settings,
        store: Store,
        bases: Mapping[str, str],
        *,
        tell: Callable[[str], None],
        logged: Callable[[str], None] = lambda _: None,
        observe: bool = False,
        cwd: str = "",
    ) -> None:
        self.store, self.bases, self._cwd = store, bases, cwd
        self.upstream, self.metrics = Upstream(bases.values()), Metrics()
        self._read = Reading(settings, observe=observe)
        self._tell, self._logged, self._told = tell, logged, set[str]()
        self._conversations: dict[str, Conversation] = {}  # the latest used is last
        self._shared = Shared(
            self.upstream, workspace=cwd, guarded=self._bookkeeping, is_crowded=self._is_crowded
        )
        self.metrics.held.set_function(self._conversations.__len__)

    async def begin(self, format: Format | None, outgoing: Outgoing, headers: Headers) -> Exchange:
        """Raises nothing but `BodyTooLarge`."""
        if format is None:
            self.metrics.request("passed")
            return Exchange(outgoing)
        asked, shaped, name = None, None, ""
        redactor = Redactor(credentials(headers, outgoing.url))
        with self.metrics.delay.time(), self._failing_open(redactor):
            asked = await self._understood(format, outgoing, headers)
            name, shaped = await self._shape(asked)
        if asked is None or shaped is None:
            self.metrics.request("failed_open")
        elif observed := asked.terms.observed:
            self.metrics.request("observed")
            self._notice(_ONLY_OBSERVED.get(observed))
        else:
            self.metrics.request("unchanged" if shaped.outgoing is asked.outgoing else "rewritten")
        if asked is None:
            return Exchange(outgoing)
        return Understood(
            asked,
            shaped,
            conversation=partial(self._conversation, name),
            guarded=partial(self._bookkeeping, redactor),
            refused=partial(self._failed, "rewrite_refused", redactor),
        )

    async def expire(self, days: float) -> None:
        """Keep deleting the conversations that have been idle for this long."""
        while True:
            with suppress(StorageError, OSError):  # a store that is down is told of elsewhere
                await self.store.expire(time.time() - days * 86_400)
            await asyncio.sleep(_SWEEP)

    async def aclose(self) -> None:
        await asyncio.gather(*(each.driver.aclose() for each in self._conversations.values()))
        await self.upstream.aclose()
        await self.store.aclose()

    async def _understood(self, format: Format, outgoing: Outgoing, headers: Headers) -> Asked:
        # The usage is read from the bytes that are relayed, so they should not be compressed.
        outgoing = outgoing.with_header(b"accept-encoding", b"identity")
        try:
            return await self._read(format, outgoing, headers)
        except MALFORMED as error:
            raise UsageError(str(error)) from error

    async def _shape(self, asked: Asked) -> tuple[str, Shaped]:
        self._make_room()
        name = asked.name
        parent = asked.parent if not self._conversation(name).log.size else None
        if parent and (events := await self._conversation(parent).bequest(asked)):
            await self._conversation(name).inherit(events, asked.terms)
        while isinstance(found := await self._conversation(name).shape(asked), str):
            name = found
        return name, found

    def _conversation(self, name: str) -> Conversation:
        held = self._conversations
        if (conversation := held.pop(name, None)) is None:
            log = SharedLog(name, self.store, partial(self._written, name))
            conversation = Conversation(log, Driver(log, self._shared), self._cwd)
        held[name] = conversation
        return conversation

    def _make_room(self) -> None:
        held = self._conversations
        size = sum(each.size for each in held.values())
        while len(held) >= _MOST_HELD or size > _MOST_BYTES_HELD:
            if (name := next((name for name, each in held.items() if each.is_idle), None)) is None:
                return
            size -= held[name].size
            held.pop(name).driver.drop()

    def _is_crowded(self) -> bool:
        busy = [each for each in self._conversations.values() if each.driver.is_summarising]
        return len(busy) >= _MOST_SUMMARIES

    def _written(self, name: str, event: Logged) -> None:
        self.metrics.logged(event)
        self._logged(name)

    @contextmanager
    def _failing_open(self, redactor: Redactor) -> Iterator[None]:
        try:
            yield
        except BodyTooLarge:
            raise
        except UnknownModel as error:
            self._failed("unknown_model", redactor, error)
        except (StorageError, OSError) as error:
            self._failed("store", redactor, error)
        except UsageError as error:
            self._failed("not_understood", redactor, error)
        except Exception as error:  # a fault of ours must not be the client's
            self._failed("engine", redactor, error)

    @contextmanager
    def _bookkeeping(self, redactor: Redactor) -> Iterator[None]:
        """Around work that no request hangs on, such as logging a reply."""
        try:
            yield
        except Exception as error:
            self.metrics.unlogged.inc()
            self._notice(f"Something could not be logged: {_said(error, redactor)}.")

    def _failed(self, cause: Cause, redactor: Redactor, error: Exception) -> None:
        self.metrics.failed_open(cause)
        said = _said(error, redactor)
        why = {
            "unknown_model": f"the window of the model `{said}` is not known. List it in the "
            "settings, with its contextWindow",
            "store": f"the store failed: {said}",
            "not_understood": f"it was not understood: {said}",
            "engine": f"the engine failed: {said}",
            "rewrite_refused": f"its shorter form was refused: {said}",
        }
        self._notice(f"A request went through unchanged, because {why[cause]}.")

    def _notice(self, text: str | None) -> None:
        if text and text not in self._told and len(self._told) < _MOST_NOTICES:
            self._told.add(text)
            self._tell(text)


def _said(error: Exception, redactor: Redactor) -> str:
    plain = isinstance(error, LowtideError | UnknownModel | OSError)
    return one_line(redactor.text(str(error) if plain else repr(error)), 300).rstrip(".")
