"""Puts files back as a snapshot has them. It replaces only what a snapshot of this moment has saved."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Mapping

import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.turns.snapshots import PathChange, RealFolders, SnapshotRepository


async def extract(snapshots: SnapshotRepository, id: str, changes: Mapping[str, PathChange]) -> str:
    """Whatever is missing shows here, before any file of the user's is touched."""
    try:
        return await snapshots.extract(id, (path for path, change in changes.items() if change.exists))
    except CcmuxError as error:
        raise CcmuxError(f"the snapshot cannot be read, so nothing was changed: {error}") from None


async def put_back(
    checkout: str, extracted: str, changes: Mapping[str, PathChange], in_use: Collection[str]
) -> list[str]:
    """Returns the paths that something stood in the way of. A folder that is left empty goes, unless `in_use`."""
    try:
        return await trio.to_thread.run_sync(_put_back, checkout, f"{extracted}/files", changes, in_use)
    except OSError as error:
        raise CcmuxError(f"cannot write {one_line(str(error.filename2 or error.filename))}: {error.strerror}") from None
    finally:
        await trio.to_thread.run_sync(shutil.rmtree, extracted, True)


def _put_back(checkout: str, source: str, changes: Mapping[str, PathChange], in_use: Collection[str]) -> list[str]:
    for path in (path for path, change in changes.items() if not change.exists):
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{checkout}/{path}")
        with contextlib.suppress(OSError):
            while (path := os.path.dirname(path)) and f"{checkout}/{path}" not in in_use:
                os.rmdir(f"{checkout}/{path}")
    blocked, folders = [], RealFolders(checkout)
    for path in (path for path, change in changes.items() if change.exists):
        if not (folders.lead_to(path) and _replace(f"{source}/{path}", f"{checkout}/{path}")):
            blocked.append(path)
    return blocked


def _replace(source: str, target: str) -> bool:
    """False if a folder that is not empty has the name."""
    mode = os.lstat(source).st_mode
    with contextlib.suppress(FileNotFoundError):
        present = os.lstat(target).st_mode
        if stat.S_ISDIR(present):
            if os.listdir(target):
                return False
            os.rmdir(target)
        elif stat.S_ISREG(present) and stat.S_ISREG(mode):
            # Git knows only whether a file can be run. One that was private stays so.
            runnable = (present & 0o444) >> 2 if mode & stat.S_IXUSR else 0
            mode = present if bool(runnable) == bool(present & stat.S_IXUSR) else present & ~0o111 | runnable
    os.makedirs(os.path.dirname(target), exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".ccmux-", dir=os.path.dirname(target)) as scratch:
        draft = shutil.copyfile(source, f"{scratch}/draft", follow_symlinks=False)
        if stat.S_ISREG(mode):
            os.chmod(draft, stat.S_IMODE(mode))
        os.replace(draft, target)
    return True
