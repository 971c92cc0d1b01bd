"""The `merge` command."""

import contextlib
import re
import shlex
from collections.abc import Callable
from typing import Any

import click

from ccmux.base.text import counted, one_line, without_colours
from ccmux.errors import CcmuxError, CheckFailed, MergeConflict
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import json_option, pool_for
from ccmux_client.commands.printing import print_json, print_line, warn
from ccmux_client.commands.trust import Outcome, asking_for_trust, at_terminal
from ccmux_client.commands.worktree_parameters import WorktreeName, cwd_option
from ccmux_client.model.labels import full_name

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@click.command()
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@click.option("-m", "--message", metavar="TEXT", help="Commit what is uncommitted, or the squash, with this message.")
@click.option("--squash", is_flag=True, help="Land it as one commit.")
@click.option("--no-check", is_flag=True, help="Run no check.")
@click.option("--check", metavar="COMMAND", help="Run this check, and not the repository's.")
@click.option("--into", metavar="BRANCH", help="The branch to land on; by default the one that it came from.")
@click.option("--tree", metavar="ID", help="Merge only if the work is still this tree, from `diff --json`.")
@cwd_option
@json_option
def merge(name: str, cwd: str, as_json: bool, **options: Any) -> None:
    """Rebase a worktree's branch, run the check on the result, and fast-forward the branch that it came from.

    After a conflict (exit code 1) or a failed check (exit code 6), that branch is untouched.
    """
    if options["no_check"] and options["check"]:
        raise click.UsageError("give --check or --no-check, not both")
    pool, name = pool_for(name)
    client = PooledClient(pool)
    merged = explaining_failure(client, cwd, name, "merge", lambda: client.merge(name, cwd=cwd, **options))
    warn(merged.notes)
    branch, target = one_line(merged.branch), one_line(merged.target)
    if as_json:
        print_json(merged)
    elif merged.already:
        print_line(f"{branch} is already merged: {target} has all its work")
    else:
        checked = f"`{one_line(merged.check, 60)}` passed" if merged.check else "no check was run"
        gained = counted(merged.commits, "commit")
        print_line(f"merged {branch} into {target}: {gained}, now at {merged.commit[:7]}; {checked}")


def explaining_failure(client: PooledClient, cwd: str, name: str, verb: str, action: Callable[[], Outcome]) -> Outcome:
    """Does `action` to a worktree. It asks for trust, prints a failed check's output and offers a conflict's prompt."""
    try:
        return asking_for_trust(client, cwd, name, action)
    except MergeConflict as error:
        raise _offer_prompt(client, name, cwd, verb, error) from None
    except CcmuxError as error:  # the detail is what a check or a hook has printed
        output = _CONTROL.sub(" ", without_colours(error.detail)).rstrip()
        if output and (isinstance(error, CheckFailed) or not all(line in str(error) for line in output.splitlines())):
            click.echo(output, err=True)
        raise


def _offer_prompt(client: PooledClient, name: str, cwd: str, verb: str, conflict: MergeConflict) -> MergeConflict:
    """At a terminal it offers to send the prompt. The error that it returns says what was done, or what to do."""
    info = None
    with contextlib.suppress(CcmuxError):
        by_branch = (one.session for one in client.worktrees(cwd=cwd) if one.branch == name)
        info = client.info(next(by_branch, None) or name)
    if info is None or info.state == "exited":
        return MergeConflict(f"{conflict}; resolve that in its worktree, or ask an agent there: {conflict.detail}")
    session = full_name(client.pool.host, info.name)
    if info.agent and at_terminal():
        click.echo(f"{conflict}. This prompt asks the agent to resolve that:\n  {conflict.detail}", err=True)
        if click.confirm(f"Send it to {session}?", err=True):
            client.send(info.uid, conflict.detail)
            return MergeConflict(f"{session} is resolving the conflict; {verb} again once it has finished")
    return MergeConflict(f"{conflict}; to ask the agent: {shlex.join(['ccmux', 'send', session, conflict.detail])}")
