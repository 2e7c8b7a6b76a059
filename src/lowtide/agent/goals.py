"""Goals: `/goal` keeps a turn going until a check passes, or a limit is met."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs

from lowtide.agent import commands
from lowtide.agent.goal_options import USAGE, Goal, parse_goal
from lowtide.agent.shell import as_text, run_confined
from lowtide.context.view import View
from lowtide.core.errors import Busy, UsageError
from lowtide.core.events import Reply, Rewind
from lowtide.core.live import Live
from lowtide.core.phrase import Phrase, Text, joined
from lowtide.core.prompts import prompt
from lowtide.core.text import one_line
from lowtide.plugins import Command, Continue, Host, Prompt, Section, Stop
from lowtide.plugins.host import require_prices

_KEY = "goal"  # of its state, and of its note
_MET, _BLOCKED = "GOAL MET", "GOAL BLOCKED"
_MOST_IDLE = 3  # answers in a row with no work between them
_RESUME = "/goal resume goes on."


class Settings(Section):
    max_steps: Annotated[
        int, Meta(gt=0, description="The most steps for a goal that sets no limit of its own.")
    ] = 1_000
    check_timeout_seconds: Annotated[
        int, Meta(gt=0, description="How long a goal's check may run.")
    ] = 1_800


class Pursuit(Struct):
    """A goal, and where the session's counts stood when the work on it began."""

    goal: Goal
    steps: int
    spent: float
    time: float


def pursuit_in(view: View) -> Pursuit | None:
    saved = view.state.get(_KEY)
    return msgspec.convert(saved, Pursuit) if saved else None


def is_paused(view: View) -> bool:
    """A goal is paused while its note is withdrawn."""
    return _KEY not in view.notes


def setup(host: Host, settings: Settings) -> None:
    if host.parent:
        return
    goals = _Goals(host, settings)
    summary = "Keep working until a goal is met, or show it"
    usage = "[--until COMMAND] TEXT|resume|clear"
    host.add_command(
        Command("goal", summary, goals.command, usage, values=lambda: ("resume", "clear"))
    )
    host.on("start", goals.remind)
    host.on("before_step", goals.before_step)
    host.on("after_turn", goals.after_turn)
    host.session.listeners.append(goals.follow)
    host.on("close", lambda: host.session.listeners.remove(goals.follow))


class _Goals:
    def __init__(self, host: Host, settings: Settings) -> None:
        self._host, self._settings = host, settings
        self._next: Goal | None = None  # it begins with its turn, so that /undo takes both back
        self._idle = self._answered_at = 0

    @property
    def _saved(self) -> Pursuit | None:
        return pursuit_in(self._host.session.view)

    @property
    def _active(self) -> Pursuit | None:
        """A goal also waits while a plan is being made."""
        host = self._host
        return (
            None if is_paused(host.session.view) or host.permissions.read_only_for else self._saved
        )

    async def command(self, argument: str) -> Text | Prompt | Continue:
        host, saved = self._host, self._saved
        if not argument:
            return (
                self._described(saved)
                if saved
                else Phrase("No goal is set. Write {usage}", usage=USAGE)
            )
        if argument in ("clear", "resume") and saved is None:
            raise UsageError(f"No goal is set. Write {USAGE}", code="no-goal")
        if argument == "clear":
            self._pause("The user has withdrawn the goal.")
            host.save(_KEY, None)
            return Phrase("The goal is cleared.")
        if host.session.view.in_turn:
            raise Busy(
                "A goal needs an idle agent. Wait, or interrupt it first.",
                code="needs-idle",
                what="/goal",
            )
        if host.permissions.read_only_for:
            raise UsageError(
                "A goal cannot begin in plan mode. Accept the plan, or /plan off.",
                code="goal-while-planning",
            )
        if saved and argument == "resume":
            self._next = None if self._active else saved.goal  # a paused one gets its limits anew
            return Continue("Go on with the goal.")
        goal = parse_goal(argument)
        if goal.max_cost:
            require_prices(host.model, "--max-cost")
        if goal.until and "bash" not in host.tools:
            raise UsageError(
                "--until runs its command with the bash tool. Enable tool-bash.",
                code="goal-needs-bash",
            )
        task = await self._expanded(goal.text)
        self._next = structs.replace(goal, text=task.text)
        return task

    async def _expanded(self, text: str) -> Prompt:
        """A goal may be written as a skill or a prompt command."""
        if (found := commands.find(self._host.commands, text)) is None:
            return Prompt(text)
        command, argument = found
        if command.kind != "action" and isinstance(task := await command.run(argument), Prompt):
            return task
        raise UsageError(
            f"/{command.name} is no prompt, so it cannot be a goal. Write {USAGE}",
            code="goal-usage",
        )

    def remind(self) -> None:
        if pursuit := self._active:
            self._show()
            text = one_line(pursuit.goal.text, 80)
            self._host.tell(
                f"A goal stands: {text}\n{_RESUME} /goal clear drops it.",
                code="goal-stands",
                text=text,
            )

    def follow(self, event: Live) -> None:
        if isinstance(event, Rewind):
            self._show()

    def before_step(self) -> Stop | None:
        if self._next:
            self._begin(self._next)
        self._show()
        if (pursuit := self._active) is None:
            return None
        if stop := self._limit_met(pursuit):
            self._pause("The work on the goal has met its limit, and is paused.")
        elif pursuit.goal.max_cost:  # so that subagents keep to it too
            limit, host = pursuit.spent + pursuit.goal.max_cost, self._host
            host.cost_limit = min(limit, host.cost_limit or limit)
        return stop

    async def after_turn(self, reply: Reply) -> Continue | Stop | None:
        if (pursuit := self._active) is None:
            return None
        until = pursuit.goal.until
        verdict = await self._checked(until) if until else _claimed(reply)
        if self._active is None:  # it was cleared while the check ran
            return None
        steps = self._host.session.view.totals.steps
        self._idle = self._idle + 1 if steps == self._answered_at + 1 else 0
        self._answered_at = steps
        if isinstance(verdict, Continue) and self._idle >= _MOST_IDLE:
            said = one_line(reply.text, 500)
            reason = f'The goal is not met, and the model has stopped working on it: "{said}"'
            verdict = Stop(f"{reason} {_RESUME}", "blocked")
        if isinstance(verdict, Stop):
            self._pause("The work on the goal is paused.")
        elif verdict is None:
            self._host.tell(
                "The goal is met." if until else "The model says that the goal is met.",
                code="goal-met",
            )
            self._pause("The goal is met, and no longer stands.")
            self._host.save(_KEY, None)
        return verdict

    def _show(self) -> None:
        if self._active:
            self._host.badges[_KEY] = "goal"
        else:
            self._host.badges.pop(_KEY, None)

    def _begin(self, goal: Goal) -> None:
        host, steps = self._host, self._host.session.view.totals.steps
        self._next, self._idle, self._answered_at = None, 0, steps
        pursuit = Pursuit(goal, steps=steps, spent=host.spent, time=host.session.clock())
        host.save(_KEY, msgspec.to_builtins(pursuit))
        name = "goal-checked" if goal.until else "goal-claimed"
        text = one_line(goal.text, 1_000)  # the whole of it is in the user's message
        note = prompt(name, goal=text, command=goal.until, met=_MET, blocked=_BLOCKED)
        host.session.note(note, _KEY)

    def _pause(self, why: str) -> None:
        session = self._host.session
        if _KEY in session.view.notes:
            session.note("", _KEY)
            session.note(why)
        self._show()

    async def _checked(self, command: str) -> Continue | Stop | None:
        """The model can change what the check runs, so the check gets no more than its rights."""
        host = self._host
        host.tell(
            f"Checking the goal: {one_line(command, 200)}",
            code="goal-checking",
            command=one_line(command, 200),
        )
        timeout = self._settings.check_timeout_seconds * 1000
        output = await run_confined(host, command, timeoutMs=timeout)
        if output.ended == "declined":
            return Stop(f"The goal's check could not run. {output.content}", "blocked")
        if not output.error:
            return None
        host.tell("The check failed, so the work goes on.", code="goal-unmet")
        return Continue(prompt("goal-failed", command=command, output=as_text(host, output)))

    def _limit_met(self, pursuit: Pursuit) -> Stop | None:
        goal, (steps, spent, minutes) = pursuit.goal, self._used(pursuit)
        if steps >= (goal.max_steps or self._settings.max_steps):
            return Stop(f"The goal is not met after {steps} steps. {_RESUME}", "max-steps")
        if goal.max_cost and spent >= goal.max_cost:
            return Stop(f"The goal is not met after ${spent:.4f}. {_RESUME}", "max-cost")
        if goal.max_minutes and minutes >= goal.max_minutes:
            return Stop(f"The goal is not met after {minutes:.0f} minutes. {_RESUME}", "max-time")
        return None

    def _used(self, pursuit: Pursuit) -> tuple[int, float, float]:
        session = self._host.session
        minutes = (session.clock() - pursuit.time) / 60
        return session.view.totals.steps - pursuit.steps, self._host.spent - pursuit.spent, minutes

    def _described(self, pursuit: Pursuit) -> Text:
        goal, (steps, spent, minutes) = pursuit.goal, self._used(pursuit)
        check = (
            Phrase("Check: {command}", command=goal.until)
            if goal.until
            else Phrase("The model judges when it is met.")
        )
        used = Phrase(
            "So far: {steps} steps, ${spent:.2f}, {minutes:.0f} minutes.",
            steps=steps,
            spent=spent,
            minutes=minutes,
        )
        return joined(
            [
                Phrase("Goal: {text}", text=goal.text),
                check,
                used if self._active else Phrase("Paused. /goal resume goes on."),
            ]
        )


def _claimed(reply: Reply) -> Continue | Stop | None:
    """With no check to run, the last line of the model's answer decides."""
    last = reply.text.strip().rpartition("\n")[2].strip(" *_`#.。")
    if last == _BLOCKED:
        return Stop(f"{reply.text.strip()}\n{_RESUME}", "blocked")
    return None if last == _MET else Continue(prompt("goal-unmet", met=_MET, blocked=_BLOCKED))
