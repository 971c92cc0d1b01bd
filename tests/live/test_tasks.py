"""The walk-through of `docs/tasks.md`, with the real Claude Code and a server that is killed twice."""

import subprocess
import time
from pathlib import Path

import pytest

from ccmux.events import TaskChanged
from tests.support.manual import blocks, run_block
from tests.support.mock_api import Hold, fail, say, tool
from tests.support.mux import wait_for
from tests.support.repository import git
from tests.support.tasks import ended, reaches

pytestmark = [pytest.mark.live, pytest.mark.slow]

PATIENCE = 240


def write(name, content):
    return tool("Bash", command=f"echo '{content}' > {name}")


def prepare(mux, claude):
    """Returns the environment of the user's shell."""
    project = claude.project
    commands, config = blocks("docs/tasks.md", "yaml")
    mux.configure(config)
    files = {
        ".ccmux.yaml": commands,
        ".gitignore": "installed\n",
        "install.sh": "touch installed\n",
        "test.sh": "ls installed || exit 2\nif grep -s wrong mul.py; then echo 'FAILED test_mul'; exit 1; fi\n",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    git(project, "config", "user.name", "Test")
    git(project, "config", "user.email", "test@example.com")
    git(project, "add", ".")
    git(project, "commit", "-m", "first")
    return mux.env | claude.env | {"PATH": f"{claude.env['PATH']}:{mux.bin}"}


def test_five_tasks_through_two_crashes_end_with_four_merged_and_a_conflict(mux, api, claude):
    env, project = prepare(mux, claude), claude.project
    mux.health()  # the server has neither the agent nor its key, so each task must keep the environment of its `add`
    first_three, last = [Hold(), Hold(), Hold()], Hold()
    prompts = {
        "Write a README": [[first_three[0], write("README.md", "# Demo")], [say("Written.")]],
        "Add multiplication": [[first_three[1], write("mul.py", "wrong")], [say("Added.")]],
        "FAILED test_mul": [[write("mul.py", "right")], [say("Fixed.")]],
        "Add a licence": [[first_three[2], write("LICENSE", "MIT")], [say("Added.")]],
        "Fix the add function": [[tool("Bash", command="sh test.sh")], [write("calc.py", "a + b")], [say("Fixed.")]],
        "Add type hints": [[last, write("calc.py", "a: int")], [say("Typed.")]],
    }
    api.script.update(prompts)
    add, approve, wait, resolve = blocks("docs/tasks.md", "sh")

    def run(block):
        return run_block(mux, block, env=env, cwd=project)

    def states():
        return [task.state for task in mux.client.tasks()]

    def until(holds):
        """The user trusts each new folder meanwhile."""

        def look():
            for info in mux.client.ls():
                if info.confirmation and info.confirmation.kind == "trust":
                    mux.client.approve(info.uid)
            return holds()

        wait_for(look, lambda: [mux.client.tasks(), [mux.client.read(one.uid) for one in mux.client.ls()]], PATIENCE)

    assert run(add).split()[-5:] == ["1", "2", "3", "4", "5"]
    until(lambda: all(hold.reached.is_set() for hold in first_three))
    assert states() == ["running", "running", "running", "queued", "queued"]
    mux.crash_server()
    for hold in first_three:
        hold.release()
    until(lambda: states()[:4] == ["done", "done", "done", "needs_input"] and last.reached.is_set())
    mux.crash_server()
    assert "Bash: sh test.sh" in run(approve)
    until(lambda: states()[3] == "done")
    last.release()

    waited = subprocess.run(wait, shell=True, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert (waited.returncode, waited.stderr.count("\n")) == (6, 1)
    assert all(words in waited.stderr for words in ("task 5", "conflict", "calc.py"))
    tasks = mux.client.tasks()
    assert [task.state for task in tasks] == ["done"] * 4 + ["failed"]
    assert [task.attempts for task in tasks] == [1, 2, 1, 1, 1]
    assert [sum(phrase in prompt for prompt in api.prompts) for phrase in prompts] == [1] * 6
    assert sorted(git(project, "log", "--format=%s").splitlines()) == sorted(["first", *(t.title for t in tasks[:4])])
    assert [(project / name).read_text() for name in ("mul.py", "calc.py")] == ["right\n", "a + b\n"]
    assert git(project, "status", "--porcelain") == ""
    busy, most = set(), 0
    for event in mux.client.events(since=0, follow=False):
        if isinstance(event, TaskChanged):
            (busy.discard if event.task.state.ended or event.task.state == "queued" else busy.add)(event.task.id)
            most = max(most, len(busy))
    assert most == 3
    stored = [path for path in Path(mux.paths.state).rglob("*") if path.is_file()]
    assert [path for path in stored if env["ANTHROPIC_API_KEY"].encode() in path.read_bytes()] == []

    api.script["Rebase on main"] = [[say("Resolved.")]]
    git(mux.info("types").worktree, "rebase", "-X", "theirs", "main")
    run(resolve)
    assert (project / "calc.py").read_text() == "a: int\n"


@pytest.mark.long
def test_after_a_reboot_a_task_resumes_its_agent_which_carries_on(mux, api, claude):
    env, cut_off = prepare(mux, claude), Hold()
    api.script["Write a changelog"] = [[write("CHANGES.md", "first")], [cut_off, say("Never said.")]]
    api.script["Carry on"] = [[say("Written.")]]
    mux.run("trust", env=env, cwd=claude.project)
    mux.run("task", "add", "--worktree", "changelog", "--merge", "Write a changelog", env=env, cwd=claude.project)
    cut_off.wait_until_reached(PATIENCE)
    wait_for(lambda: mux.info("changelog").session_id and reaches(mux, "1", "running").attempts)
    mux.client.rename("changelog", "log")  # which also stores the session
    mux.crash_everything()

    mux.run("task", "wait", "1", env=env, timeout=PATIENCE)
    task = ended(mux, "1")
    assert (task.attempts, task.answer, task.session) == (1, "Written.", "log")
    assert sum("Write a changelog" in prompt for prompt in api.prompts) == 1
    assert (claude.project / "CHANGES.md").read_text() == "first\n"

    api.script["Write a changelog"] = [[say("It has one.")]]
    (mux.root / "example.py").write_text(*blocks("docs/tasks.md", "python"))
    assert run_block(mux, f"python {mux.root}/example.py", env=env, cwd=claude.project) == "done It has one.\n"


@pytest.mark.long
def test_a_task_waits_out_a_real_usage_limit_within_its_one_attempt(mux, api, claude):
    resets, asked_at = [], []

    def limited(_):
        """Claude Code may also go on by itself, and so ask for this prompt's reply again."""
        resets.append(int(time.time()) + 6)
        if len(resets) > 1:
            return [say("Written.")]
        fields = {"status": "rejected", "reset": resets[0], "representative-claim": "five_hour"}
        return [fail(429, {f"anthropic-ratelimit-unified-{name}": value for name, value in fields.items()})]

    def carried_on(_):
        asked_at.append(time.time())
        return [say("Written.")]

    api.script.update({"Write a changelog": limited, "Carry on": carried_on})
    claude.env["CLAUDE_CODE_OAUTH_TOKEN"] = claude.env.pop("ANTHROPIC_API_KEY")  # only a subscription has limits
    mux.new("claude", name="a", env=claude.env | {"CLAUDE_CODE_MAX_RETRIES": "0"}, cwd=claude.project)
    mux.client.wait_tasks(mux.client.add_task("Write a changelog", to="a", attempts=1).id, timeout=PATIENCE)
    task = mux.client.task("1")
    assert (task.state, task.attempts, task.answer) == ("done", 1, "Written."), mux.client.read("a")
    assert [moment >= resets[0] for moment in asked_at] == [True]
    changes = [event.task for event in mux.client.events(since=0, follow=False) if isinstance(event, TaskChanged)]
    assert ("queued", resets[0]) in [(task.state, task.resets_at) for task in changes]
