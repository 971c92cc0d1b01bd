"""Draws the parts of a diff: a file's heading, a row with its numbers, a comment, and an entry of the list of files."""

import os
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.style import Style

from ccmux.base.text import counted
from ccmux.wire.review import Comment
from ccmux_client.model.diff_rows import DiffFile, DiffRow
from ccmux_client.model.diff_text import Piece, safe_name
from ccmux_client.widgets.lines import BOLD, DIM, PLAIN, Line, Span, clip, fit, spread, width_of, wrap
from ccmux_client.widgets.palette import Palette

_TAB_COLS = 4
_REVERSE = Style(reverse=True)
_FOUND = Style(reverse=True, bold=True, underline=True)
_SIGNS = {"added": "+", "removed": "-"}
_STATUS_LETTERS = {"new": "A", "deleted": "D", "renamed": "R"}
# Behind an added line, its changed words, a removed line and its changed words, by (is light, has true colour).
_BACKGROUNDS = {
    (False, True): ("#12301c", "#1d5c30", "#3c181c", "#7a262c"),
    (True, True): ("#e2fbe6", "#a6eeb4", "#ffe9e7", "#ffbcb8"),
    (False, False): ("color(22)", "color(28)", "color(52)", "color(88)"),
    (True, False): ("color(194)", "color(157)", "color(224)", "color(217)"),
}
# On a dark and on a light background.
_SYNTAX = {
    "keyword": (176, 90),
    "string": (186, 24),
    "number": (215, 130),
    "comment": (247, 242),
    "function": (117, 26),
    "type": (80, 30),
    "builtin": (80, 30),
    "tag": (117, 26),
    "heading": (117, 26),
}


class DiffTheme(NamedTuple):
    palette: Palette
    lines: dict[str, Style]
    words: dict[str, Style]
    tokens: dict[str, Style]


def theme_for(palette: Palette) -> DiffTheme:
    """Without the terminal's background no shade is sure to be readable, so only its own colours are used then."""
    if palette.is_light is None:
        lines = {"added": palette.added, "removed": palette.removed}
        return DiffTheme(palette, lines, dict.fromkeys(lines, _REVERSE), {"mark": _REVERSE + BOLD})
    shades = _BACKGROUNDS[palette.is_light, os.environ.get("COLORTERM") in ("truecolor", "24bit")]
    added, added_word, removed, removed_word = (Style(bgcolor=shade) for shade in shades)
    tokens = {token: Style(color=f"color({both[palette.is_light]})") for token, both in _SYNTAX.items()}
    lines, words = {"added": added, "removed": removed}, {"added": added_word, "removed": removed_word}
    return DiffTheme(palette, lines, words, tokens | {"mark": _REVERSE + BOLD})


def heading_lines(file: DiffFile, is_read: bool, theme: DiffTheme, width: int) -> list[Line]:
    palette = theme.palette
    spans = [Span("✓ " * is_read, palette.done), Span(safe_name(file.path), BOLD + palette.busy)]
    spans += [*_counts(file, palette), *(Span(f" · {remark}") for remark in file.facts.remarks), Span(" ")]
    rule = Span("━", palette.busy)
    rows = enumerate(_wrapped(spans, width - 3))
    return [fit((Span("   " if y else "━━ ", palette.busy), *row), width, rule) for y, row in rows]


def row_lines(row: DiffRow, pieces: list[Piece], digits: int, wanted: str, theme: DiffTheme, width: int) -> list[Line]:
    """A long line is wrapped. `wanted` is the text that is being searched for."""
    if row.kind in ("fold", "note"):
        hidden = "the rest of the file" if row.hidden is None else counted(row.hidden, "unchanged line")
        label = f"{'⋯':>{2 * digits + 1}} ┊ {hidden}  " if row.kind == "fold" else f"{'':{2 * digits + 1}} │\\ "
        text = "".join(piece.text for piece in pieces)[:width].expandtabs(1)
        return [fit((Span(label, DIM), Span(text, theme.palette.busy if row.kind == "fold" else DIM)), width)]
    base, spans, column = theme.lines.get(row.kind, PLAIN), [], 0
    for text, token, is_changed in pieces:
        if "\t" in text:
            text = (" " * (column % _TAB_COLS) + text).expandtabs(_TAB_COLS)[column % _TAB_COLS :]
        column += len(text)
        spans.append(Span(text, base + theme.tokens.get(token) + (theme.words[row.kind] if is_changed else None)))
    colour = {"added": theme.palette.added, "removed": theme.palette.removed}.get(row.kind, DIM)
    numbers = f"{row.old or '':>{digits}} {row.new or '':>{digits}} "
    sign, fill = Span(_SIGNS.get(row.kind, " "), base + colour + BOLD), Span(" ", base if base.bgcolor else PLAIN)
    return [
        fit((Span(f"{'↪ ':>{len(numbers)}}" if y else numbers, colour), Span("│", DIM), sign, *part), width, fill)
        for y, part in enumerate(_wrapped(_with_matches(spans, wanted), width - len(numbers) - 2))
    ]


def comment_lines(comment: Comment, is_beside_line: bool, digits: int, theme: DiffTheme, width: int) -> list[Line]:
    style = DIM if comment.sent_at else theme.palette.waiting
    about = ["you" if comment.by == "user" else safe_name(comment.by), "sent" if comment.sent_at else "not sent"]
    about += ["outdated: its line has gone"] * comment.outdated
    about += [f"{'old ' * (comment.side == 'old')}line {comment.line}"] * (not is_beside_line)
    edge = Span(f"{'':{2 * digits + 2}}┃ ", style)
    room = width - width_of([edge])
    lines: list[Line] = [(Span(" · ".join(about), style),)]
    if comment.code and (comment.outdated or not is_beside_line):
        lines.append((Span(clip(f"> {safe_name(comment.code[: 2 * room].expandtabs(1).strip())}", room), DIM),))
    for paragraph in comment.text.expandtabs(_TAB_COLS).split("\n"):
        lines += [(Span(row),) for row in wrap(safe_name(paragraph), room)]
    return [fit((edge, *line), width) for line in lines]


def list_line(file: DiffFile, is_read: bool, comments: int, theme: DiffTheme, width: int) -> Line:
    """A path that does not fit loses its start, since its end says more."""
    palette = theme.palette
    left = Span("✓ " if is_read else "  ", palette.done), Span(f"{_STATUS_LETTERS.get(file.facts.status, ' ')} ", DIM)
    right = Span(f" ◆{comments}" * bool(comments), palette.waiting), *_counts(file, palette), Span(" ")
    name = clip(safe_name(file.path)[::-1], width - width_of(left + right))[::-1]
    return spread((*left, Span(name, DIM if is_read else PLAIN)), right, width)


def _counts(file: DiffFile, palette: Palette) -> Line:
    added, removed = file.file.added, file.file.removed
    return Span(f" +{added}" * bool(added), palette.added), Span(f" -{removed}" * bool(removed), palette.removed)


def _with_matches(spans: list[Span], wanted: str) -> list[Span]:
    text = "".join(span.text for span in spans) if wanted else ""
    between = (text.lower() if wanted == wanted.lower() else text).split(wanted or " ")[:-1]
    if not between:
        return spans
    parts = _cut(spans, accumulate(size for part in between for size in (len(part), len(wanted))))
    return [
        span._replace(style=span.style + _FOUND) if at % 2 else span for at, one in enumerate(parts) for span in one
    ]


def _wrapped(spans: list[Span], width: int) -> list[list[Span]]:
    text, width = "".join(span.text for span in spans), max(2, width)
    if text.isascii():
        return _cut(spans, range(width, len(text), width))
    return [spans] if cell_len(text) <= width else _cut(spans, accumulate(map(len, chop_cells(text, width)[:-1])))


def _cut(spans: Sequence[Span], offsets: Iterable[int]) -> list[list[Span]]:
    """The spans before, between and after these offsets of their text."""
    cuts, parts, start = iter(offsets), [list[Span]()], 0
    cut = next(cuts, None)
    for text, style, _ in spans:
        while cut is not None and cut < start + len(text):
            parts[-1].append(Span(text[: cut - start], style))
            parts.append([])
            text, start, cut = text[cut - start :], cut, next(cuts, None)
        parts[-1].append(Span(text, style))
        start += len(text)
    return parts
