"""Plan mode: the agent explores read-only and presents a plan, which the user edits or accepts."""

import re

import msgspec
from msgspec import Struct

from lowtide.context.compaction import shares
from lowtide.context.view import View
from lowtide.core.errors import Busy, LowtideError, UsageError
from lowtide.core.events import Reply, Rewind
from lowtide.core.live import Live
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.core.prompts import prompt
from lowtide.core.tokens import estimate
from lowtide.plugins import Choice, Command, Host, Prefill, Prompt, Question, ToolCall, Veto

_MODE = "plan-mode"  # the key of its state, of its note, and of its hold on the permission mode
_PLAN = "plan"  # the key of the accepted plan's note, and of its state
_PROPOSED = "plan-proposed"  # the key of the note with the plan that awaits a decision
_PRESENTED = re.compile(r"^[ \t]*<plan>(.*)</plan>", re.DOTALL | re.MULTILINE)
_GO = "I accept the plan. Carry it out."
_NEXT = Phrase("/plan accept starts the work, /plan edit changes the plan, and /plan off drops it.")
_DECISION = Question(
    "Start on this plan?",
    [
        Choice("later", "Not yet: keep planning"),
        Choice("accept", "Yes"),
        Choice("accept fresh", "Yes, from a fresh checkpoint", "Folds the exploring away first"),
        Choice("edit", "Edit it first"),
    ],
    code="plan-decision",
)


class Planning(Struct):
    """The state while plan mode is on."""

    plan: str = ""
    edited: bool = False


def planning_in(view: View) -> Planning | None:
    """None unless plan mode is on. It is on again when an undo has brought back its note."""
    if saved := view.state.get(_MODE):
        return msgspec.convert(saved, Planning)
    return Planning() if _MODE in view.notes else None


def accepted_in(view: View) -> str:
    """The plan that stands. Each is kept under its note's number, since a rewind restores notes."""
    note = view.notes.get(_PLAN)
    return str(view.state.get(_PLAN, {}).get(str(note.seq), "")) if note else ""


def untagged(reply: str) -> str:
    """A reply without the tags that mark its plan."""
    return _PRESENTED.sub(r"\n\1\n", reply)


def setup(host: Host, settings: object) -> None:
    if host.parent:  # its mode follows its parent's, whose vetoes bind it too
        return
    mode = _PlanMode(host)
    summary, verbs = "Plan before any change", ("accept", "accept fresh", "edit", "off")
    usage = "[TASK|accept [fresh]|edit|off]"
    host.add_command(Command("plan", summary, mode.command, usage, values=lambda: verbs))
    host.on("start", mode.remind)
    host.on("before_step", mode.inform)
    host.on("before_step", mode.begin_work)
    host.session.listeners.append(mode.follow)
    host.on("close", lambda: host.session.listeners.remove(mode.follow))
    host.on("before_tool", mode.guard)
    host.on("after_turn", mode.review)


class _PlanMode:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._accepted: Planning | None = None  # until the step at which the work begins
        self._fresh = False
        self._hold(planning_in(host.session.view))

    async def command(self, argument: str) -> Text | Prompt | Prefill:
        host, planning = self._host, self._planning
        if argument == "off":
            return self._leave()
        if argument in ("accept", "accept fresh"):
            if host.session.view.in_turn:
                raise Busy(
                    "/plan accept needs an idle agent. Wait, or interrupt it first.",
                    code="needs-idle",
                    what="/plan accept",
                )
            self._accept(fresh=argument != "accept")
            return Prompt(_GO)
        if argument == "edit":
            if await self._edit():
                return Phrase("The plan has your changes. {next}", next=_NEXT)
            return Prefill(
                Phrase("Change the plan, and send it."), f"/plan edit\n{self._presented().plan}"
            )
        if planning and re.match(r"edit\s" if planning.plan else r"edit\n", argument):
            self._set(Planning(argument.removeprefix("edit").strip(), edited=True))
            return Phrase("The plan has your changes. {next}", next=_NEXT)
        self._set(planning or Planning())
        if argument:
            return Prompt(argument)
        if planning and planning.plan:
            return joined([planning.plan, "", _NEXT])
        return Phrase(
            "Plan mode is on: nothing changes until you accept a plan. /plan off leaves it."
        )

    def remind(self) -> None:
        if self._planning:
            self._host.tell(
                "Plan mode is on. /plan shows where it stands, and /plan off leaves it.",
                code="planning",
            )

    def inform(self) -> None:
        """Notes carry the mode, so the system prompt and the tools stay as they are."""
        session = self._host.session
        if self._planning:
            session.note(prompt("plan-mode"), _MODE)
            self._note_proposal()
        elif _MODE in session.view.notes:
            session.note("", _MODE)
            self._note_proposal()
            session.note("Plan mode is off.")

    def follow(self, event: Live) -> None:
        if isinstance(event, Rewind):
            self._hold(planning_in(self._host.session.view))

    def guard(self, call: ToolCall) -> Veto | None:
        if self._planning and call.effect.kind == "edit":
            return Veto("plan mode is on, so nothing may change yet. Put the change in the plan.")
        return None

    async def review(self, reply: Reply) -> None:
        """If the answer presents a plan, let the user decide on it."""
        if not self._planning or not (presented := _PRESENTED.search(reply.text)):
            return
        host = self._host
        self._set(Planning(presented[1].strip()))
        try:
            while (decision := await host.ask(_DECISION)) == "edit":
                await self._edit()
            if decision in ("accept", "accept fresh"):
                self._accept(fresh=decision != "accept")
                host.steer(_GO)
                return
        except LowtideError as error:
            host.warn(str(error))
        host.tell(str(_NEXT), code="plan-waits")

    def _leave(self) -> Text:
        session = self._host.session
        if self._planning:
            self._set(None)
            self.inform()
        elif _PLAN in session.view.notes:
            session.note("", _PLAN)
            session.note("The accepted plan no longer stands.")
            return Phrase("The accepted plan is dropped.")
        return Phrase("Plan mode is off.")

    async def _edit(self) -> bool:
        plan = self._presented().plan
        text = await self._host.ask(Question("Edit the plan", text=plan, code="plan-edit"))
        if text is None or text.strip() in ("", plan):
            return False
        self._set(Planning(text.strip(), edited=True))
        return True

    def _accept(self, *, fresh: bool) -> None:
        host, planning = self._host, self._presented()
        most = shares.PLAN.of(shares.room(host.session.view, host.engine.budget))
        if (size := estimate(planning.plan)) > most:
            host.warn(
                f"The plan has {size:,} tokens, and a checkpoint repeats at most {most:,}. "
                "After a fold, the model will have to recall the rest."
            )
        self._set(None)
        self._accepted, self._fresh = planning, fresh

    async def begin_work(self) -> None:
        """This is part of the turn, so that it can be interrupted, and undone with the turn."""
        host, accepted, self._accepted = self._host, self._accepted, None
        if accepted is None:
            return
        edited = ", after editing it. It replaces the one that you gave" if accepted.edited else ""
        text = prompt("plan-accepted", plan=accepted.plan, edited=edited)
        host.session.note(text, _PLAN, vital=True)
        number = str(host.session.view.notes[_PLAN].seq)
        host.save(_PLAN, {**(host.state(_PLAN) or {}), number: accepted.plan})
        if self._fresh:
            try:
                await host.engine.hand_off("what carrying out the accepted plan will need")
            except LowtideError as error:
                host.warn(
                    f"The work starts without a fresh checkpoint. {error}",
                    code="no-fresh-start",
                    error=error,
                )

    def _presented(self) -> Planning:
        """A model may leave out the tags. Then its last answer is the plan."""
        if self._planning is None:
            raise UsageError("Plan mode is off. /plan TASK begins a plan.", code="no-plan")
        if self._planning.plan:
            return self._planning
        view = self._host.session.view
        last = view.items[view.last_step] if view.items else None
        began = view.notes[_MODE].seq if _MODE in view.notes else view.seq
        if isinstance(last, Reply) and last.seq > began and last.text.strip() and not last.calls:
            presented = _PRESENTED.search(last.text)
            return Planning((presented[1] if presented else last.text).strip())
        raise UsageError("There is no plan yet. Say what to plan.", code="no-plan")

    def _set(self, planning: Planning | None) -> None:
        self._host.save(_MODE, msgspec.to_builtins(planning))
        self._hold(planning)
        self._note_proposal()

    def _note_proposal(self) -> None:
        """The model is shown the user's edits now, and its own plan again after a fold."""
        planning = self._planning
        plan, edited = (planning.plan, planning.edited) if planning else ("", False)
        whose = "as the user has edited it" if edited else "as you presented it"
        text = plan and f"The plan, {whose}. It is not accepted yet.\n{plan}"
        self._host.session.note(text, _PROPOSED, shown=edited, vital=True)

    def _hold(self, planning: Planning | None) -> None:
        self._planning = planning
        if planning:
            self._host.permissions.read_only_for.add(_MODE)
            self._host.badges[_MODE] = "plan"
        else:
            self._host.permissions.read_only_for.discard(_MODE)
            self._host.badges.pop(_MODE, None)
