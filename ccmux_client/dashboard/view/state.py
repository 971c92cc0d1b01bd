"""All that the dashboard shows, apart from how it is drawn."""

import time
from typing import NamedTuple

from ccmux_client.model.answers import AnswerGuard
from ccmux_client.model.previews import Previews
from ccmux_client.model.session_list import SessionListing
from ccmux_client.model.sessions import SessionKey, SessionModel, key_of
from ccmux_client.widgets.form import Form
from ccmux_client.widgets.pager import Pager
from ccmux_client.widgets.palette import Palette

_MESSAGE_DURATION_S, _PROBLEM_DURATION_S = 3.0, 15.0


class StatusMessage(NamedTuple):
    text: str
    problem: bool
    until: float


class DashboardState:
    def __init__(self, feed: SessionModel, previews: Previews, palette: Palette, prefix: str, *, demo: bool) -> None:
        self.feed = feed
        self.previews = previews
        self.palette = palette
        self.prefix = prefix
        self.demo = demo
        self.listing = SessionListing()
        self.grid = False
        self.form: Form | None = None
        self.pager: Pager | None = None
        self.notice: StatusMessage | None = None
        self.guard = AnswerGuard()
        self.expected: SessionKey | None = None
        """A session that has just been started, and is selected once it is listed."""

    def show_message(self, text: str, *, problem: bool = False, seconds: float | None = None) -> None:
        until = time.monotonic() + (seconds or (_PROBLEM_DURATION_S if problem else _MESSAGE_DURATION_S))
        self.notice = StatusMessage(text, problem, until)

    def refresh(self) -> None:
        """Comes just before each drawing, so that keys act on what was last drawn."""
        listing, now = self.listing, time.monotonic()
        listing.update(self.feed.sessions(), self.feed.down)
        if self.expected and any(key_of(info) == self.expected for info in listing.order):
            listing.selected, self.expected = self.expected, None
        if self.notice and now >= self.notice.until:
            self.notice = None
        self.guard.show(listing.current, self.feed.down)
        about, shown = self.pager and self.pager.about, self.guard.shown
        if about and not (shown and about == (shown.key, shown.request.id)):
            self.pager = None
