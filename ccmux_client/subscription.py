"""A stream of events that outlasts its connections."""

import time
from collections.abc import Callable, Generator

from ccmux.errors import NoServer
from ccmux.events import EVENT_TYPES, Event, SessionEvent, Snapshot
from ccmux.wire import framing
from ccmux.wire.message import Done
from ccmux.wire.server import Goodbye, Subscribe
from ccmux_client.link import Link
from ccmux_client.reach import Need

_KNOWN = framing.kinds([*EVENT_TYPES, Done, Goodbye])
_RECONNECT_SECONDS = 10.0


def subscribe(
    link: Link,
    since: int | None = None,
    session: str | None = None,
    *,
    follow: bool = True,
    need: Need = Need.RUNNING,
    connected: Callable[[bool], None] = lambda up: None,
) -> Generator[Event, None, None]:
    """Each event once and in order, until the server says goodbye. If the log itself was lost, a snapshot follows.

    `need` holds for the first connection. `connected` is told each time that the connection comes or goes.
    """
    log_id: str | None = None
    give_up_at = 0.0
    while True:
        try:
            with link.connection(need if follow else Need.STORED) as connection:
                assert connection.welcome
                if log_id is not None and (
                    log_id != connection.welcome.log_id or (since or 0) > connection.welcome.seq
                ):
                    since = None
                log_id, need, give_up_at = connection.welcome.log_id, Need.RUNNING, 0.0
                connection.send(Subscribe(since=since, session=session, follow=follow))
                connected(True)
                while not isinstance(message := connection.receive(_KNOWN), Done | Goodbye):
                    if isinstance(message, Event):
                        since, session = message.seq, session and _uid_in(message, session)
                        yield message
                if isinstance(message, Done) or message.reason == "stop":
                    return
        except NoServer:
            if link.closed:
                return
            give_up_at = give_up_at or time.monotonic() + _RECONNECT_SECONDS
            if log_id is None or time.monotonic() > give_up_at:
                raise
            connected(False)
            time.sleep(0.05 if link.host is None else 0.5)


def _uid_in(event: Event, name: str) -> str:
    """After a reconnection the name may be another session's; the uid cannot be."""
    if isinstance(event, Snapshot) and event.sessions:
        return event.sessions[0].uid
    return event.uid if isinstance(event, SessionEvent) else name
