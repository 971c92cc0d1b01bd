"""A page of text that covers the list, and scrolls: the keys, a diff, or a whole request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ccmux.base.text import one_line
from ccmux_client.model.sessions import SessionKey
from ccmux_client.widgets.lines import BOLD, DIM, Line, Span, block, spread


@dataclass
class Pager:
    title: str
    text: Callable[[int], Sequence[Line]]
    """The lines, for a width."""
    about: tuple[SessionKey, str] | None = None
    """The session and id of the request that it shows. It closes when that request does."""
    keys: Mapping[str, tuple[str, Callable[[], None]]] = field(default_factory=dict)
    """Its own keys, each with what it does."""
    closed: Callable[[], None] = lambda: None
    at_end: bool = False
    _top: int = 0
    _height: int = 1

    def scroll(self, key: str) -> bool:
        page, far = max(1, self._height - 1), 1 << 30
        steps = {"down": 1, "j": 1, "up": -1, "k": -1, "pagedown": page, "space": page, "pageup": -page, "b": -page}
        steps |= {"end": far, "G": far, "home": -far, "g": -far, "wheel down": 3, "wheel up": -3}
        self._top = max(0, self._top + steps.get(key, 0))
        return key in steps

    def draw(self, width: int, height: int) -> list[Line]:
        lines, self._height = self.text(width - 2), height - 1
        self._top = max(0, min(self._top, len(lines) - self._height))
        last = min(len(lines), self._top + self._height)
        self.at_end = last == len(lines)
        place = (Span(f" {self._top + 1}-{last} of {len(lines)} ─", DIM),) if len(lines) > self._height else ()
        title = spread((Span("─ ", DIM), Span(f"{one_line(self.title)} ", BOLD)), place, width, Span("─", DIM))
        return block([title, *((Span(" "), *line) for line in lines[self._top : last])], width, height)
