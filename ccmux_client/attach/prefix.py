"""Finds the prefix key, and the key after it, in what the user's terminal sends."""

import re

from ccmux.errors import CcmuxError
from ccmux.terminal.outer import UNFINISHED_KEY
from ccmux_client.attach.key_names import ALT, CONTROL, SEQUENCE, KeyPress, decode, key_name

_MODIFIER_KEYS = (*range(57358, 57361), *range(57441, 57455))

_PASTE_START, _PASTE_END = b"\x1b[200~", b"\x1b[201~"
_NOT_A_KEY = re.compile(rb"\x1b\[(?:[IO]|<[\d;]+[Mm]|M...|[\d;]*:3[~A-Z])", re.S)


class Pasted(bytes):
    """A bracketed paste, or a part of one. Nothing in it is a key."""

    @property
    def text(self) -> str:
        return self.removeprefix(_PASTE_START).removesuffix(_PASTE_END).decode(errors="replace")


def parse_prefix(name: str) -> KeyPress:
    found = re.fullmatch(r"(?:(c-|ctrl[-+]|control[-+]|\^)|(m-|alt[-+]|meta[-+]))?(space|[!-~])", name.strip().lower())
    code = found and (32 if found[3] == "space" else ord(found[3]))
    # Ctrl-[ is Escape, and most other characters have no control code.
    if not found or not code or (found[1] and chr(code) not in "abcdefghijklmnopqrstuvwxyz \\]^_@"):
        raise CcmuxError(f"the prefix {name!r} in the config is not a key that can be used; write one such as C-a")
    return KeyPress(code, CONTROL if found[1] else ALT if found[2] else 0)


class PrefixReader:
    """Turns input into `bytes` for the program and the names of the keys that follow the prefix, in order."""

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
        if len(data) > 1 and self._paste_tail is None and (unfinished := UNFINISHED_KEY.search(data)):
            data, self._held = data[: unfinished.start()], unfinished[0]
        return self._read(data)

    @property
    def timeout_s(self) -> float | None:
        """The seconds of silence after which to call `give_up`, if a sequence or a paste is unfinished."""
        return 0.05 if self._held else None if self._paste_tail is None else 2.0

    @property
    def waiting(self) -> bool:
        """Whether the next key is a command."""
        return self._armed

    def cancel(self) -> None:
        self._armed = False

    @property
    def is_at_rest(self) -> bool:
        return not (self._armed or self._held) and self._paste_tail is None

    def marks(self) -> tuple[bytes, tuple[bytes, ...]]:
        """At rest, input stays as it is unless it holds the first of these, or an escape and one of the others."""
        return self._legacy, (_PASTE_START, *(b"%d" % code for code in (self._prefix.code, *self._swallowed)))

    def give_up(self) -> list[bytes | str]:
        data, self._held, self._paste_tail = self._held, b"", None
        return self._read(data)

    def _read(self, data: bytes) -> list[bytes | str]:
        found: list[bytes | str] = []
        position = 0
        while position < len(data):
            if self._paste_tail is not None:
                item: bytes | str = Pasted(self._pasted(data[position:], self._paste_tail))
                position += len(item)
            else:
                sequence = SEQUENCE.match(data, position)
                assert sequence
                item, position = self._key(sequence[0]), sequence.end()
            if isinstance(item, bytes) and found and isinstance(last := found[-1], bytes) and type(last) is type(item):
                found[-1] = type(item)(last + item)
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
            return Pasted(sequence)
        key, _, released = decode(sequence) or (None, 0, False)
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
        return key_name(sequence) if was_armed else b""
