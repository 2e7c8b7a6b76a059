"""Single lines that show the names in use: where each is defined, or failing that, used.

A name alone tells a model nothing. The line that defines it gives its spelling, its file and its
signature, and often spares a read.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from lowtide.context.compaction.deeds import Deed
from lowtide.context.compaction.excerpts import file_text
from lowtide.context.compaction.freshness import Freshness
from lowtide.context.compaction.names import names_in
from lowtide.core import calls, tokens
from lowtide.core.events import Excerpt

_LONGEST = 200  # characters
_FADE = 0.995  # for each call since: a name's weight halves in 140
_SEEN, _CARRIED = 0.3, 0.2  # against 1 for a name that the model wrote
_DEFINING = 2  # how much more a line is worth if it defines something
_DEFINES = re.compile(
    r"(?:export|public|private|protected|static|abstract|async|pub"  # modifiers
    r"|def|class|func|function|fn|type|interface|struct|enum|trait|const|var|#define"
    r"|import|use|#include)\s|from\s\S+\simport\s"
    r"|[A-Z][A-Z0-9_]+\s*[:=]"  # a constant
    r'|(?:\w+ )?"[\w./-]+"$'  # one of Go's imports
)
_MATCH = re.compile(r"(?:\./)?([^\s:]{1,200}\.\w{1,8})[:-]\d+[:-]")  # as grep prints one


def chosen(
    earlier: Sequence[Excerpt],
    done: Sequence[Deed],
    *,
    in_view: str,
    budget: int,
    fresh: Freshness,
) -> list[Excerpt]:
    """The lines that show most of what `in_view` lacks for their length, in the order seen."""
    carried = [excerpt for excerpt in earlier if excerpt.kind == "line"]
    written, seen = _written(carried, done), _seen(done)
    shown = set(names_in(in_view))
    unlike = {line.text: line for line in [*carried, *_sightings(done)]}
    lines = [(line, names) for line in unlike.values() if (names := names_in(line.text))]

    def worth(index: int) -> float:
        """Any line may show a name that the model wrote. One that it only saw needs defining."""
        line, names = lines[index]
        missing = [name for name in names if name not in shown]
        weight = sum(written[name] for name in missing)
        if _DEFINES.match(line.text):
            weight = _DEFINING * (weight + sum(seen[name] for name in missing))
        return weight / (len(line.text) + 20)

    # Taking a line only lowers the worth of others, so only the best need be weighed again.
    best = [(-worth(index), -index) for index in range(len(lines))]
    heapq.heapify(best)
    kept, paths = dict[int, Excerpt](), set[str]()
    while best and best[0][0] and budget > 20:
        was, index = -best[0][0], -best[0][1]
        if (now := worth(index)) < was:
            heapq.heapreplace(best, (-now, -index))
            continue
        heapq.heappop(best)
        line, names = lines[index]
        if current := fresh.current(line):
            kept[index] = current
            heading = "" if line.path in paths else line.path
            budget -= tokens.estimate(heading + current.text) + 3
            paths.add(line.path)
            shown.update(names)
    return [kept[index] for index in sorted(kept)]


def _written(carried: Sequence[Excerpt], done: Sequence[Deed]) -> dict[str, float]:
    """How much the model has written each name of late, or needed it at the last fold."""
    weights = defaultdict[str, float](float)
    for name in names_in("\n".join(line.text for line in carried)):
        weights[name] = _CARRIED
    for age, deed in enumerate(reversed(done)):
        for name in names_in("\n".join(calls.texts(deed.call))):
            weights[name] += _FADE**age
    return weights


def _seen(done: Sequence[Deed]) -> dict[str, float]:
    weights = defaultdict[str, float](float)
    for age, deed in enumerate(reversed(done)):
        # One name among hundreds is less telling than one among five.
        names = names_in(deed.shown)
        for name in names:
            weights[name] += _FADE**age * _SEEN / (1 + len(names) / 100) ** 0.5
    return weights


def _sightings(done: Sequence[Deed]) -> Iterator[Excerpt]:
    """Each line whose file is known. Other output could be neither placed nor checked."""
    for deed in done:
        seq, effect = deed.result.seq, deed.effect
        if deed.result.error:
            continue
        for line in _short_lines(file_text(deed.shown)):
            if match := _MATCH.match(line):
                yield Excerpt(seq, match[1], line[match.end() :].strip(), "line")
            if len(effect.read) == 1:
                yield Excerpt(seq, effect.read[0], line, "line")
        for change in effect.changes:
            for line in _short_lines(change.new or ""):
                yield Excerpt(seq, change.path, line, "line")


def _short_lines(text: str) -> Iterator[str]:
    return (line for raw in text.split("\n") if 0 < len(line := raw.strip()) <= _LONGEST)
