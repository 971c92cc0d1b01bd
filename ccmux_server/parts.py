"""The parts of a server, joined together. Each is handed only the parts that it uses."""

from collections.abc import Awaitable, Callable

import trio

from ccmux.base.paths import Paths
from ccmux.config.settings import Config
from ccmux_server.agents.log import ConversationLogs
from ccmux_server.agents.logins import LoginSync
from ccmux_server.agents.private_home import transcript_folders
from ccmux_server.alerts.alerts import Alerts
from ccmux_server.alerts.attention import Attention
from ccmux_server.alerts.notifier import Notifier
from ccmux_server.alerts.seen_failures import SeenFailures
from ccmux_server.alerts.tasks import TaskAlerts
from ccmux_server.checkouts.landings import Landings
from ccmux_server.checkouts.pull_requests import PullRequests
from ccmux_server.checkouts.refusals import RefusalPublisher
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.driving.operations import Drivers
from ccmux_server.driving.prompt_queue import PromptQueue
from ccmux_server.events.log import EventLog
from ccmux_server.events.segments import Segments
from ccmux_server.handing_over import Handovers
from ccmux_server.importing import Importer
from ccmux_server.keeper.client import KeeperClient, SessionHandover
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.review.operations import Reviews
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.store import SessionStore
from ccmux_server.starting import Starter
from ccmux_server.status.projects import ProjectStatusTracker
from ccmux_server.status.status_file import StatusFile
from ccmux_server.system.health import Problems, logging_faults
from ccmux_server.system.lifecycle import Lifecycle
from ccmux_server.tasks.budget import Budget
from ccmux_server.tasks.checkout_actions import TaskCheckouts
from ccmux_server.tasks.drafting import TaskDrafts
from ccmux_server.tasks.operations import TaskOperations
from ccmux_server.tasks.pull_actions import TaskPulls
from ccmux_server.tasks.queue import TaskQueue
from ccmux_server.tasks.reviewer_actions import TaskReviewers
from ccmux_server.tasks.scheduler import TaskScheduler
from ccmux_server.tasks.session_actions import TaskSessions
from ccmux_server.tasks.store import TaskStore
from ccmux_server.turns.recorder import TurnRecorder
from ccmux_server.usage.recorder import UsageRecorder


class ServerParts:
    def __init__(
        self, paths: Paths, nursery: trio.Nursery, keeper: KeeperClient, problems: Problems, *, once: bool
    ) -> None:
        self.paths = paths
        self.nursery = nursery
        """For work that must go on after the request that began it."""
        self.keeper = keeper
        self.problems = problems
        self.lifecycle = Lifecycle(once=once)
        self.settings = Settings(paths, problems)
        self.events = EventLog(Segments(paths.events), problems, lambda memo: keeper.save_memo(events=memo))
        self.store = SessionStore(paths, problems)
        self.sessions = SessionRegistry(nursery, self.settings, self.events, keeper, self.store, problems)
        environments = KeptEnvironments(lambda memo: keeper.save_memo(tasks=memo))
        self.tasks = TaskQueue(TaskStore(paths.tasks), environments, self.events, problems, self.settings.expiry)
        self.logs = ConversationLogs()
        self.checkouts = Checkouts(nursery, paths, self.sessions, self.events, problems)
        self.refusals = RefusalPublisher(self.checkouts.sandboxes, self.sessions, self.events)
        self.checkouts.sandboxes.transcript_folders = lambda: transcript_folders(self.settings.registry)
        self._logins = LoginSync(
            nursery,
            self.checkouts.sandboxes,
            lambda: any(one.info.sandbox and not one.has_ended for one in self.sessions),
            problems,
        )
        self.events.listeners.append(self._logins.handle_event)
        self.pulls = PullRequests(self.checkouts, self.settings, environments)
        self.landings = Landings(nursery, self.checkouts, self.pulls, environments, problems)
        self.starter = Starter(self.lifecycle, self.settings, keeper, self.checkouts, problems)
        self.handovers = Handovers(self.settings, self.checkouts, self.starter, self.logs)
        self.importer = Importer(self.settings, self.checkouts, self.starter)
        self.drivers = Drivers(nursery, self.sessions, self.checkouts, paths.log)
        self.prompts = PromptQueue(nursery, paths.prompts, self.sessions, self.drivers, problems)
        self.reviews = Reviews(paths.reviews, self.checkouts, self.prompts)
        self.prompts.on_given_up.append(self.reviews.take_back)
        self.checkouts.after_merge.append(self.reviews.notes_on_merge)
        self.checkouts.after_removal.append(self.reviews.clear)
        self.turns = TurnRecorder(nursery, self.settings, self.checkouts, problems)
        self.budget = Budget(self.tasks, lambda: self.settings.config.tasks, self._unread_config)
        self.task_sessions = TaskSessions(
            self.sessions, self.starter, self.handovers, self.drivers, environments, self.settings, problems
        )
        task_checkouts = TaskCheckouts(self.checkouts, self.landings, environments)
        reviewers = TaskReviewers(
            self.checkouts, task_checkouts, self.task_sessions, self.reviews, self.logs, self.settings, environments
        )
        task_pulls = TaskPulls(self.pulls, task_checkouts, environments)
        self.task_scheduler = TaskScheduler(
            nursery, self.tasks, self.task_sessions, task_checkouts, reviewers, task_pulls, self.budget
        )
        self.task_drafts = TaskDrafts(
            self.tasks, self.checkouts, self.task_sessions, reviewers, task_pulls, self.settings, self.budget
        )
        self.task_operations = TaskOperations(self.tasks, self.task_scheduler, self.checkouts, self.lifecycle, problems)
        self.checkouts.claims = self.task_scheduler.claims
        self.pulls.on_change.append(self.task_scheduler.note_pull_request)
        self.landings.on_landed.append(self.task_scheduler.note_landing)
        self.lifecycle.on_close.append(self.events.changed.notify)
        self.settings.on_change.append(self.tasks.changed.notify)  # more may run at once now

        # These listen from the start, since loading the sessions already tells of those that ended with no server.
        self._status_file = StatusFile(self.settings, problems)
        self._seen_failures = SeenFailures(f"{paths.state}/seen-failures.json", nursery, problems)
        self.attention = Attention(self.events, self.sessions, self._seen_failures, self._follows_a_failure)
        self._notifier = Notifier(self.settings, problems, self.attention.still_matters)
        self._alerts = Alerts(self.sessions, self.settings, self._notifier.notify, self.attention.has_running_task)
        self.projects = ProjectStatusTracker(paths, self.events, self.sessions, problems, self._status_file.show)
        self.usage = UsageRecorder(self.settings, self.events, self.sessions, problems)
        self.events.listeners += [self._alerts.handle_event, self.projects.handle_event, self.usage.handle_event]
        self.events.listeners.append(self.checkouts.handle_event)

    def by_class_name(self) -> dict[str, object]:
        """What an operation can ask for."""
        return {type(part).__name__: part for part in (self, *vars(self).values())}

    def start(self, from_keeper: dict[str, SessionHandover]) -> None:
        self.events.restore_memo(self.keeper.memo.events)
        self.sessions.load(from_keeper)
        alerts = TaskAlerts(self.events, self.sessions, self._follows_a_failure, self._notifier.notify)
        self.events.listeners.append(alerts.handle_event)
        self.tasks.environments.restore(self.keeper.memo.tasks)
        self.tasks.load()
        self.prompts.load()
        self.events.listeners.append(self.prompts.handle_event)
        self.attention.start(self.tasks.infos())
        self.events.listeners.append(self.task_scheduler.handle_event)
        self.landings.take_over()
        if not self.lifecycle.once:
            self.nursery.start_soon(self.checkouts.records.run)
            self.nursery.start_soon(_restart_on_error, self.checkouts.sandboxes.keep_syncing)
            self.nursery.start_soon(_restart_on_error, self.refusals.run)
            self.nursery.start_soon(_restart_on_error, self._logins.run)
            self.nursery.start_soon(_restart_on_error, self.task_scheduler.run)
            self.nursery.start_soon(_restart_on_error, self.pulls.run)
            self.events.listeners.append(self.pulls.handle_event)
            self._alerts.sync_sessions()
            self.turns.start()
            self.prompts.start()
            self.events.listeners.append(self.turns.handle_event)
            for job in (self.projects.run, self._status_file.run, self._notifier.run, self.usage.run):
                self.nursery.start_soon(_restart_on_error, job)

    def _unread_config(self) -> str | None:
        return self.settings.config_problem if self.settings.config == Config() else None

    def _follows_a_failure(self, id: str) -> object:
        return self.tasks.find(id).failed_after

    def tick(self) -> None:
        """The server's one timer, once a second."""
        self.settings.refresh()
        self.projects.tick()
        self._status_file.tick()
        self._notifier.tick()
        self._seen_failures.tick()
        self.turns.tick()

    async def save(self, *, stopping: bool) -> None:
        """Stores all that must outlast this server, which ends for good if `stopping`."""
        self.sessions.prepare_handover()
        if stopping:
            self.projects.clear()
            self._status_file.empty()
        self.usage.close()
        await self.checkouts.records.flush()
        await self._seen_failures.save()
        await self.store.flush()


async def _restart_on_error(job: Callable[[], Awaitable[None]]) -> None:
    while True:
        with logging_faults("a background job"):
            await job()
        await trio.sleep(5)
