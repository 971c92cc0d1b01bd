import pytest

from tests.support.virtual_session import CLAUDE_BUSY, CLEAR, VirtualSession, claude_dialog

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


def test_a_spinner_is_read_seldom_and_a_dialog_after_it_at_once(session):
    for n in range(50):
        session.print(f"{BEGIN}\x1b[7;1H{'✻✽'[n % 2]}{END}", then=0.02)
    assert len(session.read) <= 6
    session.print(BEGIN + CLEAR + claude_dialog() + END, then=0.03)
    assert session.info.state == "awaiting_confirmation"


def test_output_and_keys_do_not_read_the_screen(session):
    session.wait(1)
    session.terminal.frame = None
    session.print("text", then=0)
    session.press("a", then=0)
    assert session.monitor.deadline > session.now
