"""Turns and undo with each real agent in `tests/agents/`."""

import pytest

from tests.support import agents
from tests.support.manual import blocks, run_block
from tests.support.mux import wait_for
from tests.support.script import say, tool
from tests.support.setups import agent_names, setup_of
from tests.support.tmux import Pane

pytestmark = [pytest.mark.live, pytest.mark.slow, pytest.mark.timeout(400)]
PATIENCE = 120


@pytest.mark.parametrize(
    "name", [name if name == "claude" else pytest.param(name, marks=pytest.mark.long) for name in agent_names()]
)
def test_a_prompt_that_is_typed_while_attached_is_a_turn_that_can_be_undone(name, mux, tmp_path):
    setup = setup_of(name)
    with agents.scripted_api(setup) as api:
        home = agents.agent_home(name, tmp_path / "home", api.url)
        calc = home.project / "calc.py"
        (home.project / "fix.sh").write_text("echo fixed >calc.py\n")
        mux.new(*agents.command_of(setup, tmp_path / "home", api.url), env=home.env, cwd=home.project, name="a")
        for _ in setup.first_dialogs:
            mux.client.wait("a", "awaiting_confirmation", timeout=PATIENCE)
            mux.client.approve("a")
        wait_for(lambda: mux.info("a").state == "idle", lambda: mux.client.read("a"), PATIENCE)
        api.script["say hello"] = [[say("Hello there.\n\nWhat next?")]]
        mux.client.send("a", "say hello", wait=True, timeout=PATIENCE)
        calc.write_text("the user's edit\n")

        api.script["fix the sum"] = [[agents.use_of(setup, "shell", command="sh fix.sh")], [say("It adds now.")]]
        terminal = Pane(mux, "user", ["ccmux", "attach", "a"], {}, home.project)
        terminal.expect("Hello there")
        terminal.paste("fix the sum")  # Codex takes an Enter just after a burst of keys for a new line
        wait_for(lambda: "fix the sum" in mux.client.read("a") and not mux.info("a").state.busy)
        terminal.expect("fix the sum")
        terminal.keys("Enter")
        if "asks" in setup.tools["shell"]:
            mux.client.wait("a", "awaiting_confirmation", timeout=PATIENCE)
            assert "still working" in mux.refusal("undo", "a")
            mux.run("approve", "a", timeout=PATIENCE)
        wait_for(lambda: calc.read_text() == "fixed\n", timeout=PATIENCE)
        mux.client.wait("a", "idle", timeout=PATIENCE)

        first, second = mux.client.turns("a")
        assert (first.prompt, first.answer, second.prompt) == ("say hello", "Hello there.", "fix the sum")
        wait_for(lambda: "approve" in setup.ends_turn or mux.info("a").last_answer == "It adds now.")
        assert [path for path in mux.client.undo("a").files if not path.startswith(f".{name}")] == ["calc.py"]
        assert calc.read_text() == "the user's edit\n"


@pytest.mark.long
def test_the_manuals_example_runs_after_a_prompt_on_claudes_command_line(mux, api, claude):
    for phrase, name in (("Take notes", "notes.md"), ("Fix the failing test", "fix.py")):
        api.script[phrase] = [[tool("Write", file_path=str(claude.project / name), content="done\n")], [say("Done.")]]
    mux.new("claude", "--permission-mode", "acceptEdits", "Take notes", env=claude.env, cwd=claude.project, name="api")
    wait_for(lambda: mux.info("api").last_answer == "Done.", timeout=PATIENCE)
    printed = run_block(mux, *blocks("docs/turns.md", "sh"), cwd=claude.project)
    assert "+++ b/fix.py" in printed
    assert "to take that back: ccmux undo api --restore 1" in printed
    listed = [(turn.prompt, [one.path for one in turn.files], turn.undone) for turn in mux.client.turns("api")]
    assert listed == [("Take notes", ["notes.md"], False), ("Fix the failing test", ["fix.py"], False)]
