"""Keeps the trees that reviews have shown, in a git folder of ccmux's own, and reads them.

Each tree has a pack with all that its base lacks, and borrows the rest from the repository. So the repository gains
nothing, `git gc` there takes no work away, and a tree is dropped by deleting its pack. No checkout's file is opened
here, and none of the repository's hooks or filters run.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import trio

from ccmux.base import limits
from ccmux.base.files import write_atomically
from ccmux.base.paths import make_private_folder
from ccmux.base.text import from_wire, to_wire
from ccmux.errors import CcmuxError
from ccmux_server.git.command import Git
from ccmux_server.review.record import KeptTree, Reviewed
from ccmux_server.system import disks

MAX_FILE_BYTES = 8 * limits.MIB
_MAX_PACK_BYTES = 256 * limits.MIB
_MAX_NAMED_PATHS = 200
_MAX_PATH_CHARACTERS = 4096
_SUBMODULE = "160000"
_SHA1_LENGTH = 40
_SETTINGS = "[core]\nrepositoryFormatVersion = 1\nbare = true\n[user]\nname = ccmux\nemail = ccmux\n[extensions]\n"
_FIXED_DATES = {"GIT_AUTHOR_DATE": "@1 +0000", "GIT_COMMITTER_DATE": "@1 +0000"}


class TreeEntry(NamedTuple):
    """`size` is None for a submodule, and for a file whose contents were too large to keep."""

    mode: str
    id: str
    size: int | None

    @property
    def is_readable(self) -> bool:
        return self.size is not None and self.size <= MAX_FILE_BYTES


class TreeStore:
    """One caller at a time may use it. Paths in trees are in wire form."""

    def __init__(self, folder: str, shared: str) -> None:
        """`shared` is the repository's git folder."""
        self._folder = folder
        self._shared = shared
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        own = {"GIT_DIR": folder, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.git = Git(folder, env, own | _FIXED_DATES)

    async def keep(self, source: Git, base: str, tree: str, unknown: Sequence[str] = ()) -> KeptTree:
        """Copies from `source` what `tree` has and `base` lacks. Git names each object anew by its contents."""
        raw = await source.names("diff-tree", "-r", "-t", "-z", "--no-renames", "--ignore-submodules=none", base, tree)
        wanted, lacking = {tree}, set(unknown)
        for entry, path in zip(raw[::2], raw[1::2], strict=True):
            _, mode, _, id, change = entry.split(" ")
            if change != "D" and mode != _SUBMODULE and path not in lacking:
                wanted.add(id)
        packing = ("pack-objects", "-q", "--window=0", "--compression=1", "--stdout")
        parts = await source.read(*packing, stdin="".join(f"{id}\n" for id in wanted), max_bytes=_MAX_PACK_BYTES)
        if (size := sum(map(len, parts))) > _MAX_PACK_BYTES:
            raise CcmuxError(
                f"the new and changed files are over {_MAX_PACK_BYTES // limits.MIB} MiB, which is too much to review;"
                " have git ignore some"
            )
        with disks.writing_to(self._folder):
            await trio.to_thread.run_sync(self._make_folder, "sha1" if len(tree) == _SHA1_LENGTH else "sha256")
        pack = await trio.to_thread.run_sync(b"".join, parts)
        name = (await self.git.line("index-pack", "--stdin", stdin=pack)).split()[-1]
        return KeptTree(tree=tree, base=base, pack=name, size=size, unknown=tuple(map(to_wire, unknown)))

    async def has(self, kept: KeptTree) -> bool:
        return await trio.Path(self._folder, f"objects/pack/pack-{kept.pack}.idx").exists()

    def _make_folder(self, algorithm: str) -> None:
        if os.path.exists(f"{self._folder}/HEAD"):
            return
        for name in ("objects/pack", "refs"):
            make_private_folder(f"{self._folder}/{name}")
        with contextlib.suppress(FileExistsError):
            os.symlink(f"{self._shared}/objects", f"{self._folder}/borrowed")
        write_atomically(f"{self._folder}/objects/info/alternates", b"../borrowed\n", sync=True)
        write_atomically(f"{self._folder}/config", f"{_SETTINGS}objectFormat = {algorithm}\n".encode(), sync=True)
        write_atomically(f"{self._folder}/HEAD", b"ref: refs/heads/none\n", sync=True)

    def delete_all_but(self, packs: Collection[str]) -> None:
        """Writes to the disk, so call it in a thread."""
        objects = f"{self._folder}/objects"
        with contextlib.suppress(OSError):
            for name in os.listdir(f"{objects}/pack"):
                if name.removeprefix("pack-").partition(".")[0] not in packs:
                    os.unlink(f"{objects}/pack/{name}")
            for name in set(os.listdir(objects)) - {"pack", "info"}:
                shutil.rmtree(f"{objects}/{name}")

    async def tree_of(self, commit: str) -> str:
        return await self.git.line("rev-parse", "--verify", f"{commit}^{{tree}}")

    async def entries(self, tree: str, paths: Collection[str]) -> dict[str, TreeEntry]:
        """Those of the `paths` that are files, links or submodules in `tree`."""
        wanted = {from_wire(path): path for path in paths if _is_plain(path)}
        if not wanted:
            return {}
        named = list(wanted) if len(wanted) <= _MAX_NAMED_PATHS else []
        listing = await self.git.run("--literal-pathspecs", "ls-tree", "-r", "-l", "-z", tree, "--", *named)

        def parse() -> Iterator[tuple[str, TreeEntry]]:
            for head, _, path in (line.partition("\t") for line in listing.split("\0")):
                if path in wanted:
                    mode, _, id, size = head.split()
                    yield wanted[path], TreeEntry(mode, id, int(size) if size.isdigit() else None)

        return await trio.to_thread.run_sync(lambda: dict(parse()))

    async def contents(self, entries: Collection[TreeEntry]) -> dict[str, bytes]:
        """By id, for the entries that are readable."""
        sizes = {entry.id: entry.size or 0 for entry in entries if entry.is_readable}
        if not sizes:
            return {}
        asked, total = "".join(f"{id}\n" for id in sizes), sum(sizes.values()) + 2 * len(sizes)
        parts = await self.git.read("cat-file", "--batch=", stdin=asked, max_bytes=total)

        def split() -> Iterator[tuple[str, bytes]]:
            whole, start = b"".join(parts), 1  # each has a line feed before it and after it
            for id, size in sizes.items():
                yield id, whole[start : start + size]
                start += size + 2

        return await trio.to_thread.run_sync(lambda: dict(split()))

    async def renames(self, olds: Collection[str], new: str) -> dict[tuple[str, str], str]:
        """The paths in the tree `new` of the files that were renamed, by one of the trees `olds` and the path there."""
        if not olds:
            return {}
        finding = ("diff-tree", "--stdin", "-r", "-z", "--find-renames=40%", "--name-status", "--diff-filter=R")
        # If git cannot read a tree any more, it has no renames.
        listed = await self.git.attempt(*finding, stdin="".join(f"{old} {new}\n" for old in olds))
        words, found, old = listed.output.split("\0"), {}, ""
        for start in range(0, len(words) - 3, 3):
            if headings := words[start].split("\n")[:-1]:
                old = headings[-1].partition(" ")[0]
            found[old, to_wire(words[start + 1])] = to_wire(words[start + 2])
        return found

    async def moved_onto(self, reviewed: Reviewed, base: str) -> tuple[str, list[str]]:
        """The tree that the reviewed work would be on another base, and the files that have conflict markers in it."""
        start = await self.git.line("commit-tree", "-m", "", f"{reviewed.base}^{{tree}}")
        for name, tree in (("base", base), ("reviewed", reviewed.tree)):
            commit = await self.git.line("commit-tree", "-m", "", "-p", start, f"{tree}^{{tree}}")
            with disks.writing_to(self._folder):  # the markers show these names
                await trio.to_thread.run_sync(write_atomically, f"{self._folder}/refs/{name}", f"{commit}\n".encode())
        try:
            merged = await self.git.attempt("merge-tree", "-z", "--name-only", "--no-messages", "base", "reviewed")
        finally:
            with trio.CancelScope(shield=True):
                for name in ("base", "reviewed"):
                    await trio.Path(self._folder, "refs", name).unlink()
        if merged.code not in (0, 1) or not merged.output:
            raise await self.git.failure("the reviewed work cannot be put on its new base", merged)
        tree, *conflicts = filter(None, merged.output.split("\0"))
        return tree, conflicts


def _is_plain(path: str) -> bool:
    """Git would take any other path for one outside the tree, or refuse it."""
    return "\0" not in path and len(path) < _MAX_PATH_CHARACTERS and not {"", ".", ".."} & set(path.split("/"))
