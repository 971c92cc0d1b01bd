"""The screen as detection sees it."""

from collections.abc import Callable, Sequence

from msgspec import Struct

Colour = int | tuple[int, int, int] | None
"""A palette index, red, green and blue, or the terminal's default."""


class StyleRun(Struct, frozen=True):
    """A stretch of one row in one style."""

    text: str
    foreground: Colour = None
    background: Colour = None
    bold: bool = False
    dim: bool = False
    inverse: bool = False


def _unstyled(row: int) -> Sequence[StyleRun]:
    return ()


class Frame(Struct, frozen=True, kw_only=True):
    """A whole frame. `lines` has one NFC-normalised entry a row, with no trailing spaces."""

    lines: tuple[str, ...]
    cols: int
    cursor_row: int = 0
    cursor_col: int = 0
    cursor_visible: bool = True
    before_cursor: str = ""
    """The cursor's row up to the cursor, spaces included."""
    title: str = ""
    alternate: bool = False
    bracketed_paste: bool = False
    runs: Callable[[int], Sequence[StyleRun]] = _unstyled
    """The styles of a row. They are read from the live screen, so ask before the terminal is fed again."""
