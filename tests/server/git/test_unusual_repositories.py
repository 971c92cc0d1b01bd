import os
import shutil
from pathlib import Path

import pytest
import trio
import trio.testing

from ccmux.errors import CcmuxError
from ccmux_server.git.command import Git
from tests.support.mux import is_running, wait_for
from tests.support.repository import commit, gate, git, hook, make_repository, tip


def assert_untouched(mux, repository):
    assert git(repository, "branch") == "* main\n"
    assert len(git(repository, "worktree", "list").splitlines()) == 1
    assert "ccmux" not in (repository / ".git/config").read_text().lower()
    assert not list(Path(mux.paths.worktrees).glob("*/*"))


@pytest.mark.slow
def test_a_remotes_branch_is_checked_out_at_its_commit_however_it_is_named(mux, repository, worktree):
    tips = {}
    for remote in ("origin", "upstream"):
        git(mux.root, "clone", repository, remote)
        git(mux.root / remote, "switch", "-c", "topic")
        tips[remote] = commit(mux.root / remote, remote, "")
        git(mux.root / remote, "branch", f"only/{remote}")
        git(repository, "remote", "add", "-f", remote, mux.root / remote)
    with pytest.raises(CcmuxError, match="choose with --worktree origin/topic or --worktree upstream/topic"):
        worktree("topic")
    with pytest.raises(CcmuxError, match="origin has no branch typo"):
        worktree("origin/typo")
    assert tip(worktree("only/origin")) == tips["origin"]
    for name in ("upstream/topic", "remotes/upstream/topic", "refs/remotes/upstream/topic"):
        tree = worktree(name)
        assert (tip(tree), git(tree, "branch", "--show-current")) == (tips["upstream"], "topic\n")
        mux.client.remove_worktree("topic")
        git(repository, "branch", "-D", "topic")
    assert tip(worktree("topic", base="origin/topic")) == tips["origin"]
    with pytest.raises(CcmuxError, match="the local branch topic is not at upstream/topic"):
        worktree("upstream/topic")


@pytest.mark.slow
@pytest.mark.long
def test_a_base_may_be_a_branch_a_tag_or_a_commit(mux, repository, worktree):
    first = tip(repository)
    git(repository, "tag", "v1")
    git(repository, "branch", "old")
    commit(repository, "later", "")
    for branch, base in ("a", "v1"), ("b", "HEAD~"), ("c", "old"), ("v1", first):
        assert tip(worktree(branch, base=base)) == first
    assert [one.base for one in mux.client.worktrees()] == ["main", "main", "old", "main"]
    for arguments, cause in (
        (("--worktree", "d", "--base=--all"), "is no branch, tag or commit"),
        (("--worktree", "c", "--base", "main"), "exists already"),
        (("--base", "main"), "add --worktree"),
    ):
        assert cause in mux.refusal("new", "-d", *arguments, "cat")


@pytest.mark.slow
def test_git_runs_with_the_callers_environment_and_a_failed_new_leaves_nothing(mux, repository, monkeypatch):
    mux.health()
    commit(repository, ".gitattributes", "*.py filter=big\n")
    for key, value in ("smudge", "big-files"), ("clean", "big-files"), ("required", "true"):
        git(repository, "config", f"filter.big.{key}", value)
    assert "big-files" in mux.refusal("new", "-d", "--worktree", "a", "cat")
    assert_untouched(mux, repository)

    (mux.root / "own").mkdir()
    mux.script("big-files", "cat").rename(mux.root / "own/big-files")
    path = f"{mux.root}/own:{mux.bin}"
    monkeypatch.setenv("PATH", path)
    assert "cannot" in mux.refusal("new", "-d", "--worktree", "a", "--record", "/no/x", "cat", env={"PATH": path})
    assert_untouched(mux, repository)
    tree = Path(mux.info(mux.new("cat", worktree="a", env={"PATH": path})).worktree)
    mux.client.kill("a")
    (tree / "src/calc.py").write_text("filtered\n")
    assert "+filtered" in mux.client.diff("a").patch
    assert mux.client.worktrees()[0].dirty
    mux.client.merge("a", message="Filter")
    mux.client.remove_worktree("a")


@pytest.mark.slow
def test_a_slow_hook_holds_up_no_other_repository_and_ends_with_its_request(mux, repository):
    waits, reached, _ = gate(mux.root)
    slow = hook(repository, "post-checkout", waits)
    asking = mux.background("new", "-d", "--worktree", "a", "cat")
    pid = int(wait_for(lambda: reached.exists() and reached.read_text()))
    mux.new("cat", worktree="b", cwd=make_repository(mux.root / "other"))
    asking.kill()
    wait_for(lambda: not is_running(pid), "the hook's end")
    # `git branch` would read the worktrees too, and fails on one that is being removed.
    wait_for(lambda: not git(repository, "for-each-ref", "refs/heads/a"), "the branch to go")

    slow.write_text("#!/bin/sh\necho no licence >&2; exit 1")
    with pytest.raises(CcmuxError, match="no licence"):
        mux.new("cat", worktree="a")
    assert git(repository, "branch") == "* main\n"


@pytest.mark.long
@pytest.mark.parametrize("layout", ["proj/.bare", "proj.git", "separate"])
def test_worktrees_are_named_for_the_project_wherever_its_git_folder_is(mux, repository, worktree, layout):
    commit(repository, ".ccmux.yaml", "check: test -e a\n")
    project = checkout = mux.root / "proj"
    if layout == "separate":
        git(mux.root, "clone", "--separate-git-dir", mux.root / "store", repository, project)
    else:
        git(mux.root, "clone", "--bare", repository, layout)
        git(mux.root / layout, "worktree", "add", checkout := mux.root / "main", "main")
        if layout == "proj.git":
            project = mux.root / layout
        else:
            (project / ".git").write_text("gitdir: ./.bare\n")
    tree = worktree("topic", {"a": ""}, cwd=project)
    assert tree.parent.name.rpartition("-")[0] == "proj"
    assert mux.info(mux.new("cat", cwd=tree)).repository == str(project)
    assert mux.client.trust(tree).repository == str(checkout)
    assert mux.client.merge("topic", cwd=tree).check == "test -e a"
    assert (checkout / "a").exists()


def test_names_that_are_not_text_survive(mux, repository, worktree):
    name = os.fsdecode(b"caf\xe9\nx")
    moved = Path(shutil.copytree(repository, mux.root / name))
    worktree("é", {name: "1"}, cwd=moved)
    mux.client.merge("é", cwd=moved)
    assert (moved / name).exists()


def test_a_hook_that_never_ends_meets_the_deadline(repository):
    waits, reached, _ = gate(repository.parent)
    hook(repository, "post-checkout", waits)
    clock = trio.testing.MockClock(rate=1)

    async def check_out():
        with pytest.raises(CcmuxError, match="git checkout did not finish in 600 s"):
            await Git(str(repository)).run("checkout", "-b", "other")

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(check_out)
            await trio.to_thread.run_sync(wait_for, lambda: reached.exists() and reached.read_text())
            clock.jump(600)

    trio.run(main, clock=clock)
    wait_for(lambda: not is_running(int(reached.read_text())), "the hook's end")


def test_a_worktree_that_another_git_is_just_adding_fails_no_command(mux, repository, worktree):
    worktree("topic")
    link = repository / ".git/worktrees/topic/commondir"
    link.write_text("")
    real = (mux.bin / "git").resolve()
    (mux.bin / "git").unlink()
    mux.script("git", f'{real} "$@"; code=$?; [ $code != 128 ] || echo ../.. >{link}; exit $code')
    assert [one.branch for one in mux.client.worktrees()] == ["topic"]
