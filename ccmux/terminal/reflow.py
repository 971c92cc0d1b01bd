"""Wraps lines anew for another width."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ccmux.terminal.row import Cursor, Row
from ccmux.terminal.style import PLAIN


def reflow(rows: Sequence[Row], cols: int, cursors: Sequence[Cursor]) -> tuple[list[Row], list[Cursor]]:
    """Each cursor, whose row counts into `rows`, stays on its cell."""
    wrapped: list[Row] = []
    moved = list(cursors)
    line, offsets = Row([], []), {}
    for y, row in enumerate(rows):
        here = {index: cursor.x for index, cursor in enumerate(cursors) if cursor.y == y}
        offsets.update({index: len(line.cells) + x for index, x in here.items()})
        end = len(row.cells) - row.gap if row.wrapped else row.used()
        line.cells += row.cells[:end]
        line.styles += row.styles[:end]
        if row.wrapped and y + 1 < len(rows):
            continue
        for start, part in _wrap(line, cols):
            for index, offset in offsets.items():
                if offset >= start:
                    moved[index] = _place(cursors[index], offset - start, len(wrapped), cols)
            wrapped.append(part)
        line, offsets = Row([], []), {}
    return wrapped, moved


def fit(row: Row, cols: int) -> Row:
    """Cuts or pads a row that is not to be reflowed."""
    part = row.crop(0, cols)
    missing = cols - len(part.cells)
    return Row(part.cells + [" "] * missing, part.styles + [PLAIN] * missing)


def _place(cursor: Cursor, x: int, y: int, cols: int) -> Cursor:
    x += cursor.pending_wrap
    return replace(cursor, x=min(x, cols - 1), y=y, pending_wrap=cursor.pending_wrap and x == cols)


def _wrap(line: Row, cols: int) -> Iterator[tuple[int, Row]]:
    start = 0
    while True:
        gap = cols > 1 and line.cells[start + cols : start + cols + 1] == [""]
        end = start + cols - gap
        row = fit(line.crop(start, end), cols)
        row.wrapped, row.gap = end < len(line.cells), gap
        yield start, row
        if not row.wrapped:
            return
        start = end
