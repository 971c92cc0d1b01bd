"""Collects what the scanner makes of one piece of output."""

from ccmux.terminal.output import Output
from ccmux.terminal.screen import Screen


class Sink:
    """Feeds the engine as seldom as it can: when the cursor is needed, and at the end."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.errors = 0
        self.passthrough: list[bytes] = []
        self.answers: list[bytes] = []
        self.effects: list[bytes] = []
        self.reports: list[str] = []
        self.status_lines: list[str] = []
        self.frame_ended = self.repaint = False
        self.unfed: list[bytes] = []

    def draw(self, data: bytes) -> None:
        """For the engine and for the clients."""
        self.unfed.append(data)
        self.passthrough.append(data)

    def effect(self, data: bytes) -> None:
        self.effects.append(data)
        self.passthrough.append(data)

    def position(self) -> tuple[int, int]:
        self._flush()
        return self.screen.position()

    def feed(self, data: bytes) -> None:
        try:
            self.screen.feed(data)
        except Exception:  # A fault in an engine must cost no more than a piece of one screen.
            self.errors += 1

    def take(self) -> Output:
        self._flush()
        passthrough, answers, effects = b"".join(self.passthrough), b"".join(self.answers), b"".join(self.effects)
        output = Output(passthrough, answers, self.reports, self.status_lines, effects, self.frame_ended, self.repaint)
        self.passthrough, self.answers, self.effects, self.reports, self.status_lines = [], [], [], [], []
        self.frame_ended = self.repaint = False
        return output

    def _flush(self) -> None:
        if self.unfed:
            self.feed(b"".join(self.unfed))
            self.unfed.clear()
