"""Debounces readings into events: how long a change must hold depends on what acting on it too early would cost."""

import logging

from msgspec.structs import asdict, replace

from ccmux.base.text import one_line
from ccmux.detect.evidence.observations import Facts
from ccmux.detect.evidence.reading import BY_HEURISTIC, BY_RULE, Reading
from ccmux.events import Confirmation, InfoChanged, SessionEvent, SessionInfo, StateChanged
from ccmux.states import State

log = logging.getLogger("ccmux.detect")

REST = 0.15
FIRST_REST = 0.3
"""Some agents draw a ready input box just before they ask whether to trust the folder."""
GUESS = 0.1
REWORDING = 0.25
COUNTING = 1.0
_LONGEST_DESCRIPTION = 200
_NEVER = float("-inf")


class Debouncer:
    def __init__(self) -> None:
        self.said = StateChanged(at=_NEVER, state=State.STARTING, previous=State.STARTING, source="")
        self.facts = Facts()
        self.deadline: float | None = None
        self._facts_at = _NEVER
        self._state, self._since = State.STARTING, 0.0

    def resume(self, info: SessionInfo) -> None:
        names = ("agent", "state", "description", "confidence", "source", "confirmation")
        self.said = replace(self.said, **{name: getattr(info, name) for name in names})
        self.facts = Facts(**{name: getattr(info, name) for name in Facts.__struct_fields__})

    def update(
        self, agent: str | None, reading: Reading, confirmation: Confirmation | None, facts: Facts, now: float
    ) -> list[SessionEvent]:
        events: list[SessionEvent] = []
        self.deadline = None
        if self._is_due(self._state_due(agent, reading, confirmation, now), now):
            self.said = StateChanged(
                at=now,
                agent=agent,
                state=reading.state,
                previous=self.said.state,
                description=_description(reading),
                confidence=reading.confidence,
                source=reading.source,
                confirmation=confirmation,
            )
            log.debug("%s: %s -> %s by %s: %s", agent, self.said.previous, reading.state, reading.source, reading.why)
            events.append(self.said)
        counting = replace(facts, turn_tokens=self.facts.turn_tokens) == self.facts
        if facts != self.facts and self._is_due(self._facts_at + COUNTING if counting else now, now):
            # A count that rides on other news would beat the limit.
            early = now < self._facts_at + COUNTING and facts.turn_tokens is not None
            events += self.tell(replace(facts, turn_tokens=self.facts.turn_tokens) if early else facts, now)
            if facts != self.facts:
                self._is_due(self._facts_at + COUNTING, now)
        return events

    def tell(self, facts: Facts, now: float) -> list[SessionEvent]:
        if facts == self.facts:
            return []
        if facts.turn_tokens != self.facts.turn_tokens:
            self._facts_at = now
        self.facts = facts
        return [InfoChanged(at=now, **asdict(facts))]

    def _is_due(self, due: float | None, now: float) -> bool:
        if due is not None and due > now:
            self.deadline = min(due, self.deadline or due)
        return due is not None and due <= now

    def _state_due(
        self, agent: str | None, reading: Reading, confirmation: Confirmation | None, now: float
    ) -> float | None:
        said = self.said
        if reading.state is not self._state:
            self._state, self._since = reading.state, now
        if reading.state is not said.state:
            return self._since + _hold(said.state, reading)
        if agent != said.agent or _outline(confirmation) != _outline(said.confirmation):
            return now
        if reading.state is State.STARTING:
            return None
        # An agent's screen, status and hooks take turns to be the freshest, and that is no news.
        sources = {said.source, reading.source}
        same_rung = min(said.confidence, reading.confidence) >= BY_RULE and "file" not in sources
        same_grounds = same_rung or (len(sources) == 1 and said.confidence == reading.confidence)
        if same_grounds and _description(reading) == said.description and confirmation == said.confirmation:
            return None
        return said.at + REWORDING


def _hold(said: State, reading: Reading) -> float:
    if reading.state is State.IDLE:
        return FIRST_REST if said is State.STARTING else REST
    if reading.state in (State.ERROR, State.UNKNOWN):
        return REST
    return GUESS if reading.state.busy and reading.confidence <= BY_HEURISTIC else 0.0


def _outline(confirmation: Confirmation | None) -> tuple[str, bool] | None:
    return (confirmation.id, bool(confirmation.options)) if confirmation else None


def _description(reading: Reading) -> str:
    return one_line(reading.description, _LONGEST_DESCRIPTION)
