"""Presses the keys that answer a dialog or stop a turn, and sees that they did."""

import time
from collections.abc import Callable

import trio

from ccmux.errors import CcmuxError
from ccmux.events import Confirmation
from ccmux.states import State
from ccmux.text import one_line
from ccmux.wire.driving import Answered
from ccmux_server.agents.turns import gist
from ccmux_server.driving.choosing import refusal
from ccmux_server.driving.driver import Driver
from ccmux_server.driving.seat import Seat
from ccmux_server.driving.submitting import clear_draft

_DRAWN = 3.0
_REACTION = 15.0
_MOVES = ("Up", "Down", "Left", "Right", "Tab", "BTab")
_MOST_KEYS = 100
_BETWEEN_INTERRUPTS = 3.0
"""Sooner than this, a second one would end some agents and open a menu in others."""
_INTERRUPTS = 3

Choose = Callable[[Confirmation], int | None]


async def answer(seat: Seat, id: str | None, choose: Choose) -> Answered:
    # A hook or a report tells of a dialog before the screen shows it.
    asked = open_dialog(seat, id)
    shown_at = seat.session.info.state_since if _keys_known(seat) else None
    await seat.until(lambda: not _still_open(seat, asked) or _keys_known(seat), _DRAWN)
    asked = open_dialog(seat, asked.id)
    if not _keys_known(seat):
        raise CcmuxError(
            f"the options of the dialog in session {seat.name} cannot be read; see `ccmux attach {seat.name}`"
        )
    index = choose(asked)
    age = min(time.time() - shown_at if shown_at else 0.0, seat.since_a_key)
    await trio.sleep(max(seat.habits.dialog_delay - age, 0))
    await _pick(seat, asked, index)

    def over() -> bool:
        told = seat.session.info.confirmation
        return not _still_open(seat, asked) and (told is None or told.id != asked.id)

    with trio.move_on_after(_REACTION):
        await seat.session.changed.until(lambda: seat.gone or over())
        if seat.gone or not await _came_back(seat, asked):
            return Answered(confirmation=asked, option=None if index is None else asked.options[index])
    raise CcmuxError(
        f"the keys were pressed, but session {seat.name} still shows the dialog; see `ccmux read {seat.name}`"
    )


async def _came_back(seat: Seat, asked: Confirmation) -> bool:
    """A dialog that stays after its key gets a new id. It may be a twin, but not if it asks for trust or takes no keys."""

    def alike() -> bool:
        now = seat.detector.confirmation
        return now is not None and now.kind == asked.kind != "question" and now.subject == asked.subject

    return alike() and (asked.kind == "trust" or not await seat.until(lambda: not alike() or _keys_known(seat), _DRAWN))


async def _pick(seat: Seat, asked: Confirmation, index: int | None) -> None:
    """One key at a time, each on a screen that has been read and shows this very dialog."""
    pressed = 0
    for _ in range(_MOST_KEYS):
        if not await seat.until(lambda: not _still_open(seat, asked) or _keys_known(seat), _REACTION):
            break
        if pressed and not _still_open(seat, asked):
            return
        open_dialog(seat, asked.id)
        keys, picture = _keys(seat, asked, index), seat.picture
        if pressed >= len(keys):
            break
        seat.press(keys[pressed : pressed + 1])
        if keys[pressed] in _MOVES and not pressed and len(keys) > 1:
            if not await _moved(seat, asked, index, keys):
                break
        elif (pressed := pressed + 1) == len(keys):
            return
        else:
            await seat.redrawn(picture, 0.5)
    raise CcmuxError(f"that option cannot be reached in session {seat.name}; see `ccmux attach {seat.name}`")


async def _moved(seat: Seat, asked: Confirmation, index: int | None, keys: tuple[str, ...]) -> bool:
    return await seat.until(
        lambda: _keys(seat, asked, index) not in (keys, ()) or not _still_open(seat, asked), _REACTION
    )


def _keys(seat: Seat, asked: Confirmation, index: int | None) -> tuple[str, ...]:
    dialog = seat.detector.reading.dialog
    if dialog is None or index is None:
        return dialog.dismiss if dialog else ()
    same = (
        index < min(len(dialog.keys), len(dialog.options)) and dialog.options[index].role == asked.options[index].role
    )
    return dialog.keys[index] if same and len(dialog.options) == len(asked.options) else ()


def _keys_known(seat: Seat) -> bool:
    dialog = seat.detector.reading.dialog
    return bool(dialog and dialog.options and any(dialog.keys))


def _still_open(seat: Seat, asked: Confirmation) -> bool:
    return (now := seat.detector.confirmation) is not None and now.id == asked.id


def open_dialog(seat: Seat, id: str | None) -> Confirmation:
    asked = seat.detector.confirmation
    if id is not None and (asked is None or asked.id != id):
        fate = "replaced" if asked else "closed"
        raise CcmuxError(f"dialog {one_line(id, 40)} of session {seat.name} has been {fate}; nothing was answered")
    if asked is None:
        raise CcmuxError(f"session {seat.name} has no dialog open; it is {seat.state}")
    return asked


async def interrupt(seat: Seat, driver: Driver) -> None:
    latest = driver.latest
    if latest and latest.outcome is None:
        # A prompt that is on its way would else begin its turn just after this.
        await seat.until(lambda: latest.outcome or (latest.receipt.stage == "taken" and not seat.resting), _DRAWN)
    had_draft = bool(seat.draft)
    for _ in range(_INTERRUPTS):
        await seat.until(lambda: True, _DRAWN)
        if (asked := seat.detector.confirmation) and asked.kind == "trust":
            seat.check_no_dialog("no turn has begun; ")
        if asked and _keys_known(seat):
            await answer(seat, asked.id, refusal)
            await seat.until(lambda: seat.resting, 1.0)
        elif _at_work(seat, driver):
            if await seat.until(
                lambda: not _at_work(seat, driver),
                driver.interrupted_at + _BETWEEN_INTERRUPTS - time.monotonic() if seat.rules else 0,
            ):
                break
            for key in seat.habits.interrupt:
                picture = seat.picture
                seat.press([key])
                await seat.redrawn(picture, 0.3)
            driver.interrupted_at = time.monotonic()
        else:
            break
        if latest and latest.outcome is None:
            latest.receipt.interrupted = True
            driver.note(seat)
        with trio.move_on_after(_REACTION / _INTERRUPTS):
            await seat.session.changed.until(
                lambda: seat.gone or not _at_work(seat, driver) or seat.detector.confirmation
            )
        if seat.gone:
            return
    if not seat.resting and seat.state is not State.STARTING:
        raise CcmuxError(f"session {seat.name} is still {seat.state}; see `ccmux read {seat.name}`")
    if latest and latest.receipt.interrupted and seat.has_box and not had_draft:
        await seat.still(0.3, 1.0)
        # An agent may put the prompt back in its box, where it would stand in the way of the next.
        if seat.draft and gist(seat.draft) in (latest.receipt.shown, latest.receipt.mark.prompt):
            await clear_draft(seat)


def _at_work(seat: Seat, driver: Driver) -> bool:
    if seat.rules:
        return not seat.resting and seat.state is not State.STARTING
    # A command that prints nothing looks idle.
    sent = driver.latest is not None and driver.latest.outcome is None
    return seat.state.busy or sent or seat.state is State.AWAITING_CONFIRMATION or seat.runs_a_command
