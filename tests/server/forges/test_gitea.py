"""What is particular to Gitea, tried with the real server and the real `tea`."""

import http.server
import json
import tempfile
import threading
import time
from types import SimpleNamespace

import pytest
import trio

from ccmux.errors import CcmuxError
from ccmux_server.forges import gitea, tea
from ccmux_server.forges.addresses import address_in
from ccmux_server.forges.forge import ForgeProject, NewPull
from ccmux_server.forges.gitea import Gitea
from tests.support.forges.gitea import PAGE, SHARES_SERVER, log_in
from tests.support.forges.hosted import forge_program, hosted
from tests.support.mux import wait_for
from tests.support.repository import commit, git, make_repository

TOKEN = "0123456789abcdef" * 2 + "01234567"


@pytest.fixture
def site(mux):
    with hosted("gitea", mux) as site:
        site.connect(make_repository(mux.folder))
        yield site


@pytest.fixture
def forge(site, mux):
    return Gitea(site.project, mux.env)


@pytest.fixture
def only_tea(mux):
    """The folder for tea's config."""
    (mux.bin / "tea").symlink_to(forge_program("tea"))
    mux.env["XDG_CONFIG_HOME"] = str(mux.root / "config")
    return mux.root / "config"


def open_pull(forge, branch, title="Fix"):
    return trio.run(forge.open, NewPull(forge.project, branch, "main", title, "", False)).number


def test_the_login_is_chosen_by_the_remotes_host_port_and_path(only_tea, mux):
    log_in(
        only_tea,
        {"name": "plain", "url": "https://Code.test/", "token": TOKEN},
        {"name": "port", "url": "https://code.test:3000", "token": TOKEN, "ssh_host": "ssh.code.test:2222"},
        {"name": "first", "url": "https://tools.test/old", "token": TOKEN},
        {"name": "default", "url": "https://tools.test/git", "token": TOKEN, "default": True},
    )
    for url, host in {
        "https://code.test:443/team/calc.git": "code.test",
        "https://code.test:3000/team/calc": "code.test:3000",
        "ssh://git@ssh.code.test:2222/team/calc.git": "code.test:3000",
        "https://tools.test/old/team/calc.git": "tools.test/old",
        "git@tools.test:team/calc.git": "tools.test/git",
        "https://code.test:4000/team/calc": None,
        "https://tools.test/other/team/calc": None,
    }.items():
        found = trio.run(Gitea.with_login, *address_in(url)[:2], mux.env)
        assert found == (host and ForgeProject("gitea", host, "team/calc")), url


def test_each_fault_is_named_without_the_token(only_tea, mux):
    answer, paths = SimpleNamespace(), []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(answer.status)
            self.send_header("Retry-After", "900")
            self.end_headers()
            self.wfile.write(json.dumps({"message": f"no access for {self.headers['Authorization']}"}).encode())

        def log_message(self, *_):
            pass

    def refusal():
        with pytest.raises(CcmuxError) as caught:
            trio.run(forge.look, [1])
        assert TOKEN not in f"{caught.value} {caught.value.facts}"
        return caught.value

    with http.server.HTTPServer(("127.0.0.1", 0), Proxy) as server:
        host = f"127.0.0.1:{server.server_port}/git"
        forge = Gitea(ForgeProject("gitea", host, "team/calc"), mux.env)
        assert refusal().problem == "forge_login"
        log_in(only_tea, {"name": "--help", "url": f"http://{host}", "token": TOKEN})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        errors = {}
        try:
            for answer.status in (401, 429, 502, 200, 403, 404):
                errors[answer.status] = refusal()
        finally:
            server.shutdown()
    problems = [error.problem for error in (*errors.values(), refusal())]
    unreachable = "forge_unreachable"
    assert problems == ["forge_login", "forge_rate_limit", unreachable, unreachable, "", "", unreachable]
    assert errors[429].facts["until"] == pytest.approx(time.time() + 900, abs=300)
    assert "no access for" in str(errors[403])
    assert paths[0] == "/git/api/v1/repos/team/calc/pulls/1"


@SHARES_SERVER
@pytest.mark.slow
def test_only_those_who_may_push_count_as_writers_and_no_page_is_missed(site, forge, mux, monkeypatch):
    git(mux.folder, "switch", "-c", "fix,1")
    head = commit(mux.folder, "a.txt", "one\ntwo\n")
    git(mux.folder, "push", "origin", "fix,1")
    fork = site.fork(mux.folder, "theirs", "stranger")
    theirs = site.ask("stranger", "POST", "pulls", head="stranger:fix,1", base="main", title="Mine")["number"]
    assert trio.run(forge.find, site.project, "fix,1") is None
    assert trio.run(forge.find, fork, "fix,1").number == theirs

    run_tool, arguments = tea.run_tool, []
    monkeypatch.setattr(tea, "run_tool", lambda *given: arguments.extend(given[3:]) or run_tool(*given))
    monkeypatch.setattr(tempfile, "tempdir", str(mux.home))
    number = open_pull(forge, "fix,1", "A private title")
    assert "private title" not in " ".join(arguments)
    assert not list(mux.home.glob("ccmux-*"))

    def writers():
        comments = trio.run(forge.comments, number)
        assert [comment.text for comment in comments] == [f"From {name}." for name in names]
        return {comment.author for comment in comments if comment.may_write}

    def add_team(name, code, *members):
        units = {"repo.code": code, "repo.pulls": code, "repo.issues": "write"}
        fields = {"name": name, "permission": "read", "units_map": units, "includes_all_repositories": True}
        team = site.server.ask("owner", "POST", f"orgs/{site.organisation}/teams", **fields)
        for member in members:
            site.server.ask("owner", "PUT", f"teams/{team['id']}/members/{member}")

    names = ["owner", "colleague", "developer", "tester", "guest", "stranger", "me"]
    for name in names[2:5]:
        site.server.add_account(name)
    site.ask("owner", "PUT", "collaborators/guest", permission="read")
    add_team("developers", "write", "developer", "me")
    for name in names:
        site.review(number, "commented", f"From {name}.", name)
    site.review(number, "changes_requested", "From stranger.", "stranger")
    names.append("stranger")
    line = [{"path": "a.txt", "new_position": 1, "body": "Not sent yet."}]
    site.ask("me", "POST", f"pulls/{number}/reviews", event="PENDING", body="Not sent yet.", comments=line)
    assert writers() == {"owner", "colleague", "developer", "me"}
    # Gitea now lists `tester` with the writers, and tells `me` nothing that sets `colleague` apart from `tester`.
    add_team("testers", "read", "tester")
    assert writers() == {"owner", "developer", "me"}
    site.ask("owner", "PUT", "collaborators/me", permission="admin")
    assert writers() == {"owner", "colleague", "developer", "me"}

    for index in range(2 * PAGE + 1):
        site.set_status(head, f"job {index}", "failed")
    pull = trio.run(forge.look, [number])[number]
    assert (len(pull.failed), pull.review) == (2 * PAGE + 1, "none")
    with pytest.raises(CcmuxError, match="is a pull request"):
        trio.run(forge.issue, number)

    # A person's repository has no teams.
    site.server.ask("stranger", "PATCH", f"repos/{fork.path}", has_issues=True)
    for name in ("stranger", "colleague"):
        issue = site.server.ask(name, "POST", f"repos/{fork.path}/issues", title="Fix")["number"]
        assert trio.run(Gitea(fork, mux.env).issue, issue).may_write == (name == "stranger")


@SHARES_SERVER
@pytest.mark.slow
@pytest.mark.long
def test_quiet_pull_requests_take_one_request_and_a_conflict_must_last(site, forge, mux, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(gitea, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(gitea, "_RECENT_S", 0)
    for name in "abc":
        git(mux.folder, "switch", "-c", name, "main")
        commit(mux.folder, name, name)
    git(mux.folder, "push", "origin", *"abc")
    numbers = [open_pull(forge, name) for name in "abc"]
    wait_for(lambda: all(pull["mergeable"] for pull in site.ask("me", "GET", "pulls")))
    run_tool, paths = tea.run_tool, []
    monkeypatch.setattr(tea, "run_tool", lambda *given: paths.append(given[-1]) or run_tool(*given))
    for clock.now in (0, 700, 730):
        paths.clear()
        assert list(trio.run(forge.look, numbers)) == numbers
    assert len(paths) == 1

    git(mux.folder, "switch", "main")
    commit(mux.folder, "a", "another text")
    git(mux.folder, "push", "origin", "main")
    wait_for(lambda: [pull["mergeable"] for pull in site.ask("me", "GET", "pulls?sort=oldest")] == [False, True, True])
    site.set_status(site.pulls()[1].head, "late", "failed")
    assert not any(pull.conflicts for pull in trio.run(forge.look, numbers).values())
    clock.now = 1100
    found = [(pull.conflicts, pull.checks) for pull in trio.run(forge.look, numbers).values()]
    assert found == [(True, "none"), (False, "failed"), (False, "none")]


@SHARES_SERVER
@pytest.mark.slow
@pytest.mark.long
def test_the_log_of_a_failed_actions_job_ends_at_its_failure(site, forge, mux):
    """The test speaks the runner's protocol, and runs nothing."""
    git(mux.folder, "switch", "-c", "fix")
    (mux.folder / ".gitea/workflows").mkdir(parents=True)
    job = {"runs-on": "any", "steps": [{"run": "make"}]}
    commit(mux.folder, ".gitea/workflows/ci.yml", json.dumps({"on": "push", "jobs": {"lint": job, "tests": job}}))
    git(mux.folder, "push", "origin", "fix")
    number, headers = open_pull(forge, "fix"), {"Content-Type": "application/json"}

    def call(method, **fields):
        return site.server.send("POST", f"api/actions/runner.v1.RunnerService/{method}", headers, fields)

    token = site.ask("owner", "POST", "actions/runners/registration-token")["token"]
    runner = call("Register", name="test", token=token, labels=["any"])["runner"]
    headers |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
    for _ in range(2):
        task = wait_for(lambda: call("FetchTask").get("task"))
        lines = ["fine"] * 3000 + [f"{task['context']['job']} broke", "  ❌  Failure - Main make", "Cleaning up"]
        rows = [{"time": "2026-01-01T00:00:00Z", "content": line} for line in lines]
        call("UpdateLog", taskId=task["id"], rows=rows, noMore=True)
        call("UpdateTask", state={"id": task["id"], "result": "RESULT_FAILURE", "stoppedAt": "2026-01-01T00:00:00Z"})
    failed = trio.run(forge.look, [number])[number].failed
    assert all(check.url.startswith(f"http://{site.project.host}/") for check in failed)

    def endings():
        return {trio.run(forge.log, check).rpartition("fine\n")[2] for check in failed}

    expected = {f"{name} broke\n  ❌  Failure - Main make" for name in ("lint", "tests")}
    assert endings() == expected
    site.ask("owner", "PATCH", "", private=True)
    assert endings() == {""}
    (owners,) = site.ask("owner", "GET", "teams")
    site.server.ask("owner", "PUT", f"teams/{owners['id']}/members/me")
    assert endings() == expected
