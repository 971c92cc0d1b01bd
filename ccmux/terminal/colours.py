"""The colours that a program is told its terminal has."""

import re

from msgspec import Struct

_RGB = re.compile(r"rgb:([0-9a-f]{1,4})/([0-9a-f]{1,4})/([0-9a-f]{1,4})|#([0-9a-f]{2})([0-9a-f]{2})([0-9a-f]{2})", re.I)
_ANSI = (
    "000000 cd0000 00cd00 cdcd00 0000ee cd00cd 00cdcd e5e5e5 7f7f7f ff0000 00ff00 ffff00 5c5cff ff00ff 00ffff ffffff"
)


class Colours(Struct, frozen=True):
    """X11 colours, as a terminal reports them. The defaults are a dark theme."""

    foreground: str = "rgb:e5e5/e5e5/e5e5"
    background: str = "rgb:0000/0000/0000"
    cursor: str = "rgb:e5e5/e5e5/e5e5"


def canonical(colour: str) -> str | None:
    """`colour` as `rgb:rrrr/gggg/bbbb`, or None if it is not given in numbers."""
    match = _RGB.fullmatch(colour)
    return match and "rgb:" + "/".join((part * 4)[:4].lower() for part in match.groups() if part)


def is_light(colour: str) -> bool:
    """`colour` is canonical."""
    red, green, blue = (int(part, 16) for part in colour[4:].split("/"))
    return 0.299 * red + 0.587 * green + 0.114 * blue > 0x8000


def palette(index: int) -> str:
    """Colour 0 to 255 of xterm's palette."""
    if index < 16:
        parts = list(bytes.fromhex(_ANSI.split()[index]))
    elif index < 232:
        parts = [step and 55 + 40 * step for step in ((index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6)]
    else:
        parts = [8 + 10 * (index - 232)] * 3
    return "rgb:" + "/".join(f"{part:02x}" * 2 for part in parts)
