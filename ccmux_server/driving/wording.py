"""Makes of a sender's text what must be pasted for an agent to take it as it was written."""

import re

from ccmux.errors import CcmuxError
from ccmux.terminal.keys import paste
from ccmux.terminal.modes import Modes
from ccmux.wire.messages.driving import PROMPT_BYTES, TOO_LONG, is_command

# Enter would accept a completion of such a last word, or make a new line of the backslash.
_OPEN_ENDING = re.compile(r"(?:\\|(?:^|\s)[@$/#:]\S*)\Z")
_MODE_SIGNS = ("!", "#", "/")


def checked(text: str) -> str:
    """`text` with no control characters but tabs and line feeds, and no blank line at either end."""
    if len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise CcmuxError(TOO_LONG)
    text = paste(text, Modes()).decode()
    if not text.strip():
        raise CcmuxError("the text is empty; give a prompt, or press a bare key with `ccmux keys`")
    start = text.rfind("\n", 0, len(text) - len(text.lstrip())) + 1
    return text[start:].rstrip()


def for_agent(text: str) -> str:
    """Only a slash command is not a prompt. A first `!` would run the rest in a shell, and ask nobody."""
    before = " " if text.startswith(_MODE_SIGNS) and not is_command(text) else ""
    after = " " if _OPEN_ENDING.search(text[-4096:]) else ""
    return before + text + after
