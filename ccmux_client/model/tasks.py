"""The tasks of all hosts, kept current from events."""

from ccmux.events import Event, SessionInfo, Snapshot, TaskChanged, TaskInfo, TaskRemoved


class TaskTable:
    """One thread may apply events while others read: the table is replaced, never changed."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[str | None, str], TaskInfo] = {}

    def apply(self, event: Event) -> None:
        if isinstance(event, Snapshot):
            others = {key: task for key, task in self._tasks.items() if key[0] != event.host}
            self._tasks = others | {(event.host, task.id): task for task in event.tasks}
        elif isinstance(event, TaskChanged):
            self._tasks = self._tasks | {(event.host, event.task.id): event.task}
        elif isinstance(event, TaskRemoved):
            self._tasks = {key: task for key, task in self._tasks.items() if key != (event.host, event.id)}

    def all(self) -> list[TaskInfo]:
        """Each host's, the oldest first."""
        return list(self._tasks.values())

    def get(self, id: str, host: str | None = None) -> TaskInfo | None:
        return self._tasks.get((host, id))

    def of_session(self, info: SessionInfo) -> list[TaskInfo]:
        return [task for task in self._tasks.values() if (task.host, task.uid) == (info.host, info.uid)]
