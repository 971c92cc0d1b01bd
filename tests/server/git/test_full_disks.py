"""After a full disk or a crash in a merge, every checkout is whole, and the report agrees with the repository."""

import os
from pathlib import Path

import pytest

from ccmux.events import MergeChanged
from tests.support.disks import Disk
from tests.support.mux import is_running, wait_for
from tests.support.repository import commit, gate, git, make_repository, tip

pytestmark = pytest.mark.slow

NAMES = [f"file{number}.big" for number in range(6)]


def grow(folder, text):
    for name in NAMES:
        (folder / name).write_text(f"{name} {text}\n" * 5000)
    git(folder, "add", ".")
    git(folder, "commit", "-m", text)


def is_whole(folder):
    return git(folder, "--no-optional-locks", "status", "--porcelain") == ""


def last_merge_state(mux):
    return [event.state for event in mux.client.events(since=0, follow=False) if isinstance(event, MergeChanged)][-1]


def hold_when_written(mux, repository, folder):
    """Git stops at a gate just before it writes the third large file in `folder`."""
    waits, reached, opened = gate(mux.root)
    mux.script("held", f'if [ "$1" = {NAMES[2]} -a "$PWD" = {folder} ]; then {waits}; fi; cat')
    (repository / ".git/info/attributes").write_text("*.big filter=held\n")
    git(repository, "config", "filter.held.smudge", "held %f")
    return reached, opened


@pytest.fixture
def small_repository(mux, repository, monkeypatch):
    with Disk(mux.root / "small") as disk:
        monkeypatch.chdir(make_repository(disk.folder / "project"))
        yield disk, disk.folder / "project"


def test_files_that_a_full_disk_cuts_short_in_the_worktree_never_reach_the_target(mux, repository, worktree):
    mux.health()
    with Disk(mux.paths.worktrees) as disk:
        grow(repository, "old")
        tree = worktree("topic", {"a": ""})
        grow(repository, "much longer")
        reached, opened = hold_when_written(mux, repository, tree)
        merging, before = mux.background("merge", "topic", "-m", "All"), tip(repository)
        wait_for(reached.exists)
        disk.fill()
        opened.touch()
        assert (merging.wait(), tip(repository)) == (1, before)
        disk.free()
        wait_for(lambda: is_whole(tree) and not mux.health().problems)
        mux.client.merge("topic", message="All")
        assert git(repository, "diff", "--name-only", before, "main") == "a\n"


def test_a_merge_that_cannot_fit_in_the_targets_checkout_touches_no_file(mux, small_repository, worktree):
    disk, project = small_repository
    grow(project, "old")
    grow(worktree("topic", cwd=project), "very much longer than before")
    disk.fill(room=60_000)
    said = mux.refusal("merge", "topic", cwd=project)
    assert (f"the disk of {project} is full" in said, is_whole(project)) == (True, True)


def test_the_targets_files_are_repaired_as_soon_as_there_is_room(mux, small_repository, worktree):
    disk, project = small_repository
    grow(project, "old")
    grow(worktree("topic", cwd=project), "much longer")
    reached, opened = hold_when_written(mux, project, project)
    mux.script("hog", f"cat /dev/zero >>{disk.folder}/.filler 2>/dev/null; cat")
    (project / ".git/info/attributes").write_text(f"*.big filter=hog\n{NAMES[2]} filter=held\n")
    git(project, "config", "filter.hog.smudge", f"if [ -e {opened} -a ! -e {mux.root}/freed ]; then hog; else cat; fi")
    merging, before = mux.background("merge", "topic", cwd=project), tip(project)
    wait_for(reached.exists)
    opened.touch()
    assert (merging.wait(), tip(project), is_whole(project)) == (1, before, False)
    wait_for(lambda: any("repaired as soon as there is room" in line for line in mux.health().problems))
    (mux.root / "freed").touch()
    disk.free()
    wait_for(lambda: is_whole(project) and not (project / ".git/index.lock").exists())
    assert mux.client.merge("topic", cwd=project).commits == 1


@pytest.mark.parametrize("where", ["target", "worktree"])
@pytest.mark.parametrize("reboot", [False, True], ids=["crash", "reboot"])
def test_the_report_is_true_if_the_server_dies_while_git_writes_files(mux, repository, worktree, where, reboot):
    grow(repository, "old")
    tree = worktree("topic", {"a": ""})
    grow(tree if where == "target" else repository, "new")
    reached, opened = hold_when_written(mux, repository, repository if where == "target" else tree)
    (repository / "draft").write_text("mine")
    merging, before = mux.background("merge", "topic"), tip(repository)
    held = int(wait_for(lambda: reached.exists() and reached.read_text()))
    merging.kill()
    (mux.crash_everything if reboot else mux.crash_server)()
    wait_for(lambda: not is_running(held), "the end of the git that the dead server had started")
    opened.touch()
    mux.run("server", "start")
    wait_for(lambda: last_merge_state(mux) == ("failed" if reboot else "merged"))
    assert tip(repository) == (before if reboot else tip(tree))
    assert (git(repository, "status", "--porcelain"), is_whole(tree)) == ("?? draft\n", True)
    assert not list((repository / ".git").rglob("*.lock"))


def test_a_repair_leaves_a_file_that_someone_has_edited_since(mux, repository, worktree):
    grow(repository, "old")
    grow(worktree("topic"), "new")
    reached, opened = hold_when_written(mux, repository, repository)
    merging = mux.background("merge", "topic")
    held = int(wait_for(lambda: reached.exists() and reached.read_text()))
    merging.kill()
    mux.crash_everything()
    wait_for(lambda: not is_running(held))
    opened.touch()
    (repository / NAMES[0]).write_text("my own edit\n")
    mux.run("worktree", "ls")  # even a server for one request repairs first
    assert git(repository, "status", "--porcelain") == f" M {NAMES[0]}\n"
    assert (repository / NAMES[0]).read_text() == "my own edit\n"


@pytest.mark.long
def test_a_full_temporary_folder_is_named(mux, repository):
    with Disk(mux.root / "tmp") as disk:
        mux.run("server", "start", env={"TMPDIR": str(disk.folder)})
        tree = Path(mux.info(mux.new("cat", worktree="topic")).worktree)
        (tree / "a").write_bytes(os.urandom(100_000))
        mux.client.diff("topic")
        disk.fill()
        assert [one.dirty for one in mux.client.worktrees()] == [True]
        for command in (["diff", "topic"], ["merge", "topic", "-m", "All"]):
            assert f"the disk of {disk.folder}" in mux.refusal(*command)
        disk.free()
        commit(repository, "b", "")
        assert mux.client.merge("topic", message="All").commits == 1
