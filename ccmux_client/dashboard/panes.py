"""Draws sessions' screens: the selected one with what it asks, or a grid of several."""

import math
import time
from collections.abc import Sequence
from typing import NamedTuple

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux.wire.preview import MOST_PREVIEWS
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.table import facts_of, lines_of
from ccmux_client.dashboard.task_views import work_lines
from ccmux_client.model.answers import ShownRequest
from ccmux_client.model.labels import doing, duration, name_of, request_title, since
from ccmux_client.model.sessions import key_of
from ccmux_client.widgets.lines import BOLD, DIM, Line, Span, beside, block, clip, fit, spread, width_of
from ccmux_client.widgets.palette import state_style
from ccmux_client.widgets.request import request_options, request_text
from ccmux_client.widgets.screens import draw_screen

_MIN_TILE_SIZE = 26, 7
_GOOD_TILE_COLS = 40
_MIN_SCREEN_ROWS = 10


def _title(info: SessionInfo, name: Span, rule: Span, width: int) -> Line:
    branch, model, context, tokens, cost = facts_of(info)
    counts = [
        " ".join(filter(None, lines_of(info))),
        context and f"context {context}",
        tokens and f"{tokens} tokens",
        cost,
    ]
    names = ["" if info.agent == model else info.agent, model, "" if branch == info.name else branch]
    facts = list(filter(None, [*names, *counts]))
    while len(facts) > 2 and width_of([name, Span(" · ".join(facts))]) + 5 > width:
        del facts[0]
    about = one_line(" · ".join(facts) if info.agent else " ".join(info.command), 200)
    return spread(
        (rule, name), (Span(f" {clip(about, width - width_of([name]) - 5)} " * bool(about), DIM), rule), width, rule
    )


def card_height(state: DashboardState, width: int) -> int:
    """The rows that the selected session's request needs to be there in full."""
    if not (shown := state.guard.shown):
        return 0
    options = request_options(shown.request, width - 4, state.palette, ready=False)
    return len(request_text(shown.text, width - 4, state.palette)) + len(options) + 2


def draw_pane(state: DashboardState, info: SessionInfo | None, width: int, height: int) -> list[Line]:
    """With no session, it is that of a task which has none."""
    if info is None:
        rule = Span("─", DIM)
        title = fit([rule, Span(" no session ", DIM)], width, rule)
        return block([title, *work_lines(state, None, time.time(), width, height)], width, height)
    rows = state.previews.rows(key_of(info))
    if state.guard.shown:
        top = _card(state, info, state.guard.shown, width, height)
        rows = rows if height - len(top) >= _MIN_SCREEN_ROWS else ()
    else:
        top = [_title(info, Span(f" {name_of(info)} ", BOLD), Span("─", DIM), width)]
        if work := work_lines(state, info, time.time(), width, (height - 1) // 2):
            top += [*work, (Span("─" * width, DIM),)][: height - 1]
    return top + draw_screen(rows, width, height - len(top), state.palette.coloured)


def _card(state: DashboardState, info: SessionInfo, shown: ShownRequest, width: int, height: int) -> list[Line]:
    style, inner = state.palette.waiting, width - 4
    text = request_text(shown.text, inner, state.palette)
    options = request_options(shown.request, inner, state.palette, ready=shown.ready)
    body = [*text[:height], *([()] if len(text) + len(options) < height - 2 else []), *options]
    if (hidden := len(body) + max(0, len(text) - height) - (height - 2)) > 0:
        body[height - 3 :] = [(Span(f"… {hidden + 1} more lines: v shows them", style, "v"),)]
    title = _title(info, Span(f" {request_title(info, shown.request)} ", style), Span("─", style), width - 2)
    rows = [(Span("│ ", style), *fit(line, inner), Span(" │", style)) for line in body]
    return [(Span("╭", style), *title, Span("╮", style)), *rows, (Span(f"╰{'─' * (width - 2)}╯", style),)]


class TileGrid(NamedTuple):
    across: int
    down: int

    @classmethod
    def for_room(cls, sessions: int, width: int, height: int) -> "TileGrid":
        sessions, side = min(sessions, MOST_PREVIEWS), math.isqrt(MOST_PREVIEWS)
        most_down = max(1, min(side, height // _MIN_TILE_SIZE[1]))
        across = max(min(math.ceil(math.sqrt(sessions)), width // _GOOD_TILE_COLS), math.ceil(sessions / most_down))
        across = max(1, min(across, side, width // _MIN_TILE_SIZE[0]))
        return cls(across, min(most_down, math.ceil(sessions / across)))


def draw_grid(
    state: DashboardState, page: Sequence[SessionInfo], grid: TileGrid, now: float, width: int, height: int
) -> list[Line]:
    lines: list[Line] = []
    for y in range(grid.down):
        row = page[y * grid.across : (y + 1) * grid.across]
        tall = _share(height, grid.down, y)
        tiles = [_tile(state, info, now, _share(width, grid.across, x), tall) for x, info in enumerate(row)]
        lines += beside(*tiles) if len(row) == grid.across else block(beside(*tiles), width, tall)
    return lines


def _share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)


def _tile(state: DashboardState, info: SessionInfo, now: float, width: int, height: int) -> list[Line]:
    key, look = key_of(info), state_style(info, state.palette)
    selected = key == state.listing.selected
    corners, across, side = ("┏┓┗┛", "━", "┃") if selected else ("╭╮╰╯", "─", "│")
    style = look.style if info.attention else BOLD if selected else DIM
    rule, edge = Span(across, style, key), Span(side, style, key)
    word = "host down" if info.host in state.feed.down else f"{look.word} {duration(now - since(info))}"
    name = Span(f" {name_of(info)} ", BOLD + state.palette.selected if selected else BOLD, key)
    top = spread((Span(f" {look.mark}", look.style, key), name), (Span(f" {word} ", look.style, key),), width - 2, rule)
    said = clip(one_line(doing(info, now), width), width - 4)
    bottom = fit([Span(f" {said} ", style, key)] if said else [], width - 2, rule)
    screen = draw_screen(state.previews.rows(key), width - 2, height - 2, state.palette.coloured)
    ends = [Span(corner, style, key) for corner in corners]
    return [(ends[0], *top, ends[1]), *((edge, *line, edge) for line in screen), (ends[2], *bottom, ends[3])]
