"""Files that only the user can read, and that no reader ever sees half-written."""

import contextlib
import fcntl
import os

from ccmux.base.paths import make_private_folder
from ccmux.errors import CcmuxError


def open_private(path: str, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags | os.O_CLOEXEC, 0o600)


def write_atomically(path: str, data: bytes, *, sync: bool = False) -> None:
    """With `sync`, the file also survives a power cut; that can take long, so keep it off the event loop."""
    folder, name = os.path.split(path)
    make_private_folder(folder)
    draft = os.path.join(folder, f".{name}.new")
    try:
        with open(draft, "wb", opener=open_private) as file:
            file.write(data)
            if sync:
                file.flush()
                _flush_to_drive(file.fileno())
        os.replace(draft, path)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


def _flush_to_drive(fd: int) -> None:
    os.fsync(fd)
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):  # on macOS, `fsync` only reaches the drive's cache
        with contextlib.suppress(OSError):
            fcntl.fcntl(fd, full_sync)


def hold_mark(path: str) -> None:
    """Makes `is_marked` true until this process ends. Several processes can hold one mark."""
    with contextlib.suppress(OSError):
        make_private_folder(os.path.dirname(path))
        if os.lstat(os.path.dirname(path)).st_uid == os.getuid():
            fcntl.flock(open_private(path, os.O_RDONLY | os.O_CREAT), fcntl.LOCK_SH)


def is_marked(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb", opener=lambda *_: os.open(path, os.O_NONBLOCK)) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return os.fstat(file.fileno()).st_uid == os.getuid()
    return False


def try_lock(path: str) -> int | None:
    """A descriptor that holds the lock until its last copy is closed, or None if someone else holds it."""
    try:
        fd = open_private(path, os.O_RDWR | os.O_CREAT)
    except OSError as error:
        try:
            fd = os.open(path, os.O_RDONLY)  # in a read-only folder, a lock that exists can still be taken
        except OSError:
            raise CcmuxError(f"cannot make {path}: {error.strerror}; fix it, or set CCMUX_HOME") from None
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    return fd
