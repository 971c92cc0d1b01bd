"""Puts a new comment on its line, and finds out where the lines of stored comments are now.

A comment is always followed from the file as it was when the comment was made, and never from where it was last seen.
So a comment whose line comes back is no longer outdated, whatever has happened in between.
"""

import contextlib
import functools
import os
import time
from collections.abc import Collection, Sequence

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import counted, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.wire.review import Comment, Side
from ccmux_server.review.lines import LineMap, split_lines
from ccmux_server.review.record import KeptTree, StoredComment
from ccmux_server.review.store import ReviewFolder
from ccmux_server.review.trees import MAX_FILE_BYTES, TreeEntry

_CODE_BYTES = 1000
_BINARY_TEST_BYTES = 8000
"""Git calls a file binary if it has a NUL among this many first bytes."""


class TreeFiles:
    """Some of the files of one tree, which are all read at once."""

    def __init__(self, tree: str, entries: dict[str, TreeEntry], contents: dict[str, bytes], where: str) -> None:
        self.tree = tree
        self.entries = entries
        self._contents = contents
        self._where = where

    @classmethod
    async def read(
        cls, folder: ReviewFolder, tree: str, paths: Collection[str], where: str = "the work"
    ) -> "TreeFiles":
        entries = await folder.trees.entries(tree, paths)
        return cls(tree, entries, await folder.trees.contents(entries.values()), where)

    def text(self, path: str) -> bytes:
        """A link's text is the path that it holds."""
        name = one_line(path, 200)
        if (entry := self.entries.get(path)) is None:
            raise NotFound(f"{self._where} has no file {name!r}; give its path from the top of the checkout")
        if not entry.is_readable:
            raise CcmuxError(f"{name} is a submodule, or is over {MAX_FILE_BYTES // limits.MIB} MiB")
        if b"\0" in (content := self._contents[entry.id])[:_BINARY_TEST_BYTES]:
            raise CcmuxError(f"{name} is a binary file, so it has no lines")
        return content

    def has_text(self, path: str) -> bool:
        with contextlib.suppress(CcmuxError):
            return bool(self.text(path))
        return False

    def code(self, path: str, line: int) -> str:
        lines = split_lines(self.text(path))
        if not 1 <= line <= len(lines):
            name = one_line(path, 200)
            raise NotFound(f"{name} has no line {line}; in {self._where} it has {counted(len(lines), 'line')}")
        return to_wire(os.fsdecode(lines[line - 1].removesuffix(b"\r")[:_CODE_BYTES]))


def attach(
    folder: ReviewFolder, files: TreeFiles, path: str, line: int, text: str, side: Side, by: str
) -> StoredComment:
    """Adds a comment to the record. Raises unless `files` has that line. Splits the file, so call it in a thread."""
    record, code, blob = folder.record, files.code(path, line), files.entries[path].id
    made = Comment(
        id=str(record.next_id), path=path, line=line, text=text, side=side, code=code, by=by, created_at=time.time()
    )
    folder.add_text(blob, files.text(path))
    record.next_id += 1
    record.comments.append(stored := StoredComment(made=made, blob=blob, last_tree=files.tree, last_path=path))
    return stored


async def old_side(folder: ReviewFolder, old: str, new: str, path: str, where: str) -> tuple[TreeFiles, str]:
    """The file at `path` in the tree `new` as the commit or the tree `old` has it, and its path there."""
    old = await folder.trees.tree_of(old)
    if not await folder.trees.entries(old, [path]):
        renames = await folder.trees.renames([old], new)
        path = next((before for (_, before), after in renames.items() if after == path), path)
    return await TreeFiles.read(folder, old, [path], where), path


async def place(folder: ReviewFolder, work: KeptTree, comments: Sequence[StoredComment]) -> tuple[Comment, ...]:
    """The comments as they stand in `work`, by path and line."""
    placed = await _follow(folder, work.tree, [one for one in comments if one.made.side == "new"])
    if on_base := [one for one in comments if one.made.side == "old"]:
        base = await folder.trees.tree_of(work.base)
        old = await _follow(folder, base, on_base)
        # A review lists a renamed file by its new path.
        paths = {one.path for one in old}
        gone = paths - (await folder.trees.entries(work.tree, paths)).keys()
        renames = await folder.trees.renames([base] if gone else [], work.tree)
        placed += [replace(one, path=renames.get((base, one.path), one.path)) for one in old]
    return in_order(placed)


def in_order(comments: Sequence[Comment]) -> tuple[Comment, ...]:
    return tuple(sorted(comments, key=lambda one: (one.path, one.line, int(one.id))))


async def _follow(folder: ReviewFolder, tree: str, comments: Sequence[StoredComment]) -> list[Comment]:
    entries = await _find_files(folder, tree, comments)
    found = [(one, entries.get(one.last_path)) for one in comments]
    contents = await folder.trees.contents({entry for one, entry in found if entry and entry.id != one.blob})

    @functools.cache
    def line_map(old: str, new: str) -> LineMap:
        return LineMap(split_lines(folder.text(old)), split_lines(contents[new]))

    def follow(comment: StoredComment, entry: TreeEntry | None) -> Comment:
        line, is_there = comment.made.line, bool(entry and entry.id == comment.blob)
        if entry and not is_there and entry.id in contents:
            line, is_there = line_map(comment.blob, entry.id).follow(line)
        return replace(comment.made, path=comment.last_path, line=line, outdated=not is_there)

    return await trio.to_thread.run_sync(lambda: [follow(*one) for one in found])


async def _find_files(folder: ReviewFolder, tree: str, comments: Sequence[StoredComment]) -> dict[str, TreeEntry]:
    """The entries of the comments' files in `tree`. It brings the `last_path` of each comment up to date."""
    entries = await folder.trees.entries(tree, {path for one in comments for path in (one.last_path, one.made.path)})
    lost = {one.last_tree for one in comments if one.last_path not in entries}
    renames = await folder.trees.renames(lost, tree)
    moved = {one.made.id: renames.get((one.last_tree, one.last_path)) for one in comments}
    entries |= await folder.trees.entries(tree, set(filter(None, moved.values())))
    for one in comments:
        if path := next((path for path in (one.last_path, moved[one.made.id], one.made.path) if path in entries), None):
            one.last_tree, one.last_path = tree, path
    return entries
