"""Which of a dialog's options a request means. None stands for dismissing the dialog."""

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.events import Confirmation

# A key may be marked in its word, as in `(Y)es`.
_SPELLING = str.maketrans("’", "'", "()")


def narrowest_yes(asked: Confirmation, name: str) -> int:
    if asked.kind == "question":
        raise CcmuxError(f"session {name} asks a question; use `ccmux answer {name} OPTION` with {_listed(asked)}")
    if (index := _first(asked, "yes")) is None:
        raise CcmuxError(f"this dialog has no plain yes; use `ccmux answer {name} OPTION` with {_listed(asked)}")
    return index


def refusal(asked: Confirmation) -> int | None:
    return _first(asked, "no")


def named(asked: Confirmation, option: str | int) -> int:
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
