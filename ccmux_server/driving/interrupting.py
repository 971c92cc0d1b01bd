"""Stops a turn, and sees that it has stopped."""

import time

import trio

from ccmux.errors import CcmuxError
from ccmux.states import State
from ccmux_server.agents.common.turns import gist
from ccmux_server.driving.answering import answer, keys_known
from ccmux_server.driving.choosing import refusal
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.driver import Driver
from ccmux_server.driving.submitting import clear_draft

_ATTEMPTS = 3
_REACTION = 5.0
_APART = 3.0
"""Sooner than this, a second interrupt would end some agents and open a menu in others."""


async def interrupt(seat: SessionControl, driver: Driver) -> None:
    sent = driver.latest if driver.latest and driver.latest.outcome is None else None
    if sent:
        # A prompt that is on its way would else begin its turn just after this.
        await seat.until(lambda: sent.outcome or (sent.receipt.stage == "taken" and not _looks_ready(seat)), _REACTION)
    had_draft = bool(seat.draft)
    for _ in range(_ATTEMPTS):
        if not await _press(seat, driver):
            break
        if sent:
            sent.receipt.interrupted = True
            driver.note(seat)
        with trio.move_on_after(_REACTION):
            await seat.session.changed.until(lambda: seat.gone or _looks_ready(seat) or seat.detector.confirmation)
        if seat.gone:
            return
        seat.session.update(unseen=False)
    if not seat.resting and seat.state is not State.STARTING:
        raise CcmuxError(f"session {seat.name} is still {seat.state}; see `ccmux read {seat.name}`")
    if sent and sent.receipt.interrupted and seat.has_box and not had_draft:
        await seat.still(0.3, 1.0)
        # An agent may put the prompt back in its box, where it would stand in the way of the next.
        if seat.draft and gist(seat.draft) in (sent.receipt.shown, sent.receipt.mark.prompt):
            await clear_draft(seat)


async def _press(seat: SessionControl, driver: Driver) -> bool:
    """Whether there was anything to stop."""
    if seat.rules:
        await seat.until(lambda: _looks_ready(seat), driver.interrupted_at + _APART - time.monotonic())
    await seat.until(lambda: True, _REACTION)
    asked = seat.detector.confirmation
    if asked and asked.kind == "trust":
        seat.check_no_dialog("no turn has begun; ")
    if asked and keys_known(seat):
        await answer(seat, asked.id, refusal)
        return True
    if _looks_ready(seat):
        return False
    for key in seat.habits.interrupt:
        picture = seat.picture
        seat.press([key])
        await seat.redrawn(picture, 0.3)
    driver.interrupted_at = time.monotonic()
    return True


def _looks_ready(seat: SessionControl) -> bool:
    if seat.rules:
        return seat.resting or seat.state is State.STARTING
    # A command that prints nothing looks idle too.
    return seat.resting and not seat.runs_a_command
