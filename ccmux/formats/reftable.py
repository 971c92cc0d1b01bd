"""Reads HEAD from git's reftable storage, where the file `HEAD` is only a stand-in.

`tables.list` names the tables, the oldest first. A table starts with blocks of refs in sorted order, and `HEAD` sorts
before `refs/`, so it is in the first block if it is there at all. See git's Documentation/technical/reftable.
"""

import io
import os
from collections.abc import Callable

_HEADER_BYTES = {1: 24, 2: 28}
_DELETED, _OBJECT, _TAG, _SYMBOLIC = range(4)


def read_head(folder: str, read: Callable[[str], bytes]) -> str | None:
    """What the file `HEAD` would hold: `ref: NAME`, or a commit's id. `read` gives the start of a file."""
    for name in reversed(os.fsdecode(read(f"{folder}/tables.list")).split()):
        try:
            if head := _head_in(read(f"{folder}/{name}")):
                return head
        except (IndexError, KeyError, OverflowError):  # git has just replaced the table, or it is damaged
            return None
    return None


def _head_in(table: bytes) -> str | None:
    start = _HEADER_BYTES[table[4]]
    if table[start : start + 1] != b"r":
        return None
    id_bytes = 32 if table[4] == 2 and table[24:28] == b"s256" else 20
    end = int.from_bytes(table[start + 1 : start + 4])
    if end <= len(table):  # the block ends with three bytes for each restart point, and their number
        end -= 2 + 3 * int.from_bytes(table[end - 2 : end])
    records, name = io.BytesIO(table[start + 4 : end]), b""
    while name < b"HEAD" and records.tell() < end - start - 4:
        shared = _number(records)
        length, kind = divmod(_number(records), 8)
        name = name[:shared] + records.read(length)
        _number(records)  # the update's index
        value = records.read(_number(records) if kind == _SYMBOLIC else kind * id_bytes)
        if name == b"HEAD" and kind != _DELETED:
            return f"ref: {os.fsdecode(value)}" if kind == _SYMBOLIC else value[:id_bytes].hex()
    return None


def _number(data: io.BytesIO) -> int:
    byte = data.read(1)[0]
    value = byte & 0x7F
    while byte & 0x80:
        byte = data.read(1)[0]
        value = ((value + 1) << 7) | (byte & 0x7F)
    return value
