"""Joins the reporters to the server."""

import logging
from collections.abc import Awaitable, Callable

import trio

from ccmux_server.alerts.alerts import Alerts
from ccmux_server.alerts.notifier import Notifier
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.services import Services
from ccmux_server.status.projects import ProjectStatusTracker
from ccmux_server.status.status_file import StatusFile
from ccmux_server.usage.recorder import UsageRecorder

log = logging.getLogger(__name__)


class Reporters:
    """They listen from the start, since loading the sessions already tells of those that ended with no server."""

    def __init__(self, services: Services, sessions: SessionRegistry) -> None:
        self._status_file = StatusFile(services)
        self._notifier = Notifier(services)
        self._alerts = Alerts(sessions, self._notifier.notify)
        self.board = ProjectStatusTracker(services, sessions, self._status_file.show)
        self.meter = UsageRecorder(services, sessions)
        services.log.listeners += [self._alerts.handle_event, self.board.handle_event, self.meter.handle_event]

    async def run(self) -> None:
        """Starts once the sessions are loaded. A server that answers once never runs it."""
        self._alerts.sync_sessions()
        async with trio.open_nursery() as nursery:
            for job in (self.board.run, self._status_file.run, self._notifier.run, self.meter.run):
                nursery.start_soon(_keep_running, job)

    def tick(self) -> None:
        """The server's one tick, once a second."""
        self.board.tick()
        self._status_file.tick()
        self._notifier.tick()

    def close(self, *, stopping: bool) -> None:
        """The server ends: for good if `stopping`, else for another to take over."""
        if stopping:
            self.board.clear()
            self._status_file.empty()
        self.meter.close()


async def _keep_running(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await job()
        except Exception:  # no report is worth the server
            log.exception("a reporter failed, and starts again")
            await trio.sleep(5)
