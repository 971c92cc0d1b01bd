"""Forks of real agents: each has the files and the conversation, and the original is untouched."""

import json
import re
from pathlib import Path

import pytest
from msgspec.structs import asdict

from tests.support import agents, needs
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.script import Hold, say, tool
from tests.support.setups import setup_of

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(200)]
COMMANDS = {"claude": ["claude"], "codex": ["codex", "--no-daemon"]}
LONG = pytest.mark.long


def begin(mux, api, home, agent, **options):
    """Returns the session `old`, which has had one turn and has an uncommitted file."""
    git(home.project, "add", ".")
    git(home.project, "commit", "-m", "first")
    api.script["first job"] = [[say("The first answer.")]]
    mux.new(*COMMANDS[agent], name="old", env=home.env, cwd=home.project, **options)
    assert mux.client.send("old", "first job", wait=True, timeout=90).answer == "The first answer."
    Path(mux.info("old").cwd, "draft.txt").write_text("draft\n")
    wait_for(lambda: (usage := mux.info("old").usage) and asdict(usage) == api.usage)
    return mux.info("old")


def messages_in_transcript(mux, home, info):
    folders = (Path(home.env["HOME"]), Path(mux.paths.state))
    (path,) = [path for folder in folders for path in folder.rglob(f"*{info.session_id}.jsonl")]
    return [line for line in path.read_text().splitlines() if '"role":' in line]


@pytest.mark.parametrize(
    ("agent", "options", "resumes"),
    [
        pytest.param("claude", {}, False, id="claude"),
        pytest.param("claude", {"worktree": "old", "unattended": True}, True, id="claude in a sandbox", marks=LONG),
        pytest.param("codex", {}, True, id="codex", marks=LONG),
        pytest.param("codex", {"worktree": "old", "unattended": True}, False, id="codex in a sandbox", marks=LONG),
    ],
)
def test_the_same_agent_goes_on_with_the_conversation(mux, request, agent, options, resumes):
    if options:
        needs.program("bwrap")
    home, api = request.getfixturevalue(agent), request.getfixturevalue("api" if agent == "claude" else "openai")
    old = begin(mux, api, home, agent, **options)
    before = messages_in_transcript(mux, home, old)

    new = mux.client.fork("old", "new", env=mux.env | home.env)
    assert Path(new.worktree, "draft.txt").read_text() == "draft\n" and new.sandbox == old.sandbox
    if resumes:
        mux.wait("new", "idle")
        mux.run("server", "stop", "--force")
        mux.run("resume", "new", env=home.env)
    api.script["second job"] = [[say("The second answer.")]]
    assert mux.client.send("new", "second job", wait=True, timeout=90).answer == "The second answer."
    sent = json.dumps(api.requests[-1])
    assert "The first answer." in sent and f"You now work in {new.worktree}" in sent
    wait_for(
        lambda: (usage := mux.info("new").usage) and asdict(usage + old.usage) == api.usage, lambda: mux.client.ls()
    )
    assert [turn.prompt for turn in wait_for(lambda: mux.client.turns("new"))] == ["second job"]
    assert [one.text for one in mux.client.log("new").entries if one.kind == "prompt"] == ["first job", "second job"]
    assert mux.info("new").session_id != old.session_id == mux.info("old").session_id
    assert (messages_in_transcript(mux, home, old), mux.info("old").usage) == (before, old.usage)


@LONG
def test_a_fork_in_mid_turn_says_so_and_waits_for_a_prompt(mux, api, claude):
    begin(mux, api, claude, "claude")
    api.script |= {"long job": [[say("Begun."), busy := Hold()]], "other way": [[say("Done.")]]}
    mux.client.send("old", "long job")
    busy.wait_until_reached()
    mux.client.fork("old", "new", env=mux.env | claude.env)
    assert "old is in mid-turn" in "".join(mux.client.problems)
    assert mux.client.send("new", "other way", wait=True, timeout=90).answer == "Done."
    busy.release()
    assert mux.client.result("old", timeout=90).answer == "Begun."


@LONG
@pytest.mark.parametrize(
    ("first", "second", "options"),
    [("claude", "codex", {}), ("codex", "claude", {}), ("codex", "claude", {"worktree": "old", "unattended": True})],
    ids=["claude to codex", "codex to claude", "in a sandbox"],
)
def test_another_agent_reads_the_conversation_with_no_dialog(mux, api, openai, claude, codex, first, second, options):
    if options:
        needs.program("bwrap")
    homes, apis = {"claude": claude, "codex": codex}, {"claude": api, "codex": openai}
    if not options:  # the second agent has been used in this repository before
        for config in (Path(claude.env["HOME"], ".claude.json"), Path(codex.env["HOME"], ".codex/config.toml")):
            config.write_text(config.read_text().replace(str(homes[second].project), str(homes[first].project)))
    begin(mux, apis[first], homes[first], first, **options)
    apis[second].script["You take over"] = [[say("I am here.")]]

    mux.client.fork("old", "new", run=COMMANDS[second], env=mux.env | homes[second].env)
    file = re.search(r"is in (\S+conversation\.md)", "\n".join(mux.client.problems))[1]
    assert file in wait_for(lambda: apis[second].prompts, lambda: mux.client.read("new"))[0]
    reading = tool("Read", file_path=file) if second == "claude" else tool("exec_command", cmd=f"cat {file}")
    apis[second].script = {"read it": [[reading], [say("I have read it.")]]}
    assert mux.client.send("new", "read it", wait=True, timeout=90).answer == "I have read it."
    assert "The first answer." in json.dumps(apis[second].requests[-1])
    assert "awaiting_confirmation" not in mux.states("new")
    assert [one.path for one in mux.client.diff("new").files] == ["draft.txt"]


@LONG
def test_gemini_can_read_the_conversation_once_its_folder_is_trusted(mux, api, claude, tmp_path):
    begin(mux, api, claude, "claude")
    setup, home = setup_of("gemini"), tmp_path / "gemini"
    with agents.scripted_api(setup) as gemini:
        env = mux.env | agents.agent_home("gemini", home, gemini.url).env
        gemini.script["You take over"] = [[say("I am here.")]]
        mux.client.fork("old", "new", run=agents.command_of(setup, home, gemini.url), env=env)
        file = mux.client.problems[-1].rpartition(" ")[2]

        def has_been_told():
            """It starts again once the worktree is trusted, and then asks again about the file's folder."""
            if mux.info("new").confirmation:
                mux.run("approve", "new", code=None)
            return gemini.prompts

        wait_for(has_been_told, lambda: mux.run("explain", "new").stdout, 60)
        gemini.script = {"read it": [[tool("read_file", file_path=file)], [say("I have read it.")]]}
        mux.client.send("new", "read it", wait=True, timeout=90)
        assert "The first answer." in json.dumps(gemini.requests[-1])
