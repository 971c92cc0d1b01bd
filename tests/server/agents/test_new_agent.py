"""An agent is one YAML file, and at most one folder of code."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ccmux.base.paths import Paths
from ccmux.detect.loading import RuleFiles
from ccmux.errors import NeedsConfirmation
from ccmux_server.agents.conversation import Conversation
from ccmux_server.agents.launch import prepare
from ccmux_server.agents.resume import resume_command
from tests.support import ROOT, fake_agent
from tests.support.mux import wait_for

MADE_UP = r"""
facts:
  session_id: [{in: screen, match: '^Conversation (?P<text>\S+)'}]
launch:
  switches: [--fast]
  conversation_options: [--again]
  nesting_variables: [INSIDE_FAKE]
  resume: {arguments: ['--again={id}']}
"""


def write_rules(paths, text):
    folder = Path(paths.config).with_name("rules.d")
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    folder.mkdir()
    (folder / "agent.yaml").write_text(text)


@pytest.mark.slow
@pytest.mark.long
def test_a_made_up_agent_is_recognised_driven_and_resumed_from_one_yaml_file(mux):
    write_rules(mux.paths, fake_agent.RULES + MADE_UP)
    # It shows its id only when it begins a conversation, so after that the id can come only from ccmux's record.
    mux.script(
        "fake",
        'echo "$*$INSIDE_FAKE" >> starts; case $1 in --again=*) ;; *) echo "Conversation c$$";; esac\n'
        f'exec "{sys.executable}" -IS "{fake_agent.__file__}" "$@"',
    )
    mux.new("fake", "--fast", "first prompt", "--model", "big", name="a", env={"INSIDE_FAKE": "!"})
    assert mux.wait("a", "idle").agent == "fake"
    session_id = wait_for(lambda: mux.info("a").session_id)

    with pytest.raises(NeedsConfirmation):
        mux.client.send("a", "run make", wait=True)
    mux.client.approve("a")
    assert mux.client.result("a").answer == "Yes"

    mux.run("server", "stop", "--force")
    mux.client.resume()
    mux.wait("a", "idle")
    again = f"--again={session_id} --fast --model big"
    assert (mux.folder / "starts").read_text().splitlines() == ["--fast first prompt --model big", again]
    assert mux.client.kill("a").endswith(f"fake {again}")


@pytest.mark.slow
@pytest.mark.parametrize("launch", ["launch: {hooks: {option: --hooks, events_since: {'0': [Begin]}}}", ""])
def test_the_hooks_of_a_made_up_agent_give_its_state(mux, launch):
    write_rules(mux.paths, f"{fake_agent.RULES}\nhooks: {{event_names: {{Begin: PreToolUse}}}}\n{launch}")
    mux.script("fake", 'echo "$2" > settings; while read x; do :; done')
    mux.new("fake", name="a")
    wait_for(lambda: mux.info("a").agent and (mux.folder / "settings").exists())
    command = f"python -m ccmux_server.hook {mux.paths.socket} {mux.info('a').uid}"
    if launch:
        settings = json.loads(Path(wait_for(lambda: (mux.folder / "settings").read_text().strip())).read_text())
        command = settings["hooks"]["Begin"][0]["hooks"][0]["command"]
    subprocess.run(command, shell=True, env=mux.env, input=b'{"hook_event_name": "Begin", "tool_name": "Shell"}')
    assert mux.wait("a", "tool_use").source == "hook"


@pytest.mark.parametrize(
    "text",
    [
        "name: claude\nrules: [{name: ready, state: idle, when: {screen: '>'}}]",
        "name: claude\nprocess_names: [claude]\nidle_regex: '>'",
    ],
    ids=["long form", "short form"],
)
def test_a_file_that_replaces_a_built_in_agent_keeps_its_hooks_and_resume(tmp_path, text):
    paths = Paths({"HOME": str(tmp_path), "CCMUX_HOME": str(tmp_path / "home")})
    write_rules(paths, text)
    files = RuleFiles(paths)
    assert files.problems == [] and files.registry.get("claude") is files.loaded[-1].kind
    assert prepare(files.registry, ["claude"], {"PATH": ""}, "/", "u1", paths)[0][1] == "--settings"
    command, *_ = resume_command(files.registry, "claude", ["claude", "hi"], Conversation("claude", "ID"))
    assert command == ["claude", "--resume", "ID"]


@pytest.mark.parametrize(("command", "repeats"), [(["fake"], False), (["fake", "drop it"], True), (["sh"], True)])
def test_an_agent_that_cannot_be_resumed_repeats_work_unless_it_had_no_arguments(tmp_path, command, repeats):
    paths = Paths({"HOME": str(tmp_path), "CCMUX_HOME": str(tmp_path / "home")})
    write_rules(paths, fake_agent.RULES)
    plan = resume_command(RuleFiles(paths).registry, "fake", command, Conversation("fake", "ID", argv=("fake",)))
    assert (plan.command, plan.repeats) == (command, repeats) and "afresh" in plan.notes[0]


ALLOWED_PATHS = (
    "ccmux/detect/claude.py",  # public names
    "ccmux/detect/__init__.py",
    "ccmux/config/settings.py",  # the default of tasks.run
    "ccmux_client/demo/",  # plays recordings of real agents
)
ALLOWED_TEXT = re.compile(
    r"%cn|ccmux new claude|such as claude or codex"  # examples in help
    r"|CLAUDE_STATUS"  # the name of a line that any program may print
    r"|CLAUDE_PID"  # hook.py must start too quickly to read a rule file
    r"|claude-(?![a-z])"  # the start of a model's id
)


def words_in_code(path):
    """The words of identifiers and strings, but not of comments and docstrings."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)}
    values = (value for node in nodes if node not in docstrings for _, value in ast.iter_fields(node))
    text = " ".join(str(value) for value in values if isinstance(value, str | bytes))
    text = ALLOWED_TEXT.sub("", text)
    return {*re.findall(r"[a-z]+", text.lower()), *map(str.lower, re.findall(r"[A-Z][a-z]+", text))}


@pytest.mark.slow
def test_no_code_names_an_agent_outside_its_own_folder():
    agents = {path.stem for path in ROOT.glob("ccmux/patterns/*.yaml")}
    naming = {
        str(path.relative_to(ROOT))
        for path in ROOT.glob("ccmux*/**/*.py")
        for agent in agents & words_in_code(path)
        if ROOT / "ccmux_server/agents" / agent not in (path.parent, path.with_suffix(""))
    }
    assert [path for path in sorted(naming) if not path.startswith(ALLOWED_PATHS)] == []
