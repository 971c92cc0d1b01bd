"""Tasks with worktrees, checks and merges, through a real server and real git."""

from pathlib import Path

import pytest

from ccmux.errors import CcmuxError
from tests.support.fake_agent import Fake
from tests.support.mux import is_running, wait_for
from tests.support.repository import gate, git, make_repository
from tests.support.tasks import ended, reaches


@pytest.fixture
def project(mux):
    """The agent logs its prompts to `fake.jsonl` in its worktree, and that is its work."""
    Fake.install(mux)
    mux.configure("tasks: {run: fake, parallel: 1}")
    make_repository(mux.folder)
    git(mux.folder, "config", "user.name", "Test")
    git(mux.folder, "config", "user.email", "test@example.com")
    return mux.folder


def add(mux, text, branch, **options):
    return mux.client.add_task(text, worktree=branch, cwd=mux.folder, **{"env": mux.env} | options).id


def test_work_is_set_up_checked_fixed_and_merged(mux, project):
    (project / ".ccmux.yaml").write_text("setup: touch ready\ncheck: seq 50000; ls ready; grep -c 50000 fake.jsonl\n")
    with pytest.raises(CcmuxError, match="ccmux trust"):
        add(mux, "build it", "one")
    mux.run("trust")
    with pytest.raises(CcmuxError, match="cannot be a branch's name"):
        add(mux, "build it", "a..b")
    id = add(mux, "build it\nwith care", "one", merge=True, run=["fake", "trust"])
    assert "asks" in reaches(mux, id, "needs_input").reason
    mux.client.approve("one")
    task = ended(mux, id)
    assert (task.state, task.attempts, task.session) == ("done", 2, "one")
    assert task.check_output.endswith("50000\nready\n1\n")
    assert len(task.check_output) < 100_000
    assert git(project, "log", "--format=%s") == "build it\nfirst\n"
    assert len((project / "fake.jsonl").read_text()) < 12_000
    assert "merged: " in mux.run("task", "ls").stdout


@pytest.mark.slow
@pytest.mark.long
def test_a_failed_set_up_fails_the_task_and_a_retry_runs_it_again(mux, project):
    (project / ".ccmux.yaml").write_text(f"setup: cat {mux.root}/lock\n")
    mux.run("trust")
    id = add(mux, "build it", "one")
    assert "`ccmux read one`" in ended(mux, id).reason
    assert "No such file" in mux.client.read("one")
    (mux.root / "lock").touch()
    mux.run("task", "retry", id)
    assert (ended(mux, id).state, [info.name for info in mux.client.ls()]) == ("done", ["one"])


@pytest.mark.slow
def test_a_check_ends_at_its_time_limit_and_when_its_task_is_cancelled(mux, project):
    pid_file = mux.root / "pid"
    id = add(mux, "build it", "one", check=f"echo $$ > {pid_file}; exec sleep 1000", merge=True)
    pid = int(wait_for(lambda: pid_file.exists() and pid_file.read_text()))
    mux.run("task", "cancel", id)
    wait_for(lambda: not is_running(pid))
    assert git(project, "log", "--format=%s") == "first\n"

    (project / ".ccmux.yaml").write_text("timeout: 0.2\n")
    task = ended(mux, add(mux, "build it", "two", check="echo so far; sleep 1000", attempts=1))
    assert ("was ended after 0.2 s" in task.reason, task.check_output) == (True, "so far\n")


@pytest.mark.slow
def test_a_task_keeps_its_environment_through_a_crash_and_gets_the_servers_after_a_reboot(mux, project):
    env = mux.env | {"SECRET": "from-add"}
    first = add(mux, f"hold {mux.root}/go", "one")
    kept = add(mux, "build it", "two", check="echo $SECRET > ../seen", env=env)
    third = add(mux, "hold never", "three")
    lost = add(mux, "build it", "four", check="echo $SECRET", env=env)
    reaches(mux, first, "running")
    mux.crash_server()
    (mux.root / "go").touch()
    assert ended(mux, kept).state == "done"
    assert Path(mux.info("two").worktree, "../seen").read_text() == "from-add\n"
    wait_for(lambda: mux.client.task(third).attempts)
    mux.crash_everything()
    assert [path for path in Path(mux.paths.state).rglob("*.json*") if "from-add" in path.read_text()] == []

    mux.run("task", "wait", lost, env={"SECRET": "from-wait"})
    assert mux.client.task(lost).check_output == "from-wait\n"


@pytest.mark.slow
@pytest.mark.long
def test_a_task_waits_for_a_merge_of_its_worktree_and_the_agent_gets_no_colours(mux, project):
    (project / ".git/info/exclude").write_text("a.*\n")
    agent = Fake.start(mux, worktree="one")
    agent.folder = Path(mux.info("a").worktree)
    mux.client.send("a", "sh echo one >first", wait=True)
    waits, reached, opened = gate(mux.root)
    merging = mux.background("merge", "a", "-m", "First", "--check", waits)
    wait_for(reached.exists)
    task = mux.client.add_task("sh echo two >first", to="a", check=r"printf '\033[31mred\033[m'; false", attempts=2)
    assert "still" in mux.refusal("task", "wait", task.id, "--timeout", "1.5", code=124)
    assert len(agent.log) == 1
    opened.touch()
    assert merging.wait() == 0
    assert (ended(mux, task.id).attempts, (project / "first").read_text()) == (2, "one\n")
    assert agent.log[-1].endswith("\nred")
