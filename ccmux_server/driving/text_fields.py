"""Fills in an option that is a text field, and submits it.

Typing changes the option's text, and opening a field may take the key that elsewhere answers a dialog, so the dialog's
id may change on the way. Each step checks instead that the same thing is still being asked.
"""

from collections.abc import Callable
from functools import partial

from ccmux.base.text import one_line
from ccmux.detect.reading import Dialog, TextField
from ccmux.detect.tool_calls import letters_of
from ccmux.errors import CcmuxError
from ccmux.events import Confirmation
from ccmux.wire.driving import FIELD_CHARACTERS
from ccmux_server.driving.control import SessionControl

_REDRAW_TIMEOUT_S = 5.0
_OPEN_TIMEOUT_S = 2.0
_STILL_S = 0.1
_MAX_KEYS = 100
_CHECKED_LETTERS = 12


class NoField(CcmuxError):
    """The option's field could not be opened, and nothing has been typed or answered."""


def field_text(text: str) -> str:
    """A field has one line, and takes a line feed for Enter."""
    if not (line := one_line(text)):
        raise CcmuxError("the text is empty")
    if len(line) > FIELD_CHARACTERS:
        raise CcmuxError(f"the text is over the limit of {FIELD_CHARACTERS} characters; send the rest in a prompt")
    return line


def field_of(control: SessionControl, index: int) -> TextField | None:
    dialog = control.reading.dialog
    return dialog.fields[index] if dialog and index < len(dialog.fields) else None


async def fill_in(control: SessionControl, asked: Confirmation, index: int, text: str) -> Confirmation:
    """Returns the dialog as it was when the text was submitted."""
    began = control.reading.dialog
    assert began

    def dialog() -> Dialog | None:
        now = control.reading.dialog
        same = now and (now.kind, now.question, now.subject) == (began.kind, began.question, began.subject)
        return now if now and same and len({now.request, began.request} - {""}) < 2 else None

    def has_cursor() -> bool:
        return (now := dialog()) is not None and (now.selected in (index, None) or _is_only_a_field(now))

    field = await _open(control, asked, index, dialog)
    if not await control.until(lambda: has_cursor() and _takes_text(dialog(), index), _OPEN_TIMEOUT_S):
        raise NoField(
            f"option {index + 1} of session {control.name} shows no text field", "see_screen", session=control.name
        )
    await control.wait_until_still(_STILL_S, _OPEN_TIMEOUT_S)
    end, before = letters_of(text)[-_CHECKED_LETTERS:], control.screen_lines
    if not has_cursor():
        raise control.error(f"the dialog of session {control.name} has changed; nothing was answered")
    if field.takes_paste:
        control.paste(text)
    else:
        control.press(["Space" if character == " " else character for character in text])

    def count(lines: list[str]) -> int:
        return letters_of("".join(lines)).count(end)

    def is_shown() -> bool:
        lines = control.screen_lines
        return has_cursor() and (count(lines) > count(before) if end else lines != before)

    if not await control.until(is_shown, _REDRAW_TIMEOUT_S) or (filled := control.confirmation) is None:
        raise control.error(f"session {control.name} does not show the text in its field, so it was not submitted")
    control.press(["Enter"])
    return filled


async def _open(
    control: SessionControl, asked: Confirmation, index: int, dialog: Callable[[], Dialog | None]
) -> TextField:
    """One key at a time, each worked out from a screen that has been read."""
    for _ in range(_MAX_KEYS):
        await control.until(dialog, _REDRAW_TIMEOUT_S)
        now, field = dialog(), field_of(control, index)
        if now is None or field is None or control.confirmation is None or control.confirmation.id != asked.id:
            break
        if not field.keys:
            return field
        control.press(field.keys[:1])
        if now.selected in (index, None) and len(field.keys) == 1:
            await control.redrawn(control.screen_lines, _OPEN_TIMEOUT_S)
            return field
        if not await control.until(partial(_has_moved, dialog, now), _REDRAW_TIMEOUT_S):
            break
        if len(field.keys) == 1:
            return field
    raise NoField(f"the text field of session {control.name} cannot be reached", "needs_terminal", session=control.name)


def _has_moved(dialog: Callable[[], Dialog | None], before: Dialog) -> bool:
    return (now := dialog()) is not None and now.selected != before.selected


def _takes_text(dialog: Dialog | None, index: int) -> bool:
    if dialog is None:
        return False
    return _is_only_a_field(dialog) or (index < len(dialog.options) and dialog.options[index].takes_text)


def _is_only_a_field(dialog: Dialog) -> bool:
    """An open field may take the place of all the options."""
    return len(dialog.options) == 1 and dialog.options[0].takes_text
