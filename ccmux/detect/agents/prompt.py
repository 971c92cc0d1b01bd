"""What the user has done at an agent's input box."""

import re
from math import inf

_OPENING = 2.0
"""Seconds in which a menu has surely opened."""
_JUST = 1.0
_ENOUGH = 256

_NOT_TEXT = re.compile(rb"\x1b(?:\[[\d;:]*.|O?.)|[\x00-\x1f\x7f]")
_ENTER = re.compile(rb"(?:\r|\x1b\[13(?:;1)?u)\Z")


class Prompt:
    """Keys count only while the box is shown, since elsewhere they may be a password."""

    def __init__(self) -> None:
        self.draft: str | None = None
        self.opened_with: str | None = None
        """While the box is gone because of a key, the draft that was in it at that key."""
        self._key_at = self._sent_at = self._closed_at = self._resized_at = -inf
        self._any_key_at = -inf
        self._size: tuple[int, int] | None = None
        self._draft_at_key = self._sent = self._closed = ""
        self._undrawn = ""

    def typed(self, data: bytes, now: float) -> bool:
        """Takes a key, and says whether it submits a prompt."""
        self._any_key_at = now
        if self.draft is None:
            self._key_at = -inf
            return False
        self._undrawn = (self._undrawn + _NOT_TEXT.sub(b"", data[:_ENOUGH]).decode(errors="replace"))[:_ENOUGH]
        self._key_at, self._draft_at_key = now, self.draft + self._undrawn
        submits = bool(self._draft_at_key and _ENTER.search(data[-_ENOUGH:]))
        if submits:
            self._sent_at, self._sent, self._closed_at = now, self._draft_at_key, -inf
        return submits

    def shown(self, draft: str | None, now: float) -> None:
        if draft is not None:
            if self.opened_with is not None:
                self._closed_at, self._closed = now, self.opened_with
            self.opened_with = None
        elif self.draft is not None and now - self._key_at < _OPENING:
            self.opened_with = self._draft_at_key
        self.draft, self._undrawn = draft, ""

    def just_typed(self, now: float) -> bool:
        return now - self._any_key_at < _JUST

    def sized(self, cols: int, rows: int, now: float) -> None:
        if self._size not in (None, (cols, rows)):
            self._resized_at = now
        self._size = cols, rows

    @property
    def just_until(self) -> float:
        """When the brief regions are all gone."""
        return max(self._sent_at, self._closed_at, self._resized_at) + _JUST

    def regions(self, now: float) -> dict[str, str | None]:
        return {
            "draft": self.draft,
            "opened_with": self.opened_with,
            "just_sent": self._sent if now - self._sent_at < _JUST else None,
            "just_closed": self._closed if now - self._closed_at < _JUST else None,
            "just_resized": "" if now - self._resized_at < _JUST else None,
        }
