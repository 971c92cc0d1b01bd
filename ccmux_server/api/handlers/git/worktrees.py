"""Requests about git worktrees."""

from ccmux.wire.messages.git.worktrees import Changes, Diff, RemoveWorktree, WorktreeRemoved
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.operations.git import worktrees
from ccmux_server.operations.state import ServerState


@handles(Diff, stored=True)
async def diff(state: ServerState, client: ClientConnection, request: Diff) -> Changes:
    async with client.while_connected():
        return await worktrees.diff(state, request.session, patch=not request.stat)


@handles(RemoveWorktree, stored=True)
async def remove_worktree(state: ServerState, client: ClientConnection, request: RemoveWorktree) -> WorktreeRemoved:
    return await worktrees.remove(state, client.caller, request.name, request.cwd, force=request.force)
