"""Turns one file's patch into the rows that a review shows, in the terminal and on the web page.

`diff_files` gives a `DiffFile` for each file, and reads no patch yet. A `DiffFile` is a sequence of `DiffRow`s, each of
which is made when it is asked for, so a huge file costs little more than splitting its patch into lines.

    for file in diff_files(review):
        placed = file.place(review.comments)
        for index, row in enumerate(file):
            draw(row, file.pieces(index)[0], placed.get(index, []))

Git's patch is read here and not by a library, because those parse a whole file at once, and refuse some names.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from ccmux.wire.review import Comment, Review, Side
from ccmux.wire.worktrees import Changes, FileDiff
from ccmux_client.model import diff_facts
from ccmux_client.model.diff_text import Piece, Syntax, changed_words, pair_lines, pieces_of

RowKind = Literal["fold", "context", "added", "removed", "note"]

ABOVE_ROWS = -1
"""The place of a comment that belongs to the file, but to none of its rows."""

_KINDS: dict[str, RowKind] = {"@": "fold", " ": "context", "+": "added", "-": "removed", "\\": "note"}
_HUNK_HEAD = re.compile(r"@@ -(\d+)(,0)?\S* \+(\d+)(,0)?\S* @@ ?(.*)")
_CHANGE = re.compile(r"(?<![-+\\])[-+]")
_REPLACEMENT = re.compile(r"(-+)\\?(\++)?")
_CONTEXT_LINES = 3
_SYNTAX_ROWS = 2000


class DiffRow(NamedTuple):
    """A line of the file, a `note` from git about the line before, or a `fold`.

    A fold stands for `hidden` unchanged lines, of which `old` and `new` number the first. It is also the head of the
    hunk below it, and its `text` is git's heading for that hunk. `hidden` is None at a file's end, until `open_fold`
    has seen the whole text. `text` is as the file has it: show only what `DiffFile.pieces` makes of it.
    """

    kind: RowKind
    text: str
    old: int | None = None
    new: int | None = None
    hidden: int | None = None


class _Run(NamedTuple):
    """Rows whose numbers follow each other: one fold, or all the lines between two folds."""

    start: int
    old: int
    new: int
    hidden: int | None = None


class _Rows:
    """Each of the `lines` begins with its sign, as in a patch. A fold's sign is `@`."""

    def __init__(self, lines: list[str], runs: list[_Run]) -> None:
        self.lines = lines
        self.signs = "".join([line[0] for line in lines])
        self.runs = runs
        self.syntax: dict[tuple[int, str], Syntax] = {}
        self.pairs: dict[int, dict[int, int]] = {}

    def run_at(self, index: int) -> int:
        return bisect_right(self.runs, index, key=lambda run: run.start) - 1

    def numbers(self, index: int) -> tuple[int, int]:
        """Those of this row, or on a side that lacks it, of that side's next line."""
        run = self.runs[self.run_at(index)]
        context, removed, added = (self.signs.count(sign, run.start, index) for sign in " -+")
        return run.old + context + removed, run.new + context + added


class DiffFile:
    """`is_unchanged` is for a file that is listed only for its comments. With `since_review`, the removed lines are
    those of the last review, and not of the base."""

    def __init__(self, file: FileDiff, patch: str, *, since_review: bool = False, is_unchanged: bool = False) -> None:
        self.file, self.path, self.patch = file, file.path, patch
        self.is_unchanged = is_unchanged
        self._since_review = since_review
        self._has_opened_folds = False

    @cached_property
    def facts(self) -> diff_facts.FileFacts:
        return diff_facts.UNCHANGED if self.is_unchanged else diff_facts.facts_of(self.file, self.patch)

    @cached_property
    def _rows(self) -> _Rows:
        lines: list[str] = []
        runs: list[_Run] = []
        old = new = 1
        for part in self.patch.split("\n@@ ")[1:]:
            # A file that has become a link has two sections, and the second begins within the first one's hunk.
            hunk = part.partition("\ndiff --git ")[0].removesuffix("\n")
            head, *body = hunk.split("\n")
            found = _HUNK_HEAD.match(f"@@ {head}")
            assert found, "only a hunk's head begins with @@"
            first_old, first_new = int(found[1]) + bool(found[2]), int(found[3]) + bool(found[4])
            if first_new > new:
                runs.append(_Run(len(lines), old, new, first_new - new))
                lines.append(f"@{found[5].rstrip()}")
            runs.append(_Run(len(lines), first_old, first_new))
            lines += body
            old = first_old + len(body) - hunk.count("\n+") - hunk.count("\n\\")
            new = first_new + len(body) - hunk.count("\n-") - hunk.count("\n\\")
        may_go_on = all(line[0] == " " for line in lines[-_CONTEXT_LINES:]) if lines else self.facts.has_text
        if may_go_on:
            runs.append(_Run(len(lines), old, new))
            lines.append("@")
        return _Rows(lines, runs)

    def __len__(self) -> int:
        return len(self._rows.lines)

    def __iter__(self) -> Iterator[DiffRow]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> DiffRow:
        rows = self._rows
        kind, text = _KINDS[rows.signs[index]], self._text(index)
        if kind == "note":
            return DiffRow(kind, "No newline at the end of the file")
        old, new = rows.numbers(index)
        hidden = rows.runs[rows.run_at(index)].hidden
        return DiffRow(kind, text, None if kind == "added" else old, None if kind == "removed" else new, hidden)

    def _text(self, index: int) -> str:
        """Where all lines end in CRLF, the facts say so once. Otherwise each carriage return is shown."""
        text = self._rows.lines[index][1:]
        return text.removesuffix("\r") if self.facts.is_crlf else text

    @property
    def highest_number(self) -> int:
        return max(self._rows.numbers(len(self) - 1)) if len(self) else 0

    # Colours and changed words

    def pieces(self, index: int, deadline: float = math.inf) -> tuple[list[Piece], bool]:
        """A row's text, safe to show, and whether it has its syntax colours.

        It lacks them if finding them would last beyond `deadline`, on the monotonic clock. The next call goes on.
        """
        rows = self._rows
        sign, text = rows.signs[index], self._text(index)
        if sign in "@\\":
            return pieces_of(self[index].text), True
        run, other_side = rows.run_at(index), "+" if sign == "-" else "-"
        start = index - (index - rows.runs[run].start) % _SYNTAX_ROWS
        if (start, other_side) not in rows.syntax:
            end = min(start + _SYNTAX_ROWS, rows.runs[run + 1].start if run + 1 < len(rows.runs) else len(self))
            side = [line[1:] for line in rows.lines[start:end] if line[0] not in (other_side, "\\")]
            path = self.path if self.facts.has_text else ""
            rows.syntax[start, other_side] = Syntax(path, side, is_at_top=start == 0)
        left_out = rows.signs.count(other_side, start, index) + rows.signs.count("\\", start, index)
        tokens = rows.syntax[start, other_side].tokens(index - start - left_out, deadline)
        return pieces_of(text, tokens or (), self._changed_words(index)), tokens is not None

    def _changed_words(self, index: int) -> list[tuple[int, int]]:
        rows = self._rows
        if rows.signs[index] == " ":
            return []
        start = max(rows.signs.rfind(" ", 0, index) + 1, rows.runs[rows.run_at(index)].start)
        if start not in rows.pairs:
            rows.pairs[start] = {}
            if (found := _REPLACEMENT.match(rows.signs, start)) and found[2]:
                rows.pairs[start] = pair_lines(rows.lines, range(*found.span(1)), range(*found.span(2)))
        if (other := rows.pairs[start].get(index)) is None:
            return []
        return changed_words(self._text(min(index, other)), self._text(max(index, other)))[index > other]

    # Folds

    def open_fold(self, index: int, whole_text: str, most: int | None = None) -> None:
        """Shows the lines of the fold at `index`, from the file's new text. The rows below it get new indexes.

        With `most`, a longer fold gives up only that many lines to each hunk beside it.
        """
        rows = self._rows
        at, self._has_opened_folds = rows.run_at(index), True
        fold = rows.runs[at]
        all_lines = whole_text.removesuffix("\n").split("\n") if whole_text else []
        hidden = [f" {line}" for line in all_lines[fold.new - 1 :][: fold.hidden]]
        is_last, most = index == len(self) - 1, most or len(hidden)
        above, below = most * (index > 0 or is_last), most * (not is_last)
        if (left := len(hidden) - above - below) > 1:
            lines = [*hidden[:above], "@", *hidden[above + left :]]
            runs = [_Run(index, fold.old, fold.new)] * (index == 0 and above > 0)
            runs.append(_Run(index + above, fold.old + above, fold.new + above, left))
            runs += [_Run(index + above + 1, fold.old + above + left, fold.new + above + left)] * (not is_last)
        else:
            lines, runs = hidden, [_Run(index, fold.old, fold.new)] * (index == 0)
        # The run after the fold now goes on from the lines that were opened.
        later = [run._replace(start=run.start + len(lines) - 1) for run in rows.runs[at + 2 :]]
        self._rows = _Rows([*rows.lines[:index], *lines, *rows.lines[index + 1 :]], [*rows.runs[:at], *runs, *later])

    # Finding a row

    def index_of(self, line: int, side: Side = "new") -> int:
        """The row of that line, or of the fold that hides it, or else the nearest row."""
        rows, which = self._rows, side == "new"
        signs = " @+" if which else " @-"
        after = bisect_right(range(len(self)), line, key=lambda index: rows.numbers(index)[which])
        index = max(rows.signs.rfind(sign, 0, after) for sign in signs)
        return index if index >= 0 else min(after, len(self) - 1)

    def next_change(self, index: int, step: int) -> int | None:
        """The first row of the next run of added and removed lines after `index`, or with a `step` of -1 before it."""
        starts = [found.start() for found in _CHANGE.finditer(self._rows.signs)]
        at = bisect_right(starts, index) if step > 0 else bisect_left(starts, index) - 1
        return starts[at] if 0 <= at < len(starts) else None

    def find(self, wanted: str, index: int | None, step: int) -> int | None:
        """The next row after `index` that has this text, or with a `step` of -1 the one before. None starts at an end.

        Case matters only if `wanted` has a capital. Lines in a closed fold are not searched.
        """
        fold_case = str.lower if wanted == wanted.lower() else str
        if not self._has_opened_folds and wanted not in fold_case(self.patch):
            return None
        lines = self._rows.lines
        indexes = (
            range(len(lines))[::step] if index is None else range(index + step, len(lines) if step > 0 else -1, step)
        )
        return next((at for at in indexes if wanted in fold_case(lines[at][1:]) and lines[at][0] in " +-"), None)

    # Comments

    def owns(self, comment: Comment) -> bool:
        return comment.path == self.path or (comment.side == "old" and comment.path == self.file.old_path)

    def place(self, comments: Iterable[Comment]) -> dict[int, list[Comment]]:
        """This file's comments, by the row that each goes under, or `ABOVE_ROWS`.

        One that is outdated, above the rows or under a fold is not beside its line, so show its `code` with it.
        """
        placed: dict[int, list[Comment]] = {}
        for comment in filter(self.owns, comments):
            has_no_row = not len(self) or (comment.side == "old" and self._since_review)
            placed.setdefault(ABOVE_ROWS if has_no_row else self.index_of(comment.line, comment.side), []).append(
                comment
            )
        return placed

    def line_to_comment_on(self, index: int) -> tuple[Side, int] | None:
        """The `side` and `line` for a comment on this row, if it can have one."""
        row = self[index]
        if row.kind in ("fold", "note"):
            return None
        if row.new is not None:
            return "new", row.new
        return None if self._since_review or row.old is None else ("old", row.old)


def diff_files(changes: Changes) -> list[DiffFile]:
    """The files of a diff. A review's are followed by those that have comments, but no changes to show."""
    since_review = isinstance(changes, Review) and changes.since_review
    patches = zip(changes.files, changes.patches(), strict=True)
    files = [DiffFile(file, patch, since_review=since_review) for file, patch in patches]
    return files + files_for_comments(files, changes.comments if isinstance(changes, Review) else (), since_review)


def files_for_comments(files: list[DiffFile], comments: Iterable[Comment], since_review: bool) -> list[DiffFile]:
    """The further files that these comments need, so that each comment has a place."""
    known = {(file.path, side) for file in files for side in ("new", "old")}
    known |= {(file.file.old_path, "old") for file in files if file.file.old_path}
    paths = sorted({comment.path for comment in comments if (comment.path, comment.side) not in known})
    return [DiffFile(FileDiff(path, 0, 0), "", since_review=since_review, is_unchanged=True) for path in paths]
