"""A pane's connection to its server. Sending never blocks, and keys that it did not take go out on the next one."""

import select
import time
from collections import deque
from collections.abc import Callable, Iterator

from ccmux.base.message import Failure, Message
from ccmux.events import EVENT_TYPES
from ccmux.wire import framing
from ccmux.wire.attach import (
    Attach,
    Attached,
    Ended,
    Input,
    Notice,
    Output,
    PaneScreen,
    TerminalChanged,
    TerminalReturned,
    TerminalTaken,
    Title,
)
from ccmux.wire.server import Goodbye
from ccmux_client.transport.connection import Connection
from ccmux_client.transport.pool import ConnectionPool

_OF_A_LOAN = TerminalTaken, TerminalChanged, TerminalReturned
_KNOWN = framing.kinds(
    [*EVENT_TYPES, Attached, Output, PaneScreen, Title, Notice, Ended, Goodbye, Failure, *_OF_A_LOAN]
)
_LAST_KEYS_TIMEOUT_S = 0.5


class PaneConnection:
    def __init__(self) -> None:
        self.current: Connection | None = None
        self.unsent_bytes = 0
        self.read_ahead: deque[Message] = deque()
        """What came before the message that someone has waited for."""
        self.before_closing: Callable[[], None] | None = None
        self._pool: ConnectionPool | None = None
        self._unsent: deque[tuple[Message, bytes]] = deque()
        self._sent_of_first = 0
        self._refused = False

    @property
    def blocked(self) -> bool:
        """Whether to call `flush` once the socket has room."""
        return bool(self._unsent) and not self._refused

    def use(self, pool: ConnectionPool, connection: Connection) -> None:
        """`open_with` must follow, before anything else is sent."""
        connection.socket.setblocking(False)
        self._pool, self.current, self._refused = pool, connection, False

    def open_with(self, request: Attach) -> None:
        data = framing.encode(request)
        self._unsent.appendleft((request, data))
        self.unsent_bytes += len(data)
        self.flush()

    def send(self, message: Message) -> None:
        data = framing.encode(message)
        self._unsent.append((message, data))
        self.unsent_bytes += len(data)
        self.flush()

    def flush(self) -> None:
        while self._unsent and self.current and not self._refused:
            data = self._unsent[0][1]
            try:
                self._sent_of_first += self.current.socket.send(data[self._sent_of_first :])
            except BlockingIOError:
                return
            except OSError:  # the server is closing, and its last messages are still to be read
                self._refused = True
                return
            if self._sent_of_first == len(data):
                self._unsent.popleft()
                self.unsent_bytes -= len(data)
                self._sent_of_first = 0

    def finish(self) -> None:
        """Gives keys typed just before a detach their chance to get there."""
        while self.current and self.blocked and select.select([], [self.current.socket], [], _LAST_KEYS_TIMEOUT_S)[1]:
            self.flush()

    def received(self) -> Iterator[Message]:
        """The messages that have been read so far."""
        while message := self.read_ahead.popleft() if self.read_ahead else self._next_message():
            yield message

    def wait_for_message(self, deadline: float) -> Message | None:
        """The next one after those that were read ahead, or None at the deadline. Raises `NoServer`."""
        while (message := self._next_message()) is None and self.current:
            socket, left = self.current.socket, max(0.0, deadline - time.monotonic())
            readable, writable, _ = select.select([socket], [socket] * self.blocked, [], left)
            if not (readable or writable):
                break
            self.flush()
            if readable:
                self.current.fill()
        return message

    def _next_message(self) -> Message | None:
        payload = self.current.unframer.next() if self.current else None
        return None if payload is None else framing.decode(payload, _KNOWN, json=False)

    def drop_keys(self) -> None:
        """For use while there is no connection."""
        self._unsent.clear()
        self.unsent_bytes = 0

    def close(self) -> None:
        """Keeps the keys that were typed for the last session asked for."""
        if self.before_closing:
            self.before_closing()
        self.read_ahead.clear()
        if self._pool and self.current:
            self._pool.drop(self.current)
        unsent = list(self._unsent)
        self.current, self._sent_of_first = None, 0
        self.drop_keys()
        for message, _ in unsent:
            if isinstance(message, Attach):
                self.drop_keys()
            elif isinstance(message, Input):
                self.send(message)
