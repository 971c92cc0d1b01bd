"""The landing whose destination is a local branch. `landing.py` lists its steps."""

import contextlib
import time

import trio

from ccmux.base.text import from_wire, named, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.merging import Merged
from ccmux_server.checkouts.landing import MAX_ROUNDS, LandingContext, LandingRun
from ccmux_server.checkouts.local_branch import LocalBranch
from ccmux_server.checkouts.records import Landed, LandingStep, some_paths
from ccmux_server.git import branches, rebasing
from ccmux_server.git.worktrees import HEADS


class MergeRun(LandingRun):
    def __init__(self, context: LandingContext) -> None:
        super().__init__(context)
        self._destination = LocalBranch(context.found, self._plan.target)

    async def run(self) -> Merged:
        landing = self._landing
        await self._refresh_sandbox()
        if landing.step is LandingStep.COMMIT:
            await self._destination.tip()
            await self._commit()
        await self._held.enter_async_context(self._destination.turn())
        for _ in range(MAX_ROUNDS):
            if not await self._rebase():
                self._note(*(await self._found.uncommitted()).by_products.notes)
                return self._outcome(await self._destination.tip(), already=True)
            await self._check()
            if await self._deliver():
                with trio.CancelScope(shield=True):
                    merged = await self._record_as_landed()
                with contextlib.suppress(CcmuxError):
                    await self._destination.announce(landing.old)
                return merged
        raise CcmuxError(f"{self._destination} moved during each of {MAX_ROUNDS} checks; merge again when it is quiet")

    async def landed_after_all(self) -> Merged | None:
        if self._landing.step is LandingStep.DELIVER and await self._destination.has(self._landing.new):
            return await self._record_as_landed()
        return None

    async def _rebase(self) -> bool:
        """Returns False if there is nothing to land."""
        landing, git, destination = self._landing, self._git, self._destination
        await self._enter(LandingStep.REBASE)
        head = await self._check_unchanged("the merge")
        old = await destination.tip()
        _, start, _ = await (await self._found.afresh()).own_commits(self._plan.target)
        if start is None or await git.ask("merge-base", old, head) is None:
            raise CcmuxError(f"{one_line(self._branch)} and {destination} have no history in common")
        if start == head or await branches.is_merged(git, head, old, start):
            return False
        foundation = await destination.foundation_for(old, start)
        onto, work = foundation.onto, rebasing.BranchWork(self._branch, start, head)
        rebased = await rebasing.rebase(git, work, destination.name, onto)
        if rebased.tip == onto:
            return False
        message = self._plan.message and from_wire(self._plan.message)
        new = await rebasing.squash(git, onto, rebased.tip, message) if self._plan.squash else rebased.tip
        await destination.check_can_take(old, new)
        landing.old, landing.onto, landing.new = old, onto, new
        self._note(*foundation.notes, *rebased.notes)
        if rebased.tip != head:
            await self._move_worktree(head, rebased, self._rebase_reason(onto))
        (await self._found.origin()).start = onto
        return True

    async def _deliver(self) -> bool:
        landing = self._landing
        await self._enter(LandingStep.DELIVER)
        return await self._destination.take(landing.old, landing.new, self._lease, self._held, self._move)

    async def _record_as_landed(self) -> Merged:
        """Nothing here may fail, since the work has landed whatever happens now."""
        landing, commits = self._landing, 0
        paths: list[str] = []
        if self._record.landed and self._record.landed.key == self._plan.key:
            return self._record.landed.merged
        with contextlib.suppress(CcmuxError, OSError):
            commits = await branches.count_commits(self._git, f"{landing.old}..{landing.new}")
            paths = await branches.changed_files(self._git, landing.onto, landing.new)
            # After a squash, later work starts from the one commit, which has the same tree.
            await self._git.attempt(
                "update-ref", "-m", "ccmux merge", HEADS + self._branch, landing.new, landing.tips[-1]
            )
            work, written = await self._found.uncommitted()
            self._note(*written.notes, f"not merged, as changed since: {named(work.all)}" if work.all else None)
            for follow_up in self._found.checkouts.after_merge:
                self._note(*await follow_up(self._found.path))
        merged = self._outcome(landing.new, commits=commits)
        self._record.landed = Landed(
            key=self._plan.key,
            by=self._plan.by,
            at=time.time(),
            onto=landing.onto,
            merged=merged,
            paths=some_paths(paths),
        )
        with contextlib.suppress(CcmuxError):
            await self._found.checkouts.records.save()
        return merged

    def _outcome(self, commit: str, *, commits: int = 0, already: bool = False) -> Merged:
        return Merged(
            branch=self._landing.branch,
            target=self._plan.target,
            commit=commit,
            commits=commits,
            already=already,
            check=None if already else self._plan.commands.check,
            notes=tuple(map(to_wire, (*self._plan.notes, *self._landing.notes))),
        )
