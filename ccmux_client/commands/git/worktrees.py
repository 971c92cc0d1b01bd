import os
import re
import sys

import click

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.wire.messages.git.worktrees import Diff, RemoveWorktree
from ccmux_client.client import PooledClient
from ccmux_client.commands.common.parameters import SessionName, pool_for, session_argument
from ccmux_client.commands.common.printing import in_colour, print_line, print_table

_LINE_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1"}


@click.command()
@session_argument
@click.option("--stat", is_flag=True, help="List the files, with their numbers of lines.")
def diff(client: PooledClient, session: str, stat: bool) -> None:
    """Show what a session has changed, committed or not.

    In a worktree that is all since it branched off; elsewhere, all since the last commit.
    """
    changes = client.pool.request(Diff(session=session, stat=stat))
    if stat and changes.files:
        rows = [["-" if n is None else str(n) for n in (one.added, one.removed)] + [one.path] for one in changes.files]
        print_table(("ADDED", "REMOVED", "FILE"), rows)
    elif not sys.stdout.isatty():
        sys.stdout.buffer.write(os.fsencode(from_wire(changes.patch)))  # exact, for `git apply`
    elif changes.patch:
        lines = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "�", changes.patch.replace("\r\n", "\n")).splitlines()
        print_line("\n".join(in_colour(line, _LINE_COLOURS.get(line[:1], "")) for line in lines))


@click.group()
def worktree() -> None:
    """Look after the worktrees that `ccmux new --worktree` made."""


@worktree.command()
@click.argument("name", metavar="NAME|BRANCH", type=SessionName())
@click.option("--cwd", default=".", metavar="DIR", help="A folder of the repository; by default this one.")
@click.option("--force", is_flag=True, help="Lose uncommitted changes. A branch that is not merged is kept.")
def remove(name: str, cwd: str, force: bool) -> None:
    """Remove the worktree of an ended session or of a branch, unless that would lose work."""
    pool, name = pool_for(name)
    folder = to_wire(cwd if pool.host else os.path.abspath(cwd))
    removed = pool.request(RemoveWorktree(name=name, cwd=folder, force=force))
    branch = f"; branch {removed.branch} is {'kept' if removed.branch_kept else 'deleted'}" if removed.branch else ""
    print_line(one_line(f"removed {removed.path}{branch}"))
