"""The real Codex reviews the real Claude Code's work."""

import re
import shlex

import pytest

from tests.support import agents, needs
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.script import say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(400)]
PATIENCE = 180


def writes(operator):
    return tool("Bash", command=f"printf 'def add(a, b):\\n    return a {operator} b\\n' >calc.py")


def verdict(prompt, decision):
    return f"VERDICT {re.search(r'end of task (.+)', prompt)[1]} {decision}"


@pytest.fixture
def reviewed(mux, tmp_path):
    """Returns a function that runs one task until it rests, both scripted APIs, and the repository."""
    needs.program("bwrap")
    home, claude, codex = tmp_path / "home", setup_of("claude"), setup_of("codex")
    with agents.scripted_api(claude) as claude_api, agents.scripted_api(codex) as codex_api:
        env = agents.agent_home("codex", home, codex_api.url).env
        more, project = agents.agent_home("claude", home, claude_api.url)
        git(project, "config", "user.name", "Test")
        git(project, "config", "user.email", "test@example.com")
        git(project, "add", ".")
        git(project, "commit", "-m", "first")
        commands = {
            "claude": agents.command_of(claude, home, claude_api.url),
            "codex": agents.command_of(codex, home, codex_api.url),
        }

        def run(text, reviewer):
            options = {"run": commands["claude"], "review": shlex.join(commands[reviewer]), "env": mux.env | env | more}
            id = mux.client.add_task(text, worktree="fix", cwd=project, unattended=True, merge=True, **options).id
            wait_for(lambda: (now := mux.client.task(id)).state.ended or now.waits_for_user, "its end", PATIENCE)
            return mux.client.task(id)

        yield run, claude_api, codex_api, project


@pytest.mark.long
def test_codex_finds_a_fault_in_claudes_work_and_the_mended_work_lands(mux, reviewed):
    run, claude, codex, project = reviewed

    def review(prompt):
        if "+    return a * b" in prompt:
            return [say(f"calc.py:2: this multiplies\n\n{verdict(prompt, 'REJECT')}")]
        return [say(f"It adds now.\n\n{verdict(prompt, 'APPROVE')}")]

    claude.script["mend add"] = [[writes("*")], [say("Mended.")]]
    claude.script["this multiplies"] = [
        [writes("+")],
        [say("Now it adds.")],
    ]
    codex.script["Review another agent"] = review
    task = run("mend add", "codex")
    assert (task.state, [one.outcome for one in task.history]) == ("done", ["rejected", "passed"]), task
    assert "return a + b" in (project / "calc.py").read_text()
    assert task.usage.total == sum(claude.usage.values()) + sum(codex.usage.values())
    assert [(one.path, one.text) for one in mux.client.comments("fix")] == [("calc.py", "this multiplies")]
    assert [info.name for info in mux.client.ls()] == ["fix"]


def test_a_reviewer_whose_edit_is_refused_still_approves_nothing(mux, reviewed):
    run, claude, _, project = reviewed
    replies = iter(
        [lambda _: tool("Write", file_path="/usr/x.py", content="x"), lambda text: say(verdict(text, "APPROVE"))]
    )
    claude.script["Review another agent"] = lambda prompt: [next(replies)(prompt)]
    claude.script["mend add"] = [[writes("+")], [say("Mended.")]]
    task = run("mend add", "claude")
    assert task.state == "in_review" and "tried to edit (Write: /usr/x.py)" in task.reason, task
    assert "a - b" in (project / "calc.py").read_text()
