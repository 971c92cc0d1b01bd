import json
import shutil
import signal
import subprocess

import pytest

from ccmux.errors import AgentBusy, CcmuxError, CheckFailed, MergeConflict, NotTrusted
from ccmux.events import MergeChanged
from tests.support.fake_agent import Fake
from tests.support.mux import is_running, wait_for
from tests.support.repository import commit, gate, git, hook, make_repository, tip


def trusted(mux, repository, text):
    commit(repository, ".ccmux.yaml", text)
    mux.client.trust(repository)


def assert_at_rest(repository, *trees):
    for folder in (repository, *trees):
        assert git(folder, "status", "--porcelain") == ""
        assert "On branch" in git(folder, "status")
    assert len(git(repository, "worktree", "list").splitlines()) == 1 + len(trees)


def merge_states(mux):
    events = mux.client.events(since=0, follow=False)
    return [(event.branch, event.state) for event in events if isinstance(event, MergeChanged)]


def test_a_merge_rebases_checks_the_tree_that_lands_and_fast_forwards(mux, repository, worktree):
    trusted(mux, repository, f"check: git rev-parse HEAD >>{mux.root}/checked; test -e mine -a -e theirs\n")
    tree = worktree("feat/x", {"mine": "1", ".ccmux.yaml": "check: 'true'\n"})
    before = commit(repository, "theirs", "2")
    assert "merged feat/x into main: 2 commits" in mux.run("merge", "feat-x").stdout
    assert (mux.root / "checked").read_text().split() == [tip(repository)] == [tip(tree)]
    assert tip(repository, "HEAD~2") == before
    assert_at_rest(repository, tree)
    assert merge_states(mux) == [("feat/x", "queued"), ("feat/x", "checking"), ("feat/x", "merged")]
    assert mux.client.merge("feat/x", no_check=True).already


@pytest.mark.slow
def test_a_conflict_touches_nothing_and_gives_the_prompt_that_resolves_it(mux, repository, worktree):
    tree = worktree("topic", {"src/calc.py": "mine\n"})
    mine, theirs = tip(tree), commit(repository, "src/calc.py", "theirs\n")
    with pytest.raises(MergeConflict, match=r"src/calc\.py") as caught:
        mux.client.merge("topic")
    assert caught.value.detail.startswith("Rebase this branch on main and resolve the conflicts in src/calc.py")
    mux.new("cat", worktree="topic", name="agent")
    assert "ccmux send agent 'Rebase this branch on main" in mux.refusal("merge", "topic")
    assert (tip(tree), tip(repository)) == (mine, theirs)
    assert_at_rest(repository, tree)

    # The agent resolves it by a merge, which holds a change of its own, and the target moves on again.
    git(tree, "merge", "-s", "ours", "--no-commit", "main")
    commit(tree, "src/calc.py", "both\n")
    commit(repository, "later", "")
    mux.client.merge("agent")
    assert (repository / "src/calc.py").read_text() == "both\n"


def test_a_failed_check_exits_with_6_shows_its_output_and_merges_nothing(mux, repository, worktree):
    tree, before = worktree("topic", {"a": "1"}), commit(repository, ".ccmux.yaml", "check: echo 2 failed; exit 3\n")
    with pytest.raises(NotTrusted, match="ccmux trust"):
        mux.client.merge("topic")
    mux.client.trust()
    assert mux.run("merge", "topic", code=6).stderr.startswith("2 failed\nccmux: the check")
    with pytest.raises(CheckFailed) as caught:
        mux.client.merge("topic", check="echo port $CCMUX_PORT; false; true")
    assert caught.value.detail == f"port {mux.client.worktrees()[0].port}\n"
    with pytest.raises(CcmuxError, match="a changed during the check"):
        mux.client.merge("topic", check="echo fixed >a")
    assert tip(repository) == before
    git(tree, "checkout", "a")
    assert mux.client.merge("topic", no_check=True).check is None


@pytest.mark.slow
def test_uncommitted_work_needs_a_message_and_a_squash_is_one_commit(mux, repository, worktree):
    tree, before = worktree("topic", {"a": "1", "b": "2"}), tip(repository)
    (tree / "c").write_text("3")
    with pytest.raises(CcmuxError, match=r"1 uncommitted file \(c\).*-m"):
        mux.client.merge("topic")
    refusing = hook(repository, "pre-commit", "echo too untidy >&2; exit 1")
    with pytest.raises(CcmuxError, match="too untidy"):
        mux.client.merge("topic", message="Add c")
    assert git(tree, "status", "--porcelain") == "?? c\n"
    refusing.unlink()
    hook(repository, "commit-msg", 'echo "Seen: yes" >>"$1"')
    assert mux.client.merge("topic", message="-x `All` three", squash=True).commits == 1
    assert git(repository, "log", "--format=%B", f"{before}..").split() == ["-x", "`All`", "three", "Seen:", "yes"]
    assert (repository / "c").exists()
    assert_at_rest(repository, tree)
    commit(tree, "a", "more")
    assert mux.client.merge("topic").commits == 1


@pytest.mark.slow
def test_the_targets_own_uncommitted_and_ignored_files_are_never_overwritten(mux, repository, worktree):
    worktree("topic", {"src/calc.py": "mine\n", "local": "theirs"})
    before = tip(repository)
    (repository / "src/calc.py").write_text("unsaved\n")
    with pytest.raises(CcmuxError, match=r"uncommitted changes to src/calc\.py"):
        mux.client.merge("topic")
    git(repository, "checkout", "src")
    (repository / ".git/info/exclude").write_text("local\n")
    (repository / "local").write_text("secret")
    with pytest.raises(CcmuxError, match="local"):
        mux.client.merge("topic")
    assert (repository / "local").read_text() == "secret"
    (repository / "local").rename(repository / "draft")

    refusing = hook(repository, "reference-transaction", "! grep -q refs/heads/main")
    with pytest.raises(CcmuxError, match="could not move main"):
        mux.client.merge("topic")
    assert (tip(repository), git(repository, "status", "--porcelain")) == (before, "?? draft\n")
    refusing.unlink()
    mux.client.merge("topic")
    assert git(repository, "status", "--porcelain") == "?? draft\n"
    assert (repository / "src/calc.py").read_text() == "mine\n"


@pytest.mark.slow
def test_a_branch_lands_on_its_base_though_that_is_not_checked_out_and_git_has_no_identity(mux, repository, worktree):
    git(repository, "switch", "-c", "release")
    commit(repository, "released", "")
    git(repository, "switch", "main")
    tree, main = worktree("fix", {"a": "1"}, base="release"), tip(repository)
    git(repository, "switch", "release")
    commit(repository, "later", "")
    git(repository, "switch", "main")
    (mux.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    (tree / "b").touch()
    with pytest.raises(CcmuxError, match=r"set user\.name"):
        mux.client.merge("fix", message="More")
    (tree / "b").unlink()
    assert mux.client.merge("fix").target == "release"
    assert git(repository, "ls-tree", "--name-only", "release").split() == ["a", "later", "released", "src"]
    assert tip(repository) == main

    git(repository, "branch", "-D", "release")
    with pytest.raises(CcmuxError, match=r"no other local branch release.*--into"):
        mux.client.merge("fix")
    assert mux.client.merge("fix", into="main").commit == tip(repository) != main


@pytest.mark.slow
def test_merges_queue_up_and_the_check_runs_again_if_the_target_moves(mux, repository, worktree):
    waits, reached, opened = gate(mux.root)
    trusted(mux, repository, json.dumps({"check": f"echo $(ls) >>{mux.root}/seen; {waits}"}))
    trees = [worktree(name, {name: ""}) for name in ("a", "b")]
    first = mux.background("merge", "a")
    wait_for(reached.exists)
    second = mux.background("merge", "b")
    wait_for(lambda: ("b", "queued") in merge_states(mux))
    assert "is being merged" in mux.refusal("worktree", "remove", "a", "--force")
    commit(repository, "moved", "")
    opened.touch()
    assert (first.wait(), second.wait()) == (0, 0)
    assert (mux.root / "seen").read_text().splitlines() == ["a src", "a moved src", "a b moved src"]
    assert_at_rest(repository, *trees)


@pytest.mark.slow
@pytest.mark.parametrize("during", ["post-rewrite", "check", "post-merge"])
def test_a_merge_that_the_server_dies_in_is_finished_once_by_the_next(mux, repository, worktree, during):
    waits, reached, opened = gate(mux.root)
    tree, before = worktree("topic", {"a": "1"}), commit(repository, "b", "2")
    mux.new("cat")
    if during != "check":
        hook(repository, during, waits)
    merging = mux.background("merge", "topic", "--squash", "--check", waits if during == "check" else "true")
    first = int(wait_for(lambda: reached.exists() and reached.read_text()))
    mux.crash_server()
    if during == "check":
        wait_for(lambda: not is_running(first), "the first check's end")
    assert "On branch topic" in git(tree, "status")
    opened.touch()
    assert merging.wait() == 0
    assert b"merged topic into main: 1 commit" in merging.stdout.read()
    assert tip(repository, "HEAD~") == before
    assert_at_rest(repository, tree)


@pytest.mark.slow
@pytest.mark.parametrize("reboot", [False, True], ids=["crash", "reboot"])
def test_a_merge_outlasts_its_client_and_its_server_but_not_a_reboot(mux, repository, worktree, reboot):
    waits, reached, opened = gate(mux.root)
    tree, before = worktree("topic", {"b": "1"}), tip(repository)
    merging = mux.background("merge", "topic", "--check", f"test $SECRET; {waits}", env=mux.env | {"SECRET": "1"})
    wait_for(reached.exists)
    merging.kill()
    (mux.crash_everything if reboot else mux.crash_server)()
    mux.run("server", "start")
    opened.touch()
    wait_for(lambda: merge_states(mux)[-1] == ("topic", "failed" if reboot else "merged"))
    assert tip(repository) == (before if reboot else tip(tree))


def test_ctrl_c_stops_a_merge_and_its_check(mux, repository, worktree):
    waits, reached, _ = gate(mux.root)
    worktree("topic", {"b": "1"})
    before, merging = tip(repository), mux.background("merge", "topic", "--check", waits)
    check = int(wait_for(lambda: reached.exists() and reached.read_text()))
    merging.send_signal(signal.SIGINT)
    assert merging.wait() != 0
    assert (merge_states(mux)[-1], is_running(check), tip(repository)) == (("topic", "failed"), False, before)


@pytest.mark.slow
def test_nothing_is_merged_while_the_agent_works_or_its_rebase_is_open(mux, repository, worktree):
    tree = worktree("topic", {"a": "1"})
    before = tip(repository)
    (repository / ".git/info/exclude").write_text("a.*\n")
    Fake.start(mux, worktree="topic")
    mux.wait("a", "idle")
    waits, reached, opened = gate(mux.root)
    merging = mux.background("merge", "topic", "--check", waits, stderr=subprocess.PIPE)
    wait_for(reached.exists)
    assert "nothing was typed" in mux.refusal("send", "a", "hold on", "--timeout", "1", code=124)
    mux.client.keys("a", "hold on", "Enter")
    wait_for(lambda: mux.info("a").state.busy)
    opened.touch()
    assert b"session a is still working" in merging.stderr.read()
    with pytest.raises(AgentBusy, match="session a is still working"):
        mux.client.merge("topic")
    assert tip(repository) == before
    mux.client.kill("a")
    git(tree, "-c", "sequence.editor=echo break >>", "rebase", "-i", "main")
    with pytest.raises(CcmuxError, match="in the middle of a rebase"):
        mux.client.merge("topic")


@pytest.mark.slow
def test_a_commit_that_only_resembles_one_of_the_targets_is_not_dropped(mux, repository, worktree):
    commit(repository, "a.py", "")
    worktree("again", {"b": "wanted\n"})
    indented = worktree("indented", {"a.py": "  x\n"})
    mine = tip(indented)
    commit(repository, "a.py", "x\n")
    git(repository, "cherry-pick", "again")
    git(repository, "revert", "--no-edit", "HEAD")
    with pytest.raises(MergeConflict, match=r"a\.py"):
        mux.client.merge("indented")
    assert tip(indented) == mine
    assert mux.client.merge("again").commits == 1
    assert (repository / "b").read_text() == "wanted\n"


@pytest.mark.slow
@pytest.mark.long
def test_a_submodule_that_the_target_has_moved_follows_before_the_check(mux, repository, worktree):
    library, local = make_repository(mux.root / "library"), ("-c", "protocol.file.allow=always")
    git(repository, *local, "submodule", "add", library, "lib")
    git(repository, "commit", "-m", "Add a library")
    tree = worktree("topic", {"a": "1"})
    git(tree, *local, "submodule", "update", "--init")
    mine, newer = tip(tree), commit(library, "newer", "")
    git(repository, *local, "submodule", "update", "--remote")
    git(repository, "commit", "-am", "Update it")

    shutil.move(library, mux.root / "away")
    with pytest.raises(CcmuxError, match=r"submodules .* nothing was changed"):
        mux.client.merge("topic")
    assert (tip(tree), git(tree, "status", "--porcelain")) == (mine, "")
    shutil.move(mux.root / "away", library)
    mux.client.merge("topic", check="test -e lib/newer")
    assert tip(repository, "HEAD:lib") == newer
    assert_at_rest(repository, tree)


def test_a_message_never_commits_an_unresolved_conflict(mux, repository, worktree):
    tree, before = worktree("topic"), tip(repository)
    (tree / "src/calc.py").write_text("stashed\n")
    git(tree, "stash")
    commit(tree, "src/calc.py", "committed\n")
    with pytest.raises(subprocess.CalledProcessError):
        git(tree, "stash", "pop")
    with pytest.raises(CcmuxError, match=r"unresolved conflicts in src/calc\.py"):
        mux.client.merge("topic", message="All")
    assert tip(repository) == before
