"""Which tasks are listed, in what order, and which is selected."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import TaskState
from ccmux_client.model.task_table import is_with_forge

_FAILURE_IS_NEWS_S = 86400
_ORDER = (
    TaskState.NEEDS_INPUT,
    TaskState.IN_REVIEW,
    TaskState.FAILED,
    TaskState.CHECKING,
    TaskState.RUNNING,
    TaskState.QUEUED,
)


class TaskKey(NamedTuple):
    """Names a task among those of all hosts."""

    host: str | None
    id: str


def task_key(task: TaskInfo) -> TaskKey:
    return TaskKey(task.host, task.id)


class TaskListing:
    """Those that need the user come first, then those under way, the queue, and the latest that have ended."""

    def __init__(self) -> None:
        self.all: Sequence[TaskInfo] = ()
        self.order: list[TaskInfo] = []
        self.without_session: list[TaskInfo] = []
        """Those that have yet to start, or have failed to in the last day, and do not need the user."""
        self.urgent: list[TaskInfo] = []
        """Those that need the user and have no session to show that."""
        self.selected: TaskKey | None = None
        self._by_session: dict[tuple[str | None, str | None], list[TaskInfo]] = {}

    @property
    def current(self) -> TaskInfo | None:
        return next((task for task in self.order if task_key(task) == self.selected), None)

    def update(self, tasks: Sequence[TaskInfo], urgent: Sequence[TaskInfo], filter: str, now: float) -> None:
        """`tasks` are the oldest first."""

        urgent_keys = set(map(task_key, urgent))

        def rank(task: TaskInfo) -> tuple[int, float]:
            over = task.state not in _ORDER or (task.state.ended and now - task.state_since > _FAILURE_IS_NEWS_S)
            over &= task_key(task) not in urgent_keys or task.state not in _ORDER
            if is_with_forge(task) and not task.waits_for_user:
                return _ORDER.index(TaskState.RUNNING), 1
            return (len(_ORDER), -task.state_since) if over else (_ORDER.index(task.state), 0)

        place, words = self._place(), filter.casefold().split()
        self.all, self._by_session = tasks, defaultdict(list)
        for task in tasks:
            self._by_session[task.host, task.uid].append(task)
        self.order = sorted((task for task in tasks if all(word in _about(task) for word in words)), key=rank)
        self.urgent = [task for task in self.order if task_key(task) in urgent_keys]
        unstarted = (task for task in self.order if task.session is None and rank(task)[0] < len(_ORDER))
        unstarted = (task for task in unstarted if not is_with_forge(task))
        self.without_session = [task for task in unstarted if task_key(task) not in urgent_keys]
        if self.current is None:
            self.selected = task_key(self.order[min(place, len(self.order) - 1)]) if self.order else None

    def of_session(self, info: SessionInfo) -> Sequence[TaskInfo]:
        """The oldest first."""
        return self._by_session.get((info.host, info.uid), ())

    def latest_of(self, info: SessionInfo) -> TaskInfo | None:
        """The one that it works on, or else the last that it has."""
        begun = (task for task in self.of_session(info) if task.state is not TaskState.QUEUED)
        return max(
            begun, key=lambda task: (not task.state.ended, not is_with_forge(task), task.state_since), default=None
        )

    def move(self, steps: int) -> None:
        if self.order:
            self.selected = task_key(self.order[max(0, min(self._place() + steps, len(self.order) - 1))])

    def _place(self) -> int:
        return next((place for place, task in enumerate(self.order) if task_key(task) == self.selected), 0)


def _about(task: TaskInfo) -> str:
    facts = task.host, task.id, task.state.replace("_", " "), task.session, task.branch, task.title, task.reason
    return " ".join(filter(None, facts)).casefold()
