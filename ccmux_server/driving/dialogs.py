"""Chooses one of a dialog's options, presses the keys that pick it, and checks that the dialog has closed."""

import math
import time
from collections.abc import Callable

import trio

from ccmux.base.text import one_line
from ccmux.detect.dialog_ids import ticks
from ccmux.detect.unknown_screen import UNKNOWN_SCREEN
from ccmux.errors import CcmuxError
from ccmux.events import Confirmation, DialogAnswered
from ccmux.wire.driving import Answered
from ccmux_server.driving.control import SessionControl
from ccmux_server.driving.text_fields import NoField, field_of, fill_in

# A key may be marked in its word, as in `(Y)es`.
_SPELLING = str.maketrans("’", "'", "()")
_DRAW_TIMEOUT_S = 3.0
_KEY_TIMEOUT_S = 15.0
_QUESTION_CLOSE_S, _DIALOG_CLOSE_S = 1.0, 5.0
_MOVE_KEYS = ("Up", "Down", "Left", "Right", "Tab", "BTab")
_MAX_KEYS = 100
_MAX_MENU_STEPS = 3

Choose = Callable[[Confirmation], int | None]
"""Gives the index of an option, or None to dismiss the dialog."""


def narrowest_yes(asked: Confirmation, name: str) -> int:
    if asked.kind == "question":
        raise CcmuxError(
            f"session {name} asks a question, which takes {_listed(asked)}", "dialog_to_choose", session=name
        )
    if (index := _first(asked, "yes")) is None:
        raise CcmuxError(f"this dialog has no plain yes, and takes {_listed(asked)}", "dialog_to_choose", session=name)
    return index


def refusal(asked: Confirmation) -> int | None:
    return _first(asked, "no")


def named_option(asked: Confirmation, option: str | int) -> int:
    """Text is an option's whole text, or else its number, or else the first words of only one."""
    texts = [_plain(one.text) for one in asked.options]
    wanted = _plain(str(option))
    found = [index for index, text in enumerate(texts) if text == wanted and isinstance(option, str)]
    if not found and wanted.isdecimal():
        found = [index for index in range(len(texts)) if str(index + 1) == wanted]
    elif not found and wanted:
        found = [n for n, text in enumerate(texts) if text.startswith(wanted) and not text[len(wanted)].isalnum()]
    if len(found) != 1:
        fault = "fits several options" if found else "is not an option"
        raise CcmuxError(f"{one_line(str(option), 40)!r} {fault}; use {_listed(asked)}")
    return found[0]


def _first(asked: Confirmation, role: str) -> int | None:
    return next((index for index, option in enumerate(asked.options) if option.role == role), None)


def _plain(text: str) -> str:
    return " ".join(text.casefold().translate(_SPELLING).split())


def _listed(asked: Confirmation) -> str:
    return "one of: " + ", ".join(f"{n} ({one_line(one.text, 60)})" for n, one in enumerate(asked.options, 1))


async def wait_until_drawn(control: SessionControl, asked: Confirmation) -> None:
    """A hook or a report tells of a dialog before the screen shows it."""
    if not asked.options:
        await control.until(lambda: _ready_or_gone(control, asked), _DRAW_TIMEOUT_S)


async def answer_dialog(control: SessionControl, id: str | None, choose: Choose, text: str | None = None) -> Answered:
    """With `text`, the chosen option is a text field, which is filled in."""
    asked = current_dialog(control, id)
    shown_at = control.info.state_since if keys_known(control) else None
    await control.until(lambda: _ready_or_gone(control, asked), _DRAW_TIMEOUT_S)
    asked = current_dialog(control, asked.id)
    if not (keys_known(control) or (choose is refusal and _can_dismiss(control))):
        fault = "is behind a draft or another view" if asked.options else "has no options that ccmux can read"
        raise control.error(f"the dialog of session {control.name} {fault}", "dialog_unreadable")
    index = choose(asked)
    age = min(time.time() - shown_at if shown_at else 0.0, control.seconds_since_key)
    rules = control.driving_rules
    await trio.sleep(max(max(rules.dialog_delay, rules.trust_delay if asked.kind == "trust" else 0) - age, 0))
    before = control.screen_lines
    last = asked
    if text is None:
        await _pick(control, asked, index)
    elif index is None or field_of(control, index) is None:
        fault = f"the text field of session {control.name} already holds text, or cannot be reached"
        raise NoField(fault, "needs_terminal", session=control.name)
    else:
        last = await fill_in(control, current_dialog(control, asked.id), index, text)
    if index is None and asked.kind == "other":
        await _leave_menu(control, asked, before)
    option = None if index is None else asked.options[index]
    control.publish(DialogAnswered(by=control.who, confirmation_id=asked.id, option=option))

    def closed() -> bool:
        told = control.info.confirmation
        return not _still_open(control, last) and (told is None or told.id not in (asked.id, last.id))

    taken = False
    with trio.move_on_after(_KEY_TIMEOUT_S):
        await control.wait_for(lambda: control.gone or closed(), math.inf)
        taken = control.gone or not await _stays(control, asked)
    if not taken:
        raise control.error(f"the keys were pressed, but session {control.name} still shows the dialog")
    following = None if control.gone else control.confirmation
    if option and option.role == "no" and following and _only_refuses(following) and not _only_refuses(asked):
        await answer_dialog(control, following.id, refusal)
    return Answered(confirmation=asked, option=option, complete=asked.complete)


def _only_refuses(asked: Confirmation) -> bool:
    """Such a dialog asks for the reason of a refusal, which does not count until it is confirmed."""
    return [option.role for option in asked.options] == ["no"]


async def _leave_menu(control: SessionControl, asked: Confirmation, lines: list[str]) -> None:
    """In a menu with a search field or with pages, the key that dismisses it may only go back one step."""

    def left() -> bool:
        now = control.confirmation
        return control.gone or now is None or (now.kind, now.question) != (asked.kind, asked.question)

    for _ in range(_MAX_MENU_STEPS):
        if await control.wait_for(left, _QUESTION_CLOSE_S) or not control.caught_up:
            return
        if control.screen_lines == lines:  # the agent is only slow, and a second key could reach what comes next
            return
        lines = control.screen_lines
        control.press(_keys(control, asked, None))


async def _stays(control: SessionControl, asked: Confirmation) -> bool:
    """Whether the answer had no effect. A dialog that is still shown after its key gets a new id, so ids do not tell.

    The agent may only be slow to remove it. If it stays, it counts as a second dialog that looks the same, unless it
    asks for trust or takes no keys.
    """

    def alike() -> bool:
        if (now := control.confirmation) is None or ticks(now.options) != ticks(asked.options):
            return False
        return (now.kind, now.subject, now.detail) == (asked.kind, asked.subject, asked.detail)

    timeout = _QUESTION_CLOSE_S if asked.kind == "question" else _DIALOG_CLOSE_S
    if await control.wait_for(lambda: control.gone or not alike(), timeout):
        return False
    return asked.kind == "trust" or not keys_known(control)


async def _pick(control: SessionControl, asked: Confirmation, index: int | None) -> None:
    """One key at a time, each on a screen that has been read and shows this very dialog."""
    pressed = 0
    for _ in range(_MAX_KEYS):
        if not await control.until(lambda: _ready_or_gone(control, asked), _KEY_TIMEOUT_S):
            break
        if pressed and not _still_open(control, asked):
            return
        current_dialog(control, asked.id)
        keys, lines = _keys(control, asked, index), control.screen_lines
        if pressed >= len(keys):
            break
        control.press(keys[pressed : pressed + 1])
        if keys[pressed] in _MOVE_KEYS and not pressed and len(keys) > 1:
            if not await _moved(control, asked, index, keys):
                break
        elif (pressed := pressed + 1) == len(keys):
            return
        else:
            await control.redrawn(lines, 0.5)
    raise control.error(f"that option cannot be reached in session {control.name}", "needs_terminal")


async def _moved(control: SessionControl, asked: Confirmation, index: int | None, keys: tuple[str, ...]) -> bool:
    return await control.until(
        lambda: _keys(control, asked, index) not in (keys, ()) or not _still_open(control, asked), _KEY_TIMEOUT_S
    )


def _keys(control: SessionControl, asked: Confirmation, index: int | None) -> tuple[str, ...]:
    dialog = control.reading.dialog
    if dialog is None or index is None:
        return dialog.dismiss if dialog else ()
    same = (
        index < min(len(dialog.keys), len(dialog.options)) and dialog.options[index].role == asked.options[index].role
    )
    return dialog.keys[index] if same and len(dialog.options) == len(asked.options) else ()


def keys_known(control: SessionControl) -> bool:
    dialog = control.reading.dialog
    return bool(dialog and dialog.options and any(dialog.keys))


def _can_dismiss(control: SessionControl) -> bool:
    """A panel with no options that can be read, such as a slider, can still be closed."""
    dialog = control.reading.dialog
    return bool(dialog and dialog.kind == "other" and dialog.dismiss)


def _ready_or_gone(control: SessionControl, asked: Confirmation) -> bool:
    is_unknown = control.reading.source == UNKNOWN_SCREEN.source  # it has stood still, so no more will be drawn
    return not _still_open(control, asked) or keys_known(control) or _can_dismiss(control) or is_unknown


def _still_open(control: SessionControl, asked: Confirmation) -> bool:
    return (now := control.confirmation) is not None and now.id == asked.id


def current_dialog(control: SessionControl, id: str | None) -> Confirmation:
    asked = control.confirmation
    if id is not None and (asked is None or asked.id != id):
        how = "replaced" if asked else "closed"
        raise CcmuxError(f"dialog {one_line(id, 40)} of session {control.name} has been {how}; nothing was answered")
    if asked is None:
        raise CcmuxError(f"session {control.name} has no dialog open; it is {control.state}")
    return asked
