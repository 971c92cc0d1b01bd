"""Opens an agent's SQLite database so that none of the agent's files is made or changed.

Even a read-only connection to a database in WAL mode makes the files `-wal` and `-shm`, and writes to `-shm`.
"""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ccmux.base import limits


@contextlib.contextmanager
def reading(path: str, timeout: float = 0.2) -> Iterator[sqlite3.Connection]:
    """Raises only `sqlite3.Error`."""
    with contextlib.ExitStack() as on_exit:
        path = os.path.realpath(path)
        log, index, journal = (f"{path}-{ending}" for ending in ("wal", "shm", "journal"))
        if any(os.path.lexists(each) and not os.path.isfile(each) for each in (path, log, index, journal)):
            raise sqlite3.OperationalError("it or its log is not a regular file")
        if os.path.exists(log) and not os.path.exists(index):
            path, options = _copy(path, on_exit), "mode=ro"
        elif os.path.exists(log) or os.path.exists(journal):
            options = "mode=ro&readonly_shm=1"
        else:
            options = "mode=ro&immutable=1"  # nobody is writing to it
        connection = sqlite3.connect(f"{Path(path).as_uri()}?{options}", uri=True, timeout=timeout)
        yield on_exit.enter_context(contextlib.closing(connection))


def _copy(path: str, on_exit: contextlib.ExitStack) -> str:
    """A log that has lost its index, as in a backup, can be read only where SQLite may make a new index."""
    try:
        if os.path.getsize(path) + os.path.getsize(f"{path}-wal") > limits.COPIED_DATABASE_BYTES:
            raise sqlite3.OperationalError("its log has no index; start the agent once, which makes one")
        copy = f"{on_exit.enter_context(tempfile.TemporaryDirectory(prefix='ccmux-'))}/copy.db"
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
        return shutil.copyfile(path, copy)
    except OSError as error:
        raise sqlite3.OperationalError(f"its log has no index, and no copy can be made: {error.strerror}") from None
