"""Messages about git worktrees."""

import itertools

from msgspec import Struct

from ccmux.base.message import Message, Request
from ccmux.events import PullRequest
from ccmux.wire.sessions import New


class FileChange(Struct, frozen=True):
    """The numbers of lines are null for a binary file, and for a nested repository, whose path ends in a slash."""

    path: str
    added: int | None
    removed: int | None


class FileDiff(FileChange, frozen=True):
    """A file of a diff. `old_path` is null unless it was renamed. The next `patch_lines` lines of the patch are its."""

    old_path: str | None = None
    patch_lines: int = 0


class Changes(Message, frozen=True, kw_only=True):
    """All that differs from the commit `base`, committed or not, new files included.

    `tree` names the files as they are, for `merge_tree`. If there is no work since the last merge, the changes are
    those that it `landed`. `notes` name what is left out.
    """

    base: str
    files: tuple[FileDiff, ...]
    patch: str
    tree: str | None = None
    landed: bool = False
    notes: tuple[str, ...] = ()

    def patches(self) -> list[str]:
        """The patch of each of the `files`."""
        lines = iter(self.patch.split("\n"))
        return ["".join(f"{line}\n" for line in itertools.islice(lines, file.patch_lines)) for file in self.files]


class Diff(Request[Changes], frozen=True, kw_only=True):
    """Asks what a session has changed: since its worktree branched off, else since HEAD. `stat` omits the patch.

    `session` may also name a worktree, as in `merge`. Git runs with `env`.
    """

    session: str
    stat: bool = False
    cwd: str | None = None
    env: dict[str, str] | None = None


class WorktreeRemoved(Message, frozen=True, kw_only=True):
    """The worktree is gone. Its branch is kept if it has commits of its own, or if ccmux did not make it.

    `notes` say what else went with it, or stayed.
    """

    path: str
    branch: str | None
    branch_kept: bool
    notes: tuple[str, ...] = ()


class RemoveWorktree(Request[WorktreeRemoved], frozen=True, kw_only=True):
    """Removes the worktree that `name` stands for, as in `merge`, after the repository's teardown."""

    name: str
    cwd: str | None = None
    force: bool = False
    env: dict[str, str] | None = None
    no_teardown: bool = False


class CleanUp(RemoveWorktree, frozen=True, kw_only=True):
    """A `remove_worktree` that kills the worktree's own sessions too, once it has seen that no work would be lost."""


class NewFromBase(New, frozen=True, kw_only=True):
    """A `new` whose `worktree` names a new branch, which starts from the branch, tag or commit `base`."""

    base: str


class NewInSandbox(New, frozen=True, kw_only=True):
    """A `new` whose `worktree` has a sandbox. If `unattended`, its agent gets its own option not to ask."""

    base: str | None = None
    unattended: bool = False


class WorktreeInfo(Struct, kw_only=True):
    """One worktree, as `ccmux worktree ls --json` prints it. What git cannot say is null.

    `ahead` and `behind` count commits against `base`, the branch that `merge` would land it on. It is `merged` if that
    has all its committed work, even by a squash or a rebase. `conflicts` are the files that would conflict with it.
    """

    branch: str | None
    path: str
    session: str | None = None
    ahead: int | None = None
    behind: int | None = None
    dirty: bool | None = None
    merged: bool | None = None
    conflicts: tuple[str, ...] | None = None
    base: str | None = None
    repository: str = ""
    port: int | None = None
    missing: bool = False
    sandbox: bool = False
    pull_request: PullRequest | None = None


class WorktreeList(Message, tag="worktrees", frozen=True, kw_only=True):
    """Linked worktrees, without the main checkouts."""

    worktrees: tuple[WorktreeInfo, ...]


class ListWorktrees(Request[WorktreeList], frozen=True, kw_only=True):
    """Asks for the worktrees of the repository at `cwd`. With none there, or `all`: of each that ccmux has used."""

    repeatable = True

    cwd: str | None = None
    env: dict[str, str] | None = None
    all: bool = False
