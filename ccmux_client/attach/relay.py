"""Waits for keys, servers, signals and other threads, all at once. Every key passes here: keep it fast."""

import contextlib
import math
import os
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from ccmux_client.attach.pane import Pane
from ccmux_client.attach.prefix import PrefixReader
from ccmux_client.attach.terminal import INPUT, UserTerminal

_MAX_UNSENT_BYTES = 64 << 20
_SIGNALS = (signal.SIGWINCH, signal.SIGCONT, signal.SIGHUP, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


@contextlib.contextmanager
def signal_pipe(terminal: UserTerminal) -> Iterator[int]:
    """A descriptor that yields one byte for each signal."""

    def noted(number: int, frame: object) -> None:
        if number == signal.SIGTERM:
            signal.alarm(2)
        elif number == signal.SIGALRM:  # the terminal does not read, so it cannot be tidied
            terminal.restore_line()
            os._exit(128 + signal.SIGTERM)

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    earlier_fd = signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    earlier = {number: signal.signal(number, noted) for number in (*_SIGNALS, signal.SIGALRM)}
    try:
        yield reader
    finally:
        signal.alarm(0)
        for number, handler in earlier.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(earlier_fd)
        os.close(reader)
        os.close(writer)


class Relay:
    """`wait` fills the three queues, and its caller empties them."""

    def __init__(self, terminal: UserTerminal, reader: PrefixReader, signals: int) -> None:
        self.typed: deque[bytes | str] = deque()
        self.signals: deque[signal.Signals] = deque()
        self.posted: deque[Callable[[], None]] = deque()
        self.reads_keys = True
        """False while a server reads them itself."""
        self._terminal = terminal
        self._reader = reader
        self._signal_pipe = signals
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._give_up_at = math.inf

    def close(self) -> None:
        self._waker.close()
        self._woken.close()

    @property
    def is_at_rest(self) -> bool:
        """Whether all that has been read is dealt with, and nothing more is expected."""
        return self._reader.is_at_rest and not (self.typed or self.signals or self._terminal.answers_pending)

    def marks(self) -> tuple[bytes, tuple[bytes, ...]]:
        return self._reader.marks()

    def post(self, work: Callable[[], None]) -> None:
        """Any thread may call this, to have `work` done on the main one."""
        self.posted.append(work)
        with contextlib.suppress(OSError):  # it is awake already, or has closed
            self._waker.send(b".")

    def take_keys(self, data: bytes) -> None:
        if self._terminal.answers_pending:
            data = self._terminal.without_answers(data)
        self.typed.extend(self._reader.feed(data))
        timeout_s = self._reader.timeout_s
        self._give_up_at = math.inf if timeout_s is None else time.monotonic() + timeout_s

    def wait(self, panes: Iterable[Pane], deadline: float) -> list[Pane]:
        """Returns the panes whose connections have something to read."""
        sockets, blocked, unsent = {}, [], 0
        for pane in panes:
            unsent += pane.connection.unsent_bytes
            if current := pane.connection.current:
                sockets[current.socket.fileno()] = pane
                if pane.connection.blocked:
                    blocked.append(current.socket.fileno())
        keys, woken = [INPUT] if self.reads_keys and unsent < _MAX_UNSENT_BYTES else [], self._woken.fileno()
        deadline = 0.0 if self.typed else min(deadline, self._give_up_at)
        timeout = None if deadline == math.inf else max(0.0, deadline - time.monotonic())
        # `select`, because `poll` does not work on a terminal in macOS. This process has only a few descriptors.
        readable, writable, _ = select.select([*keys, *sockets, self._signal_pipe, woken], blocked, [], timeout)
        if INPUT in readable:
            self._read_keys()
        elif time.monotonic() >= self._give_up_at:
            self._give_up_at = math.inf
            self.typed.extend(self._reader.give_up())
        for descriptor in writable:
            sockets[descriptor].connection.flush()
        if self._signal_pipe in readable:
            self.signals.append(signal.Signals(os.read(self._signal_pipe, 1)[0]))
        if woken in readable:
            self._woken.recv(4096)
        return [sockets[descriptor] for descriptor in readable if descriptor in sockets]

    def _read_keys(self) -> None:
        try:
            data = os.read(INPUT, 65536)
        except OSError:
            data = b""
        if data:
            self.take_keys(data)
        else:
            self.signals.append(signal.SIGHUP)
