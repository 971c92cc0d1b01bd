"""Conversations that the real Claude Code and Codex have begun outside ccmux are listed and continued."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from msgspec.structs import asdict

from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.script import say

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.long, pytest.mark.timeout(400)]
PATIENCE = 120


@pytest.mark.parametrize("command", ["claude", "codex --no-daemon", "codex"])
def test_a_conversation_from_outside_is_listed_refused_while_open_and_then_continued(request, mux, command):
    agent, *options = shlex.split(command)
    home, api = (request.getfixturevalue(name) for name in (agent, "api" if agent == "claude" else "openai"))
    # Codex's daemon copies the whole program into the home. The `mux` fixture ends the daemon.
    request.addfinalizer(lambda: shutil.rmtree(Path(home.env["HOME"], ".codex/packages"), ignore_errors=True))
    git(home.project, "add", ".")
    git(home.project, "commit", "-m", "first")
    api.script["echo"] = lambda prompt: [say(f"Heard {prompt.split()[-1]}.")]
    there = {"env": home.env, "cwd": home.project, "timeout": PATIENCE}

    def goes_on(name, word):
        assert mux.client.send(name, f"echo {word}", wait=True, timeout=PATIENCE).answer == f"Heard {word}."
        assert "Heard outside." in json.dumps(api.requests[-1])

    program = f"{home.env['PATH']}/{agent}"
    outside = mux.tty(*options, "echo outside", program=program, env=home.env, cwd=home.project)
    outside.expect("Heard outside", timeout=PATIENCE)
    (found,) = wait_for(lambda: mux.json("conversations", "--here", **there))
    assert (found["agent"], found["cwd"], found["session"]) == (agent, str(home.project), None)
    assert found["title"] in ("echo outside", "ok")  # the scripted API names every conversation `ok`
    assert " open in " in mux.refusal("import", found["id"], "-d", **there)
    outside.send("/exit" if agent == "claude" else "/quit")
    outside.expect("/exit|/quit")
    wait_for(lambda: outside.send("\r") or outside.process.poll() is not None, outside.text)

    mux.run("import", found["id"][:13], "-n", "old", "-d", *["--run", command] * bool(options), **there)
    assert mux.run("result", "old", timeout=PATIENCE).stdout == "Heard outside.\n"
    goes_on("old", "imported")
    wait_for(lambda: asdict(mux.info("old").usage) == api.replies[-1], lambda: mux.info("old"))
    assert mux.json("usage")["total"]["usage"] == api.replies[-1]

    mux.run("server", "stop", "--force")
    mux.run("resume", **there)
    goes_on("old", "resumed")
    prompts = [entry.text for entry in mux.client.log("old").entries if entry.kind == "prompt"]
    assert [text for text in prompts if text[0] != "/"] == ["echo outside", "echo imported", "echo resumed"]
    mux.run("fork", "old", "other", "-d", **there)
    goes_on("other", "forked")
    assert {one["session"] for one in mux.json("conversations", "--here", **there)} == {"old", "other"}
