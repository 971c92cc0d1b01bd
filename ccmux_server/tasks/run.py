"""Takes one task through the steps of its plan. `record.py` lists the steps, and `outcomes.py` what each can return."""

import contextlib
import copy
import math
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple, Protocol

import trio

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, NoServer
from ccmux.states import TaskState
from ccmux_server.checkouts.checkout import Lease
from ccmux_server.system import disks
from ccmux_server.system.timing import Signal
from ccmux_server.tasks import metering
from ccmux_server.tasks.budget import AT_LIMIT, CLOCK_CHECK_S, Budget
from ccmux_server.tasks.checkout_actions import TaskCheckouts
from ccmux_server.tasks.outcomes import BackToAgent, Fail, Next, Repeat, StepOutcome, WaitFor
from ccmux_server.tasks.pull_actions import TaskPulls
from ccmux_server.tasks.queue import TaskChange, TaskNotStored
from ccmux_server.tasks.record import MAX_ANSWER_CHARACTERS, TaskRecord, TaskStep, TaskTurn
from ccmux_server.tasks.reviewer_actions import TaskReviewers
from ccmux_server.tasks.session_actions import TaskSession, TaskSessions

_STORE_RETRY_S = 5.0
_STORE_SPENT_S = 10.0
"""How often a task that is under way stores and publishes what it has spent."""
_INTERRUPT_TIMEOUT_S = 10.0
_COME_TO_REST_S = 2.0
_MIN_PAUSE_S = 0.05
_FULL_DISK_PAUSES_S = (2.0, 10.0, 60.0, 600.0)
"""The longest waits before another try, if the disk gains no room. The last one repeats."""

StepFunction = Callable[["TaskRun"], Awaitable[StepOutcome]]


class RunStore(Protocol):
    """Where a run keeps its task: in the `TaskQueue` or, for a reviewer, inside the task that it reviews."""

    changed: Signal

    def find(self, id: str) -> TaskRecord: ...

    def built_on(self, task: TaskRecord) -> list[TaskRecord]: ...

    async def put(self, record: TaskRecord) -> None: ...

    async def update(self, id: str, change: TaskChange) -> TaskRecord: ...


class TaskTools(NamedTuple):
    """What every run works with."""

    steps: Mapping[TaskStep, StepFunction]
    sessions: TaskSessions
    checkouts: TaskCheckouts
    reviewers: TaskReviewers
    pulls: TaskPulls
    budget: Budget


class TaskRun:
    """What the steps share. They change `task`, which is this run's own copy, and it is stored with their outcome."""

    def __init__(self, id: str, store: RunStore, tools: TaskTools) -> None:
        self.task = copy.deepcopy(store.find(id))
        self.store = store
        self.sessions = tools.sessions
        self.checkouts = tools.checkouts
        self.reviewers = tools.reviewers
        self.pulls = tools.pulls
        self.budget = tools.budget
        self.lease: Lease | None = None
        """Held from one step to the next, and given up at any other outcome."""
        self.refusals = 0
        """How often in a row a step has been repeated with nothing to wait for."""
        self.faults = 0
        """How often in a row its forge has failed."""
        self.scope = trio.CancelScope()
        self.waiting = trio.CancelScope()
        """Cancel it to have a waiting step look again."""
        self._tools = tools
        self._full_disks = 0
        self._measured_at: float | None = None

    def nested(self, store: RunStore) -> "TaskRun":
        return TaskRun(self.task.id, store, self._tools)

    async def run(self) -> None:
        self.task.begun = True
        await self.save()
        try:
            while not self.task.state.ended:
                await self.sessions.wait_until_known(self.task)
                self.measure()
                if error := self._must_stop():
                    await self._apply(await self._stop_agent(error))
                    continue
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._keep_measuring, nursery.cancel_scope)
                    await self._apply(await self._outcome_of(self._tools.steps[self.task.step]))
                    nursery.cancel_scope.cancel()
        finally:
            self._release()

    async def save(self) -> None:
        """No step is begun that the disk does not know of."""
        while True:
            with contextlib.suppress(TaskNotStored):
                await self.store.put(self.task)
                break
            await trio.sleep(_STORE_RETRY_S)
        await trio.lowlevel.checkpoint_if_cancelled()

    async def enter(self, state: TaskState) -> None:
        self.task.enter(state)
        await self.save()

    def session(self) -> TaskSession:
        """Raises if the task's session is gone."""
        if (session := self.sessions.view(self.task)) is None or session.killed:
            raise CcmuxError(f"session {self.task.place.session} was killed or removed")
        return session

    def until(self, holds: Callable[[TaskSession], object]) -> Callable[[], Awaitable[None]]:
        """For a `WaitFor`. The wait also ends if the session is removed."""
        return partial(self.sessions.until, self.task, holds)

    def built_on(self) -> list[TaskRecord]:
        return self.store.built_on(self.task)

    def until_tasks_change(self, holds: Callable[[], object]) -> Callable[[], Awaitable[None]]:
        """For a `WaitFor`. It also ends now and then, since no event tells of a new day or of a plain `git merge`."""

        async def wait() -> None:
            with trio.move_on_after(CLOCK_CHECK_S):
                await self.store.changed.until(holds)

        return wait

    def measure(self) -> None:
        if session := self.sessions.view(self.task):
            now, before = trio.current_time(), self._measured_at
            metering.measure(self.task, session, None if before is None else now - before)
            self._measured_at = now

    async def note_work(self) -> None:
        """For a task that ends. It ends all the same if its worktree cannot be read."""
        with contextlib.suppress(CcmuxError, OSError):
            self.task.results.work = await self.checkouts.work_of(self.task) or self.task.results.work
        self.measure()

    async def store_findings(self) -> None:
        """Stores what was spent and made, and nothing of a step that is half done."""

        def take(stored: TaskRecord) -> None:
            found, results = self.task.results, stored.results
            stored.spent, stored.review.reviewer = self.task.spent, self.task.review.reviewer
            results.agent, results.conversation, results.work = found.agent, found.conversation, found.work

        await self.store.update(self.task.id, take)

    def _must_stop(self) -> CcmuxError | None:
        """A prompt that is being typed is first submitted, since half of it would stay in the input box."""
        return self.budget.stop(self.task) if self.task.is_in_turn and self.task.step is not TaskStep.TYPE else None

    async def _stop_agent(self, error: CcmuxError) -> Fail:
        """Nothing is stored first. A server that dies meanwhile finds the same totals, and comes here again."""
        task, first = self.task, self.sessions.view(self.task)
        if first is None or first.ended:
            return Fail(error)

        def rests(session: TaskSession) -> bool:
            return not metering.is_at_work(task.spent.reading, session)

        if not first.waits_for_background:
            task.turn.goes_on |= task.turn.awaits_reply
            with contextlib.suppress(CcmuxError), trio.move_on_after(_INTERRUPT_TIMEOUT_S):
                await self.sessions.interrupt(task)
            with trio.move_on_after(_COME_TO_REST_S):
                await self.until(rests)()
        session = self.sessions.view(task)
        if session is None or session.prompted_at > first.prompted_at:
            return Fail(error)  # the next turn is somebody else's
        if rests(session):
            with contextlib.suppress(CcmuxError), trio.move_on_after(_COME_TO_REST_S):
                if (turn := await self.sessions.result(task)).finished:  # by itself, so a retry need not prompt again
                    task.results.answer, task.step = turn.answer[:MAX_ANSWER_CHARACTERS], TaskStep.SETTLE
                    task.turn.goes_on = task.turn.awaits_reply = False
        else:
            try:  # no key stops every agent's subagents and background commands
                await self.sessions.stop(task)
                task.add_notes([f"session {session.info.name} was stopped, to end its subagents and background work"])
            except CcmuxError as refusal:
                task.add_notes([str(refusal)])
        self.measure()
        return Fail(self.budget.stop(task) or error)

    async def _keep_measuring(self, step: trio.CancelScope) -> None:
        """Runs beside each step, and cancels it at a limit. It wakes by itself only while the task spends."""
        task, store_at = self.task, math.inf
        while session := self.sessions.view(task):
            self.measure()
            if self._must_stop():
                step.cancel()
                return
            if trio.current_time() >= store_at:
                store_at = math.inf
                with contextlib.suppress(TaskNotStored):
                    await self.store_findings()
                continue
            if task.spent.reading.at or task.spent != self.store.find(task.id).spent:
                store_at = min(store_at, trio.current_time() + _STORE_SPENT_S)
            time_left = (
                (task.plan.limits.seconds or math.inf) - task.spent.seconds if task.spent.reading.at else math.inf
            )
            if task.is_in_turn and self.budget.stop(task):  # it is stopped once its prompt has been typed
                time_left = 0.0
            with trio.move_on_at(min(store_at, trio.current_time() + max(time_left, _MIN_PAUSE_S))):
                await self.sessions.until(task, partial(_differs, session))

    async def _outcome_of(self, step: StepFunction) -> StepOutcome:
        task = self.task
        try:
            if not task.plan.is_frozen:
                await self.checkouts.freeze(task)
            landed = None if task.step is TaskStep.REMOVE else self.checkouts.landing_of(task)
            if landed and landed.by == f"task:{task.id}":
                task.note_landing(landed)
                task.step = TaskStep.MERGE
                return Next()
            return await step(self)
        except NoServer:  # it is closing, and the next one goes on
            await trio.sleep(_STORE_RETRY_S)
            return Repeat(task.step)
        except CcmuxError as error:
            if error.problem != disks.DISK_FULL:
                return Fail(error)
            pause = _FULL_DISK_PAUSES_S[min(self._full_disks, len(_FULL_DISK_PAUSES_S) - 1)]
            self._full_disks += 1
            room = partial(disks.wait_for_room, from_wire(error.facts["folder"]), pause)
            return WaitFor(room, TaskState.NEEDS_INPUT, f"{error}, and the task goes on")
        except OSError as error:
            return Fail(f"the server cannot do that: {error}")

    async def _apply(self, outcome: StepOutcome) -> None:
        task, steps = self.task, self.task.plan.steps
        if not isinstance(outcome, Next):
            self._release()
        if isinstance(outcome, Fail) or (isinstance(outcome, Next) and task.step is steps[-1]):
            await self.note_work()
        self.measure()
        match outcome:
            case Next() if task.step is steps[-1]:
                self._release()
                task.enter(TaskState.DONE)
            case Next():
                task.step = steps[steps.index(task.step) + 1]
            case Repeat(step):
                task.step = step
            case BackToAgent(prompt, is_attempt):
                task.enter(TaskState.RUNNING)
                task.step, earlier = TaskStep.READY, task.turn
                task.turn = TaskTurn(
                    prompt=prompt, is_attempt=is_attempt, not_before=earlier.not_before, limits_met=earlier.limits_met
                )
            case Fail(reason):
                if isinstance(reason, CcmuxError) and reason.problem == AT_LIMIT:
                    task.end_attempt("limit", reason.cause)
                task.enter(TaskState.FAILED, reason)
            case WaitFor(until, state, reason, resets_at, can_accept):
                task.enter(state, reason, resets_at=resets_at, can_accept=can_accept)
                self.waiting = trio.CancelScope()
                await self.save()
                with self.waiting:
                    await until()
                return
        await self.save()

    def _release(self) -> None:
        if self.lease:
            self.lease.release()
            self.lease = None


def _differs(before: TaskSession, now: TaskSession) -> bool:
    return now != before
