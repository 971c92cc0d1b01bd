"""Gives each dialog an id of its own, so that an answer meant for one can never reach the next.

The text cannot tell two dialogs apart. An agent may ask the very same question twice in a row, and one dialog may
vanish for a frame or be rewrapped by a resize. So the latest dialog has a `DialogPhase`, and keys, frames and the
program's reports move it along as `_TRANSITIONS` lists. A pair that is not listed changes nothing.

Each time that a dialog is on the screen, the phase decides whether it is a new one, which starts as OPEN:

- In CLOSED and SUPERSEDED, it is.
- In HIDDEN and REDRAWN, it is once that phase has lasted long enough.
- Otherwise it is only if its text differs by more than a resize or a moved selection explains.
"""

import zlib
from enum import Enum, auto
from math import inf

from ccmux.detect.evidence.lines import has_enter, is_key
from ccmux.detect.evidence.reading import Dialog, Reading
from ccmux.events import Confirmation
from ccmux.states import State
from ccmux.terminal.frame import Frame

_MAX_REDRAWN_S = 0.5
_MAX_HIDDEN_S = 1.0
_REPAINT_S = 3.0
"""For how long a resize or a key explains a change in a dialog's text."""
_CANCEL_KEYS = (b"\x1b", b"\x1b[27u", b"\x1b[27;1u", b"\x03", b"\x1b[99;5u")
_SHARED_FIELDS = ("kind", "question", "subject", "detail", "options")


class DialogPhase(Enum):
    OPEN = auto()  # On the screen, and not answered.
    HIDDEN = auto()  # Off the screen and not answered, so it may come back.
    SUPERSEDED = auto()  # Not known to be answered, but after a key the program has reported a new state.
    ANSWERED = auto()  # A key has answered it, and the program has yet to remove it.
    REDRAWN = auto()  # Answered, and the program has since drawn a frame that shows the same options.
    CLOSED = auto()  # Over, or there has been no dialog yet.


_TRANSITIONS = {
    (DialogPhase.OPEN, "answered"): DialogPhase.ANSWERED,
    (DialogPhase.OPEN, "reported"): DialogPhase.SUPERSEDED,
    (DialogPhase.OPEN, "gone"): DialogPhase.HIDDEN,
    (DialogPhase.HIDDEN, "shown"): DialogPhase.OPEN,
    (DialogPhase.HIDDEN, "answered"): DialogPhase.CLOSED,
    (DialogPhase.HIDDEN, "reported"): DialogPhase.CLOSED,
    (DialogPhase.SUPERSEDED, "answered"): DialogPhase.CLOSED,
    (DialogPhase.SUPERSEDED, "gone"): DialogPhase.HIDDEN,
    (DialogPhase.ANSWERED, "options drawn"): DialogPhase.REDRAWN,
    (DialogPhase.ANSWERED, "reported"): DialogPhase.CLOSED,
    (DialogPhase.ANSWERED, "gone"): DialogPhase.CLOSED,
    (DialogPhase.REDRAWN, "options erased"): DialogPhase.ANSWERED,
    (DialogPhase.REDRAWN, "reported"): DialogPhase.CLOSED,
    (DialogPhase.REDRAWN, "gone"): DialogPhase.CLOSED,
}


class DialogIds:
    def __init__(self, confirmation: Confirmation | None = None) -> None:
        """`confirmation` is the dialog that was open when the last server stopped."""
        self.confirmation = self._last = confirmation
        self._phase = DialogPhase.OPEN if confirmation else DialogPhase.CLOSED
        self._dialog: Dialog | None = None
        self._size: tuple[int, int] | None = None
        self._phase_since = self._resized_at = self._key_at = self._opened_at = -inf

    @property
    def deadline(self) -> float | None:
        return self._phase_since + _MAX_REDRAWN_S if self._phase is DialogPhase.REDRAWN else None

    def typed(self, data: bytes, now: float) -> None:
        if self._last is None or not is_key(data):
            return
        self._key_at = now
        picks = {keys[-1].encode() for keys in self._dialog.keys if keys} if self._dialog else set()
        numbered = len(data) == 1 and data.isdigit() and int(data) <= len(self._last.options)
        if has_enter(data) or data in _CANCEL_KEYS or data in picks or numbered:
            self._advance("answered", now)

    def painted(self, frame: Frame, now: float) -> None:
        size = frame.cols, len(frame.lines)
        if self._size not in (None, size):
            self._resized_at = now
        self._size = size
        if self.confirmation and self.confirmation.options:
            # A tracker may hold its last dialog over a screen that it cannot read, as while the agent restarts.
            word = self.confirmation.options[0].text[:8]
            self._advance("options drawn" if any(word in line for line in frame.lines) else "options erased", now)

    def reported(self, now: float) -> None:
        """The program has reported its state. That counts only if the dialog has had a key."""
        if self._key_at > self._opened_at:
            self._advance("reported", now)

    def update(self, reading: Reading, now: float) -> None:
        if reading.state is not State.AWAITING_CONFIRMATION:
            self._advance("gone", now)
            self.confirmation = self._dialog = None
            return
        shown = _confirmation(reading, self._last.id if self._last else "")
        if self._last is None or self._is_new(self._last, shown, now):
            shown = _confirmation(reading, f"{zlib.crc32(f'{now!r}{shown.id}'.encode()):08x}")
            self._phase, self._opened_at = DialogPhase.OPEN, now
        elif self._last.options and not shown.options:
            shown = self._last
        self._advance("shown", now)
        self.confirmation = self._last = shown
        self._dialog = reading.dialog

    def _advance(self, event: str, now: float) -> None:
        if phase := _TRANSITIONS.get((self._phase, event)):
            self._phase, self._phase_since = phase, now

    def _is_new(self, last: Confirmation, shown: Confirmation, now: float) -> bool:
        if self._phase in (DialogPhase.CLOSED, DialogPhase.SUPERSEDED):
            return True
        if self._phase is DialogPhase.HIDDEN and now - self._phase_since > _MAX_HIDDEN_S:
            return True
        if self.deadline is not None and now >= self.deadline and shown.options:
            return True
        unanswered = self._phase in (DialogPhase.OPEN, DialogPhase.HIDDEN)
        # A hook or a status can tell of a dialog before the screen shows it, and after.
        if not (last.options and shown.options) or (unanswered and now - self._resized_at < _REPAINT_S):
            return False
        if last.kind != shown.kind or _differ(last.question, shown.question) or _differ(last.subject, shown.subject):
            return True
        browsing = unanswered and now - self._key_at < _REPAINT_S
        before, after = ("".join(filter(str.isalnum, each.detail)) for each in (last, shown))
        return not browsing and before not in after and after not in before


def _differ(before: str, after: str) -> bool:
    return bool(before and after) and "".join(before.split()) != "".join(after.split())


def _confirmation(reading: Reading, id: str) -> Confirmation:
    dialog = reading.dialog or Dialog(kind="other", question=reading.description)
    return Confirmation(id=id, **{name: getattr(dialog, name) for name in _SHARED_FIELDS})
