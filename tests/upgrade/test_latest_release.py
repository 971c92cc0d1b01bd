"""Work that the latest release began is finished by the working tree, whichever way its server takes over.

The tests share one user for each way. Each reads what was noted before and after, or changes a part of its own.
"""

import json
from functools import partial
from pathlib import Path

import pytest

from tests.support.mux import is_running, wait_for
from tests.upgrade.latest_user import LatestUser, together
from tests.upgrade.user import like, user_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

SESSION_FIELDS = ("uid", "command", "cwd", "project", "branch", "worktree", "session_id")
WORKTREE_FIELDS = ("path", "repository", "session", "port", "base", "dirty", "missing")

# For each task that is unfinished at the upgrade: its check, and the branch that it is to land on.
UNFINISHED = {
    "turning": ("own", "main"),
    "checking": ("own", None),
    "merging": ("repository", "main"),
    "after": ("repository", "main"),
    "unborn": ("repository", "stable"),
    "to-turning": ("repository", None),
    "to-checking": ("repository", "main"),
    "to-queued": ("own", None),
}


def only(fields, rows):
    return {name: {field: row[field] for field in fields} for name, row in rows.items()}


def restart(user, working_tree):
    user.before = user.look()
    user.installed.replace_with(working_tree)
    user.installed.run("server", "restart")


def reboot(user, working_tree):
    user.before = user.look()

    def is_stored():
        records = Path(user.mux.env["CCMUX_HOME"]).glob("**/sessions/*.json")
        infos = [json.loads(path.read_text())["info"] for path in records]
        return only(SESSION_FIELDS, {one["name"]: one for one in infos}) == only(
            SESSION_FIELDS, user.before["sessions"]
        )

    wait_for(is_stored, "the records to be written")
    user.kill_everything()
    user.installed.replace_with(working_tree)


def crash(user, working_tree):
    """The old server first runs on the new files. It starts a session, and takes two tasks from queued to merged."""
    user.installed.replace_with(working_tree)
    user.allow_tasks(5)
    user.new("later", "--worktree", "later", *user.agent("later"), cwd=user.project)
    assert "got 5: hello" in user.installed.run("send", "later", "hello", "--wait")
    user.add_task("late", "--merge", "--base", "stable")
    user.wait_for_tasks("late", "unborn")
    assert user.installed.json("server", "status")["pid"] == user.server["pid"]
    user.before = user.look()
    user.kill_server()


@pytest.fixture(scope="module", params=[restart, reboot, pytest.param(crash, marks=pytest.mark.long)])
def user(request, latest_release, working_tree):
    with user_of(latest_release, LatestUser) as user:
        user.rebooted = request.param is reboot
        user.start_work()
        user.server = user.installed.json("server", "status")
        request.param(user, working_tree)
        user.after = user.look()
        if user.rebooted:
            user.installed.run("server", "start")
            together(*(partial(user.installed.run, "resume", name) for name in ("helper", "left", "right")))
        yield user


@pytest.fixture(scope="module")
def ended(user):
    """The tasks once they have all ended. A reboot fails the turn of the agent that has no conversation to resume."""
    user.let("turning", "to-turning", "checking", "to-checking", "merging")
    user.cut_off = ("to-turning",) if user.rebooted else ()
    user.finished = {name: plan for name, plan in UNFINISHED.items() if name not in user.cut_off}
    user.wait_for_tasks(*user.finished)
    if user.cut_off:
        user.wait_for_tasks(*user.cut_off, code=6)
    return user.tasks()


def landings(user, name):
    """The branch and the commit of each time that the task's file was changed on a branch that tasks land on."""
    log = partial(user.git, user.project, "log", "--format=%H")
    return [(branch, commit) for branch in ("main", "stable") for commit in log(branch, "--", f"{name}.txt").split()]


def assert_landed_once_and_checked(user, name, check, branch):
    ((landed_on, commit),) = landings(user, name)
    assert landed_on == branch, name
    shown = user.git(user.project, "show", "--format=%s", "--name-only", commit)
    assert shown == f"{user.prompts[name]}\n\n{name}.txt\n"
    assert user.git(user.project, "show", f"{commit}:{name}.txt") == f"{name}\n"
    files = set(user.git(user.project, "ls-tree", "--name-only", commit).split()) - {".ccmux.yaml"}
    assert (check, files) in [(one, seen) for one, _, seen in user.checks()], name


def test_everything_opens_whole(user):
    before, after = user.before, user.after
    for part in ("failed task", "done task", "turns", "devices"):
        old = before[part]
        if part.endswith(" task"):  # these were not stored, and are filled in soon after the server has started
            old = {field: value for field, value in old.items() if field not in ("target", "repository")}
        assert like(after[part], old) == old, part
    for part, fields in (("sessions", SESSION_FIELDS), ("worktrees", WORKTREE_FIELDS)):
        assert only(fields, after[part]) == only(fields, before[part]), part
    # A later release may fill in a field that was null, such as the check of a task that is still queued.
    tasks = {name: {key: one[key] for key in one if one[key] is not None} for name, one in before["tasks"].items()}
    assert like(after["tasks"], tasks) == tasks
    assert like(after["events"][: len(before["events"])], before["events"]) == before["events"]
    assert [event["seq"] for event in after["events"]] == list(range(1, len(after["events"]) + 1))
    assert user.installed.json("server", "status")["problems"] == []


def test_the_agents_run_on_unless_the_machine_was_rebooted(user):
    before, after = user.before["sessions"], user.after["sessions"]
    server = user.installed.json("server", "status")
    assert server["pid"] != user.server["pid"]
    assert {one["lost"] for one in after.values()} == {user.rebooted}
    if not user.rebooted:
        assert server["keeper_pid"] == user.server["keeper_pid"]
        assert only(["pid"], after) == only(["pid"], before)
        assert all(is_running(one["pid"]) for one in before.values())


def test_each_unfinished_task_ends_with_its_prompt_typed_once(user, ended):
    for name in UNFINISHED:
        assert (ended[name]["state"], ended[name]["attempts"]) == ("failed" if name in user.cut_off else "done", 1), (
            name
        )
    for name in user.cut_off:
        assert "lost" in ended[name]["reason"]
    for name in ("landed", "failed", "checking", "merging", "after", "unborn", "to-checking"):
        assert user.typed(name) == [user.prompts[name]]
    prompt, *carry_on = user.typed("turning")
    assert (prompt, len(carry_on)) == (user.prompts["turning"], 1 if user.rebooted else 0)
    assert prompt not in carry_on
    assert user.typed("helper") == [user.prompts[name] for name in ("to-done", "to-turning", "to-queued")]


def test_each_task_passed_its_own_check_and_git_agrees_with_its_state(user, ended):
    for name, (check, branch) in user.finished.items():
        assert ended[name]["check"] == f"check {check}", name
        if branch:
            assert_landed_once_and_checked(user, name, check, branch)
        else:
            assert landings(user, name) == []
            assert any(one == check and f"{name}.txt" in files for one, _, files in user.checks()), name
    assert_landed_once_and_checked(user, "landed", "repository", "main")
    assert [landings(user, name) for name in user.cut_off] == [[] for _ in user.cut_off]
    assert all("merging.txt" in files for _, _, files in user.checks() if "after.txt" in files)
    assert user.changed_files("checking") == ["checking.txt"]
    assert user.git(user.project, "status", "--porcelain") == ""


def test_a_task_keeps_its_environment_unless_the_machine_was_rebooted(user, ended):
    queued_by = {by for check, by, _ in user.checks() if check == "own"}
    assert queued_by == {"nobody" if user.rebooted else "user"}


def test_the_failed_task_is_retried_from_its_check(user, ended):
    assert (ended["failed"]["state"], landings(user, "failed")) == ("failed", [])
    assert "1 test failed" in user.after["failed task"]["check_output"]
    (user.mux.home / "mended").touch()
    user.installed.run("task", "retry", user.ids["failed"])
    user.wait_for_tasks("failed")
    assert_landed_once_and_checked(user, "failed", "repository", "main")
    assert user.typed("failed") == [user.prompts["failed"]]


def test_an_undo_is_restored_and_an_earlier_turn_is_undone(user):
    folder = Path(user.before["sessions"]["undone"]["worktree"])
    assert not (folder / "second.txt").exists()
    user.installed.run("undo", "undone", "--restore", user.before["turns"][1]["saved"])
    assert (folder / "second.txt").read_text() == "edited after the turn\n"
    assert (folder / "first.txt").exists()
    user.installed.run("undo", "undone", "--turn", 1)
    assert not (folder / "first.txt").exists()


def test_the_layout_comes_back(user):
    user.attach()


def test_the_paired_device_is_let_in_and_no_other(user):
    with user.web() as (_, call):
        status, sessions = call("GET", "/api/sessions", token=user.token)
        assert status == 200
        assert {one["name"] for one in sessions} >= set(user.before["sessions"])
        assert call("GET", "/api/sessions", token=user.token[::-1])[0] == 401


def test_a_worktree_shows_and_lands_its_own_work_alone_under_the_trusted_check(user):
    own = {
        "behind": ["behind.txt", "uncommitted.txt"],
        "existing": ["existing-before.txt", "existing.txt"],
        "rebased": ["rebased.txt"],
    }
    assert dict(zip(own, together(*(partial(user.changed_files, name) for name in own)), strict=True)) == own
    assert user.changed_files("parent") in ([], ["shared.txt"])  # nothing is left to land, or this is what landed
    for name, files in own.items():
        start = user.git(user.library, "rev-parse", "main").strip()
        user.installed.call(user.installed.ccmux, "merge", name, "-m", "Commit the rest")
        assert user.git(user.library, "diff", "--name-only", start, "main").split() == files
        assert user.git(user.library, "rev-list", "--count", f"{start}..main") == f"{len(files)}\n"
        assert user.checks()[-1][2] == {path.name for path in user.library.glob("*.txt")}


def test_the_trust_covers_only_the_commands_that_were_trusted(user):
    commands = user.library / ".ccmux.yaml"
    trusted = commands.read_text()
    commands.write_text("check: check another\n")
    try:
        refused = user.installed.call(user.installed.ccmux, "merge", "undone", "-m", "Commit the rest", code=1)
    finally:
        commands.write_text(trusted)
    assert "ccmux trust" in refused.stderr


def test_the_child_of_a_squashed_parent_shows_and_lands_its_own_commit_alone(user):
    assert user.changed_files("child") == ["child.txt"]
    start = user.git(user.library, "rev-parse", "main").strip()
    user.installed.call(user.installed.ccmux, "merge", "child", "--into", "main")
    landed = user.git(user.library, "log", "--format=%s", "--name-only", f"{start}..main")
    assert landed == "Write child.txt\n\nchild.txt\n"
    assert (user.library / "shared.txt").read_text() == "second edit\n"
