"""One pane: the session that it is to show, what its server has been asked for, and what has come back."""

import contextlib
import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from ccmux.base.message import Failure
from ccmux.errors import NoServer
from ccmux.events import SessionInfo
from ccmux.terminal.blocks import Runs
from ccmux.terminal.modes import FOCUS_EVENTS
from ccmux.wire.attach import Attach, Attached, AttachPane, Input, Output, PaneScreen, Resize, SetWatching
from ccmux_client.attach.connection import PaneConnection
from ccmux_client.model.sessions import SessionKey

_NO_SCREEN = PaneScreen(rows=(), cursor=(0, 0))
_EARLIER_KEYS_TIMEOUT_S = 3.0


class PaneView(NamedTuple):
    """How a pane is to be shown."""

    size: tuple[int, int]
    passthrough: bool
    watching: bool


class Pane:
    """Commands only say which session it is to show. `ask` then tells the server whatever has changed."""

    def __init__(self, host: str | None, session: str | None, *, started: bool = False) -> None:
        self.host = host
        self.session = session
        """A uid, from the first `attached` on."""
        self.started = started
        """Whether a session that has already ended counts as having ended in this pane."""
        self.connection = PaneConnection()
        self.connecting = False
        self.closed = False
        self.info: SessionInfo | None = None
        """The session that the server last attached, as it was then."""
        self.borrows = False
        """Whether its server can be lent the terminal."""
        self.title = ""
        self.problem = ""
        self.screen = _NO_SCREEN
        self.rows: tuple[Runs, ...] = ()
        self.view: PaneView | None = None
        """As last asked for. None if nothing has been asked on this connection."""
        self.unanswered = 0
        """The attach requests that are on their way. Until they are answered, what comes is from before them."""
        self.loading_since: float | None = None
        """When a whole new screen was asked for that has yet to come."""
        self._asked_session: str | None = None
        self._told_focus: bool | None = None
        self._released = False
        self.left: set[str | None] = set()
        """The sessions that it has switched away from, to which keys may still be on their way."""
        self.handed_over = False
        """Whether the session that the server last attached belongs to another tab."""

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.host, self.session or "")

    def rows_within(self, cols: int) -> tuple[Runs, ...]:
        """None while they are still of a greater width, which would reach into the next pane."""
        return self.rows if self.screen.cols <= cols else ()

    def switch(self, uid: str, *, started: bool = False) -> None:
        self.left.add(self.session)
        self.session, self.started = uid, started
        self.title, self.screen, self.rows, self._told_focus = "", _NO_SCREEN, (), None
        if not self.connection.current:
            self.connection.drop_keys()

    def release(self) -> None:
        """Stops sizing, watching and typing into the session. The answer shows that all earlier keys have arrived."""
        if self.view and not self._released:
            (cols, rows), self._released = self.view.size, True
            self.unanswered += 1
            self.connection.send(AttachPane(session=self.session, cols=cols, rows=rows, read_only=True, watching=False))

    def hand_over(self, uid: str) -> None:
        """Switches to another tab's session. If the server refuses that, later keys reach no session at all."""
        self.release()
        self.switch(uid)
        self.handed_over = True

    def wait_for_earlier_keys(self) -> None:
        """Reads ahead until each switch has been answered. It gives up on a server that has stopped."""
        connection, deadline = self.connection, time.monotonic() + _EARLIER_KEYS_TIMEOUT_S
        answers = sum(isinstance(message, Attached | Failure) for message in connection.read_ahead)
        with contextlib.suppress(NoServer):
            while answers < self.unanswered and (message := connection.wait_for_message(deadline)):
                connection.read_ahead.append(message)
                answers += isinstance(message, Attached | Failure)
        self.left.clear()

    def type(self, data: bytes) -> None:
        self.connection.send(Input(data=bytes(data)))

    def ask(self, view: PaneView, template: Callable[[], Attach]) -> None:
        """`template` gives what every request of this client says, such as its colours."""
        before, self.view = self.view, view
        released, self._released = self._released, False
        if before is None or released or (self._asked_session, before.passthrough) != (self.session, view.passthrough):
            self._attach(view, template(), opening=before is None)
        else:
            if view.size != before.size:
                self.repaint()
            if view.watching != before.watching:
                self.tell_watching()
        self._tell_focus()

    def repaint(self) -> None:
        if self.view:
            self.connection.send(Resize(cols=self.view.size[0], rows=self.view.size[1]))
            if not self.view.passthrough and self.view.size[0] != self.screen.cols:
                self.loading_since = self.loading_since or time.monotonic()

    def tell_watching(self) -> None:
        if self.view:
            self.connection.send(SetWatching(watching=self.view.watching))

    def disconnect(self) -> None:
        self.connection.close()
        self.view, self.unanswered, self.loading_since, self.started = None, 0, None, True

    def close(self) -> None:
        self.closed = True
        self.connection.finish()
        self.connection.close()

    def take_refusal(self) -> bool:
        """After a refused switch, it goes back to the session that it had. False if it has none to go back to."""
        if not self.unanswered:
            return True
        self.unanswered -= 1
        if not self.unanswered:
            if self.info is None or self.info.uid == self.session or self.handed_over:
                return False
            self.switch(self.info.uid)
        return True

    def take_attached(self, attached: Attached) -> None:
        self.info = replace(attached.info, host=self.host)
        self.borrows = attached.borrows and self.host is None
        self.unanswered -= 1
        if not self.unanswered:
            self.session = self._asked_session = self.info.uid
            self.handed_over = False
            self.left.clear()

    def take_output(self, output: Output) -> bool:
        """Whether it is for the terminal."""
        wanted = self.view is not None and self.view.passthrough and not self.unanswered
        if wanted and output.fresh:
            self.loading_since = None
        return wanted

    def take_screen(self, screen: PaneScreen) -> None:
        old = self.rows + ((),) * (len(screen.rows) - len(self.rows))
        self.rows = tuple(old[y] if row is None else row for y, row in enumerate(screen.rows))
        self.screen = screen
        if self.view and screen.cols == self.view.size[0]:
            self.loading_since = None
        self._tell_focus()

    def _attach(self, view: PaneView, template: Attach, *, opening: bool) -> None:
        self._asked_session, self.problem, self.loading_since = self.session, "", time.monotonic()
        fields = {"session": self.session, "cols": view.size[0], "rows": view.size[1], "started": self.started}
        request = replace(template, **fields)
        if not view.passthrough:
            request = AttachPane(
                **{name: getattr(request, name) for name in Attach.__struct_fields__}, watching=view.watching
            )
        self.unanswered += 1
        (self.connection.open_with if opening else self.connection.send)(request)

    def _tell_focus(self) -> None:
        """In passthrough the terminal itself tells the program, which starts out with the focus."""
        if self.view and self._told_focus != self.view.watching:
            if FOCUS_EVENTS in self.screen.modes:
                self.type(b"\x1b[I" if self.view.watching else b"\x1b[O")
            elif not self.view.passthrough:
                return
            self._told_focus = self.view.watching
