"""Writes `status.json`."""

import contextlib
import os

import msgspec
import trio

from ccmux.base.files import write_atomically
from ccmux.events import ProjectStatus
from ccmux.formats.projects import StatusDocument
from ccmux_server.sessions.settings import Settings
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal

_WRITE_INTERVAL_S = 0.11
_RETRY_INTERVAL_S = 1.0


class StatusFile:
    def __init__(self, settings: Settings, problems: Problems) -> None:
        self._settings = settings
        self._problems = problems
        self._wanted: dict[str, ProjectStatus] | None = None
        self._written: dict[str, ProjectStatus] | None = None
        self._written_to: str | None = None
        self._changed = Signal()

    @property
    def _path(self) -> str:
        return self._settings.config.status_file or self._settings.paths.status

    def show(self, statuses: dict[str, ProjectStatus]) -> None:
        self._wanted = statuses
        self._changed.notify()

    def tick(self) -> None:
        """The config may name another file, and a cache may be cleaned at any time."""
        if (path := self._path) != self._written_to or (self._written and not os.access(path, os.F_OK)):
            self._written = None
            self._changed.notify()

    async def run(self) -> None:
        problems = self._problems
        while True:
            await self._changed.until(lambda: self._wanted is not None and self._wanted != self._written)
            path, statuses = self._path, self._wanted or {}
            try:
                await trio.to_thread.run_sync(self._write, path, statuses)
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                problems.set("status file", f"cannot write {path!r}: {cause}; fix it, or set status_file in the config")
                await trio.sleep(_RETRY_INTERVAL_S)
            else:
                self._written = statuses
                problems.clear("status file")
                await trio.sleep(_WRITE_INTERVAL_S)

    def empty(self) -> None:
        if self._written_to and os.path.exists(self._written_to):
            with contextlib.suppress(OSError):
                write_atomically(os.path.realpath(self._written_to), _encode({}))

    def _write(self, path: str, statuses: dict[str, ProjectStatus]) -> None:
        real, paths = os.path.realpath(path), self._settings.paths
        if path != self._written_to:
            self.empty()
            self._written_to = None
        if real in map(os.path.realpath, (paths.shared_status, paths.config)):
            raise ValueError("ccmux reads that file")
        if os.path.exists(real) and not os.path.isfile(real):
            raise ValueError("not a regular file")
        write_atomically(real, _encode(statuses))
        self._written_to = path


def _encode(statuses: dict[str, ProjectStatus]) -> bytes:
    return msgspec.json.encode(StatusDocument(pid=os.getpid(), projects=statuses)) + b"\n"
