"""The event log on disk: files of JSON lines, each named after its first `seq` and opened by a header line."""

import bisect
import contextlib
import errno
import os
import re
from collections.abc import Callable, Mapping

import msgspec

from ccmux.base.files import open_private
from ccmux.base.limits import MIB
from ccmux.base.paths import make_private_folder
from ccmux.errors import BadMessage
from ccmux.events import EVENT_TYPES, Event, SessionEvent
from ccmux.formats.stored import FORMAT, Versioned, newer_format
from ccmux.wire import framing

_NAME = re.compile(r"(\d{12})\.jsonl")
_EVENTS = framing.kinds(EVENT_TYPES)


class _SegmentHeader(Versioned, kw_only=True):
    log_id: str = ""


class _EventKey(msgspec.Struct):
    seq: int
    uid: str = ""


_KEY_DECODER = msgspec.json.Decoder(_EventKey)


class Segments:
    def __init__(self, folder: str, *, size: int = MIB, count: int = 32) -> None:
        self.folder = folder
        self._size = size
        self._count = count
        self._fd: int | None = None
        self._written = 0
        self._newer_format: str | None = None

    def open(self) -> tuple[str | None, list[Event]]:
        """The log's id and the events of its newest file, which appending then continues."""
        for first in reversed(self._first_seqs()):
            header, events, whole = self._read(first)
            if header and header.format > FORMAT:
                self._newer_format = newer_format(self._path(first), header.format)
                break
            if header and events:
                if first == self._first_seqs()[-1]:
                    with contextlib.suppress(OSError):
                        self._fd = open_private(self._path(first), os.O_WRONLY | os.O_APPEND)
                        os.ftruncate(self._fd, whole)
                        self._written = whole
                return header.log_id, events
        return None, []

    def first_unused(self) -> int:
        """Where numbering can go on when no event is readable."""
        return 1 if self._newer_format else max(self._first_seqs(), default=0) + 1

    def append(self, log_id: str, event: Event) -> None:
        if self._newer_format:
            raise OSError(errno.EEXIST, self._newer_format)
        line = framing.encode(event, json=True)
        if self._fd is not None and (self._written + len(line) > self._size or not os.fstat(self._fd).st_nlink):
            self._close()
        fresh = self._fd is None
        if self._fd is None:
            make_private_folder(self.folder)
            self._fd = open_private(self._path(event.seq), os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_TRUNC)
            self._written = 0
            line = msgspec.json.encode(_SegmentHeader(format=FORMAT, log_id=log_id)) + b"\n" + line
        try:
            if os.write(self._fd, line) < len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            self._undo_append(self._fd, event.seq if fresh else None)
            raise
        self._written += len(line)
        if fresh:
            for first in self._first_seqs()[: -self._count]:
                with contextlib.suppress(OSError):
                    os.unlink(self._path(first))

    def _undo_append(self, fd: int, fresh_first: int | None) -> None:
        try:
            if fresh_first is None:
                os.ftruncate(fd, self._written)
                return
            os.unlink(self._path(fresh_first))
        except OSError:
            pass  # no more is added to this file, so what is torn is its last record
        self._close()

    def after(self, seq: int) -> list[Event]:
        """The events after `seq` in the first file that has any."""
        for first in self._firsts_after(seq):
            if events := [event for event in self._read(first)[1] if event.seq > seq]:
                return events
        return []

    def of_sessions(self, since: Mapping[str, int]) -> list[SessionEvent]:
        """Each session's events after the `seq` that is given for its uid. Only those lines are decoded whole."""

        def is_wanted(line: bytes) -> bool:
            try:
                key = _KEY_DECODER.decode(line)
            except (msgspec.DecodeError, UnicodeError):
                return False
            return key.seq > since.get(key.uid, key.seq)

        firsts = self._firsts_after(min(since.values())) if since else []
        events = (event for first in firsts for event in self._read(first, is_wanted)[1])
        return [event for event in events if isinstance(event, SessionEvent)]

    def _firsts_after(self, seq: int) -> list[int]:
        firsts = [] if self._newer_format else self._first_seqs()
        return firsts[max(0, bisect.bisect_right(firsts, seq + 1) - 1) :]

    def _read(
        self, first: int, is_wanted: Callable[[bytes], bool] = bool
    ) -> tuple[_SegmentHeader | None, list[Event], int]:
        """A file's header, its events, and the size of its whole lines."""
        try:
            with open(self._path(first), "rb") as file:
                data = file.read()
            whole = data.rfind(b"\n") + 1
            head, *lines = data[:whole].split(b"\n")
            header = msgspec.json.decode(head, type=_SegmentHeader)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return None, [], 0
        events = []
        for line in filter(is_wanted, lines[:-1]) if header.format <= FORMAT else ():
            with contextlib.suppress(BadMessage):
                if isinstance(event := framing.decode(line, _EVENTS, json=True), Event):
                    events.append(event)
        return header, events, whole

    def _first_seqs(self) -> list[int]:
        try:
            return sorted(int(found[1]) for name in os.listdir(self.folder) if (found := _NAME.fullmatch(name)))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return []

    def _path(self, first: int) -> str:
        return f"{self.folder}/{first:012}.jsonl"

    def _close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
            self._fd = None
