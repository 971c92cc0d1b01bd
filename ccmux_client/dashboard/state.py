"""All that the dashboard shows, apart from how it is drawn."""

import time
from typing import NamedTuple

from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import TaskState
from ccmux_client.model.answers import AnswerGuard
from ccmux_client.model.previews import Previews
from ccmux_client.model.session_list import SessionListing
from ccmux_client.model.sessions import SessionKey, SessionModel, key_of
from ccmux_client.model.task_list import TaskListing
from ccmux_client.widgets.form import Form
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.palette import Palette

_MESSAGE_DURATION_S, _PROBLEM_DURATION_S = 3.0, 15.0


class StatusMessage(NamedTuple):
    text: str
    problem: bool
    until: float


class MergeFailure(NamedTuple):
    """`prompt` asks the agent to fix it. `output` is the check's, unless it was a conflict."""

    state_since: float
    """The session's, as the merge began."""
    prompt: str
    output: str | None


class DashboardState:
    def __init__(
        self, feed: SessionModel, previews: Previews, guard: AnswerGuard, palette: Palette, prefix: str, *, demo: bool
    ) -> None:
        self.feed = feed
        self.previews = previews
        self.palette = palette
        self.prefix = prefix
        self.demo = demo
        self.listing = SessionListing()
        self.tasks = TaskListing()
        self.showing_tasks = False
        self.grid = False
        self.form: Form | None = None
        self.pager: Pager | None = None
        self.notice: StatusMessage | None = None
        self.guard = guard
        self.expected: SessionKey | None = None
        """A session that is selected once it is listed: one that has just been started, or that the user came from."""
        self.unfinished: list[str] = []
        """What would be cut short if the dashboard closed, each as a sentence."""
        self.merge_failures: dict[SessionKey, MergeFailure] = {}

    @property
    def current(self) -> SessionInfo | None:
        """The session that keys act on. In the list of tasks it is the selected task's."""
        if not self.showing_tasks:
            return self.listing.current
        task = self.tasks.current
        return next((info for info in self.listing.all if task and key_of(info) == (task.host, task.uid)), None)

    @property
    def task(self) -> TaskInfo | None:
        """The task that keys act on. In the list of sessions it is the one that has failed, or else the latest."""
        if self.showing_tasks:
            return self.tasks.current
        if (info := self.listing.current) is None:
            return None
        return (self.failed_task(info) if info.attention == "failed" else None) or self.tasks.latest_of(info)

    def merge_failure(self, info: SessionInfo) -> MergeFailure | None:
        """Only until the agent works again, something else fails, or the work is merged."""
        failure = self.merge_failures.get(key_of(info))
        superseded = info.work or (info.failure and info.failure.source != "merge")
        return failure if failure and failure.state_since == info.state_since and not superseded else None

    def failed_task(self, info: SessionInfo) -> TaskInfo | None:
        """The task whose failure the session's row shows, or its latest if that failed since the agent last worked."""
        if info.failure:
            return next((task for task in self.tasks.of_session(info) if task.id == info.failure.task), None)
        task = self.tasks.latest_of(info)
        recent = task and task.state is TaskState.FAILED and task.state_since >= info.state_since
        return task if recent else None

    def open_page(self, pager: Pager, *, instead_of: Pager | None = None) -> bool:
        """Opens a page that had to be fetched. Returns False if the user has gone on to something else."""
        if self.form is None and self.pager is instead_of:
            self.pager = pager
        return self.pager is pager

    def show_message(self, text: str, *, problem: bool = False, seconds: float | None = None) -> None:
        until = time.monotonic() + (seconds or (_PROBLEM_DURATION_S if problem else _MESSAGE_DURATION_S))
        self.notice = StatusMessage(text, problem, until)

    def refresh(self) -> None:
        """Comes just before each drawing, so that keys act on what was last drawn."""
        listing, now = self.listing, time.monotonic()
        self.tasks.update(self.feed.tasks.all(), self.feed.urgent_tasks(), listing.filter, time.time())
        listing.update(self.feed.sessions(), self.feed.down)
        if self.expected and any(key_of(info) == self.expected for info in listing.order):
            listing.selected, self.expected = self.expected, None
        if self.notice and now >= self.notice.until:
            self.notice = None
        self.guard.show(self.current, self.feed.down)
        about, shown = self.pager and self.pager.about, self.guard.shown
        if about and not (shown and about == (shown.key, shown.request.id)):
            self.pager = None
