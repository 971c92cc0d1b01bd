"""Keeps the screens that are in view up to date, over one connection to each host."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable, Collection

from ccmux.errors import BadMessage, CcmuxError, NotFound
from ccmux.wire import framing
from ccmux.wire.messages.attach import Notice
from ccmux.wire.messages.preview import Preview, Screen
from ccmux_client.model.hosts import HostGroup
from ccmux_client.model.sessions import SessionKey
from ccmux_client.transport.connection import Connection
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_KNOWN = framing.kinds([Screen, Notice])
_REMEMBERED = 64


class _HostPreviews:
    """The reading thread alone connects, and the writing one alone sends, so a dead host holds up nothing else."""

    def __init__(self, pool: ConnectionPool, changed: Callable[[], None], notices: deque[str]) -> None:
        self.screens: dict[str, tuple[str, ...]] = {}
        self.problem = ""
        self._pool = pool
        self._notices = notices
        self._changed = changed
        self._wanted: tuple[str, ...] = ()
        self._connection: Connection | None = None
        self._outdated = threading.Event()
        for job in (self._read, self._write):
            threading.Thread(target=job, name="previews", daemon=True).start()

    def want(self, uids: tuple[str, ...]) -> None:
        if uids != self._wanted:
            self._wanted = uids
            self._outdated.set()

    def _write(self) -> None:
        while self._outdated.wait():
            self._outdated.clear()
            if connection := self._connection:
                with contextlib.suppress(CcmuxError):
                    connection.send(Preview(sessions=self._wanted))

    def _read(self) -> None:
        while not self._pool.closed:
            with contextlib.suppress(CcmuxError, OSError), self._pool.connection(IfNoServer.FAIL) as connection:
                self._connection = connection
                self._outdated.set()
                try:
                    while True:
                        self._receive(connection)
                finally:
                    self._connection = None
            time.sleep(0.2 if self._pool.host is None else 3.0)

    def _receive(self, connection: Connection) -> None:
        try:
            message = connection.receive(_KNOWN)
        except NotFound:  # its removal is on its way as an event, and changes what is wanted
            return
        except BadMessage as error:
            self.problem = str(error)
        else:
            if isinstance(message, Screen):
                self._keep(message)
            elif isinstance(message, Notice):
                self._notices.append(f"{self._pool.host}: {message.text}" if self._pool.host else message.text)
        self._changed()

    def _keep(self, screen: Screen) -> None:
        old = self.screens.get(screen.uid, ())
        rows = tuple("".join(old[y : y + 1]) if row is None else row for y, row in enumerate(screen.rows))
        others = [pair for pair in self.screens.items() if pair[0] != screen.uid]
        self.screens, self.problem = dict([*others[-_REMEMBERED:], (screen.uid, rows)]), ""


class Previews:
    def __init__(self, hosts: HostGroup, changed: Callable[[], None]) -> None:
        self.notices: deque[str] = deque(maxlen=1)
        """The latest problem that a server has told of, such as a full disk."""
        self._hosts = hosts
        self._changed = changed
        self._streams: dict[str | None, _HostPreviews] = {}

    def want(self, keys: Collection[SessionKey]) -> None:
        for host in {key.host for key in keys} - self._streams.keys():
            self._streams[host] = _HostPreviews(self._hosts.client(host).pool, self._changed, self.notices)
        for host, stream in self._streams.items():
            stream.want(tuple(sorted(key.uid for key in keys if key.host == host)))

    def rows(self, key: SessionKey) -> tuple[str, ...]:
        stream = self._streams.get(key.host)
        return () if stream is None else (stream.problem,) if stream.problem else stream.screens.get(key.uid, ())
