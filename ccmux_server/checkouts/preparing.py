"""Makes a worktree ready for an agent: its files, its ports, and its set-up.

The set-up runs in the session itself, where the user can watch it and answer it. A small shell script runs it, marks
the worktree as ready, and then becomes the agent. So it needs no server, and goes on through a crash. Until the mark
is there, each `new` or `resume` in that worktree runs the set-up again.
"""

import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import trio

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.config.project import ProjectCommands, read_included
from ccmux.config.sandbox import SandboxSettings
from ccmux.detect.commands import SETUP_NAME
from ccmux.errors import CcmuxError
from ccmux.events import WorktreeChanged
from ccmux.formats.repository import git_folder
from ccmux_server.checkouts import by_products
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.records import PORTS_EACH, Origin
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.checkouts.worktree import FoundWorktree, origin_for
from ccmux_server.git import committing, removal, worktrees
from ccmux_server.git.command import Git
from ccmux_server.git.contents import first_cut_short
from ccmux_server.git.deleting import delete_worktree
from ccmux_server.git.included import copy_included
from ccmux_server.git.worktrees import HEADS, BranchStart, Repository
from ccmux_server.operation import Caller
from ccmux_server.sandbox.supervisor import command_line
from ccmux_server.sessions.sandboxing import SET_UP_JOB, SandboxedStart

_INHERITS_SANDBOX = "this worktree has a sandbox too, since it starts from work that was done in one and is not merged"
_READY_FILE = "ccmux-ready"
"""In the worktree's own git folder."""
# A file's time is coarse. The pause keeps the agent's first file from having the same one as the set-up's end.
_SET_UP_THEN_RUN = rf"""printf 'Setting up this worktree: %s\n' "$1"
(cd "$2" && eval "exec $5")
code=$?
true >"$3/{by_products.ENDED_FILE}"
if [ "$code" != 0 ]; then
    printf '\nThe set-up failed with exit %s. To try again: ccmux resume %s\n' "$code" "$4"
    exit "$code"
fi
: >"$3/{_READY_FILE}"
command -p sleep 0.02
shift 5
exec "$@"
"""


class FrozenChoices(NamedTuple):
    """What a task chose when it was queued. For any other start, both are looked up now."""

    commands: ProjectCommands | None = None
    target: str | None = None


class SessionPlace(NamedTuple):
    """`folder` stands, in the worktree, for the one that the caller was in. `notes` are for the user."""

    worktree: str | None
    folder: str
    notes: tuple[str, ...] = ()


class WantedWorktree(NamedTuple):
    """A worktree that is to be made. `commands` are those that a task has frozen, if any."""

    start: BranchStart
    origin: Origin
    sandbox: bool
    commands: ProjectCommands | None = None
    fill: Callable[[Git], Awaitable[None]] | None = None
    """Gives a fork its uncommitted files."""


class MadeWorktree(NamedTuple):
    path: str
    commands: ProjectCommands
    notes: list[str]


class WorktreeLaunch(NamedTuple):
    """What a session's program gets: more variables, and the words of a command that runs first and then runs it."""

    variables: Mapping[str, str] = {}
    wrapper: tuple[str, ...] = ()
    sandboxed: SandboxedStart | None = None


@contextlib.asynccontextmanager
async def ensure_worktree(
    checkouts: Checkouts,
    caller: Caller,
    branch: str,
    base: str | None,
    folder: str,
    frozen: FrozenChoices,
    *,
    sandbox: bool,
) -> AsyncIterator[SessionPlace]:
    """Gives the branch's worktree. If it is new and the block fails, it is removed again, and so is a new branch."""
    git = await git_in(caller, folder)
    prefix = await git.ask("rev-parse", "--show-prefix") or ""
    async with contextlib.AsyncExitStack() as on_exit:
        async with git.repository_lock():
            repository = await worktrees.open_repository(git)
            if await clear_unfinished_fork(checkouts, repository, from_wire(branch)):
                raise CcmuxError(f"{one_line(branch)} was a fork that was cut short, and is now removed; fork again")
            start = await worktrees.choose_start(git, from_wire(branch), base and from_wire(base))
            commands, notes = frozen.commands, list[str]()
            if path := await _existing(checkouts, repository, start.branch):
                if sandbox:
                    _check_has_sandbox(checkouts, path)
                found = await FoundWorktree.at(checkouts, to_wire(path), caller.env)
                await found.ensure_record(frozen.target)
                await found.follow_branch(start.branch, named=True)
            else:
                origin = await origin_for(repository, start, frozen.target)
                wanted = WantedWorktree(start, origin, sandbox, frozen.commands)
                path, commands, notes = await make_worktree(checkouts, caller, git, repository, wanted, on_exit)
        yield await place_in(checkouts, caller, repository, path, prefix, commands, notes)


async def make_worktree(
    checkouts: Checkouts,
    caller: Caller,
    git: Git,
    repository: Repository,
    wanted: WantedWorktree,
    on_exit: contextlib.AsyncExitStack,
) -> MadeWorktree:
    """Makes a new worktree. `git` runs in the caller's folder, and the caller holds the repository's lock.

    If `on_exit` ends with an error, the worktree is removed again, and so is a new branch. Otherwise it is announced.
    """
    start, sandbox, key = wanted.start, wanted.sandbox, to_wire(repository.path)
    commands = wanted.commands or await trusted_commands(checkouts, repository, "setup")
    if not sandbox and await checkouts.sandboxes.holds_their_work(repository.git, start.start or HEADS + start.branch):
        sandbox, start = True, start._replace(note=_INHERITS_SANDBOX)
    settings = await _sandbox_settings(checkouts, repository, wanted.commands) if sandbox else None
    path = await trio.to_thread.run_sync(worktrees.free_folder, repository, start.branch, checkouts.paths.worktrees)

    async def conclude(failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            branch = to_wire(start.branch)
            checkouts.events.publish(WorktreeChanged(path=to_wire(path), branch=branch, repository=key, by=caller.who))
            return
        with trio.CancelScope(shield=True), contextlib.suppress(CcmuxError, OSError):
            async with repository.git.repository_lock():
                await _take_back(checkouts, repository.git.without_hooks() if sandbox else repository.git, path, start)

    on_exit.push_async_exit(conclude)
    fork_at = start.start if wanted.fill else None
    record = await checkouts.records.add(to_wire(path), key, wanted.origin, made=True, fork_at=fork_at)
    adding = (repository.git if git.confinement else git).ending_with_server()
    making = repository._replace(git=repository.git.ending_with_server().without_hooks())
    await checkouts.sandboxes.retire(path, making.git)  # that of a worktree which was deleted by hand
    check_out = partial(checkouts.sandboxes.create, making, path, settings) if settings else None
    await worktrees.add(making.git if sandbox else adding, path, start, check_out)
    if wanted.fill:
        await wanted.fill(checkouts.at(to_wire(path)).git(caller.env).ending_with_server())
    record.being_made, record.unfinished_fork_at = False, None
    await checkouts.records.save()
    return MadeWorktree(path, commands, [start.note] if start.note else [])


async def place_in(
    checkouts: Checkouts,
    caller: Caller,
    repository: Repository,
    path: str,
    prefix: str,
    commands: ProjectCommands | None,
    notes: Sequence[str],
) -> SessionPlace:
    """Gives a worktree the files of `.worktreeinclude` if it has yet to be set up, and finds the subfolder `prefix`."""
    main, own, notes = repository.git.at(repository.checkout), checkouts.at(to_wire(path)).git(caller.env), list(notes)
    if await needs_setup(checkouts, to_wire(path)):
        notes += await copy_included(main, own, await trio.to_thread.run_sync(read_included, repository.checkout))
    if commands and not commands.setup and (note := await committing.missing_hooks_note(own, main)):
        notes.append(note)
    inside = os.path.normpath(os.path.join(path, prefix))
    folder = inside if await trio.Path(inside).is_dir() else path
    return SessionPlace(to_wire(path), to_wire(folder), tuple(notes))


async def check_sandbox(checkouts: Checkouts, caller: Caller, branch: str, folder: str) -> None:
    """Raises with the cause unless the branch's worktree has a sandbox, or can be made with one."""
    repository = await worktrees.open_repository(await git_in(caller, folder))
    await _sandbox_settings(checkouts, repository, None)
    found = repository.checked_out(from_wire(branch))
    record = found and checkouts.records.worktrees.get(to_wire(found.path))
    if found and await trio.Path(found.path).is_dir() and not (record and record.being_made):
        _check_has_sandbox(checkouts, found.path)


def _check_has_sandbox(checkouts: Checkouts, path: str) -> None:
    if not checkouts.sandboxes.at(to_wire(path)):
        cause = f"that branch is checked out in {one_line(path)}, which has no sandbox"
        raise CcmuxError(f"{cause}; name a new branch, and start it from that one with --base")


async def _sandbox_settings(
    checkouts: Checkouts, repository: Repository, frozen: ProjectCommands | None
) -> SandboxSettings:
    """The ones that are trusted now. If the file has changed since a task was queued, the task's own stand in."""
    try:
        settings = (await trusted_commands(checkouts, repository, "sandbox")).sandbox
    except CcmuxError:
        if frozen is None:
            raise
        settings = frozen.sandbox
    await checkouts.sandboxes.check_possible(repository, settings)
    return settings


async def launch_in(
    checkouts: Checkouts, caller: Caller, worktree: str | None, name: str, commands: ProjectCommands | None
) -> WorktreeLaunch:
    """For the session `name`, which is about to start in `worktree`, if in any."""
    if worktree is None:
        return WorktreeLaunch()
    checkout = checkouts.at(worktree)
    checkouts.records.note_name(worktree, name)
    await checkouts.records.flush()
    git, launch = checkout.git(caller.env), WorktreeLaunch(checkout.variables())
    if sandbox := checkouts.sandboxes.at(worktree):
        await checkouts.sandboxes.refresh(sandbox, git.user_env)
        record = checkouts.records.worktrees.get(worktree)
        ports = tuple(range(record.port, record.port + PORTS_EACH)) if record else ()
        launch = launch._replace(sandboxed=SandboxedStart(sandbox, ports))
    if not await needs_setup(checkouts, worktree):
        return launch
    git = await git_in(caller, worktree)
    commands = commands or await trusted_commands(checkouts, await worktrees.open_repository(git), "setup")
    own = await trio.to_thread.run_sync(git_folder, git.folder)
    if commands.setup is None:
        await trio.Path(own, _READY_FILE).touch()
        return launch
    for other in checkout.sessions():
        if other.worktree and other.name != name:
            raise CcmuxError(f"session {other.name} is still setting that worktree up; try again once it has")
    await by_products.begin_run(git, by_products.SET_UP)
    running = '/bin/sh -ec "$1"'
    if sandbox and launch.sandboxed:
        # A fork's uncommitted files are an agent's, whoever made its commit.
        internet = not (record and record.is_fork) and await checkouts.sandboxes.is_users_commit(git, "HEAD")
        launch = launch._replace(sandboxed=launch.sandboxed._replace(setup=commands.setup, setup_has_internet=internet))
        running = shlex.join(command_line(SET_UP_JOB))
    wrapper = ("/bin/sh", "-c", _SET_UP_THEN_RUN, SETUP_NAME, commands.setup, git.folder, own, name, running)
    return launch._replace(wrapper=wrapper)


async def needs_setup(checkouts: Checkouts, worktree: str) -> bool:
    record = checkouts.records.worktrees.get(worktree)
    own = await trio.to_thread.run_sync(git_folder, from_wire(worktree))
    return bool(record and record.made) and not await trio.Path(own, _READY_FILE).exists()


async def _existing(checkouts: Checkouts, repository: Repository, branch: str) -> str | None:
    """The path of the branch's worktree. One that is gone, or that a crash has left half made, is cleared away."""
    git, found = repository.git, repository.checked_out(branch)
    if found is None:
        return None
    if found is repository.main:
        raise CcmuxError(f"{branch} is checked out in {one_line(found.path)} itself; name another branch")
    if not await trio.Path(found.path).is_dir():  # it was deleted by hand

        async def remove(git: Git) -> None:
            plan = await removal.check_removal(repository._replace(git=git), found, force=True)
            await checkouts.sandboxes.keep_work(found.path, git.user_env, found.head)
            await removal.remove(repository._replace(git=git), found, plan._replace(delete_branch=False))

        await checkouts.sandboxes.delete_worktree(found.path, git, remove)
        return None
    record = checkouts.records.worktrees.get(to_wire(found.path))
    if record and record.being_made and not record.unfinished_fork_at:
        # Git writes the index last.
        folders = [await trio.to_thread.run_sync(git_folder, found.path)]
        folders += [sandbox.git_folder] if (sandbox := checkouts.sandboxes.at(to_wire(found.path))) else []
        has_index = all([await trio.Path(folder, "index").exists() for folder in folders])
        if not has_index or await first_cut_short(git.at(found.path)):
            await checkouts.sandboxes.delete_worktree(found.path, git, partial(delete_worktree, path=found.path))
            return None
        record.being_made = False
        await checkouts.records.save()
    return found.path


async def clear_unfinished_fork(checkouts: Checkouts, repository: Repository, branch: str) -> bool:
    """Removes what a crash has left of a fork on that branch, if anything. The caller holds the repository's lock."""
    wanted = to_wire(repository.path), to_wire(branch)
    for path, record in checkouts.records.worktrees.items():
        if record.unfinished_fork_at and (record.repository, record.branch) == wanted:
            for info in checkouts.at(path).sessions():
                raise CcmuxError(f"session {info.name} runs in the unfinished fork {one_line(branch)}; kill it first")
            start = BranchStart(branch, record.unfinished_fork_at)
            await _take_back(checkouts, repository.git.without_hooks(), from_wire(path), start)
            return True
    return False


async def _take_back(checkouts: Checkouts, git: Git, path: str, start: BranchStart) -> None:
    """Removes a worktree in which no session has started. The caller holds the repository's lock."""
    if not checkouts.at(to_wire(path)).sessions():
        await checkouts.sandboxes.delete_worktree(path, git, partial(worktrees.discard, path=path, start=start))
        checkouts.records.forget(to_wire(path))
        with contextlib.suppress(OSError):
            await trio.Path(path).parent.rmdir()
