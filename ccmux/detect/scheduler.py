"""Decides when a session's screen is read. Live sessions and replays both go through here."""

from math import inf
from typing import TypeVar

from ccmux.detect.detector import Detector
from ccmux.detect.lines import at_prompt
from ccmux.detect.observations import Observation, StatusLine, StatusReport, Typed
from ccmux.events import SessionEvent
from ccmux.terminal.frame import Frame
from ccmux.terminal.terminal import FeedResult, Terminal

_QUIET_S = 0.010
"""Output that pauses this long has finished a frame."""
_READ_INTERVAL_S = 0.025
"""The least time between two readings."""
_OVERDUE_S, _SHORT_QUIET_S, _MAX_UNREAD_S = 0.08, 0.002, 0.12
"""Output that never pauses is read at its first short gap once a frame is overdue, and at last with no gap."""
_SPINNER_FRAME_BYTES, _SPINNER_INTERVAL_S = 160, 0.2
"""While an agent is busy, a frame this small only turns a spinner: it is too small to draw a dialog."""
_ANIMATION_STOPPED_S, _MAX_ANIMATION_S = 0.25, 1.0
"""A frame in which only a spinner or a clock has moved is skipped, until they stop or for this long at most."""
_MAX_HOLD_S = 1.0
_AFTER_RESIZE_S = 0.1
_AFTER_KEY_S = 0.05

_Time = TypeVar("_Time", float, float | None)


class FrameScheduler:
    """Call `wake` when `deadline` comes, and `take_events` after any call but `output`."""

    def __init__(self, terminal: Terminal, detector: Detector) -> None:
        self.terminal = terminal
        self.detector = detector
        self._events: list[SessionEvent] = []
        self._read_due: float | None = None
        self._verdict_due: float | None = None
        self._release_due: float | None = None
        self._unread_since: float | None = None
        self._read_at = self._noted_at = self._output_at = self._key_at = -inf
        self._skipped: Frame | None = None
        self._skip_until = -inf
        self._has_news = False
        """The detector has been given more than output since its last verdict."""
        self._frame_ended = False
        self._burst_bytes = 0
        self._only_spinner = True
        self._repaints_in_place = False
        self._departures = detector.departures
        self._title = ""
        self._title_set_by_shell = False

    @property
    def deadline(self) -> float | None:
        due = self._read_due if self._read_due is not None else self._next_verdict()
        return due if self._release_due is None else _earlier(due, self._release_due)

    @property
    def behind(self) -> bool:
        """Whether the screen has output that the detector has yet to read."""
        return self._read_due is not None or self.terminal.holding

    @property
    def only_animates(self) -> bool:
        """Whether the latest frame was skipped, because only a spinner or a clock had moved, and no event waits."""
        return self._skipped is not None and not self._events

    def output(self, data: bytes, now: float) -> FeedResult:
        output = self.terminal.feed(data)
        if now - self._output_at >= _QUIET_S:
            self._burst_bytes = 0
            # A new frame gets its own time to finish, unless a reading is overdue and would be put off again.
            if self._read_due is not None and now < self._read_due:
                self._unread_since, self._frame_ended = None, False
        self._burst_bytes += len(data)
        self._output_at = now
        if not self.terminal.holding:
            self._release_due = None
        elif self._release_due is None or output.frame_ended:
            self._release_due = now + _MAX_HOLD_S
        self._schedule_read(output, now)
        return output

    def observe(self, observation: Observation, now: float) -> None:
        self.detector.note(observation, now)
        self._has_news = True
        if isinstance(observation, Typed):
            self._key_at = now
            self._verdict_due = self._verdict_due or now + _AFTER_KEY_S
        elif self._read_due is None:
            self._decide(now)
        else:
            # The screen is ahead of the detector, and a verdict on the old one could be wrong.
            self._read_due = min(self._read_due, now + _READ_INTERVAL_S)
            self._only_spinner = False

    def resize(self, cols: int, rows: int, now: float) -> None:
        self.terminal.resize(cols, rows)
        self._key_at = now
        self._read_due = now + _AFTER_RESIZE_S

    def wake(self, now: float) -> FeedResult | None:
        """Gives the output of a frame that the program held open for too long."""
        released = None
        if self._release_due is not None and now >= self._release_due:
            released = self._release(now)
        if self._read_at == -inf and self._read_due is None:
            self._read_due = now  # A restored terminal has a screen before it has output.
        if self._read_due is not None:
            # An unread frame may undo what a debounce is about to announce, so no verdict comes before its reading.
            if now >= self._read_due and not self._skip(frame := self._read(now), now):
                self._note(frame, now)
                self._decide(now)
        elif (due := self._next_verdict()) is not None and now >= due:
            if self._skipped:
                self._note(self.terminal.frame(), now)
            self._decide(now)
        return released

    def finish(self, now: float) -> None:
        """The program has ended. Its last screen may name its conversation, but says nothing of its state."""
        if self.terminal.holding:
            self._release(now)
        self._note(self._read(now), now)
        self._verdict_due = None
        self._events += self.detector.finish(now)

    def take_events(self) -> list[SessionEvent]:
        events, self._events = self._events, []
        return events

    def _next_verdict(self) -> float | None:
        due = _earlier(self.detector.deadline, self._verdict_due)
        return _earlier(due, self._skip_until) if self._skipped else due

    def _release(self, now: float) -> FeedResult:
        output = self.terminal.release()
        self._schedule_read(output, now)
        self._release_due, self._read_due = None, now
        return output

    def _schedule_read(self, output: FeedResult, now: float) -> None:
        for payload in output.reports[-16:]:
            self.detector.note(StatusReport(payload), now)
        for text in output.status_lines[-16:]:
            self.detector.note(StatusLine(text), now)
        if self._unread_since is None:
            self._unread_since = now
        self._frame_ended |= output.frame_ended
        has_reports = bool(output.reports or output.status_lines)
        self._has_news |= has_reports
        if has_reports or self._burst_bytes > _SPINNER_FRAME_BYTES or not self._is_spinning(now):
            self._only_spinner = False
        since = self._unread_since
        settled = min(now + _QUIET_S, max(since + _OVERDUE_S, now + _SHORT_QUIET_S), since + _MAX_UNREAD_S)
        spacing = _SPINNER_INTERVAL_S if self._only_spinner else _READ_INTERVAL_S
        self._read_due = max(now if self._frame_ended else max(now, settled), self._read_at + spacing)

    def _is_spinning(self, now: float) -> bool:
        return self._repaints_in_place and self.detector.reading.state.busy and now - self._key_at > _MAX_HOLD_S

    def _read(self, now: float) -> Frame:
        self._read_due = self._unread_since = None
        self._read_at, self._frame_ended, self._only_spinner = now, False, True
        return self.terminal.frame()

    def _skip(self, frame: Frame, now: float) -> bool:
        """Most frames of a working agent only turn its spinner, and are not worth a run of its rules."""
        limit = _earlier(self.detector.deadline, self._noted_at + _MAX_ANIMATION_S)
        if self._has_news or now >= limit or not self.detector.only_animates(frame, now):
            return False
        if self._skipped is None or (frame.lines, frame.title) != (self._skipped.lines, self._skipped.title):
            self._skipped, self._skip_until = frame, now + _ANIMATION_STOPPED_S
        return now < self._skip_until

    def _note(self, frame: Frame, now: float) -> None:
        self._skipped, self._noted_at = None, now
        # A program that prints line by line can ask its question in a few bytes.
        self._repaints_in_place = self.detector.agent is not None and (frame.alternate or frame.bracketed_paste)
        if frame.title != self._title:
            self._title, self._title_set_by_shell = frame.title, at_prompt(frame)
        self.detector.note(frame, now)

    def _decide(self, now: float) -> None:
        self._verdict_due, self._has_news = None, False
        self._events += self.detector.wake(now)
        if self.detector.departures != self._departures:
            self._departures = self.detector.departures
            if not self._title_set_by_shell and self.terminal.title == self._title:
                self.terminal.title = ""


def _earlier(one: float | None, other: _Time) -> float | _Time:
    return other if one is None or (other is not None and other < one) else one
