"""A task lands on the branch, and under the check, that were chosen when it was queued, and has its checkout alone."""

from pathlib import Path

import pytest

from ccmux.errors import AgentBusy, NotTrusted
from tests.support.mux import wait_for
from tests.support.repository import commit, files_on, gate, git, hook, subjects
from tests.support.tasks import ended, reaches

pytestmark = pytest.mark.slow


def test_a_switch_in_the_main_checkout_changes_neither_the_target_nor_the_check(mux, repo):
    git(repo.folder, "branch", "release")
    repo.trust(check="test ! -e broken")
    git(repo.folder, "branch", "existing")
    waits, reached, opened = gate(mux.root)
    first = repo.add(f"sh {waits}; touch a")
    broken = repo.add(f"sh {waits}; touch broken", "bad", attempts=1)
    queued = repo.add("sh touch b", "existing", after=first)
    wait_for(reached.exists)
    git(repo.folder, "switch", "release")
    opened.touch()
    assert [ended(mux, id).state for id in (first, broken, queued)] == ["done", "failed", "done"]
    assert "`test ! -e broken` exited with 1" in mux.client.task(broken).reason
    mux.client.retry_task(broken)  # the check stays, since the present commands are not trusted
    assert ended(mux, broken).state == "failed"
    assert (files_on(repo.folder, "main"), files_on(repo.folder, "release")) == ({".ccmux.yaml", "a", "b"}, set())


def test_a_task_that_deletes_the_check_switches_it_off_for_no_other(mux, repo):
    repo.trust(check="test ! -e broken")
    first = repo.add("sh echo 'timeout: 9' >.ccmux.yaml")
    second = repo.add("sh touch broken", "bad", after=first, attempts=1)
    assert [ended(mux, id).state for id in (first, second)] == ["done", "failed"]
    with pytest.raises(NotTrusted, match="no longer has the check"):
        repo.add("sh touch broken", "worse")


@pytest.mark.parametrize("switch", ["checkout experiment", "checkout -b feat/x"])
def test_a_task_lands_only_a_branch_that_goes_on_with_its_own(mux, repo, switch):
    git(repo.folder, "switch", "-c", "experiment")
    commit(repo.folder, "risky", "")
    git(repo.folder, "switch", "main")
    task = ended(mux, repo.add(f"sh touch a; git add a; git commit -m A; git {switch}"))
    if "-b" in switch:
        assert (task.state, files_on(repo.folder, "main")) == ("done", {"a"})
        return
    assert (task.state, files_on(repo.folder, "main")) == ("failed", set())
    assert "is on experiment, which does not go on with the work of topic" in task.reason
    mux.client.merge("experiment")
    assert mux.client.task(task.id).state == "failed"
    git(mux.info("topic").worktree, "switch", "topic")
    mux.client.retry_task(task.id)
    assert (ended(mux, task.id).state, files_on(repo.folder, "main")) == ("done", {"a", "risky"})


def test_a_check_runs_once_for_a_tree_and_what_it_writes_does_not_land(mux, repo):
    repo.trust(setup="touch installed", check=f"echo >>{mux.root}/runs; echo $$ >junit.xml")
    task = ended(mux, repo.add("sh touch a"))
    assert (task.state, (mux.root / "runs").read_text()) == ("done", "\n")
    assert files_on(repo.folder, "main") == {".ccmux.yaml", "a"}
    shown = mux.run("task", "show", task.id).stdout
    assert all(words in shown for words in ("merged into main, at", "set-up: installed", "check: junit.xml"))


@pytest.mark.parametrize("file", ["src/calc.py", "a"], ids=["a tracked file", "the agent's new file"])
def test_a_checks_change_to_the_work_lands_only_once_it_is_staged(mux, repo, file):
    id = repo.add("sh echo agent >a", check=f"echo check >{file}", attempts=2)
    task = ended(mux, id)
    assert (task.state, task.attempts, subjects(repo.folder)) == ("failed", 2, ["first"])
    assert f"changed {file}" in task.reason
    assert f"a check has changed {file}" in mux.refusal("merge", "topic", "-m", "All")
    git(mux.info("topic").worktree, "add", file)
    mux.client.retry_task(id)
    assert (ended(mux, id).state, (repo.folder / file).read_text()) == ("done", "check\n")


def test_nothing_is_merged_undone_or_removed_during_a_tasks_check(mux, repo):
    waits, reached, opened = gate(mux.root)
    id = repo.add("sh touch a", check=waits)
    wait_for(reached.exists)
    client = mux.client
    for refused in (
        lambda: client.merge("topic", message="Early"),
        lambda: client.undo("topic"),
        lambda: client.remove_worktree("topic", kill=True, force=True),
    ):
        with pytest.raises(AgentBusy, match=f"is being checked for task {id}"):
            refused()
    sending = mux.background("send", "topic", "sh touch b", "--wait")
    opened.touch()
    assert (ended(mux, id).state, sending.wait(), files_on(repo.folder, "main")) == ("done", 0, {"a"})


@pytest.mark.long
def test_a_task_for_a_session_and_one_for_its_worktree_take_turns(mux, repo):
    mux.wait(mux.new("fake", worktree="topic"), "idle")
    waits, reached, opened = gate(mux.root)
    first, second = repo.add(f"sh {waits}; touch a", to="topic"), repo.add("sh touch b")
    wait_for(reached.exists)
    assert mux.client.task(second).state == "queued"
    opened.touch()
    assert [ended(mux, id).state for id in (first, second)] == ["done", "done"]
    assert git(repo.folder, "log", "--format=", "--name-only", "-2").split() == ["b", "a"]


def test_a_task_that_nothing_will_check_says_so(mux, repo):
    assert "nothing will check this work" in mux.run("task", "add", "--worktree", "a", "--merge", "x").stderr


@pytest.mark.long
def test_a_warning_about_a_tasks_worktree_stays_with_the_task(mux, repo):
    (mux.root / "outside").touch()
    (repo.folder / ".env").symlink_to(mux.root / "outside")
    commit(repo.folder, ".gitignore", ".env\n")
    commit(repo.folder, ".worktreeinclude", ".env\n")
    id = ended(mux, repo.add("sh touch a")).id
    assert ".env was not copied: it is a link" in mux.run("task", "show", id).stdout


def test_a_task_that_could_never_land_or_count_its_attempts_is_refused(mux, repo):
    assert "--attempts" in mux.refusal("task", "add", "--worktree", "a", "--attempts", "9" * 23, "x", code=2)
    git(repo.folder, "switch", "--detach")
    assert "no branch is checked out" in mux.refusal("task", "add", "--worktree", "a", "--merge", "x")


def test_a_turn_beside_a_huge_new_file_is_counted_without_reading_that(mux, repo):
    mux.wait(mux.new("fake", name="a"), "idle")
    with open(repo.folder / "dataset", "wb") as file:
        file.truncate(1 << 40)
    mux.client.send("a", "sh echo line >a", wait=True)
    assert wait_for(lambda: mux.info("a").lines_added, timeout=20) == 1


def test_a_formatting_hook_does_not_fail_a_task_and_a_refusing_one_is_shown(mux, repo):
    hook(repo.folder, "pre-commit", "if grep -s untidy a; then echo tidy >a; exit 1; fi; test ! -e b || seq 20 x")
    assert ended(mux, repo.add("sh echo untidy >a")).state == "done"
    assert (repo.folder / "a").read_text() == "tidy\n"
    refused = ended(mux, repo.add("sh touch b", "other"))
    assert (refused.state, "seq: invalid" in refused.check_output) == ("failed", True)


@pytest.mark.parametrize("check", [None, "true"], ids=["the same check", "a check of its own"])
@pytest.mark.long
def test_a_task_whose_conflict_a_person_has_merged_is_done_and_the_next_one_runs(mux, repo, check):
    repo.trust(check="test -e src")
    waits, reached, opened = gate(mux.root)
    first = repo.add(f"sh {waits}; echo mine >src/calc.py", check=check)
    second = repo.add("sh touch b", "next", after=first)
    wait_for(reached.exists)
    commit(repo.folder, "src/calc.py", "theirs\n")
    opened.touch()
    assert "conflicts with main" in ended(mux, first).reason
    reaches(mux, second, "failed")
    git(Path(mux.info("topic").worktree), "rebase", "-X", "theirs", "main")
    merged = mux.client.merge("topic")
    assert ended(mux, first).state == "done"
    assert mux.client.task(first).commit == merged.commit
    assert ended(mux, second).state == "done"


def test_a_task_whose_work_was_merged_without_its_check_is_not_done(mux, repo):
    id = repo.add("sh touch a", check="false", attempts=1)
    ended(mux, id)
    mux.client.merge("topic", message="All the same")
    task = ended(mux, id)
    assert (task.state, task.attempts, "though its work has been merged" in task.reason) == ("failed", 1, True)


@pytest.mark.parametrize("check", ["git checkout src", "rm b"])
def test_work_that_a_check_undoes_is_put_back_and_nothing_lands_without_it(mux, repo, check):
    task = ended(mux, repo.add("sh touch a b; echo mine >src/calc.py", check=check, attempts=2))
    assert (task.state, task.attempts, subjects(repo.folder)) == ("failed", 2, ["first"])
    assert [one.path for one in mux.client.diff("topic").files] == ["a", "b", "src/calc.py"]


def test_a_file_that_a_check_stages_does_not_land(mux, repo):
    task = ended(mux, repo.add("sh touch a", check="touch junit.xml; git add -A"))
    assert (task.state, files_on(repo.folder, "main")) == ("done", {"a"})


@pytest.mark.parametrize("by", ["a task", "a person"])
def test_other_work_that_lands_from_its_worktree_does_not_make_a_failed_task_done(mux, repo, by):
    repo.trust(check="test ! -e broken")
    failed = ended(mux, repo.add("sh touch broken", attempts=1))
    if by == "a task":
        assert ended(mux, repo.add("sh mv broken other", to="topic")).state == "done"
    else:
        mux.client.send("topic", "sh mv broken other", wait=True)
        mux.client.merge("topic", message="Other")
    assert mux.client.task(failed.id) == failed


def test_a_task_whose_target_was_deleted_is_done_once_a_person_has_merged_it_elsewhere(mux, repo):
    git(repo.folder, "switch", "-qc", "evening")
    waits, reached, opened = gate(mux.root)
    id = repo.add(f"sh {waits}; touch a")
    wait_for(reached.exists)
    git(repo.folder, "switch", "-q", "main")
    git(repo.folder, "branch", "-D", "evening")
    opened.touch()
    assert "`ccmux merge topic --into BRANCH`" in ended(mux, id).reason
    merged = mux.client.merge("topic", message="Mine", into="main")
    task = mux.client.task(id)
    assert (task.state, task.target, task.commit) == ("done", "main", merged.commit)


def test_a_turn_after_a_failed_task_does_not_hide_that_its_work_has_not_landed(mux, repo):
    id = repo.add("sh touch a", check="test -e b", attempts=1)
    assert ended(mux, id).state == "failed"
    mux.client.send("topic", "sh touch b", wait=True)
    assert wait_for(lambda: mux.info("topic").attention) == "failed"
    assert f"`ccmux task retry {id}`" in mux.info("topic").attention_reason
    mux.client.retry_task(id)
    assert (ended(mux, id).state, mux.info("topic").attention) == ("done", "done")
