from itertools import pairwise

import pytest
from msgspec.structs import replace

from ccmux.detect.observations import Facts
from ccmux.events import AgentExited, InfoChanged, Usage
from tests.support.virtual_session import CLAUDE_BUSY, CLAUDE_IDLE, VirtualSession, claude_dialog


@pytest.fixture
def claude():
    session = VirtualSession()
    session.run("claude")
    session.show(CLAUDE_IDLE)
    session.show(CLAUDE_BUSY, then=2)
    return session


def ids(session):
    return list(dict.fromkeys(change.confirmation.id for change in session.changes if change.confirmation))


def test_a_confirmation_goes_out_at_once(claude):
    claude.show(claude_dialog(), then=0.03)
    assert claude.info.state == "awaiting_confirmation"


def test_idle_must_hold_before_it_is_said(claude):
    claude.show(CLAUDE_IDLE, then=0.1)
    claude.show(CLAUDE_BUSY)
    assert claude.states == ["idle", "thinking"]
    claude.show(CLAUDE_IDLE, then=0.3)
    assert claude.info.state == "idle"


def test_descriptions_change_at_most_four_times_a_second_and_end_on_the_last():
    session = VirtualSession()
    for n in range(40):
        session.print(f"🤖 CLAUDE_STATUS: active | step {n}\n", then=0.05)
    session.wait(0.3)
    times = [change.at for change in session.changes]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 0.2499
    assert session.info.description == "step 39"


def test_the_token_count_is_sent_at_most_once_a_second(claude):
    claude.events.clear()
    for n in range(100, 130):
        claude.show(CLAUDE_BUSY.replace("12 tokens", f"{n} tokens"), then=0.1)
    claude.wait(1)
    assert len([event for event in claude.events if isinstance(event, InfoChanged)]) == 4
    assert claude.info.turn_tokens == 129


def test_facts_from_the_agents_files_beat_the_screen(claude):
    claude.observe(Facts(session_id="abc", model="claude-opus-5-6", usage=Usage(5, 7), cost=0.25), then=0.01)
    claude.show(CLAUDE_IDLE)
    info = claude.info
    assert (info.session_id, info.model, info.usage, info.cost) == ("abc", "claude-opus-5-6", Usage(5, 7), 0.25)


def test_a_new_conversation_does_not_keep_the_old_ones_usage(claude):
    claude.observe(Facts(session_id="abc", model="claude-opus-5-6", usage=Usage(5, 7)))
    new = "77d1b699-ee04-4b53-a14c-c188f782837d"
    claude.show(f"\nResume this session with:\nclaude --resume {new}\n")
    assert (claude.info.session_id, claude.info.model, claude.info.usage) == (new, "claude-opus-5-6", None)


def test_a_screen_that_no_rule_knows_is_unknown_and_never_idle(claude):
    claude.show("something new\n> ", then=1)
    assert claude.info.state == "thinking"
    claude.wait(60)
    assert claude.states == ["idle", "thinking", "unknown", "awaiting_confirmation"]
    assert claude.monitor.deadline is None


@pytest.mark.parametrize("screen", [CLAUDE_IDLE, claude_dialog()])
def test_an_agent_at_rest_has_no_timer(claude, screen):
    claude.show(screen, then=5)
    assert claude.monitor.deadline is None


def test_moving_the_selection_keeps_the_dialogs_id(claude):
    claude.show(claude_dialog())
    claude.press("\x1b[B")
    claude.show(claude_dialog(selected=2), then=5)
    assert claude.detector.reading.dialog.selected == 1
    assert len(ids(claude)) == 1


def test_a_resize_keeps_the_dialogs_id(claude):
    claude.show(claude_dialog("make test lint docs protocol picture benchmark"))
    claude.monitor.resize(40, 24, claude.now)
    claude.show("", then=0.2)
    claude.show(claude_dialog("make test lint docs protocol picture\n   benchmark").replace("─" * 60, "─" * 40), then=5)
    assert (len(ids(claude)), claude.states[-2:]) == (1, ["thinking", "awaiting_confirmation"])


def test_a_dialog_that_replaces_another_gets_a_new_id_at_once(claude):
    claude.show(claude_dialog("rm a"))
    claude.show(claude_dialog("rm ab"), then=0.03)
    assert len(ids(claude)) == 2


@pytest.mark.parametrize("between", [None, CLAUDE_BUSY])
@pytest.mark.parametrize("key", ["\r", "1", "\x1b[13u"])
def test_an_identical_dialog_after_an_answer_gets_a_new_id(claude, key, between):
    claude.show(claude_dialog())
    claude.press(key)
    if between:
        claude.show(between, then=0.04)
    claude.show(claude_dialog(), then=1)
    assert len(ids(claude)) == 2


@pytest.mark.parametrize("meanwhile", [None, ""])
def test_an_agent_that_is_slow_to_act_on_an_answer_raises_no_second_dialog(claude, meanwhile):
    claude.show(claude_dialog())
    claude.press("\r")
    if meanwhile is not None:
        claude.show(meanwhile)
    claude.wait(5)
    claude.show(CLAUDE_BUSY)
    assert len(ids(claude)) == 1


@pytest.mark.parametrize("saved", [None, b"", b"\xc1 garbage"])
@pytest.mark.parametrize("screen", [CLAUDE_IDLE, CLAUDE_BUSY, claude_dialog()], ids=["idle", "busy", "dialog"])
def test_a_restart_says_nothing_twice(claude, screen, saved):
    claude.show(screen, then=2)
    again = claude.restarted(saved)
    again.wait(0.1)
    again.run("claude", then=30)
    assert again.events == []
    assert again.detector.confirmation == claude.info.confirmation
    assert again.detector.agent_pid == 100


def test_a_restart_keeps_facts_and_the_previous_state(claude):
    claude.info = replace(claude.info, session_id="abc", usage=Usage(1, 2))
    again = claude.restarted()
    again.show(CLAUDE_IDLE)
    assert [(change.previous, change.state) for change in again.changes] == [("thinking", "idle")]
    assert (again.info.session_id, again.info.usage) == ("abc", Usage(1, 2))


def test_an_agent_that_left_while_the_server_was_down_is_gone(claude):
    again = claude.restarted()
    again.show("$ ")
    again.run("bash", pid=10, then=1)
    assert (again.info.agent, again.info.state, again.info.model) == (None, "idle", None)


@pytest.mark.parametrize("output", ["$ ", "text\n", "\x1b]7501;state=working\x1b\\"])
def test_a_restart_does_not_wake_a_plain_program(output):
    session = VirtualSession()
    session.print(output, then=5)
    again = session.restarted()
    again.wait(30)
    assert again.events == []


@pytest.mark.parametrize(
    ("command", "told"), [("claude", True), ("claude --version", False), ("claude mcp list", False)]
)
def test_an_agents_exit_is_an_event_unless_it_could_take_no_prompt(command, told):
    session = VirtualSession()
    session.run(command, then=1)
    session.run("bash", pid=10, then=1)
    assert session.info.exited_agent == ("claude" if told else None)


def test_a_restart_does_not_tell_of_an_agents_exit_again(claude):
    claude.run("bash", pid=10)
    assert (claude.info.agent, claude.info.exited_agent) == ("claude", "claude")
    again = claude.restarted()
    again.run("bash", pid=10, then=5)
    assert (again.info.agent, [event for event in again.events if type(event) is AgentExited]) == (None, [])


def test_a_fork_that_has_yet_to_run_its_command_is_not_taken_for_the_agent():
    session = VirtualSession()
    launcher, agent = "node /usr/bin/gemini", "node --max-old-space-size=8000 /usr/bin/gemini"
    session.run(launcher, agent, agent, pid=100)
    assert session.detector.agent_pid == 101
