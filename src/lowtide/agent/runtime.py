"""The session that an agent has open, and the ways to change it. Commands act on this."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lowtide.agent.opening import OpenSession, check_names, close, folder_of
from lowtide.agent.options import Options
from lowtide.agent.schedule import Schedule
from lowtide.config.model import Model
from lowtide.config.sections import SpillLocal
from lowtide.config.settings import Settings, settings_file
from lowtide.context.engine import Engine
from lowtide.core.errors import LowtideError, UsageError
from lowtide.core.events import Reply
from lowtide.core.live import Emit, Live, Switched
from lowtide.core.redactor import Redactor
from lowtide.plugins import Choice, Host, Question
from lowtide.plugins.permissions import Mode, Permissions, mode_is_unknown, mode_on_opening
from lowtide.store.session import Session
from lowtide.store.sessions import Sessions
from lowtide.store.sweep import Sweeper


class OtherFolder(UsageError):
    """The session worked in another folder, and the user has not said to move it."""

    def __init__(self, session: str, was: Path, now: Path) -> None:
        elsewhere = "Run lowtide there" if was.is_dir() else "The first is gone. Go to the project"
        super().__init__(
            f"Session {session} worked in {was}, and this is {now}. {elsewhere}, or move the "
            f"session to the current folder: lowtide --session {session} --here",
            code="other-folder",
            session=session,
            was=str(was),
            now=str(now),
        )


class Runtime(Schedule):
    """`host` and `permissions` are replaced when the session is, and `engine` with the model."""

    _open: OpenSession
    _sweeper: Sweeper

    def __init__(self, options: Options, add_commands: Callable[["Runtime", Host], None]) -> None:
        super().__init__()
        self.options, self.settings = options, options.settings()
        self._saved_at = _saved_at(self.settings)
        self._real_paths = {path: os.path.realpath(path) for path in self.settings.files}
        self.workspace = (options.workspace or Path.cwd()).resolve()
        self._spill = self.settings.section(SpillLocal) or SpillLocal()
        redactor = Redactor(self.settings.secrets)
        self.sessions = Sessions(self.settings.home, self.workspace, self._spill, redactor)
        self._add_commands = add_commands
        self._listeners: list[Emit] = []

    @property
    def host(self) -> Host:
        return self._open.host

    @property
    def session(self) -> Session:
        return self.host.session

    @property
    def engine(self) -> Engine:
        return self.host.engine

    @property
    def permissions(self) -> Permissions:
        return self.host.permissions

    def subscribe(self, listener: Emit) -> Callable[[], None]:
        """Call `listener` with every event from now on. Returns the way to stop that."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    async def use_model(self, model_id: str) -> None:
        await self._open.router.route(self.settings.model(model_id))

    async def switch(self, session_id: str | None) -> None:
        """Leave this session for another, or for a new one. On failure, nothing changes.

        The mode stays, unless the other session's was stricter.
        """
        left, sweeper, mode = self._open, self._sweeper, self.permissions.chosen
        session = self.sessions.open(session_id) if session_id else self.sessions.create()
        try:
            if (was := folder_of(session.view)) != self.workspace and not await self._may_move(was):
                raise OtherFolder(session.id, was, self.workspace)
            model = self._model_of(session) if session_id else self.host.model
            await self._enter(session, model, mode_on_opening(session.view, mode))
        except BaseException:
            close(session, self.sessions)
            raise
        await self._leave(left, sweeper)
        if session_id:
            self.sessions.touch(session.id)
        self._emit(Switched(session.id))
        if self.permissions.chosen != mode:
            self.host.tell(
                f"The mode is {self.permissions.chosen}, as this session had it.",
                code="mode-kept",
                mode=self.permissions.chosen,
            )

    @property
    def _settings_changed(self) -> bool:
        return self._saved_at != _saved_at(self.settings)

    async def _reload(self) -> None:
        """Take up the settings files as they are now. If they are wrong, the old settings stay."""
        old, host = self.settings, self.host
        saved_at = _saved_at(old)  # before they are read, so that no later save is missed
        try:
            self._require_same_files()
            new = self.options.settings()
            self.session.spills.redactor.add_keys(new.secrets)
            renamed = host.model.id not in new.listed and host.model.id in old.listed
            model = new.model(None if renamed or (new.listed and not old.listed) else host.model.id)
            await self._adopt(new, model)
        except LowtideError as error:
            self._saved_at = saved_at
            self.host.warn(
                f"The settings have changed, but the old ones stay in use. {error}",
                code="settings-refused",
                error=error,
            )
            return
        self._saved_at = saved_at
        self.host.tell(
            f"The settings have been read again. The model is {model.id}.",
            code="settings-read",
            model=model.id,
        )
        for warning in new.warnings:
            if warning not in old.warnings:
                self.host.warn(warning)

    def _require_same_files(self) -> None:
        """Tools are kept from the settings files, but a link to one may lie where they write."""
        for path, real in self._real_paths.items():
            if os.path.realpath(path) != real:
                raise UsageError(
                    f"{path} no longer leads to {real}. If you changed that, start lowtide again.",
                    code="settings-relinked",
                    path=str(path),
                    real=real,
                )

    async def _adopt(self, new: Settings, model: Model) -> None:
        """Plugins start again only if their own settings differ, since that ends their jobs."""
        old, host = self.settings, self.host
        restart = _plugin_settings(new) != _plugin_settings(old)
        try:
            if restart:
                await self._open.stop()
            self.settings = host.settings = new
            if restart:
                self._open = await self._started(host.session, model, host.permissions)
            else:
                check_names(host)
                await self._open.router.route(model)
        except BaseException:
            self.settings = host.settings = old
            if restart:
                self._open = await self._started(host.session, host.model, host.permissions)
            raise

    async def _start(self) -> None:
        """Open the session that the options ask for."""
        options, wanted = self.options, self.options.session
        if wanted is None and options.resume and (wanted := self.sessions.latest()) is None:
            raise UsageError(f"No session to continue in {self.workspace}. Leave out --continue.")
        # Before there is a session to clean up.
        model = self.settings.model(options.model) if options.model or not wanted else None
        session = self.sessions.open(wanted) if wanted else self.sessions.create()
        logged, is_unknown = session.view.mode, mode_is_unknown(session.view)
        try:
            if (was := folder_of(session.view)) != self.workspace and not options.here:
                raise OtherFolder(session.id, was, self.workspace)
            mode = options.permission_mode or mode_on_opening(session.view)
            await self._enter(session, model or self._model_of(session), mode)
        except BaseException:
            close(session, self.sessions)
            raise
        for warning in self.settings.warnings:
            self.host.warn(warning)
        if logged == "full-access" and options.permission_mode is None:
            self.host.tell(
                f"This session had full access, and resumes in {mode}. "
                "/permissions full-access gives it back.",
                code="full-access-dropped",
                mode=mode,
            )
        if is_unknown and options.permission_mode is None:
            self.host.tell(
                "This session's log does not say which mode it had, so it resumes read-only. "
                "/permissions workspace-write lets it write.",
                code="mode-unknown",
            )

    async def _enter(self, session: Session, model: Model, mode: Mode) -> None:
        session.listeners.append(self._emit)
        sweeper = Sweeper(
            self.sessions.folder, session.spills.folder, self._spill.cleanup_period_days
        )
        permissions = Permissions(session, mode, self.options.ask)
        self._open, self._sweeper = await self._started(session, model, permissions), sweeper

    async def _started(
        self, session: Session, model: Model, permissions: Permissions
    ) -> OpenSession:
        host = Host(
            settings=self.settings,
            session=session,
            workspace=self.workspace,
            permissions=permissions,
            model=model,
            questioner=self.options.question,
            prompt_waits=self.options.prompt_waits,
        )
        opened = OpenSession(host, self.sessions, self.options)
        await opened.start([lambda host: self._add_commands(self, host)])
        return opened

    async def _leave(self, opened: OpenSession, sweeper: Sweeper) -> None:
        await opened.stop()
        close(opened.host.session, self.sessions)
        sweeper.finish()

    async def _may_move(self, was: Path) -> bool:
        title = f"That session worked in {was}. Go on with it in {self.workspace}?"
        choices = [Choice("stay", "No"), Choice("move", "Yes, its commands will run here")]
        return await self.host.ask(Question(title, choices, code="move-session")) == "move"

    def _model_of(self, session: Session) -> Model:
        if route := session.view.route:
            with suppress(UsageError):  # it may have left the settings since
                if not self.settings.listed or route.model in self.settings.listed:
                    return self.settings.model(route.model)
        return self.settings.model()

    def _emit(self, event: Live) -> None:
        if isinstance(event, Reply):
            self._sweeper.start_if_due()
        for listener in tuple(self._listeners):
            listener(event)


def _saved_at(settings: Settings) -> dict[Path, tuple[int, int]]:
    """The time and size of each settings file, unless one is a pipe, which cannot be read again."""
    if any(path.is_fifo() for path in settings.files):
        return {}
    found = {}
    for path in (settings_file(settings.home), *settings.files):
        with suppress(OSError):
            status = path.stat()
            found[path] = (status.st_mtime_ns, status.st_size)
    return found


def _plugin_settings(settings: Settings) -> dict[str, object]:
    return {
        row.id: row.settings for row in settings.rows.values() if row.enabled and row.type.setup
    }
