"""The modes that a program has set, which say above all what its keys and mouse send."""

from msgspec import Struct, field
from msgspec.structs import replace

APPLICATION_CURSOR = 1
REVERSE_VIDEO = 5
AUTOWRAP = 7
CURSOR_VISIBLE = 25
FOCUS_EVENTS = 1004
WHEEL_SENDS_ARROWS = 1007
BRACKETED_PASTE = 2004
MOUSE_TRACKING = (9, 1000, 1002, 1003)
# Where the last one set wins, the best must come last.
MOUSE_ENCODINGS = (1005, 1015, 1006)
PRIVATE = (
    APPLICATION_CURSOR,
    REVERSE_VIDEO,
    AUTOWRAP,
    CURSOR_VISIBLE,
    *MOUSE_TRACKING,
    *MOUSE_ENCODINGS,
    FOCUS_EVENTS,
    WHEEL_SENDS_ARROWS,
    BRACKETED_PASTE,
)
"""The DEC modes that reach the user's terminal: each can be undone, and none makes it send a report."""

INSERT = 4
NEWLINE = 20
ANSI = (INSERT, NEWLINE)

KITTY_DEPTH = 8


class Modes(Struct, kw_only=True):
    private: set[int] = field(default_factory=lambda: {AUTOWRAP, CURSOR_VISIBLE})
    ansi: set[int] = set()
    alternate: bool = False
    application_keypad: bool = False
    modify_other_keys: int = 0
    cursor_shape: int = 0
    kitty_stacks: tuple[list[int], list[int]] = field(default_factory=lambda: ([0], [0]))
    """Of the main and the alternate screen. The last entry is in force."""

    @property
    def lasting(self) -> object:
        """For comparing the modes that a program sets once, and not anew in each frame."""
        private = self.private - {AUTOWRAP, CURSOR_VISIBLE}
        return private, self.alternate, self.application_keypad, self.modify_other_keys, self.kitty_flags

    @property
    def kitty_flags(self) -> int:
        return self.kitty_stacks[self.alternate][-1]

    @property
    def application_cursor(self) -> bool:
        return APPLICATION_CURSOR in self.private

    @property
    def bracketed_paste(self) -> bool:
        return BRACKETED_PASTE in self.private

    @property
    def cursor_visible(self) -> bool:
        return CURSOR_VISIBLE in self.private

    def copy(self) -> "Modes":
        main, alternate = self.kitty_stacks
        return replace(self, private=set(self.private), ansi=set(self.ansi), kitty_stacks=(main[:], alternate[:]))

    def since(self, old: "Modes") -> bytes:
        """Takes a terminal from `old` to these modes, on whichever screen it shows."""
        # Turning off any kind of mouse tracking turns off all of them, so that goes first.
        out = [b"\x1b[?%dl" % mode for mode in PRIVATE if mode in old.private and mode not in self.private]
        out += [b"\x1b[?%dh" % mode for mode in PRIVATE if mode in self.private and mode not in old.private]
        out += [b"\x1b[%d%b" % (mode, b"h" if mode in self.ansi else b"l") for mode in sorted(self.ansi ^ old.ansi)]
        if self.application_keypad != old.application_keypad:
            out.append(b"\x1b=" if self.application_keypad else b"\x1b>")
        if self.modify_other_keys != old.modify_other_keys:
            out.append(set_modify_other_keys(self.modify_other_keys))
        if self.cursor_shape != old.cursor_shape:
            out.append(b"\x1b[%d q" % self.cursor_shape)
        if self.kitty_flags != old.kitty_flags:
            out.append(set_kitty_flags(self.kitty_flags))
        return b"".join(out)


def set_kitty_flags(flags: int) -> bytes:
    return b"\x1b[=%d;1u" % flags


def set_modify_other_keys(level: int) -> bytes:
    return b"\x1b[>4;%dm" % level if level else b"\x1b[>4m"
