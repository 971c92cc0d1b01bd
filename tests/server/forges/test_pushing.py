"""`pr` and `sync`: what is pushed, what is kept, and that a worktree has one pull request whatever fails."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from ccmux.errors import CcmuxError, CheckFailed, MergeConflict
from tests.support import needs
from tests.support.mux import wait_for
from tests.support.repository import commit, git, hook, subjects, tip
from tests.support.team import team_of

pytestmark = pytest.mark.slow


@pytest.fixture
def team(mux):
    with team_of(mux) as team:
        yield team


def test_only_checked_own_work_is_pushed_and_its_pull_request_is_followed_until_it_is_merged(mux, team):
    (team.main / ".github").mkdir()
    (team.main / ".github/PULL_REQUEST_TEMPLATE.md").write_bytes(b"\xef\xbb\xbf## Why\r\n\r\n- [ ] Tested\r\n")
    git(team.main, "add", ".github")
    commit(team.main, "public", "1")
    git(team.main, "push")
    commit(team.main, "private", "not pushed")
    (team.main / ".ccmux.yaml").write_text("check: test ! -e broken\n")
    mux.client.trust()
    folder = team.worktree()
    with pytest.raises(CcmuxError, match="has all the work"):
        mux.client.pr("fix")
    for name in ("a", "broken"):
        (folder / name).write_text("1")
    with pytest.raises(CheckFailed, match="nothing was pushed"):
        mux.client.pr("fix", message="--Add $(a)\n\nIt was missing.")
    assert list(team.forge.branches()) == ["main"]
    git(folder, "rm", "broken")
    git(folder, "commit", "--amend", "--no-edit")

    pushed = mux.client.pr("fix", draft=True)
    (pull,) = team.forge.pulls()
    assert (pull.title, pull.body, pull.draft) == ("--Add $(a)", "It was missing.\n\n## Why\n\n- [ ] Tested", True)
    assert pushed.opened and "private" not in team.files() and "a" in team.files()
    assert mux.client.pr("fix").already and len(team.forge.pulls()) == 1
    team.forge.set_status(pushed.commit, "tests", "failed")
    team.forge.review(pull.number, "changes_requested", "No.")
    wait_for(lambda: (shown := mux.info("fix").pull_request).checks == "failed" and shown.review == "changes_requested")
    team.forge.unreachable = True
    wait_for(lambda: mux.info("fix").pull_request.stale)
    mux.crash_server()
    team.forge.unreachable = False
    team.forge.merge(pull.number, delete_branch=True)
    wait_for(lambda: mux.info("fix").pull_request.state == "merged")
    assert (diff := mux.client.diff("fix")).landed and [one.path for one in diff.files] == ["a"]

    commit(folder, "b", "more")
    assert mux.client.pr("fix").opened
    assert subjects(team.forge.bare(), "main..fix") == ["Write 'b'"]
    team.forge.merge(team.forge.pulls()[-1].number)
    wait_for(lambda: mux.info("fix").pull_request.state == "merged")
    assert [one.removed for one in mux.client.prune_worktrees(kill=True)] == [True]


def test_what_someone_else_has_pushed_is_kept(mux, team):
    theirs = team.colleague_pushes("taken", "other")
    commit(team.worktree("taken", base="main"), "mine", "1")
    with pytest.raises(CcmuxError, match="has other work"):
        mux.client.pr("taken")
    assert team.forge.branches()["taken"] == theirs

    commit(folder := team.worktree(), "a", "1")
    mux.client.pr("fix")
    git(folder, "commit", "--amend", "-m", "Reworded")
    assert mux.client.pr("fix").commit == team.forge.branches()["fix"] == tip(folder)

    # This one arrives between the fetch and the push.
    theirs = team.colleague_pushes("side", "late")
    git(team.forge.bare(), "update-ref", "refs/heads/side", theirs := _on_top(team, theirs))
    late = f"git -C {team.forge.bare()} update-ref refs/heads/fix {theirs} {tip(folder)} || true"
    hook(team.main, "pre-push", late)
    commit(folder, "b", "2")
    mux.client.pr("fix")
    assert team.has(theirs) and team.files() == {"a", "b", "late"}

    git(folder, "reset", "--hard", "main")
    commit(folder, "c", "3")
    mux.client.pr("fix")
    assert team.has(theirs) and "c" in team.files()
    theirs = team.colleague_pushes("fix", "c")
    commit(folder, "c", "mine")
    with pytest.raises(MergeConflict, match="nothing was pushed"):
        mux.client.pr("fix")
    assert team.forge.branches()["fix"] == theirs and len(team.forge.pulls()) == 1


def _on_top(team, commit):
    """The same change as a commit on the remote's `fix`."""
    tree = git(team.forge.bare(), "merge-tree", "--write-tree", "fix", commit).strip()
    return git(team.forge.bare(), "commit-tree", tree, "-p", "fix", "-m", "Late").strip()


def test_no_fault_opens_a_second_pull_request(mux, team):
    forge = team.forge
    commit(team.worktree(), "a", "1")
    for fault, value, problem in (
        ("unreachable", True, "forge_unreachable"),
        ("login_expired", True, "forge_login"),
        ("lose_answer", True, "forge_unreachable"),
    ):
        setattr(forge, fault, value)
        with pytest.raises(CcmuxError) as refused:
            mux.client.pr("fix")
        assert refused.value.problem == problem
        setattr(forge, fault, False)
    forge.close(1)
    with pytest.raises(CcmuxError, match="closed meanwhile"):
        mux.client.pr("fix")
    assert len(forge.pulls()) == 1

    def kill_once(*_):
        forge.on_request = forge.on_opened = None
        os.kill(pid, signal.SIGKILL)

    for branch in ("before", "after"):
        commit(team.worktree(branch), branch, "1")
        pid = mux.health().pid
        if branch == "after":
            forge.on_opened = kill_once
        else:

            def kill_unheard(request, pid=pid):
                if forge.unreachable or "before" in forge.branches():
                    forge.on_request, forge.unreachable = lambda _: setattr(forge, "unreachable", False), True
                    os.kill(pid, signal.SIGKILL)

            forge.on_request = kill_unheard
        with ThreadPoolExecutor() as pool:
            number = pool.submit(mux.client.pr, branch).result(60).pull_request.number
        assert mux.health().pid != pid
        assert [one.number for one in forge.pulls() if one.branch == branch] == [number]


def test_a_sync_brings_the_base_in_keeps_uncommitted_files_and_rewrites_nothing_that_is_pushed(mux, team):
    commit(folder := team.worktree(), "a", "1")
    (folder / "a").write_text("uncommitted")
    before, theirs = tip(team.main), team.colleague_pushes("main", "new")
    assert not mux.client.sync("fix").already and mux.client.sync("fix").already
    assert (tip(folder, "HEAD^"), tip(team.main), (folder / "a").read_text()) == (theirs, before, "uncommitted")
    assert [one.path for one in mux.client.diff("fix").files] == ["a"] and list(team.forge.branches()) == ["main"]
    pushed, theirs = mux.client.pr("fix", message="More").commit, team.colleague_pushes("main", "newer")
    mux.client.sync("fix")
    assert git(folder, "log", "-1", "--format=%P").split() == [pushed, theirs]
    assert [one.path for one in mux.client.diff("fix").files] == ["a"]
    head = tip(folder)
    team.colleague_pushes("main", "a")
    with pytest.raises(MergeConflict, match="nothing was synced") as conflict:
        mux.client.sync("fix")
    assert conflict.value.detail.startswith("Merge origin/main") and tip(folder) == head


@pytest.mark.long
def test_a_fork_proposes_to_the_original_and_a_stack_follows_its_parent(mux, team):
    forge = team.forge
    commit(team.worktree("one"), "a", "1")
    commit(team.worktree("two", base="one"), "b", "2")
    with pytest.raises(CcmuxError, match="has no branch one"):
        mux.client.pr("two")
    assert [mux.client.pr(name).base for name in ("one", "two")] == ["main", "one"]
    forge.merge(1)
    assert mux.client.pr("two").base == forge.pulls()[1].base == "main"
    assert subjects(forge.bare(), "main..two") == ["Write 'b'"]
    assert [(one.base, one.ahead, one.behind) for one in mux.client.worktrees() if one.branch == "two"] == [
        ("main", 1, 0)
    ]

    git(team.main, "remote", "rename", "origin", "upstream")
    fork = forge.fork(team.main, "origin")
    commit(team.worktree("three"), "c", "3")
    mux.client.pr("three")
    assert (forge.pulls()[2].source, forge.pulls()[2].base, "three" in forge.branches()) == (fork.path, "main", False)


def test_the_pre_push_hook_runs_in_the_sandbox_with_no_credential_and_the_push_runs_no_file_of_the_checkout(mux, team):
    needs.program("bwrap")
    outside, url = mux.root / "outside", team.forge.url(team.forge.project)
    with_login = url.replace("://", "://me:secret@")
    git(team.main, "config", "--global", "--add", f"url.{team.forge.bare()}.insteadOf", with_login)
    git(team.main, "remote", "set-url", "origin", with_login)
    git(team.main, "config", "core.hooksPath", "hooks")
    folder = team.worktree(sandbox=True)
    scripts = {
        "hooks/pre-push": f"(touch {outside}; env; echo $@; git config -l; gh auth token; cat) >seen 2>&1; test -e go",
        "hooks/reference-transaction": f"touch {outside}; true",
        "bin/gh": f"touch {outside}",
    }
    for name, body in scripts.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / ".gitignore").write_text("seen\ngo\n")
    env = {"PATH": f"{folder}/bin:{mux.env['PATH']}", "GITLAB_TOKEN": "secret"}
    assert "pre-push hook refused" in mux.run("pr", "fix", "-m", "Add hooks", env=env, code=1).stderr
    seen = (folder / "seen").read_text()
    assert "CCMUX_SANDBOX=1" in seen and "refs/heads/fix" in seen and "secret" not in seen
    (folder / "go").touch()
    mux.run("pr", "fix", env=env)
    assert "hooks/pre-push" in team.files() and not outside.exists()


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 10))])
def test_any_order_of_pushes_rewrites_syncs_and_crashes_loses_no_commit_and_no_file(mux, team, seed):
    chance, folder, theirs, own = random.Random(seed), team.worktree(), [], {"first"}
    commit(folder, "first", "1")
    mux.client.pr("fix")
    for number in range(4):
        for deed in chance.sample(["commit", "amend", "rebase", "colleague", "base", "sync", "crash"], 3):
            match deed:
                case "commit":
                    own.add(name := f"own-{number}")
                    commit(folder, name, "1")
                case "amend":
                    git(folder, "commit", "--amend", "-m", f"Amended {number}")
                case "rebase":
                    git(folder, "rebase", "--force-rebase", "origin/main")
                case "colleague":
                    own.add(name := f"theirs-{number}")
                    theirs.append(team.colleague_pushes("fix", name))
                case "base":
                    team.colleague_pushes("main", f"base-{number}")
                case "sync":
                    mux.client.sync("fix")
                case "crash":
                    mux.crash_server()
        pushed = mux.client.pr("fix")
        assert pushed.commit == team.forge.branches()["fix"] == tip(folder) and all(map(team.has, theirs))
        assert set(git(team.forge.bare(), "diff", "--name-only", "main...fix").split()) == own
        assert {one.path for one in mux.client.diff("fix").files} == own and len(team.forge.pulls()) == 1
