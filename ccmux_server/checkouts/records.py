"""What ccmux remembers beside git, in `git.json`: each worktree's origin and merges, and which commands are trusted.

The records are held in memory and changed in place. Whoever must not go on unless a change is on disk calls `save`.
Paths and the names of branches are in wire form.
"""

import contextlib
import os
import socket
import time
from collections.abc import Collection
from enum import StrEnum
from typing import Literal

import msgspec
import trio
from msgspec import Struct, field

from ccmux.base.files import write_atomically
from ccmux.base.text import from_wire, to_wire
from ccmux.config.project import ProjectCommands
from ccmux.errors import CcmuxError
from ccmux.formats.stored import Versioned, read_stored
from ccmux.wire.merging import Merged
from ccmux.wire.pull_requests import Pushed
from ccmux_server.forges.forge import ForgeProject, PullState
from ccmux_server.system import disks
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal

_FORMAT = 2
"""Format 1 had no `origin`. It is worked out from git when a server starts, or when the worktree is first used."""
_MAX_WORKTREES = 1000
PORTS_EACH = 10
_FIRST_PORTS = range(20000, 20000 + PORTS_EACH * _MAX_WORKTREES, PORTS_EACH)
_MAX_NAMES = 20
_MAX_KEPT_PATHS = 200
_KEPT_WITHOUT_FOLDER_S = 3600
"""For this long a record is kept although its folder does not exist."""
_RETRY_S = 1.0


class Origin(Struct, kw_only=True):
    """Where a worktree's work comes from, and where it is to land."""

    branches: list[str]
    """Its branch is the last. Those before are the ones that it continues, as after `git switch -c`."""
    base: str | None
    """The ref or the commit that ccmux made the branch from."""
    target: str | None
    """The local branch that it lands on. None if no branch was checked out when that was chosen."""
    start: str | None
    """The commit at which it began, or onto which ccmux last rebased it."""
    since: float = 0.0
    """A branch that already existed has its start as of this time, so its earlier rebases do not count."""
    upstream: str | None = None
    """The ref of the remote's branch that it was last synced with, or proposed to."""


class PullPlan(Struct, frozen=True, kw_only=True):
    """What a push is to do about the pull request."""

    number: int | None = None
    """It is meant for this one, and opens no other."""
    draft: bool = False
    issue: int | None = None
    below: str | None = None
    """The branch that it is stacked on, for as long as that has not been merged."""
    takes_in_base: bool = False


class LandingPlan(Struct, frozen=True, kw_only=True):
    """What a merge, a push or a sync is to do. It does not change once that has begun."""

    kind: Literal["merge", "push", "sync"] = "merge"
    pull: PullPlan = PullPlan()
    key: str
    by: str
    target: str
    commands: ProjectCommands
    message: str | None = None
    squash: bool = False
    tree: str | None = None
    """The work must be this tree."""
    checked_tree: str | None = None
    """A tree that has passed the check already."""
    is_reviewed: bool = False
    """`tree` has been reviewed, so not even a hook may change it."""
    despite: tuple[str, ...] = ()
    """The sessions that may work meanwhile."""
    for_task: bool = False
    """Nobody watches it, and after a crash its task begins it again. The next server goes on with any other merge."""
    notes: tuple[str, ...] = ()


class LandingStep(StrEnum):
    COMMIT = "commit"
    REBASE = "rebase"
    CHECK = "check"
    DELIVER = "deliver"


class FileMove(Struct, frozen=True):
    """The files of the checkout `path` are on their way from the commit `old` to `new`."""

    path: str
    old: str
    new: str


class Landing(Struct, kw_only=True):
    """A merge that is under way."""

    plan: LandingPlan
    branch: str
    step: LandingStep = LandingStep.COMMIT
    tree: str | None = None
    """The work, as it was found."""
    tips: list[str] = []
    """The branch's commit once the work was committed, and then after each rebase."""
    old: str = ""
    """Where the target was at the latest rebase."""
    onto: str = ""
    new: str = ""
    """Where the target is to be."""
    checked_tree: str | None = None
    move: FileMove | None = None
    notes: list[str] = []


class Landed(Struct, frozen=True, kw_only=True):
    """The latest merge that has landed. The work was what differs between `onto` and `merged.commit`."""

    key: str
    by: str
    at: float
    onto: str
    merged: Merged
    paths: tuple[str, ...] = ()
    """As `some_paths` gives them."""


class Published(Struct, kw_only=True):
    """A worktree's branch on a remote, and its pull request. `source` is another than `project` in a fork."""

    project: ForgeProject
    source: ForgeProject
    base_remote: str
    remote: str
    branch: str
    pushed: str = ""
    """The latest commit that both the worktree and the remote's branch are known to have had."""
    pushing: str = ""
    """A commit whose push may or may not have arrived."""
    replaced: str = ""
    """Where the branch was before the latest push."""
    start: str = ""
    """Where the pushed work leaves its base."""
    shared: bool = False
    """The branch has had a commit that ccmux did not push, so none there may be replaced."""
    is_opening: bool = False
    """The forge has been asked to open the pull request, and its answer is not known."""
    pull: PullState | None = None
    merged: str = ""
    """The worktree's last commit in the latest pull request that has been merged."""
    key: str = ""
    outcome: Pushed | None = None
    """Of the latest push, which had that `key`."""

    @property
    def is_open(self) -> bool:
        return self.pull is not None and self.pull.state == "open"


class WorktreeRecord(Struct, kw_only=True):
    """`made` says that ccmux made it, and so sets it up. `names` are those that its sessions have had."""

    repository: str
    branch: str | None
    port: int
    made: bool = False
    names: list[str] = []
    added_at: float = 0.0
    being_made: bool = False
    """Until its files have been verified. No session starts there before that."""
    is_fork: bool = False
    """It began with another checkout's uncommitted files."""
    unfinished_fork_at: str | None = None
    """The commit of a fork's new branch, until the fork has all those files."""
    origin: Origin | None = None
    set_up_on: str | None = None
    """The start of its work when its set-up last ran."""
    landing: Landing | None = None
    landed: Landed | None = None
    published: Published | None = None


class StoredRecords(Versioned, kw_only=True):
    """Worktrees by their paths. For each repository, the hash of its trusted commands, and which keys those were."""

    format: int = _FORMAT
    worktrees: dict[str, WorktreeRecord] = field(default_factory=dict)
    trusted: dict[str, str] = field(default_factory=dict)
    trusted_keys: dict[str, list[str]] = field(default_factory=dict)


class GitRecords:
    def __init__(self, state_folder: str, problems: Problems) -> None:
        self._folder = state_folder
        self._path = f"{state_folder}/git.json"
        self._problems = problems
        self._stored: StoredRecords | None = None
        self._unsaved = False
        self._changed = Signal()
        self._writing = trio.StrictFIFOLock()

    @property
    def stored(self) -> StoredRecords:
        """Raises for as long as the file cannot be read."""
        if self._stored is None:
            self._stored = read_stored(self._path, StoredRecords, _FORMAT) or StoredRecords()
            self._stored.format = _FORMAT
        return self._stored

    @property
    def worktrees(self) -> dict[str, WorktreeRecord]:
        return self.stored.worktrees

    async def save(self) -> None:
        """If it raises, the records are still changed in memory, and are written once that is possible."""
        with trio.CancelScope(shield=True):
            async with self._writing:
                data, self._unsaved = msgspec.json.encode(self.stored), False
                try:
                    with disks.writing_to(self._folder):
                        await trio.to_thread.run_sync(lambda: write_atomically(self._path, data, sync=True))
                except CcmuxError as error:
                    self._problems.set("git records", f"{error.cause}; merges and new worktrees wait for that")
                    self.save_soon()
                    raise
                self._problems.clear("git records")

    def save_soon(self) -> None:
        self._unsaved = True
        self._changed.notify()

    async def flush(self) -> None:
        """Writes what `save_soon` has left, if it can."""
        if self._unsaved:
            with contextlib.suppress(CcmuxError):
                await self.save()

    async def run(self) -> None:
        while True:
            await self._changed.until(lambda: self._unsaved)
            await self.flush()
            if self._unsaved:
                await trio.sleep(_RETRY_S)

    async def add(
        self, path: str, repository: str, origin: Origin, *, made: bool, fork_at: str | None = None
    ) -> WorktreeRecord:
        """Gives a worktree its ports. It also drops the records of worktrees that were removed without ccmux."""
        old = [one for one, record in self.worktrees.items() if time.time() - record.added_at > _KEPT_WITHOUT_FOLDER_S]
        for gone in await trio.to_thread.run_sync(lambda: [one for one in old if not os.path.isdir(from_wire(one))]):
            self.worktrees.pop(gone, None)
        record = self.worktrees[path] = WorktreeRecord(
            repository=repository,
            branch=next(iter(origin.branches), None),
            port=_free_port({one.port for one in self.worktrees.values()}),
            made=made,
            being_made=made,
            is_fork=bool(fork_at),
            unfinished_fork_at=fork_at,
            added_at=time.time(),
            origin=origin,
            set_up_on=origin.start,
        )
        await self.save()
        return record

    def forget(self, path: str) -> None:
        self.worktrees.pop(path, None)
        self.save_soon()

    def note_name(self, path: str, name: str) -> None:
        """The name now stands for this worktree, and for no other, even once its session is gone."""
        for other, record in self.worktrees.items():
            names = [one for one in record.names if one != name]
            record.names = [*names, name][-_MAX_NAMES:] if other == path else names
        self.save_soon()


def some_paths(paths: Collection[str]) -> tuple[str, ...]:
    """The paths that some work has changed, for telling it from other work. None are kept if there are very many."""
    return tuple(map(to_wire, sorted(paths))) if len(paths) <= _MAX_KEPT_PATHS else ()


def _free_port(taken: set[int]) -> int:
    for first in _FIRST_PORTS:
        if first not in taken and all(map(_is_unused, range(first, first + PORTS_EACH))):
            return first
    raise CcmuxError(f"there are ports for {_MAX_WORKTREES} worktrees; remove some with `ccmux worktree remove`")


def _is_unused(port: int) -> bool:
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind(("127.0.0.1", port))
        return True
    return False
