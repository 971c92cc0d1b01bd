"""The ways to show a session's screen to one client.

Every `Viewer` is a stream of changed rows: it waits until the screen has changed and the client has read what it was
sent, and then sends the rows that differ. So a slow client skips frames, and costs no memory. An attached terminal of
the session's own size needs that only at first. After that it gets the program's own bytes.
"""

import time
from collections.abc import Callable
from typing import Protocol

import trio

from ccmux.base.message import Message
from ccmux.terminal.crop import changed_rows
from ccmux.terminal.terminal import FeedResult, Terminal
from ccmux.wire.preview import Screen
from ccmux_server.system.timing import Alarm, Signal

PAINT_INTERVAL_S = 1 / 40
_MIN_PREVIEW_INTERVAL_S = 1 / 12
_MAX_PREVIEW_LOAD = 0.1
"""The share of the server's time that one client's previews may take: a huge screen is slow to read."""


class Outbox(Protocol):
    """The sending side of a client's connection."""

    @property
    def backlog(self) -> int: ...

    def push(self, message: Message, *, droppable: bool = False) -> None: ...

    def drop_backlog(self) -> int: ...

    async def drained(self) -> None: ...


class Viewer:
    watching = False
    """Whether a person is looking. Then the session raises no alert."""

    def __init__(self, terminal: Terminal, client: Outbox) -> None:
        self._terminal = terminal
        self._client = client
        self._outdated = True
        self._changed = Signal()
        self._pause = Alarm()

    def show(self, result: FeedResult) -> None:
        """Is called with all that the program writes."""
        self.wake()

    def show_resize(self) -> None:
        self.wake()

    def show_title(self) -> None:
        pass

    def wake(self) -> None:
        self._outdated = True
        self._changed.notify()

    async def run(self, finished: Callable[[], bool]) -> None:
        """Returns once `finished` holds, and the last screen has been sent."""
        while True:
            await self._changed.until(lambda: self._outdated)
            await self._client.drained()
            self._outdated = False
            pause = self._paint()
            if finished():
                return
            self._pause.ring_by(trio.current_time() + pause)
            await self._pause.wait()

    def _paint(self) -> float:
        """Sends what has changed. Returns the seconds to wait before doing so again."""
        raise NotImplementedError


class PreviewViewer(Viewer):
    """Sends rows as data, to a client that draws them itself. It has no say in the session's size."""

    def __init__(self, terminal: Terminal, client: Outbox, uid: str, *, among: int, blank: bool) -> None:
        """`among` is the number of sessions that this client previews."""
        super().__init__(terminal, client)
        self._uid, self._among, self._blank = uid, among, blank
        self._sent: list[str] | None = None

    def _paint(self) -> float:
        began = time.thread_time()
        rows = [] if self._blank else self._terminal.styled()
        if rows != self._sent:
            changes = changed_rows(self._sent or [], rows)
            self._client.push(Screen(uid=self._uid, rows=tuple(map(changes.get, range(len(rows))))))
            self._sent = rows
        work = time.thread_time() - began
        return max(_MIN_PREVIEW_INTERVAL_S, self._among * max(PAINT_INTERVAL_S, work / _MAX_PREVIEW_LOAD))
