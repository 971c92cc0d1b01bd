"""Works out where each line of a file is after the file has been edited.

Lines are compared without the white space at their ends, so a new indent or line ending changes nothing. A line that
each version has exactly once is matched first, also if it has moved. A line that is there several times, such as `}`,
is matched through its neighbours: it goes with a matched line of its own paragraph if it can, and with the line above
before the line below. Whatever is left between two matched lines is then treated as a file of its own.
"""

import operator
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile

_MAX_DEPTH = 20

_Pair = tuple[int, int]


def split_lines(content: bytes) -> list[bytes]:
    """Only a line feed ends a line, as in git."""
    return content.removesuffix(b"\n").split(b"\n") if content else []


class LineMap:
    def __init__(self, old: Sequence[bytes], new: Sequence[bytes]) -> None:
        self._old, self._new = [line.strip() for line in old], [line.strip() for line in new]
        self._places: dict[int, int] = {}
        """The index in the new version of each line of the old one that is matched."""
        self._taken: set[int] = set()
        self._starts: set[_Pair] = set()
        """The matches that others are extended from. A run ends at the next one, so no line is walked over often."""
        self._match(range(len(old)), range(len(new)), _MAX_DEPTH)
        self._in_order = [(-1, -1), *_longest_in_order(sorted(self._places.items())), (len(old), len(new))]

    def follow(self, line: int) -> tuple[int, bool]:
        """The line's new number, counted from 1, and whether it is still there. If not, the number is the nearest."""
        if (place := self._places.get(line - 1)) is not None:
            return place + 1, True
        after = bisect_left(self._in_order, (line - 1, 0))
        (old_above, new_above), (_, new_below) = self._in_order[after - 1 : after + 1]
        return max(1, min(new_above + line - old_above, new_below + 1, len(self._new))), False

    def _match(self, old: range, new: range, depth: int) -> None:
        unique = self._unique_pairs(old, new)
        if depth < _MAX_DEPTH:
            unique = [pair for pair in unique if self._has_known_surroundings(*pair)]
        in_order = set(_longest_in_order(unique))
        # A lone line that turns up far from its place is more likely another line with the same text.
        starts = [pair for pair in unique if pair in in_order or self._has_its_neighbour(*pair)]
        for pair in starts:
            self._join(*pair)
        self._starts.update(starts)
        first, last = (old.start - 1, new.start - 1), (old.stop, new.stop)
        for pairs, past_blanks in ((starts, False), ([*starts, first, last], True)):
            for step in (1, -1):
                for pair in pairs:
                    self._extend(pair, step, old, new, past_blanks=past_blanks)
        matched = _longest_in_order([(one, self._places[one]) for one in old if self._places.get(one, -1) in new])
        if not matched:
            self._match_in_turn(old, new)
        elif depth:
            for above, below in pairwise([first, *matched, last]):
                if below[0] - above[0] > 1 and below[1] - above[1] > 1:
                    self._match(range(above[0] + 1, below[0]), range(above[1] + 1, below[1]), depth - 1)

    def _free_lines(self, old: range, new: range) -> tuple[dict[int, bytes], dict[int, bytes]]:
        return (
            {one: self._old[one] for one in old if one not in self._places},
            {one: self._new[one] for one in new if one not in self._taken},
        )

    def _unique_pairs(self, old: range, new: range) -> list[_Pair]:
        ours, theirs = self._free_lines(old, new)
        our_counts, their_counts = Counter(ours.values()), Counter(theirs.values())
        places = {text: one for one, text in theirs.items() if text and their_counts[text] == our_counts[text] == 1}
        return [(one, places[text]) for one, text in ours.items() if text in places]

    def _match_in_turn(self, old: range, new: range) -> None:
        """With no neighbour to go by, equal lines are matched in their order, if both versions have as many."""
        ours, theirs = self._free_lines(old, new)
        counts, places = Counter(ours.values()), dict[bytes, list[int]]()
        for one, text in theirs.items():
            places.setdefault(text, []).append(one)
        turns = {text: iter(found) for text, found in places.items() if len(found) == counts[text]}
        for one, text in ours.items():
            if text in turns and self._has_known_surroundings(one, place := next(turns[text])):
                self._join(one, place)

    def _has_known_surroundings(self, old: int, new: int) -> bool:
        """Whether a line beside it is still there, or has only been edited. Amid all new lines, a `}` is another."""
        for step in (1, -1):
            if 0 <= old + step < len(self._old) and (ours := self._old[old + step]):
                theirs = self._new[new + step] if 0 <= new + step < len(self._new) else b""
                alike = _same_start(ours, theirs) + _same_start(ours[::-1], theirs[::-1])
                if old + step in self._places or 2 * alike >= max(len(ours), len(theirs)):
                    return True
        return False

    def _has_its_neighbour(self, old: int, new: int) -> bool:
        return any(
            min(old, new) + step >= 0
            and any(ours := self._old[old + step : old + step + 1])
            and ours == self._new[new + step : new + step + 1]
            for step in (1, -1)
        )

    def _extend(self, start: _Pair, step: int, old: range, new: range, *, past_blanks: bool) -> None:
        """Matches the equal lines that follow on from `start`, downwards or upwards."""
        for ours, theirs in _walk(start, step):
            if ours not in old or theirs not in new or self._old[ours] != self._new[theirs]:
                return
            if not (past_blanks or self._old[ours]) or (ours, theirs) in self._starts:
                return
            if self._places.get(ours) != theirs:
                if ours in self._places or theirs in self._taken:
                    return
                self._join(ours, theirs)

    def _join(self, old: int, new: int) -> None:
        self._places[old] = new
        self._taken.add(new)


def _same_start(one: bytes, other: bytes) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _walk(start: _Pair, step: int) -> Iterator[_Pair]:
    old, new = start
    while True:
        old, new = old + step, new + step
        yield old, new


def _longest_in_order(pairs: Sequence[_Pair]) -> list[_Pair]:
    """The most pairs whose second numbers rise too. The first numbers of `pairs` rise already."""
    ends: list[int] = []
    lengths = []
    for _, new in pairs:
        lengths.append(length := bisect_left(ends, new))
        ends[length : length + 1] = [new]
    chosen, wanted = [], len(ends) - 1
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            chosen.append(pair)
            wanted -= 1
    return chosen[::-1]
