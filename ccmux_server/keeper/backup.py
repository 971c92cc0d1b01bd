"""Keeps the keeper able to rebuild a session's screen: a checkpoint, and a journal of the output since.

A checkpoint of a long history is costly, and a journal grows without end, so each stands in for the other.
"""

import zlib

from ccmux.terminal.terminal import Terminal
from ccmux_server.keeper.client import KeeperClient

_TIDY_JOURNAL = 256 * 1024
_LONGEST_JOURNAL = 1024 * 1024
_KEEPER_BACKLOG = 8 << 20
_REVIEW_SECONDS = 0.8
_PAUSE = 0.1
_ROWS_IN_A_FLOOD = 500


def size_entry(cols: int, rows: int) -> bytes:
    return f"{cols} {rows}".encode()


def read_size(entry: bytes) -> tuple[int, int]:
    cols, rows = entry.split()
    return int(cols), int(rows)


def read_checkpoint(entry: bytes) -> tuple[tuple[int, int], bytes]:
    size, _, packed = entry.partition(b"\n")
    return read_size(size), zlib.decompress(packed)


class ScreenBackup:
    def __init__(self, uid: str, keeper: KeeperClient) -> None:
        self.deadline: float | None = None
        self._uid = uid
        self._keeper = keeper
        self._journal_bytes = 0
        self._bytes_reviewed = 0
        self._output_at = 0.0
        self._has_hole = False
        self._short = False

    def output(self, data: bytes, now: float) -> None:
        self._journal_bytes += len(data)
        self._output_at = now
        self._has_hole |= self._journal_bytes > _LONGEST_JOURNAL or self._keeper.unsent >= _KEEPER_BACKLOG
        if not self._has_hole:
            self._keeper.send_soon("journal", data, uid=self._uid, kind="output")

    def resized(self, cols: int, rows: int) -> None:
        if not self._has_hole:
            self.send("resize", size_entry(cols, rows))

    def tend(self, terminal: Terminal, now: float) -> None:
        if self.deadline is not None and now >= self.deadline:
            self.deadline = None
            self._review(terminal, now)
        if self.deadline is None and (self._has_hole or self._short or self._journal_bytes > _TIDY_JOURNAL):
            self.deadline, self._bytes_reviewed = now + _REVIEW_SECONDS, self._journal_bytes

    def _review(self, terminal: Terminal, now: float) -> None:
        """Every session waits while a whole history is written out, so that is put off while output pours in."""
        lately = self._journal_bytes - self._bytes_reviewed if now - self._output_at < _PAUSE else 0
        if self._keeper.unsent >= _KEEPER_BACKLOG:
            return
        if lately > _LONGEST_JOURNAL:  # the history is being replaced about once a second anyway
            self.checkpoint(terminal, history=_ROWS_IN_A_FLOOD)
        elif self._has_hole or lately < _TIDY_JOURNAL / 4:
            self.checkpoint(terminal)

    def checkpoint(self, terminal: Terminal, history: int | None = None) -> None:
        packed = zlib.compress(terminal.checkpoint(history=history), 1)
        self.send("checkpoint", size_entry(terminal.cols, terminal.rows) + b"\n" + packed)
        self._journal_bytes, self._has_hole, self._short, self.deadline = 0, False, history is not None, None

    def send(self, kind: str, entry: bytes) -> None:
        self._keeper.send("journal", entry, uid=self._uid, kind=kind)
