"""Nothing that a set-up or a check has written lands, and nothing is left out without a word."""

import json
import re
from pathlib import Path

import pytest

from tests.support.mux import wait_for
from tests.support.repository import commit, files_on, gate, git

pytestmark = pytest.mark.slow


def trust(mux, repository, **commands):
    commit(repository, ".ccmux.yaml", json.dumps(commands))
    mux.client.trust()


def set_up(mux, branch, script="echo over; cat"):
    name = mux.shell(script, worktree=branch)
    mux.expect(name, "^over")
    tree = Path(mux.info(name).worktree)
    mux.client.kill(name)
    return tree


def test_what_a_set_up_wrote_is_left_out_until_someone_edits_or_stages_it(mux, repository):
    commit(repository, "lock", "committed\n")
    trust(mux, repository, setup="for name in junk edited staged lock; do echo set-up >$name; done; rm src/calc.py")
    tree = set_up(mux, "topic", "echo agent >first; echo over; cat")
    (tree / "edited").write_text("agent\n")
    git(tree, "add", "staged")
    shown = mux.run("diff", "topic", "--stat")
    assert re.findall(r"\d +(\w+)$", shown.stdout, re.M) == ["edited", "first", "staged"]
    assert "left out, as written during the set-up: junk, lock, src/calc.py" in shown.stderr
    assert "junk" in mux.run("merge", "topic", "-m", "Work").stderr
    assert files_on(repository, "main") == {".ccmux.yaml", "lock", "edited", "first", "staged"}
    assert [(repository / name).read_text() for name in ("lock", "src/calc.py")] == ["committed\n", "original\n"]
    assert not mux.client.worktrees()[0].dirty
    assert "junk" in mux.run("worktree", "remove", "topic").stdout


def test_an_edit_between_two_tries_of_the_set_up_is_work(mux, repository):
    trust(mux, repository, setup="echo set-up >junk; cat fix")
    name = mux.shell("echo over; cat", worktree="topic")
    tree = Path(mux.wait(name, "exited").worktree)
    wait_for(lambda: [one.path for one in mux.client.diff(name).files] == [])
    (tree / "fix").touch()
    mux.client.resume(name)
    mux.expect(name, "^over")
    assert [one.path for one in mux.client.diff(name).files] == ["fix"]


@pytest.mark.long
def test_a_port_that_the_set_up_added_to_a_copied_file_does_not_block_the_removal(mux, repository):
    commit(repository, ".gitignore", ".env\n")
    (repository / ".env").write_text("KEY=1\n")
    (repository / ".worktreeinclude").write_text(".env\n")
    trust(mux, repository, setup="echo PORT=$CCMUX_PORT >>.env")
    set_up(mux, "untouched")
    mux.client.remove_worktree("untouched")
    (set_up(mux, "edited") / ".env").write_text("KEY=2\n")
    assert ".env" in mux.refusal("worktree", "remove", "edited")


@pytest.mark.parametrize("crash", [False, True])
def test_what_a_check_wrote_does_not_land_later_and_outlasts_the_removal(mux, repository, worktree, crash):
    waits, reached, opened = gate(mux.root)
    trust(mux, repository, check=f"echo $$ >junit.xml; {waits}; test -e fixed")
    tree = worktree("topic", {"a": ""})
    merging = mux.background("merge", "topic")
    wait_for(reached.exists)
    if crash:
        mux.crash_server()
    opened.touch()
    assert merging.wait() == 6
    (tree / "fixed").touch()
    assert "written during the check: junit.xml" in mux.client.merge("topic", message="Fix").notes[0]
    assert files_on(repository, "main") == {".ccmux.yaml", "a", "fixed"}
    written = (tree / "junit.xml").read_text()
    copy = re.search(r"git show (\w+)", mux.run("worktree", "remove", "topic").stdout)[1]
    assert git(repository, "show", f"{copy}:junit.xml") == written


@pytest.mark.parametrize(
    ("changed", "runs"), [("yarn.lock", 2), ("needs.list", 2), ("README", 1)], ids=["lock file", "named", "other"]
)
@pytest.mark.long
def test_the_set_up_runs_again_if_the_base_has_changed_the_dependencies(mux, repository, changed, runs):
    for name in ("yarn.lock", "needs.list"):
        commit(repository, name, "old\n")
    commit(repository, "install.sh", f"echo >>{mux.root}/runs; cat *.lock needs.list >installed; echo x >>yarn.lock\n")
    trust(mux, repository, setup="sh install.sh", check=f"test {runs} = 1 || grep new installed")
    commit(set_up(mux, "topic"), "a", "")
    commit(repository, changed, "new\n")
    merged = mux.client.merge("topic")
    assert (len((mux.root / "runs").read_text()), (repository / changed).read_text()) == (runs, "new\n")
    assert any("replaced the by-product yarn.lock" in note for note in merged.notes) == (changed == "yarn.lock")


def test_a_check_does_not_pass_because_of_a_file_that_an_earlier_one_left(mux, repository, worktree):
    tree = worktree("topic", {"a": ""})
    mux.run("merge", "topic", "--check", "mkdir d; echo mine >d/saved; false", code=6)
    mux.run("merge", "topic", "--check", "test -e d/saved", code=6)
    assert (tree / "d/saved").read_text() == "mine\n"
    assert "written during the check: d/saved" in mux.client.merge("topic").notes[0]
