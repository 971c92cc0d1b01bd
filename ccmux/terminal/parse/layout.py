"""Margins, origin mode, tab stops and character sets.

Only the margins reach an engine or a client. The rest is turned into plain text and moves, because the user's
terminal could not be rid of them without moving its cursor or knowing its own settings.
"""

import re

from msgspec import Struct
from msgspec.structs import replace

from ccmux.terminal.parse.output import FeedCollector

_LINE_DRAWING = dict(zip(b"`abcdefghijklmnopqrstuvwxyz{|}~", "◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·", strict=True))
_OUTSIDE_SEQUENCES = re.compile(r"(\x1b\[[0-9;:]*.|\x1b.)|[^\x1b]+")


class Shifts(Struct, frozen=True):
    """What saving the cursor saves, beside its place and pen."""

    origin: bool = False
    g0_draws_lines: bool = False
    g1_draws_lines: bool = False
    shifted_out: bool = False

    def draw_charsets(self) -> bytes:
        return b"\x1b(%b\x1b)%b%b" % (
            b"0" if self.g0_draws_lines else b"B",
            b"0" if self.g1_draws_lines else b"B",
            b"\x0e" if self.shifted_out else b"\x0f",
        )


class Layout:
    def __init__(self, sink: FeedCollector) -> None:
        self._sink = sink
        self.shifts = Shifts()
        self.saved = [Shifts(), Shifts()]
        """Of the main and the alternate screen."""
        self.resized()

    def resized(self) -> None:
        self._cols, self._rows = self._sink.screen.cols, self._sink.screen.rows
        self.top, self.bottom = 0, self._rows - 1
        self._tabs: set[int] | None = None

    @property
    def ordinary(self) -> bool:
        """Text, tabs and moves mean here what they mean in a fresh terminal."""
        shifts = self.shifts
        return self._tabs is None and not (shifts.origin or shifts.g0_draws_lines or shifts.shifted_out)

    def shift(self, **changes: bool) -> None:
        self.shifts = replace(self.shifts, **changes)

    def translate(self, text: bytes) -> bytes:
        if not (self.shifts.g1_draws_lines if self.shifts.shifted_out else self.shifts.g0_draws_lines):
            return text
        return _OUTSIDE_SEQUENCES.sub(lambda part: part[1] or part[0].translate(_LINE_DRAWING), text.decode()).encode()

    def set_margins(self, top: int = 0, bottom: int = 0, *_: int) -> None:
        top, bottom = max(top, 1), min(bottom or self._rows, self._rows)
        if top < bottom:
            self.top, self.bottom = top - 1, bottom - 1
            self._sink.draw(self.draw_margins() or b"\x1b[r")
            if self.shifts.origin:
                self.move()

    def move(self, row: int = 0, col: int = 0, *_: int) -> None:
        self._sink.draw(b"\x1b[%d;%dH" % (self._absolute(row), min(col or 1, self._cols)))

    def move_to_row(self, row: int = 0, *_: int) -> None:
        self._sink.draw(b"\x1b[%dd" % self._absolute(row))

    def fill_with_e(self) -> None:
        self.shift(origin=False)
        self.set_margins()
        self._sink.draw(b"\x1b[m\x1b#8")

    def reported_position(self) -> tuple[int, int]:
        """Row and column, as the program counts them."""
        x, y = self._sink.position()
        return max(y - self.top * self.shifts.origin, 0) + 1, x + 1

    def set_tab(self) -> None:
        self._set_tabs(self._stops() | {self._sink.position()[0]})

    def clear_tabs(self, how: int = 0, *_: int) -> None:
        if how in (0, 3):
            self._set_tabs(set() if how else self._stops() - {self._sink.position()[0]})

    def tab(self, count: int = 0, *_: int) -> None:
        x = self._sink.position()[0]
        if x < self._cols - 1:
            stops = [*sorted(stop for stop in self._stops() if stop > x), self._cols - 1]
            self._sink.draw(b"\x1b[%dG" % (stops[: count or 1][-1] + 1))

    def back_tab(self, count: int = 0, *_: int) -> None:
        x = self._sink.position()[0]
        stops = [0, *sorted(stop for stop in self._stops() if stop < x)]
        self._sink.draw(b"\x1b[%dG" % (stops[-(count or 1) :][0] + 1))

    def draw_margins(self) -> bytes:
        whole = (self.top, self.bottom) == (0, self._rows - 1)
        return b"" if whole else b"\x1b[%d;%dr" % (self.top + 1, self.bottom + 1)

    def draw_tabs(self) -> bytes:
        if self._tabs is None:
            return b""
        return b"\x1b[3g" + b"".join(b"\x1b[%dG\x1bH" % (stop + 1) for stop in sorted(self._tabs)) + b"\r"

    def _absolute(self, row: int) -> int:
        return min(self.top + (row or 1), self.bottom + 1) if self.shifts.origin else min(row or 1, self._rows)

    def _stops(self) -> set[int]:
        return set(range(8, self._cols, 8)) if self._tabs is None else self._tabs

    def _set_tabs(self, stops: set[int]) -> None:
        stops = stops - {0}
        self._tabs = None if stops == set(range(8, self._cols, 8)) else stops
