"""A few lines at the bottom that ask for text, or for a yes."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.cells import cell_len, chop_cells
from rich.style import Style

from ccmux.base.text import one_line
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, hints, wrap
from ccmux_client.widgets.palette import Palette

_CURSOR = Style(reverse=True)
_MAX_ROWS = 6
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_LAST_WORD = re.compile(r"\S*\s*\Z")


class Field:
    """Keys take effect as they come. Textual's inputs queue some of them, and keep one line of a paste."""

    def __init__(self, label: str, text: str = "", placeholder: str = "", *, multiline: bool = False) -> None:
        self.label, self.placeholder = label, placeholder
        self._before, self._after = text, ""
        self._multiline = multiline

    @property
    def text(self) -> str:
        return self._before + self._after

    def insert(self, text: str) -> None:
        text = _CONTROL.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
        self._before += text if self._multiline else text.strip("\n").replace("\n", " ")

    def kept_with(self, later: "Field | None") -> "Field":
        """One field with the text of both, for a draft that comes back after another was begun."""
        if later is None or later is self:
            return self
        later.insert("\n" * bool(later.text) + self.text)
        return later

    def press(self, key: str) -> None:
        before, after = self._before, self._after
        match key:
            case "backspace" | "ctrl+h":
                before = before[:-1]
            case "delete" | "ctrl+d":
                after = after[1:]
            case "left" | "ctrl+b":
                before, after = before[:-1], before[-1:] + after
            case "right" | "ctrl+f":
                before, after = before + after[:1], after[1:]
            case "home" | "ctrl+a":
                before, after = "", before + after
            case "end" | "ctrl+e":
                before, after = before + after, ""
            case "ctrl+u":
                before = ""
            case "ctrl+k":
                after = ""
            case "ctrl+w" | "alt+backspace":
                before = before[:-200] + _LAST_WORD.sub("", before[-200:], 1)
            case "ctrl+j" | "shift+enter" | "alt+enter" if self._multiline:
                before += "\n"
            case _ if len(key) == 1:
                before += key
        self._before, self._after = before, after

    def draw(self, width: int, focused: bool) -> list[Line]:
        if not self.text:
            hint = one_line(self.placeholder) or " "
            return [(Span(hint[0], _CURSOR if focused else DIM), Span(hint[1:], DIM))]
        most = width * _MAX_ROWS
        before, after = _visible(self._before[-most:]), _visible(self._after[:most]) + " "
        lines: list[Line] = []
        start, cursor_row = 0, 0
        for row in chop_cells(before + after, max(2, width)):
            if focused and 0 <= (at := len(before) - start) < len(row):
                cursor_row = len(lines)
                lines.append((Span(row[:at]), Span(row[at], _CURSOR), Span(row[at + 1 :])))
            else:
                lines.append((Span(row),))
            start += len(row)
        return lines[max(0, cursor_row + 1 - _MAX_ROWS) :][:_MAX_ROWS]


class Switch(Field):
    """A yes or a no, which the space bar changes."""

    def __init__(self, label: str, meaning: str, *, on: bool = False) -> None:
        super().__init__(label, placeholder=meaning)
        self.on = on

    def press(self, key: str) -> None:
        self.on = {" ": not self.on, "space": not self.on, "y": True, "n": False}.get(key, self.on)

    def draw(self, width: int, focused: bool) -> list[Line]:
        mark = Span("x" if self.on else " ", _CURSOR if focused else BOLD)
        return [(Span("["), mark, Span("] "), Span(self.placeholder, PLAIN if self.on else DIM))]


def _visible(text: str) -> str:
    return one_line("|" + text.replace("\n", "↵") + "|")[1:-1]


@dataclass
class Form:
    """With no fields it is a question, which `y` answers with a yes and any other key with a no."""

    title: str
    verb: str
    submit: Callable[[], None]
    fields: list[Field] = field(default_factory=list)
    edited: Callable[[], None] = lambda: None
    cancel: Callable[[], None] = lambda: None
    problem: str = ""
    focus: int = 0
    declining: str = "cancel"

    def press(self, key: str) -> Callable[[], None] | None:
        """Returns what is to be done, if the key closes the form."""
        if not self.fields:
            return self.submit if key == "y" else self.cancel
        if key in ("enter", "esc", "ctrl+c"):
            return self.submit if key == "enter" else self.cancel
        if step := {"tab": 1, "down": 1, "shift+tab": -1, "up": -1}.get(key):
            self.focus = (self.focus + step) % len(self.fields)
        elif key.startswith("field "):
            self.focus = int(key.removeprefix("field "))
            if isinstance(clicked := self.fields[self.focus], Switch):
                clicked.press(" ")
        else:
            self.fields[self.focus].press(key)
            self.edited()
        return None

    def paste(self, text: str) -> None:
        if self.fields:
            self.fields[self.focus].insert(text)
            self.edited()

    def draw(self, width: int, palette: Palette) -> list[Line]:
        lines: list[Line] = [(Span("─ ", DIM), Span(one_line(self.title), BOLD), Span(" " + "─" * width, DIM))]
        indent = max((cell_len(one.label) for one in self.fields), default=0) + 2
        for index, one in enumerate(self.fields):
            for y, row in enumerate(one.draw(width - indent - 1, index == self.focus)):
                label = Span(f" {'' if y else one.label:{indent - 1}}", PLAIN if index == self.focus else DIM)
                lines.append(tuple(span._replace(target=f"field {index}") for span in (label, *row)))
        if self.problem:
            lines += [(Span(f" {row}", palette.failed),) for row in wrap(self.problem, width - 2)]
        keys = [("enter" if self.fields else "y", self.verb), ("esc", self.declining)]
        keys += [("tab", "next field")] * (len(self.fields) > 1)
        keys += [("space", "change")] * bool(self.fields and isinstance(self.fields[self.focus], Switch))
        return [*lines, hints(keys, width)]
