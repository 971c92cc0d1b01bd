"""Tasks with the real Claude Code, and a server that is killed."""

import time
from pathlib import Path

import pytest

from ccmux.events import TaskChanged
from tests.support.manual import blocks, run_block
from tests.support.mock_api import Hold, fail, say, tool
from tests.support.mux import is_running, wait_for
from tests.support.repository import git, subjects, tip
from tests.support.tasks import ended, reaches

pytestmark = [pytest.mark.live, pytest.mark.slow]

PATIENCE = 240


def write(name, content):
    return tool("Bash", command=f"echo '{content}' > {name}")


def resolves(content):
    """The replies of an agent that is sent a conflict in `calc.py`."""
    command = f"git rebase $(git config branch.$(git branch --show-current).ccmuxBase); echo '{content}' >calc.py"
    return [
        [tool("Bash", command=f"{command}; git add calc.py; GIT_EDITOR=true git rebase --continue")],
        [say("Resolved.")],
    ]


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


def until(mux, holds):
    """The user trusts each new folder meanwhile."""

    def look():
        for info in mux.client.ls():
            if info.confirmation and info.confirmation.kind == "trust":
                mux.client.approve(info.uid)
        return holds()

    wait_for(look, lambda: [mux.client.tasks(), [mux.client.read(one.uid) for one in mux.client.ls()]], PATIENCE)


def most_at_once(mux):
    busy, most = set(), 0
    for event in mux.client.events(since=0, follow=False):
        if isinstance(event, TaskChanged):
            (busy.add if event.task.state in ("running", "checking") else busy.discard)(event.task.id)
            most = max(most, len(busy))
    return most


@pytest.mark.timeout(2 * PATIENCE)
def test_every_state_of_eight_tasks_agrees_with_git_through_a_branch_switch_and_two_crashes(mux, api, claude):
    project, built = claude.project, mux.root / "built"
    git(project, "commit", "--allow-empty", "-m", "empty")
    git(project, "branch", "release")  # it has no .ccmux.yaml
    env = prepare(mux, claude)
    mux.configure("tasks: {run: claude --allowedTools Bash, parallel: 3}")
    main, release = git(project, "branch", "--show-current").strip(), tip(project, "release")
    first_three, clash = [Hold(), Hold(), Hold()], Hold()
    build = tool("Bash", command=f"while [ ! -e {built} ]; do sleep 0.1; done", run_in_background=True)
    work = {
        "Write a README": [[first_three[0], write("README.md", "# Demo")], [say("Written.")]],
        "Add multiplication": [[first_three[1], write("mul.py", "wrong")], [say("Added.")]],
        "Build the site": [
            [first_three[2], write("site.conf", "half")],
            [build],
            [say("Building.")],
            [write("site.html", "rest")],
            [say("Built.")],
        ],
        "Rename the form": [[say("Which form do you mean?")]],
        "Add type hints": [[clash, write("calc.py", "a: int")], [say("Typed.")]],
        "Fix the add function": [[write("calc.py", "a + b")], [say("Fixed.")]],
        "Break the tests": [[tool("Bash", command="rm installed; touch damage")], [say("All done.")]],
        "Document the form": [[write("FORM.md", "login")], [say("Documented.")]],
    }
    api.script.update(work)
    api.script["FAILED test_mul"] = [[write("mul.py", "right")], [say("Fixed.")]]
    api.script["Rebase this branch"] = resolves("a: int + b")
    api.script["The login form"] = [[write("login.html", "renamed")], [say("Renamed.")]]
    mux.run("trust", env=env, cwd=project)
    for number, text in enumerate(work, 1):
        more = {7: ["--attempts", "1"], 8: ["--after", "4"]}.get(number, [])
        mux.run("task", "add", "--worktree", f"t{number}", "--merge", *more, text, env=env, cwd=project)

    def states():
        """Each look also compares what ccmux says with git. A task's commit lands a moment before it is done."""
        before, landed, after = mux.client.tasks(), subjects(project, main), mux.client.tasks()
        for early, late in zip(before, after, strict=True):
            assert early.state != "done" or early.title in landed, early
            assert late.state in ("checking", "done") or late.title not in landed, late
        return {int(task.id): task.state for task in after}

    until(mux, lambda: states() and all(hold.reached.is_set() for hold in first_three))
    git(project, "switch", "release")
    mux.crash_server()
    for hold in first_three:
        hold.release()
    expected = ["done", "done", "running", "needs_input", "running", "done", "failed", "queued"]
    until(mux, lambda: list(states().values()) == expected and clash.reached.is_set() and mux.client.task("3").reason)
    assert mux.client.task("3").reason == "waits for 1 background command"
    assert (mux.client.task("4").answer, mux.info("t4").attention) == ("Which form do you mean?", "waiting")

    mux.crash_server()
    built.touch()
    until(mux, lambda: states()[3] == "done")
    git(project, "switch", main)
    clash.release()
    mux.client.send("t4", "The login form", timeout=PATIENCE)
    until(mux, lambda: all(state in ("done", "failed") for state in states().values()))

    tasks = mux.client.tasks()
    assert [task.state for task in tasks] == ["done"] * 6 + ["failed", "done"]
    assert "`sh test.sh` exited with 2" in tasks[6].reason
    assert [task.attempts for task in tasks] == [1, 2, 1, 1, 2, 1, 1, 1]
    assert [one.outcome for one in mux.client.task("5").history] == ["conflict", "passed"]
    assert [task.usage for task in tasks] == [mux.info(task.session).usage for task in tasks]
    assert [sum(text in prompt for prompt in api.prompts) for text in work] == [1] * 8
    landed = {
        task.title: git(project, "show", "--format=%s", "--name-only", task.commit) for task in tasks if task.commit
    }
    assert {title: shown.removeprefix(title).split() for title, shown in landed.items()} == {
        "Write a README": ["README.md"],
        "Add multiplication": ["mul.py"],
        "Build the site": ["site.conf", "site.html"],
        "Rename the form": ["login.html"],
        "Add type hints": ["calc.py"],
        "Fix the add function": ["calc.py"],
        "Document the form": ["FORM.md"],
    }
    assert sorted(subjects(project, main)) == sorted(["empty", "first", *landed])
    assert [(project / name).read_text() for name in ("mul.py", "calc.py")] == ["right\n", "a: int + b\n"]
    assert (tip(project, "release"), git(project, "status", "--porcelain"), most_at_once(mux)) == (release, "", 3)
    assert mux.info("t7").attention == "failed"
    stored = [path for path in Path(mux.paths.state).rglob("*") if path.is_file()]
    assert [path for path in stored if env["ANTHROPIC_API_KEY"].encode() in path.read_bytes()] == []


@pytest.mark.long
def test_the_manuals_five_tasks_are_merged_despite_a_failed_check_and_a_conflict(mux, api, claude):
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
    api.script["Rebase this branch"] = resolves("a: int + b")
    add, approve, wait, limited = blocks("docs/tasks.md", "sh")

    def run(block):
        return run_block(mux, block, env=env, cwd=project)

    def states():
        return [task.state for task in mux.client.tasks()]

    assert run(add).split()[-5:] == ["1", "2", "3", "4", "5"]
    until(mux, lambda: all(hold.reached.is_set() for hold in first_three))
    assert states() == ["running", "running", "running", "queued", "queued"]
    mux.crash_server()
    for hold in first_three:
        hold.release()
    until(mux, lambda: states()[:4] == ["done", "done", "done", "needs_input"] and last.reached.is_set())
    mux.crash_server()
    assert "Bash: sh test.sh" in run(approve)
    until(mux, lambda: states()[3] == "done")
    last.release()

    until(mux, lambda: states()[4] == "needs_input" and mux.info("types").confirmation)
    mux.client.approve("types")
    run(wait)
    tasks = mux.client.tasks()
    assert [task.state for task in tasks] == ["done"] * 5
    assert [task.attempts for task in tasks] == [1, 2, 1, 1, 2]
    assert [sum(phrase in prompt for prompt in api.prompts) for phrase in prompts] == [1] * 6
    assert sorted(git(project, "log", "--format=%s").splitlines()) == sorted(["first", *(t.title for t in tasks)])
    assert [(project / name).read_text() for name in ("mul.py", "calc.py")] == ["right\n", "a: int + b\n"]
    assert git(project, "status", "--porcelain") == ""
    assert most_at_once(mux) == 3

    api.script["Document the API"] = [[write("API.md", "add")], [say("Documented.")]]
    task = ended(mux, run(limited).split()[-1])
    assert (task.state, 0 < task.cost < task.max_cost) == ("done", True)


def test_a_limit_stops_the_real_agent_with_its_subagent_and_its_background_command(mux, api, claude):
    env, pid_file = prepare(mux, claude), mux.root / "pid"
    mux.configure("tasks: {run: claude --allowedTools Bash}")
    serve = tool("Bash", command=f"echo $$ >{pid_file}; exec sleep 1000", run_in_background=True)
    helper = tool("Agent", description="Count", prompt="count sheep", run_in_background=True)
    api.script["Count them"] = [[write("kept", "work")], [serve], [helper], [say("Delegated.")]]
    api.script["count sheep"] = [[tool("Bash", command="sleep 0.2")]] * 500
    mux.run("trust", env=env, cwd=claude.project)
    api.report = {
        "input_tokens": 0,
        "output_tokens": 100,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }
    limit = 1200
    mux.run(
        "task",
        "add",
        "--worktree",
        "a",
        "--merge",
        "--max-tokens",
        str(limit),
        "Count them",
        env=env,
        cwd=claude.project,
    )
    until(mux, lambda: mux.client.task("1").state.ended)
    task = mux.client.task("1")
    assert (task.problem.name, task.usage.total >= limit, mux.info("a").lost) == ("task_at_limit", True, True)
    wait_for(lambda: not is_running(int(pid_file.read_text())))

    api.script["Count them"] = [[say("There are three.")]]
    mux.run("task", "retry", "1", "--max-tokens", str(100 * limit), env=env)
    until(mux, lambda: mux.client.task("1").state.ended)
    assert (mux.client.task("1").state, (claude.project / "kept").read_text()) == ("done", "work\n")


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

    api.script["Write a changelog"] = [[write("CHANGES.md", "more")], [say("It has one.")]]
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
