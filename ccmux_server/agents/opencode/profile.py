"""Finds opencode's session id in its SQLite database."""

import contextlib
import re
import sqlite3
from pathlib import Path

import psutil

from ccmux_server.agents.common.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.common.files import status
from ccmux_server.agents.common.profile import AgentProcess


class OpencodeProfile(FolderProfile):
    _store: str | None = None
    _stamp: int | None = None

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        with contextlib.suppress(OSError, psutil.Error, sqlite3.Error):
            if self._store is None:
                held = (file.path for file in psutil.Process(process.pid).open_files())
                self._store = next((path for path in held if re.search(r"/opencode[^/]*\.db$", path)), None)
            journal = status(f"{self._store}-wal") if self._store else None
            if self._store is None or journal is None or journal.st_mtime_ns == self._stamp:
                return None
            address = f"{Path(self._store).as_uri()}?mode=ro"
            with contextlib.closing(sqlite3.connect(address, uri=True, timeout=0)) as store:
                row = store.execute(
                    "select id, max(time_updated) from session where directory = ? and parent_id is null", (folder,)
                ).fetchone()
            self._stamp = journal.st_mtime_ns
            if isinstance(row[0], str) and isinstance(row[1], int):
                return StoredConversation(row[0], row[1] / 1000)
        return None
