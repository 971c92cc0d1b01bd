"""The merges that are under way. The server owns them, so one goes on if its client leaves or the server is replaced.

However a merge stops, its checkouts are first made whole, and its destination is then asked whether it has the commit.
Only that decides what is reported.
"""

import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from ccmux.base.text import from_wire, one_line, to_wire, wire_environment
from ccmux.errors import CcmuxError, CheckFailed, MergeConflict
from ccmux.events import MergeChanged, Problem
from ccmux.wire.merging import Merged
from ccmux_server.checkouts import by_products
from ccmux_server.checkouts.checkout import MERGING, Lease
from ccmux_server.checkouts.landing import LandingContext, LandingOutcome, LandingRun
from ccmux_server.checkouts.local_branch import MERGED_INTO
from ccmux_server.checkouts.merge_run import MergeRun
from ccmux_server.checkouts.pull_requests import PullRequests
from ccmux_server.checkouts.pushing import PushRun, SyncRun
from ccmux_server.checkouts.records import FileMove, Landing, LandingPlan, WorktreeRecord
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import moving
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.operation import Caller
from ccmux_server.system import disks
from ccmux_server.system.health import Problems

log = logging.getLogger(__name__)

_FAILED_STATES = {MergeConflict: "conflict", CheckFailed: "check_failed"}
_CANCELLED = "the merge was cancelled, and nothing was merged"
_CUT_SHORT = {
    "merge": "the merge was cut short, and nothing was merged; merge again",
    "push": "the push was cut short, and may or may not have arrived; it is safe to try again",
    "sync": "the sync was cut short; sync again",
}
_MAX_FAILED_REPAIRS = 5
"""For another cause than a full disk, which is waited out."""
_REPAIR_PAUSE_S = 2.0
_SESSIONS_RESTORED_S = 10.0


class ActiveLanding:
    """A stored `Landing`, with what it holds in this server."""

    def __init__(self, record: WorktreeRecord, landing: Landing, lease: Lease, caller: Caller) -> None:
        self.record = record
        self.landing = landing
        self.plan = landing.plan
        self.lease = lease
        self.path = lease.checkout.path
        self.caller = caller
        self.held = contextlib.AsyncExitStack()
        """Its leases, and its turn at the target. They are given up once its files are whole."""
        self.held.enter_context(lease)
        self.run: LandingRun | None = None
        self.scope = trio.CancelScope()
        self.outcome: LandingOutcome | CcmuxError = CcmuxError(_CUT_SHORT[self.plan.kind])
        self.ended = trio.Event()

    async def result(self) -> LandingOutcome:
        await self.ended.wait()
        if isinstance(self.outcome, CcmuxError):
            raise self.outcome.copy()
        return self.outcome

    async def cancel(self) -> None:
        """Returns once it has ended, one way or the other."""
        self.scope.cancel()
        with trio.CancelScope(shield=True):
            await self.ended.wait()


class Landings:
    def __init__(
        self,
        nursery: trio.Nursery,
        checkouts: Checkouts,
        pulls: PullRequests,
        environments: KeptEnvironments,
        problems: Problems,
    ) -> None:
        self.on_landed: list[Callable[[str, Caller], Awaitable[None]]] = []
        """Each gets the worktree's path and who asked, before the merge is reported."""
        self._nursery = nursery
        self._checkouts = checkouts
        self._pulls = pulls
        self._environments = environments
        self._problems = problems
        self._active: dict[str, ActiveLanding] = {}
        self._cancelled_keys: deque[str] = deque(maxlen=100)
        """A cancellation may overtake its merge."""

    def under_way(self, path: str) -> ActiveLanding | None:
        return active if (active := self._active.get(path)) and not active.ended.is_set() else None

    def begin(self, found: FoundWorktree, plan: LandingPlan, lease: Lease, caller: Caller) -> ActiveLanding:
        """Starts a merge, which takes the lease over. The worktree must have settled on its branch."""
        record, branch = found.record, found.listed.branch
        assert record and branch
        if plan.key in self._cancelled_keys:
            raise CcmuxError(_CANCELLED)
        self._environments.keep(_environment_id(found.path), caller.env, caller.umask)
        record.landing = Landing(plan=plan, branch=to_wire(branch))
        active = ActiveLanding(record, record.landing, lease.hand_over(), caller)
        self._start(active, partial(self._carry_out, active, found))
        return active

    async def cancel(self, key: str) -> None:
        self._cancelled_keys.append(key)
        for active in [one for one in self._active.values() if one.plan.key == key]:
            await active.cancel()

    def take_over(self) -> None:
        """For a server that starts, before anyone else can use a checkout."""
        records: dict[str, WorktreeRecord] = {}
        with contextlib.suppress(CcmuxError):  # each use of the records says what is wrong with them
            records = dict(self._checkouts.records.worktrees)
        for path, record in records.items():
            if landing := record.landing:
                lease = self._checkouts.at(path).take_over(MERGING, despite=landing.plan.despite)
                caller = Caller(landing.plan.by, *self._environments.get(_environment_id(path)))
                active = ActiveLanding(record, landing, lease, caller)
                if landing.move and not (written := self._checkouts.at(landing.move.path)).lease:
                    active.held.enter_context(written.share(MERGED_INTO))
                self._start(active, partial(self._resume, active))
        self._nursery.start_soon(self._complete_records, records)

    async def wait_until_all_have_ended(self) -> None:
        for active in list(self._active.values()):
            await active.ended.wait()

    async def _complete_records(self, records: dict[str, WorktreeRecord]) -> None:
        """Ends the checks that died with the last server, and works out each origin that format 1 did not store."""
        for path in records:
            if not self._checkouts.at(path).lease:
                await by_products.end_run(from_wire(path), only=by_products.CHECK)
        for path in [path for path, record in records.items() if record.origin is None]:
            with contextlib.suppress(CcmuxError, OSError):
                await (await FoundWorktree.at(self._checkouts, path, wire_environment())).origin()

    def _start(self, active: ActiveLanding, work: Callable[[], Awaitable[None]]) -> None:
        self._active[active.path] = active
        self._nursery.start_soon(self._own, active, work, name=f"merge {active.path}")

    async def _own(self, active: ActiveLanding, work: Callable[[], Awaitable[None]]) -> None:
        """If the server closes meanwhile, the stored landing is left for the next one."""
        try:
            async with active.held:
                try:
                    await work()
                except CcmuxError as error:
                    active.outcome = error
                except OSError as error:
                    active.outcome = disks.error_for(error, from_wire(active.path), f"the merge failed: {error}")
                except Exception as error:  # no merge may end the server
                    log.exception("the merge of %s failed", active.path)
                    active.outcome = CcmuxError(f"the server failed with {error!r}; its log has more")
                await self._report(active)
                if active.run and active.landing.move:
                    active.ended.set()
                    await self._keep_repairing(active, active.run, active.landing.move)
                active.record.landing = None
                self._checkouts.records.save_soon()
                await self._checkouts.records.flush()
        finally:
            del self._active[active.path]
            active.ended.set()

    async def _carry_out(self, active: ActiveLanding, found: FoundWorktree) -> None:
        run = self._run_for(active, found)
        await self._checkouts.records.save()
        self._publish(active, "queued")
        await self._run_steps(active, run)

    async def _resume(self, active: ActiveLanding) -> None:
        """A merge goes on only with the environment of whoever asked for it, which a reboot loses."""
        await by_products.end_run(from_wire(active.path))
        run = self._run_for(active, await FoundWorktree.at(self._checkouts, active.path, active.caller.env))
        await run.repair()
        goes_on = not active.plan.for_task and _environment_id(active.path) in self._environments
        if goes_on and not await run.landed_after_all():
            with trio.move_on_after(_SESSIONS_RESTORED_S):
                await active.lease.checkout.wait_until_nobody_works(active.lease.despite)
            await self._run_steps(active, run)

    def _run_for(self, active: ActiveLanding, found: FoundWorktree) -> LandingRun:
        on_check = partial(self._publish, active, "checking")
        context = LandingContext(found, active.record, active.landing, active.lease, active.held, on_check)
        remote = PushRun if active.plan.kind == "push" else SyncRun
        active.run = MergeRun(context) if active.plan.kind == "merge" else remote(context, self._pulls)
        return active.run

    async def _run_steps(self, active: ActiveLanding, run: LandingRun) -> None:
        with active.scope:
            active.outcome = await run.run()
        if active.scope.cancelled_caught:
            active.outcome = CcmuxError(_CANCELLED)

    async def _report(self, active: ActiveLanding) -> None:
        if active.run and isinstance(active.outcome, CcmuxError):
            with contextlib.suppress(CcmuxError, OSError):
                active.outcome = await active.run.landed_after_all() or active.outcome
        self._environments.forget(_environment_id(active.path))
        if isinstance(outcome := active.outcome, CcmuxError):
            active.outcome = _reworded(outcome, active.run.VERB) if active.run else outcome
            self._publish(active, _FAILED_STATES.get(type(outcome), "failed"), error=outcome)
        if not isinstance(outcome, Merged):
            return
        self._publish(active, "merged", None if outcome.already else outcome.commit)
        for listener in () if outcome.already else self.on_landed:
            await listener(active.path, active.caller)

    async def _keep_repairing(self, active: ActiveLanding, run: LandingRun, move: FileMove) -> None:
        """The merge has been reported, and keeps its leases until its files are whole."""
        checkout, topic, failures = self._checkouts.at(move.path), f"repair {move.path}", 0
        damage = f"a merge has left files in {checkout} incomplete, so commit nothing there yet"
        active.lease.purpose = "waiting for the files of its last merge to be repaired"
        while active.landing.move:
            try:
                await run.repair()
            except (CcmuxError, OSError) as error:
                failures += not (isinstance(error, CcmuxError) and error.problem == disks.DISK_FULL)
                if failures >= _MAX_FAILED_REPAIRS:
                    self._problems.set(topic, f"{damage}; `git restore` puts them back, which ccmux could not: {error}")
                    with contextlib.suppress(CcmuxError, OSError):
                        await moving.give_up_repair(checkout.git(active.caller.env))
                    return
                self._problems.set(topic, f"{damage}; they are repaired as soon as there is room on the disk")
                await trio.sleep(_REPAIR_PAUSE_S)
        self._problems.clear(topic)

    def _publish(
        self, active: ActiveLanding, state: str, commit: str | None = None, error: CcmuxError | None = None
    ) -> None:
        plan, branch = active.plan, active.landing.branch
        if plan.kind != "merge":
            return
        self._checkouts.events.publish(
            MergeChanged(
                state=state,
                branch=branch,
                target=plan.target,
                path=active.path,
                by=plan.by,
                commit=commit,
                reason=one_line(error.cause) if error else None,
                problem=Problem.of(error) if error else None,
            )
        )


def _reworded(error: CcmuxError, verb: str) -> CcmuxError:
    """The steps that all landings share word their errors for a merge."""
    error, old, new = error.copy(), "nothing was merged", f"nothing was {verb}"
    error.args, error.cause = (str(error).replace(old, new),), error.cause.replace(old, new)
    return error


def _environment_id(path: str) -> str:
    return f"merge {path}"
