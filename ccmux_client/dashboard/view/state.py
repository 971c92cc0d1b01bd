"""All that the dashboard shows, apart from how it is drawn."""

import time
from typing import NamedTuple

from ccmux.events import Confirmation
from ccmux.states import State
from ccmux_client.dashboard.widgets.form import Form
from ccmux_client.dashboard.widgets.pager import Pager
from ccmux_client.dashboard.widgets.palette import Palette
from ccmux_client.model.feed import SessionFeed
from ccmux_client.model.previews import Previews
from ccmux_client.model.session_list import SessionList
from ccmux_client.model.sessions import SessionKey

# Nobody reads a request this quickly, so a key that comes sooner was meant for whatever was there before.
_SETTLE_SECONDS = 0.35
_NOTICE_SECONDS, _PROBLEM_SECONDS = 3.0, 15.0


class StatusMessage(NamedTuple):
    text: str
    problem: bool
    until: float


class ShownRequest(NamedTuple):
    """The request that is on the screen, which is the only one that a key may answer."""

    key: SessionKey
    request: Confirmation
    ready_at: float

    @property
    def ready(self) -> bool:
        return time.monotonic() >= self.ready_at


class DashboardState:
    def __init__(self, feed: SessionFeed, previews: Previews, palette: Palette, prefix: str, *, demo: bool) -> None:
        self.feed = feed
        self.previews = previews
        self.palette = palette
        self.prefix = prefix
        self.demo = demo
        self.roster = SessionList()
        self.grid = False
        self.form: Form | None = None
        self.reader: Pager | None = None
        self.notice: StatusMessage | None = None
        self.shown: ShownRequest | None = None
        self.expected: SessionKey | None = None
        """A session that has just been started, and is selected once it is listed."""

    def say(self, text: str, *, problem: bool = False, seconds: float | None = None) -> None:
        until = time.monotonic() + (seconds or (_PROBLEM_SECONDS if problem else _NOTICE_SECONDS))
        self.notice = StatusMessage(text, problem, until)

    def catch_up(self) -> None:
        """Comes just before each drawing, so that keys act on what was last drawn."""
        roster, now = self.roster, time.monotonic()
        roster.update(self.feed.sessions(), self.feed.down)
        if self.expected and any((info.host, info.uid) == self.expected for info in roster.order):
            roster.selected, self.expected = self.expected, None
        if self.notice and now >= self.notice.until:
            self.notice = None
        info = roster.current
        asking = info and info.state is State.AWAITING_CONFIRMATION and info.host not in self.feed.down
        request = info.confirmation if info and asking else None
        if not (request and roster.selected):
            self.shown = None
        elif not self.shown or self.shown[:2] != (roster.selected, request):
            self.shown = ShownRequest(roster.selected, request, now + _SETTLE_SECONDS)
        about = self.reader and self.reader.about
        if about and not (self.shown and about == (self.shown.key, self.shown.request.id)):
            self.reader = None
