"""The commands that show and remove worktrees."""

import os
import re
import sys

import click

from ccmux.base.text import counted, from_wire, one_line
from ccmux.wire.worktrees import Changes, WorktreeInfo
from ccmux_client.client import PooledClient
from ccmux_client.commands.parameters import json_option, pool_for, server_pool
from ccmux_client.commands.printing import (
    PULL_REQUEST_COLUMN,
    in_colour,
    print_json,
    print_line,
    print_table,
    pull_request_cell,
    warn,
)
from ccmux_client.commands.trust import asking_for_trust
from ccmux_client.commands.worktree_parameters import TurnNumber, WorktreeName, cwd_option

_LINE_COLOURS = {"+": "32", "-": "31", "@": "36", "d": "1"}


@click.command()
@click.argument("name", metavar="[NAME|BRANCH]", type=WorktreeName(), required=False)
@click.option("--task", metavar="ID", help="What this task has changed, also once its worktree is gone.")
@click.option("--stat", is_flag=True, help="List the files, with their numbers of lines.")
@click.option("--turn", type=TurnNumber(), metavar="N", help="Only what this turn changed; -1 is the latest.")
@click.option("--against", metavar="OTHER", type=WorktreeName(), help="How its result differs from that of OTHER.")
@cwd_option
@json_option
def diff(
    name: str | None, task: str | None, stat: bool, turn: int | None, against: str | None, cwd: str, as_json: bool
) -> None:
    """Show what a session has changed, committed or not.

    In a worktree that is all that `merge` would land or, after a merge, what it has landed. Elsewhere it is all since
    the last commit.
    """
    if (name is None) == (task is None) or (task and turn is not None):
        raise click.UsageError("give either NAME, which --turn needs, or --task ID")
    pool, wanted = pool_for(name or task or "")
    if against is not None:
        other_pool, other = pool_for(against)
        if task or turn is not None:
            raise click.UsageError("--against compares two whole results, so it goes with neither --task nor --turn")
        if other != against and other_pool.host != pool.host:
            raise click.UsageError("--against compares two results on one host")
        against = other
    client = PooledClient(pool)
    changes = (
        client.task_diff(wanted, stat=stat)
        if name is None
        else client.diff(wanted, stat=stat, cwd=cwd, turn=turn, against=against)
    )
    if as_json:
        print_json(_with_patches(changes))
        return
    warn(["there is no new work, so this is what the last merge landed"] * (changes.landed and task is None))
    warn(changes.notes)
    if stat and changes.files:
        rows = [
            ["-" if number is None else str(number) for number in (one.added, one.removed)]
            + [f"{one.old_path} → {one.path}" if one.old_path else one.path]
            for one in changes.files
        ]
        print_table(("ADDED", "REMOVED", "FILE"), rows)
        return
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(os.fsencode(from_wire(changes.patch)))  # exact, for `git apply`
    elif changes.patch:
        lines = re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "�", changes.patch.replace("\r\n", "\n")).splitlines()
        print_line("\n".join(in_colour(line, _LINE_COLOURS.get(line[:1], "")) for line in lines))
    for path in (one.path for one in changes.files if one.path.endswith("/")):
        click.echo(f"ccmux: {one_line(path)} is new, and a repository of its own", err=True)


def _with_patches(changes: Changes) -> dict[str, object]:
    files = [
        {"path": one.path, "old_path": one.old_path, "added": one.added, "removed": one.removed, "patch": patch}
        for one, patch in zip(changes.files, changes.patches(), strict=True)
    ]
    return {
        "base": changes.base,
        "tree": changes.tree,
        "landed": changes.landed,
        "files": files,
        "notes": changes.notes,
    }


@click.group()
def worktree() -> None:
    """List, find and remove worktrees."""


@worktree.command("ls")
@cwd_option
@click.option("--all", "everywhere", is_flag=True, help="Those of every repository that ccmux has used one in.")
@json_option
def list_worktrees(cwd: str, everywhere: bool, as_json: bool) -> None:
    """List this repository's worktrees, and how each stands against its base."""
    found = PooledClient(server_pool()).worktrees(cwd=cwd, all=everywhere)
    if as_json:
        print_json(found)
    elif found:
        rows = [
            [one.branch or "-", one.session or "-", one.base or "-"]
            + ["-" if number is None else str(number) for number in (one.ahead, one.behind)]
            + [_standing(one), pull_request_cell(one.pull_request), one.path]
            for one in found
        ]
        header = "BRANCH", "SESSION", "BASE", "AHEAD", "BEHIND", "STATE", PULL_REQUEST_COLUMN, "PATH"
        print_table(header, rows, [PULL_REQUEST_COLUMN, "SESSION", "BEHIND", "AHEAD"])
    else:
        click.echo("no worktrees; `ccmux new --worktree BRANCH` makes one", err=True)


def _standing(info: WorktreeInfo) -> str:
    words = ["folder missing"] * info.missing + ["dirty"] * bool(info.dirty)
    if info.conflicts:
        words.append(
            f"conflicts in {info.conflicts[0] if len(info.conflicts) == 1 else counted(len(info.conflicts), 'file')}"
        )
    elif info.merged and not info.dirty:
        words.append("merged" if info.ahead else "nothing to merge")
    return ", ".join(words) or ("unknown" if info.merged is None else "clean")


@worktree.command()
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@cwd_option
@click.option("--force", is_flag=True, help="Lose uncommitted changes. A branch that is not merged is kept.")
@click.option("--no-teardown", is_flag=True, help="Do not run the repository's teardown.")
@click.option("--kill", is_flag=True, help="Kill its sessions too, if they are at rest.")
def remove(name: str, cwd: str, force: bool, no_teardown: bool, kill: bool) -> None:
    """Remove the worktree of an ended session or of a branch, unless that would lose work."""
    pool, name = pool_for(name)
    client = PooledClient(pool)
    removed = asking_for_trust(
        client,
        cwd,
        name,
        lambda: client.remove_worktree(name, cwd=cwd, force=force, teardown=not no_teardown, kill=kill),
    )
    branch = f"; branch {removed.branch} is {'kept' if removed.branch_kept else 'deleted'}" if removed.branch else ""
    print_line(one_line(f"removed {removed.path}{branch}"))
    for note in removed.notes:
        print_line(f"  {one_line(note)}")


@worktree.command("path")
@click.argument("name", metavar="NAME|BRANCH", type=WorktreeName())
@cwd_option
def print_path(name: str, cwd: str) -> None:
    """Print the folder of a session's or a branch's worktree."""
    pool, name = pool_for(name)
    path = PooledClient(pool).worktree_path(name, cwd=cwd)
    sys.stdout.buffer.write(os.fsencode(one_line(path) if sys.stdout.isatty() else path) + b"\n")  # exact, for `cd`


@worktree.command()
@cwd_option
@click.option("--kill", is_flag=True, help="Kill their sessions too, if they are at rest.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@click.option("--no-teardown", is_flag=True, help="Do not run the repository's teardown.")
@json_option
def prune(cwd: str, kill: bool, dry_run: bool, no_teardown: bool, as_json: bool) -> None:
    """Remove every worktree of this repository whose work has landed, and say why each other one stays."""
    found = PooledClient(server_pool()).prune_worktrees(cwd=cwd, kill=kill, dry_run=dry_run, teardown=not no_teardown)
    if as_json:
        print_json(found)
        return
    if not found:
        warn(["this repository has no worktrees"])
    for one in sorted(found, key=lambda one: not one.removed):
        name = one.branch or one.path
        if one.removed:
            verb, fate = "would remove" if dry_run else "removed", "kept" if one.branch_kept else "deleted"
            branch = f"; its branch {'would be' if dry_run else 'is'} {fate}" if one.branch else ""
            print_line(one_line(f"{verb} {name}{branch}"))
        else:
            print_line(one_line(f"{name} stays: {one.reason}"))
        for note in one.notes:
            print_line(f"  {one_line(note)}")
