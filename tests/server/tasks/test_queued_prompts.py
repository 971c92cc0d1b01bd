"""Tasks for a session that exists, through a real server."""

import json
import subprocess
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError
from ccmux.events import Alert, PromptSent, TaskChanged
from ccmux_client.model.task_table import TaskTable
from tests.support.fake_agent import RULES, Fake
from tests.support.mux import wait_for
from tests.support.tasks import ended, reaches


@pytest.mark.slow
@pytest.mark.long
def test_tasks_for_one_session_run_in_order_and_a_subscriber_keeps_up(mux):
    agent = Fake.start(mux)
    first = mux.run("task", "add", "--to", "a", "hold go").stdout.strip()
    second = mux.run("task", "add", "--to", "a", "-", input="run make\n").stdout.strip()
    reaches(mux, first, "running")
    table, (snapshot,) = TaskTable(), mux.client.events(follow=False)
    assert [task.state for task in snapshot.tasks] == ["running", "queued"]
    assert "task 1 is still running" in mux.refusal("task", "wait", first, "--timeout", "0", code=124)

    mux.client.rename("a", "b")
    wait_for(lambda: mux.client.task(second).session == "b")
    agent.let("go")
    assert reaches(mux, second, "needs_input").reason == "session b asks: make"
    assert agent.log == ["hold go", "run make"], "ccmux approves nothing by itself"
    mux.client.approve("b")
    mux.run("task", "wait", first, second)

    listed = mux.json("task", "ls")
    assert [(task["id"], task["state"], task["session"], task["attempts"], task["reason"]) for task in listed] == [
        (first, "done", "b", 1, None),
        (second, "done", "b", 1, None),
    ]
    assert listed[1]["answer"] == "Yes"
    assert "Text:\nrun make\n\nAnswer:\nYes" in mux.run("task", "show", second).stdout
    later = list(mux.client.events(since=snapshot.seq, follow=False))
    for event in (snapshot, *later):
        table.apply(event)
    assert table.all() == mux.client.tasks()
    assert [event.by for event in later if isinstance(event, PromptSent)][-1] == f"task:{second}"


@pytest.mark.slow
def test_a_draft_is_left_alone_and_cancel_stops_only_the_tasks_own_turn(mux):
    agent, client = Fake.start(mux), mux.client
    mux.wait("a", "idle")
    client.keys("a", "mine")
    mux.expect("a", "> mine")
    task = client.add_task("hold never", to="a")
    assert "has a draft" in reaches(mux, task.id, "needs_input").reason
    client.keys("a", "C-u")
    wait_for(lambda: agent.log == ["hold never"])
    assert client.cancel_task(task.id).state == "cancelled"
    assert mux.info("a").state == "idle"

    client.send("a", "hold go")
    waiting = client.add_task("never typed", to="a")
    client.cancel_task(waiting.id)
    assert mux.info("a").state == "thinking"
    assert agent.log == ["hold never", "hold go"]
    alerts = [event for event in client.events(since=0, follow=False) if isinstance(event, Alert) and event.task]
    assert [(alert.task, alert.reason) for alert in alerts] == [(task.id, "needs_input")]


@pytest.mark.slow
def test_a_failed_turn_or_a_killed_session_fails_the_task_with_an_alert(mux):
    mux.configure("on_event: [{command: cat >> alerts, on: [failed]}]")
    Fake.start(mux)
    failing = mux.client.add_task("fail no luck", to="a")
    assert "ended in an error (no luck)" in mux.refusal("task", "wait", failing.id, code=6)
    held = mux.client.add_task("hold go", to="a")
    following = mux.client.add_task("then this", to="a", after=held.id)
    reaches(mux, held.id, "running")
    mux.client.kill("a")
    assert ended(mux, held.id).reason == "session a was killed or removed"
    wait_for(lambda: (mux.home / "alerts").exists() and "task 2 failed" in (mux.home / "alerts").read_text())
    assert ended(mux, following.id).state == "failed"
    events = mux.client.events(since=0, follow=False)
    assert [event.task for event in events if isinstance(event, Alert) and event.task] == [failing.id, held.id]

    with pytest.raises(CcmuxError, match="no session is named 'a'"):
        mux.client.retry_task(held.id)
    Fake.start(mux).let("go")
    mux.client.retry_task(held.id)
    assert ended(mux, following.id).state == "done"


def test_what_cannot_become_a_task_is_refused_at_once(mux):
    mux.new("cat", name="a")
    for text, options, cause in [
        (" \n", {"to": "a"}, "the text is empty"),
        ("x" * (1 << 20) + "x", {"to": "a"}, "over the limit of 1 MiB"),
        ("x", {}, "either --to or --worktree"),
        ("x", {"to": "b"}, "no session is named 'b'"),
        ("x", {"to": "a", "run": "cat"}, "--run and --base are for"),
        ("x", {"to": "a", "attempts": 0}, "give 1 to 100"),
        ("x", {"to": "a", "after": "9"}, "no task has the id '9'"),
        ("x", {"to": "a", "check": " "}, "the check is empty"),
        ("x", {"to": "a", "merge": True}, "has no worktree"),
        ("x", {"worktree": "w", "run": "absent", "cwd": mux.folder}, "absent"),
        ("x", {"worktree": "w", "run": "cat", "cwd": mux.folder}, "not in a git repository"),
    ]:
        with pytest.raises(CcmuxError, match=cause):
            mux.client.add_task(text, **options)
    assert mux.client.tasks() == []


@pytest.mark.slow
def test_tasks_outlast_a_crash_and_a_reboot_and_no_prompt_is_typed_twice(mux):
    agent = Fake.start(mux)
    ids = [mux.client.add_task(text, to="a").id for text in ("hold one", "hold two", "third", "fourth")]
    wait_for(lambda: agent.log == ["hold one"])
    mux.crash_server()
    agent.let("one")
    wait_for(lambda: agent.log == ["hold one", "hold two"])
    wait_for(lambda: mux.client.task(ids[1]).attempts == 1)
    mux.crash_everything()

    stored = mux.run("task", "ls", "--json")
    assert [task["state"] for task in json.loads(stored.stdout)] == ["done", "running", "queued", "queued"]
    assert "no server is running, so no task goes on" in stored.stderr
    mux.run("task", "cancel", ids[3])
    mux.run("task", "wait", ids[0])
    mux.run("server", "status", code=1)

    assert "was lost during the turn" in mux.refusal("task", "wait", ids[1], code=6)
    assert "`ccmux resume a`" in reaches(mux, ids[2], "needs_input").reason
    mux.run("resume", "a")
    assert ended(mux, ids[2]).state == "done"
    assert agent.log == ["hold one", "hold two", "third"]
    told = [event for event in mux.client.events(since=0, follow=False) if isinstance(event, TaskChanged)]
    assert list({event.task.id: event.task for event in told}.values()) == mux.client.tasks()


@pytest.mark.long
def test_a_turn_that_meets_a_usage_limit_is_carried_on(mux):
    Fake.install(mux)
    Path(mux.paths.rules[-1], "fake.yaml").write_text(RULES + "errors: [{error_kind: usage_limit, match: quota}]")
    agent = Fake(mux, mux.new("fake", "log=a", name="a"))
    task = ended(mux, mux.client.add_task("fail over quota", to="a", attempts=1).id)
    assert (task.state, task.attempts, len(agent.log)) == ("done", 1, 2)
    assert "waits for the usage limit to end" in mux.run("events", "--since", "0", "--no-follow").stdout


@pytest.mark.slow
@pytest.mark.parametrize("frame", [b"> hold go", b"got "], ids=["paste", "answer"])
def test_a_task_goes_on_when_a_frame_of_its_agents_is_lost_with_the_server(mux, frame):
    (first_time := mux.root / "first").touch()
    mux.patch_server(
        "import os\n"
        "from ccmux_server.sessions.program import Program\n"
        "def parse_or_die(self, data, now, parse=Program._parse):\n"
        f"    if {frame!r} in data and os.path.exists({str(first_time)!r}):\n"
        f"        os.remove({str(first_time)!r})\n"
        "        os.kill(os.getpid(), 9)\n"
        "    return parse(self, data, now)\n"
        "Program._parse = parse_or_die"
    )
    agent = Fake.start(mux)
    stty = ["stty", "-F", f"/proc/{mux.info('a').pid}/fd/0", "size"]
    size, id = subprocess.check_output(stty), mux.client.add_task("hold go", to="a").id
    mux.wait("a", "thinking")
    agent.let("go")
    assert (ended(mux, id).state, agent.log) == ("done", ["hold go"])
    assert not first_time.exists()
    wait_for(lambda: subprocess.check_output(stty) == size, "the size to be put back")
