"""Keeps the keeper able to rebuild a session's screen: a checkpoint, and a journal of the output since.

A checkpoint of a long history is costly, and a journal grows without end, so each stands in for the other.
"""

import time
import zlib

import trio

from ccmux.terminal.modes import Modes
from ccmux.terminal.terminal import Terminal
from ccmux_server.keeper.client import KeeperClient

_CHECKPOINT_AT_BYTES = 256 * 1024
_MAX_JOURNAL_BYTES = 1024 * 1024
_MAX_UNSENT_BYTES = 8 << 20
_REVIEW_INTERVAL_S = 0.8
_OUTPUT_PAUSE_S = 0.1
_HISTORY_ROWS_IN_A_FLOOD = 500
_MAX_STEP_S = 0.0003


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
        self._modes = Modes().lasting
        self._journal_incomplete = False
        self._history_cut = False

    def output(self, data: bytes, now: float, modes: Modes) -> None:
        """Output that changes the modes is sent at once: after a crash, a repaint would not bring them back."""
        self._journal_bytes += len(data)
        self._output_at = now
        self._journal_incomplete |= self._journal_bytes > _MAX_JOURNAL_BYTES or self._keeper.unsent >= _MAX_UNSENT_BYTES
        if not self._journal_incomplete:
            self._keeper.send_soon("journal", data, uid=self._uid, kind="output")
            if (lasting := modes.lasting) != self._modes:
                self._modes = lasting
                self._keeper.send_batch()

    def resized(self, cols: int, rows: int) -> None:
        if not self._journal_incomplete:
            self.send("resize", size_entry(cols, rows))

    async def checkpoint_if_due(self, terminal: Terminal, now: float) -> None:
        """Other tasks run meanwhile. The caller must cancel this if one of them changes the terminal."""
        if self.deadline is not None and now >= self.deadline:
            self.deadline = None
            await self._review(terminal, now)
        self.set_deadline(now)

    def set_deadline(self, now: float) -> None:
        if self.deadline is None and (
            self._journal_incomplete or self._history_cut or self._journal_bytes > _CHECKPOINT_AT_BYTES
        ):
            self.deadline, self._bytes_reviewed = now + _REVIEW_INTERVAL_S, self._journal_bytes

    async def _review(self, terminal: Terminal, now: float) -> None:
        """The session waits while its whole history is written out, so that is put off while output pours in."""
        recent_bytes = self._journal_bytes - self._bytes_reviewed if now - self._output_at < _OUTPUT_PAUSE_S else 0
        if self._keeper.unsent >= _MAX_UNSENT_BYTES:
            return
        if recent_bytes > _MAX_JOURNAL_BYTES:  # the history is being replaced about once a second anyway
            await self.checkpoint_in_steps(terminal, _HISTORY_ROWS_IN_A_FLOOD)
        elif self._journal_incomplete or recent_bytes < _CHECKPOINT_AT_BYTES / 4:
            await self.checkpoint_in_steps(terminal)

    async def checkpoint_in_steps(self, terminal: Terminal, history: int | None = None) -> None:
        packer, packed, began = zlib.compressobj(1), [], time.monotonic()
        for piece in terminal.checkpoint_pieces(history=history):
            packed.append(packer.compress(piece))
            if time.monotonic() > began + _MAX_STEP_S:
                await trio.lowlevel.checkpoint()
                began = time.monotonic()
        self._send_checkpoint(terminal, b"".join([*packed, packer.flush()]), history)

    def checkpoint(self, terminal: Terminal) -> None:
        self._send_checkpoint(terminal, zlib.compress(terminal.checkpoint(), 1), None)

    def _send_checkpoint(self, terminal: Terminal, packed: bytes, history: int | None) -> None:
        self.send("checkpoint", size_entry(terminal.cols, terminal.rows) + b"\n" + packed)
        self._journal_bytes, self._journal_incomplete, self._history_cut, self.deadline = (
            0,
            False,
            history is not None,
            None,
        )

    def send(self, kind: str, entry: bytes) -> None:
        self._keeper.send("journal", entry, uid=self._uid, kind=kind)
