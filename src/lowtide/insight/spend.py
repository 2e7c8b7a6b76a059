"""What all sessions cost over a period, by day, project, model and harness."""

import math
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from msgspec import Struct, field

from lowtide.config.settings import Settings
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Attempt, Header, Reply, Route
from lowtide.core.prices import Usage
from lowtide.core.text import clean
from lowtide.insight.importers import Log
from lowtide.insight.report import GATEWAY, Figures, plus
from lowtide.insight.stats import Stats

GROUPS = ("days", "projects", "models", "harnesses", "sessions")
_UNITS = {"h": 3_600, "d": 86_400, "w": 604_800}


class Sum(Figures):
    name: str = ""
    requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    expiry_cost: float | None = None  # of misses after a pause, beyond the price of a hit
    unpriced_requests: int = 0
    title: str | None = None  # of a session, whose `name` is its log's path


class Spend(Figures):
    """Days are in order of time, and the rest in order of cost."""

    since: float
    totals: Sum = field(default_factory=Sum)
    renewal_cost: float | None = None
    saved: float | None = None  # by the gateway, net
    would_save: float | None = None  # on the sessions that ran without lowtide: an estimate
    replayed_cost: float | None = None  # what those sessions cost
    days: list[Sum] = []
    projects: list[Sum] = []
    models: list[Sum] = []
    harnesses: list[Sum] = []
    sessions: list[Sum] = []
    undercounted_steps: int = 0
    unread: list[str] = []  # why each log could not be read


class _Request(Struct, gc=False):
    time: float
    model: str
    usage: Usage
    cost: float | None
    expiry_cost: float | None = None
    renewal: bool = False


class _Account(Struct):
    """All that one log paid for."""

    header: Header
    title: str
    requests: list[_Request]
    cost: float | None
    saved: float | None
    undercounted_steps: int


def start_of(period: str, now: float) -> float:
    """The moment that `30d`, `12h`, `2w` or a date such as `2026-05-01` names."""
    period = period.strip()
    if found := re.fullmatch(r"([0-9]{1,6}) ?([hdw])", period.lower()):
        return max(0.0, now - int(found[1]) * _UNITS[found[2]])
    try:
        return max(0.0, datetime.fromisoformat(period).timestamp())
    except (ValueError, OverflowError):
        problem = f"{period[:40]!r} is no period. Write 30d, 12h, 2w or a date such as 2026-05-01."
        raise UsageError(problem, code="bad-period", period=period[:40]) from None


def spend_since(
    since: float,
    paths: Iterable[Path],
    settings: Settings | None = None,
    assumed: Route | None = None,
) -> Spend:
    """Only with `settings` are sessions replayed. List the gateway's logs before its clients'."""
    spend, counted = Spend(since), _Counted()
    groups: dict[str, dict[str, Sum]] = {group: {} for group in GROUPS}
    for path in paths:
        try:
            account = _account(path, assumed)
            requests = [request for request in counted.fresh(account) if request.time >= since]
            _add_savings(spend, account, requests, Log(path, assumed), settings)
        except LowtideError as error:
            spend.unread.append(clean(str(error)))
            continue
        if requests:
            spend.undercounted_steps += account.undercounted_steps
        session = clean(str(path))
        for request in requests:
            day = time.strftime("%Y-%m-%d", time.localtime(request.time))
            names = (day, account.header.cwd, request.model, account.header.harness, session)
            _add(spend.totals, request)
            for sums, name in zip(groups.values(), names, strict=True):
                _add(sums.get(name) or sums.setdefault(name, Sum(name)), request)
            groups["sessions"][session].title = account.title
            if request.renewal:
                spend.renewal_cost = plus(spend.renewal_cost, request.cost)
    for group, sums in groups.items():
        ranked = sorted(sums.values(), key=lambda each: (-(each.cost or 0), -each.input_tokens))
        setattr(spend, group, ranked)
    spend.days.sort(key=lambda day: day.name)
    return spend


class _Counted:
    """A fork copies its parent's requests, and a client logs those that the gateway logs too."""

    def __init__(self) -> None:
        self._copied: set[tuple[float, int, int]] = set()
        self._relayed: Counter[tuple[str, int, int]] = Counter()

    def fresh(self, account: _Account) -> Iterator[_Request]:
        harness, own = account.header.harness, set()
        if account.header.subagent and harness == "lowtide":
            return  # its parent has booked it all
        for request in account.requests:
            usage = request.usage
            exact = (request.time, usage.input, usage.output)
            alike = (harness.removeprefix(GATEWAY), usage.input, usage.cache_read or 0)
            own.add(exact)
            if exact in self._copied:
                continue
            if harness.startswith(GATEWAY):
                self._relayed[alike] += 1
            elif self._relayed[alike]:
                self._relayed[alike] -= 1
                continue
            yield request
        self._copied |= own


def _add(total: Sum, request: _Request) -> None:
    total.requests += 1
    total.input_tokens += request.usage.input
    total.cache_read_tokens += request.usage.cache_read or 0
    total.output_tokens += request.usage.output
    total.cost = plus(total.cost, request.cost)
    total.expiry_cost = plus(total.expiry_cost, request.expiry_cost)
    if request.cost is None:
        total.unpriced_requests += 1


def _add_savings(
    spend: Spend, account: _Account, requests: list[_Request], log: Log, settings: Settings | None
) -> None:
    """A session's saving is shared out by cost, where only a part of it is in the period."""
    cost = math.fsum(request.cost or 0 for request in requests)
    if not (cost and account.cost) or account.header.harness == "lowtide":
        return
    if account.saved is not None:
        spend.saved = plus(spend.saved, account.saved * cost / account.cost)
    elif settings:
        from lowtide.insight.replay import Recording
        from lowtide.insight.savings import would_save

        if (saving := would_save(Recording(log.events()), settings)) is not None:
            spend.would_save = plus(spend.would_save, saving * cost / account.cost)
            spend.replayed_cost = plus(spend.replayed_cost, cost)


def _account(path: Path, assumed: Route | None) -> _Account:
    try:
        modified = path.stat().st_mtime
    except OSError:
        modified = 0.0  # reading it will say why
    return _read(Log(path, assumed), modified) if assumed else _remembered(path, modified)


@lru_cache(2_000)
def _remembered(path: Path, modified: float) -> _Account:
    return _read(Log(path), modified)


def _read(log: Log, modified: float) -> _Account:
    stats, header, requests = Stats(), Header(0, "", ""), []
    for event in log.events():
        stats.add(event)
        if isinstance(event, Header):
            header = event
        elif isinstance(event, Reply | Attempt) and (event.usage or event.cost):
            usage = event.usage or Usage(0, 0)  # a summary that was given up has only a cost
            request = _Request(event.time or modified, event.model, usage, event.cost)
            if isinstance(event, Attempt):
                request.renewal = event.purpose == "keep-warm"
            elif (miss := stats.latest.miss) and miss.cause == "idle":
                request.expiry_cost = miss.cost
            requests.append(request)
    report = stats.report()
    return _Account(
        header=header,
        title=next((turn.prompt for turn in report.turns if turn.prompt), report.id),
        requests=requests,
        cost=report.totals.cost,
        saved=report.totals.saved,
        undercounted_steps=report.undercounted_steps,
    )
