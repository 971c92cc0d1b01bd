"""Knows the forge of each repository, and follows every open pull request until it is merged or closed.

All pull requests of a project are looked at together. What the forge has said is stored in the worktree's record, from
which sessions and tasks take it.
"""

import contextlib
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Mapping

import trio
from msgspec.structs import replace

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.events import Event, PullRequest, PullRequestChanged, SessionStarted
from ccmux.wire.pull_requests import GetIssue, Issue
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.records import Published, WorktreeRecord
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.forges import addresses
from ccmux_server.forges.forge import Forge, ForgeProject, PullState
from ccmux_server.git import branches, remotes
from ccmux_server.git.command import Git
from ccmux_server.git.remotes import RemoteBranch
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.operation import Caller, operation
from ccmux_server.sessions.settings import Settings
from ccmux_server.system.timing import Signal

_PROJECTS_AT_FULL_RATE = 5
"""With more on one host, each is looked at less often, so that together they use no more of its rate limit."""
_FETCH_TIMEOUT_S = 60.0
_MAX_ISSUE = 2**31


class PullRequests:
    def __init__(self, checkouts: Checkouts, settings: Settings, environments: KeptEnvironments) -> None:
        self.changed = Signal()
        self.on_change: list[Callable[[str], Awaitable[None]]] = []
        """Each gets the worktree's path."""
        self._checkouts = checkouts
        self._settings = settings
        self._environments = environments
        self._forges: dict[ForgeProject, Forge] = {}
        self._faults: dict[ForgeProject, CcmuxError] = {}
        """Why the latest look has failed."""
        self._followed: set[ForgeProject] = set()

    # Reaching a forge

    def outside(self, git: Git) -> Git:
        """A git with the user's credentials, which starts no program that a sandbox could have written."""
        for sandbox in self._checkouts.sandboxes:
            git = git.with_variables(PATH=sandbox.outside_path(git.user_env))
        return git

    async def project_of(self, git: Git, remote: str, *, for_pushing: bool = False) -> ForgeProject:
        urls, hosts = await remotes.urls_of(git, remote, for_pushing=for_pushing), self._settings.config.forges.hosts
        refusal = CcmuxError(f"the remote {one_line(remote)} is at {one_line(' '.join(urls[:1]))}, which is no forge")
        for address in filter(None, map(addresses.address_in, urls)):
            try:
                return await addresses.project_at(address, hosts, self.outside(git).user_env)
            except CcmuxError as error:
                refusal = error
        raise refusal

    def forge(self, project: ForgeProject, env: Mapping[str, str] | None = None) -> Forge:
        """With the environment of whoever has last pushed to the project, unless `env` gives one in wire form."""
        env = self._environments.get(_environment_id(project))[0] if env is None else env
        own = self.outside(Git.from_wire("/", env)).user_env
        if (known := self._forges.get(project)) is None or known.env != own:
            known = self._forges[project] = addresses.forge_class(project.kind)(project, own)
        return known

    @operation(stored=True, waits=True, runs_git=True)
    async def get_issue(self, caller: Caller, request: GetIssue) -> Issue:
        if not 0 < request.number < _MAX_ISSUE:
            raise CcmuxError(f"no issue can have the number {request.number}")
        self._settings.refresh()
        git = await git_in(caller, request.cwd)
        project = await self.project_of(git, await remotes.base_remote(git, await branches.current_branch(git)))
        return await self.forge(project, caller.env).issue(request.number)

    # What is known

    def published(self, path: str | None) -> Published | None:
        record = self._records().get(path or "")
        return record.published if record else None

    def fault(self, path: str) -> CcmuxError | None:
        published = self.published(path)
        return self._faults.get(published.project) if published and published.is_open else None

    def shown(self, path: str | None) -> PullRequest | None:
        published = self.published(path)
        if published is None or (pull := published.pull) is None:
            return None
        fault = self.fault(path or "")
        is_behind = published.is_open and pull.head == published.replaced  # the forge has yet to notice the push
        return PullRequest(
            number=pull.number,
            url=one_line(pull.url, 1000),
            state=pull.state,
            checks="pending" if is_behind and pull.checks != "none" else pull.checks,
            review=pull.review,
            draft=pull.draft,
            conflicts=pull.conflicts and published.is_open and not is_behind,
            stale=one_line(fault.cause) if fault else None,
        )

    async def note(self, path: str, pull: PullState, env: Mapping[str, str] | None = None) -> None:
        """Stores what the forge has just said. It is followed from now on with `env`, if that is given."""
        if (published := self.published(path)) is None:
            return
        if env is not None:
            self._environments.keep(_environment_id(published.project), env, 0o022)
            self._faults.pop(published.project, None)
        if pull.state == "merged" and (published.is_open or published.is_opening):
            await self._fetch_base(path, published, pull)
            published.merged = pull.head if pull.head == published.replaced else published.pushed
        if published.pull != pull or published.is_opening:
            published.pull, published.is_opening = pull, False
            self._checkouts.records.save_soon()
            await self._checkouts.records.flush()
        await self._tell(path)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, SessionStarted):
            self._tell_sessions(event.info.worktree)

    async def _tell(self, path: str) -> None:
        self._tell_sessions(path)
        for listener in self.on_change:
            await listener(path)
        self.changed.notify()

    def _tell_sessions(self, path: str | None) -> None:
        shown = self.shown(path)
        for session in self._checkouts.sessions:
            if session.info.worktree == path and session.info.pull_request != shown:
                session.publish(PullRequestChanged(pull_request=shown))

    # Following

    async def run(self) -> None:
        for path in [path for path, record in self._records().items() if record.published]:
            await self._tell(path)
        async with trio.open_nursery() as nursery:
            while True:
                for project in self._open().keys() - self._followed:
                    self._followed.add(project)
                    nursery.start_soon(self._follow, project)
                await self.changed.wait()

    async def _follow(self, project: ForgeProject) -> None:
        try:
            while paths := self._open().get(project):
                await self._look(project, paths)
                on_host = Counter(one.host for one in self._followed)[project.host]
                pause = self._settings.config.forges.poll_seconds * max(1, on_host / _PROJECTS_AT_FULL_RATE)
                await trio.sleep(max(pause, seconds_until_reset(self._faults.get(project))))
            self._environments.forget(_environment_id(project))
        finally:
            self._followed.discard(project)

    async def _look(self, project: ForgeProject, paths: list[str]) -> None:
        asked = {path: one.pull for path in paths if (one := self.published(path)) and one.pull}
        was_failing, found = project in self._faults, None
        try:
            found = await self.forge(project).look({pull.number for pull in asked.values()})
            self._faults.pop(project, None)
        except CcmuxError as error:
            self._faults[project] = error.copy()
        for path, before in asked.items():
            now = before if found is None else found.get(before.number) or replace(before, state="closed")
            if (published := self.published(path)) and published.pull is before and now != before:
                await self.note(path, now)
            elif found is None or was_failing:
                await self._tell(path)

    async def _fetch_base(self, path: str, published: Published, pull: PullState) -> None:
        """So that a removal, and the next task, find the merged work in the repository."""
        env, repository = (
            self._environments.get(_environment_id(published.project))[0],
            self._records()[path].repository,
        )
        git = self.outside(Git.from_wire(repository, env)).without_hooks()
        with contextlib.suppress(CcmuxError), trio.move_on_after(_FETCH_TIMEOUT_S):
            await remotes.fetch(git, RemoteBranch(from_wire(published.base_remote), pull.base))

    def _open(self) -> dict[ForgeProject, list[str]]:
        paths = defaultdict(list)
        for path, record in self._records().items():
            if record.published and record.published.is_open:
                paths[record.published.project].append(path)
        return dict(paths)

    def _records(self) -> Mapping[str, WorktreeRecord]:
        with contextlib.suppress(CcmuxError):  # each command that needs the records says what is wrong with them
            return self._checkouts.records.worktrees
        return {}


def seconds_until_reset(error: CcmuxError | None) -> float:
    """Zero unless the error is a rate limit with a known end. None lasts more than an hour."""
    return min(3600.0, max(0.0, float(error.facts.get("until") or 0) - time.time())) if error else 0.0


def _environment_id(project: ForgeProject) -> str:
    return to_wire(f"forge {project.host}/{project.path}")
