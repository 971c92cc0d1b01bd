"""Runs the dashboard on Textual: takes input, draws only the lines that changed, and suspends for attach."""

import asyncio
import contextlib
import math
import os
import signal
import time
from collections.abc import Callable

from rich.segment import Segment
from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ccmux.config.settings import Config
from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.terminal.colours import Colours
from ccmux_client.attach import notify
from ccmux_client.attach.run import run_attached
from ccmux_client.attach.saved_layout import SavedLayout
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.dashboard.controls import Controls
from ccmux_client.dashboard.driver import DashboardDriver
from ccmux_client.dashboard.keys import Actions
from ccmux_client.dashboard.page import Page
from ccmux_client.dashboard.requests import RequestRunner
from ccmux_client.dashboard.review_actions import ReviewActions
from ccmux_client.dashboard.session_actions import SessionActions
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.task_actions import QueueActions
from ccmux_client.dashboard.view_actions import ViewActions
from ccmux_client.model.answers import AnswerGuard, fetch_in_thread
from ccmux_client.model.hosts import HostGroup
from ccmux_client.model.labels import full_name, name_of
from ccmux_client.model.previews import Previews
from ccmux_client.model.remedies import worded
from ccmux_client.model.sessions import SessionFeed, SessionKey, key_of
from ccmux_client.widgets.diff_view import DiffView
from ccmux_client.widgets.lines import Line
from ccmux_client.widgets.palette import Palette, palette_for

_FRAME_INTERVAL_S = 0.07
_DOUBLE_CLICK_S = 0.4


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []
        self._strips: dict[int, Strip] = {}

    def show(self, lines: list[Line]) -> None:
        changed = [y for y, line in enumerate(lines) if self._lines[y : y + 1] != [line]]
        self._lines = lines
        for y in changed:
            self._strips[y] = Strip([Segment(span.text, span.style) for span in lines[y] if span.text])
        if changed:
            self.refresh(*(Region(0, y, self.app.size.width, 1) for y in changed))

    def render_lines(self, crop: Region) -> list[Strip]:
        """The lines are whole, so they skip the borders, padding and filters that Textual would put on each."""
        blank = Strip.blank(crop.width)
        return [self._strips.get(y, blank).crop_extend(crop.x, crop.right, None) for y in crop.line_range]


class Dashboard(App[None], inherit_bindings=False):
    ENABLE_COMMAND_PALETTE = False
    CSS = "Screen { overflow: hidden; }"

    def __init__(
        self, hosts: HostGroup, feed: SessionFeed, config: Config, colours: Colours | None, *, demo: bool
    ) -> None:
        super().__init__(DashboardDriver, ansi_color=True)
        self.feed = feed
        self.back_to: SavedLayout | None = None
        """The panes that the user left for the dashboard, in which a session opens."""
        palette = Palette() if os.environ.get("NO_COLOR") else palette_for(colours)
        previews, guard = Previews(hosts, self._wake), AnswerGuard(fetch_in_thread(hosts.client, self._wake))
        self.state = DashboardState(self.feed, previews, guard, palette, config.prefix, demo=demo)
        self._hosts = hosts
        self._config = config
        self._page = Page(self.state)
        self._canvas = Canvas()
        requests = RequestRunner(self.state, hosts, self._later)
        sessions = SessionActions(self.state, requests, colours)
        review, tasks = ReviewActions(self.state, requests, sessions.send), QueueActions(self.state, requests)
        view = ViewActions(self.state, self._open_session, self.exit)
        self._controls = Controls(self._page, Actions(self.state, view, sessions, review, tasks))
        self._event_loop: asyncio.AbstractEventLoop | None = None
        self._woken = False
        self._drawn_at = 0.0
        self._next_drawing: asyncio.TimerHandle | None = None
        self._window_title = b""
        self._clicked = (0.0, 0, 0)
        self._attached_before: set[SessionKey] = set()
        self._ignore_input_before = 0.0
        """Keys that were typed while the dashboard was being suspended have been given to the session."""

    @property
    def _keyboard(self) -> DashboardDriver:
        assert isinstance(self._driver, DashboardDriver)
        return self._driver

    def compose(self) -> ComposeResult:
        yield self._canvas

    def on_mount(self) -> None:
        self._event_loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            self._event_loop.add_signal_handler(number, self.exit, None, 128 + number)
        self.feed.changed = self._wake
        self._draw()

    async def on_event(self, event: events.Event) -> None:
        """Input is handled at once. Passed on to a widget, it could be overtaken by the keys that follow it."""
        if not isinstance(event, events.InputEvent | events.Paste):
            await super().on_event(event)
            if isinstance(event, events.Resize):  # one also comes after `fg`, when the screen is blank
                self._canvas.refresh()
                self.call_later(self._draw)
            return
        self._keyboard.note_handled(event)
        if event.time < self._ignore_input_before:
            return
        match event:
            case events.Key(key="ctrl+z"):
                self.action_suspend_process()
            case events.Key(key="ctrl+l"):
                self._canvas.refresh()
            case events.Key(key=key, character=character):
                typed = character if event.is_printable and "alt+" not in key else None
                self._controls.press(typed or key.replace("escape", "esc"))
            case events.Paste(text=text):
                self._controls.paste(text)
            case events.MouseScrollDown() | events.MouseScrollUp() if not self.state.form:
                self._controls.press("wheel down" if isinstance(event, events.MouseScrollDown) else "wheel up")
            case events.MouseDown(button=1, x=x, y=y):
                then, *place = self._clicked
                self._clicked = (event.time, x, y)
                self._controls.click(x, y, again=place == [x, y] and event.time - then < _DOUBLE_CLICK_S)
            case _:
                return
        self._draw()

    def _later(self, job: Callable[[], None]) -> None:
        def run() -> None:
            job()
            self._draw()

        self._from_thread(run)

    def _wake(self) -> None:
        if not self._woken:
            self._woken = True
            self._from_thread(lambda: self._draw_at(self._drawn_at + _FRAME_INTERVAL_S))

    def _from_thread(self, job: Callable[[], None]) -> None:
        assert self._event_loop
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._event_loop.call_soon_threadsafe(self.call_later, job)

    def _draw_at(self, when: float) -> None:
        assert self._event_loop
        if self._next_drawing:
            self._next_drawing.cancel()
        self._next_drawing = self._event_loop.call_later(when - time.monotonic(), self.call_later, self._draw)

    def _draw(self) -> None:
        if self._event_loop is None:
            return
        self._woken, self._drawn_at, state = False, time.monotonic(), self.state
        if self.feed.ended:
            self.exit()
            return
        state.refresh()
        while state.previews.notices:
            state.show_message(state.previews.notices.pop(), problem=True)
        ready_at = state.guard.shown.ready_at if state.guard.shown and not state.guard.shown.ready else math.inf
        self._page.draw(*self.size)
        self._canvas.show(self._page.lines)
        state.previews.want(self._page.previewed)
        self._write_title_and_alerts()
        lacks_colours = isinstance(state.pager, DiffView) and state.pager.document.lacks_colours
        self._draw_at(min(ready_at, self._drawn_at + (0 if lacks_colours else 1)))

    def _write_title_and_alerts(self) -> None:
        title = notify.title(self.feed.count_waiting(), "ccmux")
        told, self._window_title = b"" if title == self._window_title else title, title
        while self.feed.alerts:
            alert = self.feed.alerts.popleft()
            told += notify.notification(self._config.notify.terminal, full_name(alert.host, alert.session), alert.text)
        if told and self._driver:
            self._driver.write(told.decode())

    def _open_session(self, info: SessionInfo) -> None:
        if info.state is State.EXITED:
            self.state.show_message(f"{name_of(info)} has ended; R starts it again")
            return
        self.state.previews.want(())
        first, result = key_of(info) not in self._attached_before, None
        self._attached_before.add(key_of(info))
        with self._keyboard.handing_over() as settings, self.suspend():
            try:
                pool, terminal = self._hosts.client(info.host).pool, UserTerminal("run it in one", settings)
                terminal.typed_ahead = self._keyboard.take_unhandled()
                result = run_attached(pool, info.uid, back_to=self.back_to, history=first, terminal=terminal)
                self.back_to = result.layout
            except CcmuxError as error:
                self.state.show_message(worded(error, "dashboard"), problem=True)
            if result and result.reason == "signal" and result.code == 128 + signal.SIGHUP:
                signal.raise_signal(signal.SIGHUP)  # there is no terminal to come back to
            self._ignore_input_before = time.monotonic()
        if result and result.reason == "signal":
            self.exit(return_code=result.code)
        elif result and result.session:
            self.state.listing.selected = key_of(result.session)
        # Attach has already shown these alerts, or the list shows their cause.
        self.feed.alerts.clear()
        self.state.guard.show(None)
        self._window_title = b""
