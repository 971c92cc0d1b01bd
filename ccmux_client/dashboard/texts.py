"""The text of the empty list and of the pages for review."""

from functools import lru_cache

from ccmux.base.text import one_line, without_colours
from ccmux.wire.merging import RepositoryCommands
from ccmux.wire.turns import TurnInfo
from ccmux.wire.worktrees import Changes
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, wrap


def nothing_listed(state: DashboardState) -> list[Line]:
    if state.showing_tasks:
        matching = f"No task matches “{one_line(state.listing.filter, 40)}”."
        return [(Span(matching if state.tasks.all else "No tasks yet. A queues one in a new worktree."),)]
    if state.listing.all:
        return [(Span(f"No session matches “{one_line(state.listing.filter, 40)}”."),)]
    ways = (
        ("c", "start one here"),
        ("A", "queue a task in a new worktree"),
        ("ccmux new claude", "start one from any shell"),
        ("ccmux demo", "take a tour"),
    )
    rows = [(Span(f"{way:19}", BOLD), Span(meaning, DIM)) for way, meaning in ways]
    return [(Span("No sessions yet."),), (), tuple(span._replace(target="c") for span in rows[0]), *rows[1:]]


def notes_text(changes: Changes, width: int) -> list[Line]:
    return [(Span(row, BOLD),) for note in changes.notes for row in wrap(one_line(note), width)]


def turn_text(turn: TurnInfo, changes: Changes | str, width: int) -> list[Line]:
    """What is shown above a turn's diff. In place of the `changes` there may be the reason why they are not known."""
    said = (("› ", turn.prompt, BOLD), ("  ", turn.answer, PLAIN), ("  ", turn.note, DIM))
    lines: list[Line] = [(Span(row, style),) for mark, text, style in said if text for row in wrap(mark + text, width)]
    if isinstance(changes, Changes) and changes.files:
        return [*lines, *notes_text(changes, width), ()]
    why = changes if isinstance(changes, str) else "It changed no files."
    return [*lines, (), *((Span(row, DIM),) for row in wrap(why, width))]


@lru_cache(maxsize=1)
def output_text(output: str, width: int) -> list[Line]:
    return [(Span(row),) for row in wrap(without_colours(output).rstrip() or "It printed nothing.", width)]


def commands_text(found: RepositoryCommands, width: int) -> list[Line]:
    intro = f"{found.repository}/.ccmux.yaml is new or has changed. These would run with all your rights:"
    return [(Span(row),) for row in [*wrap(intro, width), ""]] + [
        (Span(f"{'' if y else name:10}", DIM), Span(row, BOLD))
        for name, script in found.commands.items()
        for y, row in enumerate(wrap(script, width - 10))
    ]
