"""Draws the tab bar: each tab's number and name, and a mark on the tabs in which something needs the user."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux_client.model.sessions import most_urgent_first
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, clip, fit, width_of
from ccmux_client.widgets.palette import Palette, state_style

_NAME_COLS = 40, 24, 16, 12, 10
"""The widths that names are cut to, tried in turn until all tabs fit."""
_CURRENT = BOLD + Style(reverse=True)
_NEW = Span(" + ", DIM, "new")


class TabLabel(NamedTuple):
    name: str
    sessions: Sequence[SessionInfo]


def _shortened(name: str, cols: int) -> str:
    """Cuts out the middle, since names often differ only at their ends."""
    if cell_len(name) <= cols:
        return name
    end = name[len(name) - cols // 3 :]
    return clip(name, cols - cell_len(end)).replace(" …", "…") + end


def draw_tab_bar(tabs: Sequence[TabLabel], current: int, width: int, palette: Palette) -> Line:
    """Tabs that do not fit are counted at either end. A span's target is the index of a tab, as text, or `new`."""

    def mark(indexes: range, target: int) -> Line:
        urgent = most_urgent_first(info for index in indexes for info in tabs[index].sessions)
        styles = (state_style(info, palette) for info in urgent[:1])
        return tuple(
            Span(f"{sign} ", style + _CURRENT if target == current else style, str(target)) for sign, _, style in styles
        )

    def label(index: int, name_cols: int) -> Line:
        text = f" {index + 1} {_shortened(one_line(tabs[index].name), name_cols)} "
        return Span(text, _CURRENT if index == current else PLAIN, str(index)), *mark(range(index, index + 1), index)

    def row(first: int, end: int, name_cols: int) -> Line:
        before, after = range(first), range(end, len(tabs))
        left = (Span(f"‹{len(before)} ", DIM, str(first - 1)), *mark(before, first - 1)) if before else ()
        right = (Span(f" {len(after)}› ", DIM, str(end)), *mark(after, end)) if after else ()
        return *left, *(span for index in range(first, end) for span in label(index, name_cols)), *right, _NEW

    for name_cols in _NAME_COLS:
        if width_of(line := row(0, len(tabs), name_cols)) <= width:
            return fit(line, width)
    # The tabs are shown a page at a time, so that a click on one does not move the others.
    first, name_cols = 0, _NAME_COLS[-1]
    for end in range(2, len(tabs) + 1):
        if width_of(row(first, end, name_cols)) > width:
            if end - 1 > current:
                end -= 1
                break
            first = end - 1
    else:
        end = len(tabs)
    lines = (row(first, end, cols) for cols in range(name_cols, 0, -1))
    return fit(next((line for line in lines if width_of(line) <= width), label(current, name_cols)), width)
