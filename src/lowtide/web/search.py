"""The list of sessions, narrowed by a search and given out a piece at a time."""

import time
from contextlib import suppress
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from lowtide.context import recall
from lowtide.context.view import View
from lowtide.core.errors import LowtideError
from lowtide.store.sessions import Listing, Sessions

_PAGE = 30
_PATIENCE = 1.0  # seconds of searching, before the page is shown how far it has got


class SessionQuery(Struct):
    q: str = ""
    skip: Annotated[int, Meta(ge=0, lt=1 << 30)] = 0
    found: Annotated[int, Meta(ge=0, lt=_PAGE)] = 0  # by the earlier pieces of this page


class FoundSession(Struct):
    listing: Listing
    view: View | None = None  # None if the log is damaged
    excerpt: str = ""


class Batch(Struct):
    """`rest` goes on where this stopped: on the same page, unless that is `full`."""

    matches: list[FoundSession]
    rest: SessionQuery | None = None
    full: bool = False


def find(sessions: Sessions, search: SessionQuery) -> Batch:
    matches: list[FoundSession] = []
    deadline = None
    for passed, listing in enumerate(islice(sessions.listings(), search.skip, None), search.skip):
        found = search.found + len(matches)
        if found == _PAGE:
            return Batch(matches, SessionQuery(search.q, skip=passed), full=True)
        if deadline and time.monotonic() >= deadline:
            return Batch(matches, SessionQuery(search.q, skip=passed, found=found))
        deadline = deadline or time.monotonic() + _PATIENCE
        if not listing.subagent and (match := _match(sessions, listing, search.q.strip())):
            matches.append(match)
    return Batch(matches)


def _match(sessions: Sessions, listing: Listing, wanted: str) -> FoundSession | None:
    match = FoundSession(listing)
    named = wanted.casefold() in f"{listing.title} {listing.id} {listing.cwd}".casefold()
    with suppress(LowtideError, OSError):
        session = sessions.open(listing.id, writable=False)
        match.view = session.view
        if not named and (hits := recall.search(session, wanted)):
            match.excerpt = hits[0].text
    blank = match.view is not None and not (match.view.items or match.view.queue)
    return match if (named or match.excerpt) and not blank else None
