"""Exactly a worktree's own work lands, on the branch that was chosen for it, whatever its base has done since."""

import json
import subprocess

import pytest

from ccmux.errors import CcmuxError, MergeConflict
from tests.support.mux import wait_for
from tests.support.repository import commit, files_on, git, subjects, tip
from tests.support.tty import PATIENCE

pytestmark = pytest.mark.slow


def shown(mux, name):
    return sorted(one.path for one in mux.client.diff(name).files)


@pytest.fixture
def develop(repository):
    git(repository, "switch", "-c", "develop")
    commit(repository, "unreleased", "")
    git(repository, "switch", "main")


@pytest.fixture
def origin(mux, repository):
    """A remote whose main is two commits ahead."""
    git(mux.root, "clone", repository, "origin")
    commit(mux.root / "origin", "theirs1", "")
    commit(mux.root / "origin", "theirs2", "")
    git(repository, "remote", "add", "-f", "origin", mux.root / "origin")
    return tip(repository, "origin/main")


@pytest.mark.parametrize("how", [("checkout", "-b"), ("branch", "-m")], ids=["new", "renamed"])
def test_work_on_a_branch_that_the_agent_has_made_lands_on_the_base(mux, repository, worktree, develop, how):
    tree = worktree("topic", {"first": ""}, base="develop")
    git(tree, *how, "feat/x")
    commit(tree, "second", "")
    git(repository, "switch", "develop")
    commit(repository, "moved", "")
    git(repository, "switch", "main")
    assert shown(mux, "topic") == ["first", "second"]
    assert mux.client.merge("topic").target == "develop"
    commit(tree, "third", "")
    assert mux.client.merge("feat/x").commits == 1
    assert files_on(repository, "develop") == {"first", "second", "third", "moved", "unreleased"}
    assert files_on(repository, "main") == set()


@pytest.mark.parametrize("own", [{}, {"mine": ""}], ids=["no commit", "a commit"])
def test_another_branch_lands_only_if_it_is_named(mux, repository, worktree, develop, own):
    tree = worktree("topic", own, name="agent")
    git(tree, "switch", "develop")
    assert "is on develop, which does not go on with the work of topic" in mux.refusal("merge", "agent")
    assert "the work of develop" in mux.run("diff", "agent").stderr
    assert files_on(repository, "main") == set()
    mux.client.merge("develop")
    assert files_on(repository, "main") == {"unreleased"}


def test_a_worktree_lands_on_the_branch_that_was_checked_out_when_it_was_made(mux, repository, worktree):
    git(repository, "branch", "existing")
    worktree("existing", {"a": ""})
    git(repository, "switch", "-c", "release")
    assert mux.client.merge("existing").target == "main"
    assert (files_on(repository, "main"), files_on(repository, "release")) == ({"a"}, set())


@pytest.mark.parametrize("squash", [False, True])
def test_the_commits_of_the_upstream_keep_their_hashes(mux, repository, worktree, origin, squash):
    worktree("topic", {"a": ""}, base="origin/main")
    merged = mux.client.merge("topic", squash=squash)
    assert (tip(repository, "main~"), subjects(repository)[0]) == (origin, "Write 'a'")
    assert "main has also gained 2 commits of origin/main" in merged.notes[0]


def test_a_target_that_has_diverged_from_the_upstream_must_be_pulled_first(mux, repository, worktree, origin):
    worktree("topic", {"a": ""}, base="origin/main")
    before = commit(repository, "local", "")
    assert "main lacks 2 commits of origin/main" in mux.refusal("merge", "topic")
    assert tip(repository) == before
    git(repository, "rebase", "origin/main")
    assert mux.client.merge("topic").commits == 1


@pytest.mark.parametrize("then", ["nothing", "parent removed", "main merged in"])
def test_the_child_of_a_squashed_parent_lands_its_own_commit(mux, repository, worktree, then):
    commit(worktree("parent", {"shared": "one\n"}), "shared", "two\n")
    child = worktree("child", {"own": ""}, base="parent")
    mux.client.merge("parent", squash=True)
    if then == "parent removed":
        removed = mux.client.remove_worktree("parent")
        assert removed.branch_kept and "the worktree of child is to land on it" in removed.notes[-1]
    elif then == "main merged in":
        git(child, "merge", "--no-edit", "main")
    commit(repository, "shared", "three\n")
    assert shown(mux, "child") == ["own"]
    assert mux.client.merge("child", into="main").commits == 1
    assert (files_on(repository, "main"), (repository / "shared").read_text()) == ({"shared", "own"}, "three\n")


def test_into_a_branch_that_is_behind_lands_only_what_diff_showed(mux, repository, worktree):
    git(repository, "branch", "release")
    commit(repository, "unreleased", "")
    worktree("fix", {"a": ""})
    assert mux.client.merge("fix", into="release").commits == 1
    assert files_on(repository, "release") == {"a"}
    assert mux.client.merge("fix").commits == 1
    assert files_on(repository, "main") == {"a", "unreleased"}


def test_work_that_has_landed_on_its_base_can_still_land_on_a_release(mux, repository, worktree):
    git(repository, "branch", "release")
    commit(repository, "unreleased", "")
    worktree("fix", {"a": ""})
    mux.client.merge("fix")
    assert not mux.client.merge("fix", into="release").already
    assert files_on(repository, "release") == {"a"}


def test_commits_that_the_base_has_dropped_do_not_come_back(mux, repository, worktree):
    commit(repository, "secret", "")
    worktree("topic", {"a": ""})
    git(repository, "reset", "--hard", "HEAD~")
    assert shown(mux, "topic") == ["a"]
    mux.client.merge("topic")
    assert files_on(repository, "main") == {"a"}


def test_a_rebase_by_hand_moves_the_start_unless_it_is_onto_the_branchs_own_commit(mux, repository, worktree, develop):
    tree = worktree("topic", {"a": "", "b": ""})
    git(tree, "rebase", "develop")
    git(tree, "rebase", "--force-rebase", "HEAD~")
    assert shown(mux, "topic") == ["a", "b"]
    mux.client.merge("topic")
    assert files_on(repository, "main") == {"a", "b"}


def test_after_a_merge_diff_shows_what_landed_until_the_target_loses_it(mux, repository, worktree):
    tree, first = worktree("topic", {"a": "1\n"}), tip(repository)
    commit(tree, "a", "2\n")
    mux.client.merge("topic")
    landed = mux.json("diff", "topic")
    assert (landed["landed"], [one["path"] for one in landed["files"]]) == (True, ["a"])

    git(repository, "reset", "--hard", first)
    assert not mux.json("diff", "topic")["landed"]
    assert mux.client.merge("topic").commits == 2

    git(repository, "reset", "--soft", first)  # the target is rewritten, and keeps the work
    git(repository, "commit", "-m", "Both at once")
    commit(tree, "b", "")
    assert shown(mux, "topic") == ["b"]
    assert mux.client.merge("topic").commits == 1


def test_a_commit_that_is_taken_back_later_does_not_take_the_targets_file_with_it(mux, repository, worktree):
    tree = worktree("topic", {"a": "", "same": "x\n"})
    git(tree, "rm", "same")
    git(tree, "commit", "-m", "Take it back")
    commit(repository, "same", "x\n")
    assert "have become one commit" in mux.client.merge("topic").notes[0]
    assert files_on(repository, "main") == {"same", "a"}


def test_a_rebased_commit_keeps_its_author_date_and_message(mux, repository, worktree):
    tree = worktree("topic")
    (tree / "a").touch()
    git(tree, "add", "a")
    git(tree, "commit", "--author=É <e@example.com>", "--date=1000000000 +0530", "-m", "# Title\n\n  body")
    git(tree, "commit", "--allow-empty", "-m", "Empty")
    described = ("log", "-2", "--format=%an %ae %aI %B")
    before = git(tree, *described)
    commit(repository, "moved", "")
    mux.client.merge("topic")
    assert git(repository, *described) == before


def test_the_prompt_for_a_conflict_names_the_commit_to_rebase_from(mux, repository, worktree, develop):
    tree = worktree("topic", {"src/calc.py": "mine\n"}, base="develop")
    commit(repository, "src/calc.py", "theirs\n")
    with pytest.raises(MergeConflict) as caught:
        mux.client.merge("topic", into="main")
    assert f"`git rebase --onto main {tip(tree, 'develop')[:12]}`" in caught.value.detail


def test_diff_as_json_gives_each_file_its_own_patch_and_merge_takes_only_that_tree(mux, repository, worktree):
    commit(repository, "link", "plain\n")
    tree, before = worktree("topic"), tip(repository)
    git(tree, "mv", "src/calc.py", "src/moved.py")
    (tree / "link").unlink()
    (tree / "link").symlink_to("elsewhere")
    (tree / "binary").write_bytes(b"\0\1")
    (tree / "z é\n").write_text("diff --git a/x b/x\r\nlast")
    objects, found = git(repository, "count-objects"), mux.json("diff", "topic")
    assert git(repository, "count-objects") == objects
    assert [(one["path"], one["old_path"], one["added"]) for one in found["files"]] == [
        ("binary", None, None),
        ("link", None, 1),
        ("src/moved.py", "src/calc.py", 0),
        ("z é\n", None, 2),
    ]
    marks = ("Binary files", "+elsewhere", "rename to src/moved.py", "+last")
    assert [[mark for mark in marks if mark in one["patch"]] for one in found["files"]] == [[mark] for mark in marks]
    assert "".join(one["patch"] for one in found["files"]) == mux.client.diff("topic").patch

    (tree / "late").touch()
    assert "has changed, so nothing was merged" in mux.refusal("merge", "topic", "-m", "All", "--tree", found["tree"])
    assert (tip(repository), tip(tree)) == (before, before)
    (tree / "late").unlink()
    mux.run("merge", "topic", "-m", "All", "--tree", found["tree"])
    assert tip(repository, "main^{tree}") == found["tree"]


def test_a_trusted_check_that_has_gone_needs_trust_again(mux, repository, worktree):
    commit(repository, ".ccmux.yaml", json.dumps({"check": "false"}))
    mux.client.trust()
    worktree("topic", {"a": ""})
    git(repository, "rm", ".ccmux.yaml")
    git(repository, "commit", "-m", "No check")
    with pytest.raises(CcmuxError, match=r"no longer has the check that you trusted.*ccmux trust"):
        mux.client.merge("topic")
    worktree("other")  # it never had a set-up
    assert "nothing checks a merge" in mux.run("trust").stdout
    assert mux.client.merge("topic").check is None


def test_two_merges_into_each_others_branches_do_not_wait_for_ever(mux, repository, worktree):
    trees = {name: worktree(name, {name: ""}) for name in "ab"}
    both = f"touch {mux.root}/$CCMUX_PORT.in; while [ $(ls {mux.root}/*.in | wc -l) != 2 ]; do sleep 0.02; done"
    merges = [mux.background("merge", "a", "--into", "b", "--check", both, stderr=subprocess.PIPE)]
    wait_for(lambda: list(mux.root.glob("*.in")), "the first check")
    commit(trees["b"], "later", "")  # the first merge has rebased `a`, which so has all the earlier work of `b`
    merges += [mux.background("merge", "b", "--into", "a", "--check", both, stderr=subprocess.PIPE)]
    codes = sorted(one.wait(PATIENCE) for one in merges)
    refusals = b"".join(one.stderr.read() for one in merges)
    assert codes == [0, 0] or (codes == [0, 1] and b"is being merged into this branch" in refusals), refusals


@pytest.mark.parametrize("how", ["rebased and pulled", "amended and pulled", "a colleague's", "a helper branch"])
def test_a_rebase_onto_the_branchs_own_work_gives_none_of_it_away(mux, repository, worktree, how):
    git(mux.root, "clone", "--bare", repository, "origin.git")
    git(repository, "remote", "add", "origin", mux.root / "origin.git")
    tree = worktree("topic")
    if how == "a colleague's":
        git(tree, "push", "-u", "origin", "topic")
        git(mux.root, "clone", "-b", "topic", "origin.git", "colleague")
        commit(mux.root / "colleague", "a", "")
        git(mux.root / "colleague", "push")
        commit(tree, "b", "")
    elif how == "a helper branch":
        git(tree, "switch", "-c", "helper")
        commit(tree, "a", "")
        git(tree, "switch", "topic")
    else:
        commit(tree, "a", "")
        git(tree, "push", "-u", "origin", "topic")
        commit(repository, "src/calc.py", "moved\n")
        git(tree, *(("rebase", "main") if how.startswith("rebased") else ("commit", "--amend", "-m", "Again")))
    git(tree, *(("rebase", "helper") if how == "a helper branch" else ("pull", "--rebase")))
    (tree / "b").touch()
    mux.client.merge("topic", message="More")
    assert files_on(repository, "main") == {"a", "b"}


def test_work_that_only_the_upstream_has_is_not_merged_yet(mux, repository, worktree):
    git(mux.root, "clone", "--bare", repository, "origin.git")
    git(repository, "remote", "add", "origin", mux.root / "origin.git")
    git(repository, "push", "-u", "origin", "main")
    tree = worktree("topic", {"a": ""})
    git(tree, "push", "origin", "HEAD:main")
    assert (shown(mux, "topic"), mux.client.merge("topic").commit) == (["a"], tip(repository, "origin/main"))


@pytest.mark.parametrize("own", [{}, {"first": ""}], ids=["fast-forward", "merge commit"])
def test_commits_that_came_from_the_base_do_not_come_back_once_it_has_dropped_them(mux, repository, worktree, own):
    tree = worktree("topic", own)
    commit(repository, "secret", "")
    git(tree, "merge", "--no-edit", "main")
    commit(tree, "a", "")
    git(repository, "reset", "--hard", "HEAD~")
    mux.client.merge("topic")
    assert files_on(repository, "main") == {"a", *own}


def test_an_amendment_of_the_bases_commit_lands_as_what_it_changes(mux, repository, worktree):
    before = commit(repository, "junk", "")
    tree = worktree("topic")
    git(tree, "mv", "junk", "a")
    git(tree, "commit", "--amend", "--no-edit")
    mux.client.merge("topic")
    assert (files_on(repository, "main"), tip(repository, "main~")) == ({"a"}, before)


def test_a_branch_may_be_renamed_after_ccmux_has_rebased_it(mux, repository, worktree):
    tree = worktree("topic", {"a": "", "b": ""})
    commit(repository, "moved", "")
    mux.run("merge", "topic", "--check", "false", code=6)
    git(tree, "branch", "-m", "renamed")
    assert mux.client.merge("topic").commits == 2
