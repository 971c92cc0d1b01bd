import random
from itertools import pairwise

import pytest

import ccmux.detect
from ccmux.detect import ClaudeDetector, ClaudeState
from ccmux.detect.replay import replay
from ccmux.events import StateChanged
from ccmux.formats.recording import read_recording
from tests.support import ROOT
from tests.support.virtual_session import CLAUDE_BUSY, CLAUDE_IDLE, CLEAR, VirtualSession, claude_dialog

RECORDINGS = sorted((ROOT / "tests/recordings").glob("*/*.cast.gz"))
ONE_AN_AGENT = list({path.parent: path for path in RECORDINGS}.values())


def replayed(recording, events, agent=None):
    session = VirtualSession(agent=agent, cols=recording.cols, rows=recording.rows)
    changes = [event for event in replay(session.monitor, events) if isinstance(event, StateChanged)]
    assert session.detector.errors == 0
    return changes


def cut(events, rng):
    for time, what in events:
        if isinstance(what, bytes):
            edges = [0, *sorted(rng.randrange(len(what) + 1) for _ in range(3)), len(what)]
            yield from ((time, what[a:b]) for a, b in pairwise(edges) if a < b)
        else:
            yield time, what


@pytest.mark.long
@pytest.mark.parametrize("path", ONE_AN_AGENT, ids=lambda path: path.parent.name)
def test_a_recording_names_its_agent_and_gives_the_same_states_however_it_is_cut(path):
    recording = read_recording(str(path))
    whole = replayed(recording, recording.events)
    assert {change.agent for change in whole} - {None} == {path.parent.name}
    assert replayed(recording, cut(recording.events, random.Random(1))) == whole


def test_claude_can_be_followed_with_no_server():
    detector, changes = ClaudeDetector(60, 24), []
    for second, screen in enumerate((CLAUDE_IDLE, CLAUDE_BUSY, claude_dialog()), 5000):
        changes += detector.feed((CLEAR + screen).replace("\n", "\r\n").encode(), second)
    changes += detector.wake(detector.deadline)
    assert [(change.previous, change.state) for change in changes if change.state != change.previous] == [
        (ClaudeState.Starting, ClaudeState.Idle),
        (ClaudeState.Idle, ClaudeState.Thinking),
        (ClaudeState.Thinking, ClaudeState.AwaitingConfirmation),
    ]
    assert (detector.state, detector.info.model) == (ClaudeState.AwaitingConfirmation, "Opus 5.6")
    assert changes[-1].confirmation.subject == "make test"


def test_every_exported_name_is_there():
    assert [getattr(ccmux.detect, name).__name__ for name in ccmux.detect.__all__] == ccmux.detect.__all__
