"""How made-up pull requests, and the tasks that wait for them, show in each interface."""

import os
import re
import sys
import time
from unittest.mock import Mock

import pytest
from msgspec.structs import asdict, replace

from ccmux.events import Problem, PullRequest, Snapshot, TaskChanged, TaskInfo
from ccmux.states import State, TaskState
from ccmux.wire.pull_requests import ForgeComment
from ccmux.wire.task_reports import ReportedTask
from ccmux.wire.tasks import Task
from ccmux_client.attach.sidebar import draw_sidebar
from ccmux_client.commands.printing import PULL_REQUEST_COLUMN, print_table, pull_request_cell
from ccmux_client.dashboard.task_actions import QueueActions
from ccmux_client.dashboard.task_views import task_text
from ccmux_client.model.pull_requests import pull_request_words, web_link
from ccmux_client.model.report import task_facts, task_word
from ccmux_client.model.session_list import SessionListing
from ccmux_client.model.sessions import SessionModel
from ccmux_client.web.views import InboxView
from ccmux_client.widgets.palette import Palette
from tests.support.dashboard import DashboardDriver, session, text_of

PULL = PullRequest(number=12, url="https://forge.example/pull/12", checks="failed", review="approved")
WORDS = "#12 open, checks failed, approved"
INFO = session("a", state=State.IDLE, agent="claude", worktree="/w", lines_added=3, pull_request=PULL)
TASK = TaskInfo(id="1", title="Fix it", state=TaskState.IN_REVIEW, session="a", uid="a", pr=True, pull_request=PULL)


@pytest.mark.parametrize(
    ("changes", "whole", "short"),
    [
        ({}, WORDS, "#12 checks failed"),
        ({"checks": "none", "review": "none"}, "#12 open", "#12 open"),
        ({"checks": "passed", "draft": True}, "#12 draft, checks passed, approved", "#12 draft"),
        (
            {"review": "changes_requested", "conflicts": True},
            "#12 open, checks failed, changes requested, conflicts",
            "#12 conflicts",
        ),
        ({"stale": "no network"}, f"{WORDS}, forge not reached", "#12 forge not reached"),
        ({"state": "merged"}, "#12 merged", "#12 merged"),
    ],
)
def test_a_narrow_place_keeps_the_most_pressing_fact(changes, whole, short):
    pull = replace(PULL, **changes)
    assert (pull_request_words(pull), pull_request_words(pull, 5)) == (whole, short)


def test_only_a_url_of_the_web_is_a_link():
    others = "javascript:alert(1)//https://a", " https://a", "data:text/html,a", "//a", "https://a\nb", "ssh://a", ""
    assert [url for url in (PULL.url, "http://a:1/b", *others) if web_link(url)] == [PULL.url, "http://a:1/b"]


def test_a_table_has_the_column_only_if_it_is_needed_and_in_a_narrow_terminal_a_line(capsys, monkeypatch):
    def printed(pull):
        rows = [["a" * 30, pull_request_cell(pull), "x" * 30], ["b", "-", "y"]]
        print_table(("NAME", PULL_REQUEST_COLUMN, "DOING"), rows, [PULL_REQUEST_COLUMN])
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    assert printed(None) == ["NAME DOING", f"{'a' * 30} {'x' * 30}", "b y"]
    assert printed(PULL)[1:] == [f"{'a' * 30} {WORDS} {'x' * 30}", "b - y"]
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda *_: os.terminal_size((80, 24)))
    assert printed(PULL) == ["NAME DOING", f"{'a' * 30} {'x' * 30}", WORDS, "b y"]


def test_the_sidebar_has_a_line_for_it():
    listing = SessionListing()
    listing.update([INFO])
    assert "     #12 checks failed" in text_of(draw_sidebar(listing, (), (), (26, 24), Palette(), time.time()))


def test_in_the_dashboard_a_task_that_waits_for_its_pull_request_does_not_need_the_user():
    driver = DashboardDriver([INFO])
    drawn = driver.apply(TaskChanged(task=replace(TASK, state_since=time.time())))
    assert re.search(rf"(?s)○ a +idle +\S+ +#12 checks failed.*○ pushed +task 1.*{WORDS}\s+{PULL.url}", drawn)
    assert not re.search("Needs you|accept|d review|M merge", drawn)
    assert re.search(r"○ 1 +a +pushed +\S+ +Fix it +#12 checks failed", driver.press("t"))
    troubled = replace(TASK, reason="log in again", problem=Problem("other", "log in again"))
    assert re.search(r"◆ 1 +a +waiting", driver.apply(TaskChanged(task=troubled)))
    assert "d review" in driver.apply(TaskChanged(task=replace(TASK, can_accept=True)))


def test_the_page_offers_a_review_only_to_a_task_that_can_be_accepted():
    def shown(task):
        model = SessionModel()
        model.apply(Snapshot(sessions=(INFO,), tasks=(task,), task_attention={}))
        view = InboxView(model, [], demo=False)
        return view.sessions["a"]["in_review"], [button["label"] for button in view.tasks[0]["buttons"]]

    assert shown(replace(TASK, reason="it waits to be merged")) == (False, ["Cancel"])
    assert shown(replace(TASK, can_accept=True)) == (True, ["Review", "Cancel"])


def test_work_that_is_only_pushed_is_not_called_merged():
    work = {"target": "main", "branch": "fix", "attempts": 1, "commits": ("abc",), "subjects": ("A",)}
    pushed = ReportedTask(**asdict(TASK) | work, text="", refused_hosts=())
    facts = {fact.label: fact.text for fact in task_facts(pushed, 0)}
    assert (facts["pr"], facts["link"]) == (WORDS, PULL.url) and facts["work"].endswith("on fix, not merged")
    merged = replace(pushed, state=TaskState.DONE, commit="def", pull_request=replace(PULL, state="merged"))
    assert (task_word(pushed), task_word(merged)) == ("in review", "merged")


def test_a_held_comment_and_a_url_stay_text_on_a_tasks_page():
    comment = ForgeComment(
        id="1", author="a\x1b[2J\nb", may_write=False, text="one\u200b\r\n\x1b[2Jtwo", path="f", line=3
    )
    task = Task(**asdict(TASK) | {"pull_request": replace(PULL, url="u\x1b[2J")}, text="", held_comments=(comment,))
    drawn = text_of(task_text(task, Palette(), 80))
    assert re.search(r"by a \[2J b \(may not write.*\) on f:3\s*\n│ one<U\+200B>\s*\n│ <U\+001B>\[2Jtwo", drawn)
    assert "\x1b" not in drawn and "<ESC>" not in drawn


def test_both_forms_of_the_dashboard_queue_a_pull_request_with_a_review():
    for open_form, before_pr, before_review in (("queue_for", 3, 1), ("queue_in_worktree", 2, 5)):
        state, requests = DashboardDriver([INFO]).state, Mock(hosts=[None])
        getattr(QueueActions(state, requests), open_form)(INFO)
        for key in ("x", *["tab"] * before_pr, " ", "up", " ", "down", *["tab"] * before_review, *"me"):
            state.form.press(key)
        state.form.submit()
        assert "choose one" in requests.reopen.call_args.args[1] and not requests.run.called
        state.form.press(f"field {before_pr - 1}")
        state.form.submit()
        requests.run.call_args.args[1](client := Mock(problems=()))
        asked = client.add_task.call_args.kwargs
        assert (asked["pr"], asked["merge"], asked["review"]) == (True, False, "me")
