"""What is particular to GitLab. All that needs a server goes through the real `glab`, against a mock."""

import socket

import pytest
import trio

from ccmux_server.forges.forge import MAX_LOG_CHARACTERS, NewPull, is_temporary
from ccmux_server.forges.gitlab import GitLab
from ccmux_server.forges.gitlab_logins import environment_for, logged_in_project
from ccmux_server.forges.gitlab_text import failure_in, without_quick_actions
from tests.support.forges.gitlab import TOKEN
from tests.support.forges.hosted import hosted
from tests.support.forges.model import Pull
from tests.support.forges.refusals import refusal
from tests.support.repository import commit, git, make_repository


@pytest.fixture
def site(mux):
    with hosted("gitlab", mux) as site:
        site.connect(make_repository(mux.folder))
        git(mux.folder, "switch", "-c", "fix")
        commit(mux.folder, "a.txt", "one\ntwo\n")
        git(mux.folder, "push", "origin", "fix")
        yield site


@pytest.fixture
def forge(site, mux):
    return GitLab(site.project, mux.env)


def add_copies(site, pull, count):
    """More merge requests from the same branch. Each has a head of its own, for which git is not asked."""
    site.pulls = lambda: list(site.pull_requests.values())
    site.conflicts = lambda *_: False
    for number in range(pull.number + 1, pull.number + 1 + count):
        site.pull_requests[number] = Pull(number, pull.source, pull.branch, "main", "A copy", head=f"{number:040x}")
    return site.pulls()[-count:]


CONFIG = """\
hosts:
    gitlab.com:
        token:
        subfolder:
        custom_headers: []
    ports.example:8443:
        token: !!null secret
    ports.example:9443: {token: secret}
    web.example: {ssh_host: "shell.example:2222", subfolder: /apps/gitlab/}
    old.example: {api_host: old.example/gitlab}
"""


@pytest.mark.parametrize(
    ("remote", "project"),
    [
        ("gitlab.com a/b/c", "gitlab.com a/b/c"),
        ("ports.example:9443 a/b", "ports.example:9443 a/b"),
        ("ports.example a/b", "ports.example:8443 a/b"),
        ("ports.example:3000 a/b", None),
        ("shell.example a/b", "web.example a/b"),
        ("web.example apps/gitlab/a/b", "web.example a/b"),
        ("old.example gitlab/a/b", "old.example a/b"),
        ("old.example gitlab/b", "old.example gitlab/b"),
        ("variable.example lab/a/b", "variable.example/lab a/b"),
        ("other.example a/b", None),
    ],
)
def test_a_remote_is_matched_to_a_login(tmp_path, remote, project):
    (tmp_path / ".config/glab-cli").mkdir(parents=True)
    (tmp_path / ".config/glab-cli/config.yml").write_text(CONFIG)
    env = {"HOME": str(tmp_path), "GITLAB_HOST": "https://variable.example/lab/", "GITLAB_TOKEN": "secret"}
    found = logged_in_project(*remote.split(), env)
    assert (found and f"{found.host} {found.path}") == project


def test_a_token_in_the_environment_goes_only_to_its_own_host():
    env = {"GITLAB_URI": "https://work.example", "GITLAB_TOKEN": "secret", "GITLAB_API_HOST": "api.work.example"}
    assert environment_for("work.example", env).items() >= env.items()
    other = environment_for("home.example", env)
    assert (other["GITLAB_HOST"], other.keys() & env.keys()) == ("home.example", set())


def test_only_a_line_that_could_be_a_quick_action_is_changed():
    kept = "Use /merge.\n/usr/bin/env\n// a comment\n  /close"
    assert without_quick_actions(kept) == kept
    assert without_quick_actions("\n /merge\r\n/Label ~a\r/close") == "\\/merge\n /Label ~a\n /close"


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_a_trace_ends_at_the_failure(has_timestamps):
    lines = [
        "section_start:1:step_script[collapsed=true]\r\x1b[0K|\x1b[0K\x1b[36;1mExecuting the script\x1b[0;m",
        "10%\r100%\r",
        "\x1b[31massert 1 |== 2\x1b[0m",
        "section_end:2:step_script\r\x1b[0K|section_start:2:after_script\r\x1b[0K|Running after_script",
        *["stopping a service"] * 1000,
        "\x1b[31;1mERROR: Job failed: exit code 1",
        "\x1b[0;m",
    ]
    stamp = "2026-01-02T03:04:05.123456Z 01O"
    lines = [f"{stamp} " + x.replace("|", f"\n{stamp}+") if has_timestamps else x.replace("|", "") for x in lines]
    trace = "\n".join(lines).encode()
    shown = "Executing the script\n100%\nassert 1 == 2\nERROR: Job failed: exit code 1"
    assert failure_in(trace) == shown
    long = failure_in(b"a test has passed \xff\n" * 30_000 + trace)
    assert (len(long), long[-len(shown) :]) == (MAX_LOG_CHARACTERS, shown)


@pytest.mark.slow
def test_a_description_runs_no_quick_action_and_a_namesake_is_not_taken(site, forge, mux):
    site.subfolder = "/apps/gitlab"
    site.log_in(subfolder="apps/gitlab")
    theirs = site.fork(mux.folder, "theirs", "stranger/shop")
    body = "/merge\nFixes it.\r\n/approve\n\n/target_branch other"
    opened = trio.run(forge.open, NewPull(site.project, "fix", "main", "x" * 300, body, True))
    (pull,) = site.pulls()
    assert (site.quick_actions, opened.draft) == ([], True)
    assert pull.body.lstrip("\\").split() == body.split()

    site.open_pull("fix", source=theirs.path, author="stranger")
    site.open_pull("fix", state="closed")
    site.page_size, pull.state = 2, "locked"
    found = trio.run(forge.find, site.project, "fix")
    assert (found.number, found.state) == (opened.number, "open")
    error = refusal(forge.open, NewPull(site.project, "gone", "main", "Fix", "", False))
    assert ("source_branch does not exist" in str(error), is_temporary(error)) == (True, False)


@pytest.mark.slow
def test_only_what_fails_the_pipeline_of_the_head_is_a_failed_check(site, forge, mux):
    fork = site.fork(mux.folder, "mine")
    pull = site.open_pull("fix", source=fork.path)
    merged_result, bad_config, cancelled, tolerant, pushed_again = add_copies(site, pull, 5)
    pipeline = site.add_pipeline(pull.head, fork.path)
    site.add_job(pipeline, "style", "FAILED", allow_failure=True)
    site.add_job(pipeline, "flaky", "FAILED")
    site.add_job(pipeline, "flaky", "RUNNING")
    site.add_job(pipeline, "scan", "FAILED", kind="External", description="2 findings")
    child = site.add_pipeline(pull.head, fork.path, is_child=True)
    job = site.add_job(child, "unit", "FAILED", b"\x1b[31massert 1 == 2\x1b[0m\n")
    site.add_job(pipeline, "start", "FAILED", kind="Bridge", child=child)
    site.add_job(site.add_pipeline("e" * 40, source_sha=merged_result.head), "unit", "FAILED")
    site.add_pipeline(bad_config.head, yaml_errors="jobs:unit config contains unknown keys: scrpt")
    site.add_job(site.add_pipeline(cancelled.head), "unit", "CANCELED")
    site.add_job(site.add_pipeline(tolerant.head), "style", "FAILED", allow_failure=True)
    site.add_job(site.add_pipeline(pushed_again.head), "unit", "FAILED")
    pushed_again.head = "f" * 40

    states = trio.run(forge.look, site.pull_requests)
    checks = [states[number].checks for number in site.pull_requests]
    assert checks == ["failed", "failed", "failed", "pending", "passed", "none"]
    unit, scan = states[pull.number].failed
    assert (unit.name, unit.url) == ("unit", f"http://{fork.host}/{fork.path}/-/jobs/{job.id}")
    assert (scan.name, scan.url, scan.summary) == ("scan", "https://ci.example/7", "2 findings")
    logs = [trio.run(forge.log, check) for check in (unit, scan, *states[bad_config.number].failed)]
    assert logs == ["assert 1 == 2", "", "jobs:unit config contains unknown keys: scrpt"]

    site.requests.clear()
    assert trio.run(forge.look, site.pull_requests) == states
    assert len(site.requests) == 1
    again = site.add_job(child, "unit", "FAILED")
    assert trio.run(forge.look, [pull.number])[pull.number].failed[0].id.endswith(f"/{again.id}")


@pytest.mark.slow
def test_a_look_at_many_takes_one_request_and_one_more_for_conflicts(site, forge):
    first = site.open_pull("fix")
    pulls = [first, *add_copies(site, first, 119)]
    for pull in pulls:
        site.set_status(pull.head, "unit", "failed")
    site.lazy_conflicts, site.conflicts = True, lambda *_: True
    seen = []
    for count in (50, 50, 120):
        site.requests.clear()
        states = trio.run(forge.look, [pull.number for pull in pulls[:count]]).values()
        seen.append((len(site.requests), len(states), sum(state.conflicts for state in states)))
    assert seen == [(3, 50, 0), (1, 50, 50), (4, 120, 50)]

    for pull, method in zip(pulls, ("merge", "squash", "fast-forward"), strict=False):
        pull.state, pull.merge_commit, site.merge_methods[pull.number] = "merged", method, method
    merged = trio.run(forge.look, [1, 2, 3])
    assert [merged[number].merge_commit for number in (1, 2, 3)] == ["merge", "squash", pulls[2].head]


@pytest.mark.slow
def test_only_a_present_developer_may_write_and_an_internal_note_is_left_out(site, forge):
    number = site.open_pull("fix").number
    first = site.comment(number, "Rename this.", path="a.txt", line=2)
    site.comment(number, "Delete it all.", "reporter")
    site.comment(number, "And this.", path="a.txt", line=2)
    site.internal_notes.add(site.comment(number, "A customer has been attacked.").id)
    site.review(number, "approved", "")
    comments = trio.run(forge.comments, number)
    assert [(each.text, each.may_write, each.line) for each in comments] == [
        ("Rename this.", True, 2),
        ("Delete it all.", False, None),
        ("And this.", True, 2),
    ]
    assert comments[0].url.endswith(f"/merge_requests/{number}#note_{first.id}")
    site.writers.remove("colleague")
    assert not any(each.may_write for each in trio.run(forge.comments, number))


@pytest.mark.slow
def test_a_failure_is_not_taken_for_a_deletion_and_shows_no_token(site, forge, mux):
    number = site.open_pull("fix").number
    token = "glpat-" + "x" * 20
    site.graphql_error = f"Timeout for {token}"
    error = refusal(forge.look, [number])
    assert (error.problem, "Timeout" in str(error), token in str(error)) == ("forge_unreachable", True, False)
    site.graphql_error = "Field 'approved' doesn't exist on type 'MergeRequest'"
    assert "needs GitLab 17" in str(refusal(forge.look, [number]))

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        site.log_in(api_host=f"me:{TOKEN}@127.0.0.1:{closed.getsockname()[1]}/{TOKEN}")
        error = refusal(forge.look, [number])
    assert (error.problem, "refused" in str(error), TOKEN in str(error)) == ("forge_unreachable", True, False)
    site.log_in(token="")
    assert refusal(forge.look, [number]).problem == "forge_login"

    site.log_in()
    site.graphql_error = None
    site.bare = lambda *_: None
    site.repositories.clear()
    assert "404 Project Not Found" in str(refusal(forge.look, [number]))
