"""Shows sessions on the user's terminal until a detach: runs the prefix commands, and reconnects."""

import os
import signal
import time
from typing import NamedTuple

from ccmux import errors
from ccmux.base.message import Failure, Message
from ccmux.base.text import one_line, to_wire, wire_environment
from ccmux.config.settings import Config
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import Alert, Event, SessionInfo
from ccmux.states import State
from ccmux.wire.messages.attach import Attach, Attached, Ended, Notice, Resize, Title
from ccmux.wire.messages.server import Goodbye
from ccmux.wire.messages.sessions import New
from ccmux_client.attach import notify
from ccmux_client.attach.relay import ANY_KEY, Relay
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.model.sessions import SessionModel, most_urgent_first
from ccmux_client.transport.connection import Connection
from ccmux_client.transport.local import IfNoServer
from ccmux_client.transport.pool import ConnectionPool

_NOTICE_DURATION_S = 3.0
_RECONNECT_TIMEOUT_S = 3.0

KEYS = "d detach, n/p next/previous, a longest waiting, c same again, s dashboard, [ history, the prefix again sends it"


class AttachResult(NamedTuple):
    """Why the attachment ended: `detached`, `ended`, `stopped`, `signal`, or to open the `dashboard` or the `pager`."""

    reason: str
    session: SessionInfo | None
    code: int = 0


class Attachment:
    def __init__(
        self, pool: ConnectionPool, terminal: UserTerminal, relay: Relay, config: Config, read_only: bool
    ) -> None:
        self._pool = pool
        self._terminal = terminal
        self._relay = relay
        self._config = config
        self._read_only = read_only
        self._model = SessionModel()
        self._session: SessionInfo | None = None
        self._wanted: str | None = None
        self._program_title = ""
        self._title = b""
        self._notice: str | None = None
        self._timer_at: float | None = None
        self._lost_at = 0.0

    def run(self, connection: Connection, session: str | None, *, history: bool, started: bool) -> AttachResult:
        self._wanted = session
        try:
            self._relay.use(connection, self._request(history=history, started=started))
            while True:
                try:
                    if result := self._handle(self._relay.next(self._timer_at)):
                        self._relay.finish()
                        return result
                except NoServer:
                    if self._session is None or self._relay.connection is None:
                        raise
                    self._start_reconnecting()
        finally:
            self._disconnect()

    def _request(self, *, history: bool = False, started: bool = False) -> Attach:
        cols, rows = self._terminal.size()
        local = self._pool.host is None
        return Attach(
            session=self._wanted,
            cols=cols,
            rows=rows,
            read_only=self._read_only,
            history=history,
            started=started,
            colours=self._terminal.ask_colours(),
            ssh_auth_sock=to_wire(os.environ.get("SSH_AUTH_SOCK", "")) if local else None,
            inside=os.environ.get("CCMUX_SESSION") if local else None,
        )

    def _handle(self, received: Message | str | signal.Signals | None) -> AttachResult | None:
        match received:
            case None:
                self._on_timer()
            case signal.SIGWINCH | signal.SIGCONT:
                self._terminal.make_raw()  # a shell resets the line while its job is stopped
                self._repaint()
            case signal.Signals():
                return AttachResult("signal", self._current, 128 + received)
            case str():
                return self._run_prefix_command(received)
            case Attached(info=info):
                self._session, self._wanted, self._relay.showing = info, info.uid, True
                self._program_title = ""
            case Title(text=text):
                self._program_title = text
                if self._notice:  # a title follows the first painting, which would have covered it
                    self._draw(self._notice)
            case Notice(text=text):
                self._show_notice(text)
            case Failure(code=code, message=message):
                if not self._relay.showing:
                    raise errors.from_code(code, message)
                self._wanted = self._session.uid if self._session else None
                self._show_notice(message)
            case Ended(info=info):
                return AttachResult(
                    "ended", info, 128 + info.signal if info.signal else 1 if info.exit_code is None else info.exit_code
                )
            case Goodbye(reason="stop"):
                return AttachResult("stopped", self._current)
            case Goodbye():
                self._start_reconnecting()
            case Alert():
                self._terminal.write(notify.notification(self._config.notify.terminal, received.session, received.text))
            case Event():
                self._model.apply(received)
        self._show_title()
        return None

    @property
    def _current(self) -> SessionInfo | None:
        return self._session and (self._model.get(self._session.uid) or self._session)

    def _run_prefix_command(self, key: str) -> AttachResult | None:
        if reason := {"d": "detached", "s": "dashboard", "[": "pager"}.get(key):
            return AttachResult(reason, self._current)
        if key == ANY_KEY and self._notice:
            self._on_timer()
        elif key == "?":
            self._show_notice(KEYS, 3 * _NOTICE_DURATION_S)
        elif key in ("n", "p", "a", "c") and self._current and self._relay.showing:
            try:
                self._wanted = self._choose(key, self._current).uid
                self._relay.send(self._request(started=key == "c"))
            except CcmuxError as error:
                self._show_notice(str(error))
        return None

    def _choose(self, key: str, current: SessionInfo) -> SessionInfo:
        if key == "c":
            if self._read_only:
                raise CcmuxError("this terminal only watches")
            env = None if self._pool.host else wire_environment()
            return self._pool.request(New(like=current.uid, env=env, size=self._terminal.size())).info
        inside = os.environ.get("CCMUX_SESSION")
        candidates = [
            one for one in self._model if one.uid == self._wanted or (one.state != State.EXITED and one.uid != inside)
        ]
        here = next((index for index, one in enumerate(candidates) if one.uid == self._wanted), -1)
        others = candidates[here + 1 :] + candidates[: max(here, 0)]
        if key == "a":
            if not (waiting := most_urgent_first(others)):
                raise CcmuxError("no other session is waiting")
            return waiting[0]
        if not others:
            raise CcmuxError("there is no other running session")
        return others[0 if key == "n" else -1]

    def _show_title(self) -> None:
        if current := self._current:
            title = notify.title(self._model.count_waiting(), self._program_title or current.name)
            if title != self._title:
                self._title = title
                self._terminal.write(title)

    def _show_notice(self, text: str, seconds: float = _NOTICE_DURATION_S) -> None:
        self._notice, self._timer_at = text, time.monotonic() + seconds
        self._relay.report_next_key = True
        self._draw(text)

    def _draw(self, text: str) -> None:
        """There is no status bar, so this covers the last rows until the next painting."""
        cols, rows = self._terminal.size()
        line = f" ccmux: {one_line(text, 4 * cols)} "
        first = max(1, rows - (len(line) - 1) // cols)
        pieces = (line[start : start + cols] for start in range(0, len(line), cols))
        drawn = "".join(f"\x1b[{first + row};1H{piece}" for row, piece in enumerate(pieces))
        self._terminal.write(f"\x1b7\x1b[0;7m{drawn}\x1b8".encode())

    def _repaint(self) -> None:
        cols, rows = self._terminal.size()
        if self._relay.connection:
            self._relay.send(Resize(cols=cols, rows=rows))

    def _on_timer(self) -> None:
        self._notice = self._timer_at = None
        if self._relay.connection:
            self._repaint()
        else:
            self._reconnect()

    def _disconnect(self) -> None:
        if connection := self._relay.connection:
            self._relay.connection, self._relay.showing = None, False
            self._pool.drop(connection)

    def _start_reconnecting(self) -> None:
        self._disconnect()
        self._pool.attended = False
        self._lost_at = self._timer_at = time.monotonic()

    def _reconnect(self) -> None:
        try:
            self._relay.use(self._pool.connect(IfNoServer.FAIL), self._request(started=True))
        except NoServer as error:
            if self._pool.host is None and time.monotonic() > self._lost_at + _RECONNECT_TIMEOUT_S:
                raise NoServer("the server and its keeper have ended; `ccmux resume` starts the agents again") from None
            if self._pool.host:
                self._show_notice(f"{error}; trying again, or detach", 1.0)
            self._notice, self._timer_at = None, time.monotonic() + (1.0 if self._pool.host else 0.1)
