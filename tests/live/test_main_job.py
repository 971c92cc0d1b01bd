"""The real Claude Code under ccmux, from folder trust to a reboot."""

import json
import re
from pathlib import Path

import pytest

from ccmux.events import StateChanged, Usage
from tests.support import agents
from tests.support.mock_api import Hold, say, think, tool
from tests.support.mux import wait_for
from tests.support.tmux import SideBySide

pytestmark = pytest.mark.live


def has_exact_tokens(mux, api, name):
    wait_for(lambda: mux.info(name).usage == Usage(**api.usage), lambda: f"{api.usage} in {mux.info(name)}")


def test_a_subscriber_follows_an_attached_claude_through_a_working_day(mux, api, tmp_path):
    own_hook = {"hooks": [{"type": "command", "command": f"echo ran >> {tmp_path}/own-hook"}]}
    settings = {"permissions": {"defaultMode": "default"}, "hooks": {"UserPromptSubmit": [own_hook]}}
    env, project = agents.claude_home(tmp_path / "home", api.url, trusted=False, settings=settings)
    settings_file = Path(env["HOME"], ".claude/settings.json")
    settings_before = settings_file.read_bytes()
    reasoning, after_edit, endless = Hold(), Hold(), Hold()
    calc = str(project / "calc.py")
    api.script["fix the sum"] = [
        [think("The sign is wrong."), reasoning, tool("Read", file_path=calc)],
        [tool("Edit", file_path=calc, old_string="a - b", new_string="a + b")],
        [after_edit, tool("Bash", command="sh slow.sh")],
        [say("Fixed and built.")],
    ]
    api.script["clean up"] = [[tool("Bash", command="rm out.txt")]]
    api.script["keep going"] = [[endless, say("Never seen.")]]
    watcher = mux.watch()
    tty = mux.tty("new", "claude", env=env, cwd=project, size=(110, 40))

    def then(state, description=""):
        return watcher.next(StateChanged, state=state, where=lambda event: description in event.description)

    def press(key, until):
        """Claude ignores keys in a dialog's first moments."""

        def pressed():
            tty.send(key)
            with tty.changed:
                return tty.changed.wait_for(until, 1)

        wait_for(pressed, tty.text)

    def answer(key):
        asked = mux.info("demo").confirmation.question
        press(key, lambda: asked not in tty.screen.text())

    def prompt(text):
        tty.send(text)
        tty.expect(f"^❯.{text}")
        tty.send("\r")

    assert then("awaiting_confirmation").confirmation.kind == "trust"
    mux.run("approve", "demo")
    then("idle")

    prompt("fix the sum")
    reasoning.wait_until_reached()
    then("thinking")
    reasoning.release()
    then("awaiting_confirmation", "calc.py")
    answer("1")
    after_edit.wait_until_reached()
    then("coding", "Edit: calc.py")
    after_edit.release()
    assert then("awaiting_confirmation").confirmation.subject == "sh slow.sh"
    answer("1")
    then("tool_use", "Bash: sh slow.sh")
    (project / "go").touch()
    then("idle")
    assert "a + b" in Path(calc).read_text()

    prompt("clean up")
    then("awaiting_confirmation", "rm out.txt")
    answer("\x1b")
    then("idle")
    assert (project / "out.txt").exists()

    prompt("keep going")
    endless.wait_until_reached()
    then("thinking")
    tty.send("\x1b")
    then("idle")

    groups = {"idle": "rest", "awaiting_confirmation": "ask", "thinking": "busy", "coding": "busy", "tool_use": "busy"}
    story = re.sub(r"(busy )+", "busy ", "".join(f"{groups.get(state, state)} " for state in mux.states("demo")))
    # A turn that asks at once may never show a busy frame.
    assert re.fullmatch("ask rest busy ask busy ask busy rest (busy )?ask rest busy rest ", story), story

    has_exact_tokens(mux, api, "demo")
    (listed,) = mux.json("ls")
    (transcript,) = Path(env["HOME"]).glob(".claude/projects/*/*.jsonl")
    assert (listed["session_id"], listed["model"], listed["usage"]) == (transcript.stem, api.model, api.usage)
    assert (tmp_path / "own-hook").read_text() == "ran\n" * 3
    assert settings_file.read_bytes() == settings_before
    assert not (project / ".claude").exists()
    assert f"claude --resume {transcript.stem}" in mux.run("kill", "demo").stdout


@pytest.mark.slow
def test_claude_survives_a_killed_server_and_resumes_after_a_reboot(mux, api, claude):
    api.script["build it"] = [[tool("Bash", command="touch built")], [say("It is built.")]]
    api.script["once more"] = [[say("Still here.")]]
    mux.run("new", "-d", "claude", "--model", "sonnet", "build it", env=claude.env, cwd=claude.project)
    asking = mux.wait("demo", "awaiting_confirmation")

    mux.crash_server()
    mux.expect("demo", "touch built")
    adopted = mux.info("demo")
    assert (adopted.state, adopted.pid, adopted.confirmation.id) == (asking.state, asking.pid, asking.confirmation.id)
    mux.run("approve", "demo", "--id", asking.confirmation.id)
    mux.expect("demo", "It is built")
    assert (claude.project / "built").exists()
    has_exact_tokens(mux, api, "demo")
    assert mux.states("demo").count("awaiting_confirmation") == 1
    before = mux.wait("demo", "idle")
    mux.client.rename("demo", "stored")

    mux.crash_everything()
    assert [(one["lost"], one["session_id"]) for one in mux.json("ls")] == [(True, before.session_id)]
    assert mux.run("resume", env=claude.env).stdout == "stored\n"
    mux.expect("stored", "It is built")
    assert mux.run("send", "stored", "once more", "--wait").stdout == "Still here.\n"
    has_exact_tokens(mux, api, "stored")
    assert (mux.info("stored").session_id, "sonnet" in api.model) == (before.session_id, True)
    assert len(api.prompts) == 2
    assert "It is built" in json.dumps(api.requests[-1])


@pytest.mark.slow
def test_claude_looks_the_same_through_ccmux(mux, api, tmp_path):
    api.script["show me"] = lambda prompt: [
        say("# Größe\n\nSome **bold** 日本語, and `code`:\n\n```python\nx = 1\n```")
    ]
    homes = [agents.claude_home(tmp_path / side, api.url) for side in "ab"]
    both = SideBySide(mux, ["claude"], *homes, blur=lambda row: re.sub(r"\w+ for \d+s.*", "", row))
    for pane in (both.direct, both.through):
        pane.expect("^❯")
    both.keys("show me")
    both.same("^❯.show me")
    both.keys("Enter")
    both.same("x = 1")
    both.keys("a draft")
    both.same_throughout("^❯.a draft")
