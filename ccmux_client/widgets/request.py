"""Draws what an agent asks, and the choices that it offers."""

from collections.abc import Callable, Iterator
from functools import lru_cache

from rich.cells import chop_cells

from ccmux.events import Confirmation
from ccmux.wire.driving import can_approve
from ccmux_client.model.answers import AnswerChoice, Objection, RequestText, ShownRequest
from ccmux_client.model.request_lines import option_text
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, wrap
from ccmux_client.widgets.palette import Palette

CONFIRM_KEY, REASON_KEY = "Y", "N"
ANSWER_KEYS: dict[str, AnswerChoice] = {"y": "approve", "n": "deny", REASON_KEY: "deny"}
ANSWER_KEYS |= {str(number): number for number in range(1, 10)}
OBJECTIONS: dict[Objection, str] = {
    "too soon": "This request has only just appeared; read it, then press the key again",
    "replaced": "The last request was answered elsewhere, and this is a new one; read it, then press the key again",
    "incomplete": f"You may be allowing more than is shown; press {CONFIRM_KEY} to allow it all the same",
}

_CONTINUED = Span("↪", DIM)
_MAX_PROSE_CHARACTERS = 10_000
_EXACT_KINDS = ("title", "argument", "command", "added", "removed")


@lru_cache(maxsize=4)
def request_text(text: RequestText, width: int, palette: Palette) -> list[Line]:
    styles = {"added": palette.added, "removed": palette.removed, "warning": palette.failed, "note": DIM}
    styles |= {"command": BOLD, "question": BOLD}
    lines: list[Line] = []
    for line, kind in text.lines:
        style = styles.get(kind, PLAIN)
        if len(line) <= width and line.isascii() and "\t" not in line:
            lines.append((Span(line, style),))
        elif kind in _EXACT_KINDS or len(line) > _MAX_PROSE_CHARACTERS:
            first, *rest = _rows(line.expandtabs(4), width)
            lines += [(Span(first, style),), *((_CONTINUED, Span(row, style)) for row in rest)]
        else:
            lines += [(Span(row, style),) for row in wrap(line, width)]
    return lines


def _rows(line: str, width: int) -> Iterator[str]:
    """Every character of the line. Each row after the first has a mark, so it cannot be taken for another line."""
    start, room = 0, max(2, width)
    while start < len(line) or not start:
        row = line[start : start + room]
        row = row if row.isascii() else chop_cells(row, room)[0]
        if start + len(row) < len(line) and (space := row.rfind(" ")) > room // 2:
            row = row[: space + 1]
        yield row
        start, room = start + (len(row) or 1), max(2, width - 1)


def text_form(
    shown: ShownRequest, choice: AnswerChoice, with_reason: bool, submit: Callable[[str | None], None]
) -> Form | None:
    """The form that asks for an answer's text, if the answer has any."""
    option = shown.option(choice)
    if not with_reason and not (option and option.takes_text):
        return None
    field = Field("›")
    title, verb = (option.text, "answer") if option else ("Why do you deny it?", "deny")
    return Form(title, verb, lambda: submit(field.text.strip() or None), [field])


def request_options(request: Confirmation, width: int, palette: Palette, *, ready: bool) -> list[Line]:
    if not request.options:
        return [(Span(row, DIM),) for row in wrap("Its options cannot be read; answer it in the session", width)]
    lines: list[Line] = []
    for number, option in enumerate(request.options, 1):
        key = str(number) if number < 10 else None
        for index, row in enumerate(wrap(option_text(option), width - 3)):
            label = Span(f"{'' if index else key or '·':3}", palette.waiting if ready else DIM, key)
            lines.append((label, Span(row, PLAIN if ready else DIM, key)))
        if option.description:
            lines += [(Span(f"   {row}", DIM, key),) for row in wrap(option.description, width - 3)]
    return lines


def answer_keys(request: Confirmation) -> list[tuple[str, str]]:
    """Only those that will work. A dialog whose options cannot be read is answered in the session itself."""
    if not (choices := min(9, len(request.options))):
        return []
    keys = [("y", "approve")] if can_approve(request) else []
    keys += [("n", "deny"), (f"1-{choices}" if choices > 1 else "1", "choose")]
    return keys + [(REASON_KEY, "reason")] * (request.kind in ("permission", "plan"))
