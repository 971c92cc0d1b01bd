"""All sandboxes: makes one for a new worktree, keeps its git folder in step, and takes it away with the worktree."""

import contextlib
import os
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TypeVar

import trio

from ccmux.base.files import write_atomically
from ccmux.base.paths import Paths
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.config.sandbox import SandboxSettings
from ccmux.errors import CcmuxError
from ccmux_server.git import private_folder, private_work
from ccmux_server.git.command import CONFINED, Git
from ccmux_server.git.sandboxed import SandboxedGit
from ccmux_server.git.worktrees import HEADS, REMOTES, SANDBOX_KEY, Repository
from ccmux_server.sandbox import bubblewrap, listed_paths
from ccmux_server.sandbox.sandbox import Sandbox, SandboxRecord
from ccmux_server.system import disks
from ccmux_server.system.health import Problems

Outcome = TypeVar("Outcome")

_SYNC_INTERVAL_S = 1.0
_NO_HOOKS_FILE = "ccmux-no-hooks"
"""In the worktree's real git folder. The repository's config includes it, for that worktree alone."""
_NO_HOOKS = f"[core]\nhooksPath = {os.devnull}\nfsmonitor = false\n".encode()


class Sandboxes:
    def __init__(self, paths: Paths, problems: Problems, is_in_use: Callable[[str], bool]) -> None:
        """`is_in_use` says whether a session runs in a checkout, whose path is in wire form."""
        self.transcript_folders: Callable[[], Iterable[str]] = tuple
        """Those in a sandbox's home that outlast it. Set by whoever knows the agents."""
        self.before_retiring: list[Callable[[Sandbox], Awaitable[None]]] = []
        self._paths = paths
        self._folder = f"{os.path.realpath(paths.state)}/sandboxes"
        self._problems = problems
        self._is_in_use = is_in_use
        self._by_checkout: dict[str, SandboxedGit] = {}
        self._working: set[str] = set()
        """The bubblewraps that have made a sandbox."""
        with contextlib.suppress(FileNotFoundError):
            for entry in os.scandir(self._folder):
                if os.path.islink(f"{entry.path}/checkout"):
                    self._register(Sandbox(entry.path, paths))

    def __iter__(self) -> Iterator[Sandbox]:
        return iter([one.sandbox for one in self._by_checkout.values()])

    def at(self, path: str | None) -> Sandbox | None:
        """The sandbox of the checkout whose top is `path`, in wire form."""
        found = self._by_checkout.get(from_wire(path or ""))
        return found.sandbox if found else None

    def around(self, folder: str) -> Sandbox | None:
        """The sandbox of the checkout that holds `folder`, in wire form."""
        found = Git(from_wire(folder)).confinement
        return found.sandbox if isinstance(found, SandboxedGit) else None

    async def check_possible(self, repository: Repository, settings: SandboxSettings) -> None:
        """Raises with the cause unless a worktree of this repository can have a sandbox with these settings."""
        git, env = repository.git, repository.git.user_env
        bwrap = await trio.to_thread.run_sync(bubblewrap.find, env.get("PATH", os.defpath))
        if bwrap not in self._working:
            await trio.to_thread.run_sync(bubblewrap.check_it_works, bwrap)
            self._working.add(bwrap)
        if await trio.Path(shared := await git.shared_folder(), "reftable").exists():
            raise CcmuxError(
                "a sandbox needs git's usual refs; convert them with `git refs migrate --ref-format=files`"
            )
        own = (repository.checkout, shared)
        await trio.to_thread.run_sync(listed_paths.check_paths, settings, self._home(env), own, self._paths)

    async def create(self, repository: Repository, path: str, settings: SandboxSettings) -> None:
        """For a worktree that git has just added with no files. They are checked out inside."""
        git, own = repository.git, await repository.git.at(path).own_folder()
        record = SandboxRecord(
            repository=to_wire(repository.path),
            shared=to_wire(await git.shared_folder()),
            own=to_wire(own),
            user_home=to_wire(self._home(git.user_env)),
            settings=settings,
        )
        folder = f"{self._folder}/{secrets.token_hex(4)}"
        with disks.writing_to(self._folder):
            sandboxed = self._register(await trio.to_thread.run_sync(Sandbox.create, folder, path, record, self._paths))
            await trio.to_thread.run_sync(write_atomically, f"{own}/{_NO_HOOKS_FILE}", _NO_HOOKS)
        # The user's own git may be run in the worktree, and `core.hooksPath` may name a folder of it.
        await git.run("config", f"{_include_section(own)}.path", f"{own}/{_NO_HOOKS_FILE}")
        inside = Git(path, git.user_env).ending_with_server()
        head = await inside.line("rev-parse", "HEAD")
        await git.run("config", SANDBOX_KEY.format(sandboxed.syncing.branch.removeprefix(HEADS)), "true")
        await _both(
            partial(inside.run, "read-tree", "-u", "--reset", "--no-recurse-submodules", head),
            partial(sandboxed.syncing.write_real_index, git.user_env, head),
        )
        has_other_hooks = await Git(git.folder, git.user_env).ask("config", "core.hooksPath")
        hooks = await inside.hooks_folder() if has_other_hooks else f"{sandboxed.private_folder}/hooks"
        has_hook = await trio.Path(hooks, "post-checkout").exists()
        if has_hook and (hook := await inside.hook("post-checkout", "0" * len(head), head, "1")).code:
            raise await inside.failure("the post-checkout hook failed in the sandbox", hook)

    async def refresh(self, sandbox: Sandbox, env: Mapping[str, str]) -> None:
        """Call it before a session, a check or a merge starts there, so that it finds the repository as that is now."""
        with contextlib.suppress(CcmuxError):  # a session must start even so, since only from inside can that be mended
            await self._by_checkout[sandbox.checkout].sync(env)
        await private_folder.refresh(sandbox, env)
        sandbox.forget_tools()

    async def use_settings(self, repository: Repository, settings: SandboxSettings) -> None:
        """For settings that the user has just trusted. Raises if the repository has a sandbox that cannot take them."""
        for sandbox in self:
            if sandbox.record.repository == to_wire(repository.path) and sandbox.record.settings != settings:
                await self.check_possible(repository, settings)
                with disks.writing_to(sandbox.folder):
                    await trio.to_thread.run_sync(lambda one=sandbox: one.change(settings=settings))  # type: ignore[misc]

    async def holds_their_work(self, git: Git, commit: str) -> bool:
        """Whether `commit` builds on unmerged work from a sandbox, which must not be checked out or run outside one."""
        for branch in await _branches_with(git, "ccmuxsandbox"):
            common = await git.ask("merge-base", commit, HEADS + branch)
            if common and not await self.is_users_commit(git, common):
                return True
        return False

    async def is_users_commit(self, git: Git, commit: str) -> bool:
        """Whether it is on a branch or a tag that no agent works on."""
        agents = await _branches_with(git, "ccmux(base|sandbox)")
        for refs in ("refs/heads", "refs/remotes", "refs/tags"):
            for ref in (await git.run("for-each-ref", f"--contains={commit}", "--format=%(refname)", refs)).split():
                if re.sub(rf"^(?:{HEADS}|{REMOTES}[^/]+/)", "", ref) not in agents:
                    return True
        return False

    async def return_to_own_branch(self, path: str, env: Mapping[str, str]) -> bool:
        """Whether the worktree at `path` has a sandbox, and was on a branch that only that has."""
        found = self._by_checkout.get(path)
        return found is not None and await private_work.return_to_own_branch(found, env)

    async def keep_work(self, path: str, env: Mapping[str, str], head: str) -> list[str]:
        """Call it before the worktree at `path` is removed."""
        found = self._by_checkout.get(path)
        return await private_work.keep(found, env, head) if found else []

    async def delete_worktree(self, path: str, git: Git, delete: Callable[[Git], Awaitable[Outcome]]) -> Outcome:
        """Deletes the worktree at `path` by calling `delete`, and then retires its sandbox, if it has one.

        `git` runs in the repository. For a worktree with a sandbox, `delete` gets a git that starts no hook.
        """
        git = git.without_hooks() if path in self._by_checkout else git
        outcome = await delete(git)
        await self.retire(path, git)
        return outcome

    async def retire(self, path: str, git: Git) -> None:
        """Does nothing unless the worktree at `path` had a sandbox, and is gone. `git` runs in its repository."""
        if path not in self._by_checkout or await trio.Path(path).exists():
            return
        sandbox = self._by_checkout[path].sandbox
        for listener in self.before_retiring:
            await listener(sandbox)
        if self._by_checkout.pop(path, None) is None:
            return
        del CONFINED[sandbox.checkout], CONFINED[sandbox.git_folder]
        self._problems.clear(f"sandbox {path}")
        with contextlib.suppress(CcmuxError):
            await git.attempt("config", "--remove-section", _include_section(from_wire(sandbox.record.own)))
        await trio.to_thread.run_sync(sandbox.retire, list(self.transcript_folders()))

    async def keep_syncing(self) -> None:
        """So that the user's own git shows an agent's commits, and the agent sees the target move."""
        used_before: set[str] = set()
        while True:
            await trio.sleep(_SYNC_INTERVAL_S)
            used = {path for path in self._by_checkout if self._is_in_use(to_wire(path))}
            for path in used | used_before:
                try:
                    if found := self._by_checkout.get(path):
                        await found.sync(os.environ)
                    self._problems.clear(f"sandbox {path}")
                except (CcmuxError, OSError) as error:
                    self._problems.set(
                        f"sandbox {path}", one_line(f"the commits in {path} wait in its sandbox: {error}")
                    )
            used_before = used

    def _register(self, sandbox: Sandbox) -> SandboxedGit:
        found = self._by_checkout[sandbox.checkout] = SandboxedGit(sandbox)
        CONFINED[sandbox.checkout] = CONFINED[sandbox.git_folder] = found
        return found

    def _home(self, env: Mapping[str, str]) -> str:
        return os.path.normpath(env.get("HOME") or self._paths.home)


async def _both(*jobs: Callable[[], Awaitable[object]]) -> None:
    """Runs them at once, and raises the first failure by itself."""
    try:
        async with trio.open_nursery() as nursery:
            for job in jobs:
                nursery.start_soon(job)
    except ExceptionGroup as group:
        raise group.exceptions[0] from None


async def _branches_with(git: Git, setting: str) -> set[str]:
    keys = await git.ask("config", "--name-only", "--get-regexp", rf"^branch\..*\.{setting}$") or ""
    return {key.removeprefix("branch.").rpartition(".")[0] for key in keys.split()}


def _include_section(own: str) -> str:
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", own)
    return f"includeIf.gitdir:{pattern}"
