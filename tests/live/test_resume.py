"""`resume` with the real Claude Code, however it was launched."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.mux import wait_for
from tests.support.script import say, tool

pytestmark = [pytest.mark.live, pytest.mark.slow]


@pytest.mark.long
def test_claude_comes_back_from_a_shell_with_a_cut_turn_and_by_the_line_that_kill_prints(mux, api, claude):
    api.script["first job"] = lambda _: [say("The first answer.")]
    api.script["build it"] = [[tool("Bash", command="touch built")]]
    api.script["once more"] = lambda _: [say("Still here.")]
    place = {"env": claude.env, "cwd": claude.project}
    mux.new("bash", "-c", "claude --enable-auto-mode --init 'first job'", name="inline", **place)
    mux.new("bash", "--norc", name="typed", **place)
    mux.client.keys("typed", "WORK_TOKEN=1 claude 'build it'", "Enter")
    mux.expect("inline", "The first answer")
    mux.wait("inline", "idle")
    mux.wait("typed", "awaiting_confirmation")
    session_id = wait_for(lambda: mux.info("typed").usage and mux.info("typed").session_id)

    mux.run("server", "stop", "--force")
    done = mux.run("resume", env=claude.env | {"CLAUDE_CONFIG_DIR": str(mux.root / "elsewhere")})
    assert done.stdout == "inline\ntyped\n"
    cut, changed = done.stderr.splitlines()
    assert "typed: its turn was cut short" in cut and "typed: it now runs without WORK_TOKEN," in changed
    assert mux.client.send("inline", "once more", wait=True).answer == "Still here."
    assert "The first answer." in json.dumps(api.requests[-1])
    mux.wait("typed", "idle")
    assert sorted(api.prompts) == ["build it", "first job", "once more"]

    line = mux.client.kill("typed")
    command = [Path(claude.env["PATH"], "sh"), "-c", f"{line} -p 'once more' --output-format json"]
    done = subprocess.run(command, env=claude.env, input=b"", capture_output=True, check=True, timeout=60)
    assert json.loads(done.stdout)["session_id"] == session_id
