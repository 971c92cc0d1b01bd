"""Draws the sidebar: every session and its state, the most urgent first."""

from collections.abc import Collection, Sequence

from ccmux.base.text import one_line
from ccmux.events import SessionInfo, TaskInfo
from ccmux_client.model.labels import context_gauge, doing, duration, full_name, name_of, reset_time, since
from ccmux_client.model.pull_requests import pull_request_words
from ccmux_client.model.session_list import ProjectGroup, SessionListing
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, cell, clip, fit, printable, width_of
from ccmux_client.widgets.palette import Palette, state_style

UNKNOWN_STATE = "?", "unknown", DIM
"""In place of the last known state of a session whose host is down."""
_NUMBERED = 9
_MAX_TASKS = 3
_MIN_COLS_FOR_AGE = 30


def draw_sidebar(
    listing: SessionListing,
    down: Collection[str | None],
    shown: Collection[SessionKey],
    size: tuple[int, int],
    palette: Palette,
    now: float,
    urgent_tasks: Sequence[TaskInfo] = (),
) -> list[Line]:
    """As sessions outgrow the rows, they lose their further lines and then the headings. `selected` has the focus."""
    width, height = size
    groups = [ProjectGroup("Needs you", listing.urgent)] * bool(listing.urgent or urgent_tasks) + listing.groups
    sessions, hosts = len(listing.order), [f" {host} is down" for host in down if host]
    room = height - len(hosts)
    tasks = _task_lines(urgent_tasks, width, palette)
    short, pulls = sessions + len(groups), sum(info.pull_request is not None for info in listing.order)
    detailed, headed = (needed + len(tasks) <= room for needed in (2 * short - 1 + pulls, short))
    lines: list[Line] = []
    number = 0
    for title, members in groups:
        if headed:
            style = palette.waiting if members is listing.urgent else DIM
            lines += [()] * (detailed and bool(lines)) + [(Span(" " + clip(one_line(title), width - 1), style),)]
        for info in members:
            number += 1
            key = key_of(info)
            rows = [_summary(info, number, key in shown, info.host in down, width, palette, now)]
            rows += [_details(info, width, palette, now)] * detailed
            if detailed and info.pull_request:
                rows.append((Span(" " * 5), Span(pull_request_words(info.pull_request, width - 5), DIM)))
            tint = palette.selected if key == listing.selected else PLAIN
            lines += (tuple(Span(span.text, span.style + tint, key) for span in fit(row, width)) for row in rows)
        lines += tasks * (members is listing.urgent)
    if len(lines) > room:
        lines[max(0, room - 1) :] = [(Span(f" … {len(lines) - room + 1} more", DIM),)]
    return lines + [()] * (room - len(lines)) + [(Span(printable(host), palette.failed),) for host in hosts]


def _task_lines(tasks: Sequence[TaskInfo], width: int, palette: Palette) -> list[Line]:
    """For the tasks that need the user and have no session."""
    lines: list[Line] = []
    for task in tasks[:_MAX_TASKS]:
        mark, word, style = ("✗", "failed", palette.failed) if task.state.ended else ("◆", "waiting", palette.waiting)
        name = cell(f"task {full_name(task.host, task.id)}", width - len(word) - 7)
        lines.append((Span(f"   {mark} ", style), Span(name, BOLD), Span(f" {word} ", style)))
    return lines + [(Span(f"   … {len(tasks) - _MAX_TASKS} more tasks", DIM),)] * (len(tasks) > _MAX_TASKS)


def _summary(info: SessionInfo, number: int, shown: bool, down: bool, width: int, palette: Palette, now: float) -> Line:
    mark, word, style = UNKNOWN_STATE if down else state_style(info, palette)
    age = f" {duration(now - since(info)):>3}" if width >= _MIN_COLS_FOR_AGE and not down else ""
    left = Span("▌" if shown else " "), Span(f"{number if number <= _NUMBERED else ' '} ", DIM), Span(f"{mark} ", style)
    right = Span(f" {word.split()[0]}", style), Span(f"{age} ", DIM)
    name = cell(name_of(info), width - width_of(left + right))
    return (*left, Span(name, BOLD if info.attention or shown else PLAIN), *right)


def _details(info: SessionInfo, width: int, palette: Palette, now: float) -> Line:
    gauge = f" {context_gauge(info)} " if context_gauge(info) else " "
    asked = info.confirmation and (info.confirmation.subject or info.confirmation.question)
    reset = reset_time(info, now)
    about = doing(info, now) or info.last_answer or info.agent or " ".join(info.command)
    said = cell(reset or asked or about, width - 5 - len(gauge))
    return Span(" " * 5), Span(said, palette.failed if reset else DIM), Span(gauge, DIM)
