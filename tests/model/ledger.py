"""What the model test knows without asking ccmux: who wrote what and where, and what was asked for."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path

UNFINISHED = ("queued", "running", "checking", "needs_input", "in_review")


@dataclass(eq=False)
class Worktree:
    """Its `name` is also that of its branch and of its session."""

    name: str
    base: str
    folder: Path | None = None
    """Known once an agent has begun a turn there."""
    removed: bool = False
    removes_itself: bool = False
    """Its task has `--remove`, so the person stays out of it."""
    leaves_branch: bool = False
    strays: bool = False
    """Its agent switches to a branch that holds someone else's work."""
    can_rebase: bool = True
    """A plain `git rebase` would move only its own commits."""
    edits: int = 0
    taken_back: set[str] = field(default_factory=set)
    """The files that an undo or a reply has changed or deleted on purpose."""
    excuses: set[str] = field(default_factory=set)
    """The reasons why a task or a merge may fail there. With none, it must succeed."""
    comments: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each comment's id, its file and that file's text at the time."""

    def __repr__(self):
        return self.name


@dataclass(eq=False)
class Piece:
    """A piece of work: a file whose name and contents occur nowhere else. One on a base has no `worktree`."""

    name: str
    worktree: Worktree | None
    text: str = ""
    prompt: int | None = None
    """The prompt that writes it, unless the person does."""
    may_be_left_out: bool = False
    """The person made it while a check may have been running, so it may count as that check's."""


@dataclass(eq=False)
class Task:
    id: str
    prompt: int
    worktree: Worktree
    merge: bool
    after: str | None
    piece: Piece | None
    on: "Task | None" = None
    is_endless: bool = False
    """Only its time limit ends its turn."""
    retries: int = 0
    accepted: bool = False
    reviews: list | None = None
    """For a task with `--review me`: each diff that the person has accepted."""
    judged: tuple = ()
    """The state and the commit that the oracle last looked into."""

    def __repr__(self):
        return f"task {self.id}"


@dataclass(eq=False)
class Merge:
    """A merge by the person. `shown` is the diff that they saw, when the worktree had had that many `edits`."""

    worktree: Worktree
    target: str
    options: dict
    shown: object
    edits: int
    excuses: set[str]
    client: object
    outcome: Future
    judged: bool = False

    def __repr__(self):
        return f"merge of {self.worktree}"
