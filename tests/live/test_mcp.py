"""The real Claude Code as a client of `ccmux mcp`."""

import json

import pytest

from tests.support.mux import CCMUX
from tests.support.script import say, tool

pytestmark = [pytest.mark.live, pytest.mark.slow]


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
