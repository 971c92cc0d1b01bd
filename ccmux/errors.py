"""Errors that a user is meant to read: one line that names the cause and the fix."""

__all__ = ["CcmuxError", "NeedsConfirmation", "NoServer", "NotFound", "SessionEnded", "TimedOut", "TurnFailed"]


class CcmuxError(Exception):
    """The request was refused or it failed. `code` names the kind of error on the wire."""

    code = "refused"
    exit_code = 1


class NotFound(CcmuxError):
    """No session has that name."""

    code = "not_found"


class NoServer(CcmuxError):
    """No server runs, or the connection to it was lost."""

    code = "no_server"


class BadMessage(CcmuxError):
    """The bytes on the socket are not a message, or break a limit."""

    code = "bad_message"


class NeedsConfirmation(CcmuxError):
    """The agent has a dialog open."""

    code = "needs_confirmation"
    exit_code = 3


class TurnFailed(CcmuxError):
    """The agent's turn ended in an error."""

    code = "turn_failed"
    exit_code = 4


class SessionEnded(CcmuxError):
    """The session's program has exited."""

    code = "exited"
    exit_code = 5


class TimedOut(CcmuxError):
    """The time given to the request ran out."""

    code = "timeout"
    exit_code = 124


class NotTyped(Exception):
    """Marks an error that came before any of a prompt was typed, so that the prompt can safely be sent again."""


class BlockedByDialog(NeedsConfirmation, NotTyped):
    """A dialog was open when a prompt was due."""


class NotReadyInTime(TimedOut, NotTyped):
    """The time ran out while a prompt waited for the agent."""


def from_code(code: str, message: str, *, not_typed: bool = False) -> CcmuxError:
    kinds = (BlockedByDialog, NotReadyInTime) if not_typed else CcmuxError.__subclasses__()
    return next((kind for kind in kinds if kind.code == code), CcmuxError)(message)
