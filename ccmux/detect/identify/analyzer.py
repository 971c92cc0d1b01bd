"""Detection written in Python, for a tool that a rule file cannot describe."""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

from ccmux.detect.evidence.commands import Command
from ccmux.detect.evidence.observations import Observation, Process
from ccmux.detect.evidence.reading import BY_RULE, TTL, Reading, Tracker
from ccmux.detect.sources.tools import ScreenTracker
from ccmux.states import State
from ccmux.terminal.frame import Frame

_NEVER_DECAY = (State.IDLE, State.AWAITING_CONFIRMATION)


class Status(Struct, frozen=True):
    """An analyzer's verdict. Unless it is idle or a confirmation, it decays `ttl_seconds` after the last frame."""

    state: State
    description: str = ""
    confidence: float = BY_RULE
    ttl_seconds: float | None = TTL

    def __post_init__(self) -> None:
        if not isinstance(self.state, State) or self.state in (State.STARTING, State.EXITED):
            raise ValueError(f"{self.state!r} is not a State that an analyzer can report")
        if not isinstance(self.description, str) or not 0 <= self.confidence <= 1:
            raise ValueError("the description must be text, and the confidence between 0 and 1")
        if self.ttl_seconds is not None and not 0 < self.ttl_seconds <= 86400:
            raise ValueError("ttl_seconds must be None, or above 0 and at most a day")


class Analyzer(Protocol):
    """A plug-in. One instance is asked to `match` for all sessions, and each run of its tool gets another."""

    name: str

    def match(self, frame: Frame, processes: Sequence[Process]) -> bool:
        """Whether the session runs this analyzer's tool. A replay may have no processes."""

    def parse(self, frame: Frame) -> Status | None:
        """None leaves the verdict to the heuristics."""


class AnalyzerKind:
    exhaustive = False

    def __init__(self, make: Callable[[], Analyzer]) -> None:
        self._make = make
        self._matcher = make()
        self.name = self._matcher.name

    def runs_as(self, command: Command) -> bool:
        return bool(self._matcher.match(Frame(lines=("",), cols=1), (command.process,)))

    def shows(self, frame: Frame, processes: Sequence[Process]) -> bool:
        return bool(self._matcher.match(frame, processes))

    def tracker(self) -> Tracker:
        return _AnalyzerTracker(self._make())


class _AnalyzerTracker(ScreenTracker):
    def __init__(self, analyzer: Analyzer) -> None:
        super().__init__()
        self._analyzer = analyzer

    def observe(self, observation: Observation, now: float) -> None:
        if not isinstance(observation, Frame):
            return
        self._reading = None
        if (status := self._analyzer.parse(observation)) is not None:
            ttl = None if status.state in _NEVER_DECAY else status.ttl_seconds
            self._reading = Reading(
                state=status.state,
                description=status.description,
                confidence=float(status.confidence),
                source="screen",
                why=f"the analyzer {self._analyzer.name}",
                until=None if ttl is None else now + ttl,
            )
