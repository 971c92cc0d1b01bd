"""`ccmux task`: prompts that the server queues, checks and merges."""

import contextlib
import shlex
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from ccmux.base.limits import MAX_ATTEMPTS
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.events import TaskInfo
from ccmux.states import TaskState
from ccmux.wire.tasks import Task
from ccmux_client.client import Client, PooledClient
from ccmux_client.commands.drive import print_text, text_or_standard_input
from ccmux_client.commands.parameters import (
    SessionName,
    chosen_host,
    json_option,
    pool_for,
    server_pool,
    timeout_option,
)
from ccmux_client.commands.printing import (
    PULL_REQUEST_COLUMN,
    Advice,
    Cell,
    print_json,
    print_line,
    print_table,
    pull_request_cell,
    warn,
)
from ccmux_client.commands.pull_requests import confirmed_text
from ccmux_client.commands.trust import asking_for_trust
from ccmux_client.model.labels import duration, full_name
from ccmux_client.model.pull_requests import comment_lines, forge_facts, issue_branch
from ccmux_client.model.task_table import fallback_words, like_session_state, task_detail, under_way

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_NOT_DONE_EXIT_CODE = 6


class TaskId(click.ParamType[str]):
    """Completes to the tasks that are in one of `states`, or in any."""

    name = "id"

    def __init__(self, *states: TaskState) -> None:
        self._states = states or tuple(TaskState)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return str(value)

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> "list[CompletionItem]":
        from click.shell_completion import CompletionItem

        with contextlib.suppress(CcmuxError), Client(host=ctx.find_root().params.get("host")) as client:
            found = [one for one in client.tasks() if one.id.startswith(incomplete) and one.state in self._states]
            return [CompletionItem(one.id, help=f"{one.state}: {one.title}") for one in found]
        return []


_UNFINISHED = TaskId(*(state for state in TaskState if not state.ended))


def _limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, kind, unit, words in (
        ("--max-time", float, "SECONDS", "the agent has worked this long"),
        ("--max-tokens", int, "N", "it has used this many tokens"),
        ("--max-cost", float, "USD", "it has cost this much"),
    ):
        command = click.option(name, type=kind, metavar=unit, help=f"Stop the task once {words}, in all.")(command)
    return command


def _split(command: str, option: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise click.BadParameter(str(error).lower(), param_hint=option) from None


@click.group()
def task() -> None:
    """Queue prompts that the server runs, checks and merges, also while you are away."""


@task.command()
@click.argument("text", required=False)
@click.option("--to", type=SessionName(), help="Give it to this session, once that is free.")
@click.option("--worktree", metavar="BRANCH", help="Give it to a new session in a worktree of this branch.")
@click.option("--base", metavar="REF", help="What a new branch starts from; by default what is checked out now.")
@click.option(
    "--run",
    metavar="COMMAND",
    multiple=True,
    help="The new session's command; by default `run` in .ccmux.yaml, or tasks.run. Repeat it for one task each.",
)
@click.option(
    "--fallback",
    metavar="COMMAND",
    help="At a usage limit, hand the task to this agent instead of waiting; by default tasks.fallback. '' is none.",
)
@click.option("--cwd", metavar="DIR", help="A folder of the repository; by default this one.")
@click.option("--check", metavar="COMMAND", help="A shell command that must pass; by default the project's check.")
@click.option(
    "--attempts",
    type=click.IntRange(1, MAX_ATTEMPTS),
    default=3,
    metavar="N",
    help="How often the agent may try to pass it (3).",
)
@click.option("--after", type=TaskId(), multiple=True, help="Begin only once this task is done. May be repeated.")
@click.option("--merge", is_flag=True, help="Commit the work and merge it, once the check has passed.")
@click.option("--pr", is_flag=True, help="Open a pull request instead, and follow it until it is merged.")
@click.option("--draft", is_flag=True, help="Open that pull request as a draft.")
@click.option(
    "--issue",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="Take the text from this issue, and add any TEXT after it. By default the worktree is issue-N.",
)
@click.option(
    "--review",
    metavar="COMMAND|me",
    multiple=True,
    help="Have this agent review the work after its check, or wait for your own review. Both may be given.",
)
@click.option("--on", type=TaskId(), help="Start from this task's work once it is done, and land only after it.")
@click.option("--remove", is_flag=True, help="Remove the session and the worktree once the work has landed.")
@click.option("--sandbox", is_flag=True, help="Run everything for the worktree inside a sandbox.")
@click.option(
    "--unattended/--no-unattended",
    default=None,
    help="--sandbox, and the agent's own option not to ask; by default tasks.unattended in the config.",
)
@_limit_options
@json_option
def add(text: str | None, to: str | None, run: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Queue TEXT, or standard input if it is -, and print the id of each task."""
    issue = options["issue"]
    if text is None and issue is None:
        raise click.UsageError("give TEXT, or --issue")
    if options["pr"] and options["merge"]:
        raise click.UsageError("give --merge or --pr, not both")
    if options["draft"] and not options["pr"]:
        raise click.UsageError("--draft needs --pr")
    if issue and to is None and options["worktree"] is None:
        options["worktree"] = issue_branch(issue)
    if (to is None) == (options["worktree"] is None):
        raise click.UsageError("give either --to or --worktree")
    command, *others = [_split(line, "--run") for line in run or [""]]
    if options["fallback"] is not None:
        options["fallback"] = _split(options["fallback"], "--fallback")
    pool, session = pool_for(to)
    elsewhere = pool.host if to and ":" in to else None
    options["after"] = [id.removeprefix(f"{pool.host}:") for id in options["after"]]
    options["on"] = options["on"] and options["on"].removeprefix(f"{pool.host}:")
    client = PooledClient(pool)
    prompt = text_or_standard_input(text or "")
    folder = client.info(session).project if session else options["cwd"]
    if issue:
        prompt = confirmed_text(client.issue(issue, cwd=folder), prompt)
    options |= {"to": session, "run": command, "other_runs": others}
    added = asking_for_trust(client, folder, None, lambda: client.add_task(prompt, **options))
    warn(client.problems)
    tasks = [client.task(one.id) for one in client.tasks() if one.group == added.group] if others else [added]
    if as_json:
        print_json(tasks if others else added)
    else:
        print_line("\n".join(full_name(elsewhere, one.id) for one in tasks))


@task.command()
@json_option
def ls(as_json: bool) -> None:
    """List the tasks, the oldest first."""
    client = PooledClient(server_pool())
    tasks = client.tasks()
    warn(client.problems)
    if as_json:
        print_json(tasks)
    elif tasks:
        header = "ID", "STATE", "FOR", "SESSION", "ATTEMPTS", "TASK", PULL_REQUEST_COLUMN, "DETAIL"
        print_table(header, map(_row, tasks), [PULL_REQUEST_COLUMN])


@task.command()
@click.argument("id", type=TaskId())
@json_option
def show(id: str, as_json: bool) -> None:
    """Print a task's state, text and answer, and what its check printed."""
    elsewhere = id.rpartition(":")[0] or chosen_host()
    pool, id = pool_for(id)
    found = PooledClient(pool).task(id)
    if as_json:
        print_json(found)
        return
    facts = {
        "state": found.state,
        "reason": found.reason and task_detail(found, time.time()),
        "session": found.session,
        "branch": found.branch,
        "attempts": f"{found.attempts} of {found.max_attempts}",
        "check": found.check,
        "after": ", ".join(found.after),
        "on": found.on and f"the work of task {found.on}",
        "reviewer": ", and then ".join(filter(None, [found.reviewer, "you" * found.needs_accept])),
        "fallback": fallback_words(found),
        "group": found.group,
        "merge": _merge_words(found),
        **dict(forge_facts(found)),
        "remove": "the session and the worktree, once the work has landed" if found.remove else None,
        "sandbox": "yes, unattended" if found.unattended else "yes" if found.sandbox else None,
        "spent": _amounts(found.cost, found.usage.total if found.usage else None, found.worked_seconds),
        "limits": _amounts(found.max_cost, found.max_tokens, found.max_time),
    }
    print_line("\n".join(f"{name:<9} {one_line(value)}" for name, value in facts.items() if value))
    for attempt in found.history if len(found.history) > 1 else ():
        print_line(f"attempt   {attempt.number}: {one_line(attempt.reason or attempt.outcome or under_way(found))}")
    for note in found.notes:
        print_line(f"note      {one_line(note)}")
    texts = {"Text": found.text, "Answer": found.answer, "Check output": found.check_output, "Review": found.review}
    for heading, text in texts.items():
        if text:
            print_text(f"\n{heading}:\n{text.rstrip()}")
    if found.held_comments:
        _print_held_comments(found, elsewhere)


def _print_held_comments(found: Task, host: str | None) -> None:
    """The command that it suggests has none of a comment's text."""
    print_line("\nComments on its pull request that the agent was not given:")
    for comment in found.held_comments:
        print_line("\n".join(["", *comment_lines(comment)]))
    session = shlex.quote(one_line(full_name(host, found.session))) if found.session else "NAME"
    print_line(f"\nTo pass one on, put it in your own words: ccmux send {session} TEXT")


@task.command()
@click.argument("ids", metavar="ID...", type=TaskId(), nargs=-1, required=True)
@timeout_option
def wait(ids: tuple[str, ...], timeout: float | None) -> None:
    """Wait until the tasks have ended. Exits with 0 if all are done, and with 6 if one has failed or was cancelled."""
    by_host: dict[str, list[str]] = defaultdict(list)
    for id in ids:
        by_host[id.rpartition(":")[0]].append(id)
    began, not_done = time.monotonic(), []
    for host, named in by_host.items():
        left = timeout and max(0.0, timeout - (time.monotonic() - began))
        ended = PooledClient(pool_for(named[0])[0]).wait_tasks([id.rpartition(":")[2] for id in named], timeout=left)
        not_done += [
            f"task {full_name(host, one.id)} is {one.state}{f': {one.reason}' if one.reason else ''}"
            for one in ended
            if one.state is not TaskState.DONE
        ]
    if not_done:
        warn(not_done)
        click.get_current_context().exit(_NOT_DONE_EXIT_CODE)


@task.command()
@click.argument("id", type=_UNFINISHED)
def cancel(id: str) -> None:
    """End a task, and stop its turn or its check. Its session and its worktree stay."""
    pool, id = pool_for(id)
    PooledClient(pool).cancel_task(id)


@task.command()
@click.argument("id", type=TaskId(TaskState.FAILED, TaskState.CANCELLED))
@_limit_options
def retry(id: str, **limits: Any) -> None:
    """Queue a failed or cancelled task again, from the step that it had reached and with new attempts."""
    pool, id = pool_for(id)
    PooledClient(pool).retry_task(id, **limits)


@task.command()
@click.argument("id", type=TaskId(TaskState.NEEDS_INPUT, TaskState.IN_REVIEW))
@click.option("--tree", metavar="ID", help="Only if the work is still this tree, from `diff --json`.")
def accept(id: str, tree: str | None) -> None:
    """Take the work of a task that waits for your review or your reply as it is, and go on to its merge."""
    pool, id = pool_for(id)
    from ccmux_client.model.diff_cautions import after_accepting  # it loads Pygments

    accepted = (client := PooledClient(pool)).accept_task(id, tree=tree)
    if accepted.branch and (accepted.needs_accept or accepted.reviewer):
        click.echo(
            one_line(", so ".join(filter(None, [f"task {id} is accepted", after_accepting(accepted)]))), err=True
        )
        with contextlib.suppress(CcmuxError):
            unsent = [one for one in client.comments(accepted.branch, cwd=accepted.repository) if one.sent_at is None]
            warn(f"not sent: {one_line(f'{one.path}:{one.line}: {one.text}', 200)}" for one in unsent)


def _amounts(cost: float | None, tokens: int | None, seconds: float | None) -> str:
    dollars = cost and f"${cost:,.{2 if cost >= 0.1 else 4}f}"
    parts = (dollars, tokens and f"{tokens:,} tokens", seconds and f"{round(seconds, 1):,.10g} s")
    return ", ".join(part for part in parts if part)


def _merge_words(info: TaskInfo) -> str | None:
    if info.pr:
        return None
    into = f"into {info.target}" if info.target else ""
    if info.commit:
        return f"merged {into}, at {info.commit[:7]}"
    if info.state is TaskState.DONE:
        return "nothing had to be merged" if info.target else None
    return f"{into or 'into its base'}, once its check has passed" if info.merge else None


def _row(info: TaskInfo) -> list[Cell]:
    now = time.time()
    return [
        info.id,
        (info.state.value, like_session_state(info)),
        duration(now - info.state_since),
        info.session or info.branch or "",
        f"{info.attempts}/{info.max_attempts}",
        one_line(info.title, 32),
        pull_request_cell(info.pull_request),
        Advice(task_detail(info, now)) if info.reason else task_detail(info, now),
    ]
