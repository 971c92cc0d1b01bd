"""The actions that change only what the dashboard shows: the list, the selection, the filter and the pages."""

from collections.abc import Callable

from ccmux.events import SessionInfo
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.model.answers import ShownRequest
from ccmux_client.model.labels import name_of, request_title
from ccmux_client.model.sessions import SessionKey, key_of
from ccmux_client.model.task_list import TaskKey, task_key
from ccmux_client.widgets.form import Field, Form
from ccmux_client.widgets.lines import Line
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.request import request_options, request_text


class ViewActions:
    def __init__(self, state: DashboardState, attach: Callable[[SessionInfo], None], leave: Callable[[], None]) -> None:
        self.attach = attach
        self._state = state
        self._leave = leave

    def select_next_urgent(self) -> None:
        """Goes through the sessions that need the user, and then the tasks that do and have no session."""
        state = self._state
        keys: list[SessionKey | TaskKey] = [*map(key_of, state.listing.urgent), *map(task_key, state.tasks.urgent)]
        selected = state.tasks.selected if state.showing_tasks else state.listing.selected
        if not keys:
            state.showing_tasks = False
            return
        following = keys[(keys.index(selected) + 1) % len(keys) if selected in keys else 0]
        if isinstance(following, TaskKey):
            state.tasks.selected, state.showing_tasks = following, True
        else:
            state.listing.selected, state.showing_tasks = following, False

    def switch_list(self) -> None:
        """The selection goes along: from a session to its task, and back."""
        state = self._state
        if state.showing_tasks and (info := state.current):
            state.listing.selected = key_of(info)
        elif not state.showing_tasks and (task := state.task):
            state.tasks.selected = task_key(task)
        state.showing_tasks = not state.showing_tasks

    def go_back(self) -> None:
        if self._state.showing_tasks and not self._state.listing.filter:
            self.switch_list()
        self._clear_filter()

    def open_request(self, info: SessionInfo) -> None:
        state = self._state
        if (opened := state.guard.shown) is None:
            state.show_message(f"{name_of(info)} is not asking anything")
            return

        def text(width: int) -> list[Line]:
            shown: ShownRequest = state.guard.shown or opened
            options = request_options(shown.request, width, state.palette, ready=shown.ready)
            return [*request_text(shown.text, width, state.palette), (), *options]

        state.pager = Pager(request_title(info, opened.request), text, about=(opened.key, opened.request.id))
        state.guard.show(None)  # the wait starts again, so that a key that bounces or repeats answers nothing

    def filter(self) -> None:
        listing, field = self._state.listing, Field("/", self._state.listing.filter)

        def edited() -> None:
            listing.filter = field.text

        self._state.form = Form("Filter", "keep", edited, [field], edited, self._clear_filter)

    def _clear_filter(self) -> None:
        self._state.listing.filter = ""

    def switch_grid(self) -> None:
        self._state.grid = self._state.showing_tasks or not self._state.grid
        self._state.showing_tasks = False

    def quit(self) -> None:
        state = self._state
        if state.unfinished:
            state.form = Form(f"{state.unfinished[0]}. Quit, and stop that?", "quit", self._leave)
        else:
            self._leave()
