"""From the bytes of a 200 to a reply, whether the server streamed or not."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lowtide.config.document import MALFORMED
from lowtide.core.errors import ModelError
from lowtide.core.events import Reply
from lowtide.core.text import clean
from lowtide.models.faults import refusal, reported
from lowtide.models.partial import PartialReply
from lowtide.models.wire import MAX_EVENT_BYTES, EventSplitter, decode


class Reader:
    def __init__(self, draft: PartialReply) -> None:
        self.draft = draft
        self._events = EventSplitter()
        self._opening = b""  # gateways get the content type wrong, so the first byte decides
        self._whole = bytearray()

    def feed(self, chunk: bytes) -> None:
        self._opening = self._opening or chunk.lstrip()[:1]
        if self._opening == b"<":
            raise ModelError("it answered with a web page", "bad_request", status=200)
        with _understood():
            if self._opening in (b"{", b"["):
                self._whole += chunk
                if len(self._whole) > MAX_EVENT_BYTES:
                    raise ValueError(f"it is over {MAX_EVENT_BYTES >> 20} MiB")
                return
            for failed, data in self._events.feed(chunk):
                if self.draft.closed or data.startswith(b"[DONE]"):
                    self.draft.closed = True
                elif failed:
                    raise refusal(None, data, {})
                else:
                    self.draft.take(_unless_error(decode(data)))

    def reply(self) -> Reply:
        """The reply, once there is nothing more to read."""
        with _understood():
            if self._whole:
                self.draft.take_whole(_unless_error(decode(bytes(self._whole))))
        if self.draft.finish is None:
            try:
                self.feed(b"\n\n")  # some servers leave out the last blank line
            except ModelError as error:
                if not isinstance(error.__cause__, ValueError):  # else the event was cut short
                    raise
        if self.draft.finish is None:
            raise ModelError("the stream ended before the reply did", "network")
        with _understood():
            return self.draft.reply()


def _unless_error(event: Any) -> Any:
    if isinstance(event, list) or event.get("error"):
        raise reported(event)
    if "error" in (event.get("type"), event.get("object")):
        raise reported(event)
    return event


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except MALFORMED as error:
        raise ModelError(
            f"its answer is malformed ({type(error).__name__}: {clean(str(error))})", "server"
        ) from error
