"""Lists a repository's worktrees, and makes one for a branch."""

import contextlib
import os
import re
import shutil
import zlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import trio

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.paths import make_private_folder
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.formats import repository
from ccmux_server.git.command import CONFINED, Git
from ccmux_server.git.contents import first_cut_short
from ccmux_server.git.deleting import delete_worktree
from ccmux_server.system import disks

BASE_KEY = "branch.{}.ccmuxBase"
"""In the repository's config: what a branch that ccmux made started from. Git drops it along with the branch."""
SANDBOX_KEY = "branch.{}.ccmuxSandbox"
"""Likewise: the branch has been worked on in a sandbox."""
HEADS, REMOTES = "refs/heads/", "refs/remotes/"
_MAX_FOLDER_NAME_CHARACTERS = 60
_WRITE_FAILED = re.compile("no space left|quota exceeded|(unable to|couldn't|could not|failed to) write", re.IGNORECASE)
"""Git often leaves out why a write failed, and then deletes what it wrote, so that the disk no longer looks full."""


class Worktree(NamedTuple):
    """A checkout as git lists it. `branch` is None on a detached HEAD."""

    path: str
    branch: str | None
    head: str = ""
    locked: bool = False


class Repository(NamedTuple):
    """`git` runs in the project's folder. `main` is its main checkout, which a bare repository may lack."""

    git: Git
    main: Worktree | None
    linked: list[Worktree]

    @property
    def path(self) -> str:
        """The project's folder."""
        return self.git.folder

    @property
    def checkout(self) -> str:
        """Where the project's own files are read, as against an agent's copy of them."""
        return self.main.path if self.main else self.path

    def folder_in(self, home: str) -> str:
        """Where ccmux puts this repository's worktrees."""
        return worktree_folder(self.path, home)

    def checked_out(self, branch: str) -> Worktree | None:
        """Returns the checkout that is on `branch`, if there is one."""
        return next((one for one in (self.main, *self.linked) if one and one.branch == branch), None)


class BranchStart(NamedTuple):
    """The branch for a worktree, and how to make it.

    A new branch starts at the commit or ref `start`, which is None for a branch that exists. `base` is what the branch
    is to be merged to. `note` tells the user that the branch is new, where they may have meant a remote's.
    """

    branch: str
    start: str | None = None
    base: str | None = None
    note: str | None = None


async def open_repository(git: Git) -> Repository:
    """Finds the repository that `git` runs in, and lists its checkouts."""
    shared = await git.shared_folder()
    for confinement in dict.fromkeys(CONFINED.values()):
        with contextlib.suppress(CcmuxError):  # each command for that checkout raises it again
            if confinement.shared_folder == shared:
                await confinement.sync(git.user_env)
    blocks = (await git.run("worktree", "list", "--porcelain", "-z")).strip("\0").split("\0\0")
    entries = [dict(field.partition(" ")[::2] for field in block.split("\0")) for block in blocks]
    first, *linked = (
        Worktree(
            one["worktree"], one.get("branch", "").removeprefix(HEADS) or None, one.get("HEAD", ""), "locked" in one
        )
        for one in entries
    )
    root = git.at(await trio.to_thread.run_sync(_project_folder, git.folder, shared))
    if "bare" not in entries[0]:
        return Repository(root, first._replace(path=root.folder), linked)
    default = (await root.ask("symbolic-ref", "HEAD") or "").removeprefix(HEADS)
    main = next((one for one in linked if one.branch == default), None)
    return Repository(root, main, [one for one in linked if one is not main])


def _project_folder(folder: str, shared: str) -> str:
    """Returns the project's folder, and records it in a git folder that lies elsewhere, for the worktrees to find."""
    root = repository.locate(os.path.realpath(folder))[0]
    if repository.project_of(shared) == shared == repository.git_folder(root):
        with contextlib.suppress(OSError):
            write_atomically(f"{shared}/{repository.CHECKOUT_FILE}", os.fsencode(root))
    return repository.project_of(shared)


async def choose_start(git: Git, name: str, base: str | None) -> BranchStart:
    """Works out which branch `--worktree` means, and where it starts. Changes nothing, and uses no network.

    `name` is a local branch's, a remote's with or without the remote, or a new one. `git` gives the usual base.
    """
    if name.startswith("-") or "\0" in name or await git.ask("check-ref-format", "--branch", name) != name:
        raise CcmuxError(f"{one_line(name, 80)!r} cannot be a branch's name; use one such as fix-login")
    branch, remotes = name.removeprefix(HEADS), (await git.run("remote")).split("\n")[:-1]
    if not await git.commit_of(HEADS + branch):
        short = name.removeprefix("refs/").removeprefix("remotes/")
        for remote in sorted(remotes, key=len, reverse=True):
            if short.startswith(f"{remote}/") and await git.commit_of(REMOTES + short):
                return await _from_remote(git, short.removeprefix(f"{remote}/"), REMOTES + short, base)
            if short.startswith(f"{remote}/"):
                wanted = short.removeprefix(f"{remote}/")
                cause = f"{remote} has no branch {wanted} that has been fetched"
                raise CcmuxError(cause, "branch_not_fetched", remote=remote, refspec=f"{wanted}:{REMOTES}{short}")
    start = None if base is None else await _full_name(git, base)
    if await git.commit_of(HEADS + branch):
        if start and start not in (await git.ask("config", BASE_KEY.format(branch)), await _upstream(git, branch)):
            raise CcmuxError(f"the branch {branch} exists already; leave --base out, or name a new branch")
        return BranchStart(branch)
    holders = [remote for remote in remotes if await git.commit_of(f"{REMOTES}{remote}/{branch}")]
    if start is not None:
        return BranchStart(branch, start, None if start in [f"{REMOTES}{one}/{branch}" for one in holders] else start)
    if len(holders) > 1 and (preferred := await git.ask("config", "checkout.defaultRemote")) in holders:
        holders = [preferred]
    if len(holders) > 1:
        choices = " or ".join(f"--worktree {remote}/{branch}" for remote in holders)
        raise CcmuxError(f"{' and '.join(holders)} each have a branch {branch}; choose with {choices}")
    if holders:
        return BranchStart(branch, f"{REMOTES}{holders[0]}/{branch}")
    if (head := await git.commit_of("HEAD")) is None:
        raise CcmuxError("the repository has no commit for a worktree to start from; make one first")
    current = await git.ask("symbolic-ref", "--quiet", "HEAD")
    origin = current.removeprefix(HEADS) if current else head[:7]
    note = one_line(f"{branch} is a new branch from {origin}, since no branch of that name has been fetched")
    return BranchStart(branch, head, current or head, note if remotes else None)


async def _from_remote(git: Git, branch: str, ref: str, base: str | None) -> BranchStart:
    """Chooses the local branch for the remote's `ref`. One that exists must be at `ref`, or carry on from it."""
    shown = ref.removeprefix(REMOTES)
    if base is not None or branch == "HEAD":
        raise CcmuxError(f"{shown} is a remote's branch; to start a new one from it, use --worktree NEW --base {shown}")
    if (local := await git.commit_of(HEADS + branch)) is None:
        return BranchStart(branch, ref)
    continues = await _upstream(git, branch) == ref and await git.ask("merge-base", "--is-ancestor", ref, local) == ""
    if continues or local == await git.commit_of(ref):
        return BranchStart(branch)
    raise CcmuxError(
        f"the local branch {branch} is not at {shown}; use --worktree {branch} for it,"
        f" or --worktree NEW --base {shown} for the remote's"
    )


async def _upstream(git: Git, branch: str) -> str | None:
    """Returns the ref that a branch tracks. In a single-branch clone, only the branch's own settings say which."""
    if ref := await git.ask("rev-parse", "--symbolic-full-name", f"{branch}@{{upstream}}"):
        return ref
    remote, merge = [await git.ask("config", f"branch.{branch}.{key}") for key in ("remote", "merge")]
    return remote and merge and f"{REMOTES}{remote}/{merge.removeprefix(HEADS)}"


async def _full_name(git: Git, base: str) -> str:
    """Returns the ref of the branch that `--base` names, or else the commit."""
    for ref in (HEADS + base, REMOTES + base):
        if await git.ask("show-ref", "--verify", ref):
            return await git.ask("symbolic-ref", "--quiet", ref) or ref
    if (commit := await git.commit_of(base)) is None:
        raise CcmuxError(f"--base {one_line(base, 80)!r} is no branch, tag or commit of this repository")
    name = await git.ask("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base) or ""
    return name if name.startswith((HEADS, REMOTES)) else commit


def free_folder(found: Repository, branch: str, home: str) -> str:
    """Returns an unused path for a worktree. Reads the disk, so call it in a thread."""
    make_private_folder(parent := found.folder_in(home))
    path = os.path.join(parent, branch.replace("/", "-")[:_MAX_FOLDER_NAME_CHARACTERS])
    while os.path.lexists(path) or any(one.path == path for one in found.linked):
        path += "-2"
    return path


async def add(git: Git, path: str, start: BranchStart, check_out: Callable[[], Awaitable[None]] | None = None) -> None:
    """Makes the worktree, and its branch if that is new, and verifies its files. If this fails, call `discard`.

    `check_out` writes the files, where git is not to do that itself.
    """
    try:
        if start.start is not None:
            await git.run("branch", "--quiet", "--no-track", "--", start.branch, start.start)
        if start.base is not None:
            await git.run("config", BASE_KEY.format(start.branch), start.base)
        elif start.start is not None:
            await _track(git, start.branch, start.start)
        await git.run("worktree", "add", "--quiet", *["--no-checkout"] * bool(check_out), path, start.branch)
        if check_out:
            await check_out()
        if (file := await first_cut_short(git.at(path))) is not None:
            raise CcmuxError(f"git could not write all of {one_line(file)}")
    except CcmuxError as error:
        folders = (os.path.dirname(path), await git.shared_folder())
        free, folder = await trio.to_thread.run_sync(lambda: min((shutil.disk_usage(one).free, one) for one in folders))
        if free > limits.MIB and not _WRITE_FAILED.search(str(error)):
            raise
        raise disks.full_disk(folder, error.cause) from None


async def _track(git: Git, branch: str, ref: str) -> None:
    """Makes a branch track the remote's `ref`. Git will not do that for a ref that `git fetch` would leave alone."""
    if await git.ask("branch", "--quiet", f"--set-upstream-to={ref}", "--", branch) is None:
        await git.run("config", f"branch.{branch}.remote", ref.removeprefix(REMOTES).removesuffix(f"/{branch}"))
        await git.run("config", f"branch.{branch}.merge", HEADS + branch)


async def discard(git: Git, path: str, start: BranchStart) -> None:
    """Takes back as much of an `add` as was done. `path` must be one that `free_folder` gave."""
    with contextlib.suppress(CcmuxError):
        await delete_worktree(git, path)
    if start.start is None or await trio.Path(path).exists():
        return
    tip = await git.commit_of(start.start)
    # `git branch -D` would write a file, and so fail on a full disk.
    if tip and await git.ask("update-ref", "-d", HEADS + start.branch, tip) is not None:
        await git.attempt("config", "--remove-section", f"branch.{start.branch}")


def worktree_folder(project: str, home: str) -> str:
    """Where, in its folder `home`, ccmux puts the worktrees of a project."""
    name = os.path.basename(project).removesuffix(".git") or "repository"
    return os.path.join(os.path.realpath(home), f"{name}-{zlib.crc32(os.fsencode(project)):08x}")
