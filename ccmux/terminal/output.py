"""What comes of a program's output."""

from collections.abc import Sequence

from msgspec import Struct


class Output(Struct):
    passthrough: bytes = b""
    """For a client of the same size: whole sequences that ask nothing, and that `Outer.neutral` can undo."""
    answers: bytes = b""
    """To be written to the program."""
    reports: Sequence[str] = ()
    """OSC 7501 payloads."""
    status_lines: Sequence[str] = ()
    """What follows the marker in each line that a program starts with `🤖 CLAUDE_STATUS:`."""
    effects: bytes = b""
    """The bells, clipboard writes and notifications in `passthrough`, for clients that are painted instead."""
    frame_ended: bool = False
    """A mode 2026 frame ended."""
    repaint: bool = False
    """Clients must get `effects` and a repaint instead of `passthrough`."""

    def then(self, later: "Output") -> "Output":
        return Output(
            self.passthrough + later.passthrough,
            self.answers + later.answers,
            [*self.reports, *later.reports],
            [*self.status_lines, *later.status_lines],
            self.effects + later.effects,
            self.frame_ended or later.frame_ended,
            self.repaint or later.repaint,
        )
