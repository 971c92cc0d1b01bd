"""Reads a program's output, and keeps the event loop for only a moment at a time.

Some output costs a thousand times as much as other output of the same length. So each piece is timed, and the size of
the next follows from that. A long mode 2026 frame is scanned in such pieces too, and nothing more is read meanwhile.
"""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import reduce

import trio

from ccmux.terminal.terminal import FeedResult, Terminal
from ccmux_server.system.pty import Pty
from ccmux_server.system.timing import Signal

_MAX_READING_S = 0.0015
"""How long one session may read before the others get the loop."""
_MAX_PIECE_S = 0.004
_MIN_PIECE_BYTES, _MAX_PIECE_BYTES = 32, 4096
# The kernel hands out at most 4 kB a read. After a shorter one than this, another would only find nothing.
_FULL_READ_BYTES = 1024
# A PTY holds some 64 kB. More after the program's end comes from a process that it left behind.
_MAX_LAST_OUTPUT_BYTES = 256 * 1024


class OutputReader:
    def __init__(
        self,
        pty: Pty,
        terminal: Terminal,
        parse: Callable[[bytes, float], FeedResult],
        deliver: Callable[[FeedResult, bytes, float], None],
    ) -> None:
        """`parse` feeds the terminal. `deliver` gets the result of several pieces, their bytes, and the time."""
        self._pty = pty
        self._terminal = terminal
        self._parse = parse
        self._deliver = deliver
        self._piece_bytes = _MAX_PIECE_BYTES
        self._paused = False
        self._resumed = Signal()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Keeps the screen as it is. Call `catch_up` just before."""
        self._paused = True
        try:
            yield
        finally:
            self._paused = False
            self._resumed.notify()

    async def keep_reading(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._pty.master)
            await self._resumed.until(lambda: not self._paused)
            if self._read_briefly() is None:
                # No process has the terminal open. Most likely the program is ending, but it may open it again.
                await trio.sleep(0.25)
            await self.catch_up()

    async def catch_up(self) -> None:
        """Returns when the screen shows no half of a frame."""
        while self._terminal.behind:
            self._read_briefly()
            if self._terminal.behind:
                await trio.lowlevel.checkpoint()

    async def read_the_rest(self) -> None:
        left = _MAX_LAST_OUTPUT_BYTES
        await self.catch_up()
        while left > 0 and (count := self._read_briefly()):
            left -= count
            await self.catch_up()
            await trio.lowlevel.checkpoint()

    def _read_briefly(self) -> int | None:
        """Returns how many bytes it read, or None if the PTY has hung up. Each read is parsed by itself, so that the
        kernel fetches the next meanwhile.
        """
        terminal, began = self._terminal, time.monotonic()
        pieces: list[bytes] = []
        results: list[FeedResult] = []
        while True:
            terminal.max_slice_bytes = self._piece_bytes
            size = terminal.slice_bytes
            data = b"" if terminal.behind else self._pty.read(size)
            if data is None or not (data or terminal.behind):
                break
            pieces.append(data)
            before = time.monotonic()
            results.append(self._parse(data, began))
            now = time.monotonic()
            self._suit_piece_size(len(data) or size, now - before)
            if now > began + _MAX_READING_S or (len(data) < _FULL_READ_BYTES and not terminal.behind):
                break
        if results:
            self._deliver(reduce(FeedResult.then, results), b"".join(pieces), began)
        return None if data is None and not pieces else sum(map(len, pieces))

    def _suit_piece_size(self, size: int, took_s: float) -> None:
        if took_s > _MAX_PIECE_S:
            self._piece_bytes = max(int(size * _MAX_READING_S / took_s), _MIN_PIECE_BYTES)
        elif took_s < _MAX_READING_S / 2:
            self._piece_bytes = min(2 * self._piece_bytes, _MAX_PIECE_BYTES)
