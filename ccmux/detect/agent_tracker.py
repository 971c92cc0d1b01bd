"""Follows an agent by its screen, its title and its own reports."""

import re
from math import inf

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ccmux.detect import matching
from ccmux.detect.lines import is_key
from ccmux.detect.matching import Activities, ScreenMatch
from ccmux.detect.observations import Facts, Observation, StatusReport, Typed
from ccmux.detect.reading import Dialog, ErrorCause, Reading
from ccmux.detect.regions import ScreenRegions, SearchCache, main_pane
from ccmux.detect.self_reports import clears, status_reading
from ccmux.rules.agent import AgentRules
from ccmux.rules.schema import TIMED_REGIONS
from ccmux.states import State
from ccmux.terminal.frame import Frame

_MENU_OPENS_S = 2.0
"""Seconds in which a menu has surely opened."""
_COMMAND_MENU_OPENS_S = 10.0
"""The same for a slash command that begins no turn. It may have to load its menu first."""
_RECENT_S = 1.0
_MAX_TYPED_BYTES = 256

_NOT_TEXT = re.compile(rb"\x1b(?:\[[\d;:]*.|O?.)|[\x00-\x1f\x7f]")
_PASTE_START = b"\x1b[200~"
_ESCAPE = re.compile(rb"\x1b(?:\[27(?:;1)?u)?")
_NAMES_ESCAPE = re.compile(r"\b[Ee]sc(?:ape)?\b")
_ENTER = re.compile(rb"(?:\r|\x1b\[13(?:;1)?u)\Z")


class InputBoxActivity:
    """What was lately typed into the agent's input box. Other keys are not kept, since they may be a password."""

    def __init__(self) -> None:
        self.draft: str | None = None
        self.opened_with: str | None = None
        """While the box is gone because of a key, the draft that was in it at that key."""
        self._key_at = self._sent_at = self._closed_at = self._resized_at = -inf
        self._any_key_at = self._command_at = -inf
        self._size: tuple[int, int] | None = None
        self._draft_at_key = self._sent = self._closed = ""
        self._undrawn = ""
        self._pasted = False
        self.marks_pastes = True
        """Whether the agent has asked for bracketed paste. If not, a whole command in one write counts as pasted."""

    def typed(self, data: bytes, now: float) -> bool:
        """Takes a key, and says whether it submits a prompt."""
        self._any_key_at, self._command_at = now, -inf
        if self.draft is None:
            self._key_at = -inf
            return False
        text = _NOT_TEXT.sub(b"", data[:_MAX_TYPED_BYTES]).decode(errors="replace")
        is_whole_command = not (self.marks_pastes or self.draft) and len(text) > 1 and text.startswith("/")
        self._pasted = (data.startswith(_PASTE_START) or is_whole_command) if text else self._pasted
        self._undrawn = (self._undrawn + text)[:_MAX_TYPED_BYTES]
        self._key_at, self._draft_at_key = now, self.draft + self._undrawn
        submits = bool(self._draft_at_key and _ENTER.search(data[-_MAX_TYPED_BYTES:]))
        if submits:
            self._sent_at, self._sent, self._closed_at = now, self._draft_at_key, -inf
            self._command_at = now if self._sent.startswith("/") else -inf
        return submits

    def turn_began(self) -> None:
        self._command_at = -inf

    def shown(self, draft: str | None, now: float) -> None:
        if draft is not None:
            if self.opened_with is not None:
                self._closed_at, self._closed = now, self.opened_with
            self.opened_with = None
        elif self.draft is not None and (
            now - self._key_at < _MENU_OPENS_S or now - self._command_at < _COMMAND_MENU_OPENS_S
        ):
            self.opened_with = self._draft_at_key
        self.draft, self._undrawn = draft, ""

    @property
    def opened_by_paste(self) -> str | None:
        return self.opened_with if self._pasted else None

    def just_typed(self, now: float) -> bool:
        return now - self._any_key_at < _RECENT_S

    def sized(self, cols: int, rows: int, now: float) -> None:
        if self._size not in (None, (cols, rows)):
            self._resized_at = now
        self._size = cols, rows

    @property
    def timed_regions_until(self) -> float:
        """When the `just_…` regions have all run out."""
        return max(self._sent_at, self._closed_at, self._resized_at) + _RECENT_S

    def regions(self, now: float) -> dict[str, str | None]:
        return {
            "draft": self.draft,
            "opened_with": self.opened_with,
            "opened_by_paste": self.opened_by_paste,
            "just_sent": self._sent if now - self._sent_at < _RECENT_S else None,
            "just_closed": self._closed if now - self._closed_at < _RECENT_S else None,
            "just_resized": "" if now - self._resized_at < _RECENT_S else None,
        }


_KEY_REDRAW_S = 0.5
"""Seconds in which an agent has surely drawn the effect of a key."""
_DIALOG_DRAW_S = 0.08
"""A report runs just ahead of its dialog. Waiting this long lets the first event carry the options."""


class AgentMemory(Struct):
    """What cannot be read from the screen again. The keeper holds it, so the field names must stay."""

    report: Reading | None = None
    shown: Reading | None = None
    """The reading of the latest frame that showed a state."""
    said: str = ""
    """The turn's latest description."""
    facts: Facts = Facts()
    error_seen_until: float = -inf
    """The user has typed since the error, so it is ignored until this time."""


class AgentTracker:
    """A `Tracker` that needs nothing but an agent's rule file."""

    def __init__(self, rules: AgentRules) -> None:
        self._rules = rules
        self._memory = AgentMemory()
        self._match: ScreenMatch | None = None
        self._input_box = InputBoxActivity()
        self._activities = Activities(rules.activities)
        self._searches = SearchCache()
        self._lines: tuple[str, ...] = ()
        self._changed_at = 0.0
        self._count = ""
        self._dialog_due = self._counted_at = self._escaped_at = -inf

    def observe(self, observation: Observation, now: float) -> None:
        self._expire_matches(now)
        if isinstance(observation, Frame):
            self._note_frame(observation, now)
        elif isinstance(observation, StatusReport):
            self._note_report(observation.payload, now)
        elif isinstance(observation, Typed) and is_key(observation.data):
            self._note_key(observation.data, now)

    def reading(self, now: float) -> Reading | None:
        verdict = self._verdict(now)
        if verdict is None:
            return None
        if verdict.state is State.ERROR and now < self._memory.error_seen_until:
            verdict = replace(verdict, state=State.IDLE, description="", why=f"{verdict.why}, and the user has typed")
        elif verdict.state is State.ERROR:
            verdict = replace(verdict, cause=self._cause(verdict, now))
        return replace(verdict, draft=None if verdict.state is State.AWAITING_CONFIRMATION else self._input_box.draft)

    def evidence(self, now: float) -> list[Reading]:
        return [reading for reading in (self._memory.report, self._screen(now)) if reading]

    def facts(self) -> Facts:
        return self._memory.facts

    def deadline(self, now: float) -> float | None:
        times = (self._memory.error_seen_until, self._match.until if self._match else inf, self._dialog_due)
        return min((at for at in times if now < at < inf), default=None)

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self._memory)

    def restore(self, saved: bytes) -> None:
        try:
            self._memory = msgspec.msgpack.decode(saved, type=AgentMemory)
        except msgspec.DecodeError:
            # Another release wrote it. The screen is enough to go on with.
            self._memory = AgentMemory()

    def _note_frame(self, frame: Frame, now: float) -> None:
        memory, was = self._memory, self._memory.shown
        if memory.report and memory.report.state is State.ERROR and was and was.state is State.IDLE:
            was = memory.report  # the turn has failed before any frame showed it
        if frame.lines != self._lines:
            self._lines, self._changed_at = frame.lines, now
        self._input_box.sized(frame.cols, len(frame.lines), now)
        self._input_box.marks_pastes = frame.bracketed_paste
        if self._input_box.just_typed(now):
            self._searches.forget_styles()
        view = ScreenRegions(main_pane(frame, self._rules.aside), self._rules.regions, self._searches)
        self._input_box.shown(matching.read_draft(view, self._rules.draft), now)
        view.define(was=was.state.value if was else None, said=memory.said, **self._input_box.regions(now))
        if count := view.extract(self._rules.facts.context_tokens).strip():
            self._counted_at = now if self._count not in ("", count) else self._counted_at
            self._count = count
        view.define(just_counted="" if now - self._counted_at < _RECENT_S else None)
        match = self._activities.refine(matching.match_rules(view, self._rules), view, now)
        match = match and self._with_expiry(match, view, now)
        self._set_match(match and _unless_blocked(match, frame, self._input_box.opened_by_paste))
        memory.facts = matching.read_facts(view, self._rules.facts, memory.facts)

    def _with_expiry(self, match: ScreenMatch, view: ScreenRegions, now: float) -> ScreenMatch:
        rule = match.rule
        if rule.lasts is not None:
            at_rest = ScreenMatch(rule, State.IDLE, "", f"rule {rule.name!r} ran out", sure=False)
            lasts = min(rule.lasts, _KEY_REDRAW_S) if now - self._escaped_at < _RECENT_S else rule.lasts
            return replace(match, until=self._changed_at + lasts, then=at_rest)
        if rule.when.keys() & TIMED_REGIONS:
            view.define(**dict.fromkeys(TIMED_REGIONS))
            then = self._activities.refine(matching.match_rules(view, self._rules), view, now)
            return replace(match, until=self._input_box.timed_regions_until, then=then)
        return match

    def _expire_matches(self, now: float) -> None:
        while self._match and now >= self._match.until:
            self._set_match(self._match.then)

    def _set_match(self, match: ScreenMatch | None) -> None:
        self._match, memory = match, self._memory
        if match is None or match.state is None:
            return
        if match.state.busy:
            self._input_box.turn_began()
            memory.error_seen_until = -inf
            if memory.shown and same_kind(memory.shown.state, State.IDLE):
                memory.facts = replace(memory.facts, turn_tokens=None)
        memory.said = "" if match.state is State.IDLE else match.description or memory.said
        memory.shown = Reading(
            state=match.state,
            description=match.description,
            confidence=self._rules.confidence,
            source="screen",
            why=match.why,
            dialog=match.dialog,
            cause=match.cause,
        )

    def _note_report(self, payload: str, now: float) -> None:
        report, ignored = status_reading(payload), self._rules.ignore_reports
        if clears(payload) or (report and ignored and ignored.search(report.description)):
            self._memory.report = None
        elif report:
            # An agent may call itself blocked by an error that only its user can fix, though it asks nothing.
            may_be_error = report.state is State.ERROR or (report.dialog and report.dialog.kind == "other")
            if may_be_error and (cause := matching.error_cause(self._rules.errors, report.description)):
                report = replace(report, state=State.ERROR, dialog=None, cause=cause)
            self._memory.report = replace(report, description=matching.short_description(report.description))
            self._dialog_due = now + _DIALOG_DRAW_S if report.dialog else -inf
            if report.state.busy:
                self._memory.error_seen_until = -inf

    def _note_key(self, data: bytes, now: float) -> None:
        submits = self._input_box.typed(data, now)
        if _ESCAPE.fullmatch(data):
            # The interrupt of a turn that the screen does not show may change nothing on it.
            self._escaped_at = now
            if self._match and self._match.rule.lasts is not None and self._match.then:
                self._match = replace(self._match, until=min(self._match.until, now + _KEY_REDRAW_S))
        if (verdict := self._verdict(now)) and verdict.state is State.ERROR:
            # The next turn may fail before any frame shows it busy.
            self._memory.error_seen_until = now + _KEY_REDRAW_S if submits else inf

    def _cause(self, error: Reading, now: float) -> ErrorCause | None:
        """A report may be cut short, and the screen may have scrolled, so whichever says most counts."""
        screen = self._screen(now)
        shown = screen.cause if screen else None
        causes = (error.cause, shown, matching.error_cause(self._rules.errors, error.description))
        return max(filter(None, causes), key=lambda cause: bool(cause.resets), default=None)

    def _screen(self, now: float) -> Reading | None:
        self._expire_matches(now)
        shown = self._memory.shown
        if self._match is None or shown is None:
            return None
        if self._match.state:
            return shown
        # Keys would go to whatever covers the dialog.
        dialog = shown.dialog and replace(shown.dialog, keys=((),) * len(shown.dialog.keys), fields=(), dismiss=())
        return replace(shown, dialog=dialog, why=f"{shown.why}, kept by {self._match.why}")

    @property
    def _screen_is_sure(self) -> bool:
        return self._match is not None and self._match.sure

    def _verdict(self, now: float) -> Reading | None:
        screen, report = self._screen(now), self._memory.report
        if report is None:
            return screen
        if screen and (screen.state is report.state or (screen.state.busy and report.state.busy)):
            # The screen says more than `working`, and a report's message goes on naming a tool that has ended.
            return confirmed_by(report if report.state is State.ERROR and report.description else screen, report)
        if screen and self._match and self._screen_is_sure and (screen.dialog or self._match.rule.overrules):
            return screen
        if screen and screen.state.busy and now < self._dialog_due:
            return screen
        return replace(report, state=State.THINKING, description="") if report.state.busy else report


def _unless_blocked(match: ScreenMatch, frame: Frame, command: str | None) -> ScreenMatch:
    """A menu or panel that `send` has opened blocks the next prompt, and nobody is there to close it."""
    if match.then:
        match = replace(match, then=_unless_blocked(match.then, frame, command))
    if not (match.state is State.IDLE and command and command.startswith("/")):
        return match
    if not any(map(_NAMES_ESCAPE.search, frame.lines)):  # the box may be gone only while the command runs
        return match
    question = matching.short_description(f"{command.split()[0]} has opened a menu")
    dialog = Dialog(kind="other", question=question, dismiss=("Escape",))
    why = f"{match.why}, but a pasted command opened it"
    return replace(match, state=State.AWAITING_CONFIRMATION, description=question, dialog=dialog, why=why)


def same_kind(one: State, other: State) -> bool:
    """Whether both are busy, both at rest, or the same."""
    return one is other or (one.busy and other.busy) or {one, other} == {State.IDLE, State.ERROR}


def confirmed_by(reading: Reading, better: Reading) -> Reading:
    """`reading`, with the confidence and the name of a better source that agrees with it."""
    if reading is better:
        return reading
    return replace(reading, confidence=better.confidence, source=better.source, why=f"{better.why}; {reading.why}")
