"""One run of a recognised program."""

import contextlib

import msgspec
from msgspec.structs import asdict, replace

from ccmux.detect.evidence.faults import Faults
from ccmux.detect.evidence.observations import Facts, Observation
from ccmux.detect.evidence.reading import BY_ACTIVITY, Reading, Tracker
from ccmux.detect.identify.recognition import Recognition
from ccmux.detect.identify.registry import Kind
from ccmux.states import State
from ccmux.terminal.frame import Frame


class KnownFacts:
    """The files are exact, so they win. They also lag, so a change that is seen after them wins over them."""

    def __init__(self) -> None:
        self.all = self._seen = self._told = Facts()

    def tell(self, told: Facts) -> None:
        self._told = told
        self.all = replace(self._seen, **{key: value for key, value in asdict(told).items() if value is not None})

    def see(self, seen: Facts) -> None:
        before, told = self._seen, self._told
        if seen == before:
            return
        if told.session_id and seen.session_id not in (None, before.session_id, told.session_id):
            told = Facts(model=told.model)
        if before.model and seen.model not in (None, before.model):
            told = replace(told, model=None)
        if seen.turn_tokens != before.turn_tokens:
            told = replace(told, turn_tokens=None)
        self._seen = seen
        self.tell(told)


STARTING = Reading(state=State.STARTING, confidence=0.0, source="activity", why="nothing is recognised yet")

_START_UP = 15.0
_BLIND = 1.5


class AgentRun:
    """Wraps the program's tracker, which is a rule file's or a plug-in's to break."""

    def __init__(self, kind: Kind, sighting: Recognition, faults: Faults, now: float) -> None:
        self.kind = kind
        self.sighting = sighting
        self._faults = faults
        self._tracker: Tracker | None = faults.attempt(kind.name, now, kind.tracker)
        self._behind = False
        """The tracker missed the latest frame, so what it would say is about an older one."""
        self._last = STARTING
        self._blind_until: float | None = now + _START_UP
        self._facts = KnownFacts()

    def observe(self, observation: Observation, now: float) -> None:
        if isinstance(observation, Facts):
            self.facts(now)
            self._facts.tell(observation)
        elif self._tracker:
            taken = self._faults.attempt(self.kind.name, now, _give, self._tracker, observation, now)
            if isinstance(observation, Frame):
                self._behind = not taken

    def reading(self, now: float) -> Reading | None:
        """Never None for exhaustive rules: where they see nothing, the last state holds briefly, then `unknown`."""
        found = None
        if self._tracker and not self._behind:
            found = self._faults.attempt(self.kind.name, now, self._tracker.reading, now)
        if not self.kind.exhaustive:
            return found
        if found and found.state is not State.STARTING:
            self._last, self._blind_until = found, None
            return found
        if self._blind_until is None:
            self._blind_until = now + _BLIND
        if now < self._blind_until:
            return replace(self._last, draft=None, dialog=None)
        why = self._faults.reason(self.kind.name, now) or f"no rule of {self.kind.name} matches the screen"
        return Reading(state=State.UNKNOWN, confidence=BY_ACTIVITY, source="decay", why=why)

    def evidence(self, now: float) -> list[Reading]:
        return (self._tracker and self._faults.attempt(self.kind.name, now, self._tracker.evidence, now)) or []

    def facts(self, now: float) -> Facts:
        if seen := self._tracker and self._faults.attempt(self.kind.name, now, self._tracker.facts):
            self._facts.see(seen)
        return self._facts.all

    def deadline(self, now: float) -> float | None:
        own = self._faults.attempt(self.kind.name, now, self._tracker.deadline, now) if self._tracker else None
        blind = self._blind_until if self.kind.exhaustive else None
        return min((time for time in (own, blind) if time is not None and time > now), default=None)

    def save(self) -> bytes:
        return (self._tracker and self._faults.attempt(self.kind.name, 0.0, self._tracker.save)) or b""

    def take_over(self, saved: bytes, last: Reading, facts: Facts, now: float) -> None:
        """Carries on from another tracker of the same program, whose rules or whose server have been replaced."""
        self._last = last
        if last.state is not State.STARTING:
            self._blind_until = now + _BLIND
        if self._tracker and saved:
            # Another release, or another form of rule file, may have written it.
            with contextlib.suppress(msgspec.MsgspecError):
                self._tracker.restore(saved)
        self.observe(facts, now)


def _give(tracker: Tracker, observation: Observation, now: float) -> bool:
    tracker.observe(observation, now)
    return True
