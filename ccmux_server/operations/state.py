"""The parts of a server, joined together. Each is handed only the parts that it uses."""

import time
from collections.abc import Awaitable, Callable

import trio

from ccmux.base.paths import Paths
from ccmux_server.agents.log import ConversationLogs
from ccmux_server.alerts.alerts import Alerts
from ccmux_server.alerts.notifier import Notifier
from ccmux_server.alerts.tasks import TaskAlerts
from ccmux_server.events.log import EventLog
from ccmux_server.events.segments import Segments
from ccmux_server.keeper.client import KeeperClient, SessionHandover
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.store import SessionStore
from ccmux_server.status.projects import ProjectStatusTracker
from ccmux_server.status.status_file import StatusFile
from ccmux_server.system.health import Problems, logging_faults
from ccmux_server.system.timing import KeyedLocks, Signal
from ccmux_server.tasks.actions import TaskActions
from ccmux_server.tasks.environments import TaskEnvironments
from ccmux_server.tasks.queue import TaskQueue
from ccmux_server.tasks.scheduler import TaskScheduler
from ccmux_server.tasks.store import TaskStore
from ccmux_server.turns.recorder import TurnRecorder
from ccmux_server.usage.recorder import UsageRecorder


class ServerState:
    """What an operation can reach. With `once` there is no keeper: the server answers one request from the disk."""

    def __init__(
        self, paths: Paths, nursery: trio.Nursery, keeper: KeeperClient, problems: Problems, *, once: bool
    ) -> None:
        self.paths = paths
        self.nursery = nursery
        """For work that must go on after the request that began it."""
        self.keeper = keeper
        self.problems = problems
        self.once = once
        self.started_at = time.time()
        self.settings = Settings(paths, problems)
        self.events = EventLog(Segments(paths.events), problems, lambda memo: keeper.save_memo(events=memo))
        self.store = SessionStore(paths, problems)
        self.sessions = SessionRegistry(nursery, self.settings, self.events, keeper, self.store, problems)
        environments = TaskEnvironments(lambda memo: keeper.save_memo(tasks=memo))
        self.tasks = TaskQueue(TaskStore(paths.tasks), environments, self.events, problems)
        self.task_scheduler: TaskScheduler
        self.logs = ConversationLogs()
        self.search_slots = trio.Semaphore(2)
        self.turns = TurnRecorder(nursery, self.settings, self.sessions, problems)
        self.session_locks = KeyedLocks()
        """By uid. Held to start, end or rename that session."""
        self.folders_being_removed: set[str] = set()
        self.refusing_starts = False
        self.closing: str | None = None
        """`stop` or `restart`."""
        self.next_python: str | None = None
        """The Python that is to run the next server."""
        self.changed = Signal()
        """Fires when the server begins to close, a start is over, or a client has left."""

        # These listen from the start, since loading the sessions already tells of those that ended with no server.
        self._status_file = StatusFile(self.settings, problems)
        self._notifier = Notifier(self.settings, problems)
        self._alerts = Alerts(self.sessions, self.settings, self._notifier.notify)
        self.projects = ProjectStatusTracker(paths, self.events, self.sessions, problems, self._status_file.show)
        self.usage = UsageRecorder(self.settings, self.events, self.sessions, problems)
        self.events.listeners += [self._alerts.handle_event, self.projects.handle_event, self.usage.handle_event]

    def start(self, from_keeper: dict[str, SessionHandover], task_actions: TaskActions) -> None:
        self.events.restore_memo(self.keeper.memo.events)
        self.sessions.load(from_keeper)
        alerts = TaskAlerts(
            self.events, self.sessions, lambda id: self.tasks.find(id).failed_after, self._notifier.notify
        )
        self.events.listeners.append(alerts.handle_event)
        self.tasks.environments.restore(self.keeper.memo.tasks)
        self.tasks.load()
        self.task_scheduler = TaskScheduler(
            self.nursery, self.tasks, task_actions, lambda: self.settings.config.tasks.parallel
        )
        self.events.listeners.append(self.task_scheduler.handle_event)
        if not self.once:
            self.nursery.start_soon(_restart_on_error, self.task_scheduler.run)
            self._alerts.sync_sessions()
            self.turns.start()
            self.events.listeners.append(self.turns.handle_event)
            for job in (self.projects.run, self._status_file.run, self._notifier.run, self.usage.run):
                self.nursery.start_soon(_restart_on_error, job)

    def tick(self) -> None:
        """The server's one timer, once a second."""
        self.refresh_settings()
        self.projects.tick()
        self._status_file.tick()
        self._notifier.tick()
        self.turns.tick()

    def refresh_settings(self) -> None:
        if self.settings.refresh():
            self.tasks.changed.notify()  # more may run at once now
            for session in self.sessions:
                for event in session.program.use_settings(self.settings) if session.program else ():
                    session.publish(event)

    def close(self, reason: str, next_python: str | None = None) -> None:
        if not self.closing:
            self.closing, self.next_python = reason, next_python
            self.changed.notify()
            self.events.changed.notify()

    async def save(self, *, stopping: bool) -> None:
        """Stores all that must outlast this server, which ends for good if `stopping`."""
        self.sessions.prepare_handover()
        if stopping:
            self.projects.clear()
            self._status_file.empty()
        self.usage.close()
        await self.store.flush()


async def _restart_on_error(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        with logging_faults("a background job"):
            await job()
        await trio.sleep(5)
