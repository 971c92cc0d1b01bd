"""Messages about git worktrees."""

from msgspec import Struct

from ccmux.base.message import Message, Request


class FileChange(Struct, frozen=True):
    """The numbers of lines are null for a binary file."""

    path: str
    added: int | None
    removed: int | None


class Changes(Message, frozen=True, kw_only=True):
    """All that differs from the commit `base`, committed or not, new files included."""

    base: str
    files: tuple[FileChange, ...]
    patch: str


class Diff(Request[Changes], frozen=True, kw_only=True):
    """Asks what a session has changed: since its worktree branched off, else since HEAD. `stat` omits the patch."""

    session: str
    stat: bool = False


class WorktreeRemoved(Message, frozen=True, kw_only=True):
    """The worktree is gone. Its branch is kept if it has commits of its own, or if ccmux did not make it."""

    path: str
    branch: str | None
    branch_kept: bool


class RemoveWorktree(Request[WorktreeRemoved], frozen=True, kw_only=True):
    """Removes the worktree of the session `name`, or else of the branch `name` in the repository at `cwd`."""

    name: str
    cwd: str | None = None
    force: bool = False
