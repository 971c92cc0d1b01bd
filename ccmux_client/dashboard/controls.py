"""What each key and click does."""

from collections.abc import Callable
from functools import partial

from ccmux.events import SessionInfo
from ccmux_client.dashboard.actions import Actions
from ccmux_client.dashboard.view import texts
from ccmux_client.dashboard.view.page import Page
from ccmux_client.dashboard.view.panes import request_body
from ccmux_client.dashboard.view.state import DashboardState
from ccmux_client.model.answers import ShownRequest
from ccmux_client.model.labels import name_of, request_title
from ccmux_client.model.sessions import SessionKey
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.lines import Line
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.request import ANSWER_KEYS, TOO_SOON, request_options

_CLOSE_PAGER = "esc", "q", "enter", "ctrl+c", "?", "v", "d"
_NOT_IN_DEMO = frozenset("csid")


class Controls:
    def __init__(
        self,
        state: DashboardState,
        page: Page,
        actions: Actions,
        attach: Callable[[SessionInfo], None],
        leave: Callable[[], None],
    ) -> None:
        self._state = state
        self._page = page
        self._actions = actions
        self._leave = leave
        self._general_keys: dict[str, Callable[[], None]] = {
            "tab": state.listing.select_next_urgent,
            "c": lambda: actions.start(state.listing.current),
            "/": self._filter,
            "esc": self._clear_filter,
            "g": self._switch_view,
            "?": self._list_keys,
            "q": self._quit,
            "ctrl+c": self._quit,
        }
        self._session_keys: dict[str, Callable[[SessionInfo], None]] = {
            "enter": attach,
            "v": self._view_request,
            "s": actions.send,
            "i": actions.interrupt,
            "m": actions.mark_seen,
            "d": actions.diff,
            "r": actions.rename,
            "R": actions.resume,
            "x": actions.kill,
        }

    def press(self, key: str) -> None:
        state, info = self._state, self._state.listing.current
        state.notice = None
        if form := state.form:
            if closing := form.press(key):
                state.form = None
                closing()
        elif key in ANSWER_KEYS and info and (not state.pager or state.pager.about):
            self._answer(info, key)
        elif state.pager:
            if not state.pager.scroll("space" if key == " " else key) and key in _CLOSE_PAGER:
                state.pager = None
        elif steps := self._steps(key):
            state.listing.move(steps, self._page.order)
        elif state.demo and key in _NOT_IN_DEMO:
            state.show_message("These are only recordings. For an agent of your own, quit and run: ccmux new claude")
        elif key in self._general_keys:
            self._general_keys[key]()
        elif key in self._session_keys and info:
            self._session_keys[key](info)

    def paste(self, text: str) -> None:
        if self._state.form:
            self._state.form.paste(text)

    def click(self, x: int, y: int, *, again: bool) -> None:
        target, state = self._page.target(x, y), self._state
        if isinstance(target, SessionKey) and not state.form:
            if again and target == state.listing.selected:
                self.press("enter")
            else:
                state.listing.selected = target
        elif isinstance(target, str) and not again:
            self.press(target)

    def _steps(self, key: str) -> int:
        row, screenful, all_of_them = self._page.across, self._page.screenful, len(self._page.order)
        forward = {"down": row, "j": row, "wheel down": 1, "pagedown": screenful, "end": all_of_them}
        back = {"up": row, "k": row, "wheel up": 1, "pageup": screenful, "home": all_of_them}
        if self._state.grid:
            forward, back = forward | {"right": 1, "l": 1}, back | {"left": 1, "h": 1}
        return forward.get(key, 0) - back.get(key, 0)

    def _answer(self, info: SessionInfo, key: str) -> None:
        state, choice = self._state, ANSWER_KEYS[key]
        match state.guard.check(choice, seen_in_full=self._page.request_in_full):
            case ShownRequest() as shown:
                self._actions.answer(info, shown, choice)
            case "too soon":
                state.show_message(TOO_SOON)
            case "unread" if state.pager:
                state.pager.scroll("pagedown")
            case _:
                self._view_request(info)

    def _view_request(self, info: SessionInfo) -> None:
        state = self._state
        if (opened := state.guard.shown) is None:
            state.show_message(f"{name_of(info)} is not asking anything")
            return

        def text(width: int) -> list[Line]:
            shown: ShownRequest = state.guard.shown or opened
            options = request_options(shown.request, width, state.palette, ready=shown.ready)
            return [*request_body(state, shown, width), (), *options]

        state.pager = Pager(request_title(info, opened.request), text, about=(opened.key, opened.request.id))
        state.guard.show(None)  # the wait starts again, so that a key that bounces or repeats answers nothing

    def _filter(self) -> None:
        listing, field = self._state.listing, Field("/", self._state.listing.filter)

        def edited() -> None:
            listing.filter = field.text

        self._state.form = Form("Filter", "keep", edited, [field], edited, self._clear_filter)

    def _clear_filter(self) -> None:
        self._state.listing.filter = ""

    def _switch_view(self) -> None:
        self._state.grid = not self._state.grid

    def _list_keys(self) -> None:
        self._state.pager = Pager("Keys", partial(texts.key_list, self._state.prefix))

    def _quit(self) -> None:
        if self._actions.unsent:
            title = f"{self._actions.unsent[0]} has yet to take your prompt. Quit, and drop it?"
            self._state.form = Form(title, "quit", self._leave)
        else:
            self._leave()
