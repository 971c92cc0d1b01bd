"""The pop-up that asks which session a new pane or tab is to show."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from ccmux_client.attach.popup import CLOSING_KEYS, Popup
from ccmux_client.attach.workspace import Panel, Workspace
from ccmux_client.model.labels import name_of
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.form import Field
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, cell, fit
from ccmux_client.widgets.palette import Palette, state_style

_STEPS = {"down": 1, "tab": 1, "ctrl+n": 1, "wheel down": 1, "up": -1, "shift+tab": -1, "ctrl+p": -1, "wheel up": -1}


class PickerChoice(NamedTuple):
    identity: SessionKey | str
    line: Line
    take: Callable[[], None]


class SessionPicker(Popup):
    """The selection is a choice and not a row, so it stays put while sessions change places."""

    def __init__(
        self,
        workspace: Workspace,
        heading: str,
        show: Callable[[SessionKey], None],
        starters: Mapping[str, Callable[[], None]],
    ) -> None:
        """`starters` are ways to start a new session, by what to call them."""
        super().__init__(workspace)
        self._heading = heading
        self._show = show
        self._starters = starters
        self._filter = Field("", placeholder="type to filter")
        self._selected: SessionKey | str | None = None
        self._drawn: list[PickerChoice] = []

    def press(self, key: str) -> None:
        choices = self._choices(Palette())
        if key in CLOSING_KEYS:
            self.closed = True
        elif key.startswith("choice "):
            self._take(self._drawn[int(key.removeprefix("choice "))])
        elif key == "enter":
            if choices:
                self._take(choices[self._place(choices)])
        elif key in _STEPS:
            self._selected = choices[(self._place(choices) + _STEPS[key]) % len(choices)].identity if choices else None
        else:
            self._filter.press(key)
            self._selected = None

    def paste(self, text: str) -> None:
        self._filter.insert(text)

    def draw(self, palette: Palette) -> Panel:
        width, rows = self._room(64)
        choices = self._choices(palette)
        place = self._place(choices)
        self._selected = choices[place].identity if choices else None
        self._drawn = choices[max(0, place + 3 - rows) :][: rows - 2]
        lines = [
            (Span("─ ", DIM), Span(f"{self._heading} ", BOLD)),
            (Span(" "), *self._filter.draw(width - 2, True)[0]),
        ]
        for index, choice in enumerate(self._drawn):
            chosen = choice.identity == self._selected
            line = fit((Span(" ›" if chosen else "  ", BOLD), *choice.line), width)
            tint = palette.selected if chosen else PLAIN
            lines.append(tuple(Span(span.text, span.style + tint, f"choice {index}") for span in line))
        return self._boxed(lines, [("enter", "show"), ("esc", "cancel")], width, DIM)

    def _take(self, choice: PickerChoice) -> None:
        self.closed = True
        choice.take()

    def _place(self, choices: list[PickerChoice]) -> int:
        return next((index for index, choice in enumerate(choices) if choice.identity == self._selected), 0)

    def _choices(self, palette: Palette) -> list[PickerChoice]:
        workspace, typed = self._workspace, self._filter.text.strip().casefold()
        choices: list[PickerChoice] = []
        in_tabs = choices if typed else []  # they come last, so that Enter alone always opens something new
        # One whose name was typed comes before those that only have it in their folder or description.
        for info in sorted(workspace.listing(typed).order, key=lambda info: _distance(name_of(info), typed)):
            if workspace.can_show(info) and workspace.pane_showing(key := key_of(info)) is None:
                mark, word, style = state_style(info, palette)
                name, state = Span(cell(name_of(info), 20)), Span(cell(word, 11), style)
                tab = workspace.hidden_tab_showing(key)
                about = info.description if tab is None else f"go to tab {tab + 1}"
                line = Span(f" {mark} ", style), name, Span(" "), state, Span(cell(about, 26), DIM)
                if tab is None:
                    choices.append(PickerChoice(key, line, partial(self._show, key)))
                else:
                    in_tabs.append(PickerChoice(key, line, partial(workspace.go_to, key)))
        starters = ((label, start) for label, start in self._starters.items() if typed in label.casefold())
        choices += [PickerChoice(label, (Span(" + ", DIM), Span(label)), start) for label, start in starters]
        return choices if typed else choices + in_tabs


def _distance(name: str, typed: str) -> int:
    return (name.casefold() != typed) + (typed not in name.casefold())
