"""How the source is laid out, and what is public. `.importlinter` says what may import what."""

import ast
import importlib
import subprocess
import sys
from collections import Counter

import pytest

from tests.support import ROOT

SOURCE = [path for package in ("ccmux", "ccmux_server", "ccmux_client") for path in (ROOT / package).rglob("*.py")]


def test_no_class_name_is_used_twice():
    nodes = (node for path in SOURCE for node in ast.walk(ast.parse(path.read_text())))
    counts = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert counts
    assert [name for name, count in counts.items() if count > 1] == []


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
    "ccmux.errors": "AgentBusy CcmuxError CheckFailed MergeConflict NeedsConfirmation NoServer NotFound NotTrusted"
    " SessionEnded TimedOut TurnFailed",
    "ccmux.events": "AgentExited Alert AttentionChanged CommentsChanged Confirmation DialogAnswered Event Gap"
    " HostRefused HostStatus"
    " InfoChanged MergeChanged Option"
    " Problem ProjectChanged ProjectStatus PromptSent PullRequest PullRequestChanged QueueChanged QueuedPrompt"
    " SessionEvent SessionExited SessionInfo SessionRemoved SessionRenamed SessionStarted SessionUpdated Snapshot"
    " StateChanged SummaryChanged TaskAttentionChanged TaskChanged TaskInfo TaskRemoved TurnChanged UnseenFailure"
    " Usage WorktreeChanged",
    "ccmux.states": "State TaskState",
    "ccmux_client": "Answered AsyncClient Client Log SearchResult Task Turn",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_public_names_are_the_listed_ones(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert all(isinstance(getattr(module, public), type) for public in module.__all__)
