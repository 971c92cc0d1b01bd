"""Reads a checkout's result, which is its commits and its uncommitted work, and compares two results."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ccmux.base.text import named, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.forks import DiffAgainst
from ccmux.wire.worktrees import Changes
from ccmux_server.checkouts.diffs import find_checkout
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, changes, uncommitted
from ccmux_server.git.changes import DirtyFiles
from ccmux_server.git.command import Git
from ccmux_server.git.worktrees import Repository, open_repository
from ccmux_server.operation import Caller, operation


class CheckoutResult(NamedTuple):
    """`found` is None for a main checkout. `dirty` leaves the by-products out, and `notes` name those."""

    git: Git
    repository: Repository
    found: FoundWorktree | None
    head: str
    dirty: DirtyFiles
    notes: list[str]


async def result_at(checkouts: Checkouts, path: str, env: Mapping[str, str]) -> CheckoutResult:
    """`path` is the top of a checkout, in wire form."""
    git = checkouts.at(path).git(env)
    repository = await open_repository(git)
    if found := FoundWorktree.among(checkouts, repository, to_wire(os.path.realpath(git.folder)), env):
        dirty, written = await found.uncommitted()
        return CheckoutResult(git, repository, found, found.listed.head, dirty, written.notes)
    if (head := await git.commit_of("HEAD")) is None:
        raise CcmuxError(f"{one_line(path)} has no commit yet; make one first")
    return CheckoutResult(git, repository, None, head, await changes.dirty_files(git), [])


@operation(stored=True, waits=True, runs_git=True)
async def diff_against(checkouts: Checkouts, caller: Caller, request: DiffAgainst) -> Changes:
    paths = [await find_checkout(checkouts, caller, name, request.cwd) for name in (request.session, request.other)]
    new, old = [await result_at(checkouts, path, caller.env) for path in paths]
    name, other = one_line(request.session, 80), one_line(request.other, 80)
    if new.repository.path != old.repository.path:
        raise CcmuxError(f"{name} and {other} are in different repositories, so they cannot be compared")
    git = new.repository.git.without_hooks()
    (new_tree, new_notes), (old_tree, old_notes) = await _tree_of(new), await _tree_of(old)
    notes = [*(f"{name}: {note}" for note in new_notes), *(f"{other}: {note}" for note in old_notes)]
    new_start, old_start = await _start_of(new), await _start_of(old)
    if new_start and old_start and new_start != old_start:
        # What the base has gained between the two is the work of neither.
        work = await branches.stand_in_commit(git, old_tree, old_start)
        moved = await branches.try_merge(git, new_start, work, start=old_start, drivers=False)
        began = f"{other} began at {old_start[:7]} and {name} at {new_start[:7]}"
        if moved.tree:
            old_tree = moved.tree
            notes.append(f"{began}, so the work of {other} is taken as if it had begun at {new_start[:7]}")
        else:
            notes.append(f"{began}, where the work of {other} conflicts; so this also shows how those commits differ")
    compared = await changes.compare(git, old_tree, new_tree, patch=not request.stat)
    return replace(compared, tree=new_tree, notes=tuple(map(to_wire, notes)))


async def _tree_of(result: CheckoutResult) -> tuple[str, list[str]]:
    """Its files as a tree that the repository has, and notes on what that lacks."""
    git, dirty = result.git, result.dirty
    if not dirty.all:
        return await branches.tree_of(git, result.head), result.notes
    large = await trio.to_thread.run_sync(changes.larger_than, changes.MAX_PATCH_BYTES, git.folder, dirty.unstaged)
    left_out = [*large, *dirty.nested]
    notes = [f"left out, as too large or a repository of its own: {named(left_out)}"] if left_out else []
    return await uncommitted.stored_tree(git, dirty.without(large)), [*result.notes, *notes]


async def _start_of(result: CheckoutResult) -> str | None:
    """The commit that its work is built on. If all of that has landed, it is the commit that it landed on."""
    if (found := result.found) is None:
        return result.head
    start, landed = (await found.own_commits()).start, found.record and found.record.landed
    return landed.onto if landed and landed.merged.commit == start else start
