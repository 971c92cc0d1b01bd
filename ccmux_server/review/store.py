"""The folders that hold what ccmux remembers of each checkout's reviews.

A folder belongs to a random id in the checkout's own git folder. That id goes when the worktree does, however it is
removed, so a new worktree at the same path starts with nothing. A folder has `review.json`, the kept trees in `git/`,
and in `texts/` a copy of each file as it was when it was commented on.
"""

import contextlib
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import msgspec
import trio

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.text import counted, from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.formats.stored import read_stored
from ccmux_server.git.command import Git
from ccmux_server.review.prompt import prompt_for
from ccmux_server.review.record import FORMAT, KeptTree, ReviewRecord
from ccmux_server.review.trees import TreeStore
from ccmux_server.system import disks
from ccmux_server.system.timing import KeyedLocks

MAX_SHOWN_TREES = 20
_MAX_KEPT_BYTES = 256 * limits.MIB
_MAX_KEYS = 1000
_MAX_UNSENT_FILES = 100
_KEPT_WITHOUT_CHECKOUT_S = 30 * 86400
_ID_FILE = "ccmux-review-id"
_RECORD_FILE = "review.json"
_UNSENT = "unsent"


class ReviewFolder:
    """One checkout's folder, for one request. Changes to `record` count only once `save` has returned."""

    def __init__(self, folder: str, record: ReviewRecord, shared: str, notes: list[str]) -> None:
        self.record = record
        self.trees = TreeStore(f"{folder}/git", shared)
        self.notes = notes
        """For the user."""
        self._folder = folder
        self._saved = msgspec.json.encode(record)
        self._new_texts: dict[str, bytes] = {}

    async def keep(self, source: Git, base: str, tree: str, unknown: Sequence[str] = ()) -> KeptTree:
        """Makes a tree readable in `trees`, and the latest that is kept."""
        kept = next((one for one in self.record.trees if (one.tree, one.base) == (tree, base)), None)
        others = [one for one in self.record.trees if one is not kept]
        if not (kept and await self.trees.has(kept)):
            kept = await self.trees.keep(source, base, tree, unknown)
        self.record.trees = [*others, kept]
        return kept

    def shown(self, tree: str) -> KeptTree:
        if kept := next((one for one in reversed(self.record.trees) if one.tree == tree and one.shown), None):
            return kept
        raise NotFound(f"no recent review of this work has the tree {one_line(tree, 80)!r}; open the review again")

    def add_text(self, blob: str, content: bytes) -> None:
        self._new_texts[blob] = content

    def text(self, blob: str) -> bytes:
        """Reads the disk, so call it in a thread. A copy that has been deleted counts as empty."""
        with contextlib.suppress(FileNotFoundError):
            return self._new_texts.get(blob) or Path(self._folder, "texts", blob).read_bytes()
        return b""

    def remember(self, key: str | None, ids: list[str]) -> None:
        if key is not None:
            self.record.keys = dict([*self.record.keys.items(), (key, ids)][-_MAX_KEYS:])

    async def save(self) -> None:
        """If it raises, what is stored is as it was."""
        self._drop_old_trees()
        if (data := msgspec.json.encode(self.record)) != self._saved:
            with trio.CancelScope(shield=True), disks.writing_to(self._folder):
                await trio.to_thread.run_sync(self._write, data)
            self._saved = data

    def _drop_old_trees(self) -> None:
        """The tree of the last review and the latest three stay, whatever their size."""
        record = self.record
        shown = [one for one in record.trees if one.shown][-MAX_SHOWN_TREES:]
        wanted = {one.since for one in shown} | {one.last_tree for one in record.comments}
        finished = {one.tree for one in (record.reviewed, record.sending and record.sending.reviewed) if one}
        kept, room = list[KeptTree](), _MAX_KEPT_BYTES
        for age, one in enumerate(reversed(record.trees)):
            if age < 3 or one.tree in finished or (one.size <= room and (one in shown or one.tree in wanted)):
                kept.append(one)
                room -= one.size
        record.trees = kept[::-1]

    def _write(self, data: bytes) -> None:
        texts = Path(self._folder, "texts")
        for blob, content in self._new_texts.items():
            if not (texts / blob).exists():
                write_atomically(str(texts / blob), content, sync=True)
        write_atomically(f"{self._folder}/{_RECORD_FILE}", data, sync=True)
        self.trees.delete_all_but({one.pack for one in self.record.trees})
        with contextlib.suppress(OSError):
            for name in set(os.listdir(texts)) - {one.blob for one in self.record.comments}:
                (texts / name).unlink()


class ReviewStore:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._locks = KeyedLocks()

    @contextlib.asynccontextmanager
    async def open(self, path: str, git: Git) -> AsyncIterator[ReviewFolder]:
        """The folder of the checkout whose top is `path`, for one caller at a time."""
        async with self._locks.holding(path):
            shared, own = await git.shared_folder(), await git.line("rev-parse", "--absolute-git-dir")
            yield await trio.to_thread.run_sync(self._open, path, own, shared)

    def _open(self, path: str, own: str, shared: str) -> ReviewFolder:
        if (folder := self._folder_of(own)) is None:
            with disks.writing_to(own):
                write_atomically(f"{own}/{_ID_FILE}", secrets.token_hex(16).encode(), sync=True)
            return self._open(path, own, shared)
        if record := _read(folder):
            record.checkout = path
            return ReviewFolder(folder, record, shared, [])
        return ReviewFolder(folder, ReviewRecord(checkout=path, git_folder=to_wire(own)), shared, self._sweep(path))

    def _folder_of(self, own: str) -> str | None:
        """A copy of a repository has the same id, so the path counts too."""
        try:
            id = Path(own, _ID_FILE).read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return f"{self._folder}/{hashlib.sha256(id + os.fsencode(own)).hexdigest()[:24]}"

    async def records_of(self, path: str) -> list[ReviewRecord]:
        """What is stored for the checkout that is at `path` now. It runs no git, and passes over a broken file."""

        def read() -> list[ReviewRecord]:
            return [one for folder, one in self._all() if one.checkout == path and not self._is_left(folder, one)]

        return await trio.to_thread.run_sync(read)

    async def update_all(self, change: Callable[[ReviewRecord], bool]) -> list[str]:
        """Stores each record of which `change` says that it has changed it, and returns their checkouts. It runs no
        git, and passes over what cannot be written.
        """

        def update(folder: str) -> bool:
            with contextlib.suppress(CcmuxError, OSError):
                if (record := _read(folder)) and change(record):
                    write_atomically(f"{folder}/{_RECORD_FILE}", msgspec.json.encode(record), sync=True)
                    return True
            return False

        changed = []
        for folder, record in await trio.to_thread.run_sync(self._all):
            async with self._locks.holding(record.checkout):
                changed += [record.checkout] * await trio.to_thread.run_sync(update, folder)
        return changed

    async def clear(self, path: str) -> list[str]:
        """Deletes what a removed worktree has left. Returns notes that say where its unsent comments are."""
        async with self._locks.holding(path):
            return await trio.to_thread.run_sync(self._sweep, path)

    def _all(self) -> list[tuple[str, ReviewRecord]]:
        found = []
        for file in Path(self._folder).glob(f"*/{_RECORD_FILE}"):
            with contextlib.suppress(CcmuxError):
                found += [(str(file.parent), record)] if (record := _read(str(file.parent))) else []
        return found

    def _is_left(self, folder: str, record: ReviewRecord) -> bool:
        with contextlib.suppress(OSError):
            return self._folder_of(from_wire(record.git_folder)) != folder
        return False

    def _sweep(self, path: str) -> list[str]:
        """A checkout at another path may be on a disk that is only unplugged, so its folder stays for a while."""
        notes = []
        for folder, record in self._all():
            with contextlib.suppress(OSError):
                is_old = time.time() - os.stat(f"{folder}/{_RECORD_FILE}").st_mtime > _KEPT_WITHOUT_CHECKOUT_S
                if (record.checkout == path or is_old) and self._is_left(folder, record):
                    notes += self._retire(folder, record)
        return notes

    def _retire(self, folder: str, record: ReviewRecord) -> list[str]:
        unsent = [one.made for one in record.comments if one.made.sent_at is None]
        copy = f"{self._folder}/{_UNSENT}/{os.path.basename(folder)}.txt"
        try:
            if unsent:
                write_atomically(copy, f"{prompt_for(unsent)}\n".encode(), sync=True)
        except OSError:
            copy = f"{folder}/{_RECORD_FILE}"
        else:
            shutil.rmtree(folder, True)
            for old in sorted(Path(copy).parent.glob("*.txt"), key=os.path.getmtime)[:-_MAX_UNSENT_FILES]:
                old.unlink()
        what = f"{counted(len(unsent), 'unsent comment')} on the removed worktree {record.checkout}"
        return [one_line(f"{what} can be read in {copy}")] if unsent else []


def _read(folder: str) -> ReviewRecord | None:
    return read_stored(f"{folder}/{_RECORD_FILE}", ReviewRecord, FORMAT)
