"""Gives each dialog an id of its own, so that an answer meant for one can never reach the next."""

import zlib

from ccmux.detect.evidence.lines import has_enter, is_key
from ccmux.detect.evidence.reading import Dialog, Reading
from ccmux.events import Confirmation
from ccmux.states import State
from ccmux.terminal.frame import Frame

_ANSWER_TAKES = 0.5
"""A dialog that is there this long after the program reacted to its answer is another one."""
_FLICKER = 1.0
_REPAINT = 3.0
_ESCAPE = (b"\x1b", b"\x1b[27u", b"\x1b[27;1u", b"\x03", b"\x1b[99;5u")
_NEVER = float("-inf")


class DialogIds:
    def __init__(self) -> None:
        self.confirmation: Confirmation | None = None
        self.deadline: float | None = None
        self._last: Confirmation | None = None
        self._dialog: Dialog | None = None
        self._gone_at: float | None = None
        self._answered = False
        self._size: tuple[int, int] | None = None
        self._resized_at = self._key_at = self._opened_at = _NEVER

    def resume(self, confirmation: Confirmation | None) -> None:
        self.confirmation = self._last = confirmation

    def typed(self, data: bytes, now: float) -> None:
        if self._last is None or not is_key(data):
            return
        self._key_at = now
        picks = {keys[-1].encode() for keys in self._dialog.keys if keys} if self._dialog else set()
        numbered = len(data) == 1 and data.isdigit() and int(data) <= len(self._last.options)
        self._answered |= has_enter(data) or data in _ESCAPE or data in picks or numbered

    def painted(self, frame: Frame, now: float) -> None:
        size = frame.cols, len(frame.lines)
        if self._size not in (None, size):
            self._resized_at = now
        self._size = size
        if self._answered and self.confirmation and self.confirmation.options:
            # A tracker may hold its last dialog over a screen that it cannot read, as while the agent restarts.
            word = self.confirmation.options[0].text[:8]
            still_shown = any(word in line for line in frame.lines)
            self.deadline = (self.deadline or now + _ANSWER_TAKES) if still_shown else None

    def restated(self) -> None:
        """The program has reported its state again, so a dialog that has had a key is over."""
        if self._key_at > self._opened_at:
            self._gone_at = _NEVER

    def update(self, reading: Reading, now: float) -> None:
        if reading.state is not State.AWAITING_CONFIRMATION:
            if self.confirmation:
                self._gone_at = now
            self.confirmation = self._dialog = self.deadline = None
            return
        shown = _confirmation(reading, self._last.id if self._last else "")
        if self._last is None or self._is_another(self._last, shown, now):
            shown = _confirmation(reading, f"{zlib.crc32(f'{now!r}{shown.id}'.encode()):08x}")
            self._answered, self.deadline, self._opened_at = False, None, now
        elif self._last.options and not shown.options:
            shown = self._last
        self.confirmation = self._last = shown
        self._dialog, self._gone_at = reading.dialog, None

    def _is_another(self, last: Confirmation, shown: Confirmation, now: float) -> bool:
        if self._gone_at is not None and (self._answered or now - self._gone_at > _FLICKER):
            return True
        if self.deadline is not None and now >= self.deadline and shown.options:
            return True
        # A hook or a status can tell of a dialog before the screen shows it, and after.
        if not (last.options and shown.options) or (now - self._resized_at < _REPAINT and not self._answered):
            return False
        if last.kind != shown.kind or _differ(last.question, shown.question) or _differ(last.subject, shown.subject):
            return True
        browsing = now - self._key_at < _REPAINT and not self._answered
        before, after = _squeezed(last.detail), _squeezed(shown.detail)
        return not browsing and before not in after and after not in before


def _squeezed(text: str) -> str:
    return "".join(filter(str.isalnum, text))


def _differ(before: str, after: str) -> bool:
    return bool(before and after) and "".join(before.split()) != "".join(after.split())


def _confirmation(reading: Reading, id: str) -> Confirmation:
    if (dialog := reading.dialog) is None:
        return Confirmation(id=id, kind="other", question=reading.description)
    return Confirmation(
        id=id,
        kind=dialog.kind,
        question=dialog.question,
        subject=dialog.subject,
        detail=dialog.detail,
        options=dialog.options,
    )
