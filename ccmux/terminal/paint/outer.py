"""Tracks what sessions change in the user's own terminal, so that a client can undo it when it detaches."""

import re

from ccmux.terminal.modes import ANSI, AUTOWRAP, CURSOR_VISIBLE, PRIVATE, set_kitty_flags, set_modify_other_keys

ENTER = b"\x1b[22;0t\x1b[>0u"
"""Saves the title, and pushes the one entry of the kitty keyboard stack that sessions may change."""
_UNDO_ENTER = b"\x1b[<u\x1b[23;0t"

_NEUTRAL = b"".join(
    (
        b"\x1b7\x1b[r\x1b8",  # Setting the margins moves the cursor.
        b"\x1b[m\x1b]8;;\x1b\\\x1b(B\x0f\x1b>\x1b[0 q",
        *(b"\x1b[?%d%b" % (mode, b"h" if mode in (AUTOWRAP, CURSOR_VISIBLE) else b"l") for mode in PRIVATE),
        *(b"\x1b[%dl" % mode for mode in ANSI),
        set_modify_other_keys(0),
        set_kitty_flags(0),
        b"\x1b[?2026l",
    )
)
_NOTED = re.compile(rb"\x1b(?:\[\?1049([hl])|\](4;\d{1,3}|1[012]|9;4);)")
_LONGEST_NOTED = len(b"\x1b]4;255;")


class OuterTerminal:
    """Follows what the server writes. It notes only the changes that are unsafe to undo if they were not made.

    Leaving an alternate screen that is not shown moves the cursor, resetting a colour that no session changed
    discards the user's theme, and a terminal without progress bars shows their reset as a notification.
    """

    def __init__(self) -> None:
        self.alternate = False
        self._changed: set[bytes] = set()
        self._tail = b""

    def wrote(self, data: bytes) -> None:
        data = self._tail + data
        if 0x1B not in data:
            return
        for switch, change in _NOTED.findall(data):
            if switch:
                self.alternate = switch == b"h"
            else:
                self._changed.add(change)
        start = data.rfind(0x1B, 1 - _LONGEST_NOTED)
        self._tail = data[start:] if start >= 0 else b""

    def neutral(self) -> bytes:
        """Turns off all that a session may have turned on. The cursor stays where it is on the main screen."""
        out = [set_kitty_flags(0), b"\x1b[?1049l"] if self.alternate else []
        out += map(_undo, sorted(self._changed))
        self.alternate, self._changed, self._tail = False, set(), b""
        return b"".join(out) + _NEUTRAL

    def leave(self) -> bytes:
        return self.neutral() + _UNDO_ENTER


def _undo(change: bytes) -> bytes:
    if change == b"9;4":
        return b"\x1b]9;4;0\x1b\\"
    return b"\x1b]%b%b\x1b\\" % (b"10" if change.startswith(b"4;") else b"1", change)
