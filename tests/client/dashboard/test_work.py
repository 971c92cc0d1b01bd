"""From a task to a merge with the dashboard's keys, against a real server and real git."""

from pathlib import Path

import psutil
import pytest

from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, gate, git, make_repository
from tests.support.sshd import Sshd
from tests.support.tasks import ended, reaches

pytestmark = pytest.mark.slow


@pytest.fixture
def repository(mux):
    (mux.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    Fake.install(mux)
    mux.configure("tasks: {run: fake, parallel: 1}")
    make_repository(mux.folder)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")  # the fake agent's own files
    return mux.folder


@pytest.mark.long
def test_tasks_are_queued_after_trust_and_are_cancelled_and_retried(mux, repository):
    waits, _, opened = gate(mux.root)
    commit(repository, ".ccmux.yaml", f"check: |\n  {waits}\n  echo looks good\n")
    tty = mux.tty()
    tty.expect("A new task")
    tty.send("Ash touch one\t \r")
    tty.expect(r"(?s)Trust these commands.*check +echo \$\$.*echo looks good.*T trust")
    tty.send("yq")
    tty.expect(r"(?s)Prompt +sh touch one.*\[x\].*is new or has changed")
    assert not mux.client.repository_commands(repository).trusted
    tty.send("\r")
    tty.expect("T trust")
    tty.send("T")
    tty.expect("● sh-touch-one +checking")

    tty.send("Ash touch one two\rash touch three\r")
    tty.expect(r"(?s)Not started\n +· queued +task \d +sh-touch-one-two: .*queued +task \d +sh touch three")
    second = next(task.id for task in mux.client.tasks() if task.branch == "sh-touch-one-two")
    tty.send("/two\rtx")
    tty.expect(rf"Cancel task {second}: sh touch one two\?")
    tty.send("y")
    reaches(mux, second, "cancelled")
    tty.expect("R retry")
    opened.touch()
    tty.send("R")
    tty.expect(rf"▌ ✓ {second} .* merged")
    tty.send("v")
    tty.expect(r"(?s)Prompt\n sh touch one two\n.*Answer\n status 0.*output\n looks good")
    assert [ended(mux, id).state for id in "123"] == ["done"] * 3
    assert git(repository, "ls-tree", "--name-only", "main").split() == [".ccmux.yaml", "one", "src", "two"]


@pytest.mark.long
def test_work_is_reviewed_undone_restored_merged_and_cleared_away(mux, repository):
    waits, reached, opened = gate(mux.root)
    commit(repository, ".ccmux.yaml", f"check: |\n  {waits}\n  if grep -H wrong src/calc.py; then exit 1; fi\n")
    mux.client.trust(repository)
    agent = Fake.start(mux, worktree="fix")
    tree = agent.folder = Path(mux.info("a").worktree)
    for command in ("echo wrong >src/calc.py", "seq 2 >notes"):
        mux.client.send("a", f"sh {command}", wait=True)
    tty = mux.tty()
    tty.expect(r"▌ ✓ work/a +done +\S+ +status 0 +\+3 -1")
    tty.send("D")
    tty.expect(r"(?s)Turn 2 of a.*› sh seq 2.*notes +\+2")
    tty.send("[")
    tty.expect(r"(?s)Turn 1 of a.*│\+wrong")
    tty.send("uy")
    tty.expect("Undid turn 1 of a: 1 file")
    assert ((tree / "src/calc.py").read_text(), (tree / "notes").exists()) == ("original\n", True)
    tty.send("Uy")
    tty.expect("Restored turn 1")
    tty.send("Xy")
    tty.expect("has 2 uncommitted files")

    commit(repository, "notes", "theirs\n")
    tty.send("M")
    tty.expect("Merge a into main: uncommitted files.*\n Message sh echo wrong")
    tty.send("\r")
    tty.expect(r"(?s)✗ work/a +failed.*fix conflicts with main in notes.*s on a")
    tty.send("s\r")
    wait_for(lambda: agent.log[-1].startswith("Rebase this branch on main and resolve the conflicts in notes"))
    mux.client.result("a")
    git(tree, "rebase", "-X", "theirs", "main")
    tty.expect(r"work/a +done")
    tty.send("M")
    tty.expect("Merge a into main")
    tty.send("\r")
    wait_for(reached.exists)
    tty.expect("● a +merging")
    opened.touch()
    tty.expect("(?s)✗ work/a +failed.*v on a")  # the message comes with the reply, and the row with an event
    tty.send("v")
    tty.expect(r"(?s)The check of a.*^ src/calc.py:wrong")
    tty.send("s\r")
    wait_for(lambda: agent.log[-1].endswith("ends with:\n\nsrc/calc.py:wrong"))
    mux.client.send("a", "sh echo right >src/calc.py", wait=True)
    tty.send("qMFix the sum\t ")
    tty.expect("Merge a into main")
    tty.send("\r")
    tty.expect(r"(?s)○ a +idle +\S+ +merged · .*Merged fix into main: 1 commit; the check passed")
    assert (git(repository, "log", "-1", "--format=%B").strip(), (repository / "notes").read_text()) == (
        "Fix the sum",
        "1\n2\n",
    )
    tty.send("Xy")
    tty.expect("(?s)No sessions yet.*Removed a and its worktree")
    assert (tree.exists(), git(repository, "branch")) == (False, "* main\n")


@pytest.mark.long
def test_work_on_another_machine_is_merged_and_cleared_away(mux):
    sshd = Sshd(mux)
    try:
        sshd.start()
        far = sshd.far
        (far.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
        make_repository(far.folder)
        (far.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
        commit(far.folder, ".ccmux.yaml", "check: test -e notes\n")
        far.client.trust(far.folder)
        Fake.start(far, worktree="fix")
        tree = Path(far.info("a").worktree)
        far.client.send("a", "sh seq 2 >notes", wait=True)
        tty = mux.tty("--host", "box")
        tty.expect("a +done")
        tty.send("M")
        tty.expect("into main: uncommitted files")
        tty.send("\r")
        tty.expect("Merged fix into main: 1 commit; the check passed")
        assert (far.folder / "notes").read_text() == "1\n2\n"
        tty.send("Xy")
        tty.expect("Removed .*a and its worktree")
        assert (tree.exists(), git(far.folder, "branch")) == (False, "* main\n")
    finally:
        sshd.close()


def test_a_merge_lands_only_the_diff_that_was_shown(mux, repository):
    mux.new("cat", name="a", worktree="fix")
    tree = Path(mux.info("a").worktree)
    commit(tree, "notes", "shown\n")
    tty = mux.tty()
    tty.expect("▌ . a ")
    tty.send("d")
    tty.expect(r"│\+shown")
    commit(tree, "notes", "slipped in\n")
    tty.send("M")
    tty.expect("into main: 2 commits")
    tty.send("\r")
    tty.expect(r"(?s)│\+slipped in.*press M again")
    assert not (repository / "notes").exists()
    tty.send("M\r")
    tty.expect("Merged fix into main")
    assert (repository / "notes").read_text() == "slipped in\n"
    tty.send("d")
    tty.expect(r"(?s)What a has merged already.*│\+slipped in")


def test_a_merge_that_has_shown_nothing_yet_is_not_begun(mux, repository):
    mux.new("cat", name="a", worktree="fix")
    commit(tree := Path(mux.info("a").worktree), "notes", "counted\n")
    tty = mux.tty()
    tty.expect("▌ . a ")
    server = psutil.Process(mux.health().pid)
    server.suspend()
    try:
        tty.send("M\r")
        tty.expect("Nothing is merged before")
    finally:
        server.resume()
    tty.expect("into main: 1 commit")
    commit(tree, "notes", "slipped in\n")
    tty.send("\r")
    tty.expect(r"(?s)│\+slipped in.*press M again")
    assert not (repository / "notes").exists()
    tty.send("Jcwhy?\r")
    tty.expect("┃ why")
    tty.send("M")
    tty.expect("1 comment has not been sent")


def test_a_queued_prompt_outlives_the_dashboard_and_the_server(mux):
    agent = Fake.start(mux)
    mux.client.send("a", "hold go")
    tty = mux.tty()
    tty.expect("▌ ● a ")
    tty.send("slater\r")
    tty.expect("to send  later")
    tty.expect("Queued for a")
    tty.send("q")
    assert tty.wait() == 0
    mux.run("server", "restart")
    agent.let("go")
    wait_for(lambda: agent.log == ["hold go", "later"])


def test_a_task_that_asks_a_question_shows_it_and_is_accepted(mux, repository):
    id = mux.client.add_task("Which form", worktree="fix", cwd=repository, merge=True).id
    tty = mux.tty()
    tty.expect(r"(?s)Needs you\n▌ ◆ \S*fix +waiting.*│ got 10: Which form.*s reply +C accept")
    tty.send("C")
    tty.expect(r"Accept task 1: Which form\?")
    tty.send("y")
    assert (ended(mux, id).state, ended(mux, id).commit) == ("done", None)
    tty.send("t")
    tty.expect(r"✓ 1 +fix +done")


def test_a_task_is_accepted_only_as_it_was_shown_and_its_diff_outlasts_its_session(mux, repository):
    options = {"cwd": repository, "env": mux.env, "merge": True, "remove": True, "review": "me"}
    task = mux.client.add_task("sh echo shown >notes", worktree="fix", **options)
    tree = Path(mux.info(reaches(mux, task.id, "in_review").session).worktree)
    tty = mux.tty()
    tty.expect("d review")
    tty.send("td")
    tty.expect(r"│\+shown")
    (tree / "notes").write_text("slipped in\n")
    tty.send("qCy")
    tty.expect(r"(?s)│\+slipped in.*and accept again")
    assert mux.client.task(task.id).state == "in_review"
    tty.send("qCy")
    assert ended(mux, task.id).state == "done"
    wait_for(lambda: not mux.client.ls())
    tty = mux.tty()
    tty.expect("t tasks")
    tty.send("td")
    tty.expect(r"(?s)What task 1 has changed.*│\+slipped in")
