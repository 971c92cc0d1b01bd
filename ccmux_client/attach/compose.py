"""Composes the picture of a workspace: its panes, their borders, the sidebar, and whatever lies over them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from rich.cells import cell_len
from rich.style import Style

from ccmux.base.text import one_line
from ccmux.terminal.blocks import Picture, Rect, RowBlock, Runs
from ccmux.terminal.modes import APPLICATION_CURSOR, BRACKETED_PASTE, CURSOR_VISIBLE, FOCUS_EVENTS, Modes
from ccmux.wire.attach import PaneScreen
from ccmux_client.attach.mouse import ALL_MOTION, DRAGS, SGR_ENCODING
from ccmux_client.attach.pane import Pane
from ccmux_client.attach.sidebar import UNKNOWN_STATE, draw_sidebar
from ccmux_client.attach.tab_bar import TabLabel, draw_tab_bar
from ccmux_client.attach.workspace import Arrangement, Panel, Workspace
from ccmux_client.model.labels import full_name, name_of
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, clip, fit, spread, wrap
from ccmux_client.widgets.palette import Palette, state_style

_ALWAYS_ON = {DRAGS, SGR_ENCODING, FOCUS_EVENTS}
_OF_THE_FOCUSED_PANE = {APPLICATION_CURSOR, BRACKETED_PASTE, CURSOR_VISIBLE, ALL_MOTION}
_MAX_NOTICE_ROWS = 3
_REVERSE = Style(reverse=True)


def draw_panels(workspace: Workspace, arrangement: Arrangement, palette: Palette, now: float) -> list[Panel]:
    """All but the panes' own rows, from the bottom up. It changes far less often than they do."""
    panels = [*_sidebar(workspace, arrangement, palette, now), *_borders(arrangement)]
    if bar := arrangement.tab_bar:
        panels.append(Panel(bar, [draw_tab_bar(_tab_labels(workspace), workspace.current_tab, bar.cols, palette)]))
    for number, area in arrangement.screens.items():
        pane = workspace.panes[number]
        if frame := arrangement.frames.get(number):
            title = _title(workspace, pane, frame.cols, palette)
            panels.append(Panel(frame._replace(rows=1), [title]))
        if pane.problem:
            lines: list[Line] = [(Span(row, _REVERSE),) for row in wrap(pane.problem, area.cols)[: area.rows]]
            panels.append(Panel(area._replace(rows=len(lines)), lines))
    if workspace.overlay:
        panels.append(workspace.overlay.draw(palette))
    if workspace.notice:
        area, lines = notice_panel(workspace.notice, workspace.size)
        in_the_way = arrangement.screens[workspace.focus].y + workspace.focused.screen.cursor[1] >= area.y
        panels.append(Panel(area._replace(y=min(1, area.y)) if in_the_way else area, lines))
    return panels


def notice_panel(text: str, size: tuple[int, int]) -> Panel:
    """At the bottom right, where it is least likely to cover what the user is typing."""
    cols, rows = size
    wrapped = wrap(one_line(text, _MAX_NOTICE_ROWS * cols), cols - 2)[: min(rows, _MAX_NOTICE_ROWS)]
    width = min(cols, max(map(cell_len, wrapped)) + 2)
    lines = [fit([Span(f" {row}", _REVERSE)], width, Span(" ", _REVERSE)) for row in wrapped]
    return Panel(Rect(cols - width, rows - len(lines), width, len(lines)), lines)


def as_blocks(panels: Iterable[Panel]) -> list[RowBlock]:
    return [RowBlock(area, tuple(_runs(line, area.cols) for line in lines[: area.rows])) for area, lines in panels]


def compose(workspace: Workspace, arrangement: Arrangement, panels: list[RowBlock]) -> Picture:
    blocks = [
        RowBlock(area, workspace.panes[number].rows_within(area.cols)) for number, area in arrangement.screens.items()
    ]
    area, screen = arrangement.screens[workspace.focus], workspace.focused.screen
    if arrangement.tab_bar and area.y == screen.cursor[1] == 0:  # the bar would hide a new shell's prompt
        area = area._replace(y=1, rows=area.rows - 1)
        blocks = [RowBlock(area, workspace.focused.rows_within(area.cols)[: area.rows])]
    cursor = area.x + min(screen.cursor[0], area.cols - 1), area.y + min(screen.cursor[1], area.rows - 1)
    modes = Modes(private=_ALWAYS_ON | {BRACKETED_PASTE}) if workspace.keys_go_to_overlay else _modes_for(screen)
    return Picture(blocks + panels, cursor, modes)


def _modes_for(screen: PaneScreen) -> Modes:
    """The terminal then sends keys as the focused program wants them. Autowrap is off, so that no row can scroll it."""
    private = _ALWAYS_ON | _OF_THE_FOCUSED_PANE.intersection(screen.modes)
    return Modes(
        private=private - {DRAGS} if ALL_MOTION in private else private,
        application_keypad=screen.application_keypad,
        modify_other_keys=screen.modify_other_keys,
        cursor_shape=screen.cursor_shape,
        kitty_stacks=([screen.kitty_flags], [0]),
    )


def _tab_labels(workspace: Workspace) -> list[TabLabel]:
    model, labels = workspace.model, []
    for tab in workspace.tabs():
        infos = {number: model.get(pane.key.uid, pane.host) for number, pane in tab.panes.items()}
        name = name_of(info) if (info := infos[tab.focus]) else full_name(tab.panes[tab.focus].host, "…")
        labels.append(
            TabLabel(tab.name or name, [info for info in infos.values() if info and info.host not in model.down])
        )
    return labels


def _sidebar(workspace: Workspace, arrangement: Arrangement, palette: Palette, now: float) -> Iterator[Panel]:
    if area := arrangement.sidebar:
        listing, shown = workspace.listing(), {pane.key for pane in workspace.panes.values()}
        listing.selected = workspace.focused.key
        model, size = workspace.model, (area.cols, area.rows)
        yield Panel(area, draw_sidebar(listing, model.down, shown, size, palette, now, model.urgent_tasks()))
        yield _upright_border(Rect(area.cols, area.y, 1, area.rows), arrangement)


def _borders(arrangement: Arrangement) -> Iterator[Panel]:
    return (_upright_border(border.area, arrangement) for border in arrangement.borders if border.split.side_by_side)


def _upright_border(area: Rect, arrangement: Arrangement) -> Panel:
    """It joins the rows that have the names of the panes on either side."""
    frames = arrangement.frames.values()
    left = {frame.y for frame in frames if frame.x + frame.cols == area.x}
    right = {frame.y for frame in frames if frame.x == area.x + 1}
    joints = ("│┤├┼" if y > area.y else "│┐┌┬" for y in range(area.y, area.y + area.rows))
    return Panel(area, [(Span(kinds[(y in left) + 2 * (y in right)], DIM),) for y, kinds in enumerate(joints, area.y)])


def _title(workspace: Workspace, pane: Pane, width: int, palette: Palette) -> Line:
    info, focused = workspace.info(pane), pane is workspace.focused
    rule = Span("━", palette.busy) if focused else Span("─", DIM)
    if info is None:
        return fit((), width, rule)
    mark, word, style = UNKNOWN_STATE if info.host in workspace.model.down else state_style(info, palette)
    name = Span(f" {clip(name_of(info), width - 3)} ", BOLD + _REVERSE if focused else PLAIN)
    state = Span(f" {mark} {word} " if cell_len(name.text + word) + 5 <= width else f" {mark} ", style)
    about = (Span(f" {one_line(pane.title, 40)} ", DIM), rule) if pane.title else ()
    return spread((rule, name, state), about, width, rule)


@lru_cache(maxsize=1024)
def _runs(line: Line, width: int) -> Runs:
    """Each span is placed by its column, so that one which the terminal draws wider cannot shift the next."""
    runs: list[tuple[int, str]] = []
    x = 0
    for span in fit(line, width):
        if span.style or span.text.strip(" "):
            runs.append((x, span.style.render(span.text)))
        x += cell_len(span.text)
    return tuple(runs)
