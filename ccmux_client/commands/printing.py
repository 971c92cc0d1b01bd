"""Text for people and JSON for programs."""

import os
import sys
import time
import unicodedata
from collections.abc import Iterable, Sequence

import msgspec

from ccmux import events
from ccmux.base.text import counted, one_line
from ccmux.events import Event, PullRequest
from ccmux.states import State
from ccmux_client.model.labels import count, full_name, state_name
from ccmux_client.model.pull_requests import pull_request_words
from ccmux_client.model.task_table import like_session_state, task_detail

_COLOURS = {State.AWAITING_CONFIRMATION: "1;33", State.ERROR: "1;31", State.IDLE: "32", State.EXITED: "2"}

_MIN_LAST_COLS = 20

PULL_REQUEST_COLUMN = "PULL REQUEST"
"""A table has it only if a row has a pull request. In a narrow terminal, each goes on a line below its row."""

Cell = str | tuple[str, State]
"""Text, or text in the colour of a state."""


class Advice(str):
    """Text for a table's last column that says what is wrong or what to do, and so is never cut."""


def print_line(text: str) -> None:
    sys.stdout.buffer.write(text.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def print_json(value: object) -> None:
    print_line(msgspec.json.encode(value).decode())


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        print(f"ccmux: {one_line(line)}", file=sys.stderr)


def coloured(text: str, state: State) -> str:
    return in_colour(text, _COLOURS.get(state, "36" if state.busy else ""))


def in_colour(text: str, code: str) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{code}m{text}\x1b[m" if code and wanted else text


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]], optional: Sequence[str] = ()) -> None:
    """On a terminal the last column is cut to fit, except for `Advice`, which moves to a line of its own.

    The `optional` columns are left out, in that order, for as long as they leave the last column too little room.
    """
    given = [[(cell, None) if isinstance(cell, str) else cell for cell in row] for row in (header, *rows)]
    table = [[(one_line(text), state) for text, state in row] for row in given]
    widths = [max(width(text) for text, _ in column) for column in zip(*table, strict=True)]
    shown, room = list(range(len(header) - 1)), None
    pulls = header.index(PULL_REQUEST_COLUMN) if PULL_REQUEST_COLUMN in header else None
    if pulls is not None and all(row[pulls][0] == "-" for row in table[1:]):
        shown.remove(pulls)
    if sys.stdout.isatty():
        room = os.get_terminal_size().columns - sum(widths[column] + 2 for column in shown)
        for column in map(header.index, optional):
            if column in shown and room < min(widths[-1], _MIN_LAST_COLS):
                shown.remove(column)
                room += widths[column] + 2
    lines = []
    for row, (*_, (original, _)) in zip(table, given, strict=True):
        cells = [_in_state_colour(*row[column]) + " " * (widths[column] - width(row[column][0])) for column in shown]
        last, state = row[-1]
        if room is not None and not isinstance(original, Advice):
            last = one_line(last, max(room, _MIN_LAST_COLS))
        elif room is not None and width(last) > room:
            lines.append("  ".join(cells).rstrip())
            cells = [""]
        lines.append("  ".join([*cells, _in_state_colour(last, state)]).rstrip())
        if pulls is not None and pulls not in shown and row is not table[0] and row[pulls][0] != "-":
            lines.append(f"  {row[pulls][0]}")
    print_line("\n".join(lines))


def pull_request_cell(pull: PullRequest | None) -> str:
    return pull_request_words(pull) if pull else "-"


def _in_state_colour(text: str, state: State | None) -> str:
    return coloured(text, state) if state else text


def print_event(event: Event, *, json: bool, clock: bool = True) -> None:
    """Without `clock`, times are seconds into a recording."""
    if json:
        print_json(event)
        return
    when = time.strftime("%H:%M:%S", time.localtime(event.at)) if clock else f"{event.at:8.2f}"
    for name, what, state, detail in _rows(event):
        who = one_line(full_name(event.host, name)) + "  " if name or event.host else ""
        print_line(f"{when}  {who}{coloured(f'{what:<21}', state)}  {one_line(detail)}".rstrip())


def _rows(event: Event) -> list[tuple[str, str, State, str]]:
    """A session's name, what happened, the state that colours it, and the details. What is minor has no row."""
    plain = State.UNKNOWN
    match event:
        case events.Snapshot():
            return [(info.name, state_name(info), info.state, info.description) for info in event.sessions]
        case events.Gap():
            return [("", "gap", State.ERROR, f"events {event.first} to {event.last} are no longer kept")]
        case events.HostStatus():
            what, state = ("up", State.IDLE) if event.up else ("down", State.ERROR)
            return [("" if event.host else "this machine", what, state, event.reason)]
        case events.StateChanged():
            return [(event.session, event.state.value, event.state, event.description)]
        case events.AgentExited():
            return [(event.session, "agent exited", State.EXITED, event.agent)]
        case events.InfoChanged():
            usage = f"{count(event.usage.total)} tokens" if event.usage else None
            turn = f"{count(event.turn_tokens)} this turn" if event.turn_tokens else None
            facts = filter(None, [event.session_id, event.model, usage, turn])
            return [(event.session, "info", plain, ", ".join(facts))]
        case events.SessionStarted():
            return [(event.session, "started", plain, " ".join(event.info.command))]
        case events.TaskChanged(task=task) if task.state is not event.previous:
            detail = task_detail(task, event.at) or task.title
            return [(f"task {task.id}", task.state.value, like_session_state(task), detail)]
        case events.WorktreeChanged():
            return [(event.branch or "", f"worktree {'removed' if event.removed else 'made'}", plain, event.path)]
        case events.HostRefused():
            return [(event.session or event.path, "host refused", State.ERROR, f"{event.refused_host}. {event.remedy}")]
        case events.MergeChanged():
            colour = State.ERROR if event.reason else plain
            return [(event.branch, f"merge: {event.state}", colour, event.reason or f"into {event.target}")]
        case events.PullRequestChanged(pull_request=PullRequest() as pull):
            return [(event.session, "pull request", plain, pull_request_words(pull))]
        case events.TurnChanged():
            files = "" if event.files_changed is None else counted(event.files_changed, "file")
            return [(event.session, f"turn {event.turn} {event.change}", plain, files)]
        case events.SessionRenamed():
            return [(event.session, "renamed", plain, f"was {event.previous}")]
        case events.SessionRemoved():
            return [(event.session, "removed", plain, "")]
    return []
