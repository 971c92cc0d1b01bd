"""A task is done only once its agent has really finished, and its work lands whole and once."""

import os
import signal
from pathlib import Path

import pytest

from ccmux.errors import AgentBusy, CcmuxError
from tests.support.disks import Disk
from tests.support.fake_agent import Fake
from tests.support.mux import is_running, wait_for
from tests.support.repository import commit, files_on, gate, git, hook, subjects, tip
from tests.support.tasks import ended, reaches

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("how", ["sent", "typed", "after a crash"])
def test_a_question_holds_a_task_and_those_after_it_until_a_reply(mux, repo, how):
    id = repo.add("Which form do you mean?")
    later = repo.add("sh touch b", "later", after=id)
    task = reaches(mux, id, "needs_input")
    assert ("nothing to merge" in task.reason, mux.client.task(later).state) == (True, "queued")
    assert mux.info("topic").attention == "waiting"
    if how == "after a crash":
        mux.crash_server()
        assert mux.client.task(id).reason == task.reason
    if how == "typed":
        mux.client.keys("topic", "sh touch a", "Enter")
    else:
        mux.client.send("topic", "sh touch a")
    assert (ended(mux, later).state, files_on(repo.folder, "main")) == ("done", {"a", "b"})
    task = mux.client.task(id)
    assert (task.attempts, task.commit, task.answer.startswith("status 0")) == (1, tip(repo.folder, "main~"), True)


def test_an_accepted_task_is_done_and_never_said_to_be_merged(mux, repo):
    id = repo.add("All is well", check=f"touch {mux.root}/checked")
    assert reaches(mux, id, "needs_input").can_accept
    mux.run("task", "accept", id)
    assert (ended(mux, id).state, mux.client.task(id).commit, (mux.root / "checked").exists()) == ("done", None, True)
    assert "merged" not in mux.run("task", "ls").stdout
    assert "it waits for no review, reply" in mux.refusal("task", "accept", id)
    assert ended(mux, repo.add("Only a question", "other", merge=False)).state == "done"


@pytest.mark.parametrize(
    "text",
    [
        "sh touch a; git add a; git commit -m A; git revert --no-edit HEAD",
        "sh git checkout -B topic main",
        "sh echo same >b",
    ],
    ids=["taken back", "caught up", "there already"],
)
def test_commits_that_would_change_nothing_are_nothing_to_land(mux, repo, text):
    waits, reached, opened = gate(mux.root)
    id = repo.add(text.replace("sh ", f"sh {waits}; ", 1))
    wait_for(reached.exists)
    before = commit(repo.folder, "b", "same\n")
    opened.touch()
    assert ("nothing to merge" in reaches(mux, id, "needs_input").reason, tip(repo.folder)) == (True, before)


@pytest.mark.long
def test_a_task_whose_agent_has_merged_its_own_work_is_done(mux, repo):
    task = ended(mux, repo.add("sh touch a; ccmux merge topic -m Mine", check="test -e a"))
    assert (task.state, task.commit, subjects(repo.folder)) == ("done", tip(repo.folder), ["Mine", "first"])


@pytest.mark.parametrize("kind", ["background", "subagent"])
def test_what_the_agent_does_after_its_background_work_lands_too(mux, repo, kind):
    Fake.install(mux, transcript=True)
    id = repo.add(f"{kind} {mux.root}/go sh touch rest")
    wait_for(lambda: mux.client.task(id).session)
    mux.expect("topic", "started")
    tree = Path(wait_for(lambda: (info := mux.info("topic")).state == "idle" and info).worktree)
    (tree / "half").touch()
    if kind == "subagent":
        with pytest.raises(AgentBusy, match="session topic is still working"):
            mux.client.merge("topic", message="Half")
    mux.crash_server()
    assert mux.client.task(id).state == "running"
    (mux.root / "go").touch()
    task = ended(mux, id)
    assert (task.state, task.answer.startswith("status 0")) == ("done", True)
    assert files_on(repo.folder, "main") == {"half", "rest"}


def test_a_task_fails_if_the_turn_after_its_background_work_does(mux, repo):
    Fake.install(mux, transcript=True)
    id = repo.add(f"background {mux.root}/go fail no more", merge=False)
    wait_for(lambda: mux.client.task(id).reason == "waits for 1 background command")
    (mux.root / "go").touch()
    assert "ended in an error" in ended(mux, id).reason


@pytest.mark.parametrize("kind", ["background", "subagent"])
@pytest.mark.long
def test_background_work_that_outlasts_the_timeout_waits_for_a_person(mux, repo, kind):
    Fake.install(mux, transcript=True)
    repo.trust(check="true", timeout=1)
    id = repo.add(f"{kind} never")
    assert "running for over 1 s" in reaches(mux, id, "needs_input").reason
    Path(mux.info("topic").worktree, "a").touch()
    mux.client.accept_task(id)
    assert (ended(mux, id).state, files_on(repo.folder, "main")) == ("done", {".ccmux.yaml", "a"})


def test_half_of_someone_elses_turn_does_not_land_with_a_task(mux, repo):
    waits, reached, opened = gate(mux.root)
    id = repo.add("sh touch a", check=waits)
    wait_for(reached.exists)
    mux.client.keys("topic", "hold never", "Enter")
    wait_for(lambda: mux.info("topic").state.busy)
    Path(mux.info("topic").worktree, "half").touch()
    opened.touch()
    reaches(mux, id, "running")
    mux.client.interrupt("topic")
    assert "a later turn may have left its work unfinished" in reaches(mux, id, "needs_input").reason
    assert subjects(repo.folder) == ["first"]


def test_a_task_lands_once_though_the_disk_is_full_just_afterwards(mux, repo):
    mux.health()
    with Disk(mux.paths.tasks) as disk:
        waits, reached, opened = gate(mux.root)
        hook(repo.folder, "post-merge", waits)
        id = repo.add("sh touch a")
        wait_for(reached.exists)
        disk.fill()
        opened.touch()
        wait_for(lambda: any("tasks wait" in line for line in mux.health().problems))
        Path(mux.info("topic").worktree, "private").touch()
        with pytest.raises(CcmuxError):
            mux.client.cancel_task(id)
        mux.crash_server()
        disk.free()
        assert (ended(mux, id).state, files_on(repo.folder, "main")) == ("done", {"a"})


def test_a_task_goes_on_after_a_full_disk_another_prompt_and_a_restart(mux, repo):
    mux.health()
    with Disk(mux.paths.tasks) as disk:
        waits, reached, opened = gate(mux.root)
        id = repo.add(f"sh {waits}; echo once >>a; exit 0")
        wait_for(lambda: reached.exists() and mux.client.task(id).attempts)
        disk.fill()
        opened.touch()
        mux.client.send("topic", "Another prompt", wait=True)
        mux.run("server", "restart")
        disk.free()
        task = ended(mux, id)
        assert (task.state, task.answer.startswith("status 0"), (repo.folder / "a").read_text()) == (
            "done",
            True,
            "once\n",
        )


def test_a_task_waits_for_room_when_its_merge_meets_a_full_disk(mux, repo):
    mux.health()
    with Disk(mux.paths.worktrees) as disk:
        waits, reached, opened = gate(mux.root)
        id = repo.add("sh touch a", check=waits)
        wait_for(reached.exists)
        commit(repo.folder, "large", "line\n" * 50_000)
        disk.fill()
        opened.touch()
        assert "is full" in reaches(mux, id, "needs_input").reason
        disk.free()
        assert ended(mux, id).state == "done"
        assert git(repo.folder, "show", "--format=", "--name-only") == "a\n"


@pytest.mark.parametrize("reboot", [False, True], ids=["crash", "reboot"])
def test_a_worktree_that_was_half_made_when_the_server_died_is_made_again(mux, repo, reboot):
    waits, reached, opened = gate(mux.root)
    (repo.folder / ".git/info/attributes").write_text("*.py filter=held\n")
    git(repo.folder, "config", "filter.held.smudge", f"{waits}; cat")
    id = repo.add("sh touch a")
    held = int(wait_for(lambda: reached.exists() and reached.read_text()))
    if reboot:  # git gets no chance to clean up
        os.killpg(group := os.getpgid(held), signal.SIGSTOP)
        mux.crash_everything()
        os.killpg(group, signal.SIGKILL)
    else:
        mux.crash_server()
    wait_for(lambda: not is_running(held))
    opened.touch()
    assert (ended(mux, id).state, git(repo.folder, "show", "--format=", "--name-only")) == ("done", "a\n")


def test_what_the_agent_did_while_no_server_ran_belongs_to_its_turn(mux, repo):
    Fake.install(mux, transcript=True)
    id = repo.add(f"background {mux.root}/go sh touch rest")
    wait_for(lambda: mux.client.task(id).reason == "waits for 1 background command")
    assert mux.client.turns("topic")[0].files_changed == 0
    tree = Path(mux.info("topic").worktree)
    mux.crash_server()
    (mux.root / "go").touch()
    wait_for(
        lambda: any("status 0" in log.read_text() for log in mux.root.rglob("*.jsonl")) and (tree / "rest").exists()
    )
    assert ended(mux, id).state == "done"
    (turn,) = mux.client.turns("topic")
    assert ([file.path for file in turn.files], mux.info("topic").last_answer[:8]) == (["rest"], "status 0")


@pytest.mark.long
def test_a_task_can_be_accepted_while_it_waits_for_a_background_command(mux, repo):
    Fake.install(mux, transcript=True)
    id = repo.add("background never")
    wait_for(lambda: mux.client.task(id).reason == "waits for 1 background command")
    Path(mux.info("topic").worktree, "a").touch()
    mux.client.accept_task(id)
    assert (ended(mux, id).state, files_on(repo.folder, "main")) == ("done", {"a"})


DIES_AFTER_THE_TURN = """
import os
from ccmux_server.tasks import work_steps
if not os.path.exists({died!r}):
    work_steps._until_agent_has_finished = lambda run: (open({died!r}, "w"), os._exit(9))
"""


def test_a_task_fails_if_its_agent_woke_and_failed_before_the_task_knew_of_background_work(mux, repo):
    Fake.install(mux, transcript=True)
    mux.patch_server(DIES_AFTER_THE_TURN.format(died=str(died := mux.root / "died")))
    id = repo.add(f"background {mux.root}/go fail no more", merge=False)
    wait_for(died.exists)
    (mux.root / "go").touch()
    wait_for(lambda: any('"no more"' in log.read_text() for log in mux.root.rglob("*.jsonl")))
    task = ended(mux, id)
    assert (task.state, "ended in an error" in task.reason) == ("failed", True)
