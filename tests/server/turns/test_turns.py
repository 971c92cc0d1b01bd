"""Where turns begin and end, and what is said about them."""

import shlex

import pytest

from ccmux.errors import AgentBusy, TimedOut
from ccmux.events import SummaryChanged, TurnChanged
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import gate, git


def changed(mux, name="a"):
    return [[one.path for one in turn.files] for turn in mux.client.turns(name)]


def slow_snapshots(mux):
    """Returns the files of a `gate` that holds up each snapshot for which the file `slow` exists."""
    waits, reached, opened = gate(mux.root)
    real = (mux.bin / "git").resolve()
    (mux.bin / "git").unlink()
    mux.script("git", f'if [ "$3" = status ] && [ -e {mux.root}/slow ]; then {waits}; fi; exec {real} "$@"')
    return mux.root / "slow", reached, opened


def test_each_turn_has_its_own_changes_and_none_of_the_users(mux, repository, turn):
    (repository / "mine.txt").write_text("before\n")
    turn("echo one >>src/calc.py")
    (repository / "mine.txt").write_text("between\n")
    turn("seq 3 >new.txt; rm src/calc.py")
    (repository / "mine.txt").write_text("after\n")
    first, second = mux.json("turns", "a")
    assert (first["number"], first["prompt"], first["answer"]) == (1, "sh echo one >>src/calc.py", "status 0")
    assert first["files"] == [{"path": "src/calc.py", "added": 1, "removed": 0}]
    assert (second["files_changed"], second["added"], second["removed"], second["note"]) == (2, 3, 2, None)
    assert mux.run("diff", "a", "--turn", "1").stdout.endswith(" original\n+one\n")
    assert mux.run("diff", "a", "--turn", "-1").stdout == mux.client.diff("a", turn=2).patch
    assert "give one from 1 to 2, or -1" in mux.refusal("diff", "a", "--turn", "0")
    info = mux.info("a")
    assert (info.lines_added, info.lines_removed, info.last_answer) == (4, 1, "status 0")
    completed = mux.run("completion", "zsh", "--line", "ccmux undo a --turn ").stdout
    assert completed.startswith("plain\t1\tsh echo one >>src/calc.py\n")
    mux.client.undo("a")
    events = list(mux.client.events(since=0, follow=False))
    told = [(one.turn, one.change, one.files_changed) for one in events if isinstance(one, TurnChanged)]
    assert told == [(1, "ended", 1), (2, "ended", 2), (2, "undone", 2)]
    last = [one for one in events if isinstance(one, SummaryChanged)][-1]
    assert (last.lines_added, last.lines_removed, last.last_answer) == (2, 0, "status 0")


@pytest.mark.slow
def test_a_typed_prompt_is_a_turn_even_if_the_agent_never_looks_busy_and_a_bare_enter_is_none(mux, repository):
    Fake.start(mux, "instant")
    mux.wait("a", "idle")
    mux.client.keys("a", "Enter")
    assert mux.client.turns("a") == []
    (repository / "mine.txt").touch()
    mux.client.keys("a", "sh touch typed.txt", "Enter")
    assert changed(mux) == [["typed.txt"]]
    assert mux.client.turns("a")[0].prompt == "sh touch typed.txt"


def test_a_prompt_is_whole_though_its_enter_comes_before_the_screen_has_been_read(mux, repository):
    Fake.start(mux)
    prompts = [f"sh touch {number}" for number in range(3)]
    mux.wait("a", "idle")
    for count, prompt in enumerate(prompts, 1):
        mux.client.keys("a", prompt)
        while prompt not in mux.client.read("a"):
            pass
        mux.client.keys("a", "Enter")
        wait_for((repository / prompt[-1]).exists)
        mux.wait("a", "idle")
        assert [turn.prompt for turn in mux.client.turns("a")] == prompts[:count]


@pytest.mark.slow
def test_a_slow_snapshot_holds_only_the_enter_and_not_for_long(mux, repository, turn):
    slow, reached, opened = slow_snapshots(mux)
    turn("true")
    agent = Fake(mux)
    mux.client.turns("a")
    slow.touch()
    mux.client.keys("a", "hold go")
    mux.client.keys("a", "Enter")
    mux.client.keys("a", "x")
    wait_for(reached.exists)
    wait_for(lambda: agent.keys.endswith(b"hold go\rx"))
    opened.touch()
    agent.let("go")
    mux.wait("a", "idle")
    assert "first changes may be missing" in wait_for(lambda: mux.client.turns("a")[-1].note)


@pytest.mark.slow
def test_send_presses_enter_only_once_the_snapshot_is_taken(mux, repository, turn):
    slow, reached, opened = slow_snapshots(mux)
    turn("true")
    mux.client.turns("a")
    slow.touch()
    sending = mux.background("send", "a", "sh touch new.txt", "--wait")
    wait_for(reached.exists)
    with pytest.raises(TimedOut):  # longer than a key is ever held
        mux.client.wait("a", "thinking", timeout=1.5)
    opened.touch()
    assert sending.wait() == 0
    assert changed(mux) == [[], ["new.txt"]]


@pytest.mark.slow
def test_a_held_enter_does_not_answer_a_dialog_that_opens_meanwhile(mux, repository):
    slow, reached, opened = slow_snapshots(mux)
    agent = Fake.start(mux)
    mux.wait("a", "idle")
    mux.client.turns("a")
    slow.touch()
    mux.client.keys("a", "Enter")
    with open(f"/proc/{mux.info('a').pid}/fd/1", "w") as screen:
        screen.write("\x1b[2J\x1b[H?? Run rm?\r\n* Yes\r\n  No")
    mux.wait("a", "awaiting_confirmation")
    wait_for(reached.exists)
    opened.touch()
    wait_for(lambda: mux.client.keys("a", "z") or b"z" in agent.keys)
    assert b"\r" not in agent.keys


@pytest.mark.slow
def test_undo_is_refused_while_any_agent_works_or_asks_in_that_folder(mux, repository, turn):
    turn("touch one.txt")
    other = Fake.start(mux, name="b")
    mux.client.send("b", "hold go")
    (repository / "two.txt").touch()
    assert "session b is still working there" in mux.refusal("undo", "a")
    with pytest.raises(AgentBusy):
        mux.client.undo("b")
    assert [one.path for one in mux.client.diff("b", turn=-1).files] == ["two.txt"]
    mux.client.send("a", "run make")
    assert mux.info("a").last_answer is None
    other.let("go")
    mux.client.result("b")
    assert "session a worked there too" in mux.client.turns("b")[0].note
    with pytest.raises(AgentBusy):
        mux.client.undo("b")
    assert (repository / "one.txt").exists()
    assert (repository / "two.txt").exists()


@pytest.mark.slow
def test_turns_outlast_the_server_the_machine_and_the_session(mux, repository):
    agent = Fake.start(mux)
    mux.client.send("a", "hold go")
    (repository / "one.txt").touch()
    mux.crash_server()
    agent.let("go")
    mux.client.result("a")
    mux.client.send("a", "hold go2")
    (repository / "two.txt").touch()
    mux.crash_everything()
    first, second = mux.json("turns", "a")
    assert (first["files"][0]["path"], first["note"]) == ("one.txt", None)
    assert "its end was not seen" in second["note"]
    mux.run("kill", "a")
    mux.run("undo", "a")
    back = mux.run("undo", "main").stdout.splitlines()[-1].partition(": ccmux ")[2]
    assert git(repository, "status", "--porcelain") == ""
    mux.run(*shlex.split(back))
    assert git(repository, "status", "--porcelain") == "?? one.txt\n"
    assert "no session or branch 'b' has turns" in mux.refusal("turns", "b")


@pytest.mark.slow
@pytest.mark.parametrize("why", ["git repository", "`snapshots` is false"])
@pytest.mark.long
def test_a_turn_with_no_snapshot_is_listed_and_says_why(mux, why):
    if "false" in why:
        git(mux.folder, "init")
        mux.configure("snapshots: false")
    Fake.start(mux)
    mux.client.send("a", "hello", wait=True)
    (listed,) = mux.client.turns("a")
    assert (listed.answer, listed.files_changed, mux.info("a").lines_added) == ("got 5: hello", None, None)
    assert why in listed.note
    assert why in mux.refusal("undo", "a")
