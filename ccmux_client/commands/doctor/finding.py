"""What a check found."""

from enum import Enum
from typing import NamedTuple


class Level(Enum):
    OK = "ok"
    NOTE = "note"
    """Nothing is broken, but the user may want to act."""
    FAULT = "fault"


class Finding(NamedTuple):
    """Unless all is well, `text` names the cause and the mend."""

    level: Level
    topic: str
    text: str


def ok(topic: str, text: str) -> Finding:
    return Finding(Level.OK, topic, text)


def note(topic: str, text: str) -> Finding:
    return Finding(Level.NOTE, topic, text)


def fault(topic: str, text: str) -> Finding:
    return Finding(Level.FAULT, topic, text)
