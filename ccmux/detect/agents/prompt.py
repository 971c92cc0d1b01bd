"""What the user has done at an agent's input box."""

import re
from math import inf

REDRAW = 0.5
"""Seconds in which an agent has surely drawn the effect of a key."""
_OPENING = 2.0
"""Seconds in which a menu has surely opened."""

# Focus, the mouse, and answers to queries: input that no one typed.
_NOT_KEYS = re.compile(rb"\x1b\[(?:[IO]|<[\d;]*[Mm]|M...|[?>][\d;$]*[a-z]|[\d;]*[Rnt])|\x1b[P\]_].*", re.DOTALL)
_ENTER = re.compile(rb"(?:\r|\x1b\[13(?:;1)?u)\Z")


def is_key(data: bytes) -> bool:
    return bool(_NOT_KEYS.sub(b"", data))


class Prompt:
    def __init__(self) -> None:
        self.draft: str | None = None
        self.opened_with: str | None = None
        """While the box is gone because of a key, the draft that was in it at that key."""
        self._key_at = -inf
        self._draft_at_key = ""

    def typed(self, data: bytes, now: float) -> bool:
        """Takes a key, and says whether it submits a prompt."""
        ends_in_enter = bool(_ENTER.search(data))
        unseen_text = ends_in_enter and bool(_ENTER.sub(b"", data))
        # Text that comes with its Enter is never drawn, so what it opens is not known to be a menu.
        self._key_at = -inf if self.draft is None or unseen_text else now
        self._draft_at_key = self.draft or ""
        return unseen_text or (ends_in_enter and bool(self.draft))

    def shown(self, draft: str | None, now: float) -> None:
        if draft is not None:
            self.opened_with = None
        elif self.draft is not None and now - self._key_at < _OPENING:
            self.opened_with = self._draft_at_key
        self.draft = draft
