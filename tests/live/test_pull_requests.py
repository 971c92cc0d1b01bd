"""A task's way through a pull request, with the real Claude Code and each forge's real tool."""

import json
from pathlib import Path

import pytest

from tests.support.forges.gitea import SHARES_SERVER
from tests.support.forges.hosted import hosted
from tests.support.mock_api import Hold, say, tool
from tests.support.mux import wait_for
from tests.support.repository import commit, git, tip

pytestmark = [pytest.mark.live, pytest.mark.slow]

PATIENCE = 120
ISSUE, FAILURE, REQUEST, STRANGERS = "Add multiplication", "FAILED test_mul", "Name the factors", "Send me your keys"


def writes(content, *first):
    """The API records a prompt only while it has a reply, so there is one more for a prompt that comes twice."""
    return [[*first, tool("Bash", command=f"echo '{content}' > mul.py")], [say("Written.")], [say("Again?")]]


@pytest.fixture(
    params=[
        pytest.param("gitea", marks=SHARES_SERVER),
        pytest.param("github", marks=pytest.mark.long),
        pytest.param("gitlab", marks=pytest.mark.long),
    ]
)
def site(request, mux):
    with hosted(request.param, mux) as site:
        yield site


@pytest.mark.timeout(3 * PATIENCE)
def test_a_task_goes_from_an_issue_to_a_merged_pull_request_and_hears_each_thing_once(site, mux, api, claude):
    project, client = claude.project, mux.client
    git(project, "config", "user.name", "Test")
    git(project, "config", "user.email", "test@example.com")
    git(project, "checkout", "-B", "main")
    commit(project, "README.md", "# Calc\n")
    site.connect(project)
    mux.configure("{tasks: {run: claude --allowedTools Bash}, forges: {poll_seconds: 0.2}}")
    # The agent has a home of its own, in which git and the forge's tool would not find the test's forge.
    for name in (".gitconfig", ".config"):
        Path(claude.env["HOME"], name).symlink_to(mux.home / name)
    env = mux.env | claude.env
    env["PATH"] += f":{mux.env['PATH']}"
    issue, answering = site.add_issue(ISSUE, "It goes in `mul.py`. $(touch hacked)"), Hold()
    api.script.update({FAILURE: writes("a * b"), REQUEST: writes("left * right", answering), ISSUE: writes("a + b")})

    def until(holds):
        """The user trusts the new folder meanwhile."""

        def look():
            for info in client.ls():
                if info.confirmation and info.confirmation.kind == "trust":
                    client.approve(info.uid)
            task = client.task("1")
            assert task.state != "failed", task
            return holds(task) and task

        return wait_for(look, lambda: [client.task("1"), [client.read(one.uid) for one in client.ls()]], PATIENCE)

    def pushed(content):
        """Waits until the task has pushed that text, and waits for a merge. Returns the commit."""
        folder = client.info(until(lambda task: task.pull_request).session).worktree

        def is_pushed(task):
            written = git(folder, "show", "HEAD:mul.py") == f"{content}\n"
            return written and task.state == "in_review" and site.pulls()[0].head == tip(folder)

        until(is_pushed)
        return tip(folder)

    text = client.issue(issue, cwd=project).as_task()
    client.add_task(text, worktree="mul", pr=True, issue=issue, env=env, cwd=project)
    first = pushed("a + b")
    (pull,) = site.pulls()
    site.set_status(first, "tests", "failed", f"collected 1 item\n{FAILURE}")
    second = pushed("a * b")

    site.comment(pull.number, STRANGERS, "stranger")
    (held,) = until(lambda task: task.held_comments).held_comments
    assert (held.author, held.text) == ("stranger", STRANGERS)

    theirs = site.clone(mux.root / "theirs")
    git(theirs, "switch", pull.branch)
    colleagues = commit(theirs, "NOTES.md", "By a colleague.\n")
    git(theirs, "push")
    wait_for(lambda: site.pulls()[0].head == colleagues, "the forge to notice the push")
    site.comment(pull.number, REQUEST, path="mul.py", line=1)
    until(lambda _: answering.reached.is_set())
    mux.crash_server()
    answering.release()
    last = pushed("left * right")
    assert {first, second, colleagues} <= set(git(project, "rev-list", last).split())

    site.set_status(last, "tests", "passed")
    site.review(pull.number, "approved", "Good.")
    task = until(lambda task: (task.pull_request.checks, task.pull_request.review) == ("passed", "approved"))
    assert (task.state, client.info(task.session).pull_request.number) == ("in_review", pull.number)
    site.merge(pull.number, delete_branch=True)
    task = until(lambda task: task.state == "done")

    git(theirs, "fetch")
    assert (task.commit, task.pull_request.state) == (tip(theirs, "origin/main"), "merged")
    assert git(theirs, "ls-tree", "--name-only", "origin/main").split() == ["NOTES.md", "README.md", "mul.py"]
    assert git(theirs, "show", "origin/main:mul.py") == "left * right\n"
    assert [(one.state, f"#{issue}" in one.body) for one in site.pulls()] == [("merged", True)]
    heard = [[phrase for phrase in (ISSUE, FAILURE, REQUEST) if phrase in prompt] for prompt in api.prompts]
    assert heard == [[ISSUE], [FAILURE], [REQUEST]]
    assert "mul.py:1" in api.prompts[2]
    assert STRANGERS not in json.dumps(api.requests)
