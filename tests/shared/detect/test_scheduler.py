import random
from itertools import pairwise

import pytest

from ccmux.detect.observations import FileEntry, HookCall
from ccmux.states import State
from tests.support.virtual_session import CLAUDE_BUSY, CLAUDE_IDLE, CLEAR, VirtualSession, claude_dialog

BEGIN, END = "\x1b[?2026h", "\x1b[?2026l"


@pytest.fixture
def session():
    """`session.read` has the time and the lines of each frame that was read."""
    session = VirtualSession(agent="claude")
    session.show("\x1b[?2004h" + CLAUDE_BUSY, then=2)
    session.read = []
    frame = session.terminal.frame
    wake = session.monitor.wake

    def waking(now):
        session.terminal.frame = lambda: session.read.append((now, frame().lines)) or frame()
        return wake(now)

    session.monitor.wake = waking
    return session


def test_a_frame_in_several_reads_is_read_once(session):
    for piece in (CLEAR + "x" * 200, "\nmiddle", "\nend"):
        session.print(piece, then=0.004)
    session.wait(1)
    assert ["end" in lines for _, lines in session.read] == [True]


def test_a_synchronized_frame_is_never_read_in_half_and_is_read_as_it_ends(session):
    dialog = claude_dialog()
    session.print(BEGIN + CLEAR + dialog[:100], then=0.3)
    session.print(dialog[100:] + END, then=0.001)
    assert session.states == ["thinking", "awaiting_confirmation"]
    assert all(any("Musing" in line or "2. No" in line for line in lines) for _, lines in session.read)


def test_a_frame_that_never_ends_is_released(session):
    session.print(BEGIN + CLEAR + claude_dialog(), then=0.9)
    assert b"proceed" in session.monitor.wake(session.monitor.deadline).passthrough
    session.wait(0.2)
    assert session.info.state == "awaiting_confirmation"


@pytest.mark.parametrize("gap", [0.001, 0.005])
def test_endless_output_is_read_about_ten_times_a_second(session, gap):
    for _ in range(round(1 / gap)):
        session.print("x" * 200, then=gap)
    assert 8 <= len(session.read) <= 13


def test_a_caller_that_is_always_late_still_gets_readings(session):
    for step in range(100):
        now = session.now + step * 0.015
        session.monitor.output(b"x" * 200, now)
        session.monitor.wake(now)
    assert len(session.read) >= 10


def test_a_spinner_is_read_seldom_and_a_dialog_after_it_at_once(session):
    for n in range(50):
        session.print(f"{BEGIN}\x1b[7;1H{'✻✽'[n % 2]}{END}", then=0.02)
    assert len(session.read) <= 6
    session.print(BEGIN + CLEAR + claude_dialog() + END, then=0.03)
    assert session.info.state == "awaiting_confirmation"


def test_a_frame_that_follows_unread_spinner_frames_is_not_read_in_half(session):
    session.print("\x1b[7;1H✽", then=0.02)
    session.print("\x1b[7;1H✻", then=0.15)
    session.read.clear()
    dialog = claude_dialog()
    session.print(CLEAR + dialog[:-60], then=0.004)
    session.print(dialog[-60:], then=0.02)
    assert [any("2. No" in line for line in lines) for _, lines in session.read] == [True]


def test_output_and_keys_do_not_read_the_screen(session):
    session.wait(1)
    session.terminal.frame = None
    session.print("text", then=0)
    session.press("a", then=0)
    assert session.monitor.deadline > session.now


SCREENS = [CLEAR + screen for screen in (CLAUDE_IDLE, CLAUDE_BUSY, claude_dialog(), claude_dialog("ls", 2), "")]
OUTPUT = [*SCREENS, BEGIN, END, "\n$ ", "\r⠋", "\r⠙", "\x1b[?1049h", "\x1b[?1049l", "\x1b]0;⠐ x\x07", "\x1b["]
OUTPUT += [f"\x1b]7501;state={state}\x07" for state in ("working", "blocked", "clear")]
OUTPUT += [f"\n🤖 CLAUDE_STATUS: {state} | x\n" for state in ("active", "blocked")]


@pytest.mark.parametrize("seed", range(20))
def test_any_sequence_gives_a_consistent_stream_and_comes_to_rest(seed):
    rng, session = random.Random(seed), VirtualSession()
    for _ in range(150):
        now, pause = session.now, rng.choice([0, 0.001, 0.02, 0.2, 3])
        match rng.randrange(12):
            case 0:
                session.run(rng.choice(["bash", "claude", "ssh box", "pip install x"]), pid=rng.choice([10, 20]))
            case 1:
                session.press(rng.choice(["\r", "a", "\x1b", "1"]))
            case 2:
                session.monitor.resize(rng.choice([1, 60, 80]), rng.choice([1, 10, 24]), now)
            case 3:
                session.observe(FileEntry(tool="t", state=State.ACTIVE, description="", until=now + 1), 0)
            case 4:
                name = rng.choice(["UserPromptSubmit", "PreToolUse", "PermissionRequest", "Stop"])
                session.observe(HookCall({"hook_event_name": name}, now), 0)
            case _:
                session.print(rng.choice(OUTPUT), 0)
        session.wait(pause)
    session.wait(100)
    assert (session.monitor.deadline, session.detector.errors) == (None, 0)
    assert session.info.state == session.detector.reading.state
    for before, after in pairwise(session.changes):
        assert after.previous == before.state and after.at >= before.at
        assert (after.confirmation is not None) == (after.state == "awaiting_confirmation")


def large_frame(spinner):
    return BEGIN + CLEAR + "\x1b[0m" * 50 + CLAUDE_BUSY.replace("✻", spinner) + END


def test_the_rules_seldom_run_on_large_frames_that_only_turn_a_spinner(session):
    noted, note = [], session.monitor.detector.note
    session.monitor.detector.note = lambda observation, now: noted.append(now) or note(observation, now)
    for n in range(40):
        session.print(large_frame("✽✻"[n % 2]), then=0.05)
    assert len(session.read) >= 40
    assert 1 <= len(noted) <= 3
    assert session.monitor.only_animates
    session.print(BEGIN + CLEAR + claude_dialog() + END, then=0.03)
    assert not session.monitor.only_animates
    assert session.info.state == "awaiting_confirmation"


def test_a_spinner_that_stops_on_a_symbol_of_another_meaning_is_still_read(session):
    noted, note = [], session.monitor.detector.note
    session.monitor.detector.note = lambda frame, now: noted.append(frame) or note(frame, now)
    for spinner in "✽✻✽●":
        session.print(large_frame(spinner), then=0.05)
    session.wait(0.3)
    assert any("● Musing" in line for line in noted[-1].lines)
