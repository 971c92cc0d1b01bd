"""What is particular to GitHub, tried with the real `gh` against the mock."""

import collections
import subprocess
import time

import pytest
import trio

from ccmux_server.forges import github, github_api
from ccmux_server.forges.forge import ForgeProject, NewPull
from ccmux_server.forges.github import GitHub
from ccmux_server.forges.github_checks import failure_in
from tests.support.forges.github import ENTERPRISE_HOST, HOST, HOURLY_LIMIT, TOKEN, serve
from tests.support.forges.github_graphql import Query
from tests.support.forges.hosted import forge_program
from tests.support.forges.refusals import refusal
from tests.support.repository import commit, git, make_repository, tip


@pytest.fixture
def site(mux, request):
    """The project has the branch `fix`."""
    with serve(mux, getattr(request, "param", HOST)) as site:
        mux.env |= site.env
        site.connect(make_repository(mux.folder))
        git(mux.folder, "switch", "-c", "fix")
        commit(mux.folder, "a.txt", "one\ntwo\n")
        git(mux.folder, "push", "origin", "fix")
        yield site


@pytest.fixture
def forge(site, mux):
    return GitHub(site.project, mux.env)


def open_many(site, count):
    """Pull requests that each have a head of their own."""
    start = tip(site.bare(), "fix")
    stream = "".join(
        f"commit refs/heads/b{n}\ncommitter Test <test@example.com> {n + 1} +0000\ndata 0\nfrom {start}\n\n"
        for n in range(count)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=site.bare(), input=stream, text=True, check=True)
    return [site.open_pull(f"b{n}") for n in range(count)]


def test_the_latest_run_of_each_check_counts(site, forge):
    push, app, status = {"event": "push"}, {"app": "coverage"}, {"app": None}
    cases = [
        ("passed", [("a", "neutral", {}), ("b", "skipped", {}), ("c", "passed", status)]),
        ("passed", [("a", "cancelled", {}), ("a", "failed", {}), ("a", "passed", {})]),
        ("pending", [("a", "failed", {}), ("a", "pending", {})]),
        ("pending", [("a", "passed", {}), ("b", "cancelled", {})]),
        ("pending", [("a", "action_required", {})]),
        ("pending", [("a", "pending", status)]),
        ("failed", [("a", "timed_out", {}), ("b", "cancelled", {}), ("c", "pending", {})]),
        ("failed", [("a", "failed", {"workflow": "Docs"}), ("a", "passed", {})]),
        ("failed", [("a", "failed", push), ("a", "passed", {})]),
        ("failed", [("a", "failed", app), ("a", "passed", {})]),
        ("failed", [("a", "error", status), ("a", "passed", {})]),
        ("failed", [("a", "too_long", {}), ("b", "cancelled", {})]),
        ("failed", [("a", "failed", {}), *((name, "passed", {}) for name in "bcde")]),
    ]
    pulls = open_many(site, len(cases))
    for pull, (_, runs) in zip(pulls, cases, strict=True):
        for name, state, origin in runs:
            site.set_status(pull.head, name, state, "Its own words.", **origin)
    site.page_size = 2
    found = list(trio.run(forge.look, [pull.number for pull in pulls]).values())
    assert [(one.checks, [check.name for check in one.failed]) for one in found] == [
        (checks, ["a"] * (checks == "failed")) for checks, _ in cases
    ]
    assert len(site.requests) == 4
    assert "maximum execution time" in found[11].failed[0].summary
    assert trio.run(forge.log, found[9].failed[0]) == found[10].failed[0].summary == "Its own words."
    assert trio.run(forge.log, found[10].failed[0]) == ""

    site.listed_commit = pulls[-1].head
    assert trio.run(forge.look, [1])[1].checks == "passed"
    site.may_read_checks = False
    assert "fine-grained token" in str(refusal(forge.look, [1]))


def stamped(*lines):
    return "\ufeff" + "".join(f"2026-01-01T00:00:{second:02}.5000000Z {text}\r\n" for second, text in lines)


def test_a_log_ends_with_the_step_that_failed():
    clean_up = [(9, "Post job cleanup."), (9, "git version 2")]
    log = stamped(
        (1, "##[group]Run lint"),
        (1, "##[error]This step may fail."),
        (5, "##[group]Run tests"),
        (5, "##[error]a.py: the first fault"),
        (6, "\x1b[31mFAILED\x1b[0m test_b"),
        (6, "##[error]Process completed with exit code 1."),
        (6, "##[group]Run upload"),
        (7, "##[error]There is nothing to upload."),
        *clean_up,
    )
    found = failure_in(log.encode(), "2026-01-01T00:00:05Z")
    assert found.startswith("##[group]Run lint\n")
    assert found.endswith("the first fault\nFAILED test_b\n##[error]Process completed with exit code 1.")
    assert failure_in(stamped((1, "Killed"), *clean_up).encode(), "") == "Killed"


@pytest.mark.parametrize("site", [ENTERPRISE_HOST], indirect=True)
def test_a_log_from_an_enterprise_host_with_any_gh(site, forge, mux, monkeypatch):
    job = site.set_status(site.open_pull("fix").head, "tests", "failed", "assert 1 == 2")
    (check,) = trio.run(forge.look, [1])[1].failed
    assert (log := trio.run(forge.log, check)).endswith("assert 1 == 2\n##[error]Process completed with exit code 1.")

    (mux.bin / "gh").unlink()
    flag = "--allow-escape-sequences"
    old = f'case "$*" in *{flag}*) echo "unknown flag: {flag}" >&2; exit 1;; esac'
    mux.script("gh", f'{old}; exec {forge_program("gh")} "$@" {flag}')
    assert trio.run(forge.log, check) == log
    monkeypatch.setattr(github_api, "MAX_OUTPUT_BYTES", 1000)
    assert trio.run(forge.log, check) == ""
    site.whole_logs[job.id] = None, None
    assert trio.run(forge.log, check) == ""


@pytest.mark.slow
def test_only_a_person_who_may_write_now_is_a_writer(site, forge):
    site.open_pull("fix")
    site.writers |= {"ghost", "robot", "robot[bot]"}
    for author in ("colleague", "stranger", "robot[bot]", "ghost", None):
        site.comment(1, "Change it.", author)
    assert [one.may_write for one in trio.run(forge.comments, 1)] == [True, False, False, False, False]
    for author in ("robot[bot]", None):
        assert not trio.run(forge.issue, site.add_issue("Title", "", author)).may_write

    number = site.add_issue("Title", "")
    for account in ("colleague", "me"):  # GitHub tells permissions only to a user who may write
        site.writers.remove(account)
        assert not trio.run(forge.issue, number).may_write
        site.writers.add(account)
    site.on_request = lambda request: "permission" in request.path and setattr(site, "secondary_limit", {})
    assert refusal(forge.issue, number).problem == "forge_rate_limit"


@pytest.mark.slow
def test_what_asks_for_no_change_is_left_out(site, forge, monkeypatch):
    site.open_pull("fix")
    site.comment(1, "On a line.", path="a.txt", line=2)
    site.review(1, "approved", "Good.")
    site.review(1, "dismissed", "No longer so.")
    site.review(1, "commented", "A thought.")
    site.comment(1, "Last.")
    unsubmitted = site.comment(1, "Not yet.", "me", "a.txt", 1)
    unsubmitted.verdict = "pending"
    comments = trio.run(forge.comments, 1)
    assert [(one.text, one.code) for one in comments] == [("On a line.", "+two"), ("A thought.", ""), ("Last.", "")]
    before = trio.run(forge.look, [1])[1].activity
    unsubmitted.verdict = "commented"
    assert trio.run(forge.look, [1])[1].activity != before
    monkeypatch.setattr(github, "MAX_COMMENTS", 4)
    assert "more than 4 comments" in str(refusal(forge.comments, 1))


def test_reviews_count_with_and_without_a_rule_that_requires_them(site, forge):
    cases = [
        [("colleague", "approved"), ("colleague", "commented"), ("stranger", "changes_requested")],
        [("colleague", "changes_requested"), ("colleague", "approved"), ("me", "approved")],
        [("colleague", "changes_requested"), ("me", "approved")],
        [("stranger", "approved"), ("colleague", "dismissed")],
    ]
    for pull, reviews in zip(open_many(site, 4), cases, strict=True):
        for author, verdict in reviews:
            site.review(pull.number, verdict, "", author)
    for site.required_approvals, first in ((0, "approved"), (2, "none")):
        found = [pull.review for pull in trio.run(forge.look, [1, 2, 3, 4]).values()]
        assert found == [first, "approved", "changes_requested", "none"]


@pytest.mark.long
def test_a_branch_is_known_by_its_repository_and_not_by_its_name(site, forge, mux):
    site.fork(mux.folder, "theirs", "stranger/shop")
    fork = site.fork(mux.folder, "mine", "team/another-name")
    site.former_paths["team/old-name"] = site.project.path
    renamed = GitHub(ForgeProject("github", HOST, "team/old-name"), mux.env)
    own = trio.run(renamed.open, NewPull(fork, "fix", "main", "Fix", "", False))
    assert site.pulls()[0].source == fork.path
    site.close(site.open_pull("fix", source=fork.path).number)
    site.open_pull("fix", source="stranger/shop")
    site.page_size = 1
    assert trio.run(renamed.find, ForgeProject("github", HOST, "Team/Another-Name"), "fix").number == own.number
    site.page_size = 100
    assert trio.run(forge.find, site.project, "fix") is None
    assert "is a pull request" in str(refusal(forge.issue, own.number))
    assert "Base ref must be a branch" in str(refusal(forge.open, NewPull(fork, "fix", "nope", "Fix", "", False)))
    # A project that the token cannot see must not look as if its pull requests were gone.
    hidden = GitHub(ForgeProject("github", HOST, "team/hidden"), mux.env)
    assert "team/hidden" in str(refusal(hidden.look, [1]))


def test_a_secondary_limit_says_how_long_to_wait(site, forge):
    for site.secondary_limit, wait in (({"Retry-After": 600}, 600), ({}, 60)):
        before = time.time()
        error = refusal(forge.look, [1])
        assert error.problem == "forge_rate_limit"
        assert before <= error.facts["until"] - wait <= time.time()


def test_no_secret_is_in_an_error_and_no_text_in_an_argument(site, mux):
    (mux.bin / "gh").unlink()
    mux.script("gh", f'echo "$@" >>{mux.root}/arguments; exec {forge_program("gh")} "$@"')
    forge = GitHub(site.project, mux.env | {"GH_DEBUG": "api", "GH_FORCE_TTY": "1", "CLICOLOR_FORCE": "1"})
    pull = trio.run(forge.open, NewPull(site.project, "fix", "main", "Words", "Words", False))
    assert "Words" not in (mux.root / "arguments").read_text()

    site.set_status(pull.head, "tests", "failed")
    (check,) = trio.run(forge.look, [1])[1].failed
    site.on_request = lambda request: setattr(site, "unreachable", "sig" in request.query)
    error = refusal(forge.log, check)
    assert (error.problem, "logs.localhost" in str(error), "signature" in str(error)) == (
        "forge_unreachable",
        True,
        False,
    )

    (mux.home / ".config/gh/hosts.yml").unlink()
    assert refusal(forge.look, [1]).problem == "forge_login"
    mux.script("gh", f'echo "bad: $GH_TOKEN {TOKEN} http://me:password@proxy.localhost" >&2; exit 1')
    error = refusal(GitHub(site.project, mux.env | {"GH_TOKEN": "0123abcd"}).look, [1])
    assert error.cause.endswith("bad: … … http://…@proxy.localhost")


@pytest.mark.slow
def test_following_fifty_pull_requests_takes_under_a_fifth_of_the_hourly_limit(site, forge):
    """In the hour there is a look every 30 s, and each pull request has two rounds of comments and two failed jobs."""
    example = "{ viewer { repositories(first: 100) { issues(first: 50) { labels(first: 60) { name } } } } }"
    assert Query(example, {}).points() == 51  # as in GitHub's documentation
    pulls = open_many(site, 50)
    for pull in pulls:
        site.set_status(pull.head, "tests", "failed")
        site.comment(pull.number, "Change it.")
        site.comment(pull.number, "And this.", "stranger")

    found = trio.run(forge.look, [pull.number for pull in pulls])
    assert len(found) == 50
    looks, site.used = site.used, collections.Counter()
    trio.run(forge.comments, 1)
    trio.run(forge.log, found[1].failed[0])
    hour = {limit: looks[limit] * 120 + site.used[limit] * 50 * 2 for limit in ("graphql", "core")}
    assert min(hour.values()) > 0
    assert sum(hour.values()) < HOURLY_LIMIT / 5, hour
