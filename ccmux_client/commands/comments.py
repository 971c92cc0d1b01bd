"""The commands that comment on the lines of an agent's work, and send the comments to it."""

import re

import click

from ccmux.base.text import counted, one_line
from ccmux.wire.review import Comment
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import json_option, pool_for
from ccmux_client.commands.printing import print_json, print_line, print_table, warn
from ccmux_client.commands.worktree_parameters import WorktreeName, cwd_option

_PLACE = re.compile(r"(.+):([0-9]{1,9})", re.DOTALL)

_name_argument = click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())


@click.group()
def comment() -> None:
    """Comment on lines of an agent's work, and send that to it."""


@comment.command()
@_name_argument
@click.argument("place", metavar="PATH:LINE")
@click.argument("text")
@click.option("--old", is_flag=True, help="The line is one of the base, such as one that the work removes.")
@cwd_option
@json_option
def add(name: str, place: str, text: str, old: bool, cwd: str, as_json: bool) -> None:
    """Comment on a line.

    PATH is from the top of the checkout, as `ccmux diff` shows it. The comment follows its line as the file changes.
    """
    if (found := _PLACE.fullmatch(place)) is None:
        raise click.UsageError(f"{one_line(place, 80)!r} is not PATH:LINE, such as src/calc.py:12")
    pool, name = pool_for(name)
    added = PooledClient(pool).add_comment(name, found[1], int(found[2]), text, side="old" if old else "new", cwd=cwd)
    if as_json:
        print_json(added)
    else:
        print_line(f"comment {added.id} on {_where(added)}: {one_line(added.code, 200)}")


@comment.command()
@_name_argument
@cwd_option
@json_option
def ls(name: str, cwd: str, as_json: bool) -> None:
    """List the comments, each where its line is now."""
    pool, name = pool_for(name)
    found = (client := PooledClient(pool)).comments(name, cwd=cwd)
    if as_json:
        print_json(found)
    elif found:
        print_table(("ID", "LINE", "BY", "STATE", "TEXT"), map(_row, found))
    else:
        click.echo("no comments; `ccmux comment add` makes one", err=True)
    warn(client.notes)


@comment.command()
@_name_argument
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@cwd_option
def rm(name: str, ids: tuple[str, ...], cwd: str) -> None:
    """Remove comments."""
    pool, name = pool_for(name)
    print_line(f"removed {counted(len(PooledClient(pool).remove_comments(name, ids, cwd=cwd)), 'comment')}")


@comment.command()
@_name_argument
@cwd_option
@json_option
def send(name: str, cwd: str, as_json: bool) -> None:
    """Give the agent the unsent comments as one prompt.

    The server holds the prompt until the agent can take it.
    """
    pool, name = pool_for(name)
    sent = (client := PooledClient(pool)).send_comments(name, cwd=cwd)
    if as_json:
        print_json(sent)
    else:
        print_line(f"queued a prompt with {counted(len(sent), 'comment')}")
    warn(client.notes)


def _where(one: Comment) -> str:
    return f"{one_line(one.path)}:{one.line}{' (old)' * (one.side == 'old')}"


def _row(one: Comment) -> list[str]:
    state = ("unsent" if one.sent_at is None else "sent") + ", outdated" * one.outdated
    return [one.id, _where(one), one_line(one.by), state, one_line(one.text)]
