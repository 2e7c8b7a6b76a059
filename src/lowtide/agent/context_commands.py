"""The slash commands that show or change the context."""

import asyncio

from lowtide.agent.narration import narrate
from lowtide.agent.runtime import Runtime
from lowtide.config.sections import StatsView
from lowtide.context import recall
from lowtide.context.compaction.plan import NothingToFold
from lowtide.context.composition import composition
from lowtide.context.settings import CompactCommand, Compaction
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.core.prompts import prompt
from lowtide.plugins import Command, Prefill, Question

_RECALL_TOKENS = 4_000


def commands(agent: Runtime) -> list[Command]:
    own, settings = _Commands(agent), agent.settings
    listed = [
        Command(
            "context", "Show what fills the context, and what happens next", own.context, "[reset]"
        ),
        Command(
            "checkpoint",
            "Show the checkpoint, or replace its summary",
            own.checkpoint,
            "[edit TEXT]",
        ),
        Command("undo-compact", "Put back what the last compaction folded", own.undo, idle=True),
        Command("clear-results", "Clear old results of the clearable tools", own.clear, idle=True),
        Command("pin", "Keep a rule in view through every compaction", own.pin, "TEXT"),
        Command("pins", "List the pins", own.pins),
        Command("unpin", "Remove a pin", own.unpin, "NUMBER|all"),
        Command(
            "recall",
            "Search the whole session, or fetch by id",
            own.recall,
            "[--send] [TEXT|ID [OFFSET]]",
        ),
    ]
    if settings.section(StatsView):
        listed.insert(1, Command("stats", "Show tokens, cache hits, time and cost", own.stats))
    if settings.section(Compaction) and settings.section(CompactCommand):
        compact = Command("compact", "Fold old history now", own.compact, "[FOCUS]", idle=True)
        listed.insert(0, compact)
    return listed


class _Commands:
    def __init__(self, agent: Runtime) -> None:
        self._agent = agent
        self._recalled = ""

    async def compact(self, focus: str) -> str:
        try:
            return narrate(await self._agent.engine.compact(focus)) or ""
        except NothingToFold as reason:
            return str(reason)

    async def context(self, argument: str) -> Text:
        engine = self._agent.engine
        if argument == "reset":
            engine.forget_limits()
        elif argument:
            raise UsageError(
                "Write /context, or /context reset to forget a learnt window.",
                code="usage",
                usage="/context [reset]",
            )
        view, budget = engine.view, engine.budget
        lines: list[Text] = [
            Phrase(
                "{count:,} tokens; trigger {trigger:,}; window {window:,}",
                count=view.count,
                trigger=budget.trigger,
                window=budget.window,
            )
        ]
        for kind, size in composition(view).items():
            share = size / max(1, view.count)
            lines.append(f"  {kind:<22}{size:>9,} {share:>5.0%} {'█' * round(share * 30)}".rstrip())
        if forecast := engine.forecast():
            verdict = Phrase("folds at the next request") if forecast.due else Phrase("is waiting")
            lines.append(
                Phrase(
                    "The planner {verdict}: {reason}.", verdict=verdict, reason=forecast.explain()
                )
            )
        if view.route and view.route.window != budget.window:
            lines.append(
                Phrase("That window was learnt from the server. /context reset forgets it.")
            )
        if pause := view.breaker.left(engine.journal.clock()):
            failures = view.breaker.failures
            lines.append(
                Phrase(
                    "Summaries are paused for {pause:.0f} s after {failures} failures.",
                    pause=pause,
                    failures=failures,
                )
            )
        return joined(lines)

    async def stats(self, _: str) -> str:
        from lowtide.insight.terminal import stats_text

        return await asyncio.to_thread(stats_text, self._agent.session.events())

    async def checkpoint(self, argument: str) -> Text | Prefill:
        if argument and argument.split()[0] != "edit":
            raise UsageError(
                "Write /checkpoint edit TEXT to replace the summary with TEXT.",
                code="usage",
                usage="/checkpoint edit TEXT",
            )
        if text := argument.removeprefix("edit").strip():
            return await self._replace_summary(text)
        if (checkpoint := self._agent.engine.view.checkpoint) is None:
            return Phrase("There is no checkpoint: the model sees the whole conversation.")
        if argument:
            return await self._edit_summary(checkpoint.summary)
        return Phrase(
            "{text}\n\n"
            "This stands for events up to {through}. Dropped from view: their replies "
            "and results, and {left_out} of your messages. /recall finds any of "
            "them; /checkpoint edit TEXT replaces the summary.",
            text=recall.text_of(checkpoint),
            through=checkpoint.through,
            left_out=checkpoint.ledger.left_out,
        )

    async def _edit_summary(self, summary: str) -> Text | Prefill:
        agent = self._agent
        agent.require_idle("/checkpoint edit")
        if agent.host.questioner is None:
            return Prefill(
                Phrase("Change the summary, and send it."), f"/checkpoint edit {summary}"
            )
        text = await agent.host.ask(Question("Edit the summary", text=summary, code="checkpoint"))
        if text is None or text.strip() in ("", summary.strip()):
            return Phrase("The checkpoint is unchanged.")
        try:
            return await self._replace_summary(text)
        except LowtideError as error:  # the user's work must not be lost
            return Prefill(str(error), f"/checkpoint edit {text}")

    async def _replace_summary(self, text: str) -> Text:
        agent = self._agent
        agent.require_idle("/checkpoint edit")
        await agent.engine.compactor.edit(text, agent.engine.budget)
        return Phrase("The checkpoint has your summary now. /undo-compact brings back the old one.")

    async def undo(self, _: str) -> Text:
        engine = self._agent.engine
        restored = len(engine.compactor.undo(engine.budget).items)
        over = engine.view.count >= engine.budget.trigger
        warning = (
            Phrase(" That is over the trigger, so it will be compacted again.") if over else ""
        )
        return Phrase(
            "Put back {restored} messages: {count:,} tokens now.{warning}",
            restored=restored,
            count=engine.view.count,
            warning=warning,
        )

    async def clear(self, _: str) -> Text:
        freed = self._agent.engine.clear_session()
        return (
            Phrase("Cleared old results: {freed:,} tokens freed.", freed=freed)
            if freed
            else Phrase("Nothing to clear.")
        )

    async def pin(self, text: str) -> Text:
        if not text:
            raise UsageError("Say what to pin: /pin TEXT.", code="usage", usage="/pin TEXT")
        self._agent.engine.pin(text)
        return Phrase("Pinned as number {number}.", number=len(self._agent.engine.view.pins))

    async def pins(self, _: str) -> Text:
        pins = enumerate(self._agent.engine.view.pins, 1)
        return "\n".join(f"{n}. {pin}" for n, pin in pins) or Phrase("No pins. /pin TEXT adds one.")

    async def unpin(self, which: str) -> Text:
        pins = self._agent.engine.view.pins
        everything = which == "all" or (not which and len(pins) == 1)
        gone = [pin for n, pin in enumerate(pins, 1) if everything or which in (str(n), pin)]
        if not gone:
            raise UsageError("No such pin. /pins lists their numbers.", code="no-pin")
        self._agent.engine.unpin(gone)
        return joined(Phrase("Unpinned: {pin}", pin=pin) for pin in gone)

    async def recall(self, argument: str) -> Text:
        """With --send, the model gets the result too: by itself, that of the last /recall."""
        if argument.split()[:1] != ["--send"]:
            self._recalled = await self._look_up(argument)
            self._agent.host.tell(
                "The model has not seen this. /recall --send passes it on.", code="recall-unseen"
            )
            return self._recalled
        wanted = argument.removeprefix("--send").strip()
        found = await self._look_up(wanted) if wanted else self._recalled
        if not found:
            raise UsageError(
                "There is nothing to send yet. Write /recall --send TEXT.",
                code="usage",
                usage="/recall --send TEXT",
            )
        self._agent.session.note(prompt("user-recall", found=found))
        sent = Phrase("The model gets the result with its next request.")
        return joined([found, "", sent]) if wanted else sent

    async def _look_up(self, argument: str) -> str:
        words, asked = argument.split(), recall.Recall(argument)
        session = self._agent.session
        if 0 < len(words) <= 2 and all(word.isdecimal() and len(word) < 13 for word in words):
            event = session.find(int(words[0]))
            if event and recall.text_of(event) is not None:
                asked = recall.Recall("", *map(int, words))
        return await asyncio.to_thread(recall.recall, session, asked, _RECALL_TOKENS)
