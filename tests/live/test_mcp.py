"""The real Claude Code and Codex as clients of `ccmux mcp`."""

import contextlib
import json
import re
from pathlib import Path

import psutil
import pytest

from tests.support import ROOT
from tests.support.mux import CCMUX, wait_for
from tests.support.script import say, tool

pytestmark = [pytest.mark.live, pytest.mark.slow]


@pytest.mark.long
def test_claude_starts_a_second_agent_and_reads_its_answer(mux, api, claude):
    api.script["delegate it"] = [
        [tool("mcp__ccmux__start_agent", agent="claude", name="second")],
        [tool("mcp__ccmux__send_prompt", session="second", prompt="name a colour")],
        [say("It has answered.")],
    ]
    api.script["name a colour"] = [[say("Vermilion, I think.")]]
    servers = json.dumps({"mcpServers": {"ccmux": {"command": CCMUX, "args": ["mcp"], "alwaysLoad": True}}})
    command = ["claude", "--mcp-config", servers, "--allowedTools", "mcp__ccmux"]
    mux.new(*command, env=claude.env, cwd=claude.project, name="first")

    assert mux.client.send("first", "delegate it", wait=True, timeout=100).answer == "It has answered."
    assert "Vermilion, I think." in json.dumps(api.requests[-1]["messages"])
    assert api.prompts == ["delegate it", "name a colour"]
    assert mux.info("second").session_id not in (None, mux.info("first").session_id)


def test_the_manuals_set_up_for_codex_passes_the_session_and_the_home_on(mux, codex):
    (set_up,) = re.findall(r"(?s)```toml\n(\[mcp_servers.*?)```", (ROOT / "docs/scripting.md").read_text())
    with Path(codex.env["HOME"], ".codex/config.toml").open("a") as config:
        config.write(set_up)
    Path(codex.env["PATH"], "ccmux").symlink_to(CCMUX)
    mux.new("codex", "--no-daemon", env=codex.env, cwd=codex.project, name="a")

    def environment_of_mcp():  # only a process with this test's CCMUX_HOME is listed
        with contextlib.suppress(psutil.NoSuchProcess):
            return next((each.environ() for each in mux.processes() if each.cmdline()[-1:] == ["mcp"]), None)

    assert wait_for(environment_of_mcp)["CCMUX_SESSION"] == mux.info("a").uid
