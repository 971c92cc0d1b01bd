"""Saves searching text that has not changed."""

from collections.abc import Callable

from ccmux.rules.pattern import Match, Pattern


class SearchCache:
    """Remembers the last frame's searches, since most frames only turn a spinner."""

    def __init__(self) -> None:
        self._old: dict[tuple[str, str, bool], list[Match]] = {}
        self._new: dict[tuple[str, str, bool], list[Match]] = {}
        self._old_rows: dict[tuple[int, str], str] = {}
        self._new_rows: dict[tuple[int, str], str] = {}

    def next_frame(self) -> None:
        self._old, self._new = self._new, {}
        self._old_rows, self._new_rows = self._new_rows, {}

    def forget_styles(self) -> None:
        """A key can change a row's style and not its text, as when it accepts a suggestion."""
        self._new_rows = {}

    def without_faint(self, row: int, line: str, read: Callable[[], str]) -> str:
        """Styles are slow to read, and a placeholder is there in every frame."""
        key = row, line
        self._new_rows[key] = self._old_rows[key] if key in self._old_rows else read()
        return self._new_rows[key]

    def matches(self, pattern: Pattern, text: str) -> list[Match]:
        """All of them if the pattern has named groups, else only the first."""
        key = pattern.text, text, False
        if (found := self._old.get(key)) is None and (found := self._new.get(key)) is None:
            found = pattern.matches(text) if pattern.groups else _listed(pattern.search(text))
        self._new[key] = found
        return found

    def last(self, pattern: Pattern, text: str) -> Match | None:
        key = pattern.text, text, True
        if (found := self._old.get(key)) is None:
            found = _listed(pattern.last(text))
        self._new[key] = found
        return found[0] if found else None


def _listed(match: Match | None) -> list[Match]:
    return [match] if match else []
