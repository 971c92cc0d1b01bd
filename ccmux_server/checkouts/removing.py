"""Removes a worktree, once nobody needs it and no work would be lost."""

import contextlib

import trio
from msgspec.structs import replace

from ccmux.base.text import named, one_line, to_wire
from ccmux.errors import AgentBusy, CcmuxError
from ccmux.events import WorktreeChanged
from ccmux.wire.sessions import Kill
from ccmux.wire.worktrees import CleanUp, RemoveWorktree, WorktreeRemoved
from ccmux_server.checkouts import by_products
from ccmux_server.checkouts.checkout import REMOVING
from ccmux_server.checkouts.finding import find_worktree
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import committing, included, removal
from ccmux_server.git.removal import RemovalPlan
from ccmux_server.operation import Caller, operation
from ccmux_server.sessions.operations import kill


@operation(stored=True, waits=True, runs_git=True)
async def remove(checkouts: Checkouts, caller: Caller, request: RemoveWorktree | CleanUp) -> WorktreeRemoved:
    return await remove_found(await find_worktree(checkouts, caller, request.name, request.cwd), caller, request)


async def remove_found(found: FoundWorktree, caller: Caller, request: RemoveWorktree) -> WorktreeRemoved:
    """For a caller that knows the worktree by its folder. The request's `name` is not looked at."""
    await found.checkout.wait_until_settled()
    everyone = [info.uid for info in found.checkout.sessions()]  # each is looked at below, for a better message
    with found.checkout.take(REMOVING, despite=everyone):
        if isinstance(request, CleanUp):
            await kill_sessions(found, caller, request)
        check_unused(found, force=request.force)
        return await tear_down_and_remove(await found.afresh(), caller, request)


async def kill_sessions(found: FoundWorktree, caller: Caller, request: RemoveWorktree) -> None:
    """Only if nothing is known that would then keep the worktree from being removed."""
    check_finished(found, caller)
    await plan_removal(found, request)
    if not request.no_teardown:
        await trusted_commands(found.checkouts, found.repository, "teardown")
    check_finished(found, caller)
    for info in (sessions := found.checkouts.sessions).infos():
        if info.worktree == found.path:
            await kill(sessions, Kill(session=info.uid))


def check_finished(found: FoundWorktree, caller: Caller) -> None:
    for info in found.checkout.sessions():
        if info.worktree != found.path:
            raise CcmuxError(f"session {info.name} is in that worktree too; `cd` out of it there, or kill that session")
        if caller.who == f"session:{info.uid}":
            raise CcmuxError(f"that would kill this very session, {info.name}; run it from another")
    found.checkout.check_nobody_works()
    _check_unclaimed(found)


def _check_unclaimed(found: FoundWorktree) -> None:
    for claim in found.checkouts.claims():
        if claim.path == found.path:
            raise AgentBusy(f"{claim.who} has yet to end there; wait for it, or cancel it")


def check_unused(found: FoundWorktree, *, force: bool) -> None:
    for info in found.checkout.sessions():
        raise CcmuxError(f"session {info.name} runs in that worktree; `ccmux kill {info.name}` ends it")
    for info in found.checkouts.sessions.infos():
        if found.path in (info.worktree, info.project) and info.lost and info.agent and not force:
            raise CcmuxError(f"the lost session {info.name} needs that worktree to resume; kill it, or add --force")
    _check_unclaimed(found)


async def plan_removal(found: FoundWorktree, request: RemoveWorktree, *, new_files: bool = True) -> RemovalPlan:
    disposable: list[str] = []
    if await found.exists() and not request.force:
        with contextlib.suppress(CcmuxError):  # the check below says better what is wrong with a broken worktree
            disposable += (await found.uncommitted()).by_products.left_out
            copies = await included.edited_copies(found.repository.checkout, found.git)
            disposable += await by_products.last_written_by_set_up(found.checkout.folder, copies)
    return await removal.check_removal(
        found.repository, found.listed, force=request.force, new_files=new_files, disposable=set(disposable)
    )


async def tear_down_and_remove(found: FoundWorktree, caller: Caller, request: RemoveWorktree) -> WorktreeRemoved:
    plan, notes = await plan_removal(found, request), []
    if await found.exists():
        notes = await _notes_on_by_products(found)
        if not request.no_teardown and await _tear_down(found):
            # It may have taken long. The files that it has left are not work, but a commit made meanwhile is.
            found = await found.afresh()
            plan = await plan_removal(found, request, new_files=False)
    if plan.delete_branch and (heir := who_lands_on_its_branch(found)):
        plan = plan._replace(delete_branch=False)
        notes.append(one_line(f"its branch stays, since {heir} is to land on it"))
    sandboxes, git = found.checkouts.sandboxes, found.git_outside()
    notes += await sandboxes.keep_work(found.listed.path, git.user_env, found.listed.head)
    async with git.repository_lock():
        with trio.CancelScope(shield=True):
            removed = await sandboxes.delete_worktree(
                found.listed.path,
                git,
                lambda git: removal.remove(found.repository._replace(git=git), found.listed, plan),
            )
            found.checkouts.records.forget(found.path)
            await found.checkouts.records.flush()
            for follow_up in found.checkouts.after_removal:
                notes += await follow_up(found.path)
            repository = to_wire(found.repository.path)
            found.checkouts.events.publish(
                WorktreeChanged(
                    path=found.path, branch=removed.branch, repository=repository, by=caller.who, removed=True
                )
            )
    return replace(removed, notes=(*removed.notes, *notes))


async def _notes_on_by_products(found: FoundWorktree) -> list[str]:
    """A file that a person saved during a check cannot be told from the check's own, so git keeps a copy of those."""
    paths = (await found.uncommitted()).by_products.written_by(by_products.CHECK)
    return [f"written during a check: {named(paths)}; {await committing.keep_copy(found.git, paths)}"] if paths else []


def who_lands_on_its_branch(found: FoundWorktree) -> str | None:
    wanted = to_wire(found.repository.path), found.listed.branch and to_wire(found.listed.branch)
    for path, record in found.checkouts.records.worktrees.items():
        if path != found.path and record.origin and (record.repository, record.origin.target) == wanted:
            return f"the worktree of {record.branch}"
    return next((one.who for one in found.checkouts.claims() if (one.repository, one.target) == wanted), None)


async def _tear_down(found: FoundWorktree) -> bool:
    """Whether there was a teardown to run."""
    commands = await trusted_commands(found.checkouts, found.repository, "teardown")
    if commands.teardown is None:
        return False
    failure, output = await found.checkout.run(found.env, commands.teardown, commands.timeout)
    if failure:
        last_line = one_line(output.strip().rpartition("\n")[2], 200)
        said = f" ({last_line})" if last_line else ""
        raise CcmuxError(f"the teardown {failure}{said}, so the worktree is kept; fix it, or add --no-teardown")
    return True
