"""What each key and click does."""

from collections.abc import Callable
from functools import partial

from ccmux.events import SessionInfo
from ccmux_client.dashboard.actions import Actions
from ccmux_client.dashboard.view import texts
from ccmux_client.dashboard.view.page import Page
from ccmux_client.dashboard.view.panes import request_body, request_title
from ccmux_client.dashboard.view.state import DashboardState, ShownRequest
from ccmux_client.dashboard.widgets.form import Field, Form
from ccmux_client.dashboard.widgets.lines import Line
from ccmux_client.dashboard.widgets.pager import Pager
from ccmux_client.dashboard.widgets.request import request_options
from ccmux_client.model.labels import name_of
from ccmux_client.model.sessions import SessionKey

_ANSWERS = frozenset("yn123456789")
_NOT_IN_DEMO = frozenset("csid")


class Controls:
    def __init__(
        self,
        board: DashboardState,
        page: Page,
        actions: Actions,
        attach: Callable[[SessionInfo], None],
        leave: Callable[[], None],
    ) -> None:
        self._board = board
        self._page = page
        self._actions = actions
        self._leave = leave
        self._on_board: dict[str, Callable[[], None]] = {
            "tab": board.roster.next_needy,
            "c": lambda: actions.start(board.roster.current),
            "/": self._filter,
            "esc": self._clear_filter,
            "g": self._switch_view,
            "?": self._list_keys,
            "q": self._quit,
            "ctrl+c": self._quit,
        }
        self._on_session: dict[str, Callable[[SessionInfo], None]] = {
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
        board, info = self._board, self._board.roster.current
        board.notice = None
        if form := board.form:
            if closing := form.press(key):
                board.form = None
                closing()
        elif key in _ANSWERS and info and (not board.reader or board.reader.about):
            self._answer(info, key)
        elif board.reader:
            if not board.reader.scroll("space" if key == " " else key) and key in (
                "esc",
                "q",
                "enter",
                "ctrl+c",
                "?",
                "v",
                "d",
            ):
                board.reader = None
        elif steps := self._steps(key):
            board.roster.move(steps, self._page.order)
        elif board.demo and key in _NOT_IN_DEMO:
            board.say("These are only recordings. For an agent of your own, quit and run: ccmux new claude")
        elif key in self._on_board:
            self._on_board[key]()
        elif key in self._on_session and info:
            self._on_session[key](info)

    def paste(self, text: str) -> None:
        if self._board.form:
            self._board.form.paste(text)

    def click(self, x: int, y: int, *, again: bool) -> None:
        target, board = self._page.target(x, y), self._board
        if isinstance(target, SessionKey) and not board.form:
            if again and target == board.roster.selected:
                self.press("enter")
            else:
                board.roster.selected = target
        elif isinstance(target, str) and not again:
            self.press(target)

    def _steps(self, key: str) -> int:
        row, screenful, all_of_them = self._page.across, self._page.screenful, len(self._page.order)
        forward = {"down": row, "j": row, "wheel down": 1, "pagedown": screenful, "end": all_of_them}
        back = {"up": row, "k": row, "wheel up": 1, "pageup": screenful, "home": all_of_them}
        if self._board.grid:
            forward, back = forward | {"right": 1, "l": 1}, back | {"left": 1, "h": 1}
        return forward.get(key, 0) - back.get(key, 0)

    def _answer(self, info: SessionInfo, key: str) -> None:
        board, shown = self._board, self._board.shown
        if shown is None:
            board.say(f"{name_of(info)} is not asking anything")
        elif not shown.ready:
            board.say("This request has only just appeared; read it, then press the key again")
        elif key == "n" or self._page.request_in_full:
            self._actions.answer(info, shown, key)
        elif board.reader:
            board.reader.scroll("pagedown")
        else:
            self._view_request(info)

    def _view_request(self, info: SessionInfo) -> None:
        board = self._board
        if (opened := board.shown) is None:
            board.say(f"{name_of(info)} is not asking anything")
            return

        def text(width: int) -> list[Line]:
            shown: ShownRequest = board.shown or opened
            options = request_options(shown.request, width, board.palette, ready=shown.ready)
            return [*request_body(board, shown, width), (), *options]

        board.reader = Pager(request_title(info, opened), text, about=(opened.key, opened.request.id))
        board.shown = None  # it settles anew, so that a key that bounces or repeats answers nothing

    def _filter(self) -> None:
        roster, field = self._board.roster, Field("/", self._board.roster.filter)

        def edited() -> None:
            roster.filter = field.text

        self._board.form = Form("Filter", "keep", edited, [field], edited, self._clear_filter)

    def _clear_filter(self) -> None:
        self._board.roster.filter = ""

    def _switch_view(self) -> None:
        self._board.grid = not self._board.grid

    def _list_keys(self) -> None:
        self._board.reader = Pager("Keys", partial(texts.key_list, self._board.prefix))

    def _quit(self) -> None:
        if self._actions.unsent:
            title = f"{self._actions.unsent[0]} has yet to take your prompt. Quit, and drop it?"
            self._board.form = Form(title, "quit", self._leave)
        else:
            self._leave()
