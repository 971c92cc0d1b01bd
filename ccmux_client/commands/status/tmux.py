"""Keeps tmux's options current: `@ai_status` for all panes, and `@ai_project_status` for each pane's own folder."""

import os
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping

from ccmux.errors import CcmuxError
from ccmux.events import ProjectChanged, ProjectStatus
from ccmux.formats import projects
from ccmux.wire import framing
from ccmux.wire.messages.server import Subscribe
from ccmux_client.commands.status import lines
from ccmux_client.commands.status.fetch import fetch
from ccmux_client.transport.connection import Connection
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_WRITER = "@ai_status_writer"
_LOOK_SECONDS = 2.0
"""Nothing tells of a pane that has changed its folder, or of a server that has started."""
_PAUSE_SECONDS = 0.2
_ALL_PROJECTS = "{icon} {name}: {detail} {description:.40}"
_COMMAND_BYTES = 8000
_GLOBAL = ""
_PANE = re.compile(r"^(%\d+) (/.*)$", re.M)


def keep_current(pool: ConnectionPool, path: str | None, text: str | None) -> None:
    """Returns when tmux ends, or when a later writer takes over, as when tmux reads its config again."""
    me, pool.attended = str(os.getpid()), False
    if (claimed := _tmux("set-option", "-g", _WRITER, me)).returncode:
        reason = os.fsdecode(claimed.stderr).strip()
        raise CcmuxError(f"tmux does not answer ({reason}); run this inside tmux, or from its config")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))
    shown: dict[str, str] = {}
    news = _News(pool)
    try:
        while (folders := _panes(me)) is not None:
            try:
                statuses, overall = fetch(pool).projects, path and fetch(pool, path).projects
            except CcmuxError:
                statuses = overall = {}
            wanted = {_GLOBAL: _overall(overall or {}, text) if path else _overall(statuses, text, _ALL_PROJECTS)}
            for pane, folder in () if pool.host else folders.items():
                status = statuses.get(projects.project_of(folder))
                wanted[pane] = _overall({folder: status} if status else {}, text)
            _set((target, value) for target, value in wanted.items() if shown.get(target) != value)
            shown = wanted
            news.wait()
    finally:
        if (folders := _panes(me)) is not None:
            _set((target, "") for target in (_GLOBAL, *folders))


def _overall(statuses: Mapping[str, ProjectStatus], text: str | None, default: str = lines.DEFAULT_FORMAT) -> str:
    """tmux reads `#` as the start of a style, a format or a command. Only the user's own format may hold those."""
    if not statuses:
        return ""
    fields = lines.fields(max(statuses.values(), key=projects.rank))
    return (text or default).format_map({name: _TmuxEscaped(value) for name, value in fields.items()}).rstrip()


class _TmuxEscaped(str):
    """It is escaped after it has been cut to its width, so that no pair is cut in half."""

    def __format__(self, spec: str) -> str:
        return super().__format__(spec).replace("#", "##")


def _tmux(*words: str) -> "subprocess.CompletedProcess[bytes]":
    try:
        return subprocess.run(["tmux", "-u", *words], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise CcmuxError("tmux is not on PATH; install it, or leave out --tmux") from None


def _panes(me: str) -> dict[str, str] | None:
    """Each pane's folder, or None if this process is no longer tmux's writer."""
    listed = _tmux("show-options", "-gqv", _WRITER, ";", "list-panes", "-a", "-F", "#{pane_id} #{pane_current_path}")
    writer, _, panes = os.fsdecode(listed.stdout).partition("\n")
    return dict(_PANE.findall(panes)) if writer == me else None


def _set(values: Iterable[tuple[str, str]]) -> None:
    words: list[str] = []
    for target, value in values:
        option = ["-p", "-t", target, "@ai_project_status"] if target else ["-g", "@ai_status"]
        # A word that ends in a semicolon would end the command.
        words += ["set-option", "-q", *option, value[:-1] + "\\;" if value.endswith(";") else value, ";"]
        if sum(len(os.fsencode(word)) + 1 for word in words) > _COMMAND_BYTES:
            _tmux(*words)
            words = []
    if words:
        _tmux(*words)


class _News:
    """A subscription, for as long as there is a server. It never starts one."""

    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._connection: Connection | None = None

    def wait(self) -> None:
        """Returns when a project may have changed, or it is time to look anyway."""
        deadline = time.monotonic() + _LOOK_SECONDS
        time.sleep(_PAUSE_SECONDS)
        try:
            if self._connection is None:
                self._connection = self._pool.connect(IfNoServer.FAIL)
                self._connection.send(Subscribe())
            else:
                _wait_for_change(self._connection, deadline)
        except CcmuxError:
            if self._connection is None:
                time.sleep(max(0.0, deadline - time.monotonic()))
            else:
                self._pool.drop(self._connection)
                self._connection = None


def _wait_for_change(connection: Connection, deadline: float) -> None:
    known, changed = framing.kinds([ProjectChanged]), False
    while (left := deadline - time.monotonic()) > 0:
        if not select.select([connection.socket], [], [], 0 if changed else left)[0]:
            return
        connection.fill()
        while (payload := connection.unframer.next()) is not None:
            changed |= isinstance(framing.decode(payload, known, json=False), ProjectChanged)
