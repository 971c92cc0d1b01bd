"""The form that picks one of the conversations that agents have stored, and imports it."""

import time
from collections.abc import Callable, Sequence
from functools import partial

from ccmux.base.text import counted, one_line
from ccmux.events import SessionInfo
from ccmux.terminal.colours import Colours
from ccmux.wire.conversations import ConversationInfo
from ccmux_client.client import PooledClient
from ccmux_client.dashboard.requests import RequestRunner
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.model.labels import age
from ccmux_client.model.sessions import SessionKey
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, fit

_SHOWN_ROWS = 8


class ConversationField(Field):
    """The words to look for, and below them the conversations that have them all."""

    def __init__(self) -> None:
        super().__init__("Find", placeholder="words of a title, a folder, an agent or an id")
        self.note = "Loading…"
        self._all: list[tuple[str, ConversationInfo]] = []
        self._matches: list[ConversationInfo] = []
        self._at = 0

    @property
    def selected(self) -> ConversationInfo | None:
        return self._matches[self._at] if self._matches else None

    def offer(self, conversations: Sequence[ConversationInfo], note: str) -> None:
        self._all = [(f"{one.title} {one.cwd} {one.agent} {one.id}".casefold(), one) for one in conversations]
        self.note = note
        self.narrow()

    def narrow(self) -> None:
        words = self.text.casefold().split()
        self._matches, self._at = [one for text, one in self._all if all(word in text for word in words)], 0

    def move(self, steps: int) -> None:
        self._at = max(0, min(self._at + steps, len(self._matches) - 1))

    def draw(self, width: int, focused: bool) -> list[Line]:
        lines, now = super().draw(width, focused), time.time()
        first = self._at - self._at % _SHOWN_ROWS
        for at, one in enumerate(self._matches[first : first + _SHOWN_ROWS], first):
            mark, style = ("›", BOLD) if at == self._at else (" ", PLAIN)
            folder = one_line(one.cwd.rpartition("/")[2], 14)
            facts = Span(f" {one.agent:8} {age(one.updated_at, now):10} {folder:14} ", DIM)
            lines.append(fit([Span(mark, style), facts, Span(one_line(one.title), style)], width))
        count = f"{counted(len(self._matches), 'conversation')}; ↑ ↓ select" if self._all else ""
        return [*lines, fit([Span(one_line(". ".join(filter(None, (count, self.note)))), DIM)], width)]


class _Picker(Form):
    def press(self, key: str) -> Callable[[], None] | None:
        (field,) = self.fields
        steps = {"down": 1, "up": -1, "pagedown": _SHOWN_ROWS, "pageup": -_SHOWN_ROWS}.get(key)
        if isinstance(field, ConversationField) and (steps or (key == "enter" and field.selected is None)):
            field.move(steps or 0)
            return None
        return super().press(key)


def pick_conversation(state: DashboardState, requests: RequestRunner, colours: Colours | None) -> None:
    """It offers those of the selected session's host."""
    host, field = state.current.host if state.current else requests.hosts[0], ConversationField()

    def load(client: PooledClient) -> tuple[list[ConversationInfo], int]:
        return client.conversations(), len(client.problems)

    def loaded(found: tuple[list[ConversationInfo], int]) -> None:
        conversations, damaged = found
        note = f"{counted(damaged, 'damaged file')}; `ccmux conversations` says which" if damaged else ""
        field.offer(conversations, note or ("" if conversations else "No agent has stored a conversation"))

    def started(info: SessionInfo) -> None:
        state.listing.filter, state.expected, state.showing_tasks = "", SessionKey(host, info.uid), False

    def submit() -> None:
        if chosen := field.selected:
            request = partial(PooledClient.import_conversation, id=chosen.id, colours=colours)
            requests.run(host, request, started, partial(requests.reopen, form))

    title = f"Go on with a stored conversation{f' on {host}' if host else ''}"
    state.form = form = _Picker(title, "import", submit, [field], edited=field.narrow)
    requests.run(host, load, loaded, partial(field.offer, ()))
