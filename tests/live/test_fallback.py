"""The real Codex finishes a task at which the real Claude Code has met a usage limit."""

import time

import pytest

from tests.support import agents, needs
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.script import fail, say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]


# At a weekly limit Claude Code opens a dialog, and at the shorter one it only shows an error.
@pytest.mark.parametrize(("window", "seconds"), [("five_hour", 7200), ("seven_day", 4 * 86400)])
def test_codex_finishes_the_task_in_the_same_sandbox_and_the_report_says_so(mux, tmp_path, window, seconds):
    needs.program("bwrap")
    home, claude, codex = tmp_path / "home", setup_of("claude"), setup_of("codex")
    with agents.scripted_api(claude) as claude_api, agents.scripted_api(codex) as codex_api:
        env = agents.agent_home("codex", home, codex_api.url).env
        more, project = agents.agent_home("claude", home, claude_api.url)
        env |= more
        git(project, "config", "user.name", "Test")
        git(project, "config", "user.email", "test@example.com")
        git(project, "add", ".")
        git(project, "commit", "-m", "first")
        env["CLAUDE_CODE_OAUTH_TOKEN"] = env.pop("ANTHROPIC_API_KEY")  # only a subscription has limits
        fields = {"status": "rejected", "reset": int(time.time()) + seconds, "representative-claim": window}
        limit = fail(429, {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()})
        claude_api.script["Write both halves"] = [[tool("Bash", command="echo one >first")], *[[limit]] * 20]
        read = f"cp {mux.paths.state}/scratch/*/handed-over/conversation.md second"
        codex_api.script["You take over"] = [[tool("exec_command", cmd=read)], [say("Done.")]]

        id = mux.client.add_task(
            "Write both halves",
            worktree="halves",
            cwd=project,
            run=agents.command_of(claude, home, claude_api.url),
            fallback=agents.command_of(codex, home, codex_api.url),
            check="test -s first -a -s second",
            attempts=1,
            merge=True,
            unattended=True,
            env=mux.env | env,
        ).id
        wait_for(lambda: mux.client.task(id).state.ended, lambda: (mux.client.task(id), mux.client.ls()), 180)

    task = mux.client.task(id)
    assert (task.state, task.first_agent, task.agent, task.answer) == ("done", "claude", "codex", "Done."), task
    assert git(project, "show", "HEAD:first").strip() == "one"
    assert "echo one >first" in (project / "second").read_text()
    assert task.usage.total == sum(claude_api.usage.values()) + sum(codex_api.usage.values())
    assert [(info.name, info.lost, info.sandbox) for info in mux.client.ls()] == [
        ("halves", True, True),
        ("halves-2", False, True),
    ]
    assert "took over from claude at a usage limit" in " ".join(mux.run("report").stdout.split())
