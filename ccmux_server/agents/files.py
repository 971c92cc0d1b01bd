"""Reads files that an agent writes: they may be missing, huge, half-written, replaced, or not files at all."""

import json
import os
import stat
import time
from datetime import datetime
from typing import TypeVar

import msgspec


class Throttle:
    def __init__(self, seconds: float = 1.0) -> None:
        self._seconds = seconds
        self._next = 0.0

    def due(self) -> bool:
        now = time.monotonic()
        if now < self._next:
            return False
        self._next = now + self._seconds
        return True


T = TypeVar("T")

XDG_FOLDERS = {"XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_STATE_HOME": ".local/state"}
READ_BUDGET_BYTES = 2 << 20
_MAX_LINE_BYTES = 32 << 20


def read_part(path: str, size: int, offset: int = 0) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except (OSError, ValueError):
        return b""
    try:
        return os.pread(fd, size, offset) if stat.S_ISREG(os.fstat(fd).st_mode) else b""
    except OSError:
        return b""
    finally:
        os.close(fd)


def status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (OSError, ValueError):
        return None


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (OSError, ValueError):
        return []


def decode(decoder: msgspec.json.Decoder[T], line: bytes) -> T | None:
    """None if the line is damaged, or has another shape."""
    try:
        return decoder.decode(line)
    except msgspec.ValidationError:
        return None
    except (ValueError, RecursionError):
        pass
    # JavaScript writes half a surrogate pair where it cut a text, which msgspec refuses.
    try:
        fixed = json.dumps(json.loads(line.decode(errors="replace")), ensure_ascii=False)
        return decoder.decode(fixed.encode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def unix_time(timestamp: str) -> float:
    try:
        return datetime.fromisoformat(timestamp).timestamp()
    except (ValueError, OverflowError):
        return 0.0


class Tail:
    """The whole lines that are added to a file."""

    def __init__(self, path: str, offset: int = 0) -> None:
        self.path = path
        self.behind = False
        self._offset = offset
        self.inode: int | None = None
        """None until the file has been found."""
        self._partial_line = bytearray()

    def read(self, budget: int = READ_BUDGET_BYTES) -> tuple[list[bytes], int]:
        """New lines, and how much of the budget is left. A file that was cut or replaced is read from its start."""
        found = status(self.path)
        self.behind = False
        if found is None:
            return [], budget
        if found.st_size < self._offset or self.inode not in (None, found.st_ino):
            self._offset, self._partial_line = 0, bytearray()
        self.inode = found.st_ino
        wanted = min(budget, found.st_size - self._offset)
        data = read_part(self.path, wanted, self._offset) if wanted else b""
        self._offset += len(data)
        self.behind = len(data) == wanted and self._offset < found.st_size
        *lines, rest = data.split(b"\n")
        if lines:
            lines[0], self._partial_line = bytes(self._partial_line) + lines[0], bytearray()
        if len(self._partial_line) < _MAX_LINE_BYTES:
            self._partial_line += rest
        return lines, budget - len(data)
