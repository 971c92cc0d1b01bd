"""Ctrl-Z in a real agent that has no shell to continue it."""

import pytest

from tests.support.script import say

pytestmark = [pytest.mark.live, pytest.mark.slow]


@pytest.mark.long
@pytest.mark.parametrize(
    ("name", "options", "scripted"),
    [("claude", [], "api"), ("codex", ["--no-daemon"], "openai")],
    ids=["claude", "codex"],
)
def test_the_agent_goes_on_after_ctrl_z(request, mux, name, options, scripted):
    home = request.getfixturevalue(name)
    request.getfixturevalue(scripted).script["are you there"] = [[say("Still here.")]]
    mux.new(name, *options, env=home.env, cwd=home.project, name="a")
    mux.wait("a", "idle")
    tty = mux.tty("attach", "a")
    tty.until(lambda: tty.screen.modes.bracketed_paste)
    before = len(tty.output)
    tty.send("\x1a")
    tty.until(lambda: b"\x1b[?2004l" in tty.output[before:], "the agent to give the terminal back")
    tty.until(lambda: tty.screen.modes.bracketed_paste, "the agent to take it again")
    assert mux.client.send("a", "are you there", wait=True, timeout=60).answer == "Still here."
