"""Regular expressions from rule files, which may be anyone's."""

import regex

TIMEOUT = 0.1
"""Seconds of processor time for one search. A sound pattern needs some microseconds."""

Match = regex.Match[str]


class PatternTimeout(TimeoutError):
    """A pattern backtracks without end."""


class Pattern:
    """A compiled regex that cannot stall the server. A bad one raises `ValueError`, which msgspec gives a location."""

    __slots__ = ("_compiled", "text")

    def __init__(self, text: str) -> None:
        if "\b" in text:
            raise ValueError(
                r'the regex holds a backspace, which is what "\b" means in double quotes: use single quotes'
            )
        try:
            self._compiled = regex.compile(text)
        except (regex.error, RecursionError, OverflowError) as error:
            raise ValueError(f"bad regex: {error}") from None
        self.text = text

    def search(self, text: str) -> Match | None:
        try:
            return self._compiled.search(text, timeout=TIMEOUT)
        except TimeoutError:
            raise PatternTimeout(f"the regex {self.text!r} takes too long: remove its nested repeats") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __repr__(self) -> str:
        return f"Pattern({self.text!r})"


def dec_hook(kind: type, value: object) -> Pattern:
    """Lets msgspec make a `Pattern` from text."""
    if kind is not Pattern:
        raise NotImplementedError(kind)
    if not isinstance(value, str):
        raise TypeError("expected a regex as text: put it in single quotes")
    return Pattern(value)
