"""Deletes a worktree that ccmux has made only as a copy of other work, with whatever has been done in it."""

from functools import partial

import trio

from ccmux.base.text import from_wire, to_wire
from ccmux.errors import CcmuxError
from ccmux.events import WorktreeChanged
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.git.command import Git
from ccmux_server.git.deleting import delete_worktree
from ccmux_server.git.worktrees import HEADS, open_repository
from ccmux_server.operation import Caller


async def discard(checkouts: Checkouts, caller: Caller, git: Git, branch: str) -> None:
    """Deletes as much as exists of the worktree that was made for `branch`, and that branch. It can be repeated."""
    async with git.repository_lock():
        repository = await open_repository(git)
        git, key, name = repository.git.without_hooks(), to_wire(repository.path), to_wire(branch)
        records = checkouts.records.worktrees.items()
        for path in [path for path, one in records if (one.repository, one.branch) == (key, name)]:
            for info in checkouts.at(path).sessions():
                raise CcmuxError(f"session {info.name} runs there")
            with trio.CancelScope(shield=True):
                if any(one.path == from_wire(path) for one in repository.linked):
                    deleting = partial(delete_worktree, path=from_wire(path))
                    await checkouts.sandboxes.delete_worktree(from_wire(path), git, deleting)
                checkouts.records.forget(path)
                await checkouts.records.flush()
                removed = WorktreeChanged(path=path, branch=name, repository=key, by=caller.who, removed=True)
                checkouts.events.publish(removed)
        if await git.commit_of(HEADS + branch):
            await git.run("branch", "--quiet", "-D", "--", branch)
