"""Takes each key and click to the form, the page or the list that is open, or else to its action in `keys.py`."""

from ccmux.events import SessionInfo
from ccmux_client.dashboard.keys import BY_KEY, Actions
from ccmux_client.dashboard.page import Page
from ccmux_client.model.answers import AnswerChoice, ShownRequest
from ccmux_client.model.sessions import SessionKey
from ccmux_client.model.task_list import TaskKey
from ccmux_client.widgets.diff_view import DiffView
from ccmux_client.widgets.request import ANSWER_KEYS, CONFIRM_KEY, OBJECTIONS, REASON_KEY

_CLOSE_PAGER = "esc", "q", "enter", "ctrl+c", "?", "v"


class Controls:
    def __init__(self, page: Page, actions: Actions) -> None:
        self._state = actions.state
        self._page = page
        self._actions = actions

    def press(self, key: str) -> None:
        state, info = self._state, self._state.current
        state.notice = None
        unconfirmed, state.guard.unconfirmed = state.guard.unconfirmed, None
        if form := state.form:
            if closing := form.press(key):
                state.form = None
                closing()
        elif isinstance(view := state.pager, DiffView):
            view.press(key)
            state.pager = None if view.is_closed else state.pager
        elif key in ANSWER_KEYS and info and (not state.pager or state.pager.about):
            self._answer(info, key, ANSWER_KEYS[key])
        elif key == CONFIRM_KEY and info and unconfirmed:
            self._answer(info, key, unconfirmed)
        elif pager := state.pager:
            if key in pager.keys:
                pager.keys[key][1]()
            elif not pager.scroll("space" if key == " " else key) and key in _CLOSE_PAGER:
                state.pager = None
                pager.closed()
        elif (steps := self._steps(key)) and state.showing_tasks:
            state.tasks.move(steps)
        elif steps:
            state.listing.move(steps, self._page.order)
        elif found := BY_KEY.get("q" if key == "ctrl+c" else key):
            found.press(self._actions)

    def paste(self, text: str) -> None:
        if self._state.form:
            self._state.form.paste(text)
        elif isinstance(self._state.pager, DiffView):
            self._state.pager.paste(text)

    def click(self, x: int, y: int, *, again: bool) -> None:
        target, state = self._page.target(x, y), self._state
        if isinstance(view := state.pager, DiffView) and not state.form:
            view.click(x, y - self._page.body_top)
            state.pager = None if view.is_closed else state.pager
        elif isinstance(target, SessionKey) and not state.form:
            if again and target == state.listing.selected:
                self.press("enter")
            else:
                state.listing.selected = target
        elif isinstance(target, TaskKey) and not state.form:
            if again and state.showing_tasks and target == state.tasks.selected:
                self.press("enter")
            else:
                state.tasks.selected, state.showing_tasks = target, True
        elif isinstance(target, str) and not again:
            self.press(target)

    def _steps(self, key: str) -> int:
        row, screenful, all_of_them = self._page.across, self._page.screenful, len(self._page.order)
        all_of_them += len(self._state.tasks.order)
        forward = {"down": row, "j": row, "wheel down": 1, "pagedown": screenful, "end": all_of_them}
        back = {"up": row, "k": row, "wheel up": 1, "pageup": screenful, "home": all_of_them}
        if self._state.grid and not self._state.showing_tasks:
            forward, back = forward | {"right": 1, "l": 1}, back | {"left": 1, "h": 1}
        return forward.get(key, 0) - back.get(key, 0)

    def _answer(self, info: SessionInfo, key: str, choice: AnswerChoice) -> None:
        state = self._state
        match state.guard.check(
            choice, seen_in_full=self._page.request_in_full, confirmed=key == CONFIRM_KEY, with_reason=key == REASON_KEY
        ):
            case ShownRequest() as shown:
                self._actions.sessions.answer(info, shown, choice, with_reason=key == REASON_KEY)
            case "too soon" | "replaced" | "incomplete" as objection:
                state.show_message(OBJECTIONS[objection], problem=objection != "too soon")
            case "unread" if state.pager:
                state.pager.scroll("pagedown")
            case _:
                self._actions.view.open_request(info)
