"""Lists worktrees, and says how each stands against the branch that it lands on."""

import contextlib

from ccmux.base.text import from_wire, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.worktrees import ListWorktrees, WorktreeInfo, WorktreeList
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.pull_requests import PullRequests
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches
from ccmux_server.git.worktrees import REMOTES, Repository, open_repository
from ccmux_server.operation import Caller, operation


@operation(stored=True, waits=True, runs_git=True)
async def list_worktrees(
    checkouts: Checkouts, pulls: PullRequests, caller: Caller, request: ListWorktrees
) -> WorktreeList:
    repositories: list[Repository] = []
    if not request.all:
        git = await git_in(caller, request.cwd)
        if await git.ask("rev-parse", "--git-dir"):
            repositories.append(await open_repository(git))
    known = dict.fromkeys(record.repository for record in checkouts.records.worktrees.values())
    for folder in () if repositories else known:
        with contextlib.suppress(CcmuxError):  # it has been moved or deleted
            repositories.append(await open_repository(await git_in(caller, folder)))
    found = [
        FoundWorktree(checkouts, repository, one, checkouts.at(to_wire(one.path)), caller.env)
        for repository in repositories
        for one in repository.linked
    ]
    return WorktreeList(worktrees=tuple([await _describe(one, pulls) for one in found]))


async def _describe(found: FoundWorktree, pulls: PullRequests) -> WorktreeInfo:
    branch, record = found.listed.branch, found.record
    ended = [info for info in found.checkouts.sessions.infos() if info.worktree == found.path]
    sessions = sorted(found.checkout.sessions(), key=lambda info: info.agent is None) or ended[::-1]
    info = WorktreeInfo(
        branch=branch and to_wire(branch),
        path=found.path,
        repository=to_wire(found.repository.path),
        session=sessions[0].name if sessions else None,
        port=record.port if record else None,
        missing=not await found.exists(),
        sandbox=bool(found.checkouts.sandboxes.at(found.path)),
        pull_request=pulls.shown(found.path),
    )
    with contextlib.suppress(CcmuxError):  # one broken worktree must not hide the rest
        info.base = await found.target()
        info.dirty = not info.missing and bool((await found.uncommitted()).work.all)
        await _compare_with_target(found, info)
    return info


async def _compare_with_target(found: FoundWorktree, info: WorktreeInfo) -> None:
    git, origin = found.repository.git, await found.origin()
    head, start, _ = await found.own_commits()
    tips = await branches.tips_of(git, info.base and from_wire(info.base), origin.base and from_wire(origin.base))
    # Work that goes through a remote is compared with that, since the local target is often behind it.
    remote = origin.upstream or (origin.base if from_wire(origin.base or "").startswith(REMOTES) else None)
    if remote and (tip := await git.commit_of(from_wire(remote))):
        is_ahead = not tips or await branches.is_ancestor(git, tips[0], tip)
        tips = [tip, *tips] if is_ahead or info.pull_request else [*tips, tip]
    if start is None or not tips:
        return
    info.ahead = await branches.count_commits(git, f"{start}..{head}")
    info.behind = await branches.count_commits(git, f"{head}..{tips[0]}")
    info.merged = not info.ahead or any([await branches.is_merged(git, head, tip, start) for tip in tips])
    trial = None if info.merged else await branches.try_merge(git, tips[0], head, start=start)
    if trial is None or trial.tree:
        info.conflicts = ()
    else:  # a conflict between folders names no file
        info.conflicts = tuple(map(to_wire, trial.conflicts or await branches.changed_files(git, start, head)))
