"""The pop-up that answers another session's request.

No key may cross between it and an agent. On the way in, `AnswerGuard` refuses keys that come too soon. On the way out,
it never closes while the user may still be aiming at it: not when its request goes away, and after an answer not
until the keys have stopped.
"""

import math
import time
from collections.abc import Callable
from functools import partial

from rich.cells import cell_len

from ccmux.base.text import one_line
from ccmux.events import SessionInfo
from ccmux_client.attach.popup import CLOSING_KEYS, Popup
from ccmux_client.attach.workspace import Panel, Workspace
from ccmux_client.model.answers import AnswerChoice, AnswerGuard, ShownRequest
from ccmux_client.model.labels import name_of, request_title
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.widgets.form import Form
from ccmux_client.widgets.lines import DIM, Line, Span, wrap
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.palette import Palette
from ccmux_client.widgets.request import (
    ANSWER_KEYS,
    CONFIRM_KEY,
    OBJECTIONS,
    REASON_KEY,
    answer_keys,
    request_options,
    request_text,
    text_form,
)

_USUAL_COLS, _MAX_COLS = 72, 120
_MEASURED_LINES = 500
_QUIET_BEFORE_CLOSING_S = 0.6
"""Longer than a held key takes to start repeating."""

AnswerSender = Callable[[ShownRequest, AnswerChoice, str | None, Callable[[str | None], None]], None]
"""Sends an answer with any text, and later calls back with what went wrong, or None."""


class RequestPopup(Popup):
    def __init__(self, workspace: Workspace, info: SessionInfo, guard: AnswerGuard, send: AnswerSender) -> None:
        super().__init__(workspace)
        self._info = info
        self._send = send
        self._guard = guard
        self._form: Form | None = None
        self._pager = Pager("", lambda _: [])
        self._cols = _USUAL_COLS
        self._message = ""
        self._outcome = ""
        """Set from the moment that an answer is sent, until it fails."""
        self._close_at = math.inf

    def press(self, key: str) -> None:
        shown, unconfirmed = self._guard.shown, self._guard.unconfirmed
        self._guard.unconfirmed = None
        if unconfirmed:
            self._message = ""
        if self._form and not self._outcome:
            if closing := self._form.press(key):
                self._form = self._form if closing is self._form.submit else None
                closing()
        elif key in (*CLOSING_KEYS, "q"):
            self.closed = True
        elif self._outcome:
            if self._close_at < math.inf and (key in ANSWER_KEYS or key == "enter"):
                self._close_at = time.monotonic() + _QUIET_BEFORE_CLOSING_S
        elif key in ANSWER_KEYS:
            self._answer(key, ANSWER_KEYS[key])
        elif key == CONFIRM_KEY and unconfirmed:
            self._answer(key, unconfirmed)
        elif key == "tab" and (others := self._others()):
            self._info, self._message = others[0], ""
            self._guard.show(None)
        elif key == "g" and (shown is None or shown.ready):
            self.closed = True
            self._workspace.go_to(self._key)
        else:
            self._pager.scroll("space" if key == " " else key)

    def paste(self, text: str) -> None:
        if self._form and not self._outcome:
            self._form.paste(text)

    def draw(self, palette: Palette) -> Panel:
        if not self._outcome:
            self._follow_request(palette)
        width, rows = self._room(self._cols)
        shown, now = self._guard.shown, time.monotonic()
        self.closed |= now >= self._close_at
        self.deadline = shown.ready_at if shown and not shown.ready else self._close_at
        said = self._outcome or self._message or ("" if shown else "It is no longer waiting for an answer")
        style = palette.done if self._outcome else palette.waiting
        footer: list[Line] = [(Span(f" {row}", style),) for row in wrap(said, width - 2)[:2]] if said else []
        footer += self._form.draw(width, palette) if self._form and not self._outcome else []
        lines = self._pager.draw(width, min(rows - len(footer), len(self._pager.text(width - 2)) + 1))
        return self._boxed([*lines, *footer], self._hints(), width, palette.waiting)

    @property
    def _key(self) -> SessionKey:
        return key_of(self._info)

    def _follow_request(self, palette: Palette) -> None:
        before, model = self._guard.shown, self._workspace.model
        info = model.get(self._info.uid, self._info.host)
        self._guard.show(info, model.down)
        if not (info and (shown := self._guard.shown)):
            self._pager.title = name_of(self._info)
        elif not before or shown.text is not before.text:
            self._info, where = info, self._where(info)
            longest = max((cell_len(line.text[:_MAX_COLS]) for line in shown.text.lines[:_MEASURED_LINES]), default=0)
            self._cols = min(max(longest + 2, _USUAL_COLS), _MAX_COLS)
            title = request_title(info, shown.request)
            self._pager = Pager(title, lambda width: self._text(shown, where, width, palette))

    def _where(self, info: SessionInfo) -> str:
        """The folder is named only if it is not the project's own."""
        folder = info.cwd.removeprefix(f"{info.project}/") if info.project not in ("", info.cwd) else ""
        facts = info.agent, self._workspace.listing().project_of(info), info.branch, folder and f"in {folder}"
        return one_line(" · ".join(filter(None, facts)))

    def _text(self, shown: ShownRequest, where: str, width: int, palette: Palette) -> list[Line]:
        ready = (now := self._guard.shown) is not None and now.ready and now.text is shown.text
        options = request_options(shown.request, width, palette, ready=ready)
        return [(Span(where, DIM),), (), *request_text(shown.text, width, palette), (), *options]

    def _hints(self) -> list[tuple[str, str]]:
        if self._outcome or self._form:
            return []
        keys = answer_keys(self._guard.shown.request) if self._guard.shown else []
        keys += [("space", "more")] * (not self._pager.at_end) + [("esc", "close")]
        keys += [("tab", f"{len(others)} more")] if (others := self._others()) else []
        return [*keys, ("g", "go there")]

    def _others(self) -> list[SessionInfo]:
        waiting = self._workspace.waiting()
        here = next((index for index, info in enumerate(waiting) if key_of(info) == self._key), -1)
        return waiting[here + 1 :] + waiting[: max(here, 0)]

    def _answer(self, key: str, choice: AnswerChoice) -> None:
        match self._guard.check(
            choice, seen_in_full=self._pager.at_end, confirmed=key == CONFIRM_KEY, with_reason=key == REASON_KEY
        ):
            case ShownRequest() as shown:
                submit = partial(self._submit, shown, choice)
                self._form, self._message = text_form(shown, choice, key == REASON_KEY, submit), ""
                if not self._form:
                    submit(None)
            case "too soon" | "replaced" | "incomplete" as objection:
                self._message = OBJECTIONS[objection]
            case "unread":
                self._pager.scroll("pagedown")

    def _submit(self, shown: ShownRequest, choice: AnswerChoice, text: str | None) -> None:
        """A form stays until the answer is taken, so that a failure loses no text."""
        self._outcome = "Answering…"
        self._send(shown, choice, text, lambda problem: self._answered(choice, problem))

    def _answered(self, choice: AnswerChoice, problem: str | None) -> None:
        done = {"approve": "Approved", "deny": "Denied"}.get(str(choice), "Answered")
        if self._workspace.overlay is not self:
            self._workspace.show_notice(problem or f"{done} {name_of(self._info)}")
        elif problem:
            self._outcome, self._message = "", problem
        else:
            self._outcome, self._close_at = done, time.monotonic() + _QUIET_BEFORE_CLOSING_S
