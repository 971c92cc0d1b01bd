"""What a session says about its own work, and what `result` and a repeated `send` make of a turn's end."""

import time

import pytest

from ccmux.errors import AgentBusy, CcmuxError, TimedOut, TurnFailed
from ccmux.wire.driving import Send
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import make_repository
from tests.support.work import RESTS, WORKS, Work

pytestmark = pytest.mark.slow


@pytest.fixture
def work(mux):
    return Work(mux)


def ask(mux, text, id=None):
    return mux.request(Send(session="a", text=text, wait=True, id=id, timeout=60))


@pytest.mark.long
def test_a_background_command_is_no_work_and_wakes_the_agent_with_no_gap(mux, work):
    agent = Fake.start(mux, "transcript")
    assert ask(mux, "background go hold more").answer == "started"
    assert work.now == (False, 0, 1, True)
    before, prompted_at = len(work.seen), work.prompted_at
    mux.crash_server()
    mux.wait("a", "idle")
    assert work.now == (False, 0, 1, True)
    agent.let("go")
    wait_for(lambda: work.now == WORKS)
    assert RESTS not in [one[:4] for one in work.seen[before:]]
    agent.let("more")
    assert mux.client.result("a").answer == "got 9: hold more"
    assert (work.now, work.prompted_at) == (RESTS, prompted_at)
    ask(mux, "background go fail broken")
    wait_for(lambda: work.now == RESTS)
    with pytest.raises(TurnFailed, match="broken"):
        mux.client.result("a")


@pytest.mark.long
def test_a_command_that_was_stopped_or_belonged_to_an_earlier_process_does_not_count(mux, work):
    Fake.start(mux, "transcript")
    ask(mux, "background never")
    ask(mux, "stop")
    assert work.now == RESTS
    ask(mux, "background never")
    mux.client.send("a", "subagent never")
    wait_for(lambda: work.now == (True, 1, 1, True))
    mux.run("server", "stop", "--force")
    mux.run("resume", "a")
    mux.wait("a", "idle")
    with pytest.raises(CcmuxError, match="interrupted"):
        mux.client.result("a")
    assert work.now == RESTS


def test_a_subagent_keeps_the_turn_open_and_the_checkout_in_use(mux):
    make_repository(mux.folder)
    (mux.folder / ".gitignore").write_text("/a.*\n/go\n")
    agent = Fake.start(mux, "transcript")
    mux.client.send("a", "subagent go sh touch late")
    mux.expect("a", "^started")
    with pytest.raises(TimedOut):
        mux.client.wait("a", "idle", timeout=0.7)
    with pytest.raises(AgentBusy):
        mux.client.undo("a")
    agent.let("go")
    mux.wait("a", "idle")
    assert mux.client.undo("a").files == ("late",)


def test_a_typed_prompt_is_work_from_its_enter_and_has_a_result_with_no_transcript(mux, work):
    Fake.start(mux)
    ask(mux, "sent")
    sent_at = work.prompted_at
    mux.client.keys("a", "lines 2", "Enter")
    assert work.now == WORKS
    mux.wait("a", "idle")
    assert work.now == RESTS
    typed_at = work.prompted_at
    assert 0 < sent_at < typed_at < time.time()
    mux.client.keys("a", "Enter")
    mux.wait("a", "idle")
    mux.crash_server()
    assert mux.client.result("a").answer == "line 0\nline 1"
    assert work.prompted_at == typed_at
    mux.client.keys("a", "hold go", "Enter")
    mux.wait("a", "thinking")
    mux.client.keys("a", "Escape")
    with pytest.raises(CcmuxError, match="interrupted"):
        mux.client.result("a")


def test_a_command_for_a_shell_is_a_prompt_but_no_work_and_an_idle_slash_command_is_neither(mux, work):
    mux.new("sh", name="a")
    ask(mux, "true")
    assert work.prompted_at and not any(one[0] for one in work.seen)
    mux.client.kill("a")
    Fake.start(mux, "instant")
    ask(mux, "/known")
    assert (work.now, work.prompted_at) == (RESTS, 0)


def test_a_repeated_id_gets_its_own_outcome_after_other_prompts_and_a_crash(mux):
    agent = Fake.start(mux, "transcript")
    long = ask(mux, "lines 5000", "long").answer
    ask(mux, "first", "done")
    with pytest.raises(TurnFailed):
        ask(mux, "fail badly", "failed")
    mux.request(Send(session="a", text="hold go", id="interrupted"))
    mux.client.interrupt("a")
    ask(mux, "last")
    typed = agent.log
    mux.crash_server()
    assert ask(mux, "first", "done").answer == "got 5: first"
    assert ask(mux, "lines 5000", "long").answer == long
    with pytest.raises(TurnFailed, match="badly"):
        ask(mux, "fail badly", "failed")
    with pytest.raises(CcmuxError, match="interrupted"):
        ask(mux, "hold go", "interrupted")
    assert agent.log == typed
