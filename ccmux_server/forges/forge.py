"""What ccmux needs of a forge, in the same terms for all of them.

Every text that comes from a forge is somebody else's. It is passed on as it is, and whoever shows it makes it safe.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct

from ccmux.config.settings import ForgeKind
from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import ForgeComment, Issue

MAX_LOG_CHARACTERS = 8000
MAX_COMMENTS = 2000
TEMPORARY_PROBLEMS = ("forge_unreachable", "forge_rate_limit", "forge_login")
"""A later try may succeed. The facts name the `host` and the `tool`, and for a rate limit the Unix time `until`."""


def is_temporary(error: CcmuxError) -> bool:
    return error.problem in TEMPORARY_PROBLEMS


class ForgeProject(Struct, frozen=True):
    """A repository on a forge. `host` may have a port. `path` is such as `owner/name`, or `group/subgroup/name`."""

    kind: ForgeKind
    host: str
    path: str


class FailedCheck(Struct, frozen=True):
    """One CI job or status that has failed. `id` is the forge's own, by which it finds the log."""

    id: str
    name: str
    url: str = ""
    summary: str = ""


class PullState(Struct, frozen=True, kw_only=True):
    """A pull request as the forge has it. `checks` and `failed` are of the commit `head`, and of no earlier one.

    `checks` is `failed` as soon as one has failed. `conflicts` is false while the forge has yet to work that out.
    `activity` changes whenever a comment or a review is added.
    """

    number: int
    url: str
    state: Literal["open", "merged", "closed"]
    head: str
    base: str
    draft: bool = False
    checks: Literal["none", "pending", "passed", "failed"] = "none"
    failed: tuple[FailedCheck, ...] = ()
    review: Literal["none", "approved", "changes_requested"] = "none"
    conflicts: bool = False
    merge_commit: str | None = None
    activity: str = ""


class NewPull(NamedTuple):
    """`source` is the project that has the `branch`, which is another one than the forge's own for a fork."""

    source: ForgeProject
    branch: str
    base: str
    title: str
    body: str
    draft: bool


class Forge(ABC):
    """One project. A refusal is a `CcmuxError` that names the cause. An instance may remember earlier answers."""

    TEMPLATES: ClassVar[tuple[str, ...]]
    """The paths at which a repository may have its template for pull requests, the best first, in lower case."""

    def __init__(self, project: ForgeProject, env: Mapping[str, str]) -> None:
        """`env` is the user's, from which the tool takes its login."""
        self.project = project
        self.env = env

    @classmethod
    @abstractmethod
    async def with_login(cls, host: str, path: str, env: Mapping[str, str]) -> ForgeProject | None:
        """The project at a git remote's host and path, if the tool has a login there. It contacts no host.

        The login's own address may have another port than the remote's, or a path before the project's.
        """

    @abstractmethod
    async def find(self, source: ForgeProject, branch: str) -> PullState | None:
        """The open pull request from that branch, or else the latest that has ended. A namesake in a fork is none."""

    @abstractmethod
    async def open(self, new: NewPull) -> PullState:
        """It is never tried twice, since a try whose answer was lost may have succeeded."""

    @abstractmethod
    async def retarget(self, number: int, base: str) -> None: ...

    @abstractmethod
    async def look(self, numbers: Collection[int]) -> dict[int, PullState]:
        """One that no longer exists is left out. This is asked again and again, so it must use few requests."""

    @abstractmethod
    async def log(self, check: FailedCheck) -> str:
        """Up to `MAX_LOG_CHARACTERS` that end at the failure. Empty if the forge has no log of it."""

    @abstractmethod
    async def comments(self, number: int) -> list[ForgeComment]:
        """All that people have said and that may ask for a change, the oldest first.

        That leaves out reviews that are not submitted, the text of an approval, and the forge's own notices. If the
        forge cannot say whether an author may write, it raises or takes it that they may not.
        """

    @abstractmethod
    async def issue(self, number: int) -> Issue: ...
