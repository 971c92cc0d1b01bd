"""Draws a session's screen in less room than it has."""

import re
from collections.abc import Sequence
from functools import lru_cache

from rich.color import Color
from rich.style import Style

from ccmux.terminal import style as terminal
from ccmux.terminal.frame import Colour
from ccmux_client.dashboard.lines import Line, Span, block, fit

_SGR = re.compile(r"\x1b\[([\d;:]*)m")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def _colour(colour: Colour) -> Color | None:
    if colour is None:
        return None
    return Color.from_rgb(*colour) if isinstance(colour, tuple) else Color.from_ansi(colour)


@lru_cache(maxsize=4096)
def _style(pen: terminal.Style, coloured: bool) -> Style:
    return Style(
        color=_colour(pen.foreground) if coloured else None,
        bgcolor=_colour(pen.background) if coloured else None,
        bold=pen.bold,
        dim=pen.dim,
        italic=pen.italic,
        underline=bool(pen.underline),
        reverse=pen.inverse,
        conceal=pen.invisible,
        strike=pen.strikethrough,
    )


@lru_cache(maxsize=2048)
def styled_row(row: str, width: int, coloured: bool) -> Line:
    pen, spans = terminal.PLAIN, []
    for index, part in enumerate(_SGR.split(row)):
        if index % 2:
            pen = terminal.apply_sgr(pen, part)
        elif part:
            spans.append(Span(_CONTROL.sub(" ", part), _style(pen, coloured)))
    return fit(spans, width)


@lru_cache(maxsize=2048)
def _blank(row: str) -> bool:
    return not _SGR.sub("", row).strip(" │┃")


def latest_rows(rows: Sequence[str], height: int) -> list[str]:
    """The rows nearest the bottom. Blank ones go first, since agents leave a gulf above their input box."""
    kept = list(rows)
    while kept and _blank(kept[-1]):
        kept.pop()
    if len(kept) > height:
        kept = [row for y, row in enumerate(kept) if not (_blank(row) and (y == 0 or _blank(kept[y - 1])))]
    if len(kept) > height and height < 16:
        kept = [row for row in kept if not _blank(row)]
    return kept[max(0, len(kept) - height) :]


@lru_cache(maxsize=32)
def draw_screen(rows: tuple[str, ...], width: int, height: int, coloured: bool) -> list[Line]:
    lines = [styled_row(row, width, coloured) for row in latest_rows(rows, height)]
    return lines + block([], width, height - len(lines))
