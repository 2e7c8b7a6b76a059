"""Where a resumed session stands: its latest prompts, folded or not, and its last steps."""

from msgspec import structs

from lowtide.core.events import Checkpoint, Reply, Result, User
from lowtide.store.session import Session
from lowtide.terminal.rows import DIM
from lowtide.terminal.transcript import Transcript

_ITEMS, _CHARS = 24, 4_000
_PROMPTS = 3  # from before those items


def recap(transcript: Transcript, session: Session) -> None:
    items = session.view.items
    start = max(0, len(items) - _ITEMS)
    while isinstance(items[start] if start else None, Result):  # whose call would not be known
        start -= 1
    checkpoint = session.view.checkpoint
    if start or checkpoint:
        folded = [said.seq for said in checkpoint.ledger.quotes] if checkpoint else []
        for seq in [*folded, *(i.seq for i in items[:start] if isinstance(i, User))][-_PROMPTS:]:
            if isinstance(prompt := session.find(seq), User):
                transcript.prompt(prompt.text, images=len(prompt.images))
        transcript.remark("Earlier steps are not shown. /export saves all of them.", DIM, "⋮")
    for item in items[start:]:
        if isinstance(item, Reply) and len(item.text) > _CHARS:
            transcript(structs.replace(item, text=f"{item.text[:_CHARS]} …"))
        elif not isinstance(item, Checkpoint):
            transcript(item)
