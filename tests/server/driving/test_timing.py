"""Waiting, pasting, following, answering and interrupting, on a virtual clock."""

import pytest
import trio
from msgspec.structs import replace

from ccmux.errors import CcmuxError, NeedsConfirmation, SessionEnded, TimedOut
from ccmux.events import DialogAnswered, PromptSent
from ccmux.states import State
from tests.support.virtual_agent import on_virtual_clock


@on_virtual_clock
async def test_enter_that_is_lost_in_a_paste_is_repeated_and_the_text_is_not(start):
    agent = start("deaf")
    await agent.call("send", text="hold go")
    assert agent.session.info.state == "thinking"
    assert agent.log == ["hold go"]
    assert agent.keys == b"\x1b[200~hold go\x1b[201~\r\r"


@on_virtual_clock
async def test_enter_is_not_pressed_on_a_dialog_that_opens_after_the_paste(start):
    agent = start("nagging")
    with pytest.raises(NeedsConfirmation, match="not submitted"):
        await agent.ask("hello")
    await agent.call("deny")
    assert agent.log == ["Run update? No"]


@pytest.mark.parametrize("operation", ["send", "steer"])
@on_virtual_clock
async def test_a_session_that_ends_as_it_shows_the_paste_ends_the_request(start, operation):
    agent = start()
    await agent.reaches("idle")

    def end_at_the_paste():
        if agent.session.detector.reading.draft:
            agent.session.program = None
            agent.session.info = replace(agent.session.info, state=State.EXITED)

    notify = agent.session.changed.notify
    agent.session.changed.notify = lambda: (end_at_the_paste(), notify())
    with pytest.raises(SessionEnded):
        await agent.call(operation, text="hello")
    assert b"\r" not in agent.keys


@on_virtual_clock
async def test_timeout_says_whether_the_prompt_was_typed_and_the_turn_goes_on(start):
    agent = start("late")
    with pytest.raises(TimedOut, match="nothing was typed"):
        await agent.ask("too early", timeout=3)
    agent.let("start")
    with pytest.raises(TimedOut, match=r"was typed, and.*ccmux result a"):
        await agent.ask("hold go", timeout=20)
    agent.let("go")
    assert (await agent.call("result")).answer == "got 7: hold go"
    assert agent.log == ["hold go"]


@on_virtual_clock
async def test_menu_and_unknown_screen_are_refused_with_nothing_typed(start):
    agent = start()
    await agent.call("send", text="/menu")
    with pytest.raises(CcmuxError, match="covers the input box"):
        await agent.ask("hello")
    agent.session.type(b"\x1b")
    await agent.call("send", text="/blank")
    await agent.reaches("unknown")
    with pytest.raises(CcmuxError, match="unknown"):
        await agent.ask("hello")
    assert b"hello" not in agent.keys


@on_virtual_clock
async def test_answer_is_read_from_the_history(start):
    turn = await start(size=(80, 12)).ask("lines 40")
    assert (turn.answer, turn.complete) == ("\n".join(f"line {n}" for n in range(40)), True)


@on_virtual_clock
async def test_question_is_answered_or_dismissed_and_never_approved(start):
    agent = start()
    await agent.call("send", text="ask")
    await agent.reaches("awaiting_confirmation")
    typed = agent.keys
    with pytest.raises(CcmuxError, match="ccmux answer a") as approved:
        await agent.call("approve")
    with pytest.raises(CcmuxError, match=r"3 \(Red wine\)") as answered:
        await agent.call("answer", option="blue")
    assert (approved.type, answered.type, agent.keys) == (CcmuxError, CcmuxError, typed)
    assert (await agent.call("answer", option=3)).option.text == "Red wine"
    await agent.call("send", text="ask")
    await agent.reaches("awaiting_confirmation")
    assert (await agent.call("deny")).option is None
    assert agent.log == ["ask", "Which one? Red wine", "ask", "Which one? dismissed"]


@on_virtual_clock
async def test_interrupts_are_three_seconds_apart_and_each_prompt_is_cleared_from_the_box(start):
    agent, pressed_at = start(), []
    for _ in range(2):
        await agent.call("send", text="hold go")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(agent.call, "interrupt")
            while not agent.keys.endswith(b"\x1b"):
                await trio.sleep(0.005)
            pressed_at.append(trio.current_time())
        assert (agent.session.info.state, agent.draft) == ("idle", "")
    assert pressed_at[1] - pressed_at[0] >= 3


@on_virtual_clock
async def test_a_menu_that_a_repeated_interrupt_has_opened_is_closed(start):
    agent = start()
    await agent.call("send", text="linger")
    await agent.call("interrupt")
    assert (await agent.ask("hello")).answer == "got 5: hello"


@on_virtual_clock
async def test_each_prompt_and_answer_is_one_event_that_says_who_gave_it(start):
    agent = start()
    for _ in range(2):
        await agent.call("send", who="task:7", text="run secret two", id="same")
    first = (await agent.reaches("awaiting_confirmation")).confirmation
    with pytest.raises(NeedsConfirmation):
        await agent.call("send", text="refused")
    with pytest.raises(CcmuxError, match="not an option"):
        await agent.call("answer", option="refused")
    await agent.call("approve", who="session:api")
    second = agent.session.info.confirmation
    await agent.call("interrupt", who="device:2")
    sent, *answers = (event for event in agent.session.events if isinstance(event, PromptSent | DialogAnswered))
    assert (type(sent), sent.by, sent.id, "secret" in repr(sent)) == (PromptSent, "task:7", "same", False)
    assert [(event.by, event.confirmation_id, event.option.text) for event in answers] == [
        ("session:api", first.id, "Yes"),
        ("device:2", second.id, "No"),
    ]


@on_virtual_clock
async def test_steering_is_typed_once_in_mid_turn_and_the_first_sender_still_gets_its_answer(start):
    agent, turns = start(), []

    async def first():
        turns.append(await agent.ask("hold go"))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(first)
        await agent.reaches("thinking")
        for _ in range(2):
            await agent.call("steer", text="go left", id="same", timeout=5)
        assert (agent.log, agent.session.info.state) == (["hold go", "go left"], "thinking")
        agent.let("go")
    assert turns[0].answer.endswith("got 7: hold go")
    await agent.call("steer", text="run one")
    await agent.reaches("awaiting_confirmation")
    with pytest.raises(NeedsConfirmation, match="nothing was typed"):
        await agent.call("steer", text="1")


@on_virtual_clock
async def test_a_command_that_the_agent_does_not_know_is_an_error(start):
    agent = start("instant")
    for wait in (True, False):
        with pytest.raises(CcmuxError, match="no turn began"):
            await agent.call("send", text="/nosuch words", wait=wait)
    assert (await agent.ask("/known")).finished


@on_virtual_clock
async def test_a_new_server_knows_that_a_turn_with_no_answer_has_begun(start):
    agent = start()
    assert (await agent.ask("mute", id="same")).answer == ""
    agent.forget_driver()
    turn = await agent.ask("mute", id="same")
    assert (turn.finished, turn.answer, agent.log) == (True, "", ["mute"])


@on_virtual_clock
async def test_a_prompt_that_is_taken_with_no_sign_of_work_is_an_error_for_a_new_server_too(start):
    agent = start("instant")
    for _ in range(2):
        with pytest.raises(CcmuxError, match="no turn began"):
            await agent.ask("mute", id="same")
        agent.forget_driver()
    assert agent.log == ["mute"]


@on_virtual_clock
async def test_deny_confirms_a_request_for_its_reason_and_leaves_the_next_dialog(start):
    agent = start("curious")
    await agent.call("send", text="run one two")
    await agent.reaches("awaiting_confirmation")
    assert (await agent.call("deny")).confirmation.subject == "one"
    assert agent.log[1:] == ["Run one? No", "Why not? No reason"]
    assert agent.session.info.confirmation.subject == "two"
