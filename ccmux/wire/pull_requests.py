"""Messages that take a worktree's work to a forge, bring it up to date with its remote, and read an issue."""

from msgspec import Struct

from ccmux.base.message import Message, Request
from ccmux.events import PullRequest


class ForgeComment(Struct, frozen=True, kw_only=True):
    """A comment on a pull request. One on a line has its `path`, and where known its `line` and the `code` there."""

    id: str
    author: str
    may_write: bool
    text: str
    url: str = ""
    path: str | None = None
    line: int | None = None
    code: str = ""


class Synced(Message, frozen=True, kw_only=True):
    """`branch` has all of the remote's branch `upstream`, and is at `commit`. It had so `already`."""

    branch: str
    upstream: str
    commit: str
    already: bool = False
    notes: tuple[str, ...] = ()


class SyncBranch(Request[Synced], frozen=True, kw_only=True):
    """Fetches, and brings a worktree's branch up to date with its base's upstream. `name` is as in `merge`."""

    name: str
    cwd: str | None = None
    env: dict[str, str] | None = None
    key: str | None = None


class Pushed(Message, frozen=True, kw_only=True):
    """The pull request from `branch` into `base` has `commit`. It was `opened` now, or had that commit `already`.

    `check` is the command that has passed on exactly that tree.
    """

    pull_request: PullRequest
    branch: str
    base: str
    commit: str
    opened: bool = False
    already: bool = False
    check: str | None = None
    notes: tuple[str, ...] = ()


class OpenPullRequest(Request[Pushed], frozen=True, kw_only=True):
    """Commits, checks and pushes a worktree's branch, and opens its pull request unless it has one.

    The fields are as in `merge` and `merge_tree`. It goes on if the client leaves, and `cancel_merge` stops it.
    """

    name: str
    cwd: str | None = None
    env: dict[str, str] | None = None
    message: str | None = None
    draft: bool = False
    no_check: bool = False
    tree: str | None = None
    key: str | None = None


class Issue(Message, frozen=True, kw_only=True):
    """An issue of the forge, without its comments. `may_write` says that its author may write to the repository."""

    number: int
    url: str
    title: str
    text: str
    author: str
    may_write: bool
    is_open: bool = True

    def as_task(self, more: str = "") -> str:
        """The text of a task. It begins with words of ccmux's own, so that no agent takes the title for a command."""
        heading = f"Issue #{self.number}: {' '.join(self.title.split())}"
        return "\n\n".join(filter(None, (heading, self.text.strip(), more.strip())))


class GetIssue(Request[Issue], frozen=True, kw_only=True):
    """Asks the forge of the repository at `cwd` for an issue."""

    repeatable = True

    number: int
    cwd: str | None = None
    env: dict[str, str] | None = None
