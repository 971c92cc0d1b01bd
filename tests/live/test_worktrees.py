"""The examples of `docs/worktrees.md`, with the real Claude Code."""

import pytest

from tests.support.manual import blocks, run_block
from tests.support.mock_api import say, tool
from tests.support.repository import commit, git

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.mark.long
def test_the_manuals_examples_set_up_check_merge_and_tear_down(mux, api, claude):
    project, env = claude.project, mux.env | claude.env | {"PATH": f"{claude.env['PATH']}:{mux.bin}"}
    env["PATH"] = f"{mux.root}/tools:{env['PATH']}"
    (mux.root / "tools").mkdir()
    for program in ("npm", "make", "docker"):
        mux.script(program, f'echo {program} "$@" >>{mux.root}/ran').rename(mux.root / "tools" / program)
    commit(project, ".ccmux.yaml", *blocks("docs/worktrees.md", "yaml"))
    git(project, "config", "user.name", "Test")
    git(project, "config", "user.email", "test@example.com")
    mux.run("trust", cwd=project)
    api.script["Fix the login form"] = [[tool("Bash", command="echo fixed > login.html")], [say("Fixed.")]]

    assert "+fixed" in run_block(mux, *blocks("docs/worktrees.md", "sh"), env=env, cwd=project)
    assert (project / "login.html").read_text() == "fixed\n"
    assert (mux.root / "ran").read_text().splitlines() == ["npm ci", "make test", "docker compose down"]
    assert (mux.client.ls(), mux.client.worktrees(cwd=project)) == ([], [])

    mux.run("new", "-d", "--worktree", "fix-login", "touch", "more", env=env, cwd=project)
    mux.wait("fix-login", "exited")
    (mux.root / "example.py").write_text(*blocks("docs/worktrees.md", "python"))
    assert run_block(mux, f"python {mux.root}/example.py", env=env, cwd=project) == git(project, "rev-parse", "HEAD")
    assert (project / "more").exists()
