"""The bytes that a terminal would send a program for keys and pastes."""

import re
from collections.abc import Sequence

from ccmux.terminal.modes import Modes

_SHIFT, _ALT, _CONTROL = 1, 2, 4
_MODIFIERS = {"s": _SHIFT, "m": _ALT, "c": _CONTROL}
_KITTY_DISAMBIGUATE, _KITTY_ALL_KEYS = 1, 8

_CHARACTERS = {
    "enter": "\r",
    "return": "\r",
    "escape": "\x1b",
    "esc": "\x1b",
    "tab": "\t",
    "space": " ",
    "bspace": "\x7f",
    "backspace": "\x7f",
}
_CURSOR_KEYS = {"up": "A", "down": "B", "right": "C", "left": "D", "home": "H", "end": "F"}
_FIRST_FUNCTION_KEYS = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED_KEYS = {
    "insert": 2,
    "ic": 2,
    "delete": 3,
    "dc": 3,
    "pageup": 5,
    "pgup": 5,
    "ppage": 5,
    "pagedown": 6,
    "pgdn": 6,
    "npage": 6,
    "f5": 15,
    "f6": 17,
    "f7": 18,
    "f8": 19,
    "f9": 20,
    "f10": 21,
    "f11": 23,
    "f12": 24,
}
_CONTROLLED = {
    **{chr(code).lower(): chr(code - 0x40) for code in range(0x40, 0x60)},
    **dict(zip(" 2345678/-?\x7f", "\0\0\x1b\x1c\x1d\x1e\x1f\x7f\x1f\x1f\x7f\b", strict=True)),
}
_KEY = re.compile(r"((?:[cms]-)*)(.+)", re.IGNORECASE | re.DOTALL)
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def encode_keys(names: Sequence[str], modes: Modes, *, literal: bool = False) -> bytes:
    """Each of `names` is a key as tmux names it (`Enter`, `C-c`, `S-Up`), in any case, or else text."""
    return b"".join(_bytes(name if literal else _key(name, modes) or name) for name in names)


def paste(text: str, modes: Modes) -> bytes:
    """Only text, tabs and newlines are sent, so nothing in `text` can end the paste or press a key."""
    pasted = _NOT_TEXT.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).encode()
    return b"\x1b[200~%b\x1b[201~" % pasted if modes.bracketed_paste else pasted


def _bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _key(name: str, modes: Modes) -> str | None:
    match = _KEY.fullmatch(name)
    if match is None:
        return None
    held = sum({_MODIFIERS[letter] for letter in match[1].lower()[::2]})
    key = match[2].lower()
    if key == "btab":
        key, held = "tab", held | _SHIFT
    kitty = modes.kitty_flags & (_KITTY_DISAMBIGUATE | _KITTY_ALL_KEYS)
    if key in _CHARACTERS:
        return _character(_CHARACTERS[key], held, modes)
    if len(key) == 1 and held:
        shifted = match[2].isupper() and not held & _CONTROL
        return _character(key, held | _SHIFT * shifted, modes)
    # With a modifier, F3's letter would read as a cursor report, so the kitty protocol gives it a number.
    if number := 13 if kitty and key == "f3" else _NUMBERED_KEYS.get(key):
        return f"\x1b[{number};{held + 1}~" if held else f"\x1b[{number}~"
    if letter := _CURSOR_KEYS.get(key) or _FIRST_FUNCTION_KEYS.get(key):
        if held:
            return f"\x1b[1;{held + 1}{letter}"
        application = (modes.application_cursor or key in _FIRST_FUNCTION_KEYS) and not kitty
        return f"\x1bO{letter}" if application else f"\x1b[{letter}"
    return None


def _character(key: str, held: int, modes: Modes) -> str:
    typed = key.upper()[0] if held & _SHIFT else key
    is_text = key.isprintable() and not held & ~_SHIFT
    if modes.kitty_flags & _KITTY_ALL_KEYS or (
        modes.kitty_flags & _KITTY_DISAMBIGUATE and not is_text and (held or key == "\x1b")
    ):
        return f"\x1b[{ord(key)};{held + 1}u" if held else f"\x1b[{ord(key)}u"
    if (key, held) == ("\t", _SHIFT):
        return "\x1b[Z"
    # Level 1 of modifyOtherKeys covers only the keys that have no older spelling.
    unspellable = (held & _CONTROL and key not in _CONTROLLED) or (held & _SHIFT and key == "\r")
    if held and not is_text and modes.modify_other_keys >= (1 if unspellable else 2):
        return f"\x1b[27;{held + 1};{ord(typed)}~"
    return "\x1b" * bool(held & _ALT) + (_CONTROLLED.get(key, typed) if held & _CONTROL else typed)
