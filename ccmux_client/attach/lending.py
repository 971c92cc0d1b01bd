"""Lends the user's terminal to a local server during passthrough, and takes it back whenever this client needs it.

The server's side, `ccmux_server/views/borrowed.py`, says how the terminal changes hands. The rest of the client need
not know of the loan: any use of the `UserTerminal`, and closing the connection, first takes the terminal back.
"""

import contextlib
import math
import os
import select
import time
from collections.abc import Callable

from ccmux.base.message import Message
from ccmux.base.text import to_wire
from ccmux.errors import NoServer
from ccmux.terminal.outer import CANCEL
from ccmux.wire.attach import (
    LendTerminal,
    OutputWritten,
    RecallTerminal,
    TerminalChanged,
    TerminalReturned,
    TerminalTaken,
)
from ccmux_client.attach.pane import Pane
from ccmux_client.attach.relay import Relay
from ccmux_client.attach.terminal import INPUT, OUTPUT, UserTerminal

_RECALL_TIMEOUT_S = 1.0
_WATCH_INTERVAL_S = 0.5
"""Keys that are unread at two looks in a row mean that the server has stopped, and the user must be able to detach."""


class Lending:
    def __init__(self, terminal: UserTerminal, relay: Relay, handle_received: Callable[[Pane], None]) -> None:
        """`handle_received` acts on the messages that have been read while waiting for the terminal."""
        self.deadline = math.inf
        """When `update` is to be called, even if nothing has happened."""
        self._terminal = terminal
        self._relay = relay
        self._handle_received = handle_received
        self._device = _terminal_device()
        self._borrower: Pane | None = None
        self._is_overdue = False
        """The server has not answered a recall, and this client goes on without that answer."""
        self._had_unread_keys = False
        terminal.reclaim = self.take_back

    def update(self, pane: Pane | None, not_before: float) -> None:
        """`pane` is the one that has the whole terminal and gets every key, if there is such a pane."""
        now = time.monotonic()
        if self._borrower is None:
            self.deadline = not_before if pane and now < not_before else math.inf
            if pane and now >= not_before and self._can_lend_to(pane):
                self._lend(pane)
        elif pane is not self._borrower:
            self.take_back()
        elif now >= self.deadline:
            has_unread_keys = bool(select.select([INPUT], [], [], 0)[0])
            is_stuck, self._had_unread_keys = has_unread_keys and self._had_unread_keys, has_unread_keys
            self.deadline = now + _WATCH_INTERVAL_S
            if is_stuck:
                self.take_back()

    def _can_lend_to(self, pane: Pane) -> bool:
        connection = pane.connection
        is_settled = not (pane.unanswered or pane.loading_since or connection.unsent_bytes or connection.read_ahead)
        return bool(self._device and pane.borrows and connection.current and is_settled and self._relay.is_at_rest)

    def _lend(self, pane: Pane) -> None:
        assert self._device
        terminal, (path, device), (prefix, marks) = self._terminal, self._device, self._relay.marks()
        *modes, keys = terminal.first_settings
        loan = LendTerminal(
            path=to_wire(path),
            device=device,
            prefix=prefix,
            marks=marks,
            kitty_keyboard=terminal.has_kitty_keyboard,
            inside_tmux=terminal.inside_tmux,
            line_modes=tuple(modes),
            line_keys=bytes(key if isinstance(key, int) else key[0] for key in keys),
            state=terminal.noted.state,
        )
        self._borrower, self._relay.reads_keys, self._had_unread_keys = pane, False, False
        self.deadline = time.monotonic() + _WATCH_INTERVAL_S
        pane.connection.before_closing = self._before_closing
        pane.connection.send(loan)

    def is_own(self, pane: Pane, message: Message) -> bool:
        """Acts on a message about the loan. All output that came before it must have been written."""
        if not isinstance(message, TerminalTaken | TerminalChanged | TerminalReturned):
            return False
        if pane is not self._borrower:
            return True
        if isinstance(message, TerminalTaken):
            pane.connection.send(OutputWritten(state=self._terminal.noted.state))
        elif isinstance(message, TerminalChanged):
            self._terminal.noted.state = message.state
        else:
            self._device = None if message.refused else self._device
            self._end(message.unwritten)
            if message.unread:
                self._relay.take_keys(message.unread)
        return True

    def take_back(self) -> None:
        if (pane := self._borrower) is None or self._is_overdue:
            return
        connection, deadline = pane.connection, time.monotonic() + _RECALL_TIMEOUT_S
        connection.send(RecallTerminal())
        self._relay.post(lambda: self._handle_received(pane))
        try:
            while self._borrower and (message := connection.wait_for_message(deadline)):
                # Output from before the server took the terminal is not written yet, so the server may not begin.
                if not (isinstance(message, TerminalTaken) or self.is_own(pane, message)):
                    connection.read_ahead.append(message)
        except NoServer:
            self._end(CANCEL)  # it may have died in the middle of an escape sequence
        if self._borrower:
            self._is_overdue, self._relay.reads_keys, self.deadline = True, True, math.inf

    def _before_closing(self) -> None:
        self.take_back()
        self._end(b"")

    def _end(self, unwritten: bytes) -> None:
        if self._borrower:
            self._borrower.connection.before_closing = None
        self._borrower, self._is_overdue, self._relay.reads_keys, self.deadline = None, False, True, math.inf
        with contextlib.suppress(OSError):  # the terminal may have gone
            self._terminal.write_as_it_is(unwritten)


def _terminal_device() -> tuple[str, tuple[int, int]] | None:
    """Its path and its numbers. None if keys and output do not share one terminal that has a name."""
    with contextlib.suppress(OSError):
        keys, output = os.fstat(INPUT), os.fstat(OUTPUT)
        if os.path.samestat(keys, output) and (path := os.ttyname(INPUT)) != os.ctermid():
            return path, (keys.st_dev, keys.st_rdev)
    return None
