"""Copies the ignored files that `.worktreeinclude` names, such as `.env`, into a new worktree."""

import os
import shutil
import stat
import tempfile

import trio

from ccmux.base import limits
from ccmux.base.text import counted, one_line
from ccmux.config.project import INCLUDE_FILE, is_inside
from ccmux.errors import CcmuxError
from ccmux_server.git.command import Git

_MAX_FILES = 100_000
_MAX_BYTES = 2048 * limits.MIB
_MAX_NOTES = 5


async def copy_included(main: Git, worktree: Git, patterns: list[str]) -> list[str]:
    """Overwrites nothing. Returns a line for each of the first few files that were left out."""
    if not patterns:
        return []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        print(*patterns, sep="\n", file=file, flush=True)
        named = await main.names("ls-files", "--others", "--ignored", f"--exclude-from={file.name}", "-z")
    if len(named) > _MAX_FILES:
        raise _too_much(f"{_MAX_FILES} files")
    wanted = await _ignored(main, [name for name in named if not name.endswith("/")])
    left_out = await trio.to_thread.run_sync(_check, main.folder, worktree.folder, wanted)
    safe = await _ignored(worktree, [name for name in wanted if name not in left_out])
    for name in set(wanted).difference(safe, left_out):
        left_out[name] = "that branch does not ignore it, so it could be committed"
    await trio.to_thread.run_sync(_copy, main.folder, worktree.folder, safe)
    notes = [one_line(f"{name} was not copied: {why}") for name, why in sorted(left_out.items())[:_MAX_NOTES]]
    more = len(left_out) - len(notes)
    return notes + [f"{counted(more, 'more file')} of {INCLUDE_FILE} not copied"] * bool(more)


async def _ignored(git: Git, names: list[str]) -> list[str]:
    # The prefix keeps a name that starts with a colon from being read as a pathspec's magic.
    result = await git.attempt("check-ignore", "--stdin", "-z", stdin="".join(f"./{name}\0" for name in names))
    if result.code > 1:
        raise CcmuxError(f"cannot copy the files of {INCLUDE_FILE}: {result.cause}")
    return [name.removeprefix("./") for name in result.output.split("\0")[:-1]]


def _check(main: str, worktree: str, names: list[str]) -> dict[str, str]:
    """The files that cannot be copied, each with the reason."""
    left_out, size = {}, 0
    for name in names:
        source, folder = os.path.join(main, name), os.path.dirname(os.path.join(worktree, name))
        found = os.lstat(source)
        if os.path.realpath(folder) != folder:
            left_out[name] = "its folder is a link on that branch"
        elif stat.S_ISLNK(found.st_mode) and not is_inside(source, main):
            left_out[name] = "it is a link that leads out of the repository"
        else:
            size += found.st_size
    if size > _MAX_BYTES:
        raise _too_much(f"{_MAX_BYTES // limits.MIB} MiB")
    return left_out


def _copy(main: str, worktree: str, names: list[str]) -> None:
    for name in names:
        trio.from_thread.check_cancelled()
        source, copy = os.path.join(main, name), os.path.join(worktree, name)
        try:
            if os.path.lexists(copy):
                continue
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            if os.path.islink(source):  # the copy leads to the worktree's own file
                os.symlink(os.path.relpath(os.path.realpath(source), os.path.dirname(source)), copy)
            else:
                shutil.copy2(source, copy)
        except OSError as error:
            raise CcmuxError(f"cannot copy {one_line(name)}, of {INCLUDE_FILE}: {error.strerror or error}") from None


def _too_much(limit: str) -> CcmuxError:
    return CcmuxError(f"{INCLUDE_FILE} names over {limit}; name less, and let `setup` in .ccmux.yaml make the rest")
