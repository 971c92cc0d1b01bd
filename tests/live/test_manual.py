"""The manual's examples that need the real Claude Code, and `make run`."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import agents, needs
from tests.support.manual import ROOT, blocks, run_block
from tests.support.mock_api import say, tool


def shape(text):
    """Without the rest of an `ls` row, which may be filled in a moment after the state."""
    return re.sub(r"(?<=awaiting_confirmation) .*(?=Bash: )", " ", text).split()


@pytest.mark.live
@pytest.mark.slow
def test_the_readmes_transcript_and_the_scripting_pages_examples(mux, api, claude):
    agents.link_tools(Path(claude.env["PATH"]), "make")
    (claude.project / "Makefile").write_text("test:\n\t@echo 12 passed\n")
    env = mux.env | claude.env | {"PATH": f"{claude.env['PATH']}:{mux.bin}"}

    def run(block):
        for phrase in ("Run the tests", "Fix the failing test"):
            api.script[phrase] = [[tool("Bash", command="make test")], [say("All 12 tests pass.")]]
        return run_block(mux, block, env=env, cwd=claude.project)

    (transcript,) = blocks("README.md", "console")
    typed = "\n".join(re.findall(r"^\$ (.*)", transcript, re.M))
    assert shape(run(typed)) == shape(re.sub(r"(?m)^\$ .*\n", "", transcript))

    page = (ROOT / "docs/scripting.md").read_text()
    review, approve_all = (found[0] for found in list(re.finditer(r"(?m)(?:^    (?:ccmux|git|while) .*\n)+", page))[:2])
    api.script["diff --git"] = [[say("It looks right.")]]
    run("git add -N calc.py")
    run(review)
    assert (claude.project / "review.md").read_text() == "It looks right.\n"
    assert run(f"set +e\n{approve_all}").endswith("All 12 tests pass.\n")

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
@pytest.mark.slow
def test_make_run_opens_claude(mux, claude):
    tty = make_run(mux, claude.env, cwd=claude.project)
    tty.expect("Claude Code")
    assert mux.wait("demo", "idle").agent == "claude"


def test_make_run_without_claude_says_so_and_plays_recordings(mux):
    tty = make_run(mux, {}, cwd=mux.folder, size=(120, 36))
    tty.expect("demo: recordings")
    assert b"claude is not installed" in tty.output
    tty.send("q")
    assert tty.wait() == 0
