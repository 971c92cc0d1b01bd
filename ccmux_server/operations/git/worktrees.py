"""Makes, compares and removes the worktrees of sessions."""

import os

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.wire.messages.git.worktrees import Changes, WorktreeRemoved
from ccmux_server.git import worktrees
from ccmux_server.git.command import Git
from ccmux_server.operations.caller import Caller
from ccmux_server.operations.state import ServerState
from ccmux_server.sessions.spawning import checked_folder


async def provide(state: ServerState, caller: Caller, branch: str, folder: str) -> tuple[str, str]:
    """The branch's worktree, and the folder in it that stands for `folder`."""
    git = Git(from_wire(folder), {from_wire(name): from_wire(value) for name, value in caller.env.items()})
    async with git.repository_lock():
        worktree = await worktrees.provide(git, branch, state.paths.worktrees)
    inside = os.path.normpath(os.path.join(worktree, await git.ask("rev-parse", "--show-prefix") or ""))
    return to_wire(worktree), to_wire(inside if os.path.isdir(inside) else worktree)


async def diff(state: ServerState, name: str, *, patch: bool) -> Changes:
    info = state.sessions.find(name).info
    return await worktrees.changes(Git(checked_folder(from_wire(info.worktree or info.project))), patch=patch)


async def remove(state: ServerState, caller: Caller, name: str, cwd: str | None, *, force: bool) -> WorktreeRemoved:
    """`name` is a session's, or that of a branch of the repository at `cwd`."""
    session = state.sessions.get(name)
    path = from_wire(session.info.worktree) if session and session.info.worktree else None
    git = Git(path if path and os.path.isdir(path) else checked_folder(from_wire(caller.absolute(cwd))))
    async with git.repository_lock():
        main, *linked = await worktrees.listed(git)
        worktree = next((one for one in linked if (one.path == path if path else one.branch == name)), None)
        if worktree is None:
            raise NotFound(f"no session or branch {one_line(name, 80)!r} has a worktree; see `git worktree list`")
        folder = to_wire(worktree.path)
        _check_unused(state, folder, force=force)
        state.folders_being_removed.add(folder)
        try:
            return await worktrees.remove(git.at(main.path), worktree, force=force)
        finally:
            state.folders_being_removed.remove(folder)


def _check_unused(state: ServerState, folder: str, *, force: bool) -> None:
    for info in (*(one.info for one in state.sessions.running()), *state.sessions.starting.values()):
        if folder in (info.worktree, info.project):
            raise CcmuxError(f"session {info.name} runs in that worktree; `ccmux kill {info.name}` ends it")
    for info in state.sessions.infos():
        if folder in (info.worktree, info.project) and info.lost and info.agent and not force:
            raise CcmuxError(f"the lost session {info.name} needs that worktree to resume; kill it, or add --force")
