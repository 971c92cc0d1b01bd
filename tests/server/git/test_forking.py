"""A fork has its original's work, and leaves the original as it is."""

import os
import stat
from pathlib import Path

import pytest

from ccmux.errors import AgentBusy, CcmuxError
from tests.support.disks import Disk
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, files_on, git, hook, make_repository, tip
from tests.support.sandboxes import Boxed

pytestmark = pytest.mark.slow
WORK = """
mkdir was-folder && echo x >was-folder/x && for f in gone staged-gone both mode was-file; do echo $f >$f; done
echo ignored >.gitignore && git add .gitignore was-* gone staged-gone both mode && git commit -qm Work
echo staged >both && echo new >staged && git add both staged && git rm -q staged-gone && echo unstaged >>both
rm -r gone was-folder was-file && echo file >was-folder && mkdir was-file && printf 'a\\r\\n' >'was-file/:a b'
python -c 'import os; os.chmod("mode", 0o755)' && ln -s /nowhere link && echo later >later && git add -N later
echo x >ignored
"""
# Runs a script of the test's each time that the server has copied some files.
AFTER_COPYING = """
import os, subprocess
from ccmux_server.git import uncommitted
copy_all = uncommitted._copy_all
def copying(source, target, paths):
    copy_all(source, target, paths)
    subprocess.run(["/bin/sh", os.environ["HOME"] + "/after-copying", source, target], check=False)
uncommitted._copy_all = copying
"""


def contents(folder, without=()):
    paths = [path for path in Path(folder).rglob("*") if path.relative_to(folder).parts[0] not in (".git", *without)]
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else path.is_file() and (path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
        for path in paths
    }


def status(folder):
    return git(folder, "--no-optional-locks", "status", "--porcelain", "-uall")


@pytest.fixture
def main(mux):
    main = make_repository(mux.folder / "shop")
    git(main, "config", "user.name", "Test")
    git(main, "config", "user.email", "test@example.com")
    return main


def worked(mux, main, name, script, **options):
    """Starts a session that does nothing, and returns its folder once the script has run there."""
    mux.wait(mux.new("true", cwd=main, worktree=name, **options), "exited")
    folder = Path(mux.info(name).worktree)
    assert mux.wait(mux.shell(f"set -e; {script}", cwd=folder), "exited").exit_code == 0
    return folder


def forked(mux, name, branch):
    mux.client.fork(name, branch)
    return Path(mux.wait(branch, "exited").worktree)


def test_a_fork_has_all_the_work_as_it_is_and_lands_it_on_the_same_target(mux, main):
    (main / ".git/info/exclude").write_text(".ccmux.yaml\n.worktreeinclude\n.env\n")
    for name, text in {".ccmux.yaml": "setup: pwd >made", ".worktreeinclude": ".env", ".env": "KEY=1"}.items():
        (main / name).write_text(text)
    mux.client.trust(main)
    git(main, "branch", "release")
    old = worked(mux, main, "old", WORK, base="release")
    commit(main, "elsewhere", "x\n")
    index = main / ".git/worktrees/old/index"
    before = contents(old), status(old), tip(old), index.read_bytes()

    done = mux.run("fork", "old", "new", "-d")
    new = Path(mux.wait("new", "exited").worktree)
    assert done.stdout == "new\n" and "left out, as written during the set-up: made" in done.stderr
    assert contents(new, ["made"]) == contents(old, ["made", "ignored"])
    assert (new / "made").read_text() == f"{new}\n"
    assert (status(new), tip(new)) == before[1:3]
    assert git(new, "diff", "--cached") == git(old, "diff", "--cached")
    assert mux.client.diff("new") == mux.client.diff("old")
    assert mux.client.diff("new", against="old").files == ()
    assert mux.client.merge("new", message="All of it").target == "release"
    assert tip(main, "release^{tree}") == mux.client.diff("old").tree
    assert (contents(old), status(old), tip(old), index.read_bytes()) == before


def test_a_subfolder_of_a_main_checkout_is_forked_and_bad_input_leaves_nothing(mux, main):
    (main / "src/calc.py").write_text("edited\n")
    make_repository(main / "vendor")
    mux.wait(mux.new("cat", main / "src/calc.py", cwd=main / "src", name="here"), "exited")
    mux.wait(mux.new("true", name="plain"), "exited")
    git(main, "branch", "taken")
    for name, branch, run, cause in (
        ("here", "taken", (), "exists already"),
        ("here", "plain", (), "has that name"),
        ("here", "a..b", (), "cannot be a branch's name"),
        ("here", "new", ("missing",), "command not found"),
        ("plain", "new", (), "not in a git repository"),
        ("nobody", "new", (), "no session"),
    ):
        with pytest.raises(CcmuxError, match=cause):
            mux.client.fork(name, branch, run=run)
    (main / ".git/rebase-merge").mkdir()
    with pytest.raises(CcmuxError, match="in the middle of a rebase"):
        mux.client.fork("here", "new")
    (main / ".git/rebase-merge").rmdir()
    assert (mux.client.worktrees(cwd=main), git(main, "branch", "--list", "new")) == ([], "")

    info = mux.client.fork("here", "new")
    assert (info.cwd, info.command) == (f"{info.worktree}/src", ("cat", f"{info.worktree}/src/calc.py"))
    assert "vendor" in "".join(mux.client.problems)
    mux.expect("new", "edited")
    assert status(info.worktree) == " M src/calc.py\n"


def test_neither_changing_files_nor_a_crash_leaves_a_fork_with_part_of_the_work(mux, main):
    mux.patch_server(AFTER_COPYING)
    old, script = worked(mux, main, "old", "echo 1 >one"), mux.home / "after-copying"
    script.write_text(f"echo more >>{old}/one")
    with pytest.raises(AgentBusy, match="keep changing"):
        mux.client.fork("old", "new")

    script.write_text(f'[ "$1" = {old} ] || {{ rm "$2/one"; kill -9 $PPID; }}')
    assert mux.run("fork", "old", "new", "-d", code=None).returncode
    for command in (["diff", "new"], ["merge", "new", "-m", "Part of it"], ["diff", "old", "--against", "new"]):
        wait_for(lambda command=command: "not finished" in mux.run(*command, cwd=main, code=None).stderr)

    script.write_text(f"[ -e {old}/two ] || {{ echo 2 >{old}/one; echo 2 >{old}/two; }}")
    new = forked(mux, "old", "new")
    assert contents(new) == contents(old) and (new / "two").exists()
    assert len(mux.client.worktrees(cwd=main)) == 2


def test_an_agent_with_no_transcript_is_told_of_a_file_with_the_screens_history_outside_its_work(mux, main):
    Fake.install(mux)
    mux.new("fake", cwd=main, name="old")
    mux.client.send("old", "sh echo earlier-work", wait=True)
    mux.client.fork("old", "new")
    file = Path(mux.client.problems[-1].rpartition(" ")[2])
    assert "earlier-work" in file.read_text() and not file.is_relative_to(mux.info("new").worktree)
    mux.expect("new", "You take over")
    mux.client.kill("new")
    wait_for(lambda: not file.exists())


def test_a_full_disk_leaves_no_fork(mux, main):
    (main / "large").write_bytes(bytes(2 << 20))
    mux.wait(mux.new("true", cwd=main, name="here"), "exited")
    with Disk(mux.paths.worktrees, "1m"):
        with pytest.raises(CcmuxError, match="is full"):
            mux.client.fork("here", "new")
        assert (mux.client.worktrees(cwd=main), git(main, "branch", "--list", "new")) == ([], "")


def test_two_results_are_compared_without_what_their_base_has_gained(mux, main):
    worked(mux, main, "first", "echo same >same; echo 1 >differs; git add same; git commit -m Same")
    commit(main, "gained", "x\n")
    worked(mux, main, "second", "echo same >same; echo 2 >differs")
    found = mux.json("diff", "second", "--against", "first")
    assert [(one["path"], one["patch"].splitlines()[-2:]) for one in found["files"]] == [("differs", ["-1", "+2"])]
    assert "as if it had begun" in found["notes"][0]

    commit(main, "differs", "3\n")
    worked(mux, main, "third", "true")
    found = mux.client.diff("third", against="first", stat=True)
    assert [one.path for one in found.files] == ["differs", "gained", "same"] and "conflicts" in found.notes[0]
    mux.new("true", cwd=make_repository(mux.folder / "other"), name="stranger")
    with pytest.raises(CcmuxError, match="different repositories"):
        mux.client.diff("first", against="stranger")


def test_a_fork_of_a_sandbox_has_one_and_its_files_meet_no_hook_or_filter_outside(mux):
    box, ran = Boxed(mux), mux.root / "ran"
    tell = f'[ -n "$CCMUX_SANDBOX" ] || echo "$0" >>{ran}'
    commit(box.main, ".gitattributes", "*.dat filter=tell\n")
    for kind in ("clean", "smudge"):
        git(box.main, "config", f"filter.tell.{kind}", f"{tell}; cat")
    for name in ("post-checkout", "post-index-change", "reference-transaction"):
        hook(box.main, name, tell)
    (secret := mux.home / "secret").write_text("secret\n")
    name = box.start("true")
    mux.wait(name, "exited")
    box.sh(f"echo 1 >staged.dat && git add staged.dat && echo 2 >loose.dat && ln -s {secret} link")

    new = forked(mux, name, "new")
    assert mux.info("new").sandbox and contents(new) == contents(box.folder())
    shown = box.sh("git status --short; echo 3 >loose.dat", branch="new")
    assert shown.split() == ["A", "staged.dat", "??", "link", "??", "loose.dat"]
    assert mux.client.diff("new", against=name).patch.splitlines()[-2:] == ["-2", "+3"]
    assert not ran.exists()
    box.merge("new")
    assert files_on(box.main, "main") == {".gitattributes", "link", "loose.dat", "staged.dat"}
