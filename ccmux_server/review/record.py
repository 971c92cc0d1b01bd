"""What is stored about the reviews of one checkout, in `reviews/ID/review.json`. Paths are in wire form."""

from msgspec import Struct, field

from ccmux.formats.stored import Versioned
from ccmux.wire.review import Comment

FORMAT = 1


class Reviewed(Struct, frozen=True, kw_only=True):
    """A finished review. The work was what differs between `base` and `tree`."""

    tree: str
    base: str
    at: float
    unknown: tuple[str, ...] = ()


class KeptTree(Struct, kw_only=True):
    """A tree whose objects, as far as the commit `base` lacks them, are in `pack`. It lacks the `unknown` files."""

    tree: str
    base: str
    pack: str
    size: int
    unknown: tuple[str, ...] = ()
    shown: bool = False
    """Whether a review has given it, so that requests may name it."""
    since: str | None = None
    """If it was last shown with `since_review`, the tree that it was compared with."""


class StoredComment(Struct, kw_only=True):
    """`made` has the path and the line as they were then, in the file whose contents `blob` names.

    The file was last found at `last_path` in `last_tree`, from where a rename is followed.
    """

    made: Comment
    blob: str
    last_tree: str
    last_path: str
    prompt: str | None = None
    """The id of the queued prompt that it was sent in."""


class Sending(Struct, frozen=True, kw_only=True):
    """The comments `ids` count as sent if the session `uid` has been given `prompt`. `reviewed` is then finished."""

    key: str
    uid: str
    prompt: str
    ids: list[str]
    reviewed: Reviewed


class ReviewRecord(Versioned, kw_only=True):
    format: int = FORMAT
    checkout: str
    git_folder: str
    next_id: int = 1
    comments: list[StoredComment] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)
    """The version of each file that was read, the latest last."""
    trees: list[KeptTree] = field(default_factory=list)
    """The latest last."""
    reviewed: Reviewed | None = None
    sending: Sending | None = None
    keys: dict[str, list[str]] = field(default_factory=dict)
    """The ids that each of the latest requests with a key was answered with."""
