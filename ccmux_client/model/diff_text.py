"""Cuts a line of a diff into pieces, by its syntax and by the words that changed. Each piece is safe to show."""

import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache, lru_cache
from itertools import accumulate, groupby
from os.path import basename, splitext
from typing import TYPE_CHECKING, Literal, NamedTuple

from ccmux.base.text import from_wire
from ccmux_client.model.request_lines import visible

if TYPE_CHECKING:
    from pygments.lexer import Lexer

Token = Literal["", "keyword", "string", "number", "comment", "function", "type", "builtin", "tag", "heading", "mark"]
"""A `mark` is not the file's text. It stands for a character that cannot be shown, or for the rest of a long line."""
Ranges = list[tuple[int, int]]

MAX_LINE_CHARACTERS = 10_000
_MAX_LEXED_LINE_CHARACTERS = 1000
_MAX_LEXED_CHARACTERS = 200_000
_MAX_LEXING_S = 1.0
_MAX_COMPARED_WORDS = 80
_MAX_COMPARED_PAIRS = 400
_MIN_LIKENESS = 0.4

_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)
_NAME = re.compile(r"\w+")
_LONG_TEXT_MARK = re.compile(r'"""|/\*|\*/')
_BEFORE_A_STRING = re.compile(r"(?:[=(\[,:]|return)\s*[bfr]{0,2}\Z")
# By the start of Pygments' name for a token. The first that fits counts.
_TOKENS: dict[str, Token] = {
    "Comment.Preproc": "keyword",
    "Comment": "comment",
    "Keyword.Type": "type",
    "Keyword.Constant": "number",
    "Keyword": "keyword",
    "Operator.Word": "keyword",
    "Literal.String": "string",
    "Literal.Number": "number",
    "Name.Constant": "number",
    "Name.Function": "function",
    "Name.Decorator": "function",
    "Name.Class": "type",
    "Name.Exception": "type",
    "Name.Builtin": "builtin",
    "Name.Attribute": "builtin",
    "Name.Tag": "tag",
    "Generic.Heading": "heading",
    "Generic.Subheading": "heading",
}


class Piece(NamedTuple):
    """Its text has no control character but the tab. It `is_changed` if the line that it pairs with lacks it."""

    text: str
    token: Token = ""
    is_changed: bool = False


def pieces_of(
    text: str, tokens: Sequence[tuple[int, Token]] = (), changed: Sequence[tuple[int, int]] = ()
) -> list[Piece]:
    """Each of the `tokens` has the offset at which it ends."""
    shown = text[:MAX_LINE_CHARACTERS]
    cuts = {len(shown), *(end for end, _ in tokens), *(cut for both in changed for cut in both)}
    pieces: list[Piece] = []
    start = at = 0
    for end in sorted(cut for cut in cuts if 0 < cut <= len(shown)):
        while at < len(tokens) and tokens[at][0] <= start:
            at += 1
        is_changed = any(first <= start < last for first, last in changed)
        pieces += _with_marks(Piece(shown[start:end], tokens[at][1] if at < len(tokens) else "", is_changed))
        start = end
    if rest := len(text) - len(shown):
        pieces.append(Piece(f"… {rest:,} more characters; `ccmux diff` prints them", "mark"))
    return pieces


def safe_name(text: str) -> str:
    """A path or another short text on one line, with a mark for each character that cannot be shown."""
    return "".join(piece.text for piece in pieces_of(text)).replace("\t", "<U+0009>")


def _with_marks(piece: Piece) -> Iterator[Piece]:
    if "\n" not in piece.text and visible(piece.text) == piece.text:
        yield piece
        return
    for is_marked, characters in groupby(piece.text, lambda one: _shown(one) != one):
        yield Piece("".join(map(_shown, characters)), "mark" if is_marked else piece.token, piece.is_changed)


@lru_cache(maxsize=4096)
def _shown(character: str) -> str:
    if (undecoded := from_wire(character)) != character:
        return f"<0x{ord(undecoded) & 0xFF:02X}>"
    return {"\r": "<CR>", "\n": "<LF>", "\x1b": "<ESC>"}.get(character) or visible(character)


# Syntax


class Syntax:
    """Finds the tokens of lines that follow each other in a file, and reads only as far as it is asked to."""

    def __init__(self, path: str, lines: Sequence[str], *, is_at_top: bool) -> None:
        self._found: list[list[tuple[int, Token]]] = [[]]
        self._steps = self._read(path, lines, is_at_top)
        self._time_left = _MAX_LEXING_S

    def tokens(self, number: int, deadline: float = math.inf) -> list[tuple[int, Token]] | None:
        """Those of one line, each with the offset of its end. None if the deadline came first."""
        while len(self._found) <= number + 1 and self._time_left > 0:
            if time.monotonic() >= deadline:
                return None
            began = time.thread_time()
            has_more = next(self._steps, False)
            self._time_left = self._time_left - (time.thread_time() - began) if has_more else 0
        return self._found[number] if number < len(self._found) else []

    def _read(self, path: str, lines: Sequence[str], is_at_top: bool) -> Iterator[bool]:
        if (lexer := _lexer_for(basename(path))) is None:
            return
        short = (line.removesuffix("\r") if len(line) <= _MAX_LEXED_LINE_CHARACTERS else "" for line in lines)
        source = "\n".join(short)[:_MAX_LEXED_CHARACTERS] + "\n"
        opening = "" if is_at_top else _missing_opening(source)
        column = -len(opening)
        for _, kind, text in lexer.get_tokens_unprocessed(opening + source):
            token = _token_for(kind)
            for number, part in enumerate(text.split("\n")):
                if number:
                    self._found.append([])
                    column = 0
                column, line = column + len(part), self._found[-1]
                if line and line[-1][1] == token:
                    line.pop()
                line.append((column, token))
            yield True


def _missing_opening(source: str) -> str:
    """What opens the long string or comment in which these lines seem to begin. It is a guess, and only for colours."""
    if (first := _LONG_TEXT_MARK.search(source)) is None or first[0] == "/*" or source[first.end()] != "\n":
        return ""
    if first[0] == "*/":
        return "/* "
    return "" if _BEFORE_A_STRING.search(source[: first.start()].rstrip()[-8:]) else f"{first[0]} "


def load_lexers(paths: Iterable[str]) -> None:
    """Loads a lexer for each kind of file, which takes too long to do at a key. Call it in a thread."""
    for name in {splitext(path)[1]: basename(path) for path in paths}.values():
        _lexer_for(name)


@lru_cache(maxsize=4096)
def _lexer_for(name: str) -> "Lexer | None":
    from pygments.lexers import find_lexer_class_for_filename

    found = find_lexer_class_for_filename(name)
    return found() if found else None


@cache
def _token_for(kind: tuple[str, ...]) -> Token:
    name = ".".join(kind)
    return next((token for start, token in _TOKENS.items() if name.startswith(start)), "")


# Changed words


def pair_lines(lines: Sequence[str], removed: range, added: range) -> dict[int, int]:
    """Which added line is an edit of which removed line, and the reverse, by their indexes in `lines`."""
    pairs = dict(zip(removed, added, strict=False))
    if len(removed) != len(added) and len(removed) * len(added) <= _MAX_COMPARED_PAIRS:
        names = {at: set(_NAME.findall(lines[at][:_MAX_LEXED_LINE_CHARACTERS])) for at in (*removed, *added)}
        pairs, first = {}, added.start
        for old in removed:
            likeness = {
                new: 2 * len(names[old] & names[new]) / (len(names[old]) + len(names[new]) or 1)
                for new in range(first, added.stop)
            }
            if likeness and likeness[best := max(likeness, key=likeness.__getitem__)] >= _MIN_LIKENESS:
                pairs[old], first = best, best + 1
    return pairs | {new: old for old, new in pairs.items()}


def changed_words(old: str, new: str) -> tuple[Ranges, Ranges]:
    """Where each of two lines differs from the other. Nothing is marked in lines that have little in common."""
    old, new = old[:MAX_LINE_CHARACTERS], new[:MAX_LINE_CHARACTERS]
    a, b = _WORD.findall(old), _WORD.findall(new)
    head = _count_alike(a, b)
    tail = _count_alike(a[head:][::-1], b[head:][::-1])
    a_middle, b_middle = a[head : len(a) - tail], b[head : len(b) - tail]
    edits = [(0, len(a_middle), 0, len(b_middle))]
    if max(len(a_middle), len(b_middle)) <= _MAX_COMPARED_WORDS:
        edits = [
            edit[1:] for edit in SequenceMatcher(None, a_middle, b_middle, False).get_opcodes() if edit[0] != "equal"
        ]
    in_old = _ranges(old, a, [(head + edit[0], head + edit[1]) for edit in edits])
    in_new = _ranges(new, b, [(head + edit[2], head + edit[3]) for edit in edits])
    changed = sum(
        len(text[start:end].strip()) for text, found in ((old, in_old), (new, in_new)) for start, end in found
    )
    return (in_old, in_new) if changed <= (1 - _MIN_LIKENESS) * (len(old.strip()) + len(new.strip())) else ([], [])


def _count_alike(a: list[str], b: list[str]) -> int:
    return next((at for at, (one, other) in enumerate(zip(a, b, strict=False)) if one != other), min(len(a), len(b)))


def _ranges(text: str, words: list[str], edits: Ranges) -> Ranges:
    """Turns indexes of words into offsets, and joins two edits that have only spaces between them."""
    offsets, ranges = [0, *accumulate(map(len, words))], Ranges()
    for start, end in ((offsets[first], offsets[last]) for first, last in edits if first < last):
        ranges.append((ranges.pop()[0] if ranges and text[ranges[-1][1] : start].isspace() else start, end))
    return ranges
