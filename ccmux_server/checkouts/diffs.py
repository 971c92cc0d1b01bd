"""What a checkout's work is: all that `merge` would land or, outside a worktree, all since the last commit."""

import contextlib
import os
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, named, one_line, to_wire, wire_environment
from ccmux.wire.worktrees import Changes, Diff
from ccmux_server.checkouts.finding import find_worktree, git_in
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, changes
from ccmux_server.git.command import Git
from ccmux_server.git.worktrees import HEADS, open_repository
from ccmux_server.operation import Caller, operation

_MAX_COUNTED_FILE_BYTES = 8 * limits.MIB


class OpenWork(NamedTuple):
    """A checkout's work is what differs between `base` and `tip`, and `tree` names its files. Only `git` can read them.

    `tip` is `tree`, unless the work has `landed`. The contents of the `unknown` files cannot be read.
    """

    git: Git
    base: str
    tip: str
    tree: str
    unknown: list[str]
    notes: tuple[str, ...]
    landed: bool
    worktree: FoundWorktree | None

    async def changes(self, *, patch: bool) -> Changes:
        compared = await changes.compare(self.git, self.base, self.tip, patch=patch, unknown=self.unknown)
        return replace(compared, tree=self.tree, notes=self.notes, landed=self.landed)


@operation(stored=True, waits=True, runs_git=True)
async def diff(checkouts: Checkouts, caller: Caller, request: Diff) -> Changes:
    path = await find_checkout(checkouts, caller, request.session, request.cwd)
    return await _changes(checkouts, path, caller.env, patch=not request.stat, skip_over=None)


async def find_checkout(checkouts: Checkouts, caller: Caller, name: str, cwd: str | None) -> str:
    """The top of the checkout that the session or the worktree `name` has, in wire form."""
    if session := checkouts.sessions.get(name):
        path = checkouts.of(session.info).path
    else:
        path = (await find_worktree(checkouts, caller, name, cwd)).path
    await git_in(caller, path)
    return path


async def count_lines(checkouts: Checkouts, path: str) -> tuple[int, int]:
    """The added and the removed lines. This runs after every turn, so it reads no large file."""
    found = await _changes(checkouts, path, wire_environment(), patch=False, skip_over=_MAX_COUNTED_FILE_BYTES)
    return sum(one.added or 0 for one in found.files), sum(one.removed or 0 for one in found.files)


async def _changes(
    checkouts: Checkouts, path: str, env: Mapping[str, str], *, patch: bool, skip_over: int | None
) -> Changes:
    async with open_work(checkouts, path, env, skip_over=skip_over) as work:
        return await work.changes(patch=patch)


@contextlib.asynccontextmanager
async def open_work(
    checkouts: Checkouts, path: str, env: Mapping[str, str], *, skip_over: int | None = None
) -> AsyncIterator[OpenWork]:
    """The work as it is now. The objects of what is uncommitted last only for the `with` block."""
    git = checkouts.at(path).git(env)
    found = FoundWorktree.among(checkouts, await open_repository(git), to_wire(os.path.realpath(git.folder)), env)
    notes = []
    if found:
        (head, start, strayed), (dirty, written) = await found.own_commits(), await found.uncommitted()
        base, notes = start or head, written.notes
        if written.rewritten:
            notes.append(f"a check has changed {named(written.rewritten)}")
        if strayed:
            own = (await found.origin()).branches[-1]
            notes.append(one_line(f"this is the work of {found.listed.branch}, and not of the worktree's branch {own}"))
        if start == head and not dirty.all and (landed := await _last_merge(found)):
            files = await branches.tree_of(git, head)
            yield OpenWork(git, *landed, files, [], tuple(map(to_wire, notes)), True, found)
            return
    else:
        dirty = await changes.dirty_files(git)
        base = await git.commit_of("HEAD") or await git.line("hash-object", "-t", "tree", os.devnull)
    async with changes.file_tree(git, dirty, skip_over=skip_over, packed=True) as tree:
        if tree.large:
            notes.append(f"too large to show: {named(tree.large)}")
        unknown = [*sorted(dirty.nested), *tree.large]
        yield OpenWork(tree.git, base, tree.id, tree.id, unknown, tuple(map(to_wire, notes)), False, found)


async def _last_merge(found: FoundWorktree) -> tuple[str, str] | None:
    """The worktree's last merge, unless its target has lost that work since."""
    if (
        found.record
        and (published := found.record.published)
        and published.start
        and published.merged == found.listed.head
    ):
        return published.start, published.merged
    if (landed := found.record.landed if found.record else None) is None:
        return None
    target = HEADS + from_wire(landed.merged.target)
    commit = landed.merged.commit
    return (landed.onto, commit) if await branches.is_merged(found.git, commit, target, landed.onto) else None
