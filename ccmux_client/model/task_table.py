"""The tasks of all hosts, kept current from events, and the words that describe one."""

from ccmux.base.text import one_line
from ccmux.events import Event, SessionInfo, Snapshot, TaskAttentionChanged, TaskChanged, TaskInfo, TaskRemoved
from ccmux.states import State, TaskState
from ccmux_client.model.labels import reset_time

_LIKE_SESSION_STATE = {
    TaskState.QUEUED: State.STARTING,
    TaskState.RUNNING: State.ACTIVE,
    TaskState.NEEDS_INPUT: State.AWAITING_CONFIRMATION,
    TaskState.CHECKING: State.ACTIVE,
    TaskState.IN_REVIEW: State.AWAITING_CONFIRMATION,
    TaskState.DONE: State.IDLE,
    TaskState.FAILED: State.ERROR,
    TaskState.CANCELLED: State.EXITED,
}


def like_session_state(task: TaskInfo) -> State:
    """A task has the colour of that state."""
    return State.ACTIVE if is_with_forge(task) and not task.waits_for_user else _LIKE_SESSION_STATE[task.state]


def is_with_forge(task: TaskInfo) -> bool:
    """Whether it waits for its pull request to be merged. It needs the user only if `waits_for_user` says so."""
    return task.state is TaskState.IN_REVIEW and task.pr and not task.can_accept


def awaits_review(task: TaskInfo) -> bool:
    """Whether it waits for the user to read its work and accept it."""
    return task.state is TaskState.IN_REVIEW and not is_with_forge(task)


def has_landed(task: TaskInfo) -> bool:
    """A task that was to merge can also be done with nothing to land."""
    return task.state is TaskState.DONE and task.commit is not None


def under_way(task: TaskInfo) -> str:
    """Describes the attempt that has no outcome yet."""
    return "in review" if task.state is TaskState.IN_REVIEW else "under way"


def task_detail(task: TaskInfo, now: float, *, say_merged: bool = True) -> str:
    """One line: why it waits or has failed, what is being checked, or the start of its answer."""
    if task.reason:
        return one_line(f"{task.reason} ({reset})" if (reset := reset_time(task, now)) else task.reason)
    if task.state is TaskState.QUEUED and (earlier := [*task.after, *filter(None, [task.on])]):
        return f"after {', '.join(dict.fromkeys(earlier))}"
    if task.state is TaskState.CHECKING:
        landing = "pushing its work" if task.pr else f"merging into {task.target}" if task.target else ""
        return one_line(task.check or landing)
    if task.state is TaskState.DONE:
        first_line = one_line((task.answer or "").strip().partition("\n")[0])
        return f"merged: {first_line}".rstrip(": ") if say_merged and has_landed(task) else first_line
    return ""


class TaskTable:
    """One thread may apply events while others read: the table is replaced, never changed."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[str | None, str], TaskInfo] = {}
        self._urgent: frozenset[tuple[str | None, str]] = frozenset()

    def apply(self, event: Event) -> None:
        if isinstance(event, Snapshot):
            others = {key: task for key, task in self._tasks.items() if key[0] != event.host}
            self._tasks = others | {(event.host, task.id): task for task in event.tasks}
            elsewhere = frozenset(key for key in self._urgent if key[0] != event.host)
            self._urgent = elsewhere | {(event.host, id) for id in event.task_attention or ()}
        elif isinstance(event, TaskAttentionChanged):
            changed = {(event.host, event.id)}
            self._urgent = self._urgent | changed if event.attention else self._urgent - changed
        elif isinstance(event, TaskChanged):
            self._tasks = self._tasks | {(event.host, event.task.id): event.task}
        elif isinstance(event, TaskRemoved):
            self._tasks = {key: task for key, task in self._tasks.items() if key != (event.host, event.id)}

    def all(self) -> list[TaskInfo]:
        """Each host's, the oldest first."""
        return list(self._tasks.values())

    def urgent(self) -> list[TaskInfo]:
        """Those that need the user and have no session to show that. The waiting come first."""
        found = filter(None, map(self._tasks.get, self._urgent))
        return sorted(found, key=lambda task: (task.state.ended, task.state_since, task.id))

    def get(self, id: str, host: str | None = None) -> TaskInfo | None:
        return self._tasks.get((host, id))

    def of_session(self, info: SessionInfo) -> list[TaskInfo]:
        return [task for task in self._tasks.values() if (task.host, task.uid) == (info.host, info.uid)]


def fallback_words(task: TaskInfo) -> str | None:
    if task.fallback and task.first_agent:
        return f"{task.fallback} took over from {task.first_agent} at a usage limit"
    return task.fallback and f"{task.fallback}, at a usage limit"
