"""How tasks and merges show in the dashboard, and which of them a key acts on."""

import re
import time

import pytest
from msgspec.structs import replace

from ccmux.events import Snapshot, TaskAttentionChanged, TaskChanged, TaskInfo, UnseenFailure
from ccmux.states import State, TaskState
from ccmux_client.dashboard.state import MergeFailure
from tests.support.dashboard import DashboardDriver, asking, session

NOW = time.time()


def finished(name="a", **fields):
    facts = {
        "agent": "claude",
        "attention": "done",
        "worktree": "/w",
        "last_answer": "It adds now.",
        "state_since": NOW - 9,
    }
    return session(name, state=State.IDLE, **facts | fields)


def task(id, state, uid="a", **fields):
    facts = {"title": f"Job {id}", "state_since": NOW - 5, "session": uid} | fields
    return TaskChanged(task=TaskInfo(id=id, state=TaskState(state), uid=uid, **facts))


def failed(task=None, reason="it conflicts", **fields):
    failure = UnseenFailure("task" if task else "merge", reason, task)
    return finished(attention="failed", attention_reason=reason, failure=failure, **fields)


def row(drawn):
    return " ".join(re.search(r"^▌ (.*)", drawn, re.M)[1].split())


def test_a_finished_row_has_its_answer_and_its_lines_even_in_80_columns():
    facts = {"lines_added": 1200, "lines_removed": 3, "cost": 1.0, "branch": "fix", "context_tokens": 9000}
    assert re.fullmatch(
        r"✓ api/fix-the-login done \S+ It adds now. \+1.2k -3",
        row(DashboardDriver([finished("fix-the-login", **facts)]).draw()).removesuffix(" $1.00"),
    )
    assert "It adds" not in DashboardDriver([session("a", last_answer="It adds now.")]).draw()


@pytest.mark.parametrize(
    ("info", "shown", "needs_user"),
    [
        (finished(attention=None, work="checking"), r"● a checking \S+ its task’s check", False),
        (finished(attention=None, unseen=True), "○ a idle", False),
        (finished(attention="waiting", attention_reason="a draft"), r"◆ api/a waiting \S+ a draft", True),
        (failed("1"), r"✗ api/a failed \S+ it conflicts", True),
        (finished(work="merged"), r"✓ api/a done \S+ merged · It adds now.", True),
        (finished(attention=None, work="merging", work_target="main"), r"● a merging \S+ into main", False),
    ],
)
def test_a_row_says_what_the_server_has_decided(info, shown, needs_user):
    drawn = DashboardDriver([info]).draw()
    assert re.match(shown, row(drawn))
    assert ("Needs you" in drawn) == needs_user


def test_the_prompt_for_a_failed_merge_is_not_offered_for_the_next_failure():
    driver = DashboardDriver([info := failed()])
    driver.state.merge_failures[None, "a"] = MergeFailure(info.state_since, "Resolve it", None)
    assert "s have it fixed" in driver.draw()
    driver.sessions = [failed("1")]
    drawn = driver.apply(task("1", "failed", reason="other"))
    assert "R retry" in drawn and "have it fixed" not in drawn


def test_a_task_is_called_merged_only_if_it_has_landed_a_commit():
    driver = DashboardDriver([finished()])
    driver.apply(task("1", "done", merge=True, commit="4b825dc"), task("2", "done", merge=True, state_since=NOW - 9))
    assert re.findall(r"^. ✓ (\d) +a +(\w+)", driver.press("t"), re.M) == [("1", "merged"), ("2", "done")]


def test_a_task_that_waits_for_a_reply_shows_its_answer_and_offers_to_reply_or_accept():
    driver = DashboardDriver([finished(attention="waiting")])
    drawn = driver.apply(task("1", "needs_input", can_accept=True, reason="nothing to land", answer="Hm.\nWhich form?"))
    assert re.search(r"(?s)nothing to land\n.*│ Which form\?.*s reply +C accept", drawn)


def test_a_server_that_does_not_decide_attention_is_to_be_restarted():
    driver = DashboardDriver([])
    assert "run `ccmux server restart`" in driver.apply(Snapshot(sessions=()))
    assert "restart" not in driver.apply(Snapshot(sessions=(), task_attention={}))


def test_queued_prompts_are_shown_with_their_session_and_the_others_below_the_list():
    queue = [task(str(n), "queued", uid=None, branch=f"b{n}") for n in range(3, 33)]
    old = task("40", "failed", uid=None, state_since=NOW - 90_000)
    drawn = DashboardDriver([session("a")]).apply(task("1", "running", attempts=2), task("2", "queued"), *queue, old)
    assert re.search(r"(?s)· 31 queued.*Not started\n  · queued +task 3  b3: Job 3\n.*… 25 more: t\n", drawn)
    assert re.search(r"● running +task 1  Job 1  attempt 2 of 3\n  · queued +task 2  Job 2\n", drawn)


def test_among_the_tasks_keys_act_on_the_selected_one_and_on_no_session_that_is_out_of_sight():
    driver = DashboardDriver([asking("a"), failed("3", name="b")])
    driver.apply(task("1", "done", "b", state_since=0), task("2", "queued", None))
    driver.apply(task("3", "failed", "b"), task("4", "needs_input"))
    assert re.findall(r"^. . (\d) ", driver.press("t"), re.M) == ["4", "3", "2", "1"]
    assert "a asks for permission" in driver.draw()
    driver.press("down", "R", "M", "down", "x", "y", "n", "X")
    assert driver.actions.tasks.retry.call_args.args[0].id == "3"
    assert driver.actions.review.merge.call_args.args[0].uid == "b"
    assert driver.actions.tasks.cancel.call_args.args[0].id == "2"
    assert driver.actions.sessions.mock_calls == driver.actions.review.clean_up.mock_calls == []
    assert row(driver.press("end", "t")).startswith("✗ api/b failed")


def test_a_task_that_failed_with_its_session_or_without_one_is_counted_and_says_why():
    driver = DashboardDriver([replace(failed("1", "its set-up failed"), state=State.EXITED)])
    driver.apply(task("1", "failed"), task("2", "failed", None, reason="no disk", state_since=0))
    drawn = driver.apply(TaskAttentionChanged(id="2", attention="failed"))
    assert re.search(
        r"(?s)✗ 2 failed\n.*Needs you\n▌ ✗ api/a +failed +\S+ +its set-up failed · exited .*task 2  Job 2  no disk",
        drawn,
    )


def test_a_task_whose_failure_is_no_longer_shown_is_not_retried_by_the_key_that_resumes():
    driver = DashboardDriver([finished()])
    driver.apply(task("1", "failed", reason="long ago", state_since=NOW - 60))
    driver.press("R")
    driver.apply(task("2", "failed", reason="just now"))
    driver.press("R")
    assert [call.args[0].id for call in driver.actions.tasks.retry.call_args_list] == ["2"]
