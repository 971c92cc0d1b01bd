"""All the viewers of one session: who is looking, and whose size the session has."""

import contextlib
import re
import time
from collections.abc import Callable, Iterator

from ccmux.terminal.terminal import FeedResult, Terminal
from ccmux_server.views.attached import AttachedViewer
from ccmux_server.views.viewer import Viewer

_FOCUS = re.compile(rb"\x1b\[([IO])")
# What a terminal sends with no key pressed and no button clicked: focus, mouse motion, and a key's release.
_PASSIVE = re.compile(rb"(?:\x1b\[(?:[IO]|<(?:3[2-9]|[45]\d|6[0-3]);\d+;\d+[Mm]|M[@-_]..|[\d:]*;\d+:3[u~A-Z]))+", re.S)


class Viewers:
    def __init__(self, terminal: Terminal, resize: Callable[[int, int], None], mark_seen: Callable[[], None]) -> None:
        self.terminal = terminal
        self.attached: list[AttachedViewer] = []
        """The one that last pressed a key comes last."""
        self.used_at = 0.0
        """When a terminal last attached or detached."""
        self._all: list[Viewer] = []
        self._looks: dict[str, float] = {}
        """Who looks at the session other than by its screen, as on the web page, and until when."""
        self._resize = resize
        self._mark_seen = mark_seen

    @property
    def watched(self) -> bool:
        looked_at = any(until > time.monotonic() for until in self._looks.values())
        return looked_at or any(viewer.watching for viewer in self._all)

    def note_look(self, who: str, seconds: float) -> None:
        now = time.monotonic()
        self._looks = {other: until for other, until in self._looks.items() if until > now} | {who: now + seconds}
        if seconds:
            self._mark_seen()

    @contextlib.contextmanager
    def including(self, viewer: Viewer) -> Iterator[None]:
        self._all.append(viewer)
        try:
            yield
        finally:
            self._all.remove(viewer)

    @contextlib.contextmanager
    def attaching(self, viewer: AttachedViewer) -> Iterator[None]:
        self.attached.append(viewer)
        self.used_at = time.time()
        try:
            with self.including(viewer):
                self.set_watching(viewer, viewer.watching)
                self.fit()
                yield
        finally:
            self.attached.remove(viewer)
            self.used_at = time.time()
            self.fit()

    def show(self, result: FeedResult) -> None:
        for viewer in self._all:
            viewer.show(result)

    def show_title(self) -> None:
        for viewer in self._all:
            viewer.show_title()

    def wake(self) -> None:
        for viewer in self._all:
            viewer.wake()

    def note_resize(self, viewer: AttachedViewer, cols: int, rows: int) -> None:
        viewer.size = cols, rows
        viewer.show_resize()
        self.fit()

    def set_watching(self, viewer: AttachedViewer, watching: bool) -> None:
        viewer.watching = watching
        if watching:
            self._mark_seen()

    def note_input(self, viewer: AttachedViewer, data: bytes) -> None:
        viewer.note_input()
        if data[:1] == b"\x1b" and _PASSIVE.fullmatch(data):
            if changes := _FOCUS.findall(data):
                viewer.watching = changes[-1] == b"I"
        else:
            viewer.watching = True
            if viewer is not self.attached[-1] and not viewer.read_only:
                self.attached.remove(viewer)
                self.attached.append(viewer)
                self.fit()
        if viewer.watching:
            self._mark_seen()

    def fit(self) -> None:
        """Gives the session the size of the writable terminal that was last used, if it can be resized."""
        before = self.terminal.cols, self.terminal.rows
        size = next((viewer.size for viewer in reversed(self.attached) if not viewer.read_only), before)
        if size != before:
            self._resize(*size)
        if (self.terminal.cols, self.terminal.rows) != before:
            for viewer in self._all:
                viewer.show_resize()
