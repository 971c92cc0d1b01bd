"""One prompt on its way through an agent."""

from typing import Literal

import trio
from msgspec import Struct

from ccmux.errors import CcmuxError
from ccmux.events import Usage
from ccmux.wire.messages.driving import Turn
from ccmux_server.agents.common.turns import Mark


class Receipt(Struct, kw_only=True):
    """What the next server needs to carry on. Each stage is noted before its keys are sent."""

    id: str | None
    pid: int
    mark: Mark
    stage: Literal["pasted", "entered", "taken"] = "pasted"
    command: bool = False
    """Whether it is a slash command, which may begin no turn."""
    shown: str = ""
    """The gist of the input box once the paste was in it."""
    prompt_line: str = ""
    """What a program that takes lines had printed before the cursor."""
    foreground: int | None = None
    session_id: str | None = None
    usage: Usage | None = None
    """The conversation's, before the prompt."""
    interrupted: bool = False


class Delivery:
    """`text` and `before`, the screen's lines with their history, are lost with the server that had them."""

    def __init__(self, receipt: Receipt, text: str | None = None, before: list[str] | None = None) -> None:
        self.receipt = receipt
        self.text = text
        self.before = before
        self.outcome: Turn | CcmuxError | None = None
        self.waiters = 0
        self.scope = trio.CancelScope()

    def finished(self) -> Turn | None:
        if isinstance(self.outcome, CcmuxError):
            # A copy, since a raised error holds its waiter's frames, and so the session.
            raise type(self.outcome)(str(self.outcome))
        return self.outcome
