"""Follows an agent by its screen, its title and its own reports."""

from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccmux.detect.agents.panes import main_pane
from ccmux.detect.agents.prompt import Prompt
from ccmux.detect.agents.regions import BRIEF, View
from ccmux.detect.agents.rules import AgentRules
from ccmux.detect.agents.screen import Activities, Sighting, read_draft, read_facts, short, sight
from ccmux.detect.agents.searches import Searches
from ccmux.detect.agents.status import clears, status_reading
from ccmux.detect.lines import is_key
from ccmux.detect.observations import Facts, Observation, StatusReport, Typed
from ccmux.detect.reading import Reading
from ccmux.states import State
from ccmux.terminal.frame import Frame

_REDRAW = 0.5
"""Seconds in which an agent has surely drawn the effect of a key."""
_DRAWING = 0.08
"""A report runs just ahead of its dialog. Waiting this long lets the first event carry the options."""


class Memory(Struct):
    """What a frame cannot show again."""

    report: Reading | None = None
    shown: Reading | None = None
    """What the screen said when it last said anything."""
    said: str = ""
    """The turn's latest description."""
    facts: Facts = Facts()
    error_seen_until: float = -inf
    """The user has typed since the error, so that it counts for nothing until this time."""


class AgentTracker:
    """A `Tracker` that needs nothing but a pattern file."""

    def __init__(self, rules: AgentRules) -> None:
        self._rules = rules
        self._memory = Memory()
        self._sighting: Sighting | None = None
        self._prompt = Prompt()
        self._activities = Activities(rules.activities)
        self._searches = Searches()
        self._lines: tuple[str, ...] = ()
        self._changed_at = 0.0
        self._dialog_due = -inf

    def observe(self, observation: Observation, now: float) -> None:
        self._catch_up(now)
        if isinstance(observation, Frame):
            self._see(observation, now)
        elif isinstance(observation, StatusReport):
            self._hear(observation.payload, now)
        elif isinstance(observation, Typed) and is_key(observation.data):
            self._feel(observation.data, now)

    def reading(self, now: float) -> Reading | None:
        verdict = self._verdict(now)
        if verdict is None:
            return None
        if verdict.state is State.ERROR and now < self._memory.error_seen_until:
            verdict = replace(verdict, state=State.IDLE, description="", why=f"{verdict.why}, and the user has typed")
        return replace(verdict, draft=None if verdict.state is State.AWAITING_CONFIRMATION else self._prompt.draft)

    def evidence(self, now: float) -> list[Reading]:
        return [reading for reading in (self._memory.report, self._screen(now)) if reading]

    def facts(self) -> Facts:
        return self._memory.facts

    def deadline(self, now: float) -> float | None:
        times = (self._memory.error_seen_until, self._sighting.until if self._sighting else inf, self._dialog_due)
        return min((at for at in times if now < at < inf), default=None)

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self._memory)

    def restore(self, saved: bytes) -> None:
        try:
            self._memory = msgspec.msgpack.decode(saved, type=Memory)
        except msgspec.DecodeError:
            # Another release wrote it. The screen is enough to go on with.
            self._memory = Memory()

    def _see(self, frame: Frame, now: float) -> None:
        memory, was = self._memory, self._memory.shown
        if frame.lines != self._lines:
            self._lines, self._changed_at = frame.lines, now
        self._prompt.sized(frame.cols, len(frame.lines), now)
        if self._prompt.just_typed(now):
            self._searches.forget_styles()
        view = View(main_pane(frame, self._rules.aside), self._rules.regions, self._searches)
        self._prompt.shown(read_draft(view, self._rules.draft), now)
        view.define(was=was.state.value if was else None, said=memory.said, **self._prompt.regions(now))
        sighting = self._activities.refine(sight(view, self._rules), view, now)
        self._adopt(sighting and self._with_expiry(sighting, view, now))
        memory.facts = read_facts(view, self._rules.facts, memory.facts)

    def _with_expiry(self, sighting: Sighting, view: View, now: float) -> Sighting:
        rule = sighting.rule
        if rule.lasts is not None:
            at_rest = Sighting(rule, State.IDLE, "", f"rule {rule.name!r} ran out", sure=False)
            return replace(sighting, until=self._changed_at + rule.lasts, then=at_rest)
        if rule.when.keys() & BRIEF:
            view.define(**dict.fromkeys(BRIEF))
            then = self._activities.refine(sight(view, self._rules), view, now)
            return replace(sighting, until=self._prompt.just_until, then=then)
        return sighting

    def _catch_up(self, now: float) -> None:
        while self._sighting and now >= self._sighting.until:
            self._adopt(self._sighting.then)

    def _adopt(self, sighting: Sighting | None) -> None:
        self._sighting, memory = sighting, self._memory
        if sighting is None or sighting.state is None:
            return
        if sighting.state.busy:
            memory.error_seen_until = -inf
            if memory.shown and same_kind(memory.shown.state, State.IDLE):
                memory.facts = replace(memory.facts, turn_tokens=None)
        memory.said = "" if sighting.state is State.IDLE else sighting.description or memory.said
        memory.shown = Reading(
            state=sighting.state,
            description=sighting.description,
            confidence=self._rules.confidence,
            source="screen",
            why=sighting.why,
            dialog=sighting.dialog,
        )

    def _hear(self, payload: str, now: float) -> None:
        report, ignored = status_reading(payload), self._rules.ignore_reports
        if clears(payload) or (report and ignored and ignored.search(report.description)):
            self._memory.report = None
        elif report:
            self._memory.report = replace(report, description=short(report.description))
            self._dialog_due = now + _DRAWING if report.dialog else -inf
            if report.state.busy:
                self._memory.error_seen_until = -inf

    def _feel(self, data: bytes, now: float) -> None:
        submits = self._prompt.typed(data, now)
        if (verdict := self._verdict(now)) and verdict.state is State.ERROR:
            # The next turn may fail before any frame shows it busy.
            self._memory.error_seen_until = now + _REDRAW if submits else inf

    def _screen(self, now: float) -> Reading | None:
        self._catch_up(now)
        shown = self._memory.shown
        if self._sighting is None or shown is None:
            return None
        if self._sighting.state:
            return shown
        # Keys would go to whatever covers the dialog.
        dialog = shown.dialog and replace(shown.dialog, keys=((),) * len(shown.dialog.keys), dismiss=())
        return replace(shown, dialog=dialog, why=f"{shown.why}, kept by {self._sighting.why}")

    @property
    def _screen_is_sure(self) -> bool:
        return self._sighting is not None and self._sighting.sure

    def _verdict(self, now: float) -> Reading | None:
        screen, report = self._screen(now), self._memory.report
        if report is None:
            return screen
        if screen and (screen.state is report.state or (screen.state.busy and report.state.busy)):
            # The screen says more than `working`, and a report's message goes on naming a tool that has ended.
            return credited(report if report.state is State.ERROR and report.description else screen, report)
        if screen and self._sighting and self._screen_is_sure and (screen.dialog or self._sighting.rule.overrules):
            return screen
        if screen and screen.state.busy and now < self._dialog_due:
            return screen
        return replace(report, state=State.THINKING, description="") if report.state.busy else report


def same_kind(one: State, other: State) -> bool:
    """Whether both are busy, both at rest, or the same."""
    return one is other or (one.busy and other.busy) or {one, other} == {State.IDLE, State.ERROR}


def credited(reading: Reading, witness: Reading) -> Reading:
    """`reading`, with the standing of a better source that agrees with it."""
    if reading is witness:
        return reading
    return replace(reading, confidence=witness.confidence, source=witness.source, why=f"{witness.why}; {reading.why}")
