"""Chooses what a task's plan says of its repository: the branch, the target and the trusted commands.

What would fail the task for certain is refused here, when it is added.
"""

import contextlib
import os
from collections.abc import Iterable, Sequence

import trio
from msgspec.structs import replace

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.config.project import ProjectCommands
from ccmux.detect.commands import command_of
from ccmux.detect.observations import Process
from ccmux.detect.registry import AgentKind, Registry
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import SessionInfo
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.checkouts.worktree import FoundWorktree, origin_for
from ccmux_server.git import worktrees
from ccmux_server.git.worktrees import HEADS, Repository
from ccmux_server.operation import Caller
from ccmux_server.sessions import spawning
from ccmux_server.tasks.record import TaskLaunch, TaskPlace, TaskPlan, TaskRecord, TaskStep


async def plan_in_session(checkouts: Checkouts, caller: Caller, task: TaskRecord, info: SessionInfo) -> None:
    if task.plan.sandbox and not info.sandbox:
        cause = f"session {info.name} has no sandbox, so a task there cannot have one or be unattended"
        raise CcmuxError(f"{cause}; use --worktree, or a session from `ccmux new --worktree BRANCH --unattended`")
    unattended, folder = checkouts.sessions.find(info.uid).record.unattended, checkouts.of(info).path
    if task.plan.unattended and not unattended:
        task.add_notes([f"session {info.name} was not started with --unattended, so its agent may still ask"])
    task.place = TaskPlace(session=info.name, uid=info.uid, folder=folder, for_agent=info.agent is not None)
    plan = replace(task.plan, repository="", branch=None, target=None, sandbox=info.sandbox, unattended=unattended)
    with contextlib.suppress(NotFound):
        found = await FoundWorktree.at(checkouts, folder, caller.env)
        await found.ensure_record()
        # An agent may be in the middle of a rebase, when git lists no branch.
        branch = to_wire(found.listed.branch or "") or next(reversed((await found.origin()).branches), None)
        plan = replace(plan, repository=to_wire(found.repository.path), branch=branch, target=await found.target())
    task.plan = await _with_commands(checkouts, caller, plan, folder)
    await _check_target(caller, task.plan)


async def plan_in_worktree(
    checkouts: Checkouts, caller: Caller, task: TaskRecord, launch: TaskLaunch, queued: Iterable[TaskRecord]
) -> None:
    """If one of the `queued` tasks is to make the same worktree, this one lands where that one does."""
    await trio.to_thread.run_sync(spawning.find_program, from_wire(launch.run[0]), caller.env, from_wire(launch.cwd))
    git = await git_in(caller, launch.cwd)
    repository = await worktrees.open_repository(git)
    start = await worktrees.choose_start(git, from_wire(launch.worktree), launch.base and from_wire(launch.base))
    if repository.main and repository.main.branch == start.branch:
        raise CcmuxError(
            f"{start.branch} is checked out in {one_line(repository.checkout)} itself; name another branch"
        )
    key, branch = to_wire(repository.path), to_wire(start.branch)
    same = (
        one.plan for one in queued if not one.state.ended and (one.plan.repository, one.plan.branch) == (key, branch)
    )
    earlier = next(same, None)
    if built_on := next((one for one in queued if one.id == task.plan.on), None):
        if built_on.plan.repository != key or not built_on.plan.branch:
            raise CcmuxError(f"task {built_on.id} has no worktree of this repository to start from; use --after")
        if earlier or start.base is None or branch == built_on.plan.branch:
            raise CcmuxError(f"the branch {start.branch} exists or has a task already; with --on, name a new branch")
        if task.plan.pushes and not built_on.plan.pushes:
            raise CcmuxError(
                f"task {built_on.id} has no pull request that this one could be stacked on; give both --pr"
            )
        target, base = built_on.plan.target, None
        if built_on.plan.sandbox and not built_on.plan.merges:  # nobody has let that work run outside a sandbox
            task.plan = replace(task.plan, sandbox=True)
    elif earlier:
        target, base = earlier.target, earlier.launch and earlier.launch.base
    else:
        target, base = await _target_of(checkouts, caller, repository, start), start.base and to_wire(start.base)
    plan = replace(task.plan, launch=replace(launch, base=base), repository=key, branch=branch, target=target)
    task.plan = await _with_commands(checkouts, caller, plan, launch.cwd)
    task.place.may_start = True
    task.add_notes([start.note] if start.note and not (earlier or built_on or plan.pushes) else [])
    await _check_target(caller, task.plan)


async def repository_agent(checkouts: Checkouts, caller: Caller, folder: str) -> tuple[str, ...]:
    """The `run` of the repository at `folder`, if it has one. Raises unless that is trusted."""
    return (await trusted_commands(checkouts, await worktrees.open_repository(await git_in(caller, folder)), "run")).run


def agent_of(registry: Registry, command: Sequence[str]) -> str | None:
    """The agent that a command is known to start. A script may start one all the same."""
    argv = tuple(map(from_wire, command))
    started = command_of(Process(0, 0, os.path.basename(argv[0]), argv))
    return next((kind.name for kind in registry if isinstance(kind, AgentKind) and kind.runs_as(started)), None)


async def refresh_commands(checkouts: Checkouts, caller: Caller, task: TaskRecord) -> ProjectCommands:
    """For a retry: the repository's commands as they are now, if they are trusted. Otherwise the plan's own stay."""
    with contextlib.suppress(CcmuxError):
        folder = task.plan.launch.cwd if task.plan.launch else task.place.folder
        return (await _with_commands(checkouts, caller, task.plan, folder, "setup", "check")).commands
    return task.plan.commands


async def freeze(checkouts: Checkouts, caller: Caller, task: TaskRecord) -> None:
    """Completes the plan of a task from format 1, which looked its target and its commands up while it ran."""
    plan, launch, folder = task.plan, task.plan.launch, task.place.folder
    if launch and task.step is TaskStep.START:
        git = await git_in(caller, launch.cwd)
        is_new = launch.base and not await git.commit_of(HEADS + from_wire(launch.worktree))
        start = await worktrees.choose_start(
            git, from_wire(launch.worktree), from_wire(launch.base or "") if is_new else None
        )
        target = await _target_of(checkouts, caller, await worktrees.open_repository(git), start)
        plan, folder = replace(plan, branch=to_wire(start.branch), target=target), launch.cwd
    elif plan.branch:
        found = await FoundWorktree.at(checkouts, folder, caller.env)
        branch = next(iter((await found.origin()).branches), plan.branch)
        plan = replace(plan, repository=to_wire(found.repository.path), branch=branch, target=await found.target())
    task.plan = replace(await _with_commands(checkouts, caller, plan, folder), is_frozen=True)


async def _target_of(
    checkouts: Checkouts, caller: Caller, repository: Repository, start: worktrees.BranchStart
) -> str | None:
    listed = repository.checked_out(start.branch)
    if listed and (found := FoundWorktree.among(checkouts, repository, to_wire(listed.path), caller.env)):
        return await found.target()
    return (await origin_for(repository, start)).target


async def _with_commands(
    checkouts: Checkouts, caller: Caller, plan: TaskPlan, folder: str, *also_needed: str
) -> TaskPlan:
    """`folder` is in the repository. For a task in a session, it is the top of a project that need not be one."""
    commands, git = ProjectCommands(), await git_in(caller, folder)
    if plan.launch or await trio.Path(git.folder, ".git").exists():
        needed = ["setup"] * bool(plan.launch) + ["check"] * (plan.own_check is None)
        needed += ["sandbox"] * bool((plan.launch and plan.sandbox) or plan.reviewer)
        commands = await trusted_commands(checkouts, await worktrees.open_repository(git), *needed, *also_needed)
    return replace(plan, commands=replace(commands, check=plan.own_check or commands.check, teardown=None))


async def _check_target(caller: Caller, plan: TaskPlan) -> None:
    if plan.delivers_a_tree and plan.branch is None:
        raise CcmuxError("that worktree is on no branch, so nothing can be merged; put it on one with `git switch -c`")
    if not plan.lands:
        return
    if plan.target is None:
        raise CcmuxError("no branch is checked out for the work to land on; check one out, or name one with --base")
    git = await git_in(caller, plan.repository)
    if plan.target == plan.branch or not (plan.pushes or await git.commit_of(HEADS + from_wire(plan.target))):
        raise CcmuxError(
            f"there is no other local branch {one_line(plan.target, 200)} for the work to land on; make it first"
        )
