"""Messages about reviewing a checkout's work: what a review shows, what has been read, and comments on lines."""

from typing import Literal

from msgspec import Struct

from ccmux.base.message import Done, Message, Request
from ccmux.wire.worktrees import Changes

Side = Literal["new", "old"]


class Comment(Struct, frozen=True, kw_only=True):
    """A comment on a line, as `ccmux comment ls --json` prints it.

    `path` and `line` say where that line is now. On the `old` side it is a line of the base, which the work removes.
    If the line has gone, the comment is `outdated`, and `line` is the nearest one. `code` is the line's text when the
    comment was made. `sent_at` is null until it has been sent to the agent.
    """

    id: str
    path: str
    line: int
    text: str
    side: Side = "new"
    code: str = ""
    outdated: bool = False
    by: str = "user"
    created_at: float = 0.0
    sent_at: float | None = None


class Review(Changes, frozen=True, kw_only=True):
    """A `changes` with all else that a review shows. `read` has the files that are unchanged since they were read.

    `reviewed_at` is the time of the last review, if there was one. With `since_review`, the files and the patch are
    only what has changed since then. `uid` is that of the session that would get the comments. `repository` and
    `branch` are null outside a worktree. `checkout` is the `path` that its `comments_changed` events have.
    """

    comments: tuple[Comment, ...] = ()
    read: tuple[str, ...] = ()
    reviewed_at: float | None = None
    since_review: bool = False
    uid: str | None = None
    repository: str | None = None
    branch: str | None = None
    checkout: str = ""


class GetReview(Request[Review], frozen=True, kw_only=True):
    """Asks for the work of the session or the worktree `name`. Later requests can name the reply's `tree`."""

    repeatable = True

    name: str
    since_review: bool = False
    cwd: str | None = None
    env: dict[str, str] | None = None


class FileText(Message, frozen=True, kw_only=True):
    """The whole text of one file."""

    text: str


class GetFileText(Request[FileText], frozen=True, kw_only=True):
    """Asks for a file as a review's `tree` has it, so that a view can show the lines between two hunks."""

    repeatable = True

    name: str
    tree: str
    path: str
    cwd: str | None = None
    env: dict[str, str] | None = None


class MarkRead(Request[Done], frozen=True, kw_only=True):
    """Remembers that these files were read as a review's `tree` has them, or with `read` false that they were not."""

    repeatable = True

    name: str
    tree: str
    paths: tuple[str, ...]
    read: bool = True
    cwd: str | None = None
    env: dict[str, str] | None = None


class FinishReview(Request[Done], frozen=True, kw_only=True):
    """Makes a review's `tree` the last one that was reviewed, from which `since_review` counts."""

    repeatable = True

    name: str
    tree: str
    cwd: str | None = None
    env: dict[str, str] | None = None


class CommentList(Message, frozen=True, kw_only=True):
    """Comments, by path and line. `notes` are for the user."""

    comments: tuple[Comment, ...]
    notes: tuple[str, ...] = ()


class AddComment(Request[CommentList], frozen=True, kw_only=True):
    """Stores a comment, and is answered with it. In both, `line` is as a review's `tree` has it, or else as it is now.

    The `old` side is that review's `base`, by default the one that `tree` was last shown with. A request that repeats
    an earlier one's `key` adds nothing.
    """

    repeatable = True

    name: str
    path: str
    line: int
    text: str
    side: Side = "new"
    tree: str | None = None
    base: str | None = None
    key: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None


class ListComments(Request[CommentList], frozen=True, kw_only=True):
    """Asks for all comments on the work of the session or the worktree `name`."""

    repeatable = True

    name: str
    cwd: str | None = None
    env: dict[str, str] | None = None


class RemoveComments(Request[CommentList], frozen=True, kw_only=True):
    """Removes comments, and is answered with them. If one of the `ids` is unknown, none is removed."""

    name: str
    ids: tuple[str, ...]
    cwd: str | None = None
    env: dict[str, str] | None = None


class SendComments(Request[CommentList], frozen=True, kw_only=True):
    """Queues one prompt with the comments that have not been sent, and is answered with those.

    It also finishes the review of `tree`, which is by default the work as it is now. A request that repeats an earlier
    one's `key` sends nothing more.
    """

    repeatable = True

    name: str
    tree: str | None = None
    key: str | None = None
    cwd: str | None = None
    env: dict[str, str] | None = None
