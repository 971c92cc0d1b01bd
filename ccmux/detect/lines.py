"""What the screen of a program that prints line by line says: where its prompt is, what is echo, and what is old."""

import re

from msgspec.structs import replace

from ccmux.terminal.frame import Frame

_ECHO_S = 0.25
"""A change this soon after a key is taken for the key's echo."""
_REPAINT_S = 0.5

_PROMPT = re.compile(r"(?:[$>❯➜»›λ?:]|(?<!#)#|(?<![\d ])%|\D %|^%|^\(\w+\)|[\[(][Yy]\w*/[Nn]\w*[\])]) $|(?<![=-])[$>]$")
# The endings of sh, zsh and Starship; Oh My Zsh's arrow; fish. After a bare `> `, the rest is a draft.
_SHELL_PROMPT = re.compile(r"(?![\w -]*> )(?:.*(?:\S ?\$|[^#\s] ?#|[^\d\s] ?%|❯) |[$#%] |➜  \S.* |\S+@\S+ .*> )$")
_REPORT = re.compile(rb"\x1b\[(?:[IO]|<[\d;]+[Mm]|M...|[\d;]+:3[u~A-Z])", re.DOTALL)
_WORD = re.compile(r"[^\W\d]+|›|(?<=[\u2801-\u28ff])")
"""The only sign that a turn has ended may be that the prompt `›` is back, or that a braille spinner has gone.

So the prompt counts as a word, and the spinner as an empty word.
"""
_ENTER = re.compile(rb"[\r\n]|\x1b\[13(?:;\d+(?::1)?)?u|\x1bOM")


def is_key(data: bytes) -> bool:
    """Whether input is more than reports of focus, the mouse and released keys."""
    return not data.startswith(b"\x1b[") or bool(_REPORT.sub(b"", data[:4096]))


def has_enter(data: bytes) -> bool:
    return _ENTER.search(data) is not None


def cursor_ends_text(frame: Frame) -> bool:
    """The cursor follows some text, and nothing is below it."""
    if frame.alternate or not frame.cursor_visible:
        return False
    return bool(frame.before_cursor.strip()) and not any(frame.lines[frame.cursor_row + 1 :])


def at_prompt(frame: Frame) -> bool:
    # A line editor turns bracketed paste on only while it reads.
    return cursor_ends_text(frame) and (frame.bracketed_paste or bool(_PROMPT.search(frame.before_cursor[-40:])))


def at_shell_prompt(frame: Frame) -> bool:
    return cursor_ends_text(frame) and bool(_SHELL_PROMPT.match(frame.before_cursor))


def has_same_words(one: Frame, other: Frame) -> bool:
    """Whether the size and the modes are the same, and the title and each row have the same words."""
    if (one.cols, len(one.lines), one.alternate) != (other.cols, len(other.lines), other.alternate):
        return False
    if (one.bracketed_paste, one.cursor_visible) != (other.bracketed_paste, other.cursor_visible):
        return False
    for before, after in zip((one.title, *one.lines), (other.title, *other.lines), strict=True):
        if before != after and _WORD.findall(before) != _WORD.findall(after):
            return False
    return True


class Echo:
    """Tells the changes that the user caused, by a key or a resize, from the program's own output."""

    def __init__(self) -> None:
        self._until = -1.0
        self._last: Frame | None = None

    def typed(self, data: bytes, now: float) -> None:
        starts_work = has_enter(data) and not (self._last and self._last.alternate)
        self._until = -1.0 if starts_work else now + _ECHO_S

    def is_output(self, frame: Frame, now: float) -> bool:
        last, self._last = self._last, frame
        if last is None:
            return any(frame.lines)
        if (last.cols, len(last.lines)) != (frame.cols, len(frame.lines)):
            self._until = now + _REPAINT_S
        # A program that repeats one line scrolls a full screen into its own likeness.
        scrolls = frame.cursor_row == len(frame.lines) - 1 and not frame.before_cursor and not frame.alternate
        return now >= self._until and (frame.lines != last.lines or scrolls)


class OldLines:
    """Follows the lines that have been dealt with as they scroll away, so that they are not read a second time."""

    def __init__(self) -> None:
        self._lines: tuple[str, ...] = ()
        self._sealed = False

    def mark(self, frame: Frame, row: int) -> None:
        """The rows above `row` are old. That row may yet grow."""
        if not frame.alternate:
            self._lines, self._sealed = frame.lines[: row + 1], False

    def seal(self) -> None:
        """The row that was marked is old too, once the cursor has left it."""
        self._sealed = True

    def count(self, frame: Frame) -> int:
        """How many of the frame's top rows are old."""
        if frame.alternate:
            return 0
        old, lines = self._lines, frame.lines
        for gone in range(len(old)):
            rows = len(old) - gone - 1
            if rows < len(lines) and lines[rows].startswith(old[-1]) and lines[:rows] == old[gone:-1]:
                self._lines = old[gone:]
                return rows + (self._sealed and frame.cursor_row > rows)
        self._lines = ()
        return 0

    def blanked(self, frame: Frame) -> Frame:
        rows = self.count(frame)
        return replace(frame, lines=("",) * rows + frame.lines[rows:]) if rows else frame
