"""`ccmux task` on another machine, and its completions."""

import pytest

from tests.client.transport.test_ssh import sshd  # noqa: F401
from tests.support.fake_agent import Fake
from tests.support.repository import make_repository


@pytest.mark.long
def test_a_task_runs_on_another_machine_with_the_logins_environment(mux, sshd):  # noqa: F811
    far = sshd.far
    Fake.install(far)
    make_repository(far.home / "repo")
    add = ("task", "add", "--check", 'echo "[$WHERE] [$SECRET]"')
    new = ("--cwd", "repo", "--worktree", "job", "--run", "fake 'log=a b'")
    assert mux.run("--host", "box", *add, *new, "one", env={"SECRET": "mine"}).stdout == "1\n"
    mux.run("--host", "box", "task", "wait", "1")
    assert mux.json("task", "show", "box:1")["check_output"] == "[far] []\n"
    assert mux.run(*add, "--to", "box:job", "--after", "box:1", "fail now").stdout == "box:2\n"
    assert "task box:2 is failed" in mux.refusal("task", "wait", "box:1", "box:2", code=6)
    assert mux.json("task", "ls") == []


def test_ids_are_completed_by_what_a_command_can_act_on(mux):
    mux.new("cat", name="a")
    mux.client.cancel_task(mux.client.add_task("first", to="a", check="sleep 1000").id)
    mux.client.add_task("second", to="a", check="sleep 1000")

    def completed(verb):
        return mux.run("completion", "bash", "--line", f"ccmux task {verb} ").stdout

    assert completed("retry") == "plain\t1\tcancelled: first\n"
    assert completed("cancel").startswith("plain\t2\t")
