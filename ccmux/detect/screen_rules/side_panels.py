"""Cuts a sidebar or a scrollbar off a frame, since regions are whole rows."""

from msgspec.structs import replace
from wcwidth import wcwidth

from ccmux.rules.pattern import Pattern
from ccmux.terminal.frame import Frame


def main_pane(frame: Frame, aside: Pattern | None) -> Frame:
    """`frame` less the columns from the last match of `aside` on."""
    found = aside.last("\n".join(frame.lines)) if aside else None
    if found is None:
        return frame
    cols = sum(map(_cells, found.string[: found.start()].rpartition("\n")[2]))
    return replace(frame, lines=tuple(_cropped(line, cols) for line in frame.lines), cols=cols)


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
