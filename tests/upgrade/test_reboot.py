"""What the first release stored is opened by the working tree after a reboot."""

import json
from pathlib import Path

import pytest

from tests.support.mux import wait_for
from tests.upgrade.user import CONVERSATION, like, user_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

LASTING = ("uid", "command", "agent", "cwd", "project", "branch", "worktree", "session_id", "model", "usage", "cost")


def lasting(sessions):
    return {name: {field: one[field] for field in LASTING} for name, one in sessions.items()}


@pytest.fixture(scope="module")
def user(release, working_tree):
    """No new server runs before the reboot, so every stored file is as the release wrote it."""
    with user_of(release) as user:
        user.start_sessions()
        user.before = user.look()

        def is_stored():
            records = Path(user.mux.env["CCMUX_HOME"]).glob("**/sessions/*.json")
            infos = [json.loads(path.read_text())["info"] for path in records]
            return lasting({info["name"]: info for info in infos}) == lasting(user.before["sessions"])

        wait_for(is_stored, "the records to be written")
        user.kill_everything()
        user.installed.replace_with(working_tree)
        user.after = {"sessions": user.installed.sessions(), "events": user.installed.events(), "usage": user.usage()}
        yield user


def test_the_sessions_are_listed(user):
    sessions, before = user.after["sessions"], lasting(user.before["sessions"])
    assert like(lasting(sessions), before) == before
    assert [name for name, one in sessions.items() if not one["lost"]] == ["ended"]
    assert sessions["ended"]["exit_code"] == 4


def test_the_events_are_kept_and_numbered_on(user):
    before, after = user.before["events"], user.after["events"]
    assert like(after[: len(before)], before) == before
    assert [event["seq"] for event in after] == list(range(1, len(after) + 1))
    assert [event for event in after[len(before) :] if event.get("session") == "ended"] == []


def test_the_usage_is_kept(user):
    assert like(user.after["usage"], user.before["usage"]) == user.before["usage"]


def test_claude_resumes_its_conversation_and_no_token_counts_twice(user):
    assert user.installed.run("resume", "claude") == "claude\n"
    arguments = user.claude_arguments()
    assert arguments[arguments.index("--resume") + 1] == CONVERSATION
    user.claude_answers("second", "my-model")
    user.until("claude", cost=4)
    assert user.usage()["models", "my-model"][1] == 4


def test_a_session_resumes_in_its_worktree(user):
    edited = Path(user.before["sessions"]["branch"]["worktree"], "src/calc.py")
    edited.unlink()
    user.installed.run("resume", "branch")
    wait_for(lambda: user.installed.run("diff", "branch") == user.before["diff"], "the same edit")


def test_a_session_resumes_with_its_size(user):
    user.installed.run("resume", "long")
    wait_for(lambda: "5000" in user.installed.run("read", "long"), "the output")
    assert len(user.installed.run("read", "long").split()) == 19


def test_a_session_resumes_as_the_agent_that_was_named(user):
    user.installed.run("resume", "forced")
    user.installed.run("keys", "forced", "FAILED: again", "Enter")
    user.until("forced", agent="büilder", state="error", description="again")


def test_an_agent_from_a_rule_file_resumes_and_takes_a_prompt(user):
    user.installed.run("resume", "ready")
    assert "got 5: hello" in user.installed.run("send", "ready", "hello", "--wait")
