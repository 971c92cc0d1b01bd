"""Draws the list: those that need the user stay at the top, and the projects scroll below them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rich.cells import cell_len
from rich.style import Style

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux.states import State, TaskState
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.task_views import urgent_lines
from ccmux_client.model.labels import context_gauge, count, doing, duration, since
from ccmux_client.model.pull_requests import pull_request_words
from ccmux_client.model.sessions import key_of
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, block, cell
from ccmux_client.widgets.palette import Palette, StateStyle, state_style

_STATE, _AGE, _GAP, _MARGIN = 10, 5, 2, 4
_MIN_DESCRIPTION_COLS = 22


class OptionalColumn(NamedTuple):
    """A column that is left out when the window is narrow."""

    title: str
    widest: int
    right: bool = False


_FACTS = (
    OptionalColumn("queued", 6, right=True),
    OptionalColumn("lines", 13),
    OptionalColumn("branch", 18),
    OptionalColumn("model", 14),
    OptionalColumn("context", 7, right=True),
    OptionalColumn("tokens", 6, right=True),
    OptionalColumn("cost", 6, right=True),
)
_COLUMN_PRIORITY = 1, 0, 6, 4, 2, 5, 3
"""After the first three, a column must leave a third of the width to the description."""


class Columns(NamedTuple):
    name: int
    description: int
    facts: tuple[int, ...]
    """The width of each of `_FACTS`, or 0."""


def _short_model(info: SessionInfo) -> str:
    """Without its provider, and without the agent's name in front unless only a version would follow."""
    model = (info.model or info.agent or "").rpartition("/")[2]
    rest = model.removeprefix(f"{info.agent}-")
    return rest if rest[:1].isalpha() else model


def facts_of(info: SessionInfo) -> tuple[str, str, str, str, str]:
    return (
        info.branch or "",
        _short_model(info),
        context_gauge(info),
        count(info.usage.total) if info.usage else f"~{count(info.turn_tokens)}" if info.turn_tokens else "",
        "" if info.cost is None else _dollars(info.cost, partial=bool(info.unpriced_models)),
    )


def lines_of(info: SessionInfo) -> tuple[str, str]:
    """Added and removed, as `+12` and `-3`. Both are empty if it has changed none."""
    added, removed = info.lines_added or 0, info.lines_removed or 0
    return (f"+{count(added)}", f"-{count(removed)}") if added or removed else ("", "")


def _row_facts(state: DashboardState, info: SessionInfo) -> tuple[str, ...]:
    queued = sum(task.state is TaskState.QUEUED for task in state.tasks.of_session(info))
    queued += len(info.queued)
    return str(queued or ""), " ".join(lines_of(info)).strip(), *facts_of(info)


def _dollars(cost: float, *, partial: bool) -> str:
    """At most six characters. A plus says that some model's price is not in it."""
    return f"${cost:.{2 if cost < (9.99 if partial else 99.99) else 0}f}{'+' * partial}"


def _columns(facts: Sequence[Sequence[str]], names: Sequence[str], width: int, *, agents: bool) -> Columns:
    name = min(max(7, *map(cell_len, names)), max(12, width // 4))
    room = width - _MARGIN - name - _STATE - _AGE - 2 * _GAP - 1
    texts, widths = list(zip(*facts, strict=True)), [0] * len(_FACTS)
    for index in _COLUMN_PRIORITY:
        fact, longest = _FACTS[index], max(map(cell_len, texts[index]))
        wanted = fact.widest if fact.right else min(max(longest, len(fact.title)), fact.widest, max(width // 8, 13))
        # A rough count comes and goes with each turn, and its column must not.
        needed = longest or (fact.title == "tokens" and agents)
        least = _MIN_DESCRIPTION_COLS if index in _COLUMN_PRIORITY[:3] else max(_MIN_DESCRIPTION_COLS, width // 3)
        if needed and room - wanted - _GAP >= least:
            widths[index] = wanted
            room -= wanted + _GAP
    return Columns(name, max(0, room), tuple(widths))


def _cells(texts: Sequence[str], columns: Columns) -> list[str]:
    shown = zip(texts, _FACTS, columns.facts, strict=True)
    return [" " * _GAP + cell(text, width, right=fact.right) if width else "" for text, fact, width in shown]


def _titles(columns: Columns) -> Line:
    start = f"{'':{_MARGIN}}{'session':{columns.name + _GAP}}{'state':{_STATE}}{'for':>{_AGE}}{'':{_GAP}}"
    titles = _cells([fact.title for fact in _FACTS], columns)
    return (Span("".join([start, cell("doing", columns.description), *titles]), DIM),)


@lru_cache(maxsize=512)
def _row(
    info: SessionInfo,
    name: str,
    look: StateStyle,
    age: str,
    description: str,
    facts: tuple[str, ...],
    columns: Columns,
    palette: Palette,
    selected: Style | None,
) -> Line:
    quiet = info.state is State.EXITED and not info.attention
    queued, lines, *others = _cells(facts, columns)
    added, minus, removed = lines.partition("-")
    spans = [
        ("▌ " if selected else "  ", PLAIN),
        (f"{look.mark} ", look.style),
        (cell(name, columns.name) + " " * _GAP, BOLD if info.attention else DIM if quiet else PLAIN),
        (cell(look.word, _STATE), look.style),
        (f"{age:>{_AGE}}{'':{_GAP}}", DIM),
        (cell(description, columns.description), DIM if quiet else PLAIN),
        (queued, PLAIN),
        (added, palette.added),
        (minus + removed, palette.removed),
        ("".join(others) + " ", DIM),
    ]
    if selected and selected.reverse:  # colours in reverse would be a patchwork
        spans = [(text, PLAIN) for text, _ in spans]
    return tuple(Span(text, style + selected, key_of(info)) for text, style in spans)


class _ScrollWindow:
    """Scrolls no further than it must to show the selected line."""

    def __init__(self) -> None:
        self._top = 0

    def show(self, entries: Sequence[SessionInfo | Line], selected: SessionInfo | None, height: int) -> range:
        if selected in entries:
            at, margin = entries.index(selected), min(2, (height - 1) // 2)
            self._top = max(min(self._top, at - margin), at + margin + 1 - height)
        self._top = max(0, min(self._top, len(entries) - height))
        return range(self._top, min(len(entries), self._top + height))


class SessionTableView:
    def __init__(self, palette: Palette) -> None:
        self._palette = palette
        self._windows = _ScrollWindow(), _ScrollWindow()

    def draw(self, state: DashboardState, now: float, width: int, height: int, below: list[Line]) -> list[Line]:
        """The lines `below` follow the sessions, and stay in view."""
        listing, down, height = state.listing, state.feed.down, height - len(below)
        facts = {key_of(info): _row_facts(state, info) for info in listing.order}
        # Every name is measured in its longer form, so that the columns stay as they are when a session waits.
        labels = {key_of(info): _label(info, listing.project_of(info)) for info in listing.order}
        agents, selected = any(info.agent for info in listing.order), listing.current
        columns = _columns(list(facts.values()), list(labels.values()), width, agents=agents)

        def line_of(entry: SessionInfo | Line, pinned: bool) -> Line:
            if not isinstance(entry, SessionInfo):
                return entry
            label = labels[key_of(entry)]
            name = label if pinned and cell_len(label) <= columns.name else entry.name
            look = StateStyle("?", "host down", DIM) if entry.host in down else state_style(entry, self._palette)
            highlight = self._palette.selected if entry is selected else None
            age = duration(now - since(entry))
            age = age if len(age) <= _AGE else age[:-3]
            said = _description(entry, now, columns.description)
            return _row(entry, name, look, age, said, facts[key_of(entry)], columns, self._palette, highlight)

        pinned: list[SessionInfo | Line] = [*listing.urgent, *urgent_lines(state, now, width, max(2, height // 3))]
        rest: list[SessionInfo | Line] = []
        spaced = (
            len(state.tasks.urgent) + len(listing.order) + 2 * len(set(map(listing.project_of, listing.order))) + 2
            <= height
        )
        for group in listing.groups:
            rest += [()] * (spaced and bool(pinned or rest))
            rest += [(Span(f" {one_line(group.title, 200)}", BOLD),), *group.sessions]
        lines = [_titles(columns)] if height > 3 else []
        if pinned and height > 3:
            lines.append((Span(" Needs you", self._palette.waiting, "tab"),))
        room = height - len(lines)
        above = min(len(pinned), max(room - len(rest), room * 2 // 3, selected in pinned))
        for window, entries, size in zip(self._windows, (pinned, rest), (above, room - above), strict=True):
            shown = window.show(entries, selected, size)
            part = [line_of(entries[index], entries is pinned) for index in shown]
            if size > 2 and shown.start:
                part[0] = _more("↑", entries[: shown.start + 1], "pageup")
            if size > 2 and shown.stop < len(entries):
                part[-1] = _more("↓", entries[shown.stop - 1 :], "pagedown")
            lines += part
        gap: list[Line] = [()] * (spaced and len(lines) < height)
        return block([*lines, *gap, *below], width, height + len(below))


def _description(info: SessionInfo, now: float, width: int) -> str:
    """Its pull request comes first, unless the row has to say why the session needs the user."""
    parts = [pull_request_words(info.pull_request, width * 2 // 3) if info.pull_request else "", doing(info, now)]
    return " · ".join(filter(None, parts[::-1] if info.attention in ("waiting", "failed") else parts))


def _label(info: SessionInfo, project: str) -> str:
    """A session's name with its project's, unless it is named after that."""
    folder = project.rpartition(":")[2]
    return project.removesuffix(folder) + info.name if info.name.startswith(folder) else f"{project}/{info.name}"


def _more(arrow: str, hidden: Sequence[SessionInfo | Line], key: str) -> Line:
    return (Span(f"  {arrow} {sum(isinstance(entry, SessionInfo) for entry in hidden)} more", DIM, key),)
