"""What a session can be doing."""

from enum import StrEnum

__all__ = ["State"]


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
