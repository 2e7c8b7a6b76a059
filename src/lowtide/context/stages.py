"""The stages in their fixed order: micro, pruner, summary, and then whatever it takes to fit."""

from contextlib import suppress

from lowtide.context import rewrites
from lowtide.context.budget import Budget
from lowtide.context.compaction.compactor import Compactor
from lowtide.context.compaction.plan import NotFolded
from lowtide.context.extension import Fold
from lowtide.context.journal import Journal
from lowtide.context.settings import ContextSettings
from lowtide.core.events import Rewrite

# Every rewrite breaks the cache. Within this many steps of the last one, another must be large.
_SETTLING_STEPS = 8
_LARGE_GAIN = 0.2


class Stages:
    def __init__(self, journal: Journal, settings: ContextSettings, compactor: Compactor) -> None:
        self._journal, self._view = journal, journal.view
        self._settings, self._compactor = settings, compactor
        self.automatic = bool(settings.compaction and settings.compaction.auto)

    def commit(self, *proposed: Rewrite) -> bool:
        real = [rewrite for rewrite in proposed if rewrite.edits]
        for rewrite in real:
            rewrite.freed = self._view.scaled(rewrite.freed)
            self._journal.append(rewrite)
        return bool(real)

    def clear_if_due(self, budget: Budget) -> None:
        """Micro-compaction on its own threshold."""
        view, own = self._view, budget.micro_trigger
        threshold = own and min(own, budget.trigger)
        if threshold is not None and view.count >= threshold and (micro := self._micro()):
            share = _LARGE_GAIN if self._settling else 0
            if view.scaled(micro.freed) > share * threshold:
                self.commit(micro)

    async def ahead_of_pressure(self, budget: Budget) -> None:
        """Start the summary early if the window would be full before it came.

        It is still committed at the trigger, and what is done meanwhile is the tail that the fold
        would have kept anyway. If a cheap stage will be enough there, no summary is needed.
        """
        view = self._view
        if view.count < budget.trigger - budget.retain or not self._compactor.can_start_early:
            return
        if view.count + view.recent_growth >= budget.limit:
            freed = sum(stage.freed for stage in self._cheap_stages(goal=0))
            if view.scaled(freed) < view.recent_growth // 4:
                await self._compactor.start(pressure(budget), budget)

    async def under_pressure(self, budget: Budget) -> None:
        """Get under the trigger cheaply, or else start a fold. If that fails, change nothing."""
        goal = round(budget.trigger * (1 - _LARGE_GAIN)) if self._settling else budget.trigger
        # A summary repeats the cached prefix, so no stage that falls short may break it first.
        if not self._cheaply(goal):
            await self._compactor.start(pressure(budget), budget)

    async def by_force(self, fold: Fold, goal: int, budget: Budget) -> None:
        """Get under `goal` if anything can, giving up the least that will do."""
        view = self._view
        if self._cheaply(min(goal, budget.trigger)) or not self.automatic:
            return
        with suppress(NotFolded):
            await self._compactor.fold(fold, budget, required=True)
        if view.count <= goal or self._cheaply(goal):
            return
        excess = view.count - min(goal, budget.trigger)
        squeeze = rewrites.squeeze(view, round(excess / view.meter.wary_scale))
        if view.count - squeeze.freed * view.meter.wary_scale > goal:
            with suppress(NotFolded):
                await self._compactor.fold(fold, budget, required=True, everything=True)
                return
        if self.commit(squeeze) and view.count > goal:  # it cut older, lighter text as well
            self.commit(rewrites.squeeze(view, view.unscaled(view.count - goal)))

    def _cheaply(self, goal: int) -> bool:
        """Commit the model-free stages, but only if they get under `goal`."""
        stages = self._cheap_stages(goal)
        return self._suffice(stages, goal) and self.commit(*stages) and self._view.count < goal

    def _cheap_stages(self, goal: int) -> list[Rewrite]:
        micro = self._micro()
        stages = [micro] if micro else []
        if not self._suffice(stages, goal) and self.automatic and self._settings.pruner:
            stages.append(rewrites.prune(self._view, self._settings.pruner, skip=micro))
        return stages

    def _suffice(self, stages: list[Rewrite], goal: int) -> bool:
        return self._view.count - self._view.scaled(sum(stage.freed for stage in stages)) < goal

    def _micro(self) -> Rewrite | None:
        micro = self._settings.micro
        return rewrites.clear(self._view, micro) if micro and micro.auto else None

    @property
    def _settling(self) -> bool:
        return bool(self._view.rewritten) and self._view.steps < _SETTLING_STEPS


def pressure(budget: Budget) -> Fold:
    why = f"the context reached the trigger of {budget.trigger:,} tokens"
    return Fold(keep=budget.retain, why=why, reason="pressure")
