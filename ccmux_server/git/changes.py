"""What differs between a checkout's files and a commit, or between two trees."""

import contextlib
import json
import os
import shutil
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple, cast

import trio

from ccmux.base import limits
from ccmux.base.text import to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.framing import LongText
from ccmux.wire.worktrees import Changes, FileDiff
from ccmux_server.git.command import Git, decoded, with_nuls
from ccmux_server.system import beneath, disks
from ccmux_server.system.timing import collect_in_steps

MAX_PATCH_BYTES = 128 * limits.MIB
_MAX_EXCLUDED_PATHS = 1000
# Unlike `git diff`, this reads hardly any of the user's settings, so the patch is whole and can be applied.
_DIFF = ("-c", "diff.suppressBlankEmpty=false", "diff-tree", "-r", "--ignore-submodules=none")
_INTO_ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "core.fsync=none")
_SECTION_START = b"\ndiff --git "


class DirtyFiles(NamedTuple):
    """What `git status` lists, by path."""

    staged: set[str]
    changed: set[str]
    """The index has them, and the files differ from it."""
    deleted: set[str]
    new: set[str]
    """A nested repository has a slash at its end. Git does not look into it."""
    unresolved: set[str]

    @property
    def unstaged(self) -> set[str]:
        return self.changed | self.deleted | self.new

    @property
    def nested(self) -> set[str]:
        return {path for path in self.new if path.endswith("/")}

    @property
    def all(self) -> set[str]:
        return self.staged | self.unstaged

    def without(self, paths: Collection[str]) -> "DirtyFiles":
        """As if these files were as the index has them."""
        gone = set(paths)
        return self._replace(changed=self.changed - gone, deleted=self.deleted - gone, new=self.new - gone)


class FileTree(NamedTuple):
    """A checkout's files as a tree, whose objects only `git` can read. It lacks the contents of the `large` files."""

    git: Git
    id: str
    large: list[str]
    index_file: str | None = None


async def dirty_files(git: Git) -> DirtyFiles:
    listed = await git.names("status", "--porcelain", "-z", "--no-renames", "-uall", "--ignore-submodules=none")
    dirty = DirtyFiles(set(), set(), set(), set(), set())
    for states, path in ((entry[:2], entry[3:]) for entry in listed):
        if "U" in states or states in ("AA", "DD"):
            dirty.unresolved.add(path)
            dirty.changed.add(path)
            continue
        if states[0] not in " ?":
            dirty.staged.add(path)
        if states[1] != " ":
            {"?": dirty.new, "D": dirty.deleted}.get(states[1], dirty.changed).add(path)
    return dirty


async def stage(git: Git, dirty: DirtyFiles, *, index: str | None = None, options: Sequence[str] = ()) -> None:
    """Brings the index up to date for exactly these files. Unlike `git add`, it works outside a sparse checkout."""
    if dirty.deleted:
        await git.run("update-index", "--force-remove", "-z", "--stdin", index=index, stdin=with_nuls(dirty.deleted))
    if present := sorted((dirty.changed | dirty.new) - dirty.nested):
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git.run(*options, *adding, index=index, stdin=with_nuls(present))


@contextlib.asynccontextmanager
async def file_tree(
    git: Git, dirty: DirtyFiles, *, skip_over: int | None = None, packed: bool = False
) -> AsyncIterator[FileTree]:
    """The tree that committing `dirty` would give. It is made in a temporary folder, so the repository gains nothing.

    Files of more than `skip_over` bytes are not even read, and the tree's id then means nothing. If `packed`, the new
    contents go into one pack, which is quicker to write and to copy than a file for each.
    """
    if not dirty.all and (head := await git.ask("rev-parse", "--verify", "--quiet", "HEAD^{tree}")):
        yield FileTree(git, head, [])
        return
    large = await trio.to_thread.run_sync(
        larger_than, skip_over or MAX_PATCH_BYTES, git.folder, dirty.changed | dirty.new
    )
    own = await git.own_folder()
    objects = json.dumps(f"{own if git.confinement else await git.shared_folder()}/objects", ensure_ascii=False)
    with disks.writing_to(temporary := tempfile.gettempdir()):
        scratch = await trio.to_thread.run_sync(tempfile.mkdtemp, None, "ccmux-")
    try:
        index = f"{scratch}/index"
        with disks.writing_to(temporary), contextlib.suppress(FileNotFoundError):
            await trio.to_thread.run_sync(beneath.copy, own, "index", scratch, "index")
        git = git.with_variables(GIT_OBJECT_DIRECTORY=scratch, GIT_ALTERNATE_OBJECT_DIRECTORIES=objects).using(scratch)
        await stage(git, dirty.without(large), index=index, options=_INTO_ONE_PACK if packed else ())
        if large and skip_over is None:
            hashing = ("update-index", "--add", "--replace", "--info-only", "-z", "--stdin")
            await git.run(*hashing, index=index, stdin=with_nuls(large))
        yield FileTree(git, await git.line("write-tree", "--missing-ok", index=index), large, index)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(shutil.rmtree, scratch, True)


async def compare(
    git: Git, old: str, new: str, *, patch: bool, unknown: Sequence[str] = (), renames: bool = True
) -> Changes:
    """`old` and `new` are commits or trees. The `unknown` files are listed with no numbers, and are not in the patch.

    The patch is a `LongText`, which is only good for a reply.
    """
    unknown = unknown[:_MAX_EXCLUDED_PATHS]
    excluded = [f":(top,exclude,literal){path.removesuffix('/')}" for path in unknown]
    sides = ("--find-renames" if renames else "--no-renames", old, new, "--", *excluded)
    listing = await git.names(*_DIFF, "--raw", "--numstat", "-z", *sides)
    text = await git.read(*_DIFF, "--patch", *sides, max_bytes=MAX_PATCH_BYTES) if patch and listing else []
    if sum(map(len, text)) > MAX_PATCH_BYTES:
        raise CcmuxError(f"the changes are over {MAX_PATCH_BYTES // limits.MIB} MiB; --stat lists the files")
    parts = await collect_in_steps(to_wire(part).encode() for part in decoded(_emptying(text)))
    starts = chain.from_iterable(await collect_in_steps(_section_starts(parts)))
    files = await collect_in_steps(_file_diffs(listing, (end - start for start, end in pairwise(starts))))
    files += (FileDiff(to_wire(path), None, None) for path in unknown)
    return Changes(base=old, files=tuple(files), patch=cast(str, LongText(parts)))


def _emptying(parts: list[bytes]) -> Iterator[bytes]:
    """Takes each part out of the list, so that the patch is not in memory twice."""
    parts.reverse()
    while parts:
        yield parts.pop()


def _file_diffs(listing: list[str], sections: Iterator[int]) -> Iterator[FileDiff]:
    """`listing` has the raw entries of all files, and then their numbers. `sections` has the lengths of the patch's
    sections in lines, in the same order.
    """
    words, kinds = iter(listing), deque[str]()
    for word in words:
        if word.startswith(":"):
            kinds.append(kind := word.rpartition(" ")[2][0])
            for _ in range(2 if kind == "R" else 1):
                next(words)
            continue
        added, removed, path = word.split("\t", 2)
        old_path, path = (None, path) if path else (to_wire(next(words)), next(words))
        # A file that has become a link, or the reverse, is shown as deleted and then as new.
        lines = next(sections, 0) + (next(sections, 0) if kinds.popleft() == "T" else 0)
        numbers = (None, None) if added == "-" else (int(added), int(removed))
        yield FileDiff(to_wire(path), numbers[0], numbers[1], old_path, lines)


def _section_starts(parts: Iterable[bytes]) -> Iterator[list[int]]:
    """For each part of a patch, the number of lines before each section that starts there. Last comes the total.

    No line of a file's own text can start a section, since each has a mark before it.
    """
    lines, rest = -1, b"\n"
    for part in parts:
        *ended, last = (rest + part).split(_SECTION_START)
        yield [lines := lines + text.count(b"\n") + 1 for text in ended]
        rest = last[-len(_SECTION_START) :]  # the next part may complete a start
        lines += last.count(b"\n") - rest.count(b"\n")
    yield [lines + rest.count(b"\n")]


def larger_than(size: int, folder: str, paths: Collection[str]) -> list[str]:
    found = []
    for path in paths:
        with contextlib.suppress(OSError):
            found += [path] * (os.lstat(f"{folder}/{path}").st_size > size)
    return found
