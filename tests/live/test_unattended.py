"""Each real agent works in a sandbox with no key pressed, and leaves the user's home as it was."""

import contextlib
import json
import os

import pytest
from msgspec.structs import asdict

from ccmux.detect.loading import built_in_registry
from ccmux_server.agents.conversation import counts_tokens
from ccmux_server.agents.launch import launch_rules
from tests.support import agents, needs
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.script import say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(400)]
PATIENCE = 120
WRITE = 'echo "$CCMUX_SANDBOX" >> made.txt'
OWN_STEPS = {
    # Its usual step asks to leave its own sandbox, which it refuses where it has none.
    "codex": tool("exec_command", cmd=WRITE),
    # It runs no command with nobody there.
    "aider": say("made.txt\n```\n<<<<<<< SEARCH\n=======\n1\n>>>>>>> REPLACE\n```\n"),
}
UNATTENDED = [name for name, rules in launch_rules(built_in_registry()).items() if rules.unattended]


def files_in(home):
    paths = (path for path in home.rglob("*") if path.relative_to(home).parts[0] not in ("demo", "tmp"))
    return {path: path.is_file() and not path.is_symlink() and path.read_bytes() for path in paths}


@contextlib.contextmanager
def landed_task(name, mux, folder):
    needs.program("bwrap")
    setup = setup_of(name)
    with agents.scripted_api(setup) as api:
        env, project = agents.agent_home(name, folder, api.url)
        (folder / ".claude.json").unlink(missing_ok=True)  # so that Claude Code has all its first screens to show
        git(project, "config", "user.name", "Test")
        git(project, "config", "user.email", "test@example.com")
        git(project, "add", ".")
        git(project, "commit", "-m", "first")
        before = files_in(folder)
        write = OWN_STEPS.get(name) or agents.use_of(setup, "shell", command=WRITE)
        api.script["make a file"] = [[write], [say("It is made.")]]
        options = {"run": agents.command_of(setup, folder, api.url), "cwd": project, "env": mux.env | env}
        id = mux.client.add_task("make a file", worktree="fix", unattended=True, merge=True, **options).id
        try:
            wait_for(lambda: (now := mux.client.task(id).state).ended or now == "needs_input", "its end", PATIENCE)
            assert mux.client.task(id).state == "done", mux.client.task(id)
            assert (project / "made.txt").read_text() == "1\n"
            yield api, env, write
        finally:
            print(mux.run("read", "fix", code=None).stdout)
        assert "awaiting_confirmation" not in mux.states("fix")
        assert files_in(folder) == before


@pytest.mark.parametrize("name", UNATTENDED)
def test_the_agent_lands_an_unattended_task(name, mux, tmp_path):
    with landed_task(name, mux, tmp_path / "home") as (api, env, write):
        if counts_tokens(name):
            wait_for(lambda: (usage := mux.info("fix").usage) and asdict(usage) == api.usage, lambda: mux.info("fix"))
        if os.environ.get("CI") and name != "claude":
            return  # CI has no time to start the slower agents twice
        mux.run("server", "stop", "--force")
        mux.run("resume", "fix", env=env)
        assert mux.client.wait("fix", ["idle", "awaiting_confirmation"], timeout=PATIENCE).state == "idle"
        api.script = {"once more": [[write], [say("Still here.")]]}
        answer = mux.client.send("fix", "once more", wait=True, timeout=PATIENCE).answer
        assert name == "aider" or answer == "Still here."
        assert name == "aider" or not setup_of(name).remembers or "It is made." in json.dumps(api.requests[-1])
