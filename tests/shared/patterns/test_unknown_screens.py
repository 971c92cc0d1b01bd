"""A dialog that a new version rewords must reach the user, and a silent agent must not. Both hold for every agent."""

import random
import string
from bisect import bisect_left
from itertools import chain, pairwise, repeat

import pytest
from msgspec.structs import replace

from ccmux.detect.detector import Detector
from ccmux.detect.loading import built_in_registry
from ccmux.detect.replay import RecordedResize, advance, feed
from ccmux.detect.scheduler import FrameScheduler
from ccmux.detect.unknown_screen import STILL_S, UNKNOWN_SCREEN
from ccmux.events import StateChanged
from ccmux.formats.recording import read_recording
from ccmux.terminal.terminal import Terminal
from tests.support.scoring import WAITING, name_of, recordings, screen_only, short_recordings, truth_of
from tests.support.setups import agent_names

pytestmark = pytest.mark.slow


def count_dialogs(path):
    return sum(span["accept"] == [WAITING] for span in truth_of(path)["intervals"])


IN_CI = {path.parent.name: path for path in sorted(short_recordings(), key=count_dialogs)}
"""For each agent, the recording with the most dialogs."""
EVERY_RECORDING = [
    pytest.param(path, id=name_of(path), marks=[] if path in IN_CI.values() else pytest.mark.long)
    for path in recordings()
]
DRAWN_EARLY_S = 1.0
"""A label may begin this long after its dialog was drawn."""


class RewordingTerminal(Terminal):
    """While `letters` is set, they replace those of the title and of each row that has changed."""

    letters, known = None, ()

    def frame(self):
        frame = super().frame()
        if self.letters is None:
            self.known = frame.lines
            return frame
        rows = zip(frame.lines, chain(self.known, repeat("")), strict=False)
        lines = tuple(line if line == before else line.translate(self.letters) for line, before in rows)
        title, before_cursor = (text.translate(self.letters) for text in (frame.title, frame.before_cursor))
        return replace(frame, lines=lines, title=title, before_cursor=before_cursor)


class PausedReplay:
    """Plays a recording with no title, report or hook, and can let time pass between two of its frames."""

    def __init__(self, path):
        recording = read_recording(str(path))
        self.truth = truth_of(path)
        self.terminal = RewordingTerminal(recording.cols, recording.rows, history=0)
        self.detector = Detector(built_in_registry(), self.truth["agent"])
        self.changes = []
        self._scheduler = FrameScheduler(self.terminal, self.detector)
        self._events = list(screen_only(recording.events))
        self._times = [at for at, _ in self._events]
        self._played, self._delay = 0, 0.0

    def play_until(self, until):
        count = max(bisect_left(self._times, until), self._played)
        events, self._played = self._events[self._played : count], count
        for at, what in events:
            advance(self._scheduler, at + self._delay)
            feed(self._scheduler, what, at + self._delay)
        self._advance(until)

    def pause_in(self, span, seconds):
        """Pauses in the longest silence of the span's second half that follows no resize, so the frame is whole."""
        start, end = (span["from"] + span["to"]) / 2, span["to"]
        times = [start, *self._times[bisect_left(self._times, start) : bisect_left(self._times, end)], end]
        resized = {at for at, what in self._events if isinstance(what, RecordedResize)}
        at = sum(max(pairwise(times), key=lambda pair: pair[1] - pair[0] - (pair[0] in resized))) / 2
        self.play_until(at)
        self._delay += seconds
        self._advance(at)

    def _advance(self, until):
        advance(self._scheduler, until + self._delay)
        self.changes += [event for event in self._scheduler.take_events() if isinstance(event, StateChanged)]


def other_letters(seed):
    """No letter stays what it was."""
    order = "".join(random.Random(seed).sample(string.ascii_lowercase, 26))
    after = order[1:] + order[0]
    return str.maketrans(order + order.upper(), after + after.upper())


def test_every_agent_has_a_recorded_dialog():
    assert sorted(agent for agent, path in IN_CI.items() if count_dialogs(path)) == agent_names()


@pytest.mark.parametrize("path", EVERY_RECORDING)
def test_a_reworded_dialog_waits_for_the_user_and_takes_neither_a_prompt_nor_a_yes(path):
    played = PausedReplay(path)
    for span in played.truth["intervals"]:
        if WAITING not in span["accept"]:
            played.play_until(span["from"])
            played.terminal.letters = None
        elif played.terminal.letters is None:
            played.play_until(span["from"] - DRAWN_EARLY_S if played.changes else 0)
            played.terminal.letters = other_letters(f"{name_of(path)} {span['from']}")
        if span["accept"] == [WAITING] and span["to"] - span["from"] > 0.5:
            played.play_until(span["from"])
            told = len(played.changes)
            played.pause_in(span, STILL_S + 0.5)
            reading, where = played.detector.reading, f"{span['from']}s, {span['note']}"
            assert not [change for change in played.changes[told:] if change.state in ("idle", "error")], where
            assert (played.changes[-1].state, reading.draft) == (WAITING, None), (where, reading.why)
            assert not [one for one in played.detector.confirmation.options if one.role in ("yes", "always")], where


@pytest.mark.parametrize("path", EVERY_RECORDING)
@pytest.mark.long
def test_a_long_silence_in_any_other_state_raises_no_alarm(path):
    played = PausedReplay(path)
    for span in played.truth["intervals"]:
        if not {"starting", "exited"} & set(span["accept"]) and span["to"] - span["from"] > 1:
            played.pause_in(span, 600)
            assert played.changes[-1].source != UNKNOWN_SCREEN.source, f"{span['from']}s, {span['note']}"
