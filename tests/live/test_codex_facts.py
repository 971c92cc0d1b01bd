"""The real Codex's session id, model and tokens, as `ccmux ls` shows them."""

import shutil
from pathlib import Path

import pytest

from ccmux.events import Usage
from tests.support.agents import CODEX_MODEL
from tests.support.mock_openai import say
from tests.support.mux import wait_for

pytestmark = [pytest.mark.live, pytest.mark.slow]


@pytest.mark.long
@pytest.mark.parametrize("options", [["--no-daemon"], []], ids=["alone", "daemon"])
def test_codex_has_exact_facts_and_resumes(request, mux, openai, codex, options):
    # The daemon copies the whole program into the home. The `mux` fixture ends it, since it has the test's CCMUX_HOME.
    home = Path(codex.env["HOME"], ".codex")
    request.addfinalizer(lambda: shutil.rmtree(home / "packages", ignore_errors=True))
    openai.script["echo"] = lambda prompt: [say(f"Heard {prompt.split()[-1]}.")]

    def assert_exact(word):
        mux.expect(name, f"Heard {word}")
        wait_for(lambda: mux.info(name).usage == Usage(**openai.usage), lambda: mux.info(name))
        (rollout,) = home.glob("sessions/*/*/*/*.jsonl")
        info = mux.info(name)
        assert (info.session_id, info.model, info.cost) == (rollout.stem[-36:], CODEX_MODEL, None)

    name = mux.new("codex", *options, "echo first", env=codex.env, cwd=codex.project)
    assert_exact("first")
    mux.wait(name, "idle")
    mux.client.keys(name, "C-d")
    mux.wait(name, "exited")

    mux.run("resume", name, env=codex.env)
    mux.expect(name, "Heard first")
    mux.wait(name, "idle")
    mux.client.keys(name, "\x1b[200~echo second\x1b[201~", literal=True)
    mux.expect(name, "echo second")
    mux.client.keys(name, "Enter")
    assert_exact("second")
    assert openai.prompts == ["echo first", "echo second"]
