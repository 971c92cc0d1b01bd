"""The master end of a PTY."""

import contextlib
import os
import termios

import trio

from ccmux.base import limits
from ccmux_server.system.timing import Signal


class Pty:
    def __init__(self, master: int) -> None:
        self.master = master
        self.unwritten = bytearray()
        """Input that the program has not made room for."""
        self._changed = Signal()

    def read(self, most: int) -> bytes | None:
        """Up to 4 kB of what is there now, or None once no process holds the other end."""
        try:
            return os.read(self.master, most) or None
        except BlockingIOError:
            return b""
        except OSError:
            return None

    @property
    def full(self) -> bool:
        return len(self.unwritten) >= limits.INPUT_BACKLOG_BYTES

    def write(self, data: bytes) -> None:
        """Never blocks. The caller must check `full`."""
        if not self.unwritten:
            data = data[self._write_some(data) :]
        if data:
            self.unwritten += data
            self._changed.notify()

    def _write_some(self, data: bytes | bytearray) -> int:
        try:
            return os.write(self.master, data)
        except BlockingIOError:
            return 0
        except OSError:  # nobody is left to read it
            return len(data)

    async def keep_writing(self) -> None:
        while True:
            await self._changed.until(lambda: self.unwritten)
            await trio.lowlevel.wait_writable(self.master)
            written = self._write_some(self.unwritten[:65536])
            del self.unwritten[:written]
            self._changed.notify()
            if not written:  # a PTY that has been hung up is always "writable"
                await trio.sleep(0.01)

    async def wait_for_room(self) -> None:
        await self._changed.until(lambda: not self.full)

    def resize(self, cols: int, rows: int) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetwinsize(self.master, (rows, cols))

    def size(self) -> tuple[int, int] | None:
        try:
            rows, cols = termios.tcgetwinsize(self.master)
        except termios.error:
            return None
        return (cols, rows) if 0 < cols <= limits.SCREEN_SIDE and 0 < rows <= limits.SCREEN_SIDE else None

    def takes_secret(self) -> bool:
        """Whether the program reads a line with echo off, as for a password."""
        try:
            local_modes = termios.tcgetattr(self.master)[3]
        except termios.error:
            return False
        return bool(local_modes & termios.ICANON and not local_modes & termios.ECHO)

    def close(self) -> None:
        os.close(self.master)
        self.master = -1
        self.unwritten.clear()
        self._changed.notify()
