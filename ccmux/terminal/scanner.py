"""Filters a program's output: the screen engine and the clients get only known sequences, and queries get answers."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from ccmux.terminal.layout import Layout
from ccmux.terminal.mode_changes import ModeChanges
from ccmux.terminal.osc import OscHandler
from ccmux.terminal.output import FeedCollector, FeedResult
from ccmux.terminal.queries import answer
from ccmux.terminal.splitter import CSI_BYTES, SEQUENCE
from ccmux.terminal.status_lines import MARKER, StatusLines
from ccmux.terminal.style import plain_sgr

FRAME_START = b"\x1b[?2026h"
FRAME_END = b"\x1b[?2026l"

# These find what needs attention. A pattern that starts with one literal byte is searched for many times faster
# than one that starts with a set, so controls have patterns of their own. Ghostty drops an SGR sequence of over 24
# parameters, and misreads one that ends in an empty one.
# The most frequent sequences come first, since a flood spends much of its time here.
_COMMON, _SGR_BODY = rb"(?!\[[mK])", rb"[0-9;]{0,47}+(?<!;)m"
_PLACING, _DRAWING = rb"[0-9]{0,4}+;[0-9]{0,4}+H|[0-9]{0,4}+[Hd]", rb"[012]?[JK]|[0-9]{0,3}+[A-G@LMPX]"
_NEXT = re.compile(rb"\x1b%b(?!\[(?:%b|%b|%b))(?![DEM]|\(B)" % (_COMMON, _SGR_BODY, _PLACING, _DRAWING))
_NEXT_IN_ODD_LAYOUT = re.compile(rb"\x1b(?!\[(?:%b|%b)|[DEM])|\t" % (_SGR_BODY, _DRAWING))
_BELL = re.compile(rb"\x07")
_RARE_CONTROL = re.compile(rb"[\x07\x0e\x0f\x18\x1a]")

_CSI = re.compile(rb"([<-?]?)([0-9;]*)([ -/]*[@-~])")
_SGR = re.compile(rb"[0-9;:]*m")
_CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
_MOVES = {
    **{bytes([final]): bytes([final]) for final in b"ABCDEFG@LMPSTX"},
    b"`": b"G",
    b"a": b"C",
    b"e": b"B",
    b"j": b"D",
    b"k": b"A",
}
_REPEATS_PER_INPUT_BYTE = 32
_ACTIONS_PER_SLICE = 1000
_UNLIMITED = 1 << 30


class Scanner:
    def __init__(self, collector: FeedCollector) -> None:
        self._out = collector
        self.osc = OscHandler(collector)
        self._status = StatusLines(collector)
        self._last_text = b""
        self._repeats_left = 0
        self.slice_bytes = _UNLIMITED
        """Small while the output is dense with sequences that need attention."""
        self._start()

    def _start(self) -> None:
        layout = self.layout = Layout(self._out)
        mode_changes = self.mode_changes = ModeChanges(self._out, layout)
        # No entry may refer to the scanner: a cycle would keep an ended session's history in memory.
        self._escapes: dict[bytes, Callable[[], None]] = {
            b"7": mode_changes.save_cursor,
            b"8": mode_changes.restore_cursor,
            b"=": partial(mode_changes.set_keypad, True),
            b">": partial(mode_changes.set_keypad, False),
            b"H": layout.set_tab,
            b"#8": layout.fill_with_e,
        }
        self._sequences: dict[bytes, Callable[..., None]] = {
            b"?h": partial(mode_changes.set_private, True),
            b"?l": partial(mode_changes.set_private, False),
            b"h": partial(mode_changes.set_ansi, True),
            b"l": partial(mode_changes.set_ansi, False),
            b">u": mode_changes.push_kitty,
            b"<u": mode_changes.pop_kitty,
            b"=u": mode_changes.set_kitty,
            b">m": mode_changes.set_key_modifiers,
            b">n": lambda resource=0, *_: mode_changes.set_key_modifiers(resource),
            b" q": mode_changes.set_cursor_shape,
            b"!p": lambda *_: mode_changes.soft_reset(),
            b"s": lambda *_: mode_changes.save_cursor(),
            b"u": lambda *_: mode_changes.restore_cursor(),
            b"r": layout.set_margins,
            b"H": layout.move,
            b"f": layout.move,
            b"d": layout.move_to_row,
            b"g": layout.clear_tabs,
            b"I": layout.tab,
            b"Z": layout.back_tab,
        }

    def scan(self, data: bytes, *, hold: bool = True) -> tuple[FeedResult, bytes]:
        """Takes whole sequences. With `hold`, stops at a frame that does not end in `data`, and returns the rest."""
        rare = 0x0E in data or 0x0F in data or 0x18 in data or 0x1A in data
        watched = MARKER[0] in data or self._status.line is not None
        first = None
        if not (rare or watched or 0x07 in data) and self.layout.ordinary and not (first := _NEXT.search(data)):
            self._last_text = data or self._last_text
            self.slice_bytes = _UNLIMITED
            self._out.feed(data)
            return FeedResult(data), b""
        self._repeats_left = self._out.screen.cols * self._out.screen.rows + _REPEATS_PER_INPUT_BYTE * len(data)
        draw = self._status.draw if watched else self._out.draw
        controls = _RARE_CONTROL if rare else _BELL
        control_at = len(data) if first else -1
        last_frame_end = data.rfind(FRAME_END) if hold else len(data)
        at = actions = 0
        while at < len(data):
            ordinary = self.layout.ordinary
            if control_at < at:
                found = controls.search(data, at)
                control_at = found.start() if found else len(data)
            found, first = first or (_NEXT if ordinary else _NEXT_IN_ODD_LAYOUT).search(data, at, control_at), None
            start = found.start() if found else control_at
            if start > at:
                self._last_text = data[at:start] if ordinary else self.layout.translate(data[at:start])
                draw(self._last_text)
            at = start
            if start == len(data) or (start > last_frame_end and data.startswith(FRAME_START, start)):
                break
            at = self._act(data, start)
            actions += 1
            self._last_text = b""
        self.slice_bytes = _ACTIONS_PER_SLICE * at // actions if actions else _UNLIMITED
        return self._out.take(), data[at:]

    def _act(self, data: bytes, start: int) -> int:
        sequence = SEQUENCE.match(data, start)
        if sequence is None:
            self._control(data[start : start + 1])
            return start + 1
        csi, osc, terminator, escape = sequence.groups()
        if csi:
            self._control_sequence(csi)
        elif osc and terminator not in (b"\x18", b"\x1a"):
            self.osc.run(osc, terminator or b"\x1b\\")
        elif escape == b"c":
            self._reset()
        elif escape in self._escapes:
            self._escapes[escape]()
        elif escape and len(escape) == 2 and escape[0] in b"()":
            charset = "g0_draws_lines" if escape[0] == ord("(") else "g1_draws_lines"
            self.layout.set_modes(**{charset: escape[1:] == b"0"})
        return sequence.end()

    def _control(self, control: bytes) -> None:
        if control == b"\x07":
            self._out.effect(control)
        elif control in b"\x0e\x0f":
            self.layout.set_modes(shifted_out=control == b"\x0e")
        elif control == b"\t" and not self.layout.ordinary:
            self.layout.tab()
        elif control in b"\b\t\n\v\f\r":
            self._out.draw(control)

    def _control_sequence(self, body: bytes) -> None:
        if len(body) > CSI_BYTES:
            return
        controls, kind, numbers = _parse(body)
        for control in controls:
            self._control(control)
        first = numbers[0] if numbers else 0
        if kind in self._sequences:
            self._sequences[kind](*numbers)
        elif kind in _MOVES:
            most = self._out.screen.rows if kind in b"LMST" else 999
            self._out.draw(b"\x1b[%d%b" % (min(first or 1, most), _MOVES[kind]))
        elif kind == b"b":
            self._repeat(first)
        elif kind == b"m":
            self._out.draw(plain_sgr(_CONTROL.sub(b"", body)[:-1].decode()).encode())
        elif kind in (b"J", b"K", b"?J", b"?K") and first <= 2:
            self._out.draw(b"\x1b[%d%b" % (first, kind[-1:]))
        elif (kind, first) == (b"J", 3) and not self.mode_changes.modes.alternate:
            self._out.unfed.append(b"\x1b[3J")
            self._out.repaint = True
        elif kind == b"t" and first in (22, 23):
            if numbers[1:2] != (1,):  # 1 is the icon's name alone.
                (self.osc.push_title if first == 22 else self.osc.pop_title)()
        elif reply := answer(kind, first, self._out, self.layout, self.mode_changes, self.osc):
            self._out.answers.append(reply)

    def _repeat(self, count: int) -> None:
        """Spelled out, since few terminals know it, and since a client may not have seen the character."""
        last_sequence = SEQUENCE.match(self._last_text, max(self._last_text.rfind(0x1B), 0))
        character = self._last_text[last_sequence.end() if last_sequence else 0 :][-4:].decode(errors="ignore")[-1:]
        if character >= " ":
            count = min(count or 1, self._out.screen.cols * self._out.screen.rows, self._repeats_left)
            self._repeats_left -= count
            self._out.draw(character.encode() * count)

    def _reset(self) -> None:
        self._out.unfed.append(b"\x1bc")
        self._out.repaint = True
        self.mode_changes.set_frame(False)
        self.osc.changed_colours.clear()
        self._start()


@lru_cache(maxsize=1024)
def _parse(body: bytes) -> tuple[list[bytes], bytes, tuple[int, ...]]:
    """The controls that a terminal obeys in the midst of a sequence, the sequence without numbers, and the numbers."""
    if _SGR.fullmatch(bare := _CONTROL.sub(b"", body)):
        return _CONTROL.findall(body), b"m", ()
    match = _CSI.fullmatch(bare)
    if match is None:
        return _CONTROL.findall(body), b"", ()
    numbers = tuple(min(int(number or 0), 1 << 30) for number in match[2].split(b";")) if match[2] else ()
    return _CONTROL.findall(body), match[1] + match[3], numbers
