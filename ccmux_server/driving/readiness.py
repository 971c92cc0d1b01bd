"""Waits until a session can take a prompt, or says why it cannot."""

import time

import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.states import State
from ccmux.wire.messages.driving import NOT_TYPED
from ccmux_server.driving.control import SessionControl, Stopwatch
from ccmux_server.driving.delivery import Delivery
from ccmux_server.driving.submitting import clear_draft

_GLANCE = 0.05
_KEY_DRAWN = 0.3
_COVERED = 1.0
_FIRST_REST = 0.5
"""Some agents draw a ready input box just before they ask whether to trust the folder."""
_GIVEN_UP = 5.0
"""A turn that nobody waits for holds up the next prompt only until the session has rested this long."""
_LINE_BYTES = 4095
_NOTHING = f"{NOT_TYPED}; "


async def ready(
    seat: SessionControl, earlier: Delivery | None, keyboard: trio.StrictFIFOLock, *, replace: bool
) -> None:
    """The caller must paste before it next waits."""
    rested, covered = Stopwatch(), Stopwatch()
    name = seat.name
    while True:
        seat.check_present()
        seat.check_no_dialog(_NOTHING)
        if seat.state is State.UNKNOWN:
            raise CcmuxError(f"the state of session {name} is unknown; {_NOTHING}see `ccmux read {name}`")
        for_rested = rested.held(seat.resting)
        if for_rested >= 0 and seat.fresh and not keyboard.locked() and _settled(seat, earlier, for_rested):
            draft = seat.draft
            if covered.held(draft is None) >= _COVERED:
                raise CcmuxError(
                    f"a menu or a view covers the input box of session {name}; {_NOTHING}"
                    f"close it, as with `ccmux keys {name} Escape`"
                )
            if draft == "":
                return
            if draft and not replace:
                raise CcmuxError(
                    f"session {name} has a draft in its input box ({one_line(draft, 40)}); add --replace to clear it"
                )
            if draft:
                await clear_draft(seat)
        await seat.changed(_GLANCE if for_rested >= 0 else None)


def _settled(seat: SessionControl, earlier: Delivery | None, for_rested: float) -> bool:
    """An agent looks idle for a moment after it has taken a prompt, and a key may not have been drawn yet."""
    if earlier and earlier.outcome is None:
        return earlier.receipt.stage == "taken" and not earlier.waiters and for_rested >= _GIVEN_UP
    if seat.program.conversation.behind and seat.session.info.usage is None and for_rested < _GIVEN_UP:
        return False  # its past is still being read, and would count towards this turn's tokens
    if earlier is None and seat.rules and time.time() - seat.session.info.state_since < _FIRST_REST:
        return False
    return seat.since_a_key >= _KEY_DRAWN


def check_fits(seat: SessionControl, text: str) -> None:
    if seat.kernel_edits_lines and max(map(len, text.encode().split(b"\n"))) > _LINE_BYTES:
        raise CcmuxError(f"session {seat.name} would cut a line of over {_LINE_BYTES} bytes; send shorter lines")
    if "\n" in text and seat.rules and not seat.session.terminal.modes.bracketed_paste:
        raise CcmuxError(f"the agent in session {seat.name} would take each line for a prompt; send one line")
