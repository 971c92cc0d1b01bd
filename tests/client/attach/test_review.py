"""The review view on a real terminal, against a real server and real git."""

import re
from pathlib import Path

import pytest

from ccmux.terminal.colours import Colours
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, make_repository
from tests.support.sshd import Sshd
from tests.support.tasks import ended, reaches

pytestmark = pytest.mark.slow

NUMBERED = "".join(f"value_{number} = {number}\n" for number in range(1, 61))
BLACK = Colours(foreground="rgb:ffff/ffff/ffff", background="rgb:0000/0000/0000")


def _repository(mux):
    (mux.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    make_repository(mux.folder)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")  # the fake agent's own files
    commit(mux.folder, "a.py", NUMBERED)


def test_a_task_is_read_commented_on_and_accepted_only_as_it_was_shown(mux):
    Fake.install(mux)
    _repository(mux)
    edit = "sh sed -i s/=.30/=\\ 31/ a.py; echo new >b.txt"
    task = mux.client.add_task(edit, worktree="fix", run=["fake"], cwd=mux.folder, env=mux.env, merge=True, review="me")
    tree = Path(mux.info(reaches(mux, task.id, "in_review").session).worktree)
    assert "`ccmux diff fix`" in mux.run("review", "fix", code=1).stderr
    tty = mux.tty("review", "fix", colours=BLACK)
    tty.expect(r"(?s)26 unchanged lines.* 30 +│-value_30 = 30\n +30 │\+value_30 = 31\n.*b.txt +\+1 · new file")
    tty.send("j\r")
    tty.expect(r"(?s)6 unchanged lines.* 7 +7 │ value_7 = 7")

    mux.crash_server()
    tty.send("/= 31\rc")
    tty.expect("Comment on line 30 of a.py")
    tty.send("why 31?\nsay\r")
    tty.expect(r"(?s)┃ you · not sent\n +┃ why 31\?\n +┃ say")
    tty.send("rC")
    tty.expect("1 comment has not been sent")
    tty.send("nSy")
    tty.expect("Sent 1 comment")
    (comment,) = mux.client.comments("fix", cwd=mux.folder)
    assert (comment.path, comment.line, comment.text, bool(comment.sent_at)) == ("a.py", 30, "why 31?\nsay", True)
    assert mux.client.review("fix", cwd=mux.folder).read == ("a.py",)

    wait_for(lambda: len(mux.client.turns("fix", cwd=mux.folder)) > 1)
    reaches(mux, task.id, "in_review")
    tty.send("g")
    (tree / "b.txt").write_text("new\nslipped in\n")
    tty.expect(r"(?s)The work has changed.*C accept")
    tty.send("Cy")
    tty.until(lambda: not re.search("Accept task|q back", tty.screen.text()))
    assert mux.client.task(task.id).state == "in_review"
    tty.send("L")
    tty.expect(r"(?s)since your review.*│ new\n.*│\+slipped in")
    assert "value_30 = 30" not in tty.text()
    tty.send("Cy")
    tty.expect("is accepted")
    assert ended(mux, task.id).state == "done"
    assert (mux.folder / "b.txt").read_text() == "new\nslipped in\n"
    tty.send("q")
    assert tty.wait() == 0


def test_the_prefix_opens_a_review_that_merges_only_what_it_shows(mux):
    _repository(mux)
    mux.shell("echo ready; cat", name="a", worktree="fix")
    commit(tree := Path(mux.info("a").worktree), "notes", "shown\x1b[2J\n")
    tty = mux.tty("attach", "a")
    tty.expect("ready")
    tty.send("\x1cv")
    tty.expect(r"│\+shown<ESC>\[2J")
    commit(tree, "notes", "slipped in\n")
    tty.send("M\r")
    tty.until(lambda: re.search("R loads", text := tty.screen.text()) and not re.search("Merging|q back|Squash", text))
    assert not (mux.folder / "notes").exists()
    tty.send("R")
    tty.expect(r"│\+slipped in")
    tty.send("M\r")
    tty.expect("Merged fix into main")
    tty.send("qback\r")
    tty.expect("ready\nback\nback")


@pytest.mark.long
def test_a_review_works_on_another_host(mux):
    sshd = Sshd(mux)
    try:
        sshd.start()
        far = sshd.far
        _repository(far)
        far.new("cat", name="a", worktree="fix")
        commit(Path(far.info("a").worktree), "notes", "far away\n")
        tty = mux.tty("--host", "box", "review", "a")
        tty.expect(r"│\+far away")
        tty.send("Jcnear\r")
        tty.expect("┃ near")
    finally:
        sshd.close()
