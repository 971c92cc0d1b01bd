"""Keeps the keeper able to rebuild a session's screen: a checkpoint, and a journal of the output since.

A checkpoint of a long history is costly, and a journal grows without end, so each stands in for the other.
"""

import time
import zlib

from ccmux.terminal.terminal import Terminal
from ccmux_server.keeper_link import KeeperLink

_JOURNAL_BYTES = 256 * 1024
_KEEPER_BACKLOG = 8 << 20
_LONGEST_GAP = 1.0
_SHARE_OF_TIME = 0.04


def size_entry(cols: int, rows: int) -> bytes:
    return f"{cols} {rows}".encode()


def read_size(entry: bytes) -> tuple[int, int]:
    cols, rows = entry.split()
    return int(cols), int(rows)


def read_checkpoint(entry: bytes) -> tuple[tuple[int, int], bytes]:
    size, _, packed = entry.partition(b"\n")
    return read_size(size), zlib.decompress(packed)


class Backup:
    def __init__(self, uid: str, keeper: KeeperLink) -> None:
        self._uid = uid
        self._keeper = keeper
        self._unsent: list[bytes] = []
        self._journal_bytes = 0
        self._next_checkpoint = 0.0

    @property
    def _outgrown(self) -> bool:
        return self._journal_bytes > _JOURNAL_BYTES

    @property
    def deadline(self) -> float | None:
        return self._next_checkpoint if self._outgrown else None

    def output(self, data: bytes) -> None:
        self._journal_bytes += len(data)
        if not self._outgrown:
            self._unsent.append(data)

    def resized(self, cols: int, rows: int) -> None:
        self._send_output()
        if not self._outgrown:
            self.send("resize", size_entry(cols, rows))

    def flush(self, terminal: Terminal, now: float) -> None:
        self._send_output()
        if self._outgrown and now >= self._next_checkpoint:
            if self._keeper.unsent < _KEEPER_BACKLOG:
                self.checkpoint(terminal)
            else:
                self._next_checkpoint = now + _LONGEST_GAP

    def checkpoint(self, terminal: Terminal) -> None:
        began = time.monotonic()
        packed = zlib.compress(terminal.checkpoint(), 1)
        self.send("checkpoint", size_entry(terminal.cols, terminal.rows) + b"\n" + packed)
        self._unsent.clear()
        self._journal_bytes = 0
        now = time.monotonic()
        self._next_checkpoint = now + min(_LONGEST_GAP, (now - began) / _SHARE_OF_TIME)

    def send(self, kind: str, entry: bytes) -> None:
        self._keeper.send("journal", entry, uid=self._uid, kind=kind)

    def _send_output(self) -> None:
        if self._unsent:
            if self._keeper.unsent < _KEEPER_BACKLOG:
                self.send("output", b"".join(self._unsent))
            else:
                self._journal_bytes = _JOURNAL_BYTES + 1  # the journal has a hole, so a checkpoint is due
            self._unsent.clear()
