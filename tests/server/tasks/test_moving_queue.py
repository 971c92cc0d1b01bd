"""Conflicts and hooks that go back to the agent, tasks that wait for a person, stacked tasks, and `--remove`."""

from pathlib import Path

import pytest
import trio

from ccmux.errors import CcmuxError
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, gate, git, hook, subjects
from tests.support.tasks import ended, reaches


def outcomes(task):
    return [one.outcome for one in task.history]


def prompts(mux, name="topic"):
    agent = Fake(mux, "fake")
    agent.folder = Path(mux.info(name).worktree)
    return agent.log


def test_as_many_tasks_as_may_run_can_wait_for_the_user_and_hold_no_other_up(virtually):
    @virtually
    async def _(machine):
        machine.parallel = 2
        for number in range(1, 20):
            machine.block(f"s{number}", "asks")
        async with machine.server() as server:
            ids = [await server.add(name, worktree=name) for name in "abcde"]
            await trio.sleep(3600)
            assert [server.info(id).state for id in ids] == ["needs_input"] * 4 + ["queued"]
            machine.obstacles.clear()
            machine.block("s1", None)
            await server.reaches(ids[-1], "done")


@pytest.mark.slow
def test_a_conflict_goes_back_to_the_agent_until_it_is_resolved(mux, repo):
    """The fake agent cannot rebase, so the test does that between the retries."""
    id = repo.add(f"sh echo mine >shared; while [ ! -e {mux.root}/go ]; do sleep 0.05; done", attempts=2)
    wait_for(lambda: mux.client.task(id).attempts)
    commit(repo.folder, "shared", "theirs\n")
    (mux.root / "go").touch()
    task, folder = ended(mux, id), mux.info("topic").worktree
    assert (task.problem.name, outcomes(task)) == ("task_conflict", ["conflict", "conflict"])
    assert prompts(mux)[1].startswith("Rebase this branch on main and resolve the conflicts in shared")

    with pytest.raises(Exception, match="rebase"):
        git(folder, "rebase", "main")
    mux.client.retry_task(id)
    assert outcomes(ended(mux, id))[2:] == ["conflict"] * 3
    assert "in the middle of a rebase" in prompts(mux)[-1]

    Path(folder, "shared").write_text("both\n")
    git(folder, "add", "shared")
    git(folder, "-c", "core.editor=true", "rebase", "--continue")
    mux.client.retry_task(id)
    assert (ended(mux, id).state, (repo.folder / "shared").read_text()) == ("done", "both\n")


@pytest.mark.slow
@pytest.mark.parametrize("says", ["echo use tabs", "true"], ids=["with words", "silently"])
@pytest.mark.long
def test_a_hook_that_refuses_goes_back_to_the_agent(mux, repo, says):
    hook(repo.folder, "pre-commit", f"grep -q 'hook has refused' fake.jsonl || {{ {says}; exit 3; }}")
    task = ended(mux, repo.add("sh touch work"))
    assert (task.state, task.attempts, outcomes(task)) == ("done", 2, ["hook_refused", "passed"])
    assert prompts(mux)[1].endswith("(nothing)" if says == "true" else "use tabs")


@pytest.mark.slow
def test_a_failure_of_git_itself_is_not_the_agents_to_mend(mux, repo):
    git(repo.folder, "config", "commit.gpgSign", "true")
    git(repo.folder, "config", "gpg.program", "false")
    task = ended(mux, repo.add("sh touch work"))
    assert (task.problem.name, task.attempts) == ("task_commit_refused", 1)


@pytest.mark.slow
@pytest.mark.long
def test_a_stacked_task_starts_from_landed_work_whose_worktree_is_gone(mux, repo):
    first = repo.add("sh echo 1 >a", "one", remove=True)
    second = repo.add("sh cp a b", "two", on=first, remove=True)
    assert (ended(mux, second).state, (repo.folder / "b").read_text()) == ("done", "1\n")
    assert (mux.client.ls(), git(repo.folder, "branch", "--format=%(refname:short)")) == ([], "main\n")
    assert len(git(repo.folder, "worktree", "list").splitlines()) == 1


@pytest.mark.slow
@pytest.mark.parametrize("edited", [False, True], ids=["as it was", "edited first"])
def test_a_stack_on_uncommitted_work_lands_only_after_that_work(mux, repo, edited):
    first = repo.add("sh echo 1 >a", "one", merge=False)
    asks = repo.add("nothing", "two", on=first, merge=False)
    last = repo.add("sh cp a b", "three", on=asks, remove=True)
    assert "work of task 1, which is not on main yet; `ccmux merge one" in reaches(mux, last, "needs_input").reason
    assert mux.client.task(last).problem.facts["session"] == "one"  # the page's button leads to that session's changes
    assert [one.path for one in mux.client.diff("three").files] == ["b"]
    mux.crash_server()
    assert (subjects(repo.folder, "main"), git(mux.info("one").worktree, "status", "-s")) == (["first"], "?? a\n")
    if edited:
        Path(mux.info("one").worktree, "a").write_text("mended\n")
    mux.client.merge("one", message="One")
    task = ended(mux, last)
    assert (task.state, subjects(repo.folder, "main")) == ("done", ["sh cp a b", "One", "first"])
    assert (repo.folder / "a").read_text() == ("mended\n" if edited else "1\n")
    assert sorted(info.name for info in mux.client.ls()) == ["one", "two"], task.notes


@pytest.mark.slow
def test_a_stack_that_cannot_be_built_is_refused(mux, repo):
    Fake.start(mux)
    outside, first = mux.client.add_task("x", to="a").id, repo.add("hold never", "one")
    git(repo.folder, "branch", "old")
    for words, options in (
        ("no task has the id", {"on": "99"}),
        ("no worktree of this repository", {"on": outside}),
        ("name a new branch", {"on": first, "branch": "old"}),
        ("name a new branch", {"on": first, "branch": "one"}),
        ("neither --to nor --base", {"on": first, "base": "old"}),
        ("add --merge", {"remove": True, "merge": False}),
    ):
        with pytest.raises(CcmuxError, match=words):
            repo.add("x", **options)


@pytest.mark.slow
def test_a_branch_that_was_made_meanwhile_does_not_pass_for_the_stack(mux, repo):
    first = repo.add(f"sh touch a; while [ ! -e {mux.root}/go ]; do sleep 0.05; done", "one", merge=False)
    second = repo.add("sh touch b", "two", on=first)
    git(repo.folder, "branch", "two")
    (mux.root / "go").touch()
    assert "without the work of task 1" in ended(mux, second).reason


@pytest.mark.slow
def test_a_removal_that_would_lose_work_is_a_note_and_the_task_is_done(mux, repo):
    hook(repo.folder, "post-merge", f"cd {mux.paths.worktrees}/*/topic && echo late >late")
    task = ended(mux, repo.add("sh touch work", remove=True))
    assert (task.state, "not removed" in task.notes[-1], "1 uncommitted file" in task.notes[-1]) == ("done", True, True)
    assert (mux.info("topic").state, Path(mux.info("topic").worktree, "late").exists()) == ("idle", True)


@pytest.mark.slow
def test_a_removal_goes_on_after_a_crash_and_follows_a_persons_merge(mux, repo):
    waits, reached, opened = gate(mux.root)
    repo.trust(teardown=waits, check=f"test -e {mux.root}/passes")
    id = repo.add("sh touch work", remove=True, attempts=1)
    assert ended(mux, id).state == "failed"
    folder = Path(mux.info("topic").worktree)
    (mux.root / "passes").touch()
    mux.client.merge("topic", message="Work")
    wait_for(reached.exists)
    mux.crash_server()
    opened.touch()
    assert (ended(mux, id).state, mux.client.ls(), folder.exists()) == ("done", [], False)


def test_a_task_that_is_to_be_removed_can_be_cancelled_or_crash_at_any_moment(virtually):
    for halves in range(36, 60):
        for crash in (True, False):

            @virtually
            async def _(machine, seconds=halves / 2 + 0.1, crash=crash):
                async with machine.server() as server:
                    id = await server.add("build", worktree="a", merge=True, remove=True)
                    await trio.sleep(seconds)
                    if not crash:
                        try:
                            await server.scheduler.cancel(id)
                        except CcmuxError as error:
                            assert "it is done" in str(error)
                async with machine.server() as server:
                    last = await server.reaches(id, "done", "cancelled")
                assert (last.state == "done") == (machine.merged == [id]) == bool(last.commit)
                assert machine.removed == [id] or not crash
