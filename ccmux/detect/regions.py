"""Finds the regions that an agent's rule file defines in one frame, and searches them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

from msgspec.structs import replace
from wcwidth import wcwidth

from ccmux.detect.styles import STYLES, run_at, without_faint
from ccmux.rules.pattern import Match, Pattern
from ccmux.rules.schema import Conditions, Extract, Region
from ccmux.rules.wrapping import rejoin
from ccmux.terminal.frame import Frame, StyleRun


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

    def matches(self, pattern: Pattern, text: str, *, last: bool = False) -> list[Match]:
        """With `last`, the last match. Else all of them if the pattern has named groups, and otherwise the first."""
        key = pattern.text, text, last
        if (found := self._old.get(key)) is None and (found := self._new.get(key)) is None:
            if pattern.groups and not last:
                found = pattern.matches(text)
            else:
                found = [match] if (match := pattern.last(text) if last else pattern.search(text)) else []
        self._new[key] = found
        return found


class ScreenRegions:
    """A frame's regions, each worked out when it is first asked for. A region that is not there is None."""

    def __init__(self, frame: Frame, regions: Mapping[str, Region], searches: SearchCache | None = None) -> None:
        self._searches = searches or SearchCache()
        self._searches.next_frame()
        self.frame = frame
        self._regions = regions
        self._joins: dict[range, str] = {}
        self._runs: dict[int, Sequence[StyleRun]] = {}
        self._rows: dict[str, range | None] = {
            "screen": self._trimmed(range(len(frame.lines))),
            "cursor_row": range(len(frame.lines))[frame.cursor_row : frame.cursor_row + 1],
        }
        modes = {"alternate": frame.alternate, "bracketed_paste": frame.bracketed_paste, "cursor": frame.cursor_visible}
        self._texts: dict[str, str | None] = {
            "title": frame.title,
            "before_cursor": frame.before_cursor,
            "modes": " ".join(mode for mode, on in modes.items() if on),
        }

    def define(self, **texts: str | None) -> None:
        """Adds regions that are not on the screen."""
        self._texts.update(texts)

    def rows(self, name: str) -> range | None:
        if name not in self._rows:
            region = self._regions.get(name)
            rows = self._locate(region) if region else None
            if rows is None and region and region.otherwise:
                rows = self.rows(region.otherwise)
            self._rows[name] = rows
        return self._rows[name]

    def text(self, name: str) -> str | None:
        if name not in self._texts:
            rows = self.rows(name)
            self._texts[name] = None if rows is None else self._joined(rows)
        return self._texts[name]

    def runs(self, row: int) -> Sequence[StyleRun]:
        if row not in self._runs:
            self._runs[row] = self.frame.runs(row)
        return self._runs[row]

    def style(self, name: str, offset: int) -> StyleRun:
        """The style at an offset into a region's text."""
        rows, text = self.rows(name), self.text(name)
        if not rows or not text:
            return StyleRun("")
        return run_at(self.runs(rows.start + text.count("\n", 0, offset)), offset - text.rfind("\n", 0, offset) - 1)

    def find(self, name: str, pattern: Pattern) -> Match | None:
        """A match in a region. Of a pattern with named groups, the last whose groups have the styles they name."""
        text = self._texts[name] if name in self._texts else self.text(name)
        if text is None or not (matches := self._searches.matches(pattern, text)):
            return None
        for match in reversed(matches):
            if pattern.groups.isdisjoint(STYLES) or self.has_styles(name, match):
                return match
        return None

    def groups(self, conditions: Conditions) -> dict[str, str] | None:
        """The named groups, if all the conditions hold."""
        groups: dict[str, str] = {}
        for name, pattern in conditions.items():
            match = self.find(name, pattern)
            if match is None:
                return None
            groups.update(match.groupdict(""))
        return groups

    def any_holds(self, conditions: Conditions) -> bool:
        return bool(conditions) and any(self.find(name, pattern) for name, pattern in conditions.items())

    def extract(self, extracts: Sequence[Extract]) -> str:
        """The text of the first that yields any."""
        for extract in extracts:
            if self.groups(extract.when) is None or not (text := self.text(extract.within)):
                continue
            start, stop = 0, len(text)
            if extract.match:
                match = self.find(extract.within, extract.match)
                if match is None:
                    continue
                start, stop = match.span("text" if "text" in match.re.groupindex else 0)
            if extract.skip_faint:
                text = "\n".join(self.without_faint(row) for row in self.rows(extract.within) or ()) or text
            # The indent lets `unwrap` see how full the first row is.
            text = " " * (start - text.rfind("\n", 0, start) - 1) + text[start:stop]
            text = extract.remove.blank(text) if extract.remove else text
            if text.strip() and not self.any_holds(extract.unless):
                return rejoin(text, self.frame.cols) if extract.cut else text
        return ""

    def without_faint(self, row: int) -> str:
        line = self.frame.lines[row]
        return self._searches.without_faint(row, line, lambda: without_faint(line, self.runs(row)))

    def has_styles(self, name: str, match: Match, offset: int = 0) -> bool:
        """Whether the groups have the styles that they name. The text that matched is at `offset` in the region."""
        styled = (group for group in match.re.groupindex if group in STYLES and match[group])
        return all(STYLES[group](self.style(name, offset + match.start(group))) for group in styled)

    def _locate(self, region: Region) -> range | None:
        rows = self.rows(region.within)
        if rows is not None and region.above:
            other = self.rows(region.above)
            rows = None if other is None else self._trimmed(range(rows.start, min(rows.stop, other.start)))
        if rows is not None and region.below:
            other = self.rows(region.below)
            rows = None if other is None else self._trimmed(range(max(rows.start, other.stop), rows.stop))
        if rows is not None and region.match:
            rows = self._last_match(rows, region.match)
        if rows is not None:
            rows = self._between(rows, region)
        if rows is None:
            return None
        rows = self._trimmed(rows)
        return rows[-region.last :] if region.last else rows

    def _between(self, rows: range, region: Region) -> range | None:
        start = rows.start
        opening, closing = region.start or region.after, region.to or region.before
        if opening:
            found = self._last_match(rows, opening)
            if found is None:
                return None
            start = found.start if region.start else found.stop
            rows = range(found.stop, rows.stop)
        if not closing:
            return range(start, rows.stop)
        found = _covered(rows, closing.search(self._joined(rows))) if opening else self._last_match(rows, closing)
        return None if found is None else range(start, found.stop if region.to else found.start)

    def _last_match(self, rows: range, pattern: Pattern) -> range | None:
        found = self._searches.matches(pattern, self._joined(rows), last=True)
        return _covered(rows, found[0]) if found else None

    def _joined(self, rows: range) -> str:
        """The same rows give the same string, whose hash the search cache then needs only once."""
        if (text := self._joins.get(rows)) is None:
            text = self._joins[rows] = "\n".join(self.frame.lines[rows.start : rows.stop])
        return text

    def _trimmed(self, rows: range) -> range:
        lines, start, stop = self.frame.lines, rows.start, min(rows.stop, len(self.frame.lines))
        while start < stop and not lines[stop - 1]:
            stop -= 1
        while start < stop and not lines[start]:
            start += 1
        return range(start, stop)


def _covered(rows: range, match: Match | None) -> range | None:
    """The rows that a match in the text of `rows` touches."""
    if match is None:
        return None
    first = rows.start + match.string.count("\n", 0, match.start())
    return range(first, first + match[0].removesuffix("\n").count("\n") + 1)


def main_pane(frame: Frame, aside: Pattern | None) -> Frame:
    """Cuts off a sidebar or a scrollbar, since regions are whole rows.

    That is all from the last match of `aside` on, or the columns of its group `left`.
    """
    found = aside.last("\n".join(frame.lines)) if aside else None
    if found is None:
        return frame
    if left := found.groupdict().get("left"):
        return _right_of(frame, sum(map(_cells, left)))
    cols = sum(map(_cells, found.string[: found.start()].rpartition("\n")[2]))
    return replace(frame, lines=tuple(_cropped(line, cols) for line in frame.lines), cols=cols)


def _right_of(frame: Frame, cols: int) -> Frame:
    def characters_cut(line: str) -> int:
        return sum(1 for end in accumulate(map(_cells, line)) if end <= cols)

    def runs(row: int) -> list[StyleRun]:
        cut, kept = characters_cut(frame.lines[row]), []
        for run in frame.runs(row):
            if cut < len(run.text):
                kept.append(replace(run, text=run.text[cut:]))
            cut = max(cut - len(run.text), 0)
        return kept

    return replace(
        frame,
        lines=tuple(line[characters_cut(line) :] for line in frame.lines),
        cols=frame.cols - cols,
        cursor_col=max(frame.cursor_col - cols, 0),
        before_cursor=frame.before_cursor[characters_cut(frame.before_cursor) :],
        runs=runs,
    )


@lru_cache(maxsize=2048)
def _cropped(line: str, cols: int) -> str:
    if line.isascii():
        return line[:cols].rstrip(" ")
    for index, character in enumerate(line):
        cols -= _cells(character)
        if cols < 0:
            return line[:index].rstrip(" ")
    return line


def _cells(character: str) -> int:
    return 1 if character < "\x7f" else max(int(wcwidth(character)), 0)
