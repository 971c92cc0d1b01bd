"""Finds the prefix key, and the key after it, in what the user's terminal sends."""

import re
from typing import NamedTuple

from ccmux.errors import CcmuxError

_SHIFT, _ALT, _CONTROL = 1, 2, 4
_LOCKS = 64 | 128
_RELEASE = 3
_MODIFIER_KEYS = (*range(57358, 57361), *range(57441, 57455))

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
_KEY = re.compile(rb"\x1b\[M...|\x1b\[[0-?]*[ -/]*[@-~]|\x1bO.|\x1b?(?:[\xc0-\xff][\x80-\xbf]*|[^\x1b])|\x1b", re.S)
_UNFINISHED = re.compile(rb"\x1b(?:\[[0-?]{0,40})?\Z")
_KITTY = re.compile(rb"\x1b\[(\d{1,7})(?::(\d{0,7}))?(?::(\d{0,7}))?(?:;(\d{0,3})(?::(\d))?)?(?:;[\d:]*)?u")
_XTERM = re.compile(rb"\x1b\[27;(\d{1,3});(\d{1,7})~")
_NOT_A_KEY = re.compile(rb"\x1b\[(?:[IO]|<[\d;]+[Mm]|M...|[\d;]*:3[~A-Z])", re.S)


class KeyPress(NamedTuple):
    code: int
    modifiers: int = 0

    @property
    def legacy(self) -> bytes:
        """What a terminal with no keyboard protocol sends."""
        plain = bytes([self.code & 0x1F]) if self.modifiers & _CONTROL else chr(self.code).encode()
        return b"\x1b" + plain if self.modifiers & _ALT else plain


def parse_prefix(name: str) -> KeyPress:
    found = re.fullmatch(r"(?:(c-|ctrl[-+]|control[-+]|\^)|(m-|alt[-+]|meta[-+]))?(space|[!-~])", name.strip().lower())
    code = found and (32 if found[3] == "space" else ord(found[3]))
    # Ctrl-[ is Escape, and most other characters have no control code.
    if not found or not code or (found[1] and chr(code) not in "abcdefghijklmnopqrstuvwxyz \\]^_@"):
        raise CcmuxError(f"the prefix {name!r} in the config is not a key that can be used; write one such as C-a")
    return KeyPress(code, _CONTROL if found[1] else _ALT if found[2] else 0)


class PrefixReader:
    """Turns input into `bytes` for the program and `str` commands, in order."""

    def __init__(self, prefix: KeyPress) -> None:
        self._held = b""
        self._prefix = prefix
        self._legacy = prefix.legacy
        self._armed = False
        self._paste_tail: bytes | None = None
        self._swallowed: set[int] = set()

    def feed(self, data: bytes) -> list[bytes | str]:
        data, self._held = self._held + data, b""
        if not self._armed and self._paste_tail is None and 0x1B not in data and self._legacy not in data:
            return [data]
        # The Escape key comes alone, and must not be delayed.
        if len(data) > 1 and self._paste_tail is None and (unfinished := _UNFINISHED.search(data)):
            data, self._held = data[: unfinished.start()], unfinished[0]
        return self._read(data)

    @property
    def timeout_s(self) -> float | None:
        """The seconds of silence after which to call `give_up`, if a sequence or a paste is unfinished."""
        return 0.05 if self._held else None if self._paste_tail is None else 2.0

    def give_up(self) -> list[bytes | str]:
        data, self._held, self._paste_tail = self._held, b"", None
        return self._read(data)

    def _read(self, data: bytes) -> list[bytes | str]:
        found: list[bytes | str] = []
        position = 0
        while position < len(data):
            if self._paste_tail is not None:
                item: bytes | str = self._pasted(data[position:], self._paste_tail)
                position += len(item)
            else:
                sequence = _KEY.match(data, position)
                assert sequence
                item, position = self._key(sequence[0]), sequence.end()
            if isinstance(item, bytes) and found and isinstance(found[-1], bytes):
                found[-1] += item
            elif item:
                found.append(item)
        return found

    def _pasted(self, data: bytes, tail: bytes) -> bytes:
        end = (tail + data).find(_PASTE_END)
        self._paste_tail = None if end >= 0 else (tail + data)[1 - len(_PASTE_END) :]
        return data if end < 0 else data[: end + len(_PASTE_END) - len(tail)]

    def _key(self, sequence: bytes) -> bytes | str:
        if sequence == _PASTE_START:
            self._armed, self._paste_tail = False, b""
            return sequence
        key, text, released = _decode(sequence)
        if released:
            # The program never saw the press, so it must not see the release.
            swallowed = key is not None and key.code in self._swallowed
            self._swallowed -= {key.code} if key else set()
            return b"" if swallowed else sequence
        if (key and key.code in _MODIFIER_KEYS) or _NOT_A_KEY.fullmatch(sequence):
            return sequence
        is_prefix = sequence == self._legacy or key == self._prefix
        was_armed, self._armed = self._armed, is_prefix and not self._armed
        if is_prefix == was_armed:  # an ordinary key, or the prefix a second time
            self._swallowed -= {key.code} if key else set()
            return sequence
        self._swallowed |= {key.code} if key else set()
        return text if was_armed else b""


def _decode(sequence: bytes) -> tuple[KeyPress | None, str, bool]:
    """The key of a sequence in either keyboard protocol, the character that it types, and whether it is a release."""
    if kitty := _KITTY.fullmatch(sequence):
        code, shifted, base, modifiers = int(kitty[1]), int(kitty[2] or 0), int(kitty[3] or 0), int(kitty[4] or 1) - 1
        released = int(kitty[5] or 1) == _RELEASE
        # On a layout with other letters, the key in the same place stands in.
        code = base if base and code > 0x7F else code
    elif xterm := _XTERM.fullmatch(sequence):
        code, shifted, modifiers, released = int(xterm[2]), int(xterm[2]), int(xterm[1]) - 1, False
    else:
        return None, sequence.decode(errors="replace"), False
    modifiers &= ~_LOCKS
    typed = (shifted or {ord("/"): ord("?")}.get(code, code)) if modifiers & _SHIFT else code
    text = chr(typed) if typed < 0x110000 and not modifiers & ~_SHIFT else "\0"
    return KeyPress(code, modifiers), text, released
