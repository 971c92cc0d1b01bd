import json
import os
import subprocess
from pathlib import Path

import pytest

from ccmux.base.text import from_wire
from tests.support.repository import git


def test_an_agent_works_in_its_own_worktree_and_diff_shows_all_that_it_changed(mux, repository):
    assert mux.run("new", "-d", "--worktree", "fix/login", "cat", cwd=repository / "src").stdout == "fix-login\n"
    info = mux.info("fix-login")
    tree = Path(info.worktree)
    assert (info.project, info.cwd, info.branch) == (str(tree), str(tree / "src"), "fix/login")

    (tree / "committed.txt").write_text("one\n")
    git(tree, "add", "committed.txt")
    git(tree, "commit", "-m", "work")
    (tree / "src/calc.py").write_text("changed\n")
    (tree / "new \x1b[31m.txt").write_bytes(b"caf\xe9\n")
    (repository / "elsewhere.txt").write_text("the main branch moves on\n")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "other")

    listed = mux.run("diff", "fix-login", "--stat").stdout
    assert [line.split()[:3] for line in listed.splitlines()[1:]] == [
        ["1", "0", "committed.txt"],
        ["1", "0", "new"],
        ["1", "1", "src/calc.py"],
    ]
    assert "\x1b" not in listed
    assert git(tree, "diff", "--cached", "--name-only") == ""
    assert "??" in git(tree, "status", "--porcelain")
    subprocess.run(
        ["git", "apply"], cwd=repository, input=mux.background("diff", "fix-login").stdout.read(), check=True
    )
    assert (repository / "new \x1b[31m.txt").read_bytes() == b"caf\xe9\n"
    assert mux.info(mux.new("cat", worktree="fix/login")).worktree == str(tree)


def test_removing_a_worktree_refuses_to_lose_work(mux, repository):
    tree = Path(mux.info(mux.new("cat", worktree="topic")).worktree)
    assert "session topic runs in that worktree" in mux.refusal("worktree", "remove", "topic", "--force")
    mux.run("kill", "topic")
    (tree / "draft.txt").write_text("hours of work")
    assert "1 uncommitted" in mux.refusal("worktree", "remove", "topic")
    git(tree, "add", ".")
    git(tree, "commit", "-m", "work")
    assert "1 commit that is not merged" in mux.refusal("worktree", "remove", "topic")
    assert "branch topic is kept" in mux.run("worktree", "remove", "topic", "--force").stdout

    mux.wait(mux.new("true", worktree="topic", name="again"), "exited")
    assert (tree / "draft.txt").read_text() == "hours of work"
    git(repository, "merge", "topic")
    assert "branch topic is deleted" in mux.run("worktree", "remove", "again", cwd=mux.home).stdout
    assert not tree.exists()
    assert git(repository, "branch", "--format=%(refname:short)") == "main\n"


@pytest.mark.slow
@pytest.mark.long
def test_bad_branches_and_folders_are_refused_and_leave_nothing(mux, repository):
    for branch in ("-b", "--force", "two words", "a..b", "@{-1}", ""):
        assert "cannot be a branch's name" in mux.refusal("new", "-d", f"--worktree={branch}", "cat")
    assert "is checked out in" in mux.refusal("new", "-d", "--worktree", "main", "cat")
    assert "run `git init`" in mux.refusal("new", "-d", "--worktree", "x", "cat", cwd=mux.home)
    assert "command not found" in mux.refusal("new", "-d", "--worktree", "x", "no-such-agent")
    assert "not in a git repository" in mux.refusal("diff", mux.new("cat", cwd=mux.home))
    assert "has a worktree" in mux.refusal("worktree", "remove", "main")
    assert len(git(repository, "worktree", "list").splitlines()) == 1


def test_shell_syntax_in_a_branch_stays_text(mux, repository):
    branch = "$(touch${IFS}ran);#(x)"
    info = mux.info(mux.new("cat", worktree=branch))
    assert info.branch == branch
    assert branch in mux.run("ls").stdout
    assert not list(mux.root.rglob("ran"))


def test_a_long_patch_arrives_whole_in_both_encodings(mux, repository, worktree):
    tree = worktree("topic")
    (tree / "long").write_bytes('"größer" \\ 漢字 🙂\n'.encode() * 20_000 + b"\xff\n")
    git(tree, "add", "long")
    patch = mux.client.diff("topic").patch
    assert os.fsencode(from_wire(patch)) == subprocess.check_output(["git", "diff", "HEAD"], cwd=tree)
    connection = mux.connect()
    connection.sendall(b'{"type":"diff","session":"topic"}\n{"type":"diff","session":"topic","stat":true}\n')
    with connection.makefile(encoding="utf-8") as replies:
        assert [json.loads(replies.readline())["patch"] for _ in range(2)] == [patch, ""]
