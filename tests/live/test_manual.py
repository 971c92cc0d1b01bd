"""The manual's examples that need the real Claude Code, and `make run`."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import agents, needs
from tests.support.manual import ROOT, blocks, run_block
from tests.support.mock_api import say, tool
from tests.support.repository import git


def shape(text):
    """Without a commit's hash, or the rest of an `ls` row, which may be filled in a moment after the state."""
    return re.sub(r"(?<=awaiting_confirmation) .*(?=Bash: )|(?<=now at )\w+", " ", text).split()


@pytest.fixture
def run(mux, claude):
    """Runs a block of the manual in a repository whose `make test` changes `calc.py` once, as an agent would."""
    agents.link_tools(Path(claude.env["PATH"]), "make")
    (claude.project / "Makefile").write_text("test:\n\t@echo 'add = sum' > calc.py; echo 12 passed\n")
    for words in (["config", "user.name", "Test"], ["config", "user.email", "test@example.com"], ["add", "."]):
        git(claude.project, *words)
    git(claude.project, "commit", "-m", "first")
    git(claude.project, "branch", "-M", "main")
    env = mux.env | claude.env | {"PATH": f"{claude.env['PATH']}:{mux.bin}"}
    return lambda block: run_block(mux, block, env=env, cwd=claude.project)


def make_test_and_say(answer):
    return [[tool("Bash", command="make test")], [say(answer)]]


@pytest.mark.live
@pytest.mark.slow
def test_the_readmes_transcript(api, run):
    api.script["Fix add()"] = make_test_and_say("Fixed. All 12 tests pass.")
    (transcript,) = blocks("README.md", "console")
    typed = "\n".join(re.findall(r"^\$ (.*)", transcript, re.M))
    assert shape(run(typed)) == shape(re.sub(r"(?m)^\$ .*\n", "", transcript))


@pytest.mark.live
@pytest.mark.long
def test_the_first_day_and_the_worktrees_page(mux, api, claude, run):
    api.script["Fix the login form"] = make_test_and_say("It is fixed.")
    api.script["Write a changelog"] = [[say("Written.")]]
    start, answer, merge, queue = map(run, blocks("docs/first-day.md", "sh"))
    assert (start, answer.endswith("It is fixed.\n")) == ("fix-login\n", True)
    assert all(text in merge for text in ("+add = sum", "> Fix the login form", "merged fix-login into main"))
    assert (claude.project / "calc.py").read_text() == "add = sum\n"
    assert "Write a changelog" in queue

    api.script["Fix the login form"] = [[say("Nothing was left to fix.")]]
    assert "already merged" in run(blocks("docs/worktrees.md", "sh")[0])


@pytest.mark.live
@pytest.mark.long
def test_the_scripting_pages_examples(mux, api, claude, run):
    page = (ROOT / "docs/scripting.md").read_text()
    review, approve_all = (found[0] for found in list(re.finditer(r"(?m)(?:^    (?:ccmux|git|while) .*\n)+", page))[:2])
    api.script["diff --git"] = [[say("It looks right.")]]
    for phrase in ("Run the tests", "Fix the failing test"):
        api.script[phrase] = make_test_and_say("All 12 tests pass.")
    run("echo '# to review' >> calc.py")
    run(review)
    assert (claude.project / "review.md").read_text() == "It looks right.\n"
    assert run(f"ccmux rename review api; set +e\n{approve_all}").endswith("All 12 tests pass.\n")

    example = blocks("docs/scripting.md", "python")[0].replace('cwd="api"', 'cwd="."')
    (mux.root / "example.py").write_text(example)
    assert run(f"python {mux.root}/example.py") == "All 12 tests pass.\n"


def make_run(mux, env, **options):
    """With this Python's environment in place of one that make would build."""
    venv = mux.root / "venv"
    venv.mkdir()
    (venv / "bin").symlink_to(Path(sys.executable).parent)
    shutil.copy(ROOT / "pyproject.toml", options["cwd"])
    (venv / ".base").touch()
    return mux.tty("-sf", ROOT / "Makefile", "run", f"VENV={venv}", program=needs.program("make"), env=env, **options)


@pytest.mark.live
@pytest.mark.long
def test_make_run_opens_claude(mux, claude):
    tty = make_run(mux, claude.env, cwd=claude.project)
    tty.expect("Claude Code")
    assert mux.wait("demo", "idle").agent == "claude"


@pytest.mark.slow
@pytest.mark.long
def test_make_run_without_claude_says_so_and_plays_recordings(mux):
    tty = make_run(mux, {}, cwd=mux.folder, size=(120, 36))
    tty.expect("demo: recordings")
    assert b"claude is not installed" in tty.output
    tty.send("q")
    assert tty.wait() == 0
