"""Decodes SQLite's binary form of JSON, which SQLite itself can read only from version 3.45 on.

Each value has a header and then its text, or its items. The low half of the header's first byte is the value's type.
The high half is its size, or from 12 on says that the size is in the next 1, 2, 4 or 8 bytes.
"""

from collections.abc import Iterator

import msgspec

_CONSTANTS = {0: None, 1: True, 2: False}
_NUMBERS, _PLAIN_TEXTS, _ESCAPED_TEXT, _ARRAY, _OBJECT = (3, 5), (7, 10), 8, 11, 12


def decode(data: bytes) -> object:
    """The value of JSON in the binary form or as text, or None if it is neither."""
    try:
        if data.startswith(b"{"):
            return msgspec.json.decode(data)
        (value,) = _values(memoryview(data))
    except (ValueError, RecursionError):
        return None
    return value


def _values(data: memoryview) -> Iterator[object]:
    while data:
        size, kind = divmod(data[0], 16)
        start = 1 if size < 12 else 1 + (1 << (size - 12))
        end = start + (size if size < 12 else int.from_bytes(data[1:start], "big"))
        if end > len(data):
            raise ValueError("a value is longer than what holds it")
        yield _value(kind, data[start:end])
        data = data[end:]


def _value(kind: int, body: memoryview) -> object:
    if kind in _PLAIN_TEXTS:
        return bytes(body).decode()
    if kind == _ESCAPED_TEXT:
        return msgspec.json.decode(b'"%b"' % bytes(body))
    if kind in _NUMBERS:
        return msgspec.json.decode(body)
    if kind == _ARRAY:
        return list(_values(body))
    if kind == _OBJECT:
        items = list(_values(body))
        return dict(zip(map(str, items[::2]), items[1::2], strict=True))
    return _CONSTANTS.get(kind)
