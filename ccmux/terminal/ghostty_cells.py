"""Reads rows out of Ghostty's terminal core, through its C interface."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pyghostty import ffi, lib
from pyghostty.core import init_sized

from ccmux.terminal.frame import Colour
from ccmux.terminal.row import Row
from ccmux.terminal.style import PLAIN, Style

_RAW_STYLE = init_sized("GhosttyStyle")
"""Made once, since that takes longer than all the rest of reading a cell."""


def read_row(ref: Any, raw_cells: Sequence[int]) -> Row:
    """`ref` is a grid reference to the row, and is moved along it."""
    cells, styles = [], []
    by_id = {0: PLAIN}
    for x, (text, style_id, fill, has_marks, has_link) in enumerate(map(_decode, raw_cells)):
        style = fill or by_id.get(style_id)
        if style is None:
            ref.x = x
            lib.ghostty_grid_ref_style(ref, _RAW_STYLE)
            style = by_id[style_id] = read_style(_RAW_STYLE)
        if has_marks:
            ref.x = x
            text = "".join(map(chr, _read_array(lib.ghostty_grid_ref_graphemes, ref, "uint32_t[]")))
        if has_link:
            ref.x = x
            link = bytes(_read_array(lib.ghostty_grid_ref_hyperlink_uri, ref, "uint8_t[]"))
            style = style._replace(link=link.decode(errors="replace"))
        cells.append(text)
        styles.append(style)
    gap = _get(raw_cells[-1], lib.GHOSTTY_CELL_DATA_WIDE, "int*") == lib.GHOSTTY_CELL_WIDE_SPACER_HEAD
    if gap:
        styles[-1] = PLAIN
    return Row(cells, styles, is_wrapped(ref), gap)


def is_wrapped(ref: Any) -> bool:
    raw_row, wrapped = ffi.new("GhosttyRow*"), ffi.new("bool*")
    lib.ghostty_grid_ref_row(ref, raw_row)
    lib.ghostty_row_get(raw_row[0], lib.GHOSTTY_ROW_DATA_WRAP, wrapped)
    return bool(wrapped[0])


def has_text(ref: Any) -> bool:
    """True also for the right half of a wide character."""
    cell = ffi.new("GhosttyCell*")
    lib.ghostty_grid_ref_cell(ref, cell)
    return _decode(cell[0])[0] != " "


def empty_cells_ending(ref: Any, cols: int, most: int) -> int:
    """How many cells at the end of the row have no character, no style and no colour, up to `most`."""
    cell, most = ffi.new("GhosttyCell*"), min(most, cols)
    for count in range(most):
        ref.x = cols - 1 - count
        lib.ghostty_grid_ref_cell(ref, cell)
        if cell[0]:
            return count
    return most


def read_raw_cells(ref: Any, cols: int) -> list[int]:
    cells = ffi.new("GhosttyCell[]", cols)
    read = lib.ghostty_grid_ref_cell
    for x in range(cols):
        ref.x = x
        read(ref, cells + x)
    return list(cells)


def read_style(raw: Any) -> Style:
    colours = _colour(raw.fg_color), _colour(raw.bg_color), _colour(raw.underline_color)
    flags = raw.bold, raw.faint, raw.italic, raw.blink, raw.inverse, raw.invisible, raw.strikethrough, raw.overline
    return Style(*colours, *flags, raw.underline)


def _colour(raw: Any) -> Colour:
    if raw.tag == lib.GHOSTTY_STYLE_COLOR_RGB:
        return raw.value.rgb.r, raw.value.rgb.g, raw.value.rgb.b
    return int(raw.value.palette) if raw.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE else None


@lru_cache(maxsize=8192)
def _decode(cell: int) -> tuple[str, int, Style | None, bool, bool]:
    """A cell's text and style id, the colour that it was erased with, and whether it has marks and a link."""
    content = _get(cell, lib.GHOSTTY_CELL_DATA_CONTENT_TAG, "int*")
    fill = None
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        fill = Style(background=_get(cell, lib.GHOSTTY_CELL_DATA_COLOR_PALETTE, "uint8_t*"))
    elif content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        rgb = _get(cell, lib.GHOSTTY_CELL_DATA_COLOR_RGB, "uint8_t(*)[3]")
        fill = Style(background=(rgb[0], rgb[1], rgb[2]))
    right_half = _get(cell, lib.GHOSTTY_CELL_DATA_WIDE, "int*") == lib.GHOSTTY_CELL_WIDE_SPACER_TAIL
    return (
        "" if right_half else chr(_get(cell, lib.GHOSTTY_CELL_DATA_CODEPOINT, "uint32_t*") or 0x20),
        _get(cell, lib.GHOSTTY_CELL_DATA_STYLE_ID, "uint16_t*"),
        fill,
        content == lib.GHOSTTY_CELL_CONTENT_CODEPOINT_GRAPHEME and not right_half,
        _get(cell, lib.GHOSTTY_CELL_DATA_HAS_HYPERLINK, "bool*"),
    )


def _get(cell: int, key: int, pointer_type: str) -> Any:
    out = ffi.new(pointer_type)
    lib.ghostty_cell_get(cell, key, out)
    return out[0]


def _read_array(read: Any, ref: Any, array_type: str) -> list[int]:
    length = ffi.new("size_t*")
    read(ref, ffi.NULL, 0, length)
    values = ffi.new(array_type, length[0])
    read(ref, values, len(values), length)
    return list(values)
