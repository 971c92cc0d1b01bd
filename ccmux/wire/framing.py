"""Cuts a byte stream into messages, and back: length-prefixed MessagePack, or JSON lines."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import msgspec

from ccmux.base import limits
from ccmux.base.message import Message, tag_of
from ccmux.errors import BadMessage

Kinds = dict[str, type[Message]]

_pack = msgspec.msgpack.Encoder().encode
_dump = msgspec.json.Encoder().encode
_STRING_32 = b"\xdb"
_UNREADABLE = (msgspec.DecodeError, UnicodeError, OverflowError, TypeError, ValueError)


class _Tagged(msgspec.Struct):
    type: str


class Unknown(Message, frozen=True, kw_only=True):
    """Stands for a message whose type the reader does not know."""

    name: str


class LongText:
    """Stands for a string in a reply that is so long that joining or encoding it at once would hold the server up."""

    def __init__(self, parts: Iterable[bytes]) -> None:
        """Each part is whole characters in UTF-8."""
        self.parts = list(parts)


def kinds(types: Iterable[type[Message]]) -> Kinds:
    return {tag_of(kind): kind for kind in types}


def encode(message: Message, *, json: bool = False) -> bytes:
    if json:
        return _dump(message) + b"\n"
    payload = _pack(message)
    return len(payload).to_bytes(4) + payload


def long_field(message: Message) -> str | None:
    """The name of its field that holds a `LongText`, if one does."""
    return next((name for name in message.__struct_fields__ if isinstance(getattr(message, name), LongText)), None)


def encode_in_parts(message: Message, field: str, *, json: bool) -> Iterator[bytes]:
    """The bytes of one message, whose `field` is a `LongText`. Each part is quick to make."""
    write, marker = _dump if json else _pack, os.urandom(16).hex()
    before, _, after = write(msgspec.structs.replace(message, **{field: marker})).partition(write(marker))
    parts: list[bytes] = getattr(message, field).parts
    if json:
        yield before + b'"'
        yield from (_dump(part.decode())[1:-1] for part in parts)
        yield b'"' + after + b"\n"
    else:
        size = sum(map(len, parts))
        before += _STRING_32 + size.to_bytes(4)
        yield from ((len(before) + size + len(after)).to_bytes(4) + before, *parts, after)


@cache
def _decoder(kind: Any, json: bool) -> "msgspec.json.Decoder[Any] | msgspec.msgpack.Decoder[Any]":
    return msgspec.json.Decoder(kind) if json else msgspec.msgpack.Decoder(kind)


def _too_deep(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit):
        nested = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [child for children in nested for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def decode(payload: bytes, known: Kinds, *, json: bool, depth: int | None = None) -> Message:
    try:
        # Each level takes at least a byte, so a key press needs no check.
        if depth and len(payload) > depth and _too_deep(_decoder(Any, json).decode(payload), depth):
            raise RecursionError
        name = _decoder(_Tagged, json).decode(payload).type
        kind = known.get(name)
        message: Message = _decoder(kind, json).decode(payload) if kind else Unknown(name=name)
    except RecursionError:
        raise BadMessage(f"the message is nested more than {limits.REQUEST_DEPTH} levels deep") from None
    except _UNREADABLE as error:
        raise BadMessage(f"not a valid message: {error}") from None
    return message


class Unframer:
    """Collects bytes and hands out whole payloads. With `json=None` the first byte chooses the encoding."""

    def __init__(self, limit: int, json: bool | None = None) -> None:
        self.json = json
        self._limit = limit
        self._buffer = bytearray()
        self._searched = 0

    def __len__(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> None:
        if self.json is None and data:
            self.json = data[:1] == b"{"
        self._buffer += data

    def next(self) -> bytes | None:
        """The next payload, or None until more bytes come. After a `BadMessage` the stream cannot be read on."""
        return self._next_line() if self.json else self._next_frame()

    def _next_frame(self) -> bytes | None:
        if len(self._buffer) < 4:
            return None
        end = 4 + self._checked(int.from_bytes(self._buffer[:4]))
        if len(self._buffer) < end:
            return None
        payload = bytes(self._buffer[4:end])
        del self._buffer[:end]
        return payload

    def _next_line(self) -> bytes | None:
        while (end := self._buffer.find(b"\n", self._searched)) >= 0:
            line = bytes(self._buffer[: self._checked(end)])
            del self._buffer[: end + 1]
            self._searched = 0
            if line.strip():
                return line
        self._searched = self._checked(len(self._buffer))
        return None

    def _checked(self, size: int) -> int:
        if size > self._limit:
            raise BadMessage(f"the message is over the limit of {self._limit // limits.MIB} MiB")
        return size
