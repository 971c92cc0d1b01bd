"""Presses the keys that answer a dialog, and sees that they did."""

import time
from collections.abc import Callable

import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.events import Confirmation
from ccmux.wire.messages.driving import Answered
from ccmux_server.driving.control import SessionControl

_DRAWN = 3.0
_REACTION = 15.0
_TOGGLED, _REMOVED = 1.0, 5.0
_MOVES = ("Up", "Down", "Left", "Right", "Tab", "BTab")
_MOST_KEYS = 100

Choose = Callable[[Confirmation], int | None]


async def answer(seat: SessionControl, id: str | None, choose: Choose) -> Answered:
    # A hook or a report tells of a dialog before the screen shows it.
    asked = open_dialog(seat, id)
    shown_at = seat.session.info.state_since if keys_known(seat) else None
    await seat.until(lambda: not _still_open(seat, asked) or keys_known(seat), _DRAWN)
    asked = open_dialog(seat, asked.id)
    if not keys_known(seat):
        fault = "is behind a draft or another view" if asked.options else "has no options that ccmux can read"
        raise CcmuxError(f"the dialog of session {seat.name} {fault}; answer it in `ccmux attach {seat.name}`")
    index = choose(asked)
    age = min(time.time() - shown_at if shown_at else 0.0, seat.since_a_key)
    await trio.sleep(max(seat.habits.dialog_delay - age, 0))
    await _pick(seat, asked, index)

    def over() -> bool:
        told = seat.session.info.confirmation
        return not _still_open(seat, asked) and (told is None or told.id != asked.id)

    with trio.move_on_after(_REACTION):
        await seat.session.changed.until(lambda: seat.gone or over())
        if seat.gone or not await _stays(seat, asked):
            return Answered(confirmation=asked, option=None if index is None else asked.options[index])
    raise CcmuxError(
        f"the keys were pressed, but session {seat.name} still shows the dialog; see `ccmux read {seat.name}`"
    )


async def _stays(seat: SessionControl, asked: Confirmation) -> bool:
    """A dialog that outlasts its key gets a new id, though the agent may only be slow to remove it.

    One that stays for good is a twin, or a question with several answers, unless it asks for trust or takes no keys.
    """

    def alike() -> bool:
        now = seat.detector.confirmation
        return now is not None and (now.kind, now.subject, now.detail) == (asked.kind, asked.subject, asked.detail)

    with trio.move_on_after(_TOGGLED if asked.kind == "question" else _REMOVED):
        await seat.session.changed.until(lambda: seat.gone or not alike())
        return False
    return asked.kind == "trust" or not keys_known(seat)


async def _pick(seat: SessionControl, asked: Confirmation, index: int | None) -> None:
    """One key at a time, each on a screen that has been read and shows this very dialog."""
    pressed = 0
    for _ in range(_MOST_KEYS):
        if not await seat.until(lambda: not _still_open(seat, asked) or keys_known(seat), _REACTION):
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


async def _moved(seat: SessionControl, asked: Confirmation, index: int | None, keys: tuple[str, ...]) -> bool:
    return await seat.until(
        lambda: _keys(seat, asked, index) not in (keys, ()) or not _still_open(seat, asked), _REACTION
    )


def _keys(seat: SessionControl, asked: Confirmation, index: int | None) -> tuple[str, ...]:
    dialog = seat.detector.reading.dialog
    if dialog is None or index is None:
        return dialog.dismiss if dialog else ()
    same = (
        index < min(len(dialog.keys), len(dialog.options)) and dialog.options[index].role == asked.options[index].role
    )
    return dialog.keys[index] if same and len(dialog.options) == len(asked.options) else ()


def keys_known(seat: SessionControl) -> bool:
    dialog = seat.detector.reading.dialog
    return bool(dialog and dialog.options and any(dialog.keys))


def _still_open(seat: SessionControl, asked: Confirmation) -> bool:
    return (now := seat.detector.confirmation) is not None and now.id == asked.id


def open_dialog(seat: SessionControl, id: str | None) -> Confirmation:
    asked = seat.detector.confirmation
    if id is not None and (asked is None or asked.id != id):
        fate = "replaced" if asked else "closed"
        raise CcmuxError(f"dialog {one_line(id, 40)} of session {seat.name} has been {fate}; nothing was answered")
    if asked is None:
        raise CcmuxError(f"session {seat.name} has no dialog open; it is {seat.state}")
    return asked
