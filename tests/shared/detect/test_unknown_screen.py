import pytest

from ccmux.detect.observations import HookCall
from tests.support.virtual_session import CLAUDE_BUSY, CLAUDE_IDLE, VirtualSession

NEW = "Something new\nPick one of these"


def claude(command="claude"):
    session = VirtualSession()
    session.run(command)
    session.show(CLAUDE_IDLE)
    session.show(CLAUDE_BUSY)
    return session


def is_reported(session):
    return (session.info.state, session.info.source) == ("awaiting_confirmation", "unknown_screen")


def test_it_is_reported_after_ten_seconds_although_a_spinner_and_a_countdown_move():
    session = claude()
    for second in range(10):
        assert not is_reported(session)
        session.show(f"{NEW}\n{'⠋⠙⠹'[second % 3]} {60 - second}s left", then=1.01)
    assert is_reported(session)
    assert "Something" not in str(session.events)
    session.show(CLAUDE_BUSY)
    assert (session.info.state, session.info.confirmation) == ("thinking", None)


def test_it_is_not_reported_while_its_words_change():
    session = claude()
    for word in "abcdef":
        session.show(f"{NEW} {word}", then=9)
    assert session.states == ["idle", "thinking", "unknown"]


def test_it_is_reported_at_the_start_and_whatever_the_last_hook_said():
    starting, hooked = VirtualSession(), claude()
    starting.run("claude")
    starting.show(NEW, then=10.1)
    hooked.show(NEW)
    hooked.observe(HookCall({"hook_event_name": "PreToolUse", "tool_name": "Bash"}, hooked.now), then=5)
    assert hooked.info.state == "tool_use"
    hooked.wait(5)
    assert is_reported(starting) and is_reported(hooked)


@pytest.mark.parametrize(
    ("command", "screen"), [("claude", ""), ("claude -p hello", NEW), ("claude", f"\x1b]7501;state=working\x07{NEW}")]
)
def test_an_agent_that_cannot_be_asking_is_not_reported(command, screen):
    session = claude(command)
    session.show(screen, then=600)
    assert "awaiting_confirmation" not in session.states


def test_the_shell_that_a_named_agent_has_left_to_is_not_reported():
    session = VirtualSession(agent="claude")
    session.show("me@box:~$ ", then=600)
    assert session.info.state == "unknown"


def test_it_stays_the_same_request_through_a_look_a_key_and_a_restart():
    session = claude()
    session.show(NEW, then=11)
    told = len(session.changes)
    session.monitor.resize(40, 20, session.now)
    session.show(NEW.replace(" ", "\n"), then=2)
    session.press("x")
    session.print("x", then=2)
    assert is_reported(session) and len(session.changes) == told
    (restarted := session.restarted()).wait(30)
    assert not restarted.changes
    restarted.show("It has moved on by itself")
    assert restarted.info.state == "unknown"
