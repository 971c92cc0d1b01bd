"""Gitea and Forgejo, through `tea api`. A project's `host` includes the path under which the server is, if any."""

import contextlib
import re
import time
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal, NamedTuple
from urllib.parse import quote, urljoin, urlsplit

from msgspec import Struct

from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import ForgeComment, Issue
from ccmux_server.forges.forge import (
    MAX_COMMENTS,
    MAX_LOG_CHARACTERS,
    FailedCheck,
    Forge,
    ForgeProject,
    NewPull,
    PullState,
)
from ccmux_server.forges.tea import GiteaRefusal, Tea, login_for

CONFLICT_AFTER_S = 20.0
"""Gitea answers alike for a conflict and while it looks for one, so only an answer that lasts counts as a conflict."""
_QUIET_S = 600
"""Statuses that have ended and not changed for so long are asked for only once in half of that time."""
_RECENT_S = 5
_LATEST_ENDED = 100
_WRITING = ("write", "admin", "owner")


class _GiteaUser(Struct):
    login: str


class _GiteaRepository(Struct):
    id: int
    full_name: str


class _GiteaBranch(Struct):
    """Once the branch is deleted, only `label` has its name."""

    label: str
    ref: str
    sha: str
    repo_id: int


class _GiteaPull(Struct):
    number: int
    html_url: str
    state: Literal["open", "closed"]
    merged: bool
    mergeable: bool
    head: _GiteaBranch
    base: _GiteaBranch
    updated_at: datetime
    draft: bool = False
    merge_commit_sha: str | None = None
    comments: int = 0
    review_comments: int = 0


class _GiteaStatus(Struct):
    id: int
    status: str
    context: str
    description: str = ""
    target_url: str = ""


class _GiteaStatuses(Struct):
    statuses: list[_GiteaStatus] | None = None


class _GiteaSaid(Struct, kw_only=True):
    """What was imported from another forge has an `original_author`, and its `user` may be whoever imported it."""

    id: int
    body: str
    html_url: str
    user: _GiteaUser | None = None
    original_author: str = ""

    @property
    def author(self) -> str:
        return self.original_author or (self.user.login if self.user else "")


class _GiteaComment(_GiteaSaid, kw_only=True):
    created_at: datetime
    path: str = ""
    position: int = 0
    diff_hunk: str = ""


class _GiteaReview(_GiteaSaid, kw_only=True):
    """It is `official` if it counts towards a merge."""

    state: str
    submitted_at: datetime
    official: bool = False
    dismissed: bool = False
    comments_count: int = 0


class _GiteaIssue(_GiteaSaid, kw_only=True):
    title: str
    state: str
    pull_request: object = None


class _GiteaTeam(Struct):
    id: int
    units_map: dict[str, str] | None = None


class _GiteaPermission(Struct):
    permission: str = ""
    is_owner: bool = False


class _GiteaJob(Struct):
    """A run of a workflow has these fields too."""

    id: int
    html_url: str


class _GiteaJobs(Struct):
    workflow_runs: list[_GiteaJob] | None = None
    jobs: list[_GiteaJob] | None = None


class _SeenStatuses(NamedTuple):
    commit: str
    statuses: list[_GiteaStatus]
    changed_at: float
    asked_at: float


class Gitea(Forge):
    TEMPLATES = tuple(f"{folder}pull_request_template.md" for folder in ("", ".forgejo/", ".gitea/", ".github/"))

    def __init__(self, project: ForgeProject, env: Mapping[str, str]) -> None:
        super().__init__(project, env)
        self._tea = Tea(project, env)
        self._root = f"repos/{project.path}"
        self._statuses: dict[int, _SeenStatuses] = {}
        self._reviews: dict[int, tuple[str, list[_GiteaReview]]] = {}
        self._unmergeable_since: dict[int, tuple[tuple[str, str], float]] = {}

    @classmethod
    async def with_login(cls, host: str, path: str, env: Mapping[str, str]) -> ForgeProject | None:
        login = await login_for(host, path, env)
        return ForgeProject("gitea", login.address, "/".join(path.split("/")[-2:])) if login else None

    async def find(self, source: ForgeProject, branch: str) -> PullState | None:
        repository = await self._repository(source)
        for query, most in (("state=open&sort=oldest", None), ("state=closed&sort=recentupdate", _LATEST_ENDED)):
            found = [
                pull
                for pull in await self._tea.all(f"{self._root}/pulls?{query}", _GiteaPull, most)
                if pull.head.repo_id == repository.id and branch == pull.head.label.rpartition(":")[2]
            ]
            if found:
                return await self._state(max(found, key=lambda pull: pull.number))
        return None

    async def open(self, new: NewPull) -> PullState:
        target, source = await self._repository(self.project), await self._repository(new.source)
        head = new.branch if source.id == target.id else f"{source.full_name.partition('/')[0]}:{new.branch}"
        title = f"WIP: {new.title}" if new.draft else new.title
        fields = {"head": head, "base": new.base, "title": title, "body": new.body}
        return await self._state(await self._tea.send("POST", f"repos/{target.full_name}/pulls", _GiteaPull, fields))

    async def retarget(self, number: int, base: str) -> None:
        target = await self._repository(self.project)
        await self._tea.send("PATCH", f"repos/{target.full_name}/pulls/{number}", _GiteaPull, {"base": base})

    async def _repository(self, project: ForgeProject) -> _GiteaRepository:
        """Gitea redirects from a repository's former name, and a redirected request loses its body."""
        return await self._tea.get(f"repos/{project.path}", _GiteaRepository)

    async def look(self, numbers: Collection[int]) -> dict[int, PullState]:
        pulls: dict[int, _GiteaPull] = {}
        if len(numbers) > 2:
            # For an old pull request, Gitea puts off looking for conflicts until somebody asks for that one alone.
            listed = await self._tea.all(
                f"{self._root}/pulls?state=open&sort=recentupdate", _GiteaPull, 4 * len(numbers)
            )
            pulls = {pull.number: pull for pull in listed if pull.mergeable or pull.draft}
        states = {}
        for number in numbers:
            if pull := pulls.get(number) or await self._pull(number):
                states[number] = await self._state(pull)
        return states

    async def _pull(self, number: int) -> _GiteaPull | None:
        try:
            return await self._tea.get(f"{self._root}/pulls/{number}", _GiteaPull)
        except GiteaRefusal as refusal:
            if refusal.status != 404:
                raise
        await self._repository(self.project)  # the answer is also 404 when the login may no longer see the repository
        return None

    async def _state(self, pull: _GiteaPull) -> PullState:
        reviews, statuses = await self._reviews_of(pull), await self._statuses_of(pull)
        failed = tuple(
            FailedCheck(
                f"{pull.head.sha}/{status.id}",
                status.context,
                status.target_url and urljoin(pull.html_url, status.target_url),
                status.description,
            )
            for status in statuses
            if status.status in ("failure", "error")
        )
        verdicts = {
            review.author: review.state
            for review in reviews
            if review.official and not review.dismissed and review.state in ("APPROVED", "REQUEST_CHANGES")
        }.values()
        state = PullState(
            number=pull.number,
            url=pull.html_url,
            state="merged" if pull.merged else pull.state,
            head=pull.head.sha,
            base=pull.base.label,
            draft=pull.draft,
            checks="failed" if failed else "pending" if _any_pending(statuses) else "passed" if statuses else "none",
            failed=failed,
            review="changes_requested" if "REQUEST_CHANGES" in verdicts else "approved" if verdicts else "none",
            conflicts=self._conflicts(pull),
            merge_commit=pull.merge_commit_sha if pull.merged else None,
            activity=f"{_last_change(pull)} {len(reviews)} {sum(review.comments_count for review in reviews)}",
        )
        if pull.state != "open":
            self._statuses.pop(pull.number, None)
            self._reviews.pop(pull.number, None)
        return state

    def _conflicts(self, pull: _GiteaPull) -> bool:
        """Gitea calls no draft mergeable, so a draft's conflict is not known."""
        earlier = self._unmergeable_since.pop(pull.number, None)
        if pull.mergeable or pull.draft or pull.state != "open":
            return False
        commits, now = (pull.head.sha, pull.base.sha), time.monotonic()
        since = earlier[1] if earlier and earlier[0] == commits else now
        self._unmergeable_since[pull.number] = commits, since
        return now - since >= CONFLICT_AFTER_S

    async def _statuses_of(self, pull: _GiteaPull) -> list[_GiteaStatus]:
        """The latest status of each context."""
        seen, now = self._statuses.get(pull.number), time.monotonic()
        if seen and seen.commit != pull.head.sha:
            seen = None
        is_quiet = seen and seen.asked_at - seen.changed_at > _QUIET_S and not _any_pending(seen.statuses)
        if seen and is_quiet and now - seen.asked_at < _QUIET_S / 2:
            return seen.statuses
        path = f"{self._root}/commits/{pull.head.sha}/status"
        statuses = await self._tea.all_in(path, _GiteaStatuses, lambda page: page.statuses) if pull.head.sha else []
        changed_at = seen.changed_at if seen and seen.statuses == statuses else now
        self._statuses[pull.number] = _SeenStatuses(pull.head.sha, statuses, changed_at, now)
        return statuses

    async def _reviews_of(self, pull: _GiteaPull) -> list[_GiteaReview]:
        """A reply on a line changes only `updated_at`, which is in seconds, so nothing recent is remembered."""
        if (seen := self._reviews.get(pull.number)) and seen[0] == _last_change(pull):
            return seen[1]
        is_recent = self._tea.server_time - pull.updated_at.timestamp() < _RECENT_S
        reviews = await self._submitted_reviews(pull.number)
        if not is_recent:
            self._reviews[pull.number] = _last_change(pull), reviews
        return reviews

    async def _submitted_reviews(self, number: int) -> list[_GiteaReview]:
        reviews = await self._tea.all(f"{self._root}/pulls/{number}/reviews", _GiteaReview)
        return [review for review in reviews if review.state in ("APPROVED", "REQUEST_CHANGES", "COMMENT")]

    async def log(self, check: FailedCheck) -> str:
        """Only a job of Actions has one. Its status names the job's page, and the API has other numbers.

        Only a repository's owners may ask for those numbers. Others get the download that the page offers, which
        ignores a token, and so works for a public repository alone.
        """
        page, actions = urlsplit(check.url).path, f"{self._root}/actions"
        job_page = re.search(rf"/{re.escape(self.project.path)}/actions/runs/\d+/jobs/\d+$", page, re.I)
        if not job_page:
            return ""
        with contextlib.suppress(GiteaRefusal):
            runs = f"{actions}/runs?head_sha={check.id.partition('/')[0]}"
            for run in await self._tea.all_in(runs, _GiteaJobs, lambda page: page.workflow_runs, most=200):
                if page.startswith(f"{urlsplit(run.html_url).path}/"):
                    for job in await self._tea.all_in(
                        f"{actions}/runs/{run.id}/jobs", _GiteaJobs, lambda page: page.jobs
                    ):
                        if urlsplit(job.html_url).path == page:
                            return _up_to_failure(await self._tea.text(f"{actions}/jobs/{job.id}/logs"))
        with contextlib.suppress(GiteaRefusal):
            return _up_to_failure(await self._tea.text_on_web(f"{job_page[0]}/logs"))
        return ""

    async def comments(self, number: int) -> list[ForgeComment]:
        # Gitea pages the reviews, but neither list of comments.
        conversation = await self._tea.get(f"{self._root}/issues/{number}/comments", list[_GiteaComment])
        said: list[tuple[datetime, _GiteaSaid]] = [(comment.created_at, comment) for comment in conversation]
        for review in await self._submitted_reviews(number):
            if review.state != "APPROVED":
                said.append((review.submitted_at, review))
            if review.comments_count:
                path = f"{self._root}/pulls/{number}/reviews/{review.id}/comments"
                said += [(comment.created_at, comment) for comment in await self._tea.get(path, list[_GiteaComment])]
        said.sort(key=lambda each: (each[0], _place_on_page(each[1])))
        latest = [each for _, each in said if each.body.strip()][-MAX_COMMENTS:]
        writers = await self._writers_among(latest)
        return [_as_comment(each, each.author in writers and not each.original_author) for each in latest]

    async def issue(self, number: int) -> Issue:
        try:
            issue = await self._tea.get(f"{self._root}/issues/{number}", _GiteaIssue)
        except GiteaRefusal as refusal:
            raise (
                CcmuxError(f"{self.project.path} has no issue #{number}") if refusal.status == 404 else refusal
            ) from None
        if issue.pull_request:
            raise CcmuxError(f"#{number} of {self.project.path} is a pull request, and not an issue")
        return Issue(
            number=number,
            url=issue.html_url,
            title=issue.title,
            text=issue.body,
            author=issue.author,
            may_write=bool(await self._writers_among([issue])),
            is_open=issue.state == "open",
        )

    async def _writers_among(self, said: Collection[_GiteaSaid]) -> set[str]:
        """The authors who are known to have the right to push.

        Gitea tells only an admin what another account may do, but it tells everybody who can be assigned. Those are
        the writers, and also the members of teams that may only read. If the repository has such a team, an author
        needs a further proof.
        """
        authors = {each.author for each in said if not each.original_author}
        if authors:
            authors &= {user.login for user in await self._tea.get(f"{self._root}/assignees", list[_GiteaUser])}
        if not authors:
            return authors
        writing: list[_GiteaTeam] = []
        try:
            teams = await self._tea.get(f"{self._root}/teams", list[_GiteaTeam])
            writing = [team for team in teams if (team.units_map or {}).get("repo.code") in _WRITING]
            if writing == teams:
                return authors
        except GiteaRefusal as refusal:
            if refusal.status == 405:  # the repository is a person's
                return authors
        return {author for author in authors if await self._is_proven_writer(quote(author, safe=""), writing)}

    async def _is_proven_writer(self, name: str, writing: list[_GiteaTeam]) -> bool:
        organisation = self.project.path.partition("/")[0]
        for path in (f"{self._root}/collaborators/{name}/permission", f"users/{name}/orgs/{organisation}/permissions"):
            with contextlib.suppress(GiteaRefusal):
                answer = await self._tea.get(path, _GiteaPermission)
                if answer.permission in _WRITING or answer.is_owner:
                    return True
        for team in writing:
            with contextlib.suppress(GiteaRefusal):  # only a team's members and the owners may ask this
                await self._tea.get(f"teams/{team.id}/members/{name}", _GiteaUser)
                return True
        return False


def _any_pending(statuses: list[_GiteaStatus]) -> bool:
    return any(status.status == "pending" for status in statuses)


def _last_change(pull: _GiteaPull) -> str:
    return f"{pull.updated_at.timestamp():.0f} {pull.comments} {pull.review_comments}"


def _place_on_page(said: _GiteaSaid) -> int:
    """Reviews and comments have separate ids, but their links have numbers from one series."""
    found = re.search(r"#issuecomment-(\d+)$", said.html_url)
    return int(found[1]) if found else 0


def _as_comment(said: _GiteaSaid, may_write: bool) -> ForgeComment:
    on_line = said if isinstance(said, _GiteaComment) and said.path else None
    return ForgeComment(
        id=f"{'review' if isinstance(said, _GiteaReview) else 'comment'}-{said.id}",
        author=said.author,
        may_write=may_write,
        text=said.body,
        url=said.html_url,
        path=on_line.path if on_line else None,
        line=on_line.position or None if on_line else None,
        code=on_line.diff_hunk if on_line else "",
    )


def _up_to_failure(log: str) -> str:
    """Each line begins with its time, and the steps that clean up follow the runner's line about the failed step."""
    log = re.sub(r"(?m)^\d{4}-\d\d-\d\dT[\d:.]+Z ", "", log[-50 * MAX_LOG_CHARACTERS :])
    failure = re.search(r"(?m)^ *❌ +Failure - .*", log)
    return log[: failure.end() if failure else None][-MAX_LOG_CHARACTERS:]


FORGE = Gitea
