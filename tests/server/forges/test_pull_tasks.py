"""Tasks that land as pull requests."""

import time

import pytest

from ccmux.errors import CcmuxError
from tests.support.mux import wait_for
from tests.support.repository import git, subjects
from tests.support.tasks import ended, reaches
from tests.support.team import team_of

pytestmark = pytest.mark.slow


@pytest.fixture
def team(mux):
    """Its agent keeps each prompt that ccmux has worded in `heard`, and then runs the script `mend`."""
    with team_of(mux) as team:
        team.heard, team.mend = mux.root / "heard", mux.root / "mend"
        team.heard.touch()
        team.mend.write_text("echo x >>fixes")
        run = ["fake", f"answers=cat >>{team.heard}; sh {team.mend}"]
        team.add = lambda text, branch="fix", **more: (
            mux.client.add_task(text, worktree=branch, run=run, pr=True, **more).id
        )
        yield team


def after_next_push(mux, team, id, deed):
    before = team.forge.branches()["fix"]
    deed()
    wait_for(lambda: team.forge.branches()["fix"] != before, lambda: mux.client.task(id))
    reaches(mux, id, "in_review")
    return team.forge.branches()["fix"]


def test_failed_ci_a_conflict_and_comments_each_reach_the_agent_once_through_faults_and_crashes(mux, team):
    forge, id = team.forge, team.add("sh echo mine >a", remove=True)
    task = reaches(mux, id, "in_review")
    assert (task.can_accept, task.waits_for_user, task.pull_request.number) == (False, False, 1)
    first = forge.branches()["fix"]
    second = after_next_push(mux, team, id, lambda: forge.set_status(first, "tests", "failed", "LOG ONE"))
    forge.set_status(first, "lint", "failed", "LOG OF AN OLD COMMIT")

    def comment_in_bad_times():
        forge.page_size, forge.unreachable = 1, True
        forge.comment(1, "STRANGE \x1b[2J", author="stranger")
        forge.comment(1, "ON A LINE", path="a", line=1)
        forge.comment(1, "IN GENERAL")
        mux.crash_server()
        wait_for(lambda: mux.client.task(id).pull_request.stale)
        forge.unreachable = False

    after_next_push(mux, team, id, comment_in_bad_times)
    wait_for(lambda: (task := mux.client.task(id)).waits_for_user and task.problem.name == "task_held_comments")
    assert [one.author for one in mux.client.task(id).held_comments] == ["stranger"]
    mux.crash_server()
    team.mend.write_text("git merge -X ours --no-edit origin/main")
    after_next_push(mux, team, id, lambda: team.colleague_pushes("main", "a"))
    assert team.has(second)

    team.mend.write_text("true")
    forge.set_status(forge.branches()["fix"], "tests", "failed", "LOG TWO")
    wait_for(lambda: "CI has failed" in (mux.client.task(id).reason or ""), lambda: mux.client.task(id))
    assert {"Fix what CI has found", "Address review comments"} <= set(subjects(forge.bare(), "fix"))
    assert mux.client.worktrees()[0].conflicts == ()
    forge.set_status(forge.branches()["fix"], "tests", "passed")
    forge.review(1, "changes_requested", "Rename it.")
    wait_for(lambda: "changed nothing" in (mux.client.task(id).reason or ""), lambda: mux.client.task(id))
    forge.set_status(team.colleague_pushes("fix", "b"), "tests", "failed", "LOG OF AN OLD COMMIT")
    wait_for(lambda: "someone else" in (mux.client.task(id).reason or ""), lambda: mux.client.task(id))
    forge.merge(1, delete_branch=True)
    task = ended(mux, id)
    assert (task.state, task.commit) == ("done", forge.branches()["main"]) and "later work" not in str(task.notes)
    wanted = {"LOG ONE": 1, "OLD COMMIT": 0, "STRANGE": 0, "ON A LINE": 1, "IN GENERAL": 1, "Merge origin/main": 1}
    assert {words: team.heard.read_text().count(words) for words in wanted} == wanted
    assert mux.client.worktrees() == [] and len(forge.pulls()) == 1
    assert mux.client.report().tasks[0].files_changed == 2


def test_a_task_waits_out_a_rate_limit_and_a_login_fails_when_closed_and_opens_nothing_once_merged(mux, team):
    forge = team.forge
    forge.rate_limited_until = time.time() + 1
    team.mend.write_text("echo 1 >a")
    id = team.add("Write a")
    wait_for(lambda: "limit" in (mux.client.task(id).reason or ""), lambda: mux.client.task(id))
    forge.rate_limited_until = None
    reaches(mux, id, "in_review")
    forge.login_expired = True
    wait_for(lambda: mux.info("fix").attention == "waiting")
    assert mux.client.task(id).problem.name == "forge_login"
    forge.login_expired = False
    forge.close(1)
    assert "was closed" in ended(mux, id).reason
    mux.client.retry_task(id)
    assert reaches(mux, id, "in_review").pull_request.number == 2

    team.mend.write_text(f"echo late >b; while [ ! -e {mux.root}/go ]; do sleep 0.05; done")
    mux.client.kill("fix")  # after a retry, the task starts a new agent, which has yet to hear of the pull request
    forge.comment(2, "One more thing")
    wait_for(lambda: "One more thing" in team.heard.read_text())
    forge.merge(2)
    (mux.root / "go").touch()
    task = ended(mux, id)
    assert (task.state, len(forge.pulls()), team.files()) == ("done", 2, {"a"}) and "later work" in task.notes[-1]


@pytest.mark.long
def test_a_stacked_task_opens_on_its_parent_and_moves_to_the_target_when_that_is_merged(mux, team):
    forge = team.forge
    team.colleague_pushes("main", "news")
    first = team.add("sh cp news a", "one")
    second = team.add("sh cp a b", "two", on=first)
    reaches(mux, second, "in_review")
    assert [(pull.branch, pull.base) for pull in forge.pulls()] == [("one", "main"), ("two", "one")]
    forge.merge(1)
    wait_for(lambda: forge.pulls()[1].base == "main", lambda: mux.client.task(second))
    assert len(subjects(forge.bare(), "main..two")) == 1
    forge.merge(2)
    assert [ended(mux, id).state for id in (first, second)] == ["done", "done"]
    assert team.files("main") == {"news", "a", "b"} and team.heard.read_text() == ""

    for options, cause in (({"merge": True}, "either with --merge or with --pr"), ({"issue": 0}, "number 0")):
        with pytest.raises(CcmuxError, match=cause):
            team.add("build", "three", **options)
    git(team.main, "remote", "set-url", "origin", str(forge.bare()))
    with pytest.raises(CcmuxError, match="is no forge"):
        team.add("build", "three")
