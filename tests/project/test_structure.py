"""What may import what, and what is public."""

import ast
import importlib
import subprocess
import sys

import pytest

from tests.support import ROOT

PURE = {"os", "time", "pathlib", "io", "datetime"}
FORBIDDEN = {
    "ccmux": {"ccmux_server", "ccmux_client", "trio", "socket", "subprocess", "psutil", "ptyprocess"},
    "ccmux/terminal": PURE,
    "ccmux/detect": PURE,
    "ccmux_server": {"ccmux_client", "click", "textual"},
    "ccmux_client": {"ccmux_server"},
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (node.module or "").split(".")[0]


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_each_layer_imports_only_what_it_may(folder):
    files = list((ROOT / folder).rglob("*.py"))
    assert files
    assert [(path.name, name) for path in files for name in imports(path) if name in FORBIDDEN[folder]] == []


def imported_by(*arguments):
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}


def test_short_commands_and_the_keeper_import_nothing_slow(mux):
    slow = {"trio", "pyte", "pyghostty", "textual", "psutil", "regex", "yaml"}
    mux.new("cat")
    for command in (["ls"], ["status"], ["read", "work"], ["keys", "work", "x"], ["new", "-d", "cat"]):
        assert imported_by("-m", "ccmux_client", *command) & (slow | {"click"}) == {"click"}, command
    assert not imported_by("-c", "import ccmux_server.keeper.keeper") & (slow | {"msgspec"})


# A program written against a release keeps working: add to these, and never remove or rename one.
PUBLIC = {
    "ccmux.detect": "Analyzer ClaudeDetector ClaudeSessionInfo ClaudeState ClaudeStateChange Frame"
    " Process State Status",
    "ccmux.errors": "CcmuxError NeedsConfirmation NoServer NotFound SessionEnded TimedOut TurnFailed",
    "ccmux.events": "Alert Confirmation DialogAnswered Event Gap HostStatus InfoChanged Option ProjectChanged"
    " ProjectStatus PromptSent"
    " SessionEvent SessionExited SessionInfo SessionRemoved SessionRenamed SessionStarted SessionUpdated Snapshot"
    " StateChanged Usage",
    "ccmux.states": "State",
    "ccmux_client": "Answered AsyncClient Client Turn",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_the_listed_ones(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert all(isinstance(getattr(module, public), type) for public in module.__all__)
