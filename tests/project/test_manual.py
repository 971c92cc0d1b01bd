"""The manual says what the product does. Its examples with a real agent run in `live/test_manual.py`."""

import re
from pathlib import Path

import click
import pytest

from ccmux.config.settings import Config, load_config
from ccmux.detect.loading import built_in_registry
from ccmux.events import SessionInfo
from ccmux.formats.recording import read_recording
from ccmux.states import State
from ccmux_client.cli import ccmux_command
from tests.support import needs
from tests.support.manual import PAGES, ROOT, blocks, run_block
from tests.support.repository import make_repository
from tests.support.scoring import recordings, truth_of
from tests.support.setups import agent_names, setup_of


def is_shown(option):
    return isinstance(option, click.Option) and not option.hidden


def commands(group=ccmux_command, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        if not command.hidden and getattr(command, "invoke_without_command", True):
            yield (
                " ".join((*path, name)),
                [[*option.opts, *option.secondary_opts] for option in command.params if is_shown(option)],
            )


COMMANDS = dict(commands())


def test_every_command_option_field_and_state_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    for name, options in COMMANDS.items():
        (shown,) = {" ".join(re.findall(rf"`ccmux {name}\b[^`]*`", page))} - {""}
        assert [spellings for spellings in options if not any(flag in shown for flag in spellings)] == [], name
    assert [field for field in SessionInfo.__struct_fields__ if f"`{field}`" not in page] == []
    assert [state for state in State if f"| `{state}` |" not in (ROOT / "docs/detection.md").read_text()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_commands_options_and_pages_that_exist(page):
    text = page.read_text()
    for line in re.findall(r"(?:`|^\$ |^ {4}|\| |\$\()ccmux (?:--host [^\s`]+ )?([a-z][^`|;&)\n]*)", text, re.M):
        name = next((name for name in COMMANDS if re.match(rf"{name}\b", line)), None)
        assert name or line in ("bridge", "help COMMAND", "rules", "server"), line
        flags = {flag for spellings in COMMANDS.get(name, []) for flag in spellings}
        assert set(re.findall(r"(?<![\w-])--[a-z-]+", line)) <= flags | {"--help"}, line
    for target, anchor in re.findall(r"\]\((?!http|\$)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert not re.search(r"pipx? install ccmux\b(?!-)", text)


def test_each_built_in_agent_has_a_live_test_recordings_and_a_true_row_in_the_table():
    rows = [row.split(" | ") for row in (ROOT / "docs/agents.md").read_text().splitlines() if " | `" in row]
    assert sorted(row[1].strip("`") for row in rows) == agent_names() == sorted(k.name for k in built_in_registry())
    for _, name, versions, _, kept, *_ in rows:
        name, listed = name.strip("`"), re.findall(r"[\d.]+", versions)
        tested, truths = built_in_registry().require(name).rules.tested_versions, list(map(truth_of, recordings(name)))
        assert (listed[0], listed[-1]) == (tested[0], tested[-1]) and listed[-1] == setup_of(name).version, name
        assert kept.endswith(f"% of {len(truths)}"), name
        assert len({truth["cols"] for truth in truths}) > 1, name


@pytest.mark.slow
@pytest.mark.long
def test_the_examples_of_the_commands_page_run(mux):
    needs.program("jq")
    make_repository(mux.folder)
    sessions, worktrees = (run_block(mux, block) for block in blocks("docs/commands.md", "sh"))
    assert '"exit_code": 3' in sessions
    assert "notes.txt" in worktrees
    assert "branch try-it is deleted" in worktrees


def test_the_configs_in_the_manual_load_and_show_the_defaults(mux):
    for page in ("attach", "remote", "notifications", "usage", "status", "configuration"):
        for block in blocks(f"docs/{page}.md", "yaml"):
            mux.configure(block)
            config = load_config(mux.paths)
    assert config == Config(status_file=str(Path(mux.home, ".cache/ccmux/status.json")))


def test_the_detector_example_prints_a_recordings_dialogs(capsys):
    recording = read_recording(ROOT / "tests/recordings/claude/2.1.358-edit-and-run.cast.gz")
    (example,) = blocks("docs/detection.md", "python")
    example = example.replace("cols=120, rows=36", f"cols={recording.cols}, rows={recording.rows}")
    exec(example, {"reads": [event for event in recording.events if isinstance(event[1], bytes)]})
    assert "Edit: calc.py" in capsys.readouterr().out.splitlines()
