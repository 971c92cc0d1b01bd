"""The commands that take a worktree to its forge, and the question before an issue becomes a task."""

from typing import Any

import click

from ccmux.base.text import counted, one_line
from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import Issue
from ccmux_client.client import PooledClient
from ccmux_client.commands.merge import explaining_failure
from ccmux_client.commands.parameters import json_option, pool_for
from ccmux_client.commands.printing import print_json, print_line, warn
from ccmux_client.commands.trust import at_terminal
from ccmux_client.commands.worktree_parameters import WorktreeName, cwd_option
from ccmux_client.model.pull_requests import push_result, quoted_lines, sync_result
from ccmux_client.model.request_lines import visible


@click.command()
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@cwd_option
@json_option
def sync(name: str, cwd: str, as_json: bool) -> None:
    """Fetch, and bring a worktree's branch up to date with its base's upstream. It lands and pushes nothing."""
    pool, name = pool_for(name)
    client = PooledClient(pool)
    synced = explaining_failure(client, cwd, name, "sync", lambda: client.sync(name, cwd=cwd))
    warn(synced.notes)
    if as_json:
        print_json(synced)
    else:
        print_line(sync_result(synced))


@click.command()
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@click.option(
    "-m", "--message", metavar="TEXT", help="The title of a new pull request, and the message for what is uncommitted."
)
@click.option("--draft", is_flag=True, help="Open it as a draft.")
@click.option("--no-check", is_flag=True, help="Run no check.")
@click.option("--tree", metavar="ID", help="Push only if the work is still this tree, from `diff --json`.")
@cwd_option
@json_option
def pr(name: str, cwd: str, as_json: bool, **options: Any) -> None:
    """Check and push a worktree's branch, open or update its pull request, and print the URL.

    After a conflict (exit code 1) or a failed check (exit code 6), nothing is pushed.
    """
    pool, name = pool_for(name)
    client = PooledClient(pool)
    pushed = explaining_failure(client, cwd, name, "run `ccmux pr`", lambda: client.pr(name, cwd=cwd, **options))
    warn(pushed.notes)
    if as_json:
        print_json(pushed)
    else:
        click.echo(push_result(pushed), err=True)
        print_line(one_line(pushed.pull_request.url))


def confirmed_text(issue: Issue, more: str) -> str:
    """The text of a task for an issue. At a terminal the user first sees all of it, and must agree."""
    text, number = issue.as_task(more), f"issue #{issue.number}"
    author = visible(one_line(issue.author, 100))
    cautions = [f"{author}, who wrote {number}, may not write to the repository"] * (not issue.may_write)
    cautions += [f"{number} is closed"] * (not issue.is_open)
    if not at_terminal():
        warn(cautions)
        return text
    lines = quoted_lines(text)
    if comments := issue.text.count("<!--"):
        cautions.append(f"it has {counted(comments, 'HTML comment')}, which the forge's page may hide")
    if visible(plain := text.replace("\r\n", "\n")) != plain:
        cautions.append("it has invisible characters, which are shown as <U+…>")
    click.echo("\n".join([f"The agent will get this text, by {author}, from {one_line(issue.url)}:", *lines]), err=True)
    warn(cautions)
    if not click.confirm(f"Queue this text of {counted(len(lines), 'line')}?", err=True):
        raise CcmuxError("no task was queued")
    return text
