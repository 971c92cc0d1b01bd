"""Session ids of Gemini CLI and opencode, whose files name a conversation's folder but not its process.

A conversation is taken only if it changes while this agent is drawing, and no other of its kind runs in that folder.
"""

import contextlib
import re
import sqlite3
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from ccmux_server.agents.common.arguments import split_program, value_of
from ccmux_server.agents.common.files import Throttle, decode, head, names_in, status
from ccmux_server.agents.common.process import AgentProcess
from ccmux_server.agents.common.reader import ConversationReader
from ccmux_server.agents.common.record import SESSION_ID
from ccmux_server.agents.common.turns import Turns
from ccmux_server.system import processes

_RECENT_SECONDS = 3
_PROJECTS = msgspec.json.Decoder(dict[str, dict[str, str]])


class Stored(NamedTuple):
    session_id: str
    changed: float
    transcript: str | None = None


class FolderLink(ConversationReader, ABC):
    def __init__(self, agent: str, turns: Turns) -> None:
        super().__init__(agent, turns)
        self._looks = Throttle(0.5)
        self._contested: set[str] = set()

    @abstractmethod
    def _latest(self, process: AgentProcess, folder: str) -> Stored | None: ...

    def poll(self) -> None:
        process = self.process
        folder = processes.current_folder(process.pid) if process and self._looks.due() else None
        found = self._latest(process, folder) if process and folder else None
        if not (process and folder and found and SESSION_ID.fullmatch(found.session_id)):
            return
        if found.session_id in self._contested or found.changed < max(process.started, time.time() - _RECENT_SECONDS):
            return
        if found.session_id == self.session_id or self._names(process, found) or not self._has_rival(process, folder):
            self.cwd = folder
            self.open(found.session_id, found.transcript)
        else:
            self._contested.add(found.session_id)

    def _names(self, process: AgentProcess, stored: Stored) -> bool:
        found = split_program(self.agent, process.argv)
        options = ("--session-id", "--session", "-s", "--resume", "-r")
        return found is not None and value_of(found[1], *options) == stored.session_id

    def _has_rival(self, process: AgentProcess, folder: str) -> bool:
        group = processes.group_of(process.pid)
        here = (pid for pid in psutil.pids() if processes.current_folder(pid) == folder)
        others = (processes.describe(pid) for pid in here if processes.group_of(pid) != group)
        return any(other and split_program(self.agent, other.argv[:3]) for other in others)


class GeminiLink(FolderLink):
    def _latest(self, process: AgentProcess, folder: str) -> Stored | None:
        home = f"{process.config_dir or process.home}/.gemini"
        projects = decode(_PROJECTS, head(f"{home}/projects.json", 1 << 20)) or {}
        if (name := projects.get("projects", {}).get(folder)) is None:
            return None
        chats = f"{home}/tmp/{name}/chats"
        paths = (f"{chats}/{name}" for name in names_in(chats) if name.startswith("session-"))
        changed, path = max(((found.st_mtime, path) for path in paths if (found := status(path))), default=(0, ""))
        opening = head(path, 1024).decode(errors="replace")
        session_id = re.search(r'"sessionId": ?"([^"]+)"', opening)
        is_subagents = re.search(r'"kind": ?"subagent"', opening)
        return Stored(session_id[1], changed, path) if session_id and not is_subagents else None


class OpencodeLink(FolderLink):
    _store: str | None = None
    _stamp: int | None = None

    def _latest(self, process: AgentProcess, folder: str) -> Stored | None:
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
                return Stored(row[0], row[1] / 1000)
        return None
