"""Errors that a user is meant to read: one line that names the cause and the fix."""

__all__ = [
    "AgentBusy",
    "CcmuxError",
    "CheckFailed",
    "MergeConflict",
    "NeedsConfirmation",
    "NoServer",
    "NotFound",
    "NotTrusted",
    "SessionEnded",
    "TimedOut",
    "TurnFailed",
]


class CcmuxError(Exception):
    """The request was refused or it failed. `code` names the kind of error on the wire."""

    code = "refused"
    exit_code = 1
    detail = ""
    """What does not fit in the one line, for the kinds that say so."""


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


class NotTrusted(CcmuxError):
    """A command of the repository's `.ccmux.yaml` is due, and the user has not trusted it."""

    code = "not_trusted"


class AgentBusy(CcmuxError):
    """Nothing was merged or undone, because an agent is at work in that folder."""

    code = "agent_busy"


class MergeConflict(CcmuxError):
    """Nothing was merged. `detail` is a prompt that asks the agent to resolve the conflict."""

    code = "conflict"


class CheckFailed(CcmuxError):
    """Nothing was merged. `detail` is the end of the check's output."""

    code = "check_failed"
    exit_code = 6


class NotTyped(Exception):
    """Marks an error that came before any of a prompt was typed, so that the prompt can safely be sent again."""


class BlockedByDialog(NeedsConfirmation, NotTyped):
    """A dialog was open when a prompt was due."""


class NotReadyInTime(TimedOut, NotTyped):
    """The time ran out while a prompt waited for the agent."""


def from_code(code: str, message: str, *, not_typed: bool = False, detail: str = "") -> CcmuxError:
    kinds = (BlockedByDialog, NotReadyInTime) if not_typed else CcmuxError.__subclasses__()
    error = next((kind for kind in kinds if kind.code == code), CcmuxError)(message)
    error.detail = detail
    return error
