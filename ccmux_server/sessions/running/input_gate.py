"""Holds back the Enter that submits a prompt, until a snapshot of the files is taken. Later keys wait behind it."""

from collections import deque
from collections.abc import Awaitable, Callable

import trio

from ccmux_server.system.timing import Signal

MAX_HOLD_S = 3.0
_MAX_HELD_BYTES = 1 << 20
_AFTER_ENTER_S = 0.02
"""An agent that read an Enter together with the next keys would take them all for a paste."""


class InputGate:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.should_hold: Callable[[bytes], bool] | None = None
        """Is shown each piece of input. After it has said yes, its owner calls `open`."""
        self.before_prompt: Callable[[str, bool], Awaitable[None]] | None = None
        """`send` awaits this before its Enter, with the text and whether that is a slash command."""
        self.is_closed = False
        self._write = write
        self._held: deque[bytes] = deque()
        self._held_bytes = 0
        self._changed = Signal()

    def type(self, data: bytes) -> None:
        if not self._held and not (self.should_hold and self.should_hold(data)):
            self._write(data)
            return
        self.is_closed |= not self._held
        self._held.append(data)
        self._held_bytes += len(data)
        self._changed.notify()
        if self._held_bytes > _MAX_HELD_BYTES:
            self.flush()

    def open(self) -> None:
        self.is_closed = False
        self._changed.notify()

    def flush(self) -> None:
        self.is_closed, self._held_bytes = False, 0
        while self._held:
            self._write(self._held.popleft())

    async def keep_releasing(self) -> None:
        while True:
            await self._changed.until(lambda: self._held)
            with trio.move_on_after(MAX_HOLD_S):
                await self._changed.until(lambda: not self.is_closed)
            self.is_closed = False
            if len(self._held) > 1:
                self._write(self._held.popleft())
                await trio.sleep(_AFTER_ENTER_S)
            self.flush()
