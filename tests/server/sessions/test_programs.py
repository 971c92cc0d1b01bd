"""Ordinary programs that show what an agent might are not taken for one, nor for a request to confirm."""

import zipfile
from pathlib import Path

import pytest

from ccmux.events import StateChanged
from tests.support import needs
from tests.support.mux import wait_for

DIALOGS = """\
  Would you like to run the following command?
› 1. Yes, proceed (y)
  2. No, and tell Codex what to do differently (esc)
╭──────────────────────────────╮
│ Allow execution of [Shell]?  │
│ ● 1. Allow once              │
╰──────────────────────────────╯
  ┃  △ Permission required
  ┃   Allow once   Allow always   Reject
Aider v0.86.2
Main model: gpt-4.1 with diff edit format
Tokens: 2.5k sent, 121 received.
Run shell command? (Y)es/(N)o [Yes]:
"""
SHELL_LOOP = "until [ -e stop ]; do echo tick $RANDOM; sleep 0.05; done"
PYTHON_LOOP = "any(print('tick', n) or time.sleep(0.05) or os.path.exists('stop') for n in range(9999))"


@pytest.fixture
def shell(mux):
    (mux.folder / "dialogs.txt").write_text(DIALOGS)
    watcher = mux.watch()
    mux.new("bash", "--norc", name="a")
    watcher.next(StateChanged, state="idle")
    yield watcher
    changes = [event for event in watcher.events if isinstance(event, StateChanged)]
    assert {change.agent for change in changes} == {None}
    assert {change.state for change in changes} <= {"starting", "idle", "active", "installing"}


def enter(mux, line):
    mux.client.keys("a", line, "Enter")


def print_until_stopped(mux, watcher, line):
    """Going busy and idle again also shows that the screen before it has been read."""
    (stop := mux.folder / "stop").unlink(missing_ok=True)
    enter(mux, line)
    mux.expect("a", r"^tick \d+$")
    watcher.next(StateChanged, state="active")
    mux.wait("a", "active")
    stop.touch()
    mux.wait("a", "idle")


def test_bash_and_python_print_dialogs_and_continue_lines(mux, shell):
    enter(mux, "cat dialogs.txt; echo 'an open quote")
    mux.expect("a", "^>$")
    enter(mux, "'")
    mux.expect("a", "^an open quote")
    print_until_stopped(mux, shell, SHELL_LOOP)

    enter(mux, "read -p 'Do you want to proceed? [y/N] '; clear; python -q")
    mux.expect("a", "^Do you want")
    enter(mux, "hunter2")
    mux.expect("a", "^>>>")
    enter(mux, "import os, time; print(open('dialogs.txt').read())")
    mux.expect("a", r"\[Yes\]:\s+>>>")
    print_until_stopped(mux, shell, PYTHON_LOOP)
    assert "hunter2" not in repr(shell.events)


@pytest.mark.slow
def test_vim_is_idle_over_a_file_of_dialogs_and_at_its_own_question(mux, shell):
    needs.program("vim")
    enter(mux, "vim -u NONE -N dialogs.txt")
    mux.expect("a", "Run shell command")
    mux.wait("a", "idle")
    mux.client.keys("a", "x", ":confirm quit", "Enter")
    mux.expect("a", "Save changes")
    mux.wait("a", "idle")
    mux.client.keys("a", "n")
    mux.expect("a", r"dialogs.txt\n.*[$#]$")
    print_until_stopped(mux, shell, SHELL_LOOP)


@pytest.mark.slow
def test_installing_an_agents_package_is_installing(mux, shell):
    with zipfile.ZipFile(mux.folder / "aider-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("aider-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: aider\nVersion: 1\n")
        wheel.writestr("aider-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("aider-1.dist-info/RECORD", "")
        for n in range(500):
            wheel.writestr(f"aider/m{n}.py", "x = 1\n")
    enter(mux, "python -m pip install --disable-pip-version-check --no-index --find-links . --target site aider")
    shell.next(StateChanged, state="installing")
    mux.expect("a", "Successfully installed")
    shell.next(StateChanged, state="idle")


def test_a_new_rule_file_takes_effect_in_a_running_session(mux):
    mux.script("my-ai-cli", 'while printf "my-tool> "; read line; do echo "[working]"; read line; done')
    name = mux.new("my-ai-cli")
    mux.expect(name, "my-tool>")
    (folder := Path(mux.paths.rules[-1])).mkdir()
    (folder / "tool.yml").write_text("name: tool\nprocess_names: my-ai-cli\nactive_regex: working\nconfidence: 0.7\n")
    wait_for(lambda: mux.info(name).agent == "tool", "the rule to be loaded")
    watcher = mux.watch()
    mux.client.keys(name, "go", "Enter")
    watcher.next(StateChanged, state="active", source="screen", confidence=0.7)


@pytest.mark.long
def test_a_broken_rule_file_is_told_in_the_dashboard_and_by_ls(mux):
    mux.shell("echo previewed; cat")
    dashboard = mux.tty(size=(160, 30))
    dashboard.expect("previewed")
    (folder := Path(mux.paths.rules[-1])).mkdir()
    (folder / "tool.yml").write_text("name: tool\nidle_regexp: x\n")
    dashboard.expect("did you mean idle_regex")
    assert "tool.yml: line 2" in mux.run("ls").stderr
