"""Does for a task what it needs of a forge: has its work pushed, and says what is known of its pull request."""

import contextlib

from ccmux.base.text import from_wire, one_line
from ccmux.errors import CcmuxError
from ccmux.events import PullRequest
from ccmux.wire.pull_requests import Pushed
from ccmux_server.checkouts.checkout import Lease
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.pull_requests import PullRequests
from ccmux_server.checkouts.records import Published, PullPlan
from ccmux_server.forges.forge import Forge, PullState
from ccmux_server.git import branches, remotes
from ccmux_server.git.remotes import RemoteBranch
from ccmux_server.git.worktrees import HEADS
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.operation import Caller
from ccmux_server.tasks.checkout_actions import TaskCheckouts
from ccmux_server.tasks.record import TaskRecord
from ccmux_server.tasks.session_actions import caller_for


class TaskPulls:
    def __init__(self, pulls: PullRequests, checkouts: TaskCheckouts, environments: KeptEnvironments) -> None:
        self._pulls = pulls
        self._checkouts = checkouts
        self._environments = environments

    async def check_has_forge(self, caller: Caller, task: TaskRecord) -> None:
        """Raises if it is known by now that no pull request could be opened."""
        git = await git_in(caller, task.plan.repository)
        base = await remotes.base_remote(git, from_wire(task.plan.target or ""))
        await self._pulls.project_of(git, base)
        pushed_to = await remotes.push_remote(git, from_wire(task.plan.branch or ""), base)
        await self._pulls.project_of(git, pushed_to, for_pushing=True)

    async def base_for(self, task: TaskRecord, built_on: list[TaskRecord]) -> str | None:
        """A new branch starts from the remote's target, which may be ahead of the local one. None if it cannot."""
        launch, target = task.plan.launch, from_wire(task.plan.target or "")
        if not (built_on[0].results.commit if built_on else launch and launch.base == HEADS + (task.plan.target or "")):
            return None
        git = self._pulls.outside(await git_in(caller_for(task, self._environments), task.plan.repository))
        git = git.without_hooks()
        with contextlib.suppress(CcmuxError):
            remote, tracked = await remotes.base_remote(git, target), await remotes.upstream_of(git, target)
            base = tracked if tracked and tracked.remote == remote else RemoteBranch(remote, target)
            if await branches.recorded_base(git, target):  # it is stacked on another worktree's branch
                return None
            try:
                tip = await remotes.fetch(git, base)
            except CcmuxError as error:
                tip = await git.commit_of(base.tracking_ref)
                where = f"{base} as that was last fetched" if tip else f"the local {target}"
                task.add_notes([one_line(f"its branch starts from {where}, since {error.cause}")])
            return base.tracking_ref if tip else None
        return None

    async def push(self, task: TaskRecord, lease: Lease, below: TaskRecord | None) -> Pushed:
        known, plan = task.pull, task.plan
        pull = PullPlan(
            number=known.shown.number if known.shown else None,
            draft=plan.draft,
            issue=plan.issue,
            below=below.plan.branch if below else None,
            takes_in_base=known.takes_in_base,
        )
        pushed = await self._checkouts.land(task, lease, pull)
        assert isinstance(pushed, Pushed)
        return pushed

    def published(self, task: TaskRecord) -> Published | None:
        return self._pulls.published(task.place.folder)

    def shown(self, task: TaskRecord) -> PullRequest | None:
        return self._pulls.shown(task.place.folder)

    def fault(self, task: TaskRecord) -> CcmuxError | None:
        return self._pulls.fault(task.place.folder)

    def forge(self, published: Published) -> Forge:
        return self._pulls.forge(published.project)

    def snapshot(self, task: TaskRecord) -> object:
        published = self.published(task)
        return published and (published.pull, published.pushed, self.shown(task))

    async def until_changed(self, task: TaskRecord, before: object) -> None:
        await self._pulls.changed.until(lambda: self.snapshot(task) != before)

    async def notes_on_unmerged_work(self, task: TaskRecord, pull: PullState) -> list[str]:
        """For a pull request that has been merged, perhaps while the agent was still at work on it."""
        with contextlib.suppress(CcmuxError, OSError):
            git, published = (
                await git_in(caller_for(task, self._environments), task.plan.repository),
                self.published(task),
            )
            pushed = published.pushed if published else pull.head
            is_behind = published is not None and pull.head == published.replaced
            if not is_behind and await self._checkouts.tree(task) == await branches.tree_of(git, pushed):
                return []
        return [f"its worktree may have later work, which pull request #{pull.number} was merged without"]
