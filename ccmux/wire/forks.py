"""Messages that fork a session, and compare two results."""

from ccmux.base.message import Request
from ccmux.terminal.colours import Colours
from ccmux.wire.sessions import SessionReply
from ccmux.wire.worktrees import Diff


class Fork(Request[SessionReply], frozen=True, kw_only=True):
    """Makes a worktree on the new `branch` with a session's files as they are now, and a session with its conversation.

    That runs `command`, or else what the original runs. The other fields are as in `new`.
    """

    session: str
    branch: str
    command: tuple[str, ...] = ()
    agent: str | None = None
    env: dict[str, str] | None = None
    umask: int = 0o022
    size: tuple[int, int] | None = None
    colours: Colours | None = None


class DiffAgainst(Diff, frozen=True, kw_only=True):
    """A `diff` from the result of `other`, a session or a worktree of the same repository, to that of `session`."""

    other: str
