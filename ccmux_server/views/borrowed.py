"""A user's terminal that its local client has lent, so that a key and its echo need not pass through that client.

The server reads the terminal from `lend_terminal` on. It writes there only from `output_written` on, which says that
the client has written all earlier output. It gives the terminal back as soon as the client is needed, along with the
keys that it has read and not used. So only one of the two reads or writes at any time, and everything keeps its order.
"""

import contextlib
import os
import select
import termios
import tty
from collections import deque
from collections.abc import Callable
from typing import Protocol

import trio

from ccmux.base.message import Message
from ccmux.base.text import from_wire
from ccmux.terminal.outer import CANCEL, UNFINISHED_KEY, OuterState, OuterTerminal, suited
from ccmux.wire.attach import LendTerminal, Output, TerminalChanged, TerminalReturned, TerminalTaken
from ccmux_server.system.timing import Signal
from ccmux_server.views.viewer import Outbox

_READ_BYTES = 1 << 16
_LINE_EDITING = termios.ICANON | termios.ISIG | termios.ECHO


class Lender(Outbox, Protocol):
    def fileno(self) -> int: ...


class BorrowedTerminal:
    """The `Outbox` of an attached viewer. While nothing is lent, all of it goes to the client."""

    def __init__(self, client: Lender) -> None:
        self._client = client
        self._loan: LendTerminal | None = None
        self._fd = -1
        self._outer: OuterTerminal | None = None
        """None until the server may write."""
        self._waiting: deque[tuple[bytes, bool]] = deque()
        self._waiting_bytes = 0
        self._unwritten = memoryview(b"")
        """The rest of what has begun to go out."""
        self._changed = Signal()
        self._from_client = select.poll()
        self._from_client.register(client.fileno(), select.POLLIN)

    # Changing hands

    def take(self, loan: LendTerminal) -> None:
        """The path may stand for another terminal here, as when the client runs in a container."""
        self.give_back()
        with contextlib.suppress(OSError, ValueError):
            found = os.stat(path := from_wire(loan.path))
            if (found.st_dev, found.st_rdev) == loan.device and found.st_rdev:
                self._fd, self._loan = os.open(path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK), loan
        self._client.push(TerminalTaken() if self._loan else TerminalReturned(refused=True))
        self._changed.notify()

    def begin_writing(self, state: OuterState) -> None:
        if self._loan and self._outer is None:
            self._outer = OuterTerminal(state)
            self._changed.notify()

    def give_back(self, unread: bytes = b"") -> None:
        if self._loan is None:
            return
        self._client.push(TerminalReturned(unread=unread, unwritten=bytes(self._unwritten)))
        for data, droppable in self._waiting:
            self._client.push(Output(data=data), droppable=droppable)
        self._close()

    def restore(self) -> None:
        """For a client that has died. Its shell may have set the line by now, and that is then left alone."""
        if (loan := self._loan) is None:
            return
        with contextlib.suppress(OSError, termios.error):
            if self._is_raw():
                settings: list[int | list[int]] = [*loan.line_modes, list(loan.line_keys)]
                termios.tcsetattr(self._fd, termios.TCSANOW, settings)
            os.write(self._fd, CANCEL + self._suited((self._outer or OuterTerminal(loan.state)).leave()))
        self._close()

    def _close(self) -> None:
        trio.lowlevel.notify_closing(self._fd)
        os.close(self._fd)
        self._fd, self._loan, self._outer, self._unwritten, self._waiting_bytes = -1, None, None, memoryview(b""), 0
        self._waiting.clear()
        self._changed.notify()

    def _is_raw(self) -> bool:
        try:
            return not termios.tcgetattr(self._fd)[tty.LFLAG] & _LINE_EDITING
        except termios.error:
            return False

    def _may_use(self) -> bool:
        """Not before a waiting message is read, which may recall it. Nor once a shell has set the line for itself."""
        if self._from_client.poll(0):
            return False
        if not self._is_raw():
            self.give_back()
        return self._loan is not None

    # Keys

    async def keep_reading(self, type_keys: Callable[[bytes], bool]) -> None:
        """`type_keys` returns False if the program has no room for them, and the client then holds them."""
        while True:
            await self._changed.until(lambda: self._loan)
            with contextlib.suppress(trio.ClosedResourceError, BlockingIOError):
                await trio.lowlevel.wait_readable(self._fd)
                if (loan := self._loan) and self._may_use():
                    data = self._read()
                    if not data or _needs_client(loan, data) or not type_keys(data):
                        self.give_back(data)

    def _read(self) -> bytes:
        try:
            return os.read(self._fd, _READ_BYTES)
        except BlockingIOError:
            raise
        except OSError:  # it has hung up
            return b""

    # Output

    @property
    def backlog(self) -> int:
        return self._client.backlog + self._waiting_bytes + len(self._unwritten)

    def push(self, message: Message, *, droppable: bool = False) -> None:
        if self._loan and isinstance(message, Output):
            if message.fresh:  # the client knows what to turn off first
                self.give_back()
            else:
                was_idle = not (self._waiting or self._unwritten)
                self._waiting.append((message.data, droppable))
                self._waiting_bytes += len(message.data)
                if was_idle:
                    self._write()
                if self._waiting or self._unwritten:
                    self._changed.notify()
                return
        self._client.push(message, droppable=droppable)

    def drop_backlog(self) -> int:
        self._waiting = deque(entry for entry in self._waiting if not entry[1])
        before, self._waiting_bytes = self._waiting_bytes, sum(len(data) for data, _ in self._waiting)
        self._changed.notify()
        return before - self._waiting_bytes + self._client.drop_backlog()

    async def drained(self) -> None:
        while self.backlog:
            await self._changed.until(lambda: not (self._waiting or self._unwritten))
            await self._client.drained()

    async def keep_writing(self) -> None:
        while True:
            await self._changed.until(lambda: self._outer and (self._waiting or self._unwritten))
            with contextlib.suppress(trio.ClosedResourceError):
                await trio.lowlevel.wait_writable(self._fd)
                self._write()
                self._changed.notify()

    def _write(self) -> None:
        if (outer := self._outer) is None or not self._may_use():
            return
        while self._unwritten or self._waiting:
            if not self._unwritten:
                data, _ = self._waiting.popleft()
                self._waiting_bytes -= len(data)
                if outer.wrote(data):  # told first, so that the client can undo it if this server dies
                    self._client.push(TerminalChanged(state=outer.state))
                self._unwritten = memoryview(self._suited(data))
            try:
                self._unwritten = self._unwritten[os.write(self._fd, self._unwritten) :]
            except BlockingIOError:
                return
            except OSError:
                self.give_back()
                return
            if self._unwritten:
                return

    def _suited(self, data: bytes) -> bytes:
        assert self._loan
        return suited(data, kitty_keyboard=self._loan.kitty_keyboard, inside_tmux=self._loan.inside_tmux)


def _needs_client(loan: LendTerminal, data: bytes) -> bool:
    if loan.prefix in data:
        return True
    return 0x1B in data and (
        any(mark in data for mark in loan.marks) or bool(len(data) > 1 and UNFINISHED_KEY.search(data))
    )
