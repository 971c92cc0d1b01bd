"""One day's work, the same for each real agent in `tests/agents/`."""

import json
import re
import shlex

import pytest
from msgspec.structs import asdict

from ccmux.detect.loading import built_in_registry
from ccmux.errors import NeedsConfirmation
from ccmux_server.agents.conversation import counts_tokens, keeps_transcript
from tests.support import agents
from tests.support.mux import wait_for
from tests.support.script import Hold, say, think
from tests.support.setups import agent_names, setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(400)]
PATIENCE = 120
MARKDOWN = "**Bold**, and a list:\n\n- `one`\n- " + "two " * 60 + "three"


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "claude" else pytest.mark.long) for name in agent_names()],
)
def test_the_agent_is_started_driven_and_resumed(name, mux, tmp_path):
    setup = setup_of(name)
    with agents.scripted_api(setup) as api:
        home = agents.agent_home(name, tmp_path / "home", api.url)
        mux.new(*agents.command_of(setup, tmp_path / "home", api.url), env=home.env, cwd=home.project, name="a")
        try:
            for step in (start, send, approve, deny, interrupt, open_a_menu, resume, read_transcript, list_and_import):
                step(mux, api, setup, home)
        finally:
            print(mux.run("read", "a", code=None).stdout, mux.run("explain", "a", code=None).stdout)


def ask(mux, text):
    return mux.client.send("a", text, wait=True, timeout=PATIENCE)


def answer_to(mux, text):
    """Aider now and then draws the last line of an answer twice."""
    return re.sub(r"\A(.+?)\s+\1\Z", r"\1", ask(mux, text).answer)


def becomes(mux, *states):
    return mux.client.wait("a", states, timeout=PATIENCE)


def becomes_ready(mux):
    """The narrowest yes may have trusted the folder for one run only."""
    if becomes(mux, "idle", "awaiting_confirmation").state != "idle":
        wait_for(lambda: mux.info("a").confirmation.kind == "trust", lambda: mux.info("a").confirmation)
        mux.run("approve", "a", timeout=PATIENCE)
    becomes(mux, "idle")


def start(mux, api, setup, home):
    for _ in setup.first_dialogs:
        becomes(mux, "awaiting_confirmation")
        mux.run("approve", "a", timeout=PATIENCE)
    becomes(mux, "idle")
    assert mux.info("a").agent == setup.name


def send(mux, api, setup, home):
    api.script["first prompt"] = [[say("The first answer.")]]
    assert answer_to(mux, "the first prompt\nhas two lines, and a café") == "The first answer."
    assert len(api.prompts) == 1
    assert "the first prompt\nhas two lines, and a café" in api.prompts[0]


def ask_to_run(mux, api, setup, prompt, command):
    api.script[prompt] = [[agents.use_of(setup, "shell", command=command)], [say("That is settled.")]]
    if "asks" not in setup.tools["shell"]:
        return mux.client.send("a", prompt, timeout=PATIENCE)
    with pytest.raises(NeedsConfirmation):
        ask(mux, prompt)
    return wait_for(lambda: mux.info("a").confirmation.subject == command, lambda: mux.info("a").confirmation)


def approve(mux, api, setup, home):
    (home.project / "wait.sh").write_text("until [ -e go ]; do sleep 0.05; done\ntouch approved\n")
    ask_to_run(mux, api, setup, "run the script", "sh wait.sh")
    if "asks" in setup.tools["shell"]:
        assert mux.client.approve("a").option.role == "yes"
    becomes(mux, "tool_use")
    (home.project / "go").touch()
    answer = mux.run("result", "a", timeout=PATIENCE).stdout
    assert (home.project / "approved").exists()
    assert "approve" in setup.ends_turn or answer == "That is settled.\n"


def deny(mux, api, setup, home):
    if "asks" in setup.tools["shell"]:
        # Pi's dialog loses its options if it is taller than the window.
        command = "\n".join(f"touch denied # {number}" for number in range(3 if setup.name == "pi" else 80))
        api.script["make a file"] = [[agents.use_of(setup, "shell", command=command)], [say("That is settled.")]]
        with pytest.raises(NeedsConfirmation):
            ask(mux, "make a file")
        if keeps_transcript(setup.name) and setup.writes_calls_first:
            wait_for(lambda: mux.info("a").confirmation.complete, lambda: mux.client.request("a"))
            assert mux.client.request("a").text == command
        mux.run("deny", "a")
        becomes(mux, "idle")
        assert not (home.project / "denied").exists()


def interrupt(mux, api, setup, home):
    api.script = {"take your time": [[say("So far"), held := Hold(), say("Never.")]]}
    mux.run("send", "a", "take your time", timeout=PATIENCE)
    held.wait_until_reached()
    assert mux.info("a").state.busy
    mux.run("interrupt", "a")
    assert mux.info("a").state == "idle"
    assert "interrupted" in mux.refusal("result", "a")
    api.script = {"carry on": [[say("Carrying on.")]]}
    assert answer_to(mux, "carry on") == "Carrying on."


def open_a_menu(mux, api, setup, home):
    if (command := setup.keys.get("menu", [""])[0]).startswith("/"):
        mux.run("send", "a", command, timeout=PATIENCE)
        becomes(mux, "awaiting_confirmation")
        mux.run("deny", "a", timeout=PATIENCE)
        becomes(mux, "idle")


def resume(mux, api, setup, home):
    before = mux.info("a")
    assert before.model
    mux.run("server", "stop", "--force")
    assert mux.run("resume", env=home.env).stdout == "a\n"
    becomes_ready(mux)
    api.script = {"once more": [[say("Still here.")]]}
    assert answer_to(mux, "once more") == "Still here."
    assert not setup.remembers or "The first answer." in json.dumps(api.requests[-1])
    if setup.keeps_id:
        assert before.session_id in (None, mux.info("a").session_id)
    else:
        assert len({None, before.session_id, mux.info("a").session_id}) == 3


def read_transcript(mux, api, setup, home):
    if not keeps_transcript(setup.name):
        return
    api.script = {"in markdown": [[think("Not for the answer."), say(MARKDOWN)]]}
    turn = ask(mux, "say it in markdown")
    assert turn.answer == MARKDOWN
    if counts_tokens(setup.name):
        assert (asdict(turn.usage), asdict(mux.info("a").usage)) == (api.replies[-1], api.usage)
        assert mux.info("a").context_tokens in (turn.usage.total, turn.usage.total - turn.usage.output_tokens)
    else:
        assert (turn.usage, mux.info("a").usage) == (None, None)

    mux.run("server", "stop", "--force")
    entries = mux.client.log("a").entries
    prompts = [entry.text.split()[0] for entry in entries if entry.kind == "prompt" and entry.text[0] != "/"]
    if not setup.remembers:
        assert (prompts, entries[-1].text) == (["once", "say"], MARKDOWN)
        return
    assert prompts == ["the", "run", *["make"] * ("asks" in setup.tools["shell"]), "take", "carry", "once", "say"]
    assert [entry.kind for entry in entries[:4]] == ["prompt", "answer", "prompt", "tool"]
    assert entries[3].text.endswith("sh wait.sh") and entries[-1].text == MARKDOWN


def list_and_import(mux, api, setup, home):
    """Claude Code's is in `test_conversations.py`, since CI has no time for it."""
    if setup.name == "claude" or not built_in_registry().require(setup.name).rules.launch.stored:
        return
    before = mux.info("a")
    mux.run("kill", "a")
    listed = mux.run("conversations", "--json", env=home.env, cwd=home.project)
    found, *earlier = json.loads(listed.stdout)
    assert not (earlier and setup.keeps_id)
    assert (found["agent"], found["cwd"], listed.stderr) == (setup.name, str(home.project), "")
    assert found["title"] and before.session_id in (None, found["id"])
    command = shlex.join(agents.command_of(setup, home.project.parent, api.url))
    mux.run("import", found["id"], "-n", "a", "-d", "--run", command, env=home.env, cwd=home.project, timeout=PATIENCE)
    becomes_ready(mux)
    if setup.keeps_id:
        assert "is open in session a" in mux.refusal("import", found["id"], "-d", env=home.env, cwd=home.project)
    api.script = {"after the import": [[say("Imported.")]]}
    assert answer_to(mux, "go on after the import") == "Imported."
    assert "Still here." in json.dumps(api.requests[-1])
    assert not counts_tokens(setup.name) or asdict(mux.info("a").usage) == api.replies[-1]
