"""Whatever plain git can do in a worktree, with its hooks, filters and keys, ccmux can do there too."""

import subprocess

import pytest

from ccmux.errors import CcmuxError, MergeConflict
from tests.support import needs
from tests.support.repository import commit, files_on, git, hook, make_repository, subjects, tip

pytestmark = pytest.mark.slow


def test_hooks_run_beside_what_the_set_up_has_installed(mux, repository, worktree):
    commit(repository, ".gitignore", "installed\n")
    tree = worktree("topic", {"a": ""})
    commit(repository, "moved", "")
    for name in ("prepare-commit-msg", "pre-rebase", "post-rewrite"):
        hook(repository, name, f"test -e installed && echo {name} $(cat | wc -l) >>{mux.root}/ran")
    (tree / "installed").touch()
    (tree / "b").touch()
    assert mux.client.merge("topic", message="More").commits == 2
    assert (mux.root / "ran").read_text().splitlines() == ["prepare-commit-msg 0", "pre-rebase 0", "post-rewrite 2"]


def test_hooks_in_an_ignored_folder_are_not_skipped_in_silence(mux, repository):
    commit(repository, ".gitignore", ".husky/_\n")
    (repository / ".husky/_").mkdir(parents=True)
    git(repository, "config", "core.hooksPath", ".husky/_")
    name = mux.shell("touch a; echo over; cat", worktree="topic")
    assert "hooks are skipped in this worktree, which has no .husky/_" in mux.client.problems[0]
    mux.expect(name, "over")
    assert "hooks are skipped" in mux.run("merge", name, "-m", "All").stderr


def test_the_hook_that_refused_is_shown_among_those_that_passed(mux, repository, worktree):
    (worktree("topic") / "a").touch()
    others = "; ".join(f"echo check-{number}....Passed" for number in range(4))
    hook(repository, "pre-commit", f"echo one....Passed; echo ruff....Failed; seq 6; {others}; exit 1")
    *output, message = mux.run("merge", "topic", "-m", "All", code=1).stderr.splitlines()
    assert ("ruff....Failed" in message, "Passed" in message, len(output)) == (True, False, 12)


@pytest.mark.parametrize("code", [0, 1])
def test_a_file_that_a_hook_has_formatted_is_committed_again_and_then_checked(mux, repository, worktree, code):
    (worktree("topic") / "a").write_text("untidy\n")
    hook(repository, "pre-commit", f"grep -q untidy a || exit 0; echo tidy >a; exit {code}")
    mux.client.merge("topic", message="All", check="grep -x tidy a")
    assert ((repository / "a").read_text(), subjects(repository)) == ("tidy\n", ["All", "first"])


def test_a_hook_that_never_agrees_with_itself_commits_nothing(mux, repository, worktree):
    tree = worktree("topic")
    (tree / "a").touch()
    hook(repository, "pre-commit", "echo again >>a; exit 1")
    assert "a hook changes a at each commit" in mux.refusal("merge", "topic", "-m", "All")
    assert git(tree, "status", "--porcelain") == "?? a\n"


def test_commits_are_signed_and_a_locked_key_is_named_as_the_cause(mux, repository, worktree):
    keygen, key = needs.program("ssh-keygen"), mux.root / "key"
    (mux.bin / "ssh-keygen").symlink_to(keygen)
    subprocess.run([keygen, "-q", "-t", "ed25519", "-a", "1", "-N", "secret", "-f", key], check=True)
    tree = worktree("topic", {"a": ""})
    commit(repository, "moved", "")
    for name, value in (("commit.gpgSign", "true"), ("gpg.format", "ssh"), ("user.signingKey", str(key))):
        git(repository, "config", name, value)
    assert "load the key into an agent" in mux.refusal("merge", "topic")
    (tree / "b").touch()
    assert "load the key into an agent" in mux.refusal("merge", "topic", "-m", "More")
    subprocess.run([keygen, "-q", "-p", "-P", "secret", "-N", "", "-f", key], check=True, capture_output=True)
    mux.client.merge("topic", message="More")
    assert all("gpgsig" in git(repository, "cat-file", "commit", name) for name in ("main", "main~"))


@pytest.mark.parametrize("index", ["--no-sparse-index", "--sparse-index"])
@pytest.mark.long
def test_a_sparse_checkout_takes_a_new_file_outside_it(mux, repository, worktree, index):
    (repository / "docs").mkdir()
    commit(repository, "docs/old", "1")
    tree = worktree("topic")
    commit(repository, "docs/old", "2")
    commit(repository, "docs/theirs", "")
    for folder in (tree, repository):
        git(folder, "sparse-checkout", "set", index, "src")
    (tree / "docs").mkdir()
    (tree / "docs/new").write_text("mine\n")
    assert [one.path for one in mux.client.diff("topic").files] == ["docs/new"]
    mux.client.merge("topic", message="All")
    assert files_on(repository, "main") == {"docs/old", "docs/theirs", "docs/new"}
    assert (git(repository, "status", "--porcelain"), (repository / "docs").exists()) == ("", False)


def test_a_conflict_between_folders_is_a_conflict(mux, repository, worktree):
    (repository / "d").mkdir()
    for name in "ab":
        commit(repository, f"d/{name}", name * 100)
    worktree("topic", {"d/z": ""})
    for name in "ab":
        (repository / f"new-{name}").mkdir()
        git(repository, "mv", f"d/{name}", f"new-{name}")
    git(repository, "commit", "-m", "Split")
    assert mux.client.worktrees()[0].conflicts == ("d/z",)
    with pytest.raises(MergeConflict):
        mux.client.merge("topic")


def test_the_users_settings_do_not_change_the_diff(mux, repository, worktree):
    commit(repository, "long", "1\n\n3\n4\n5\n")
    library = make_repository(mux.root / "library")
    git(repository, "submodule", "add", library, "lib")
    git(repository, "commit", "-m", "Add a library")
    tree = worktree("topic", {"long": "1\n\nthree\n4\n5\n"})
    git(tree, "submodule", "update", "--init")
    commit(tree / "lib", "newer", "")
    plain = mux.client.diff("topic").patch
    for name, value in (("ignoreSubmodules", "all"), ("context", "0"), ("noprefix", "true"), ("submodule", "log")):
        git(repository, "config", f"diff.{name}", value)
    git(repository, "config", "diff.suppressBlankEmpty", "true")
    assert mux.run("diff", "topic", env={"GIT_DIFF_OPTS": "-u0"}).stdout == plain
    assert "+Subproject commit" in plain


def test_a_merge_driver_that_keeps_the_targets_side_does_not_make_work_seem_merged(mux, repository, worktree):
    commit(repository, ".gitattributes", "*.py merge=ours\n")
    git(repository, "config", "merge.ours.driver", "true")
    tree = worktree("topic", {"src/calc.py": "mine\n"})
    commit(repository, "src/calc.py", "theirs\n")
    assert mux.client.worktrees()[0].merged is False
    for refused in (mux.client.remove_worktree, mux.client.merge):
        with pytest.raises(CcmuxError, match=r"not merged|keeps the version that main has of src/calc\.py"):
            refused("topic")
    mine = commit(tree, "a", "")
    assert f"the branch's own is in the commit {mine[:12]}" in mux.client.merge("topic").notes[0]


def test_files_and_folders_and_links_can_take_each_others_places(mux, repository, worktree):
    commit(repository, "plain", "1")
    tree = worktree("topic")
    git(tree, "rm", "-r", "src", "plain")
    (tree / "src").symlink_to("plain")
    (tree / "plain").mkdir()
    (tree / "plain/calc.py").write_text("#!/bin/sh\r\n")
    (tree / "plain/calc.py").chmod(0o755)
    git(tree, "reset", "-q")
    commit(repository, "moved", "")
    mux.client.merge("topic", message="Swap")
    assert (git(repository, "status", "--porcelain"), tip(repository)) == ("", tip(tree))
    assert (repository / "src/calc.py").stat().st_mode & 0o100


def test_new_line_endings_and_the_attributes_for_them_land_or_are_taken_back_together(mux, repository, worktree):
    commit(repository, "x.bat", "one\n")
    commit(worktree("topic", {"x.bat": "one\r\n"}), ".gitattributes", "* text=auto\n")
    refusing = hook(repository, "reference-transaction", "! grep -q refs/heads/main")
    assert "could not move main" in mux.refusal("merge", "topic")
    assert ((repository / "x.bat").read_bytes(), git(repository, "status", "--porcelain")) == (b"one\n", "")
    refusing.unlink()
    mux.client.merge("topic")
    assert (repository / "x.bat").read_bytes() == b"one\r\n"


def test_a_commit_that_a_hook_adds_is_not_merged_unseen(mux, repository, worktree):
    (worktree("topic") / "a").touch()
    hook(repository, "post-commit", "test -e extra || { touch extra; git add extra; git commit -m Extra; }")
    assert "has gained another commit" in mux.refusal("merge", "topic", "-m", "All")
    assert subjects(repository) == ["first"]


def test_a_merge_driver_may_print(mux, repository, worktree):
    commit(repository, ".gitattributes", "*.py merge=joins\n")
    git(repository, "config", "merge.joins.driver", "echo joining; cat %B >>%A")
    worktree("topic", {"src/calc.py": "mine\n"})
    commit(repository, "src/calc.py", "theirs\n")
    mux.client.merge("topic")
    assert (repository / "src/calc.py").read_text() == "theirs\nmine\n"
