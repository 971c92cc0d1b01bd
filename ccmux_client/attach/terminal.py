"""The user's terminal: its size, its modes, and what it reports about its colours and its keyboard."""

import contextlib
import copy
import os
import re
import select
import signal
import termios
import time
import tty
from collections.abc import Callable, Iterator
from typing import Any

from ccmux.base import limits
from ccmux.errors import CcmuxError
from ccmux.terminal.colours import Colours, canonical
from ccmux.terminal.outer import ENTER, PUSH_KITTY_FLAGS, OuterTerminal, suited
from ccmux_client.attach.notify import inside_tmux

INPUT, OUTPUT = 0, 1

# Every terminal answers the last query, so no time is lost on one that ignores the others.
_QUERIES = b"\x1b]10;?\x1b\\\x1b]11;?\x1b\\\x1b]12;?\x1b\\\x1b[?u\x1b[c"
_COLOUR_ANSWER = re.compile(rb"\x1b\](1[012]);([^\x07\x1b]*)(?:\x07|\x1b\\)")
_KITTY_ANSWER = re.compile(rb"\x1b\[\?\d+u")
_LAST_ANSWER = re.compile(rb"\x1b\[\?[\d;]*c")
_QUERY_TIMEOUT_S = 0.25


class UserTerminal:
    def __init__(self, hint: str, settings: list[Any] | None = None) -> None:
        """`settings` are those to leave the line with at an emergency exit, if not its present ones."""
        if not (os.isatty(INPUT) and os.isatty(OUTPUT)):
            raise CcmuxError(f"attaching needs a terminal; {hint}")
        self.noted = OuterTerminal()
        """As far as this client has heard. While the terminal is lent, that may be out of date."""
        self.reclaim: Callable[[], None] = lambda: None
        """Takes the terminal back, if it is lent to a server."""
        self.typed_ahead = b""
        self.answers_pending = False
        """Whether the terminal has yet to finish answering, so that its answers may turn up among the keys."""
        self._colours: dict[str, str] | None = None
        self.has_kitty_keyboard = False
        self.inside_tmux = inside_tmux()
        self._entered = False
        self.first_settings = settings or termios.tcgetattr(INPUT)

    @property
    def outer(self) -> OuterTerminal:
        self.reclaim()
        return self.noted

    def size(self) -> tuple[int, int]:
        cols, rows = os.get_terminal_size(OUTPUT)
        return (min(cols, limits.SCREEN_SIDE), min(rows, limits.SCREEN_SIDE)) if cols and rows else (80, 24)

    @contextlib.contextmanager
    def without_echo(self) -> Iterator[None]:
        """Hides a late answer to a query, while Ctrl-C still works. The modes are restored afterwards."""
        before = termios.tcgetattr(INPUT)
        termios.tcsetattr(INPUT, termios.TCSANOW, without_line_editing(before))
        try:
            yield
        finally:
            self.restore_line(before)

    def make_raw(self) -> None:
        tty.setraw(INPUT, termios.TCSANOW)

    def restore_line(self, settings: list[Any] | None = None) -> None:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(INPUT, termios.TCSANOW, settings or self.first_settings)

    @contextlib.contextmanager
    def raw_mode(self) -> Iterator[None]:
        """For use within `without_echo`. However the block ends, the modes are left as they were."""
        self.make_raw()
        self.write(ENTER)
        self._entered = True
        try:
            yield
        finally:
            self._entered = False
            with contextlib.suppress(OSError):
                self.write(self.outer.leave())

    def move_below(self) -> None:
        """Makes room for the shell's prompt under a program that still runs."""
        if not self.outer.alternate:
            self.write(self.outer.neutral() + b"\r\n\x1b[J")

    def ask_colours(self, timeout: float = _QUERY_TIMEOUT_S) -> Colours | None:
        if self._colours is None:
            self._colours = {}
            with self.without_echo():
                self.write(_QUERIES)
                self.answers_pending = True
                heard, deadline = b"", time.monotonic() + timeout
                while not _LAST_ANSWER.search(heard) and (more := _read(deadline - time.monotonic())):
                    heard += more
                self.typed_ahead += self.without_answers(heard)
        return Colours(**self._colours) if self._colours else None

    def without_answers(self, data: bytes) -> bytes:
        names = {b"10": "foreground", b"11": "background", b"12": "cursor"}
        for number, value in _COLOUR_ANSWER.findall(data):
            if self._colours is not None and (colour := canonical(value.decode(errors="replace"))):
                self._colours[names[number]] = colour
        data, kitty = _KITTY_ANSWER.subn(b"", data)
        if kitty and not self.has_kitty_keyboard:
            self._start_kitty_keyboard()
        data, last = _LAST_ANSWER.subn(b"", _COLOUR_ANSWER.sub(b"", data))
        self.answers_pending &= not last
        return data

    def _start_kitty_keyboard(self) -> None:
        if self._entered:  # The answer is late, as over a slow link, and the session's flags have been left out.
            self.write(self.outer.neutral())
        self.has_kitty_keyboard = True
        if self._entered:
            self.write(PUSH_KITTY_FLAGS)
            signal.raise_signal(signal.SIGWINCH)  # which has everything painted anew

    def write(self, data: bytes) -> None:
        """Takes whole sequences, and suits them to this terminal."""
        self.reclaim()
        self.write_as_it_is(self.suited(data))

    def suited(self, data: bytes) -> bytes:
        return suited(data, kitty_keyboard=self.has_kitty_keyboard, inside_tmux=self.inside_tmux)

    def write_as_it_is(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(OUTPUT, data) :]
            except BlockingIOError:  # an earlier program left the terminal non-blocking
                select.select([], [OUTPUT], [])


SessionStarter = Callable[[UserTerminal], str]
"""Starts a session that suits the terminal, and returns its uid."""


def without_line_editing(before: list[Any]) -> list[Any]:
    """A terminal's settings, changed so that keys are kept as they are typed, and not echoed. Ctrl-C still works."""
    settings = copy.deepcopy(before)
    settings[tty.IFLAG] &= ~termios.ICRNL
    settings[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    # The prefix is usually the quit key, and a user may well press it while ssh is still connecting.
    settings[tty.CC][termios.VQUIT] = os.fpathconf(INPUT, "PC_VDISABLE")
    return settings


def _read(timeout: float) -> bytes:
    return os.read(INPUT, 65536) if select.select([INPUT], [], [], max(0.0, timeout))[0] else b""
