"""A stream of events that outlasts its connections."""

import time
from collections.abc import Callable, Generator

from ccmux.base.message import Done
from ccmux.errors import NoServer
from ccmux.events import EVENT_TYPES, Event, SessionEvent, Snapshot
from ccmux.wire import framing
from ccmux.wire.messages.server import Goodbye, Subscribe
from ccmux_client.transport.local import HostUnreachable, IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_KNOWN = framing.kinds([*EVENT_TYPES, Done, Goodbye])
_RECONNECT_SECONDS = 10.0
_LONGEST_BACK_OFF = 10.0


class Subscription:
    """It remembers its place, so `events` can be called again after an error or a goodbye.

    `connected` is told when a connection to another machine is lost, and why, and whenever one is made.
    """

    def __init__(
        self,
        pool: ConnectionPool,
        since: int | None = None,
        session: str | None = None,
        *,
        follow: bool = True,
        connected: Callable[[bool, str], None] = lambda up, reason: None,
    ) -> None:
        self._pool = pool
        self._since = since
        self._session = session
        self._follow = follow
        self._connected = connected
        self._log_id: str | None = None

    def events(self, need: IfNoServer = IfNoServer.FAIL) -> Generator[Event, None, None]:
        """Each event once and in order, until the server stops. If its log was lost, a snapshot comes next."""
        lost_at: float | None = None
        begun = False
        while True:
            try:
                with self._pool.connection(need if self._follow else IfNoServer.USE_STORED) as connection:
                    assert connection.welcome
                    self._mind_log(connection.welcome.log_id, connection.welcome.seq)
                    need, begun, lost_at = IfNoServer.FAIL, True, None
                    connection.send(Subscribe(since=self._since, session=self._session, follow=self._follow))
                    self._connected(True, "")
                    while not isinstance(message := connection.receive(_KNOWN), Done | Goodbye):
                        if isinstance(message, Event):
                            self._note(message)
                            yield message
                    if isinstance(message, Done) or message.reason == "stop":
                        return
            except NoServer as error:
                if self._pool.closed:
                    return
                lost_at = lost_at or time.monotonic()
                lost_for = time.monotonic() - lost_at
                # A machine may be away for any length of time. A server that nothing restarts will not be back.
                if not begun or (lost_for > _RECONNECT_SECONDS and not isinstance(error, HostUnreachable)):
                    raise
                if self._pool.host:
                    self._pool.attended = False
                    self._connected(False, str(error))
                time.sleep(min(_LONGEST_BACK_OFF, 0.05 + lost_for / 4))

    def _mind_log(self, log_id: str, newest: int) -> None:
        if self._log_id is not None and (log_id != self._log_id or (self._since or 0) > newest):
            self._since = None
        self._log_id = log_id

    def _note(self, event: Event) -> None:
        self._since = event.seq
        # After a reconnection the name may be another session's; the uid cannot be.
        if self._session and isinstance(event, Snapshot) and event.sessions:
            self._session = event.sessions[0].uid
        elif self._session and isinstance(event, SessionEvent):
            self._session = event.uid
