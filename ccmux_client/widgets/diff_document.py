"""All the files of a diff as one long page with a cursor. Only the lines near the screen are ever drawn."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ccmux.wire.review import Comment
from ccmux_client.model.diff_rows import ABOVE_ROWS, DiffFile
from ccmux_client.widgets.diff_lines import DiffTheme, comment_lines, heading_lines, row_lines
from ccmux_client.widgets.lines import BOLD, Line, Span, block, fit

INTRO = -1
"""Stands for the text above the first file, where the index of a file is expected."""

_COLOURING_S = 0.012
_MAX_KEPT_ROWS = 2000
_MARGIN_ROWS = 3
_MAX_WRAPS = 6


class DiffPlace(NamedTuple):
    """A line of the screen. A file's heading has the row `ABOVE_ROWS`. `line` counts a row's wraps and comments."""

    file: int
    row: int = ABOVE_ROWS
    line: int = 0


class _DrawnRow(NamedTuple):
    lines: list[Line]
    comments: dict[int, Comment]
    """By the index of each of their lines."""
    is_final: bool = True


class DiffDocument:
    def __init__(self, files: list[DiffFile], intro: Callable[[int], Sequence[Line]], theme: DiffTheme) -> None:
        """After a change to `files`, `comments`, `read` or `wanted`, call `forget_lines`."""
        self.files, self.theme = files, theme
        self.comments: Sequence[Comment] = ()
        self.read: Collection[str] = ()
        self.wanted = ""
        self.shows_long_lines = False
        self.top, self.cursor = DiffPlace(INTRO), DiffPlace(INTRO)
        self.shown: list[DiffPlace] = []
        self.lacks_colours = False
        """Whether the last drawing ran out of time, so that another would add colours."""
        self.height, self._width = 20, 79
        self._intro = intro
        self._drawn: dict[tuple[int, int], _DrawnRow] = {}
        self._placed: dict[int, dict[int, list[Comment]]] = {}

    def forget_lines(self) -> None:
        self._drawn, self._placed = {}, {}

    @property
    def file(self) -> DiffFile | None:
        return self.files[max(0, self.cursor.file)] if self.files else None

    @property
    def comment(self) -> Comment | None:
        """The one at the cursor, or else the first on the cursor's row."""
        comments = self._row(*self.cursor[:2]).comments
        return comments.get(self.cursor.line) or next(iter(comments.values()), None)

    # Moving

    def move(self, lines: int) -> None:
        self.cursor = self._moved(self.cursor, lines)

    def scroll(self, lines: int) -> None:
        self.top, self.cursor = self._moved(self.top, lines), self._moved(self.cursor, lines)

    def go_to(self, place: DiffPlace) -> None:
        """A file's heading goes to the top. Any other place that is off the screen gets some lines above it."""
        self.cursor = place
        if place[1:] == (ABOVE_ROWS, 0):
            self.top = place
        elif place not in self.shown[:-_MARGIN_ROWS]:
            self.top = self._moved(place, -(self.height // 3))

    def go_to_end(self) -> None:
        last = len(self.files) - 1
        row = self._last_row(last)
        self.top = self.cursor = DiffPlace(last, row, len(self._row(last, row).lines) - 1)

    def go_to_next(self, find: Callable[[DiffFile, int | None], int | None], step: int, *, around: bool) -> bool:
        """`find` gives a file's next row after a row, or for None its first. `around` goes on from the other end."""
        here, count = max(0, self.cursor.file), len(self.files)
        for turn in range(count + bool(count)):
            if not (around or 0 <= here + turn * step < count):
                break
            number = (here + turn * step) % count
            if (row := find(self.files[number], None if turn else self.cursor.row)) is not None:
                self.go_to(DiffPlace(number, row))
                return True
        return False

    def go_to_comment(self, step: int) -> bool:
        paths = {comment.path for comment in self.comments}
        numbers = [at for at, file in enumerate(self.files) if file.path in paths or file.file.old_path in paths]
        rows = [(number, row) for number in numbers for row in sorted(self._comments_of(number))][::step]
        here = self.cursor[:2]
        for number, row in [*(one for one in rows if (one >= here if step > 0 else one <= here)), *rows[:1]]:
            firsts = {comment.id: line for line, comment in reversed(self._row(number, row).comments.items())}
            for place in [DiffPlace(number, row, line) for line in sorted(firsts.values())][::step]:
                if place > self.cursor if step > 0 else place < self.cursor:
                    self.go_to(place)
                    return True
        if rows:
            self.go_to(DiffPlace(*rows[0], min(self._row(*rows[0]).comments)))
        return bool(rows)

    def _last_row(self, number: int) -> int:
        return ABOVE_ROWS if number == INTRO else len(self.files[number]) - 1

    def _moved(self, place: DiffPlace, lines: int) -> DiffPlace:
        return [place, *islice(self._walk(place, 1 if lines > 0 else -1), abs(lines) + 1)][-1]

    def _walk(self, start: DiffPlace, step: int) -> Iterator[DiffPlace]:
        """The lines from `start` on, in one direction."""
        number, row, first = start
        while INTRO <= number < len(self.files):
            lines = range(len(self._row(number, row).lines))
            if (number, row) == start[:2]:
                first = min(first, len(lines) - 1)
                lines = lines[max(0, first) :] if step > 0 else lines[: first + 1]
            yield from (DiffPlace(number, row, line) for line in lines[::step])
            row += step
            if row < ABOVE_ROWS:
                number, row = number - 1, self._last_row(max(INTRO, number - 1))
            elif row > self._last_row(number):
                number, row = number + 1, ABOVE_ROWS

    # Drawing

    def draw(self, width: int, height: int) -> list[Line]:
        if width - 1 != self._width or len(self._drawn) > _MAX_KEPT_ROWS:
            self._drawn = {}
        self._width, self.height = width - 1, max(1, height)
        self.cursor = self._moved(self.cursor, 0)
        margin = min(_MARGIN_ROWS, (self.height - 1) // 2)
        self.top = min(self.top, self._moved(self.cursor, -margin))
        self.shown = list(islice(self._walk(self.top, 1), self.height))
        lowest = self._moved(self.cursor, margin)
        if self.shown and (len(self.shown) < self.height or lowest > self.shown[-1]):
            self.top = self._moved(max(lowest, self.shown[-1]), 1 - self.height)
            self.shown = list(islice(self._walk(self.top, 1), self.height))
        deadline = time.monotonic() + _COLOURING_S
        rows = {key: self._row(*key, deadline) for key in dict.fromkeys(place[:2] for place in self.shown)}
        self.lacks_colours = not all(row.is_final for row in rows.values())
        marks = Span(" "), Span("▌", BOLD + self.theme.palette.busy)
        return block([(marks[at == self.cursor], *rows[at[:2]].lines[at.line]) for at in self.shown], width, height)

    def _comments_of(self, number: int) -> dict[int, list[Comment]]:
        if number not in self._placed:
            self._placed[number] = self.files[number].place(self.comments)
        return self._placed[number]

    def _row(self, number: int, index: int, deadline: float = 0.0) -> _DrawnRow:
        drawn = self._drawn.get((number, index))
        if drawn is None or (not drawn.is_final and time.monotonic() < deadline):
            drawn = self._drawn[number, index] = self._draw_row(number, index, deadline)
        return drawn

    def _draw_row(self, number: int, index: int, deadline: float) -> _DrawnRow:
        if number == INTRO:
            return _DrawnRow(list(self._intro(self._width)), {})
        file, theme, width = self.files[number], self.theme, self._width
        digits, row, is_final = max(3, len(str(file.highest_number))), None, True
        if index == ABOVE_ROWS:
            lines = heading_lines(file, file.path in self.read, theme, width)
        else:
            row, (pieces, is_final) = file[index], file.pieces(index, deadline)
            lines = row_lines(row, pieces, digits, self.wanted, theme, width)
            if len(lines) > _MAX_WRAPS + 1 and not (self.shows_long_lines or self.wanted):
                rest = f"{'':{2 * digits + 2}}┊ This line goes on for {len(lines) - _MAX_WRAPS} more rows. o shows them"
                lines = [*lines[:_MAX_WRAPS], fit((Span(rest, BOLD),), width)]
        comments: dict[int, Comment] = {}
        for comment in self._comments_of(number).get(index, ()):
            is_beside = row is not None and row.kind != "fold" and getattr(row, comment.side) == comment.line
            more = comment_lines(comment, is_beside, digits, theme, width)
            comments |= dict.fromkeys(range(len(lines), len(lines) + len(more)), comment)
            lines += more
        gap: list[Line] = [()] * (index == len(file) - 1 and number < len(self.files) - 1)
        return _DrawnRow(lines + gap, comments, is_final)
