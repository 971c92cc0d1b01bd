"""The connections to one server: opens them, keeps an idle one for reuse, and sends single requests."""

import contextlib
import os
from collections.abc import Iterator

from ccmux.base.message import Reply, Request
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError, NoServer
from ccmux_client.transport.connection import Connection, NotDelivered
from ccmux_client.transport.local import IfNoServer, connect_or_start

_MAX_ATTEMPTS = 5


class ConnectionPool:
    """Threads may share it. `host` is None for this machine."""

    def __init__(
        self, home: str | None = None, host: str | None = None, *, attended: bool = True, by: str | None = None
    ) -> None:
        self.paths = Paths(os.environ if home is None else {**os.environ, "CCMUX_HOME": home})
        self.host = host
        self.closed = False
        self.attended = attended
        """Whether ssh may ask for a password, which it must not do behind a screen."""
        self.by = by
        """Who the requests come from, for the events that they cause. By default the user."""
        self._idle: list[Connection] = []
        self._open: set[Connection] = set()

    def open_connection(self, if_none: IfNoServer) -> Connection:
        """A connection that has not been greeted."""
        if self.host is None:
            return Connection(connect_or_start(self.paths, if_none))
        from ccmux_client.transport import ssh

        return ssh.open_connection(self.paths, self.host, if_none, attended=self.attended)

    def connect(self, if_none: IfNoServer) -> Connection:
        """The caller gives the connection back to `drop`."""
        for _ in range(_MAX_ATTEMPTS):
            connection = self.open_connection(if_none)
            self._open.add(connection)
            try:
                if self.closed:
                    raise NoServer("the client has been closed")
                connection.greet(self.by)
            except BaseException as error:
                self.drop(connection)
                # A server that dies or restarts as it is being greeted has a successor.
                if not (isinstance(error, NoServer) and self.host is None and not self.closed):
                    raise
            else:
                return connection
        raise self._keeps_closing()

    def drop(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    @contextlib.contextmanager
    def connection(self, if_none: IfNoServer) -> Iterator[Connection]:
        connection = self.connect(if_none)
        try:
            yield connection
        finally:
            self.drop(connection)

    def request(self, request: Request[Reply], if_none: IfNoServer = IfNoServer.USE_STORED) -> Reply:
        for _ in range(_MAX_ATTEMPTS):
            connection = self._take_idle() or self.connect(if_none)
            with contextlib.suppress(NoServer if request.repeatable else NotDelivered):
                return self._request_on(connection, request)
        raise self._keeps_closing()

    def request_if_running(self, request: Request[Reply]) -> Reply | None:
        """None if this machine has no server, so that the caller can read the stored files itself, which is quicker."""
        if self.host:
            return self.request(request)
        with contextlib.suppress(NoServer):
            return self.request(request, IfNoServer.FAIL)
        return None

    def _keeps_closing(self) -> CcmuxError:
        return CcmuxError(f"the server keeps closing the connection; see {self.paths.log}")

    def _take_idle(self) -> Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _request_on(self, connection: Connection, request: Request[Reply]) -> Reply:
        try:
            reply = connection.request(request)
        except BaseException:
            self.drop(connection)
            raise
        if self._idle or self.closed or (connection.welcome and connection.welcome.once):
            self.drop(connection)
        else:
            self._idle.append(connection)
        return reply

    def close(self) -> None:
        """Also ends whatever other threads are waiting for."""
        self.closed = True
        while connection := self._take_idle():
            self.drop(connection)
        for connection in list(self._open):
            connection.interrupt()
