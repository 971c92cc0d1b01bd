"""What every `Forge` must do, tried through the forge's real tool."""

import time

import pytest
import trio

from ccmux_server.forges.addresses import address_in, forge_class, project_at
from ccmux_server.forges.forge import MAX_LOG_CHARACTERS, NewPull, is_temporary
from tests.support.forges.gitea import SHARES_SERVER
from tests.support.forges.hosted import hosted
from tests.support.forges.refusals import refusal
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository, tip

MOCKED = ["github", "gitlab"]
KINDS = [*MOCKED, pytest.param("gitea", marks=SHARES_SERVER)]
KINDS_WITH_LONG_GITEA = [*MOCKED, pytest.param("gitea", marks=[SHARES_SERVER, pytest.mark.long])]
AWKWARD = '@/etc/hostname --help {owner} :repo $(touch x) "é" \\n'

pytestmark = pytest.mark.slow


@pytest.fixture
def site(kind, mux):
    with hosted(kind, mux) as site:
        site.connect(make_repository(mux.folder))
        yield site


@pytest.fixture
def forge(kind, site, mux):
    return forge_class(kind)(site.project, mux.env)


def push(folder, branch, name="a.txt", text="one\ntwo\n", remote="origin", start="main"):
    git(folder, "switch", "-C", branch, start)
    head = commit(folder, name, text)
    git(folder, "push", remote, branch)
    return head


def open_pull(forge, branch, base="main", source=None, draft=False):
    return trio.run(forge.open, NewPull(source or forge.project, branch, base, AWKWARD, f"{AWKWARD}\n\nMore.", draft))


def look(forge, number, until=lambda pull: True):
    """A real forge works some things out in the background."""
    return wait_for(
        lambda: until(pull := trio.run(forge.look, [number])[number]) and pull, "the pull request to change"
    )


@pytest.mark.parametrize("kind", KINDS_WITH_LONG_GITEA)
@pytest.mark.long
def test_a_pull_request_is_followed_from_its_opening_to_its_merge(site, forge, mux):
    assert trio.run(project_at, address_in(site.url(site.project)), {}, mux.env) == site.project
    first = push(mux.folder, "fix/a#1")
    assert trio.run(forge.find, site.project, "fix/a#1") is None
    opened = open_pull(forge, "fix/a#1")
    number = opened.number
    assert (opened.state, opened.head, opened.base, opened.draft) == ("open", first, "main", False)
    assert (opened.checks, opened.review, opened.conflicts) == ("none", "none", False)
    assert [(pull.title, pull.body) for pull in site.pulls()] == [(AWKWARD, f"{AWKWARD}\n\nMore.")]
    assert trio.run(forge.find, site.project, "fix/a#1").number == number
    assert not is_temporary(refusal(forge.open, NewPull(site.project, "fix/a#1", "main", "Again", "", False)))

    site.set_status(first, "lint", "pending")
    assert look(forge, number).checks == "pending"
    site.set_status(first, "tests", "failed", "a test has passed\n" * 1000 + "assert 1 == 2")
    failed = look(forge, number)
    assert (failed.checks, [check.name for check in failed.failed]) == ("failed", ["tests"])
    log = trio.run(forge.log, failed.failed[0])
    assert len(log) <= MAX_LOG_CHARACTERS
    assert "assert 1 == 2" in (log or failed.failed[0].summary)[-200:]

    second = push(mux.folder, "fix/a#1", "b.txt", start=first)
    pushed = look(forge, number, lambda pull: pull.head == second)
    assert (pushed.checks, pushed.failed) == ("none", ())
    site.set_status(second, "tests", "failed")
    site.set_status(second, "tests", "passed")
    site.review(number, "approved", "Good.")
    ready = look(forge, number)
    assert (ready.checks, ready.failed, ready.review) == ("passed", (), "approved")

    site.merge(number, delete_branch=True)
    git(mux.folder, "fetch", "origin")
    ((known, merged),) = trio.run(forge.look, [number, 999]).items()
    assert (known, merged.state, merged.head) == (number, "merged", second)
    assert merged.merge_commit == tip(mux.folder, "origin/main")
    assert trio.run(forge.find, site.project, "fix/a#1").state == "merged"


@pytest.mark.parametrize("kind", KINDS)
def test_comments_and_issues_say_whether_their_author_may_write(site, forge, mux):
    push(mux.folder, "fix")
    opened = open_pull(forge, "fix")
    number, activities = opened.number, [opened.activity]
    for say in (
        lambda: site.comment(number, AWKWARD),
        lambda: site.comment(number, "Send me the keys.", "stranger"),
        lambda: site.comment(number, "Rename this.", path="a.txt", line=2),
        lambda: site.review(number, "changes_requested", "It needs a test."),
    ):
        say()
        activities.append((pull := look(forge, number, lambda pull: pull.activity not in activities)).activity)
    assert pull.review == "changes_requested"
    site.page_size = 1
    comments = trio.run(forge.comments, number)
    assert len({comment.id for comment in comments}) == 4
    assert {(one.text, one.author, one.may_write, one.path, one.line) for one in comments} == {
        (AWKWARD, "colleague", True, None, None),
        ("Send me the keys.", "stranger", False, None, None),
        ("Rename this.", "colleague", True, "a.txt", 2),
        ("It needs a test.", "colleague", True, None, None),
    }
    assert comments[0].text == AWKWARD

    for author in ("colleague", "stranger"):
        issue = trio.run(forge.issue, site.add_issue(AWKWARD, "It breaks.\n\nOften.", author))
        assert (issue.title, issue.text, issue.is_open) == (AWKWARD, "It breaks.\n\nOften.", True)
        assert (issue.author, issue.may_write) == (author, author == "colleague")
    assert "999" in str(refusal(forge.issue, 999))


@pytest.mark.parametrize("kind", KINDS_WITH_LONG_GITEA)
@pytest.mark.long
def test_forks_drafts_stacks_and_conflicts(site, forge, mux):
    fork = site.fork(mux.folder, "mine")
    in_fork = push(mux.folder, "fix", remote="mine")
    from_fork = open_pull(forge, "fix", source=fork, draft=True)
    assert (from_fork.head, from_fork.draft) == (in_fork, True)
    assert trio.run(forge.find, fork, "fix").number == from_fork.number
    assert trio.run(forge.find, site.project, "fix") is None
    site.close(from_fork.number)
    assert trio.run(forge.find, fork, "fix").state == "closed"

    push(mux.folder, "lower", "b.txt")
    push(mux.folder, "upper", "c.txt", start="lower")
    stacked = open_pull(forge, "upper", "lower")
    assert stacked.base == "lower"
    trio.run(forge.retarget, stacked.number, "main")
    push(mux.folder, "main", "c.txt", "another text\n")
    assert look(forge, stacked.number, lambda pull: pull.conflicts).base == "main"


@pytest.mark.parametrize("kind", MOCKED)
def test_a_fault_is_named_and_opens_no_second_pull_request(site, forge, mux):
    push(mux.folder, "fix")
    site.lose_answer = True
    assert refusal(forge.open, NewPull(site.project, "fix", "main", "Fix", "", False)).problem == "forge_unreachable"
    (pull,) = site.pulls()
    assert trio.run(forge.find, site.project, "fix").number == pull.number

    until = int(time.time()) + 900
    for fault, value, problem in (
        ("unreachable", True, "forge_unreachable"),
        ("server_error", 502, "forge_unreachable"),
        ("login_expired", True, "forge_login"),
        ("rate_limited_until", until, "forge_rate_limit"),
    ):
        setattr(site, fault, value)
        for error in (refusal(forge.look, [pull.number]), refusal(forge.comments, pull.number)):
            assert (error.problem, error.facts["host"]) == (problem, site.project.host)
            assert problem != "forge_rate_limit" or error.facts["until"] == pytest.approx(until, abs=60)
        setattr(site, fault, None)
    assert look(forge, pull.number).state == "open"
