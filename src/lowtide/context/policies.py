"""What is done under the trigger, by choice: a plugin's policy, or else the planner's."""

from collections.abc import Sequence
from contextlib import suppress

from lowtide.context import planner, rewrites
from lowtide.context.budget import Budget
from lowtide.context.compaction.compactor import Compactor
from lowtide.context.compaction.plan import NotFolded
from lowtide.context.extension import Fold, Policy, Replace
from lowtide.context.journal import Journal
from lowtide.context.settings import Planner
from lowtide.context.stages import Stages
from lowtide.core.live import Notice


class Policies:
    def __init__(
        self,
        journal: Journal,
        settings: Planner | None,
        of_plugins: Sequence[Policy],
        stages: Stages,
        compactor: Compactor,
    ) -> None:
        self._journal, self._view, self._settings = journal, journal.view, settings
        self._of_plugins, self._stages, self._compactor = list(of_plugins), stages, compactor

    def forecast(self) -> planner.Forecast | None:
        if self._settings is None or not self._stages.automatic:
            return None
        view, compactor = self._view, self._compactor
        # In the background, a fold comes too late to spare the next step its refill.
        cold = not compactor.background and not view.is_cached(self._journal.clock())
        return planner.forecast(view, self._settings, cold=cold, other_model=compactor.other_model)

    async def consult(self, budget: Budget) -> None:
        """Act on the first proposal of the plugins' policies, or else on the planner's."""
        proposals = (self._ask(policy, budget) for policy in tuple(self._of_plugins))
        proposal, forecast = next(filter(None, proposals), None), self.forecast()
        if isinstance(proposal, Replace):
            self._stages.commit(rewrites.replace(self._view, proposal.texts))
        elif forecast and forecast.reaches_ceiling():
            with suppress(NotFolded):
                await self._compactor.fold(proposal or forecast.fold(), budget, required=True)
        elif proposal:
            await self._compactor.start(proposal, budget)
        elif forecast and (forecast.due or self._nears_ceiling(forecast)):
            await self._compactor.start(forecast.fold(), budget)
        elif self._stages.automatic:
            await self._stages.ahead_of_pressure(budget)

    def _nears_ceiling(self, forecast: planner.Forecast) -> bool:
        if not (forecast.ceiling and self._compactor.can_start_early):
            return False
        return forecast.reaches_ceiling(self._view.recent_growth)

    def _ask(self, policy: Policy, budget: Budget) -> Fold | Replace | None:
        try:
            return policy(self._view, budget)
        except Exception as error:  # a plugin may raise anything
            self._of_plugins.remove(policy)
            text = f"The context policy of {policy.__module__} failed and is off: {error!r}"
            self._journal.emit(Notice(text, warning=True))
            return None
