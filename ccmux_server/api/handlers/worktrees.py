"""Requests about git worktrees."""

import os

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.wire.messages.worktrees import Changes, Diff, RemoveWorktree, WorktreeRemoved
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.api.handlers.starting import absolute
from ccmux_server.git import worktrees
from ccmux_server.git.command import Git
from ccmux_server.server import Server
from ccmux_server.sessions import starting


@handles(Diff, stored=True)
async def diff(server: Server, peer: ClientConnection, request: Diff) -> Changes:
    info = server.sessions.find(request.session).info
    folder = starting.checked_folder(from_wire(info.worktree or info.project))
    return await worktrees.changes(Git(folder), patch=not request.stat)


@handles(RemoveWorktree, stored=True)
async def remove_worktree(server: Server, peer: ClientConnection, request: RemoveWorktree) -> WorktreeRemoved:
    session = server.sessions.get(request.name)
    path = from_wire(session.info.worktree) if session and session.info.worktree else None
    callers = from_wire(absolute(request.cwd or "~", peer.login.env if peer.login else os.environ))
    git = Git(path if path and os.path.isdir(path) else starting.checked_folder(callers))
    main, *linked = await worktrees.listed(git)
    worktree = next((one for one in linked if (one.path == path if path else one.branch == request.name)), None)
    if worktree is None:
        raise NotFound(f"no session or branch {one_line(request.name, 80)!r} has a worktree; see `git worktree list`")
    async with server.sessions.naming:  # so that no session starts in it meanwhile
        for one in server.sessions:
            if to_wire(worktree.path) not in (one.info.worktree, one.info.project):
                continue
            if one.program:
                raise CcmuxError(f"session {one.name} runs in that worktree; `ccmux kill {one.name}` ends it")
            if one.info.lost and one.info.agent and not request.force:
                raise CcmuxError(f"the lost session {one.name} needs that worktree to resume; kill it, or add --force")
        return await worktrees.remove(git.at(main.path), worktree, force=request.force)
