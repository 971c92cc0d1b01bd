"""The ladder and rule files, with real programs under a real server."""

import zipfile
from pathlib import Path

import pytest

from ccmux.events import StateChanged
from tests.support.mux import wait_for
from tests.support.virtual_session import claude_dialog


def enter(mux, name, line):
    mux.client.keys(name, line, "Enter")


def test_bash_and_python_are_idle_at_their_prompts_and_active_while_they_print(mux):
    watcher = mux.watch()
    name = mux.new("bash", "--norc")
    watcher.next(StateChanged, state="idle", source="heuristic", agent=None)
    enter(mux, name, "read -p 'Do you want to proceed? [y/N] '; python -q")
    mux.expect(name, r"^Do you want")
    enter(mux, name, "hunter2")
    mux.expect(name, "^>>>")
    enter(mux, name, "import time; any(print(n) or time.sleep(0.05) for n in range(9999))")
    watcher.next(StateChanged, state="active", where=lambda event: event.description.startswith("python"))
    mux.client.keys(name, "C-c")
    watcher.next(StateChanged, state="idle", source="heuristic")
    assert set(mux.states(name)) == {"idle", "active"}
    assert "hunter2" not in repr(watcher.events)


@pytest.mark.slow
def test_vim_showing_a_dialog_is_only_vim(mux):
    if not (mux.bin / "vim").exists():
        pytest.skip("needs vim")
    (mux.folder / "claude").write_text(claude_dialog())
    name = mux.new("vim", "-u", "NONE", "claude")
    mux.expect(name, "proceed")
    mux.wait(name, "idle")
    assert mux.info(name).agent is None
    assert set(mux.states(name)) <= {"idle", "active"}


@pytest.mark.slow
def test_pip_install_is_installing(mux):
    with zipfile.ZipFile(mux.folder / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
        for n in range(500):
            wheel.writestr(f"tiny/m{n}.py", "x = 1\n")
    name = mux.new("bash", "--norc")
    mux.wait(name, "idle")
    enter(mux, name, "python -m pip install --disable-pip-version-check --no-index --target site *.whl")
    mux.expect(name, "Successfully installed")
    mux.wait(name, "idle")
    assert "installing" in mux.states(name)
    assert "awaiting_confirmation" not in mux.states(name)


def test_a_new_rule_file_takes_effect_in_a_running_session(mux):
    mux.script("my-ai-cli", 'while printf "my-tool> "; read line; do echo "[working]"; read line; done')
    name = mux.new("my-ai-cli")
    mux.expect(name, "my-tool>")
    (folder := Path(mux.paths.rules[-1])).mkdir()
    (folder / "tool.yml").write_text("name: tool\nprocess_names: my-ai-cli\nactive_regex: working\nconfidence: 0.7\n")
    wait_for(lambda: mux.info(name).agent == "tool", "the rule to be loaded")
    watcher = mux.watch()
    enter(mux, name, "go")
    watcher.next(StateChanged, state="active", source="screen", confidence=0.7)
