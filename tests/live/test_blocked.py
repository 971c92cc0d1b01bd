"""What stands in the way of a prompt in the real agents: menus, unknown commands, retries and the agent's own exit."""

import json
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError, NeedsConfirmation
from ccmux.events import AgentExited
from ccmux_client.widgets.request import answer_keys
from tests.support.mux import wait_for
from tests.support.script import Hold, fail, say, tool

PATIENCE = 60

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(180)]


def ask(mux, text, **options):
    return mux.client.send("a", text, wait=True, timeout=PATIENCE, **options)


def drawn(mux):
    return wait_for(lambda: (asked := mux.info("a").confirmation) and asked.options and asked, "the dialog's options")


@pytest.mark.long
def test_claudes_own_commands_end_in_a_dialog_an_error_or_a_clean_answer(mux, api, claude):
    mux.new("claude", env=claude.env, cwd=claude.project, name="a")
    api.script["hello"] = lambda prompt: [say("Hi.")]
    ask(mux, "hello")

    assert "ccmux approve a" in mux.refusal("send", "a", "/model sonnet", "--wait", code=3, timeout=PATIENCE)
    assert drawn(mux).question == "Switch model?"
    mux.client.answer("a", 1)
    assert "Sonnet" in mux.client.result("a", timeout=PATIENCE).answer

    for menu in ("/model", "/effort", "/export", "/config", "/help", "/status"):
        with pytest.raises(NeedsConfirmation, match="ccmux deny a"):
            ask(mux, menu)
        mux.client.deny("a")
        mux.wait("a", "idle")

    for text, wait in (("/nosuch words", True), ("/nosuch", False)):
        with pytest.raises(CcmuxError, match="no turn began"):
            mux.client.send("a", text, wait=wait, timeout=PATIENCE)

    compacted = ask(mux, "/compact").answer
    assert "Compacted" in compacted and "ccmux_server" not in compacted + mux.client.read("a")


@pytest.mark.long
def test_claudes_dialogs_and_retries_are_told_in_full_and_it_can_be_steered(mux, api, claude):
    config = Path(claude.env["HOME"], ".claude.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"hasSeenAutoDefaultNudge": False}))
    mux.new("claude", env=claude.env, cwd=claude.project, name="a")
    mux.wait("a", "awaiting_confirmation")
    assert "y" not in dict(answer_keys(drawn(mux)))
    hint = mux.refusal("send", "a", "hello", code=3)
    assert "ccmux answer a" in hint and "approve" not in hint
    mux.client.deny("a")

    options = [
        {"label": "Postgres", "description": "A server " * 20 + "too"},
        {"label": "File", "description": "Small"},
    ]
    question = {"question": "Which store?", "header": "Store", "multiSelect": True, "options": options}
    api.script["ask me"] = [[tool("AskUserQuestion", questions=[question])]]
    mux.run("send", "a", "ask me", "--wait", code=3)
    assert [one.description for one in drawn(mux).options] == [*(one["description"] for one in options), "", ""]
    mux.client.deny("a")

    api.script["limit"] = [*[[fail(429)]] * 3, [say("Through.")]]
    assert ask(mux, "limit").answer == "Through."
    said = [getattr(event, "description", "") for event in mux.client.events(since=0, follow=False)]
    assert "Retrying (attempt 3/10): 429 scripted failure" in said

    api.script["slowly"] = [[say("Looking."), hold := Hold(), tool("Bash", command="ls")], [say("Not steered.")]]
    api.script["go left"] = lambda prompt: [say("Steered.")]
    mux.client.send("a", "slowly", timeout=PATIENCE)
    hold.wait_until_reached()
    mux.run("send", "a", "go left", "--now")
    mux.expect("a", "Queued")
    hold.release()
    mux.expect("a", "Steered")


def test_a_prompt_never_reaches_the_shell_that_claude_has_exited_to(mux, api, claude):
    mux.new("bash", "--norc", env=claude.env, cwd=claude.project, name="a")
    mux.client.keys("a", "claude", "Enter")
    api.script["hello"] = lambda prompt: [say("Hi.")]
    wait_for(lambda: mux.info("a").agent, "Claude")
    ask(mux, "hello")
    conversation = wait_for(lambda: mux.info("a").session_id, "the conversation's id")
    mux.run("send", "a", "/exit", code=None)
    wait_for(lambda: mux.info("a").exited_agent, "the exit")
    assert f"--resume {conversation}" in mux.refusal("send", "a", "touch x and fix the bug", code=5)
    [event] = [one for one in mux.client.events(since=0, follow=False) if isinstance(one, AgentExited)]
    assert (event.agent, event.session_id, mux.info("a").unseen) == ("claude", conversation, False)
    assert not (claude.project / "x").exists()
    assert f"--resume {conversation}" in mux.client.kill("a")


@pytest.mark.long
def test_a_menu_that_send_opens_in_codex_waits_for_an_answer(mux, codex):
    mux.new("codex", "--no-daemon", env=codex.env, cwd=codex.project, name="a")
    with pytest.raises(NeedsConfirmation):
        ask(mux, "/model")
    mux.client.deny("a")
    with pytest.raises(CcmuxError, match="put a space before it"):
        ask(mux, "/nosuch words")
