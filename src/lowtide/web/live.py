"""The parts of a session's pages that are replaced as a whole, and the state of its rows."""

from typing import Any

from starlette.requests import Request

from lowtide.agent import goals, plan_mode
from lowtide.agent.model_commands import EFFORTS
from lowtide.agent.routing import EFFORT
from lowtide.core.events import Result
from lowtide.plugins.permissions import mode_on_opening
from lowtide.web.render import hub_of, macros_of
from lowtide.web.runner import Runner
from lowtide.web.watched import WatchedSession


class LiveParts:
    """Each is known by the id of its element. Those that the log alone decides are kept."""

    def __init__(self, request: Request, watched: WatchedSession) -> None:
        self._hub, self._watched = hub_of(request), watched
        self._session = macros_of(request, "live.html")
        self._work = macros_of(request, "work.html")
        self._dock = macros_of(request, "dock.html")
        self._composer = macros_of(request, "composer.html")
        self._seq, self._logged = -1, dict[str, str]()
        self._standing = ""
        self._asked: tuple[list[str], str] | None = None

    def render(self) -> dict[str, str]:
        watched, runner = self._watched, self._hub.runner_of(self._watched.id)
        elsewhere = runner is None and watched.is_held
        if self._seq != watched.view.seq:
            self._seq = watched.view.seq
            self._standing = self._in_force()
            self._logged = {
                "title": self._session.title(watched),
                "gauge": self._session.tide(watched.view),
                "queue": self._dock.queue(watched),
            }
        return self._logged | {
            "draft": self._work.draft(runner, watched.view, elsewhere),
            "status": self._work.status(runner, watched, elsewhere),
            "standing": self._standing + self._dock.jobs(runner.agent.host.jobs if runner else {}),
            "asks": self._asks(runner),
            "obstacle": self._dock.obstacle(watched, runner, elsewhere, self._hub.workspace),
            "menus": self._menus(runner),
        }

    def _in_force(self) -> str:
        view = self._watched.view
        standing: str = self._dock.standing(
            pins=view.pins,
            planning=plan_mode.planning_in(view),
            plan=plan_mode.accepted_in(view),
            pursuit=goals.pursuit_in(view),
            paused=goals.is_paused(view),
        )
        return standing

    def _asks(self, runner: Runner | None) -> str:
        """An approval may hold a long diff, so it is drawn once."""
        asks = runner.asks if runner else {}
        if self._asked is None or self._asked[0] != list(asks):
            self._asked = (list(asks), self._dock.asks(asks, self._watched))
        return self._asked[1]

    def _menus(self, runner: Runner | None) -> str:
        """What is in force, or what the session's next prompt would run with."""
        hub, view = self._hub, self._watched.view
        if runner:
            mode, model = runner.agent.permissions.chosen, runner.agent.host.model.id
            effort = runner.agent.host.model.config.reasoning_effort
        else:
            mode = hub.mode_given_to(self._watched) or mode_on_opening(view)
            logged = view.route.model if view.route else None
            model = hub.options.model or logged or hub.settings.find().model.id
            listed = hub.settings.listed.get(model)
            usual = listed.model.config.reasoning_effort if listed else None
            effort = view.state.get(EFFORT, {}).get(model, usual)
        planning = plan_mode.planning_in(view) is not None
        menus: str = self._composer.menus(mode, model, hub.settings.usable(), planning=planning)
        efforts: str = self._composer.efforts(effort or "default", EFFORTS)
        return menus + efforts


def state_of(watched: WatchedSession, runner: Runner | None) -> dict[str, Any]:
    view, heard = watched.view, 0.0
    if runner:  # nothing is expected while a retry waits
        activity = runner.activity
        heard = activity.last_heard + (activity.retry.seconds if activity.retry else 0)
    return {
        "seq": view.seq,
        "held": runner is not None,
        "busy": bool(runner and runner.busy),
        "asking": bool(runner and runner.asks),
        "heard": heard,
        "checkpoint": view.checkpoint.seq if view.checkpoint else 0,
        "folded": view.checkpoint.through if view.checkpoint else 0,
        "cut": [item.seq for item in view.items if isinstance(item, Result) and item.cut],
    }
