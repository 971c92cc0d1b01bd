"""Lays out the whole screen."""

import time
from collections import Counter

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux.states import State, TaskState
from ccmux_client.dashboard import texts
from ccmux_client.dashboard.keys import relevant_keys
from ccmux_client.dashboard.panes import TileGrid, card_height, draw_grid, draw_pane
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.table import SessionTableView
from ccmux_client.dashboard.task_views import TaskTableView, unstarted_lines, urgent_lines
from ccmux_client.model.labels import count, is_busy
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.diff_view import DiffView
from ccmux_client.widgets.lines import (
    BOLD,
    DIM,
    PLAIN,
    Line,
    Span,
    Target,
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
from ccmux_client.widgets.request import answer_keys

_SIDE_BY_SIDE_COLS = 160
_MIN_PANE_ROWS = _MIN_LIST_ROWS = 5
_MIN_BODY_ROWS = 3
_MIN_SIZE = 24, 7


def _rows_needed(state: DashboardState) -> int:
    """With room for every heading, the pane stays where it is when a session begins to wait."""
    listing = state.listing
    projects = {listing.project_of(one) for one in listing.order}
    return len(listing.order) + len(state.tasks.urgent) + len(projects) + 2


class Page:
    """Remembers what it last drew, since that is what keys and clicks refer to."""

    def __init__(self, state: DashboardState) -> None:
        self.lines: list[Line] = []
        self.previewed: list[SessionKey] = []
        self.order: list[SessionInfo] = []
        self.across = 1
        self.body_top = 1
        self.screenful = 1
        self.request_in_full = False
        self._state = state
        self._table = SessionTableView(state.palette)
        self._task_table = TaskTableView()

    def draw(self, width: int, height: int) -> None:
        state = self._state
        self.previewed, self.order, self.across, self.request_in_full = [], state.listing.order, 1, False
        if width < _MIN_SIZE[0] or height < _MIN_SIZE[1]:
            self.lines = block([self._summary(width)], width, height)
            return
        top = [self._summary(width), *self._host_problems(width)[: height // 4]]
        bottom = self._bottom(width)[len(top) + _MIN_BODY_ROWS - height :]
        self.body_top = len(top)
        body = self._body(width, height - len(top) - len(bottom))
        if state.pager:  # only now is it known whether there is more of it
            bottom = self._bottom(width)[-len(bottom) :]
        self.lines = [*top, *body, *(fit(line, width) for line in bottom)]

    def target(self, x: int, y: int) -> Target:
        if y >= len(self.lines):
            return None
        # A screen's own text has no target, but the edge of its tile has.
        return target_at(self.lines[y], x) or next(
            (found for at in range(x, -1, -1) if self._state.grid and (found := target_at(self.lines[y], at))), None
        )

    def _body(self, width: int, height: int) -> list[Line]:
        state = self._state
        if state.pager:
            self.previewed = [state.pager.about[0]] if state.pager.about else []
            lines = state.pager.draw(width, height)
            self.request_in_full = bool(state.pager.about) and state.pager.at_end
            return lines
        info = state.current
        if not (state.task or info):
            below = [] if state.showing_tasks else unstarted_lines(state, time.time(), width, height // 2)
            urgent = [] if state.showing_tasks else urgent_lines(state, time.time(), width, height // 3)
            above = [fit([Span(" Needs you", state.palette.waiting, "tab")], width), *urgent] if urgent else []
            return above + centred(texts.nothing_listed(state), width, height - len(above) - len(below)) + below
        if info and state.grid and not state.showing_tasks:
            return self._grid(info, width, height)
        if width >= _SIDE_BY_SIDE_COLS:
            left = min(width - 83, max(112, min(width - 123, 140)))
            table = self._list(left, height)
            return beside(table, [(Span(" │ ", DIM),)] * height, self._pane(info, width - left - 3, height))
        wanted = _rows_needed(state)
        if state.showing_tasks:
            wanted = len(state.tasks.order) + 1
        elif unstarted := len(state.tasks.without_session):
            wanted += unstarted + 1
        tall = min(wanted, height // 2) if height >= 2 * _MIN_PANE_ROWS else height
        if (spare := height - card_height(state, width)) >= _MIN_LIST_ROWS and tall < height:
            tall = min(tall, spare)
        return self._list(width, tall) + (self._pane(info, width, height - tall) if tall < height else [])

    def _list(self, width: int, height: int) -> list[Line]:
        self.screenful = max(1, height - 4)
        state, now = self._state, time.time()
        if state.showing_tasks:
            return self._task_table.draw(state, now, width, height)
        unstarted = unstarted_lines(state, now, width, max(height // 3, height - _rows_needed(state)))
        return self._table.draw(state, now, width, height, unstarted)

    def _pane(self, info: SessionInfo | None, width: int, height: int) -> list[Line]:
        self.previewed = [key_of(info)] if info else []
        self.request_in_full = card_height(self._state, width) <= height
        return draw_pane(self._state, info, width, height)

    def _grid(self, selected: SessionInfo, width: int, height: int) -> list[Line]:
        grid = TileGrid.for_room(len(self.order), width, height)
        self.across, self.screenful = grid.across, grid.across * grid.down
        pages = self._state.listing.pages(self.screenful)
        page = next(page for page in pages if selected in page)
        self.order, self.previewed = [info for one in pages for info in one], [key_of(info) for info in page]
        return draw_grid(self._state, page, grid, time.time(), width, height)

    def _summary(self, width: int) -> Line:
        state, palette = self._state, self._state.palette
        known = [info for info in state.listing.all if info.host not in state.feed.down]
        urgent = Counter(info.attention for info in known)
        urgent.update("failed" if task.state.ended else "waiting" for task in state.tasks.urgent)
        calm = [info.state for info in known if not (info.attention or is_busy(info))]
        counts = [
            ("◆", urgent["waiting"], "waiting", palette.waiting),
            ("✗", urgent["failed"], "failed", palette.failed),
            ("✓", urgent["done"], "done", palette.done + BOLD),
            ("●", sum(map(is_busy, known)), "working", palette.busy),
            ("·", sum(task.state is TaskState.QUEUED for task in state.tasks.all), "queued", PLAIN),
            ("○", calm.count(State.IDLE) + calm.count(State.ERROR), "idle", DIM),
            ("■", calm.count(State.EXITED), "ended", DIM),
        ]
        name = (Span(" ccmux", BOLD), Span(" demo: recordings" if state.demo else "", PLAIN))
        for words in (True, False):
            parts = [
                Span(f"  {mark} {n}{f' {word}' * words}", style, "t" if word == "queued" else "tab")
                for mark, n, word, style in counts
                if n
            ]
            if width_of(left := (*name, *parts)) < width:
                break
        tokens = sum(info.usage.total for info in state.listing.all if info.usage)
        cost = sum(info.cost or 0 for info in state.listing.all)
        more = "+" * any(info.unpriced_models for info in state.listing.all)
        totals = [f"{count(tokens)} tokens" if tokens else "", f"${cost:.2f}{more}" if cost else ""]
        if width_of(left) + len("".join(totals)) + 6 > width:
            del totals[0]
        return spread(left, (Span(f"  {' · '.join(filter(None, totals))} ", DIM),), width)

    def _host_problems(self, width: int) -> list[Line]:
        state, lines = self._state, []
        for host, reason in state.feed.down.items():
            what = Span(f" {one_line(host or 'the server')} is down", state.palette.failed)
            lines.append(fit([what, Span(clip(f"  {one_line(reason, width)}", width - width_of([what])), DIM)], width))
        notices = state.feed.restart_notices()
        return lines + [fit([Span(f" {one_line(notice)}", state.palette.failed)], width) for notice in notices]

    def _bottom(self, width: int) -> list[Line]:
        state = self._state
        if state.form:
            return state.form.draw(width, state.palette)
        if notice := state.notice:
            style = state.palette.failed if notice.problem else PLAIN
            return [(Span(f" {row}", style),) for row in wrap(one_line(notice.text, 600), width - 2)]
        if isinstance(state.pager, DiffView):  # it draws its own keys
            return []
        shown = state.guard.shown if not state.pager or state.pager.about else None
        answers = hints(answer_keys(shown.request), width, state.palette.waiting) if shown and shown.ready else ()
        always = hints([("esc", "back")] if state.pager else [("?", "keys"), ("q", "quit")], width)
        others = hints(relevant_keys(state), width - width_of(answers) - width_of(always))
        return [spread(answers + others, always, width)]
