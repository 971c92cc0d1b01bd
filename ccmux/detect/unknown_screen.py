"""Asks for the user when an agent stands still on a screen that none of its rules knows.

Such a screen may be a dialog that a new version has reworded. It is reported as a dialog with no options, so everything
that waits for the user does so here too, and nothing can approve it. A silent tool is no such case: the agent's rules
know the screen of an agent at work. The reading holds none of the screen's text, which may be a login, since events are
stored and pushed.
"""

from math import inf

from ccmux.detect.lines import Echo, has_same_words
from ccmux.detect.reading import HEURISTIC_CONFIDENCE, Dialog, Reading
from ccmux.states import State
from ccmux.terminal.frame import Frame

STILL_S = 10.0
_REDRAW_S = 1.0
"""For this long after a resize, an agent's rules may take any screen for a garbled one that they know."""
_DESCRIPTION = "It shows a screen that ccmux does not know"
UNKNOWN_SCREEN = Reading(
    state=State.AWAITING_CONFIRMATION,
    description=_DESCRIPTION,
    confidence=HEURISTIC_CONFIDENCE,
    source="unknown_screen",
    why=f"no rule matches the screen, and its words have not changed for {STILL_S:.0f} s",
    dialog=Dialog(kind="other", question=_DESCRIPTION),
)


class UnknownScreen:
    """A screen stands still while only symbols and digits move, since a dialog may have a spinner or a countdown."""

    def __init__(self, *, is_reported: bool = False) -> None:
        """`is_reported` says that the last server had reported the screen that is still shown."""
        self._due = -inf if is_reported else inf
        self._redrawn_at = -inf
        self._frame: Frame | None = None
        self._echo = Echo()

    def deadline(self, now: float) -> float | None:
        return min((at for at in (self._due, self._redrawn_at) if now < at < inf), default=None)

    def typed(self, data: bytes, now: float) -> None:
        self._echo.typed(data, now)

    def stands_still(self, frame: Frame, now: float, *, is_known: bool) -> bool:
        """Someone who attaches to look at the screen, or types into it, has not yet answered it."""
        last = self._frame
        if last and now >= self._due and (last.cols, len(last.lines)) != (frame.cols, len(frame.lines)):
            self._redrawn_at = now + _REDRAW_S
        if now >= self._redrawn_at and (is_known or not any(frame.lines)):
            self._frame, self._due = None, inf
        elif frame is not last:
            self._frame, is_output = frame, self._echo.is_output(frame, now)
            if self._due == inf or (last and not has_same_words(last, frame) and (is_output or now < self._due)):
                self._due = now + STILL_S
        return now >= self._due
