"""Removes all of a repository's worktrees whose work has landed, and says why each of the others stays."""

from ccmux.base.text import counted, from_wire, named, one_line, to_wire
from ccmux.errors import CcmuxError, NotTrusted
from ccmux.wire.pruning import FindWorktree, PrunedWorktree, PruneWorktrees, WorktreeFolder, WorktreesPruned
from ccmux.wire.worktrees import RemoveWorktree
from ccmux_server.checkouts import removing
from ccmux_server.checkouts.checkout import REMOVING
from ccmux_server.checkouts.finding import find_worktree, git_in
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, reflog
from ccmux_server.git.own_commits import commits_since
from ccmux_server.git.worktrees import open_repository
from ccmux_server.operation import Caller, operation
from ccmux_server.tasks.queue import TaskQueue


@operation(stored=True, waits=True, runs_git=True)
async def folder_of(checkouts: Checkouts, caller: Caller, request: FindWorktree) -> WorktreeFolder:
    found = await find_worktree(checkouts, caller, request.name, request.cwd)
    if not await found.exists():
        raise CcmuxError(f"{found.checkout} is gone; `ccmux new --worktree BRANCH` makes it again")
    return WorktreeFolder(path=found.path)


@operation(stored=True, waits=True, runs_git=True)
async def prune(checkouts: Checkouts, tasks: TaskQueue, caller: Caller, request: PruneWorktrees) -> WorktreesPruned:
    repository = await open_repository(await git_in(caller, request.cwd))
    outcomes = []
    for listed in repository.linked:
        found = FoundWorktree(checkouts, repository, listed, checkouts.at(to_wire(listed.path)), caller.env)
        try:
            outcomes.append(await _prune_one(found, tasks, caller, request))
        except (CcmuxError, OSError) as error:
            # The remedy of a refused removal names --force, which is only for a worktree that a person has named.
            reason = error.cause if isinstance(error, CcmuxError) and not isinstance(error, NotTrusted) else str(error)
            branch = listed.branch and to_wire(listed.branch)
            outcomes.append(PrunedWorktree(path=found.path, branch=branch, reason=one_line(reason)))
    return WorktreesPruned(worktrees=tuple(outcomes))


async def _prune_one(found: FoundWorktree, tasks: TaskQueue, caller: Caller, request: PruneWorktrees) -> PrunedWorktree:
    """Raises the reason for which the worktree stays."""
    removal = RemoveWorktree(name=found.path, no_teardown=request.no_teardown)
    _check_no_task_is_left(found, tasks)
    # Looking takes no lease, so that a worktree which is to stay can be prompted and merged meanwhile.
    await _check_landed(found := await found.afresh())
    await _check_no_unknown_files(found)
    await found.checkout.wait_until_settled()
    with found.checkout.take(REMOVING, despite=[info.uid for info in found.checkout.sessions()]):
        if (now := await found.afresh()).listed != found.listed:
            await _check_landed(found := now)
        removing.check_finished(found, caller)
        plan = await removing.plan_removal(found, removal)
        _check_no_task_is_left(found, tasks)
        if not request.kill:
            _check_needed_by_no_session(found)
        if request.dry_run:
            if not request.no_teardown and await found.exists():
                await trusted_commands(found.checkouts, found.repository, "teardown")
            branch = found.listed.branch and to_wire(found.listed.branch)
            kept = not plan.delete_branch or bool(removing.who_lands_on_its_branch(found))
            return PrunedWorktree(path=found.path, branch=branch, removed=True, branch_kept=kept)
        if request.kill:
            await removing.kill_sessions(found, caller, removal)
        removing.check_unused(found, force=False)
        gone = await removing.tear_down_and_remove(await found.afresh(), caller, removal)
    return PrunedWorktree(
        path=gone.path, branch=gone.branch, removed=True, branch_kept=gone.branch_kept, notes=gone.notes
    )


def _check_no_task_is_left(found: FoundWorktree, tasks: TaskQueue) -> None:
    """A task that has not started knows only its branch, and not yet its folder."""
    named_as = to_wire(found.repository.path), to_wire(found.listed.branch or "")
    for task in (task for task in tasks if not task.state.ended):
        if task.place.folder == found.path or (task.plan.repository, task.plan.branch) == named_as:
            raise CcmuxError(f"task {task.id} has yet to end there")


def _check_needed_by_no_session(found: FoundWorktree) -> None:
    for info in found.checkout.sessions():
        raise CcmuxError(f"session {info.name} runs there; --kill ends it")
    for info in found.checkouts.sessions.infos():
        if info.worktree == found.path and info.lost and info.agent:
            raise CcmuxError(f"the lost session {info.name} needs it to resume; --kill removes that session")


async def _check_landed(found: FoundWorktree) -> None:
    """Raises unless the worktree has had work of its own, and its target has all of that work."""
    git, origin, target = found.repository.git, await found.origin(), await found.target()
    head, start, _ = await found.own_commits()
    tips = await branches.tips_of(git, target and from_wire(target), None)
    if start is None or not tips:
        raise CcmuxError("it has no branch to be compared with")
    if target == to_wire(found.listed.branch or ""):
        raise CcmuxError(f"it has {target} itself checked out")
    if start != head:
        if not any([await branches.is_merged(git, head, tip, start) for tip in tips]):
            commits = await branches.count_commits(git, f"{start}..{head}")
            raise CcmuxError(f"it has {counted(commits, 'commit')} that {target} lacks")
        return
    if found.record and found.record.published and found.record.published.merged:
        return
    if found.record and (landed := found.record.landed):
        commit, onto = landed.merged.commit, landed.onto
        holders = [*tips, *await branches.tips_of(git, from_wire(landed.merged.target), None)]
        if any([await branches.is_merged(git, commit, holder, onto) for holder in holders]):
            return
    if not await _has_had_work(found, head, origin.start):
        raise CcmuxError("no work has landed from it")
    if not any([await branches.is_merged(git, head, tip) for tip in tips]):
        raise CcmuxError(f"its work is not on {target}")


async def _has_had_work(found: FoundWorktree, head: str, began_at: str | None) -> bool:
    """Tells a worktree that a person has merged from one that has only followed its base. Neither is ahead of it."""
    if not await found.exists():
        return False
    moves = await reflog.moves_of(found.git)
    own = await reflog.made_here(found.git)
    if began_at and moves:  # a branch that already existed may have brought commits of its own
        own |= await commits_since(found.git, moves[0].commit, [began_at])
    history = await commits_since(found.git, head, [f"{moves[0].commit}^@"]) if moves else set()
    return not own.isdisjoint(history)


async def _check_no_unknown_files(found: FoundWorktree) -> None:
    """The ignored files of a worktree that a person has made may be the only copies, and nobody has named it."""
    if (found.record and found.record.made) or not await found.exists():
        return
    if ignored := await found.git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"):
        raise CcmuxError(f"ccmux did not make it, and its ignored files would go with it: {named(ignored)}")
