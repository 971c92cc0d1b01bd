"""The real Codex and Aider each go through a turn with an approval, as a subscriber sees it."""

import pytest

from ccmux.events import StateChanged
from tests.support import agents
from tests.support.mock_openai import Hold, aider_asks_to_run, codex_asks_to_run, say

pytestmark = [pytest.mark.live, pytest.mark.slow]
START_UP = 90


def start(mux, home, *command):
    watcher = mux.watch()
    mux.run("new", "-d", "-n", "a", *command, env=home.env, cwd=home.project)
    return watcher


def submit(mux, text):
    mux.run("keys", "a", "--literal", f"\x1b[200~{text}\x1b[201~")
    mux.expect("a", text)
    mux.run("keys", "a", "Enter")


def roles_of(change):
    return [option.role for option in change.confirmation.options]


def test_codex_asks_about_the_folder_and_a_command(mux, openai, tmp_path):
    home = agents.codex_home(tmp_path / "codex", openai.url, trusted=False)
    openai.script["build it"] = [[before := Hold(), codex_asks_to_run("sh slow.sh")], [after := Hold(), say("Built.")]]
    watcher = start(mux, home, "codex", "--no-daemon")

    trust = watcher.next(StateChanged, START_UP, state="awaiting_confirmation", agent="codex")
    assert (trust.confirmation.kind, roles_of(trust)) == ("trust", ["yes", "no"])
    mux.run("keys", "a", "Enter")
    watcher.next(StateChanged, state="idle")

    submit(mux, "build it")
    watcher.next(StateChanged, state="thinking")
    before.release()
    asked = watcher.next(StateChanged, state="awaiting_confirmation", description="Shell: sh slow.sh")
    assert (asked.confirmation.subject, roles_of(asked)) == ("sh slow.sh", ["yes", "always", "no"])
    mux.run("keys", "a", "1")
    watcher.next(StateChanged, state="tool_use", description="Shell: sh slow.sh")
    (home.project / "go").touch()
    watcher.next(StateChanged, state="thinking")
    after.release()
    watcher.next(StateChanged, state="idle")

    assert (home.project / "out.txt").exists()
    settled = [state for state in mux.states("a") if not state.busy]
    assert settled == ["awaiting_confirmation", "idle", "awaiting_confirmation", "idle"]


def test_aider_asks_about_a_command_and_its_output(mux, openai, aider):
    openai.script["build it"] = [[before := Hold(), aider_asks_to_run("sh slow.sh")]]
    watcher = start(mux, aider, "aider")
    watcher.next(StateChanged, START_UP, state="idle", agent="aider")

    submit(mux, "build it")
    watcher.next(StateChanged, state="thinking")
    before.release()
    asked = watcher.next(StateChanged, state="awaiting_confirmation")
    assert (asked.confirmation.subject, roles_of(asked)) == ("sh slow.sh", ["yes", "no", "other"])
    mux.run("keys", "a", "y", "Enter")
    watcher.next(StateChanged, state="tool_use", description="Shell: sh slow.sh")
    (aider.project / "go").touch()
    watcher.next(StateChanged, state="awaiting_confirmation", description="Add command output to the chat?")
    mux.run("keys", "a", "n", "Enter")
    watcher.next(StateChanged, state="idle")

    assert (aider.project / "out.txt").exists()
    assert mux.info("a").model == "openai/scripted-model"
    # A loaded machine can take so long to start Aider that its state is `unknown` first.
    settled = [state for state in mux.states("a") if not state.busy and state != "unknown"]
    assert settled == ["idle", "awaiting_confirmation", "awaiting_confirmation", "idle"]
