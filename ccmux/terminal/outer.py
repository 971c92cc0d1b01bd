"""The user's own terminal: what it understands, and what sessions have changed in it and a detach must undo."""

import re

from msgspec import Struct

from ccmux.terminal.modes import (
    ANSI,
    AUTOWRAP,
    CURSOR_VISIBLE,
    PRIVATE,
    WHEEL_SENDS_ARROWS,
    set_kitty_flags,
    set_modify_other_keys,
)

CANCEL = b"\x18"
"""Ends an escape sequence that was cut short."""
UNFINISHED_KEY = re.compile(rb"\x1b(?:\[[0-?]{0,40})?\Z")
PUSH_KITTY_FLAGS = b"\x1b[>0u"
ENTER = b"\x1b[22;0t" + PUSH_KITTY_FLAGS
"""Saves the title, and pushes the one entry of the kitty keyboard stack that sessions may change."""
_UNDO_ENTER = b"\x1b[<u\x1b[23;0t"

_NEUTRAL = b"".join(
    (
        b"\x1b7\x1b[r\x1b8",  # Setting the margins moves the cursor.
        b"\x1b[m\x1b]8;;\x1b\\\x1b(B\x0f\x1b>\x1b[0 q",
        *(
            b"\x1b[?%d%b" % (mode, b"h" if mode in (AUTOWRAP, CURSOR_VISIBLE) else b"l")
            for mode in PRIVATE
            if mode != WHEEL_SENDS_ARROWS
        ),
        *(b"\x1b[%dl" % mode for mode in ANSI),
        set_modify_other_keys(0),
        set_kitty_flags(0),
        b"\x1b[?2026l",
    )
)
_NOTED = re.compile(rb"\x1b(?:\[\?1049([hl])|\](4;\d{1,3}|1[012]|9;4);|\[\?(1007)h)")
_LONGEST_NOTED = len(b"\x1b]4;255;")

_KITTY_CHANGE = re.compile(rb"\x1b\[[<=>][\d;]*u")
# One that is wrapped already starts with two ESCs.
_NOTIFICATION = re.compile(rb"\x1b(?<!\x1b\x1b)\](?:9|99|777);[^\x07\x1b]*(?:\x07|\x1b\\)")


def without_kitty_keyboard(data: bytes) -> bytes:
    """For a terminal that lacks the protocol. Some would print a part of it, and some would restore the cursor."""
    return _KITTY_CHANGE.sub(b"", data)


def wrap_for_tmux(data: bytes) -> bytes:
    """tmux drops notifications and progress bars, unless it is asked to pass them to its own terminal."""
    return _NOTIFICATION.sub(lambda found: b"\x1bPtmux;%b\x1b\\" % found[0].replace(b"\x1b", b"\x1b\x1b"), data)


def suited(data: bytes, *, kitty_keyboard: bool, inside_tmux: bool) -> bytes:
    """Whole sequences, as a terminal with these traits needs them."""
    if 0x1B not in data:
        return data
    data = data if kitty_keyboard else without_kitty_keyboard(data)
    return wrap_for_tmux(data) if inside_tmux else data


class OuterState(Struct, frozen=True):
    """What must be undone: the `alternate` screen, and the colours and modes that are `changed`, by their numbers."""

    alternate: bool = False
    changed: tuple[str, ...] = ()


class OuterTerminal:
    """Follows what the server writes. It notes only the changes that are unsafe to undo if they were not made.

    Leaving an alternate screen that is not shown moves the cursor, resetting a colour that no session changed
    discards the user's theme, a terminal without progress bars shows their reset as a notification, and in many
    terminals the wheel sends arrows from the start.
    """

    def __init__(self, state: OuterState | None = None) -> None:
        self.state = state or OuterState()
        self._tail = b""

    @property
    def alternate(self) -> bool:
        return self.state.alternate

    def wrote(self, data: bytes) -> bool:
        """Returns whether that has changed the `state`."""
        data, before = self._tail + data, self.state
        if 0x1B not in data:
            return False
        if noted := _NOTED.findall(data):
            switches = [switch == b"h" for switch, _, _ in noted if switch]
            changed = {(command or mode).decode() for switch, command, mode in noted if not switch}
            self.state = OuterState([before.alternate, *switches][-1], tuple(sorted({*before.changed, *changed})))
        start = data.rfind(0x1B, 1 - _LONGEST_NOTED)
        self._tail = data[start:] if start >= 0 else b""
        return self.state != before

    def neutral(self) -> bytes:
        """Turns off all that a session may have turned on. The cursor stays where it is on the main screen."""
        out = [set_kitty_flags(0), b"\x1b[?1049l"] if self.alternate else []
        out += (_undo(change.encode()) for change in self.state.changed)
        self.state, self._tail = OuterState(), b""
        return b"".join(out) + _NEUTRAL

    def leave(self) -> bytes:
        return self.neutral() + _UNDO_ENTER


def _undo(change: bytes) -> bytes:
    if change == b"1007":
        return b"\x1b[?1007l"
    if change == b"9;4":
        return b"\x1b]9;4;0\x1b\\"
    return b"\x1b]%b%b\x1b\\" % (b"10" if change.startswith(b"4;") else b"1", change)
