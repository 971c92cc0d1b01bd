"""The fast screen engine: Ghostty's terminal core."""

import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from pyghostty import Terminal, ffi, lib
from pyghostty._ffi import check, union_fn
from pyghostty.core import init_sized

from ccmux.terminal.ghostty_cells import empty_cells_ending, has_text, is_wrapped, read_raw_cells, read_row, read_style
from ccmux.terminal.modes import AUTOWRAP
from ccmux.terminal.row import Cursor, Row

# History is limited in bytes and dropped a page at a time, so a little more than was asked for is kept, and hidden.
# A limit in rows would be exact, but makes scrolling six times slower.
_BYTES_PER_CELL = 9
_SPARE_BYTES = 768 * 1024
_MAX_HISTORY_COLS = 320
_ROWS_READ_BY_CELL = 50
_ROWS_PER_PIECE = 32
_CHECK_SCROLLING_EVERY_BYTES = 256 * 1024
_FLOOD_BYTES_PER_FEED = 2048
_ENLARGE_TABLES_EVERY_CHECKS = 64
_ENLARGED_TABLE_BYTES = 200 * 1024
_STYLES_TO_ENLARGE_TABLE = 420
"""A table holds about a hundred styles at first. This many make room for several times the 256 palette colours."""

_grid_ref = union_fn("ghostty_terminal_grid_ref", "GhosttyResult(*)(GhosttyTerminal, GhosttyPointS, GhosttyGridRef*)")
_vt_write = lib.ghostty_terminal_vt_write
_PLAIN, _VT = lib.GHOSTTY_FORMATTER_FORMAT_PLAIN, lib.GHOSTTY_FORMATTER_FORMAT_VT
_ACTIVE, _WITH_HISTORY = lib.GHOSTTY_POINT_TAG_ACTIVE, lib.GHOSTTY_POINT_TAG_SCREEN


class GhosttyScreen:
    name = "ghostty"
    slice_bytes = 64 * 1024

    def __init__(self, cols: int, rows: int, history: int) -> None:
        self.cols, self.rows, self._history = cols, rows, history
        self._core = Terminal(cols, rows)
        self._handle = self._core._t[0]
        self._table_bytes = 0
        self._limit_history(cols)
        self._point = ffi.new("GhosttyPointS*")
        self._number = ffi.new("uint16_t*")
        self._selection = init_sized("GhosttySelection")
        self._options = init_sized("GhosttyFormatterTerminalOptions")
        self._options.selection = self._selection
        self._render: _RenderState | None = None
        self._unchecked_bytes = self._unchecked_feeds = self._history_rows = self._checks_without_scrolling = 0

    def feed(self, data: bytes) -> None:
        _vt_write(self._handle, data, len(data))
        self._unchecked_bytes += len(data)
        self._unchecked_feeds += 1
        if self._unchecked_bytes >= _CHECK_SCROLLING_EVERY_BYTES:
            self._check_scrolling()

    def _write(self, data: bytes) -> None:
        _vt_write(self._handle, data, len(data))

    def _check_scrolling(self) -> None:
        """Looks for a flood that paints the same rows again and again. Short writes are not worth a larger table."""
        before, self._history_rows = self._history_rows, self._core.get("scrollback_rows", "size_t")
        floods = self._unchecked_bytes >= self._unchecked_feeds * _FLOOD_BYTES_PER_FEED
        repaints = floods and before == self._history_rows
        self._checks_without_scrolling = self._checks_without_scrolling + 1 if repaints else 0
        self._unchecked_bytes = self._unchecked_feeds = 0
        if self._checks_without_scrolling % _ENLARGE_TABLES_EVERY_CHECKS == 1:
            self._enlarge_style_tables()

    def _enlarge_style_tables(self) -> None:
        """Makes painting in many styles up to ten times quicker, and leaves the screen as it is.

        Ghostty keeps some hundreds of rows in a page, with one table of styles. When that table fills up with styles
        that are no longer used, Ghostty copies the whole page. The table grows only for styles that are in use
        together, and no option sets its size. So this writes many styles into cells that are empty, and then erases
        those cells.
        """
        cursor = self.cursor()
        if cursor.pending_wrap or cursor.pen.link:  # to restore these would write a cell, or split the link
            return
        styles_by_page, drawing, erasing = Counter[Any](), list[bytes](), list[bytes]()
        for y in range(self.rows):
            ref = self._ref(_ACTIVE, 0, y)
            drawn = styles_by_page[ref.node]
            # Erasing the end of a wrapped row would also end its line.
            if not is_wrapped(ref) and (count := empty_cells_ending(ref, self.cols, _STYLES_TO_ENLARGE_TABLE - drawn)):
                styles_by_page[ref.node] += count
                move = b"\x1b[%d;%dH" % (y + 1, self.cols - count + 1)
                drawing += move, *(b"\x1b[38;2;1;%d;%dm." % divmod(drawn + at, 256) for at in range(count))
                erasing += move, b"\x1b[K"
        self._table_bytes += len(styles_by_page) * _ENLARGED_TABLE_BYTES
        self._limit_history(self.cols)
        self._write(b"".join((*drawing, b"\x1b[m", *erasing, cursor.draw(Row.blank(0)).encode())))

    def resize(self, cols: int, rows: int) -> None:
        if cols < self.cols and self._on_alternate():
            self._erase_wide_characters_across(cols)
        self._limit_history(max(cols, self.cols))
        self.cols, self.rows = cols, rows
        # With autowrap off, Ghostty would cut lines short instead of reflowing them.
        restore = b"" if self._core.mode(AUTOWRAP) else b"\x1b[?7l"
        self._write(b"\x1b[?7h")
        self._core.resize(cols, rows)
        self._write(restore)
        self._limit_history(cols)
        self._render = None

    def position(self) -> tuple[int, int]:
        lib.ghostty_terminal_get(self._handle, lib.GHOSTTY_TERMINAL_DATA_CURSOR_X, self._number)
        x = self._number[0]
        lib.ghostty_terminal_get(self._handle, lib.GHOSTTY_TERMINAL_DATA_CURSOR_Y, self._number)
        return x, self._number[0]

    def cursor(self) -> Cursor:
        x, y = self.position()
        style = init_sized("GhosttyStyle")
        lib.ghostty_terminal_get(self._handle, lib.GHOSTTY_TERMINAL_DATA_CURSOR_STYLE, style)
        _, _, opened = self._format(_ACTIVE, 0, 0, _VT, open_link=True).partition(b"\x1b]8;")
        link = opened.partition(b";")[2].removesuffix(b"\x1b\\").decode(errors="replace")
        pending_wrap = x == self.cols - 1 and self._core.get("cursor_pending_wrap", "bool")
        return Cursor(x, y, read_style(style)._replace(link=link), pending_wrap)

    def saved_cursor(self) -> Cursor:
        with self._temporarily(b"\x1b]8;;\x1b\\\x1b8", b""):
            return self.cursor()

    def lines(self) -> list[str]:
        lines = self._format(_ACTIVE, 0, self.rows - 1, _PLAIN, trim=True).decode(errors="replace").split("\n")
        return lines + [""] * (self.rows - len(lines))

    def row(self, y: int) -> Row:
        return self._read_row(_ACTIVE, y)

    def grid(self) -> Sequence[Row]:
        if self._render is None:
            self._render = _RenderState(self.cols, self.rows)
        for y, raw_cells in self._render.changes(self._handle):
            self._render.grid[y] = read_row(self._ref(_ACTIVE, 0, y), raw_cells)
        return self._render.grid[:]

    @contextmanager
    def main_screen(self) -> Iterator[None]:
        if not self._on_alternate():
            yield
        else:
            # Mode 47 clears nothing. It overwrites the main screen's cursor, which mode 1049 has saved.
            with self._temporarily(b"\x1b[?47l", b"\x1b[?47h"):
                yield

    def history(self, count: int) -> Iterator[bytes | Row]:
        first, last = self._history_range(count)
        # The formatter is fast, but does not say where in a wrapped line it stopped. The last line is read by cell.
        by_cell = max(first, last)
        while by_cell > max(first, last + 1 - _ROWS_READ_BY_CELL) and self._is_wrapped(by_cell - 1):
            by_cell -= 1
        start = first
        while start < by_cell:
            end = min(start + _ROWS_PER_PIECE, by_cell) - 1
            while end < by_cell - 1 and self._is_wrapped(end) and not self._wraps_within_text(end):
                end += 1
                yield b""
            goes_on = self._is_wrapped(end) and self._wraps_within_text(end)
            # A selection that ends on a gap would take in the wide character after it.
            gap = self._is_wrapped(end) and not goes_on and self._read_row(_WITH_HISTORY, end).gap
            drawn = self._format(_WITH_HISTORY, start, end, _VT, unwrap=True, end=self.cols - gap)
            yield drawn if goes_on else drawn + b"\r\n" * (1 + self._blank_rows_ending(start, end))
            start = end + 1
        for y in range(by_cell, last + 1):
            yield self._read_row(_WITH_HISTORY, y)

    def _is_wrapped(self, y: int) -> bool:
        return is_wrapped(self._ref(_WITH_HISTORY, 0, y))

    def _wraps_within_text(self, y: int) -> bool:
        """Then the formatter draws this row to its end, and the next character makes a terminal wrap."""
        return has_text(self._ref(_WITH_HISTORY, self.cols - 1, y)) and has_text(self._ref(_WITH_HISTORY, 0, y + 1))

    def styled_history(self) -> list[str]:
        first, last = self._history_range(self._history)
        if first > last:
            return []
        rows = self._format(_WITH_HISTORY, first, last, _VT).decode(errors="replace").split("\r\n")
        return rows + [""] * (last + 1 - first - len(rows))

    def _history_range(self, count: int) -> tuple[int, int]:
        kept = self._core.get("scrollback_rows", "size_t")
        return kept - min(count, self._history, kept), kept - 1

    def _blank_rows_ending(self, first: int, last: int) -> int:
        """The formatter leaves these out."""
        span = 1
        while True:
            start = max(first, last + 1 - span)
            drawn = self._format(_WITH_HISTORY, start, last, _VT)
            if drawn or start == first:
                return last - start - drawn.count(b"\n")
            span *= 16

    def _limit_history(self, cols: int) -> None:
        size = (self._history + self.rows) * (min(cols, _MAX_HISTORY_COLS) + 1) * _BYTES_PER_CELL + _SPARE_BYTES
        size += min(self._table_bytes, size // 2)  # the limit counts the tables too, and they must not displace rows
        lib.ghostty_terminal_set(self._handle, lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_LINES, ffi.NULL)
        lib.ghostty_terminal_set(self._handle, lib.GHOSTTY_TERMINAL_OPT_SCROLLBACK_MAX_BYTES, ffi.new("size_t*", size))

    def _on_alternate(self) -> bool:
        return bool(self._core.get("active_screen", "int") != lib.GHOSTTY_TERMINAL_SCREEN_PRIMARY)

    def _erase_wide_characters_across(self, cols: int) -> None:
        """The alternate screen is cut and not reflowed, and Ghostty would keep their left halves."""
        cut = [y for y, row in enumerate(self.grid()) if row.cells[cols : cols + 1] == [""]]
        if cut:
            cursor = self.cursor()
            self._write(b"\x1b[m\x1b]8;;\x1b\\" + b"".join(b"\x1b[%d;%dH\x1b[K" % (y + 1, cols) for y in cut))
            self._write(cursor.draw(self.row(cursor.y)).encode())

    @contextmanager
    def _temporarily(self, there: bytes, back: bytes) -> Iterator[None]:
        """Feeds `there`, and afterwards `back`. The C interface shows only the current state, and a copy is slow."""
        cursor = self.cursor()
        back += b"\x1b[m\x1b]8;;\x1b\\" + cursor.draw(self.row(cursor.y)).encode()
        self._write(there)
        try:
            yield
        finally:
            self._write(back)

    def _read_row(self, origin: int, y: int) -> Row:
        ref = self._ref(origin, 0, y)
        return read_row(ref, read_raw_cells(ref, self.cols))

    def _ref(self, origin: int, x: int, y: int) -> Any:
        point = self._point
        point.tag, point.value.x, point.value.y = origin, x, y
        ref = ffi.new("GhosttyGridRef*", [ffi.sizeof("GhosttyGridRef")])
        check(_grid_ref(self._handle, point[0], ref), "grid_ref")
        return ref

    def _format(
        self,
        origin: int,
        first: int,
        last: int,
        emit: int,
        *,
        end: int = 0,
        unwrap: bool = False,
        trim: bool = False,
        open_link: bool = False,
    ) -> bytes:
        start, stop = self._ref(origin, 0, first), self._ref(origin, (end or self.cols) - 1, last)
        self._selection.start, self._selection.end = start[0], stop[0]
        options = self._options
        options.emit, options.unwrap, options.trim = emit, unwrap, trim
        options.extra.screen.hyperlink = open_link
        formatter, text, length = ffi.new("GhosttyFormatter*"), ffi.new("uint8_t**"), ffi.new("size_t*")
        check(lib.ghostty_formatter_terminal_new(ffi.NULL, formatter, self._handle, options[0]), "formatter_new")
        try:
            check(lib.ghostty_formatter_format_alloc(formatter[0], ffi.NULL, text, length), "format")
            return bytes(ffi.buffer(text[0], length[0])) if length[0] else b""
        finally:
            lib.ghostty_free(ffi.NULL, text[0], length[0])
            lib.ghostty_formatter_free(formatter[0])


class _RenderState:
    """Ghostty's render state, which knows the rows that changed since it was last asked."""

    def __init__(self, cols: int, rows: int) -> None:
        self.grid = [Row.blank(cols)] * rows
        self._state, self._rows = ffi.new("GhosttyRenderState*"), ffi.new("GhosttyRenderStateRowIterator*")
        check(lib.ghostty_render_state_new(ffi.NULL, self._state), "render_state_new")
        weakref.finalize(self, lib.ghostty_render_state_free, self._state[0])
        check(lib.ghostty_render_state_row_iterator_new(ffi.NULL, self._rows), "row_iterator_new")
        weakref.finalize(self, lib.ghostty_render_state_row_iterator_free, self._rows[0])

    def changes(self, terminal: Any) -> Iterator[tuple[int, list[int]]]:
        state, y, view = self._state[0], ffi.new("uint16_t*"), ffi.new("GhosttyCellsView*")
        check(lib.ghostty_render_state_update(state, terminal), "render_state_update")
        lib.ghostty_render_state_get(state, lib.GHOSTTY_RENDER_STATE_DATA_ROW_ITERATOR, self._rows)
        while lib.ghostty_render_state_row_iterator_next_dirty(self._rows[0], y):
            lib.ghostty_render_state_row_get(self._rows[0], lib.GHOSTTY_RENDER_STATE_ROW_DATA_CELLS_RAW, view)
            yield y[0], ffi.unpack(view.ptr, view.len)
        lib.ghostty_render_state_clean(state)
