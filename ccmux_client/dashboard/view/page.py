"""Lays out the whole screen."""

import time
from collections import Counter

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux_client.dashboard.view import texts
from ccmux_client.dashboard.view.panes import TileGrid, card_height, draw_grid, draw_pane
from ccmux_client.dashboard.view.state import DashboardState
from ccmux_client.dashboard.view.table import SessionTableView
from ccmux_client.dashboard.widgets.lines import (
    BOLD,
    DIM,
    PLAIN,
    Line,
    Span,
    beside,
    block,
    centred,
    clip,
    fit,
    hints,
    spread,
    target_at,
    width_of,
    wrap,
)
from ccmux_client.dashboard.widgets.request import answer_keys
from ccmux_client.model.labels import count
from ccmux_client.model.session_list import urgency
from ccmux_client.model.sessions import SessionKey, key_of

_SIDE_BY_SIDE = 160
_LEAST_PANE = _LEAST_LIST = 5
_LEAST_BODY = 3
_SMALLEST = 24, 7


class Page:
    """Remembers what it last drew, since that is what keys and clicks refer to."""

    def __init__(self, board: DashboardState) -> None:
        self.lines: list[Line] = []
        self.previewed: list[SessionKey] = []
        self.order: list[SessionInfo] = []
        self.across = 1
        self.screenful = 1
        self.request_in_full = False
        self._board = board
        self._table = SessionTableView(board.palette)

    def draw(self, width: int, height: int) -> None:
        board = self._board
        self.previewed, self.order, self.across, self.request_in_full = [], board.roster.order, 1, False
        if width < _SMALLEST[0] or height < _SMALLEST[1]:
            self.lines = block([self._summary(width)], width, height)
            return
        top = [self._summary(width), *self._outages(width)[: height // 4]]
        bottom = self._bottom(width)[len(top) + _LEAST_BODY - height :]
        body = self._body(width, height - len(top) - len(bottom))
        self.lines = [*top, *body, *(fit(line, width) for line in bottom)]

    def target(self, x: int, y: int) -> SessionKey | str | None:
        if y >= len(self.lines):
            return None
        # A screen's own text has no target, but the edge of its tile has.
        return target_at(self.lines[y], x) or next(
            (found for at in range(x, -1, -1) if self._board.grid and (found := target_at(self.lines[y], at))), None
        )

    def _body(self, width: int, height: int) -> list[Line]:
        board, roster = self._board, self._board.roster
        if board.reader:
            self.previewed = [board.reader.about[0]] if board.reader.about else []
            lines = board.reader.draw(width, height)
            self.request_in_full = bool(board.reader.about) and board.reader.at_end
            return lines
        if (info := roster.current) is None:
            return centred(texts.nothing_listed(board), width, height)
        if board.grid:
            return self._grid(info, width, height)
        if width >= _SIDE_BY_SIDE:
            left = min(width - 83, max(112, min(width - 123, 140)))
            table = self._list(left, height)
            return beside(table, [(Span(" │ ", DIM),)] * height, self._pane(info, width - left - 3, height))
        # With room for every heading, the pane stays where it is when a session begins to wait.
        wanted = len(roster.order) + len({roster.project_of(one) for one in roster.order}) + 2
        tall = min(wanted, height // 2) if height >= 2 * _LEAST_PANE else height
        if (spare := height - card_height(board, width)) >= _LEAST_LIST and tall < height:
            tall = min(tall, spare)
        return self._list(width, tall) + (self._pane(info, width, height - tall) if tall < height else [])

    def _list(self, width: int, height: int) -> list[Line]:
        self.screenful = max(1, height - 4)
        return self._table.draw(self._board.roster, self._board.feed.down, time.time(), width, height)

    def _pane(self, info: SessionInfo, width: int, height: int) -> list[Line]:
        self.previewed = [key_of(info)]
        self.request_in_full = card_height(self._board, width) <= height
        return draw_pane(self._board, info, width, height)

    def _grid(self, selected: SessionInfo, width: int, height: int) -> list[Line]:
        grid = TileGrid.for_room(len(self.order), width, height)
        self.across, self.screenful = grid.across, grid.across * grid.down
        pages = self._board.roster.pages(self.screenful)
        page = next(page for page in pages if selected in page)
        self.order, self.previewed = [info for one in pages for info in one], [key_of(info) for info in page]
        return draw_grid(self._board, page, grid, time.time(), width, height)

    def _summary(self, width: int) -> Line:
        board, palette = self._board, self._board.palette
        known = [info for info in board.roster.all if info.host not in board.feed.down]
        urgencies = Counter(map(urgency, known))
        counts = [
            ("◆", urgencies[3], "waiting", palette.waiting),
            ("✗", sum(info.state is State.ERROR for info in known), "failed", palette.failed),
            ("✓", urgencies[1], "done", palette.done + BOLD),
            ("●", sum(info.state.busy for info in known), "working", palette.busy),
            ("○", sum(info.state is State.IDLE and not info.unseen for info in known), "idle", DIM),
            ("■", sum(info.state is State.EXITED for info in known), "ended", DIM),
        ]
        name = (Span(" ccmux", BOLD), Span(" demo: recordings" if board.demo else "", PLAIN))
        for words in (True, False):
            parts = [Span(f"  {mark} {n}{f' {word}' * words}", style, "tab") for mark, n, word, style in counts if n]
            if width_of(left := (*name, *parts)) < width:
                break
        tokens = sum(info.usage.total for info in board.roster.all if info.usage)
        cost = sum(info.cost or 0 for info in board.roster.all)
        totals = [f"{count(tokens)} tokens" if tokens else "", f"${cost:.2f}" if cost else ""]
        if width_of(left) + len("".join(totals)) + 6 > width:
            del totals[0]
        return spread(left, (Span(f"  {' · '.join(filter(None, totals))} ", DIM),), width)

    def _outages(self, width: int) -> list[Line]:
        lines = []
        for host, reason in self._board.feed.down.items():
            what = Span(f" {one_line(host or 'the server')} is down", self._board.palette.failed)
            lines.append(fit([what, Span(clip(f"  {one_line(reason, width)}", width - width_of([what])), DIM)], width))
        return lines

    def _bottom(self, width: int) -> list[Line]:
        board = self._board
        if board.form:
            return board.form.draw(width, board.palette)
        if notice := board.notice:
            style = board.palette.failed if notice.problem else PLAIN
            return [(Span(f" {row}", style),) for row in wrap(one_line(notice.text, 600), width - 2)]
        shown = board.shown if not board.reader or board.reader.about else None
        answers = hints(answer_keys(shown.request), width, board.palette.waiting) if shown and shown.ready else ()
        always = hints([("esc", "back")] if board.reader else [("?", "keys"), ("q", "quit")], width)
        others = hints(texts.relevant_keys(board), width - width_of(answers) - width_of(always))
        return [spread(answers + others, always, width)]
