"""Copies keys and output between the user's terminal and one connection. Every key passes here: keep it fast."""

import math
import os
import select
import signal
import time
from collections import deque

from ccmux.base.message import Failure, Message
from ccmux.events import EVENT_TYPES
from ccmux.wire import framing
from ccmux.wire.messages.attach import Attached, Ended, Input, Notice, Output, Title
from ccmux.wire.messages.server import Goodbye
from ccmux_client.attach.prefix import PrefixReader
from ccmux_client.attach.terminal import INPUT, UserTerminal
from ccmux_client.transport.connection import Connection

_KNOWN = framing.kinds([*EVENT_TYPES, Attached, Output, Title, Notice, Ended, Goodbye, Failure])
_MAX_UNSENT_BYTES = 64 << 20

ANY_KEY = "any key"


class Relay:
    """Output goes straight to the terminal. `next` returns for anything else."""

    def __init__(self, terminal: UserTerminal, reader: PrefixReader, signals: int) -> None:
        self.connection: Connection | None = None
        self.showing = False
        """While false, output is from a session that we have left, or would spoil something else on the screen."""
        self.report_next_key = False
        """Makes `next` return `ANY_KEY` before the next input."""
        self._terminal = terminal
        self._reader = reader
        self._signals = signals
        self._typed: deque[bytes | str] = deque()
        self._unsent: deque[bytes] = deque()
        self._unsent_bytes = 0
        self._sent_of_first = 0
        self._refused = False
        self._give_up_at: float | None = None

    def use(self, connection: Connection, opening: Message) -> None:
        """Keys that the last connection did not take are sent on this one, after `opening`."""
        connection.send(opening)
        connection.socket.setblocking(False)
        self.connection, self._sent_of_first, self._refused = connection, 0, False
        self._flush()

    def send(self, message: Message) -> None:
        data = framing.encode(message)
        self._unsent.append(data)
        self._unsent_bytes += len(data)
        self._flush()

    def typed(self, data: bytes) -> None:
        if self._terminal.answers_pending:
            data = self._terminal.without_answers(data)
        if self.report_next_key:
            self.report_next_key = False
            self._typed.append(ANY_KEY)
        self._typed.extend(self._reader.feed(data))
        timeout_s = self._reader.timeout_s
        self._give_up_at = None if timeout_s is None else time.monotonic() + timeout_s

    def finish(self) -> None:
        """Gives keys typed just before a detach their chance to get there."""
        while self.connection and self._unsent and not self._refused:
            if not select.select([], [self.connection.socket], [], 0.5)[1]:
                return
            self._flush()

    def _flush(self) -> None:
        while self._unsent and self.connection and not self._refused:
            try:
                self._sent_of_first += self.connection.socket.send(self._unsent[0][self._sent_of_first :])
            except BlockingIOError:
                return
            except OSError:  # the server is closing, and its last messages are still to be read
                self._refused = True
                return
            if self._sent_of_first == len(self._unsent[0]):
                self._unsent_bytes -= len(self._unsent.popleft())
                self._sent_of_first = 0

    def next(self, deadline: float | None) -> Message | str | signal.Signals | None:
        """A message, a prefix command, a signal, or None at the deadline. Raises `NoServer` if the server is lost."""
        while True:
            while self._typed:
                if isinstance(item := self._typed.popleft(), str):
                    return item
                if item:
                    self.send(Input(data=item))
            if self.connection and (message := self._show_output(self.connection)):
                return message
            timeout = None
            if deadline is not None or self._give_up_at is not None:
                timeout = min(deadline or math.inf, self._give_up_at or math.inf) - time.monotonic()
                if deadline is not None and time.monotonic() >= deadline:
                    return None
            if received := self._wait(timeout and max(0.0, timeout)):
                return received

    def _show_output(self, connection: Connection) -> Message | None:
        terminal, pieces, message = self._terminal, [], None
        while (payload := connection.unframer.next()) is not None:
            message = framing.decode(payload, _KNOWN, json=False)
            if not isinstance(message, Output):
                break
            if self.showing:
                if message.fresh:
                    pieces.append(terminal.outer.neutral())
                terminal.outer.wrote(message.data)
                pieces.append(message.data)
            message = None
        if pieces:
            terminal.write(b"".join(pieces))
        return message

    def _wait(self, timeout: float | None) -> signal.Signals | None:
        # `select`, because `poll` does not work on a terminal in macOS. This process has only a few descriptors.
        sockets = [self.connection.socket.fileno()] if self.connection else []
        keys = [INPUT] if self._unsent_bytes < _MAX_UNSENT_BYTES else []
        blocked = sockets if self._unsent and not self._refused else []
        readable, writable, _ = select.select([*keys, *sockets, self._signals], blocked, [], timeout)
        if INPUT in readable:
            try:
                data = os.read(INPUT, 65536)
            except OSError:
                data = b""
            if not data:
                return signal.SIGHUP
            self.typed(data)
        elif self._give_up_at is not None and time.monotonic() >= self._give_up_at:
            self._give_up_at = None
            self._typed.extend(self._reader.give_up())
        if writable:
            self._flush()
        if self.connection and sockets[0] in readable:
            self.connection.fill()
        return signal.Signals(os.read(self._signals, 1)[0]) if self._signals in readable else None
