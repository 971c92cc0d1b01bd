"""What needs the user, as a real server decides and stores it."""

import json
import os
import re
import signal
from pathlib import Path

import msgspec
import pytest

from ccmux.errors import CheckFailed, TurnFailed
from ccmux.wire import preview
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, gate, git, make_repository
from tests.support.tasks import ended, reaches

pytestmark = pytest.mark.slow


def attention(mux):
    return {info.name: info.attention for info in mux.client.ls()}


def reboot(mux):
    """Cuts the power once the sessions' records say what the server does. An earlier record may have the same word."""

    def moments(infos):
        fields = ("state", "state_since", "attention", "attention_reason", "attention_since", "failure")
        return {info["name"]: [info[field] for field in fields] for info in infos}

    def stored():
        return moments(json.loads(path.read_text())["info"] for path in Path(mux.paths.sessions).glob("*.json"))

    wait_for(lambda: stored() == moments(msgspec.to_builtins(mux.client.ls())), "the records to be written")
    mux.crash_everything()


def failing_task(mux, name):
    return ended(mux, mux.client.add_task("hello", to=name, check="false", attempts=1).id)


@pytest.mark.long
def test_a_failed_task_is_failed_in_ls_the_sidebar_and_the_dashboard_and_after_a_reboot(mux):
    for name in ("bad", "good", "other"):
        Fake.start(mux, name=name)
    mux.client.send("good", "hello", wait=True)
    assert failing_task(mux, "bad").state == "failed"

    def is_shown_in_lists():
        table = mux.run("ls").stdout
        assert re.search(r"^bad .* failed +task 1: .*check", table, re.M), table
        assert re.search(r"^good .* done ", table, re.M), table
        assert [info["attention"] for info in mux.json("ls")] == ["failed", "done", None]

    def is_shown_on_screens(beside):
        mux.tty().expect(r"(?s)Needs you\n. ✗ work/bad +failed .*\n. ✓ work/good +done")
        attached = mux.tty("attach", beside, size=(120, 24))
        attached.expect(r"={20}")
        attached.send("\x1cb")
        attached.expect(r"(?s)Needs you.*✗ bad +failed.*✓ good +done")

    is_shown_in_lists()
    is_shown_on_screens("other")
    mux.crash_server()
    mux.health()
    is_shown_in_lists()
    reboot(mux)
    is_shown_in_lists()
    mux.health()
    is_shown_in_lists()
    for name in ("bad", "good", "other"):
        mux.client.resume(name)
        mux.wait(name, "idle")
    is_shown_on_screens("other")
    mux.tty("attach", "bad").expect(r"={20}")
    wait_for(lambda: attention(mux) == {"bad": None, "good": "done", "other": None})
    mux.run("server", "restart")
    assert attention(mux) == {"bad": None, "good": "done", "other": None}


@pytest.mark.long
def test_a_failure_outlasts_the_next_task_and_its_dialog_and_ends_with_a_prompt(mux):
    Fake.start(mux)
    failing_task(mux, "a")
    second = mux.client.add_task("run make", to="a").id
    reaches(mux, second, "needs_input")
    assert (mux.info("a").attention, mux.info("a").attention_reason) == ("waiting", "make")
    mux.client.approve("a")
    assert ended(mux, second).state == "done"
    assert mux.info("a").attention_reason.startswith("task 1: ")
    reaches(mux, mux.client.add_task("run make", to="a").id, "needs_input")
    reboot(mux)
    assert attention(mux) == {"a": "failed"}
    mux.client.cancel_task("3")
    mux.client.resume("a")
    assert attention(mux) == {"a": "failed"}
    mux.client.send("a", "hello", wait=True)
    wait_for(lambda: attention(mux) == {"a": "done"})


def test_a_tasks_turn_is_not_done_until_the_task_is_and_a_retry_ends_its_failure(mux):
    Fake.start(mux)
    waits, reached, opened = gate(mux.root)
    id = mux.client.add_task("hello", to="a", check=f"test -e {mux.root}/fixed || exit 1\n{waits}", attempts=1).id
    ended(mux, id)
    (mux.root / "fixed").touch()
    mux.client.retry_task(id)
    wait_for(reached.exists)
    assert (mux.info("a").attention, mux.info("a").work) == (None, "checking")
    opened.touch()
    ended(mux, id)
    assert (mux.info("a").attention, mux.info("a").attention_reason, mux.info("a").work) == (
        "done",
        "task 1 is done",
        None,
    )


def test_an_agents_error_and_its_crash_are_failures_until_it_is_looked_at_or_resumed(mux):
    Fake.start(mux)
    with pytest.raises(TurnFailed):
        mux.client.send("a", "fail no credit", wait=True)
    assert (mux.info("a").attention, mux.info("a").attention_reason) == ("failed", "no credit")
    mux.request(preview.MarkSeen(session="a"))
    assert attention(mux) == {"a": None}
    mux.client.send("a", "hold it")
    os.kill(mux.info("a").pid, signal.SIGKILL)
    wait_for(lambda: attention(mux) == {"a": "failed"})
    assert "signal 9" in mux.info("a").attention_reason
    mux.client.resume("a")
    assert attention(mux) == {"a": None}


def test_a_merge_that_failed_is_a_failure_until_one_lands(mux):
    make_repository(mux.folder)
    for setting in (("user.name", "Test"), ("user.email", "test@example.com")):
        git(mux.folder, "config", *setting)
    mux.new("cat", name="a", worktree="fix")
    commit(Path(mux.info("a").worktree), "notes", "one\n")
    with pytest.raises(CheckFailed):
        mux.client.merge("a", check="false")
    mux.run("server", "restart")
    assert (mux.info("a").attention, mux.info("a").failure.source) == ("failed", "merge")
    mux.client.merge("a", check="true")
    assert (mux.info("a").attention, mux.info("a").work) == (None, "merged")


@pytest.mark.long
def test_a_task_that_failed_with_no_session_needs_the_user_until_it_is_marked_as_seen(mux):
    make_repository(mux.folder)
    gone = mux.script("gone", "")
    waits, _, opened = gate(mux.root)
    Fake.start(mux)
    first = mux.client.add_task("hello", to="a", check=waits).id
    second = mux.client.add_task("Tidy up", worktree="fix", run=["gone"], cwd=mux.folder, after=first).id
    gone.unlink()
    opened.touch()
    assert ended(mux, second).state == "failed"
    mux.client.kill("a")
    assert mux.client.ls() == []
    reboot(mux)
    assert re.search(r"^task 2 .* failed +\S", mux.run("ls").stdout, re.M)
    tty = mux.tty()
    tty.expect(r"Needs you\n +✗ failed +task 2  fix: Tidy up")
    tty.send("\tm")
    wait_for(lambda: "task 2" not in mux.run("ls").stdout)
    mux.run("server", "restart")
    assert "task 2" not in mux.run("ls").stdout
