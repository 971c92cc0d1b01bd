"""Copies a checkout's uncommitted work, so that another checkout of the same commit can be given it.

The index travels as a tree, and the files as their bytes, through a temporary folder. So the original's index and files
are only read, and no filter changes a file on the way. An agent may be writing meanwhile, so each copy has `stamps`:
if they are the same before and after, the copy is of one moment.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Iterator
from typing import NamedTuple

import trio

from ccmux.base import limits
from ccmux.base.text import named, one_line
from ccmux.errors import CcmuxError
from ccmux_server.git import changes
from ccmux_server.git.changes import DirtyFiles
from ccmux_server.git.command import Git, with_nuls
from ccmux_server.git.contents import first_cut_short
from ccmux_server.system import beneath, disks

_MAX_FILES = 100_000
_MAX_BYTES = 2048 * limits.MIB


class CopiedWork(NamedTuple):
    """`staged` is the index as a tree, or None if nothing is staged. The `files` are in `folder`."""

    staged: str | None
    folder: str
    files: list[str]
    deleted: set[str]
    to_be_added: list[str]
    """Those that `git add --intent-to-add` has named."""
    left_out: list[str]
    """What is neither a file nor a link, such as a nested repository or a submodule with changes."""


@contextlib.asynccontextmanager
async def temporary_folder() -> AsyncIterator[str]:
    with disks.writing_to(tempfile.gettempdir()):
        folder = await trio.to_thread.run_sync(tempfile.mkdtemp, None, "ccmux-")
    try:
        yield folder
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(shutil.rmtree, folder, True)


async def stored_tree(git: Git, dirty: DirtyFiles | None = None) -> str:
    """The tree of the index, with the `dirty` files added. The repository gains its objects, also from a sandbox."""
    own = await git.own_folder()
    async with temporary_folder() as scratch:
        with disks.writing_to(scratch), contextlib.suppress(FileNotFoundError):
            await trio.to_thread.run_sync(beneath.copy, own, "index", scratch, "index")
        git, index = git.without_hooks().using(scratch), f"{scratch}/index"
        if dirty:
            await changes.stage(git, dirty, index=index)
        return await git.line("write-tree", index=index)


async def stamps(git: Git, dirty: DirtyFiles) -> object:
    """Something that differs once the index or any of these files has changed."""

    def look() -> object:
        found = ((path, beneath.status(git.folder, path)) for path in dirty.all)
        return {path: (one.st_ino, one.st_size, one.st_ctime_ns) for path, one in found if one and _is_file(one)}

    with _reading(git.folder):
        return dirty, await trio.to_thread.run_sync(look), await git.run("ls-files", "--stage", "-z")


async def copy_out(git: Git, dirty: DirtyFiles, folder: str) -> CopiedWork:
    """Copies the `dirty` files into the new `folder`."""
    if dirty.unresolved:
        cause = f"{one_line(git.folder)} has unresolved conflicts in {named(dirty.unresolved)}"
        raise CcmuxError(f"{cause}; resolve them, and `git add` them")
    staged = await stored_tree(git) if dirty.staged else None
    to_be_added = await git.names("diff-files", "--name-only", "--no-renames", "--diff-filter=A", "-z")
    with _reading(git.folder):
        files, others = await trio.to_thread.run_sync(_sort_out, git.folder, dirty.changed | dirty.new)
    await trio.Path(folder).mkdir()
    await trio.to_thread.run_sync(_copy_all, git.folder, folder, files)
    return CopiedWork(staged, folder, files, dirty.deleted, [path for path in to_be_added if path in files], others)


async def copy_in(git: Git, work: CopiedWork) -> None:
    """Gives the work to a new worktree, which is at the commit that the original was at."""
    if work.staged:
        await git.run("read-tree", "-u", "--reset", "--no-recurse-submodules", work.staged)
        if (file := await first_cut_short(git)) is not None:
            raise await disks.blame_full_disk(f"git could not write all of {one_line(file)}", "", git.folder)
    with disks.writing_to(git.folder):
        await trio.to_thread.run_sync(_delete_all, git.folder, work.deleted)
    await trio.to_thread.run_sync(_copy_all, work.folder, git.folder, work.files)
    if work.to_be_added:
        adding = ("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul")
        await git.run("--literal-pathspecs", *adding, stdin=with_nuls(work.to_be_added))


def _is_file(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def _sort_out(top: str, paths: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns the files and links, and all else. Raises if the first are too much to copy."""
    found = {path: one for path in sorted(paths) if (one := beneath.status(top, path))}
    sizes = {path: one.st_size for path, one in found.items() if _is_file(one)}
    if len(sizes) > _MAX_FILES or sum(sizes.values()) > _MAX_BYTES:
        limit = f"{_MAX_FILES} files or {_MAX_BYTES // limits.MIB} MiB"
        raise CcmuxError(f"what is uncommitted in {one_line(top)} is over {limit}; ignore or commit some of it")
    return list(sizes), [path for path in found if path not in sizes]


def _copy_all(source: str, target: str, paths: Iterable[str]) -> None:
    """A file that has gone from `source` is passed over: the stamps show that."""
    for path in paths:
        trio.from_thread.check_cancelled()
        try:
            if (found := beneath.status(source, path)) and stat.S_ISLNK(found.st_mode):
                beneath.unlink(target, path)
                beneath.make_link(target, path, beneath.read_link(source, path))
            elif found:
                beneath.copy(source, path, target, path, 0o777)
        except OSError as error:
            if beneath.status(source, path):
                raise disks.error_for(error, target, one_line(f"cannot copy {path}: {error.strerror}")) from None


def _delete_all(top: str, paths: Iterable[str]) -> None:
    """Also deletes the folders that this leaves empty, since a file may be about to take the place of one."""
    for path in paths:
        with contextlib.suppress(IsADirectoryError, PermissionError):  # a submodule is an empty folder
            beneath.unlink(top, path)
        with contextlib.suppress(OSError):
            while path:
                with contextlib.suppress(FileNotFoundError), beneath.parent_of(top, path) as (folder, name):
                    os.rmdir(name, dir_fd=folder)
                path = os.path.dirname(path)


@contextlib.contextmanager
def _reading(top: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CcmuxError(one_line(f"cannot read {error.filename or top}: {error.strerror}")) from None
