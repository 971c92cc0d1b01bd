"""A review's trees, read files and comments, against real repositories."""

import contextlib
import os
from pathlib import Path

import pytest

from ccmux.base.text import to_wire
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import CommentsChanged
from ccmux.wire.driving import WithdrawPrompt
from ccmux_server.review.store import MAX_SHOWN_TREES
from tests.support.disks import Disk
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository
from tests.support.sandboxes import Boxed

pytestmark = pytest.mark.slow
CODE = "".join(f"def {name}():\n    log()\n    return None\n\n" for name in "abcdefgh")


@pytest.fixture
def main(mux, monkeypatch):
    (mux.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.com\n")
    monkeypatch.chdir(mux.folder)
    commit(make_repository(mux.folder), "code.py", CODE)
    (mux.folder / ".git/info/exclude").write_text("*.jsonl\n*.keys\n")
    return mux.folder


def make_worktree(mux):
    info = mux.info(mux.new("cat", worktree="fix"))
    mux.client.kill(info.uid)
    return Path(info.worktree)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def places(mux, name="fix"):
    return {one.text: (one.path, one.line, one.outdated) for one in mux.client.comments(name)}


def changed_lines(review):
    return [line for line in review.patch.split("\n") if line[:1] in ("+", "-") and line[:3] not in ("+++", "---")]


def test_comments_follow_their_lines_and_a_shown_tree_stays_readable(mux, main):
    client, work = mux.client, make_worktree(mux)
    edit(work / "code.py", "def h():", "def last():")
    (work / "new.txt").write_text("only here\n")
    before = git(work, "status", "--short"), git(main, "count-objects", "-v"), git(main, "for-each-ref")
    shown = client.review("fix")
    plain = client.diff("fix")
    assert (shown.tree, shown.patch, shown.branch, shown.checkout) == (plain.tree, plain.patch, "fix", str(work))
    assert before == (git(work, "status", "--short"), git(main, "count-objects", "-v"), git(main, "for-each-ref"))

    edit(work / "code.py", "def a():", "import os\n\ndef a():")
    (work / "new.txt").unlink()
    git(main, "gc", "-q", "--prune=now")
    mux.crash_server()
    assert client.file_text("fix", shown.tree, "new.txt") == "only here\n"
    for _ in range(2):
        added = client.add_comment("fix", "code.py", 7, "of b", tree=shown.tree, key="k")
    assert (added.line, added.code) == (7, "    return None")
    client.add_comment("fix", "code.py", 29, "of the base", side="old", tree=shown.tree)
    client.mark_read("fix", shown.tree, ["code.py", "new.txt"])
    assert client.review("fix").read == ()
    assert places(mux) == {"of b": ("code.py", 9, False), "of the base": ("code.py", 29, False)}

    git(work, "mv", "code.py", "src/moved.py")
    git(work, "commit", "-qam", "Move it")
    commit(main, "code.py", CODE.replace("def b():", "# one\n# two\ndef b():"))
    git(work, "rebase", "main")
    assert places(mux) == {"of b": ("src/moved.py", 11, False), "of the base": ("src/moved.py", 31, False)}
    edit(work / "src/moved.py", "def b():\n    log()\n    return None\n\n", "")
    assert places(mux)["of b"][2]
    git(work, "checkout", ".")
    assert places(mux)["of b"] == ("src/moved.py", 11, False)

    client.mark_read("fix", client.review("fix").tree, "src/moved.py")
    assert client.review("fix").read == ("src/moved.py",)
    with pytest.raises(CcmuxError, match="has no comment 9, so none was removed"):
        client.remove_comments("fix", ["1", "9"])
    assert [one.text for one in client.remove_comments("fix", "2")] == ["of the base"]
    assert sum(isinstance(one, CommentsChanged) for one in client.events(since=0, follow=False)) == 3

    assert any("1 unsent comment" in note for note in client.merge("fix").notes)
    (note,) = [note for note in client.remove_worktree("fix").notes if "1 unsent comment" in note]
    assert "of b" in Path(note.rpartition(" ")[2]).read_text()
    assert (make_worktree(mux), places(mux)) == (work, {})
    client.add_comment("fix", "src/calc.py", 1, "removed by git alone")
    git(main, "worktree", "remove", work)
    git(main, "worktree", "add", work, "fix")
    assert (places(mux), len(client.notes)) == ({}, 1)


def test_since_review_leaves_out_what_a_rebase_brought(mux, main):
    client, work = mux.client, make_worktree(mux)
    commit(work, "code.py", CODE.replace("def d():", "def first_try():"))
    assert not client.review("fix", since_review=True).since_review
    client.finish_review("fix", client.review("fix").tree)
    commit(main, "code.py", "# from the base\n" + CODE)
    commit(main, "theirs.txt", "theirs\n")
    git(work, "rebase", "main")
    edit(work / "code.py", "def first_try():", "def second_try():")
    edit(work / "code.py", "def h():\n", "")
    since = client.review("fix", since_review=True)
    assert changed_lines(since) == ["-def first_try():", "+def second_try():", "-def h():"]
    assert (since.since_review, since.tree) == (True, client.diff("fix").tree)

    own = client.add_comment("fix", "code.py", 14, "was better", side="old", tree=since.tree)
    assert (own.code, own.side, own.line, own.outdated) == ("def first_try():", "new", 14, True)
    whole = client.review("fix")
    based = client.add_comment("fix", "code.py", 30, "keep it", side="old", tree=since.tree, base=since.base)
    assert (based.code, based.side, based.line, based.outdated) == ("def h():", "old", 30, False)
    assert (
        client.add_comment("fix", "code.py", 14, "x", side="old", tree=whole.tree, base=whole.base).code == "def d():"
    )

    client.finish_review("fix", whole.tree)
    git(work, "checkout", ".")
    commit(main, "code.py", "# from the base\n" + CODE.replace("def d():", "def theirs():"))
    git(work, "rebase", "-Xtheirs", "main")
    conflicting = client.review("fix", since_review=True)
    assert "+def first_try():" in changed_lines(conflicting)
    assert "conflicts with its new base" in conflicting.notes[0]


def test_odd_files_and_bad_input_in_a_main_checkout(mux, main):
    client, name, odd = mux.client, mux.new("cat"), os.fsdecode(b"caf\xe9 *\n.txt")
    (main / odd).write_bytes(b"a\x0cb\rc\r\nd\xff\r\nlast")
    (main / "binary").write_bytes(b"\0\n")
    (main / "link").symlink_to(mux.home / ".gitconfig")
    (main / "out").symlink_to(mux.home)
    tree = client.review(name).tree
    assert client.file_text(name, tree, "link") == str(mux.home / ".gitconfig")
    assert client.file_text(name, tree, odd) == to_wire("a\x0cb\rc\r\nd\udcff\r\nlast")
    assert client.add_comment(name, odd, 2, "odd").code == to_wire("d\udcff")
    assert "last" in mux.run("comment", "add", name, f"./{odd}:3", "end").stdout
    for path, line, text, cause in [
        (odd, 4, "x", "has no line 4; in the work it has 3 lines"),
        ("code.py", 0, "x", "has no line 0"),
        ("binary", 1, "x", "is a binary file"),
        ("code.py", 1, " \x1b\n", "is empty"),
        ("code.py", 1, "x" * 10_001, "over 10,000 characters"),
        *((path, 1, "x", "has no file") for path in ("src", "../x", "/etc/passwd", "out/.gitconfig", "*.py", "a\0")),
    ]:
        with pytest.raises(CcmuxError, match=cause):
            client.add_comment(name, path, line, text, tree=tree)
    with pytest.raises(CcmuxError, match="no recent review"):
        client.file_text(name, git(main, "rev-parse", "HEAD^{tree}").strip(), "code.py")
    with pytest.raises(CcmuxError, match="has no file nothing"):
        client.mark_read(name, tree, "nothing")
    with pytest.raises(CcmuxError, match="no agent runs in session"):
        client.send_comments(name)

    client.finish_review(name, tree)
    (main / odd).write_bytes(b"new\n  a\x0cb\rc\n  d\xff\n  last\n")
    git(main, "add", ".")
    git(main, "commit", "-qm", "The agent commits")
    assert [one.path for one in client.review(name, since_review=True).files] == [to_wire(odd)]
    assert [(one["line"], one["outdated"]) for one in mux.json("comment", "ls", name)] == [(3, False), (4, False)]


_DYING = """
import contextlib
import os
from ccmux_server.driving.prompt_queue import PromptQueue
queue = PromptQueue.queue_prompt
def die_if(flag):
    if os.path.exists(flag):
        os.unlink(flag)
        os._exit(1)
async def dying(*arguments):
    die_if(ROOT + "/before")
    await queue(*arguments)
    die_if(ROOT + "/after")
PromptQueue.queue_prompt = dying
"""


def test_comments_reach_the_agent_once_and_as_text_whenever_the_server_dies(mux, main):
    mux.patch_server(f"ROOT = {str(mux.root)!r}\n{_DYING}")
    client, agent = mux.client, Fake.start(mux)
    mux.wait("a", "idle")
    (main / "trap.txt").write_text("x\x1b[201~\r/quit\n")
    client.add_comment("a", "trap.txt", 1, "/clear \x1b[201~\x03\nit")
    for moment in ("before", "after"):
        (mux.root / moment).touch()
    for _ in range(3):  # the client repeats a request by itself, but perhaps not twice
        with contextlib.suppress(NoServer):
            sent = client.send_comments("a", key="k")
    assert not (mux.root / "after").exists()
    assert [one.id for one in sent if one.sent_at] == ["1"]
    assert "nothing to send" in mux.refusal("comment", "send", "a")
    assert client.review("a", since_review=True).files == ()

    wait_for(lambda: not mux.info("a").queued)
    client.send("a", "hold go")
    client.add_comment("a", "code.py", 1, "second")
    client.send_comments("a")
    mux.request(WithdrawPrompt(session="a", id=mux.info("a").queued[0].id))
    assert [one.text for one in client.send_comments("a")] == ["second"]
    client.kill("a")
    Fake.start(mux)
    mux.wait("a", "idle")
    wait_for(lambda: client.comments("a")[0].sent_at is None)
    client.send_comments("a")
    wait_for(lambda: agent.log and agent.log[-1].endswith("second"))
    assert [prompt.partition("\n\n")[2] for prompt in agent.log] == [
        "trap.txt:1\n> x [201~ /quit\n/clear  [201~ \nit",
        "",
        "code.py:1\n> def a():\nsecond",
    ]


def test_the_work_in_a_sandbox_is_reviewed_as_any_other(mux):
    box, client = Boxed(mux), mux.client
    box.sh("echo one >one && git add one && git commit -qm One && echo two >two")
    first = client.review("fix", cwd=box.main)
    client.finish_review("fix", first.tree, cwd=box.main)
    (box.folder() / "two").write_text("above\ntwo\n")
    client.add_comment("fix", "two", 1, "x", tree=first.tree, cwd=box.main)
    assert [one.line for one in client.comments("fix", cwd=box.main)] == [2]
    assert client.file_text("fix", first.tree, "one", cwd=box.main) == "one\n"
    assert changed_lines(client.review("fix", since_review=True, cwd=box.main)) == ["+above"]


def test_a_full_disk_loses_no_comment(mux, main):
    client, name = mux.client, mux.new("cat")
    with Disk(mux.paths.reviews) as disk:
        client.add_comment(name, "code.py", 1, "first")
        tree = client.review(name).tree
        disk.fill()
        for failing in (
            lambda: client.add_comment(name, "src/calc.py", 1, "x"),
            lambda: client.finish_review(name, tree),
        ):
            with pytest.raises(CcmuxError, match="is full"):
                failing()
        edit(main / "code.py", "def a", "# above\ndef a")
        with pytest.raises(CcmuxError, match="is full"):
            client.review(name)
        disk.free()
        assert [(one.text, one.line) for one in client.review(name).comments] == [("first", 2)]


@pytest.mark.long
def test_old_trees_go_but_not_the_reviewed_one_also_with_no_commit(mux):
    git(mux.folder, "init")
    client, name, trees = mux.client, mux.new("cat"), []
    assert client.review(name).files == ()
    for number in range(MAX_SHOWN_TREES + 2):
        (mux.folder / "file").write_text(f"{number}\n")
        trees.append(client.review(name).tree)
        if not number:
            client.finish_review(name, trees[0])
    assert len(list(Path(mux.paths.reviews).glob("*/git/objects/pack/*.pack"))) == MAX_SHOWN_TREES + 1
    with pytest.raises(CcmuxError, match="no recent review"):
        client.file_text(name, trees[1], "file")
    assert changed_lines(client.review(name, since_review=True)) == ["-0", f"+{MAX_SHOWN_TREES + 1}"]


_FINDING = """
from ccmux.wire.review import CommentList, RemoveComments
from ccmux_server.operation import Caller, operation
from ccmux_server.review.operations import Reviews
@operation(runs_git=True)
async def find(reviews: Reviews, caller: Caller, request: RemoveComments):
    top, tree = request.ids
    findings = [(top + "/code.py", 5, "b"), ("code.py", 99, "no line"), ("gone", 1, "no file"), ("./code.py", 1, "a")]
    added = await reviews.add_findings(top, caller, tree, findings, by="task:1", key="k", sent=True)
    return CommentList(comments=added)
"""


def test_findings_become_comments_once(mux, main):
    """Only a task adds findings, so the server is made to add them for another request."""
    mux.patch_server(_FINDING)
    name = mux.new("cat")
    for _ in range(2):
        added = mux.client.remove_comments(name, [str(main), git(main, "rev-parse", "HEAD^{tree}").strip()])
        assert [(one.code, one.by, bool(one.sent_at)) for one in added] == [
            (code, "task:1", True) for code in ("def a():", "def b():")
        ]
    assert mux.client.comments(name) == added
