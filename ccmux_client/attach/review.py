"""Gives the whole terminal to the review view, for `ccmux review` and for an attach.

It paints as an attach does, and not with Textual, which takes longer to load than a review may take to open.
"""

import contextlib
import os
import signal
import time

from ccmux.terminal.blocks import Picture, Rect, paint_changes
from ccmux.terminal.modes import BRACKETED_PASTE, Modes
from ccmux_client.attach.compose import as_blocks
from ccmux_client.attach.key_names import SEQUENCE, KeyPress, key_name
from ccmux_client.attach.mouse import DRAGS, SGR_ENCODING, parse_mouse
from ccmux_client.attach.prefix import Pasted, PrefixReader
from ccmux_client.attach.relay import Relay, signal_pipe
from ccmux_client.attach.terminal import UserTerminal
from ccmux_client.attach.workspace import Panel
from ccmux_client.client import PooledClient
from ccmux_client.model.diff_loading import LoadedReview, ReviewTarget
from ccmux_client.widgets.palette import Palette, palette_for
from ccmux_client.widgets.review_view import ReviewView

_ALTERNATE_SCREEN = b"\x1b[?1049h"
_MODES = Modes(private={DRAGS, SGR_ENCODING, BRACKETED_PASTE})
_NO_PREFIX = KeyPress(0x10FFFF)


def run_review(client: PooledClient, target: ReviewTarget, loaded: LoadedReview, terminal: UserTerminal) -> int:
    """Returns 0, or the exit code for the signal that ended it. It needs the main thread."""
    client.pool.attended = False  # ssh must not ask for a password behind the view
    with contextlib.ExitStack() as resources:
        resources.enter_context(terminal.without_echo())
        palette = Palette() if os.environ.get("NO_COLOR") else palette_for(terminal.ask_colours())
        signals = resources.enter_context(signal_pipe(terminal))
        resources.enter_context(terminal.raw_mode())
        relay = resources.enter_context(contextlib.closing(Relay(terminal, PrefixReader(_NO_PREFIX), signals)))
        view, picture = ReviewView(client, target, loaded, palette, relay.post), _start_picture(terminal)
        relay.take_keys(terminal.typed_ahead)
        terminal.typed_ahead = b""
        while not view.is_closed:
            area = Rect(0, 0, *terminal.size())
            before, picture = picture, Picture(as_blocks([Panel(area, view.draw(*area[2:]))]), (0, 0), _MODES)
            with contextlib.suppress(OSError):  # the terminal has gone, and a signal follows
                terminal.write(paint_changes(before, picture))
            relay.wait((), time.monotonic() + (0 if view.document.lacks_colours or relay.typed else 1))
            while relay.typed:
                if isinstance(typed := relay.typed.popleft(), bytes):
                    terminal.typed_ahead += _take_input(view, typed)
            while relay.posted:
                relay.posted.popleft()()
            while relay.signals:
                if (number := relay.signals.popleft()) not in (signal.SIGWINCH, signal.SIGCONT):
                    return 128 + number
                terminal.make_raw()  # a shell resets the line while its job is stopped
                picture = _start_picture(terminal)
    return 0


def _start_picture(terminal: UserTerminal) -> Picture:
    start = terminal.outer.neutral() + _ALTERNATE_SCREEN
    terminal.outer.wrote(start)
    terminal.write(start)
    return Picture((), (-1, -1), Modes())


def _take_input(view: ReviewView, typed: bytes) -> bytes:
    """Returns what was typed after the view closed."""
    if isinstance(typed, Pasted) and not view.is_closed:
        view.paste(typed.text)
        return b""
    for found in SEQUENCE.finditer(typed):
        if view.is_closed:
            return typed[found.start() :]
        if (event := parse_mouse(found[0])) is None:
            if name := key_name(found[0]):
                view.press(name)
        elif event.action == "press" and event.left_button:
            view.click(event.x, event.y)
        elif event.action.startswith("wheel") and not view.form:
            view.press(event.action)
    return b""
