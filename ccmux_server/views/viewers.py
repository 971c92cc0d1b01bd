"""The terminals that are attached to a session."""

import re
import time
from typing import TYPE_CHECKING

import trio

from ccmux.base import limits
from ccmux.terminal.paint.crop import Crop
from ccmux.terminal.terminal import FeedResult as Fed
from ccmux.wire.messages.attach import Ended, Output, Title
from ccmux_server.api.connection import ClientConnection
from ccmux_server.system.timing import Signal

if TYPE_CHECKING:
    from ccmux_server.sessions.session import Session

HISTORY_ON_ATTACH = 2000
_PAINT_EVERY = 1 / 40

_FOCUS = re.compile(rb"\x1b\[([IO])")
# What a terminal sends with no key pressed and no button clicked: focus, mouse motion, and a key's release.
_PASSIVE = re.compile(rb"(?:\x1b\[(?:[IO]|<(?:3[2-9]|[45]\d|6[0-3]);\d+;\d+[Mm]|M[@-_]..|[\d:]*;\d+:3[u~A-Z]))+", re.S)


class Viewer:
    """One of the session's size gets the program's own bytes. Any other, or one that fell behind, gets paintings."""

    def __init__(
        self, session: "Session", peer: ClientConnection, size: tuple[int, int], *, read_only: bool, inside: str | None
    ) -> None:
        self.peer = peer
        self.size = size
        self.read_only = read_only
        self.inside = inside
        """The uid of the session that this terminal itself is."""
        self.focused = True
        self.title: str | None = None
        self._session = session
        self._passing = False
        self._crop: Crop | None = None
        self._dirty = True
        self._allowance = limits.CLIENT_BACKLOG
        self._changed = Signal()

    def show(self, fed: Fed) -> None:
        if self._passing and not fed.repaint:
            if fed.passthrough:
                self.peer.push(Output(data=fed.passthrough), droppable=True)
                if self.peer.backlog > self._allowance:
                    self._session.services.counters.dropped_output += self.peer.drop_backlog()
                    self.start_over()
            return
        if not self._crop and not fed.repaint:
            self._session.services.counters.dropped_output += len(fed.passthrough)
        if fed.effects and self.peer.backlog < limits.CLIENT_BACKLOG:
            self.peer.push(Output(data=fed.effects))
        self._passing, self._dirty = False, True
        self._changed.notify()

    def start_over(self) -> None:
        self._passing, self._crop, self._dirty = False, None, True
        self._changed.notify()

    async def run(self, history: int) -> None:
        """Paints whenever passing bytes on is not enough. Returns once the program's end has been shown."""
        await self._session.rebuilt()
        while True:
            await self._changed.until(lambda: self._dirty or self._over)
            await self.peer.drained()
            if self._dirty:
                self._paint(history)
                history = 0
            if self._over:
                await self.peer.send(Ended(info=self._session.info))
                return
            await trio.sleep(_PAINT_EVERY)

    @property
    def _over(self) -> bool:
        return self._session.record.over

    def _paint(self, history: int) -> None:
        terminal = self._session.terminal
        self._dirty = False
        if self.size == (terminal.cols, terminal.rows):
            self.peer.push(Output(data=terminal.repaint(history=history), fresh=True))
            self._passing = True
            self._allowance = self.peer.backlog + limits.CLIENT_BACKLOG
        else:
            fresh = self._crop is None
            self._crop = self._crop or Crop(terminal, *self.size)
            if (data := self._crop.paint()) or fresh:
                self.peer.push(Output(data=data, fresh=fresh))
        self._session.viewers.show_title()

    def wake(self) -> None:
        self._changed.notify()


class Viewers:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._viewers: list[Viewer] = []
        """The one that last pressed a key comes last."""

    def __len__(self) -> int:
        return len(self._viewers)

    @property
    def watched(self) -> bool:
        """Whether someone is looking: a terminal is attached, and has not said that it lost the focus."""
        return any(viewer.focused for viewer in self._viewers)

    @property
    def hosts(self) -> list[str]:
        return [viewer.inside for viewer in self._viewers if viewer.inside]

    def add(self, viewer: Viewer) -> None:
        self._viewers.append(viewer)
        self._session.used_at = time.time()
        self._session.update(unseen=False)
        self.fit()

    def remove(self, viewer: Viewer) -> None:
        self._viewers.remove(viewer)
        self._session.used_at = time.time()
        self.fit()

    def show(self, fed: Fed) -> None:
        for viewer in self._viewers:
            viewer.show(fed)

    def show_title(self) -> None:
        for viewer in self._viewers:
            if viewer.title != self._session.terminal.title and viewer.peer.backlog < limits.CLIENT_BACKLOG:
                viewer.title = self._session.terminal.title
                viewer.peer.push(Title(text=viewer.title))

    def program_ended(self) -> None:
        for viewer in self._viewers:
            viewer.wake()

    def resized(self, viewer: Viewer, cols: int, rows: int) -> None:
        viewer.size = cols, rows
        viewer.start_over()
        self.fit()

    def note_input(self, viewer: Viewer, data: bytes) -> None:
        if data[:1] == b"\x1b" and _PASSIVE.fullmatch(data):
            if changes := _FOCUS.findall(data):
                viewer.focused = changes[-1] == b"I"
        else:
            viewer.focused = True
            if viewer is not self._viewers[-1] and not viewer.read_only:
                self._viewers.remove(viewer)
                self._viewers.append(viewer)
                self.fit()
        if viewer.focused and self._session.info.unseen:
            self._session.update(unseen=False)

    def fit(self) -> None:
        """Gives the session the size of the writable terminal that was last used."""
        session = self._session
        size = next((viewer.size for viewer in reversed(self._viewers) if not viewer.read_only), None)
        if size and session.program and session.ready and size != (session.terminal.cols, session.terminal.rows):
            session.program.resize(*size)
            for viewer in self._viewers:
                viewer.start_over()
