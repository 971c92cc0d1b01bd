"""The report is true about each task, and a task can be read once all else of it is gone."""

import json
import shutil
import socket
from pathlib import Path

import pytest

from ccmux.wire.preview import MarkTaskSeen
from tests.server.sandbox.test_socket import fetch
from tests.support.fake_agent import Fake
from tests.support.repository import commit, tip
from tests.support.sandboxes import Boxed
from tests.support.tasks import ended, reaches

TESTS = "def test_a():\n    pass\ndef test_b():\n    pass\n"


def reported(mux, *options):
    found = mux.json("report", *options)
    return {task["id"]: task for task in found["tasks"]}, found


def edit_stored(mux, id, change):
    """With no server running."""
    path = Path(mux.paths.tasks, f"{id}.json")
    change(record := json.loads(path.read_text()))
    path.write_text(json.dumps(record))


@pytest.mark.slow
@pytest.mark.long
def test_the_report_the_diff_and_the_log_outlast_sessions_worktrees_and_the_server(mux, repo):
    Fake.install(mux, transcript=True)
    (repo.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    commit(repo.folder, "test_calc.py", TESTS)

    def run(text, branch, **options):
        """Each agent has a name, and so a conversation, of its own."""
        return ended(mux, repo.add(text, branch, run=["fake", f"log={branch}"], **options)).id

    plain = run("sh seq 3 >three", "plain")
    landed = tip(repo.folder)
    deleting = run("sh sed -i 1,2d test_calc.py", "deleting")
    work = "sh echo 1 >one; git add one; git commit -qm One; seq 2 >two"
    failing = run(work, "failing", check=r"printf 'no\033]0;x\007good'; false", attempts=2)
    own_commit = tip(repo.folder, "failing")
    mux.client.prune_worktrees(kill=True)
    mux.client.remove_worktree("failing", kill=True, force=True)
    mux.run("server", "stop", "--force")

    tasks, found = reported(mux)
    assert list(tasks) == [failing, deleting, plain]
    fields = ("state", "needs_you", "commits", "uncommitted", "lines_added", "lines_removed", "tests_deleted")
    assert [tasks[plain][name] for name in fields] == ["done", False, [landed], False, 3, 0, []]
    assert [tasks[failing][name] for name in fields] == ["failed", True, [own_commit], True, 3, 0, []]
    assert tasks[deleting]["tests_deleted"] == [{"path": "test_calc.py", "names": ["test_a"]}]
    assert tasks[plain]["answer"] == "status 0\nThat is all."
    assert ["good" in attempt["check_output"] for attempt in tasks[failing]["history"]] == [True, True]
    totals = found["totals"]
    assert [totals[name] for name in ("commits", "lines_added", "lines_removed")] == [2, 3, 2]
    assert totals["states"] == {"failed": 1, "done": 2}

    text = mux.run("report").stdout
    assert text.index("Needs you") < text.index("deleted test_a in test_calc.py") < text.index("\nDone\n")
    assert "1 commit and uncommitted files, +3 −0 in 2 files, on failing, not merged" in text
    assert "\x1b" not in text and "\x07" not in text
    assert "-def test_a" in mux.run("diff", "--task", deleting).stdout
    assert [file["path"] for file in mux.json("diff", "--task", failing)["files"]] == ["one", "two"]
    assert mux.run("log", "--task", plain).stdout == "> sh seq 3 >three\n\nstatus 0\nThat is all.\n"
    mux.run("server", "status", code=1)

    shutil.rmtree(repo.folder / ".git")
    tasks, found = reported(mux)
    assert (tasks[plain]["commits"], tasks[plain]["lines_added"], found["totals"]["commits"]) == (None, None, None)
    assert "no longer has its commits" in mux.refusal("diff", "--task", plain)


@pytest.mark.slow
@pytest.mark.long
def test_what_still_waits_is_listed_whatever_its_age_and_nothing_unknown_is_zero(mux, repo):
    done = ended(mux, repo.add("sh touch a", "done")).id
    seen, unseen = (ended(mux, repo.add("fail why", name)).id for name in ("seen", "unseen"))
    mux.request(MarkTaskSeen(id=seen))
    waiting = reaches(mux, repo.add("Which", "waiting"), "needs_input").id
    queued = repo.add("later", "queued", after=waiting)
    tasks, found = reported(mux)
    assert list(tasks) == [waiting, seen, unseen, queued, done]
    assert [tasks[waiting][name] for name in ("cost", "usage", "commits", "lines_added")] == [None] * 4
    assert (tasks[queued]["cost"], tasks[queued]["commits"]) == (0, [])
    assert found["totals"]["cost"] is None
    assert "Spent: cost unknown, tokens unknown" in mux.run("report").stdout
    assert mux.client.task_diff(waiting).files == ()
    assert "has not begun" in mux.refusal("diff", "--task", queued)
    assert "knows no transcript" in mux.refusal("log", "--task", done)

    mux.run("server", "stop", "--force")
    for id in (seen, unseen):
        edit_stored(mux, id, lambda task: task["spent"].update(cost=1.25))
    tasks, found = reported(mux)
    assert (found["totals"]["cost"], found["totals"]["unknown"]["cost"]) == (2.5, [done, waiting])
    assert f"at least $2.50 (unknown for tasks {done}, {waiting})" in mux.run("report").stdout
    tasks, found = reported(mux, "--since", "0.001s")
    assert {id: task["earlier"] for id, task in tasks.items()} == {waiting: True, unseen: True, queued: True}
    assert found["totals"]["cost"] == 0
    assert "no server is running" in found["problems"][-1]


@pytest.mark.slow
def test_a_task_in_a_shared_session_has_only_its_own_part_of_the_conversation(mux):
    Fake.start(mux, "transcript")
    mux.client.send("a", "before", wait=True)
    task = ended(mux, mux.client.add_task("mine", to="a").id)
    mux.client.send("a", "after", wait=True)
    assert [entry.text for entry in mux.client.task_log(task.id).entries] == ["mine", "got 4: mine"]
    (found,) = mux.client.report().tasks
    assert found.lines_added is None and "no worktree" in found.work_unknown


@pytest.mark.slow
def test_a_report_runs_no_git_in_a_worktree(mux, repo):
    id = ended(mux, repo.add("sh seq 2 >test_a.py", merge=False)).id
    mux.run("server", "stop", "--force")
    real = (mux.bin / "git").resolve()
    (mux.bin / "git").unlink()
    mux.script("git", f'echo "$2" >>{mux.root}/folders; exec {real} "$@"')
    assert reported(mux)[0][id]["lines_added"] == 2
    mux.run("diff", "--task", id)
    assert set((mux.root / "folders").read_text().split()) == {str(repo.folder)}


@pytest.mark.slow
@pytest.mark.long
def test_a_bad_period_or_task_is_refused_and_no_tasks_make_a_short_report(mux):
    for period in ("12", "soon", "0h", "99999d", "2999-01-01"):
        assert "--since" in mux.refusal("report", "--since", period, code=2)
    assert mux.run("report", "--since", "1d12h").stdout.startswith("No tasks since")
    assert "no task has the id" in mux.refusal("log", "--task", "7")
    assert "give either" in mux.refusal("diff", "a", "--task", "7", code=2)


@pytest.mark.slow
def test_work_that_a_person_has_merged_since_is_not_called_unmerged(mux, repo):
    ended(mux, repo.add("sh seq 2 >a", merge=False))
    assert mux.client.report().tasks[0].merged_since is False
    mux.client.merge("topic", message="Add a")
    assert "+2 −0 in 1 file, merged since it ended" in mux.run("report").stdout


@pytest.mark.slow
@pytest.mark.long
def test_a_refused_host_is_told_of_its_own_task_alone_and_is_unknown_once_the_log_is_lost(mux):
    box = Boxed(mux)
    (box.main / ".git/info/exclude").write_text(".ccmux.yaml\nfake.*\n")
    box.install_fake()
    with socket.create_server(("127.0.0.1", 0)) as unlisted:
        port = unlisted.getsockname()[1]
        options = {"run": "fake", "cwd": box.main, "sandbox": True}
        quiet = mux.client.add_task("sh touch a", worktree="quiet", **options).id
        asking = mux.client.add_task("sh touch a", worktree="asking", check=fetch(port), **options).id
        assert [ended(mux, id).state for id in (quiet, asking)] == ["done", "done"]
    tasks, _ = reported(mux)
    assert [(id, [one["host"] for one in task["refused_hosts"]]) for id, task in tasks.items()] == [
        (asking, [f"localhost:{port}"]),
        (quiet, []),
    ]
    for name in ("quiet", "asking"):
        mux.client.remove_worktree(name, cwd=box.main, kill=True, force=True)
    mux.run("server", "stop", "--force")
    text = mux.run("report").stdout
    assert f"add localhost:{port} to `sandbox.hosts`" in text and "sandbox    yes" in text
    box.configure(sandbox={"hosts": [f"localhost:{port}"]})
    assert f"localhost:{port}. You have allowed it since." in mux.run("report").stdout
    assert text.count("+0 −0 in 1 file") == 2

    shutil.rmtree(mux.paths.events)
    assert [task["refused_hosts"] for task in reported(mux)[0].values()] == [None, None]
