"""The review view with a made-up diff, a made-up client and no terminal."""

import queue
import random
import re
from unittest.mock import Mock

from msgspec.structs import replace

from ccmux.errors import CcmuxError
from ccmux.events import TaskInfo
from ccmux.wire.review import Comment, Review
from ccmux.wire.worktrees import FileDiff
from ccmux_client.model.diff_cautions import Unseen
from ccmux_client.model.diff_loading import LoadedReview, ReviewTarget
from ccmux_client.model.diff_rows import diff_files
from ccmux_client.widgets.lines import width_of
from ccmux_client.widgets.palette import Palette
from ccmux_client.widgets.review_view import ReviewView
from tests.support.dashboard import text_of

WIDE = "漢字" * 60 + "end"
PATCHES = {
    "a.py": "@@ -9,2 +9,2 @@ def f():\n same\n-x = 1\n+x = 2\n",
    "wide": f"@@ -0,0 +1,2 @@\n+{WIDE}\n+\tx\x1b[2J\n",
    "many": "@@ -0,0 +1,90 @@\n" + "".join(f"+line {number}\n" for number in range(1, 91)),
}
COMMENTS = (
    Comment(id="1", path="a.py", line=10, text="first\x1b[2J"),
    Comment(id="2", path="a.py", line=10, text="second", outdated=True, code="x = 0"),
    Comment(id="3", path="other", line=4, text="third", code="far"),
)


class Reviewer:
    def __init__(self, patches=PATCHES, comments=COMMENTS, size=(80, 24)):
        patches = {name: f"diff --git\n{patch}" for name, patch in patches.items()}
        files = tuple(FileDiff(name, 1, 0, None, patch.count("\n")) for name, patch in patches.items())
        review = Review(base="b", tree="t", files=files, patch="".join(patches.values()), comments=comments)
        self.client, self.answers, self.size = Mock(), queue.SimpleQueue(), size
        loaded = LoadedReview(review, diff_files(review), None, Unseen.of(review))
        self.view = ReviewView(self.client, ReviewTarget("a", "a"), loaded, Palette(), self.answers.put)
        self.view._look_for_changes = lambda: None
        self.press()

    def press(self, *keys):
        for key in keys:
            self.view.press(key)
            self.view.draw(*self.size)
        return text_of(self.view.draw(*self.size))

    def at(self, *keys):
        return re.search("^▌(.*)", self.press(*keys), re.M)[1]

    def answer(self):
        self.answers.get(timeout=10)()
        return self.press()


def test_keys_and_clicks_reach_every_file_change_match_and_comment():
    reviewer = Reviewer()
    drawn = reviewer.press()
    assert "".join(re.findall(r"│\+([漢字]+(?:end)?)", drawn)) == WIDE
    assert "first<ESC>[2J" in drawn
    assert re.search(r"outdated.*\n.*> x = 0\n.*second", drawn)
    assert reviewer.at("J").endswith("-x = 1")
    assert "漢字" in reviewer.at("J")
    assert reviewer.at("/", *"line 8", "enter").endswith("line 8")
    assert reviewer.at("n", "n").endswith("line 81")
    assert reviewer.at("N", "N", "N").endswith("line 89")
    for keys, expected in ((".....", "31231"), (",,,", "321")):
        assert "".join(reviewer.press(key) and reviewer.view.document.comment.id for key in keys) == expected
    assert "many" in reviewer.at("f", "j", "j", "enter")
    reviewer.view.click(20, 7)
    assert reviewer.at() == reviewer.press().split("\n")[7][1:]
    assert "third" in reviewer.at("G")


def test_a_comment_that_is_refused_keeps_its_text_and_is_not_stored_twice():
    reviewer = Reviewer(comments=())
    add = reviewer.client.add_comment
    add.side_effect = CcmuxError("the disk is full")
    reviewer.press("J", "c", *"keep me", "enter")
    assert re.search(r"(?s)keep me.*the disk is full", reviewer.answer())
    assert "lose the comment" in reviewer.press("esc", "q")
    assert "keep me" in reviewer.press("n", "c")
    add.side_effect = [Comment(id="1", path="a.py", line=10, side="old", text="keep me")]
    reviewer.press("enter")
    assert re.search(r"-x = 1\n.*not sent\n.*keep me", reviewer.answer())
    first, second = add.call_args_list
    assert first == second
    assert (first.args[1:3], first.kwargs["side"], first.kwargs["tree"]) == (("a.py", 10), "old", "t")


def test_an_accept_a_merge_and_a_push_name_the_tree_that_was_shown_when_they_were_asked_for():
    for key, yes, method in (("C", "y", "accept_task"), ("M", "enter", "merge"), ("P", "enter", "pr")):
        reviewer = Reviewer()
        shown = replace(reviewer.view.review, branch="fix")
        reviewer.view._take(LoadedReview(shown, [], TaskInfo(id="1"), Unseen([], 0)))
        assert "3 comments have not been sent" in reviewer.press(key)
        reviewer.view._take(LoadedReview(replace(shown, tree="later"), [], TaskInfo(id="1"), Unseen([], 0)))
        getattr(reviewer.client, method).side_effect = CcmuxError("it has changed", "task_work_changed", branch="fix")
        reviewer.press(yes)
        assert "R loads it again" in reviewer.answer()
        assert getattr(reviewer.client, method).call_args.kwargs["tree"] == "t"


def test_any_keys_at_any_size_fill_the_screen_exactly():
    chance = random.Random(1)
    for reviewer in (Reviewer(), Reviewer({}, ())):
        for _ in range(200):
            reviewer.size = width, height = chance.choice([(80, 24), (24, 5), (3, 2), (150, 12)])
            reviewer.press(chance.choice([*"jkbgGJKlhf/nN.,cx?CMPU ", "esc", "wheel up", "wheel down"]))
            assert [width_of(line) for line in reviewer.view.draw(width, height)] == [width] * height


def test_a_very_long_line_is_folded_and_an_accept_says_what_was_not_seen_and_what_follows():
    reviewer = Reviewer({"big.js": f"@@ -0,0 +1,2 @@\n+{'x' * 11_000}\n+after\n"}, comments=())
    assert re.search(r"o shows them *\n.*after", reviewer.press())
    assert "after" not in reviewer.press("o")
    reviewer.view._task = TaskInfo(id="1", merge=True, target="main", group="1")
    asked = " ".join(reviewer.press("C").split())
    assert "very long line was shown in big.js; 1 file not marked as read" in asked
    assert "merged into main, and the other agents' tasks for it are cancelled" in asked
