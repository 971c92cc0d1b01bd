"""Reads a few values from an agent's file. It reads only the file's two ends, unless a value is not there."""

import contextlib
import os
import stat
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import msgspec

from ccmux.base import limits
from ccmux.rules.launch import StoredValue
from ccmux.rules.pattern import Pattern
from ccmux_server.agents.files import decode
from ccmux_server.agents.json_values import field, parts_in, text_in

_END_BYTES = 1 << 16
"""Claude Code itself looks this far back for a conversation's name, and so keeps the name there."""
_JSON = msgspec.json.Decoder[Any]()


class Unreadable(Exception):
    """Its message completes the sentence "cannot read the file: ..."."""


def status_of_file(path: str) -> os.stat_result:
    """Raises `Unreadable` unless there is a regular file, for even to open a FIFO or a device may have an effect."""
    try:
        found = os.stat(path)
    except OSError as error:
        is_dangling = isinstance(error, FileNotFoundError) and os.path.islink(path)
        raise Unreadable("it is a link to nothing" if is_dangling else (error.strerror or "").lower()) from None
    if not stat.S_ISREG(found.st_mode):
        raise Unreadable("it is not a regular file")
    return found


def read_ahead(path: str) -> None:
    """Asks the system for the file's two ends, so that the disk fetches those of many files at the same time."""
    if hasattr(os, "posix_fadvise"):
        with contextlib.suppress(OSError, Unreadable), StoredFile(path) as file:
            for offset in (0, max(0, file.size - _END_BYTES)):
                os.posix_fadvise(file.fd, offset, _END_BYTES, os.POSIX_FADV_WILLNEED)


class StoredFile:
    """A `.json` or `.yaml` file is one document. Any other has a JSON object on each line, or is plain text."""

    def __init__(self, path: str) -> None:
        found = status_of_file(path)
        self.path, self.size, self.changed = path, found.st_size, found.st_mtime
        self.is_document = path.endswith((".json", ".yaml"))
        self.fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_CLOEXEC)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self.fd)

    @cached_property
    def start(self) -> bytes:
        return os.pread(self.fd, _END_BYTES, 0)

    @cached_property
    def end(self) -> bytes:
        return self.start if self.size <= _END_BYTES else os.pread(self.fd, _END_BYTES, self.size - _END_BYTES)

    @property
    def is_cut_short(self) -> bool:
        """Whether a file of JSON ends in the middle of a value."""
        if not self.start.startswith((b"{", b"[")) or self.end.endswith(b"}\n"):
            return False
        _, has_lines, last = (end := self.end.rstrip()).rpartition(b"\n")
        is_whole_line = not self.is_document and (has_lines or self.size <= _END_BYTES) and last.startswith(b"{")
        return decode(_JSON, last) is None if is_whole_line else not end.endswith((b"}", b"]"))

    def blocks(self) -> Iterator[bytes]:
        """The file from its start and up to the limit, in blocks of whole lines."""
        data, offset = self.start, len(self.start)
        while offset < min(self.size, limits.CONVERSATION_START_BYTES):
            lines, _, data = data.rpartition(b"\n")
            yield lines
            if not (more := os.pread(self.fd, min(offset, 1 << 20), offset)):
                break
            data, offset = data + more, offset + len(more)
        yield data

    def objects(self, word: bytes = b"") -> Iterator[Any]:
        """The document or its list's items, or else each line that has the word."""
        if self.is_document:
            yield from self._document if isinstance(self._document, list) else [self._document]
        else:
            yield from (decode(_JSON, line) for line in self.lines(word))

    def lines(self, word: bytes = b"") -> Iterator[bytes]:
        """From the start, those that have the word."""
        for block in self.blocks():
            yield from _lines_with(word, block)

    def first(self, wanted: StoredValue) -> object:
        """The first such value, even if it is false or empty. None if there is none."""
        if wanted.field is None:
            return self._in_text(wanted)
        values = (value_in(each, wanted) for each in self.objects(_key_of(wanted)))
        return next((value for value in values if value is not None), None)

    def first_at_start(self, wanted: StoredValue) -> object:
        """Like `first`, for a value that most files lack: only the start of the file is searched."""
        if wanted.field is None or self.is_document:
            return self.first(wanted)
        lines = _lines_with(_key_of(wanted), next(filter(None, self.blocks()), b""))
        values = (value_in(decode(_JSON, line), wanted) for line in lines)
        return next((value for value in values if value is not None), None)

    def last(self, wanted: StoredValue) -> object:
        """The last such value in the file's end or, failing that, in its start."""
        if wanted.field is None or self.is_document:
            return self.first(wanted)
        key = _key_of(wanted)
        for data in (self.end, self.start) if self.size > _END_BYTES else (self.start,):
            until = len(data)
            while (at := data.rfind(key, 0, until)) >= 0:
                until, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at)
                if (value := value_in(decode(_JSON, data[until : end if end >= 0 else None]), wanted)) is not None:
                    return value
        return None

    def _in_text(self, wanted: StoredValue) -> str | None:
        if wanted.regex is None:
            return os.fsdecode(self.start).strip()
        blocks = (block.decode(errors="replace") for block in self.blocks())
        return next(filter(None, (_matched(wanted.regex, block) for block in blocks)), None)

    @cached_property
    def _document(self) -> object:
        if self.size > limits.CONVERSATION_START_BYTES:
            raise Unreadable(f"it is one document of over {limits.CONVERSATION_START_BYTES // limits.MIB} MiB")
        data = self.start if self.size <= _END_BYTES else os.pread(self.fd, self.size, 0)
        document = decode(_JSON, data) if self.path.endswith(".json") else _yaml(data)
        if document is None:
            raise Unreadable("it is damaged")
        return document


def _lines_with(word: bytes, block: bytes) -> Iterator[bytes]:
    at = 0
    while (at := block.find(word, at)) >= 0:
        end = end if (end := block.find(b"\n", at)) >= 0 else len(block)
        if line := block[block.rfind(b"\n", 0, at) + 1 : end]:
            yield line
        at = end + 1


def value_in(holder: object, wanted: StoredValue) -> object:
    """A `*` in the field stands for the first item of a list that has the rest. `where` then applies to that item."""
    before, star, path = (wanted.field or "").rpartition(".*.")
    for item in parts_in(holder, before) if star else (holder,):
        if all(field(item, key) == value for key, value in wanted.where.items()):
            value = field(item, path)
            value = text_in(value) or None if isinstance(value, list) else value
            if wanted.regex and isinstance(value, str):
                value = _matched(wanted.regex, value[:_END_BYTES])
            if value is not None:
                return value
    return None


def _matched(pattern: Pattern, text: str) -> str | None:
    found = pattern.search(text)
    return (found.groupdict().get("text") or found[0]) if found else None


def _key_of(wanted: StoredValue) -> bytes:
    return f'"{(wanted.field or "").rpartition(".")[2]}"'.encode()


def _yaml(data: bytes) -> object:
    from ccmux.config.values import BadValue
    from ccmux.config.yaml_tree import parse_yaml

    try:
        return parse_yaml(data[:_END_BYTES].decode(errors="replace"))
    except BadValue:
        return None
