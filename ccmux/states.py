"""What a session or a task can be doing."""

from enum import StrEnum

__all__ = ["State", "TaskState"]


class State(StrEnum):
    STARTING = "starting"
    IDLE = "idle"
    THINKING = "thinking"
    CODING = "coding"
    TOOL_USE = "tool_use"
    AWAITING_CONFIRMATION = "awaiting_confirmation"
    ACTIVE = "active"
    INSTALLING = "installing"
    ERROR = "error"
    UNKNOWN = "unknown"
    EXITED = "exited"

    @classmethod
    def _missing_(cls, value: object) -> "State":
        # A newer server may send a state that this release has never heard of.
        return cls.UNKNOWN

    @property
    def busy(self) -> bool:
        return self in _BUSY


_BUSY = frozenset({State.THINKING, State.CODING, State.TOOL_USE, State.ACTIVE, State.INSTALLING})


class TaskState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    NEEDS_INPUT = "needs_input"
    CHECKING = "checking"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    IN_REVIEW = "in_review"

    @property
    def ended(self) -> bool:
        return self in (TaskState.DONE, TaskState.FAILED, TaskState.CANCELLED)
