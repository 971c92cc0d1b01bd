"""`fork`: a new worktree with a session's files as they are now, and a new session with its conversation.

The original is only read. Its files and its conversation are copied first, and again if the files have changed
meanwhile. The new worktree's record is marked until it has all the files, so that a crash leaves nothing that `diff` or
`merge` would take for a whole fork.
"""

import contextlib
import os
from collections.abc import AsyncIterator
from functools import partial
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, named, one_line, to_wire
from ccmux.errors import AgentBusy, CcmuxError
from ccmux.wire.driving import QueuePrompt
from ccmux.wire.forks import Fork
from ccmux.wire.sessions import New, SessionReply
from ccmux_server.checkouts import preparing
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.records import Origin
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.results import CheckoutResult, result_at
from ccmux_server.checkouts.worktree import FoundWorktree, origin_for
from ccmux_server.driving.prompt_queue import PromptQueue
from ccmux_server.git import committing, removal, uncommitted, worktrees
from ccmux_server.git.command import Git
from ccmux_server.git.uncommitted import CopiedWork
from ccmux_server.git.worktrees import HEADS, BranchStart
from ccmux_server.handing_over import Handovers, TakenConversation
from ccmux_server.operation import Caller, operation
from ccmux_server.sandbox.tools import is_within
from ccmux_server.sessions.session import Session

_MAX_TRIES = 3
_THEN_WAIT = "Then say in one sentence where the work stands, change nothing, and wait for the next request."


class _Original(NamedTuple):
    """All that is copied of a session, as it was at one moment."""

    result: CheckoutResult
    work: CopiedWork
    conversation: TakenConversation
    start: BranchStart
    origin: Origin
    notes: list[str]


@operation(waits=True)
async def fork(
    checkouts: Checkouts, handovers: Handovers, prompts: PromptQueue, caller: Caller, request: Fork
) -> SessionReply:
    session = checkouts.sessions.find(request.session)
    branch, name = from_wire(request.branch), request.branch.replace("/", "-")
    limits.check_size(*request.size or limits.DEFAULT_SIZE)
    git = await git_in(caller, checkouts.of(session.info).path)
    async with git.repository_lock():
        await _check_new_branch(checkouts, git, branch)
    if checkouts.sessions.check_name(name):
        raise CcmuxError(f"the ended session {name} has that name; choose another, or run `ccmux kill {name}`")
    async with contextlib.AsyncExitStack() as on_exit:
        async with _copied(checkouts, handovers, caller, session, branch) as original, git.repository_lock():
            await _check_new_branch(checkouts, git, branch)
            repository, fill = await worktrees.open_repository(git), partial(uncommitted.copy_in, work=original.work)
            wanted = preparing.WantedWorktree(original.start, original.origin, bool(git.confinement), fill=fill)
            path, commands, notes = await preparing.make_worktree(checkouts, caller, git, repository, wanted, on_exit)
        notes += [*original.notes, *await _notes_on_start(checkouts, caller, path, original)]
        prefix = _subfolder(original.conversation)
        place = await preparing.place_in(checkouts, caller, repository, path, prefix, commands, [*map(to_wire, notes)])
        new = New(name=name, command=request.command, agent=request.agent, size=request.size, colours=request.colours)
        reply, prompt = await handovers.hand_over(caller, original.conversation, new, place)
    if prompt:
        telling = QueuePrompt(session=reply.info.uid, text=to_wire(f"{prompt} {_THEN_WAIT}"), id="fork")
        try:
            with trio.CancelScope(shield=True):
                await prompts.add(caller, telling, for_agent=True)
        except CcmuxError as error:
            return replace(reply, problems=(*reply.problems, f"its agent has not been told to read that: {error}"))
    return reply


async def _check_new_branch(checkouts: Checkouts, git: Git, branch: str) -> None:
    """Raises unless the branch is new. What a crash has left of a fork of that name is cleared away first."""
    repository = await worktrees.open_repository(git)
    await preparing.clear_unfinished_fork(checkouts, repository, branch)
    start = await worktrees.choose_start(git, branch, None)
    if start.base is None or start.branch != branch:
        raise CcmuxError(f"the branch {one_line(start.branch)} exists already, here or on a remote; name a new one")


@contextlib.asynccontextmanager
async def _copied(
    checkouts: Checkouts, handovers: Handovers, caller: Caller, session: Session, branch: str
) -> AsyncIterator[_Original]:
    """Copies the session's work into a temporary folder, which lasts as long as the block."""
    checkout = checkouts.of(session.info)
    await session.wait_until_restored()
    await session.wait_until_settled()
    for _ in range(_MAX_TRIES):
        async with uncommitted.temporary_folder() as scratch:
            with checkout.share("being forked"):
                original = await _copy_once(checkouts, handovers, caller, session, branch, f"{scratch}/files")
            if original:
                yield original
                return
    raise AgentBusy(f"the files in {checkout} keep changing, so nothing was forked; try again when they are at rest")


async def _copy_once(
    checkouts: Checkouts, handovers: Handovers, caller: Caller, session: Session, branch: str, folder: str
) -> _Original | None:
    """None if the files, the index or HEAD have changed meanwhile."""
    path, was_working = checkouts.of(session.info).path, session.is_working
    result = await result_at(checkouts, path, caller.env)
    git = result.git
    await committing.check_not_in_progress(git)
    stamps = await uncommitted.stamps(git, result.dirty)
    work = await uncommitted.copy_out(git, result.dirty, folder)
    conversation = await handovers.take(session)
    start, origin = await _beginning(result, branch)
    hidden = await removal.hidden_edits(git)
    after = await result_at(checkouts, path, caller.env)
    if (after.head, await uncommitted.stamps(git, after.dirty)) != (result.head, stamps):
        return None
    notes = list(result.notes)
    if work.left_out:
        notes.append(f"not copied, as changes in a repository of their own: {named(work.left_out)}")
    if hidden:
        notes.append(f"not copied, as edits that skip-worktree or assume-unchanged hides from git: {named(hidden)}")
    if was_working or session.is_working:
        notes.append(
            f"{session.name} is in mid-turn: the fork has its work as far as it has got, and waits for a prompt"
        )
    return _Original(result, work, conversation, start, origin, notes)


async def _beginning(result: CheckoutResult, branch: str) -> tuple[BranchStart, Origin]:
    """The fork's branch starts at the original's HEAD. Its own work starts where the original's does."""
    if result.found is None:
        current = await result.git.ask("symbolic-ref", "--quiet", "HEAD")
        start = BranchStart(branch, result.head, current or result.head)
        return start, await origin_for(result.repository, start)
    origin = await result.found.origin_for_fork(branch)
    base = origin.base or (origin.target and HEADS + origin.target) or origin.start or result.head
    return BranchStart(branch, result.head, from_wire(base)), origin


async def _notes_on_start(checkouts: Checkouts, caller: Caller, path: str, original: _Original) -> list[str]:
    """Only the original's reflog can show that its first commit is one of the base's, amended."""
    start = (await (await FoundWorktree.at(checkouts, to_wire(path), caller.env)).own_commits()).start
    if start and original.origin.start and start != original.origin.start:
        return [f"its own work starts at {start[:7]}, and the original's at {original.origin.start[:7]}"]
    return []


def _subfolder(taken: TakenConversation) -> str:
    """Where in its checkout the original works."""
    record = taken.record
    folder = os.path.normpath(from_wire((record.conversation and record.conversation.cwd) or record.info.cwd))
    return os.path.relpath(folder, taken.top) if is_within(folder, taken.top) else ""
