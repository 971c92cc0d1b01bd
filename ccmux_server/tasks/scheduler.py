"""Decides which tasks run: the oldest first, one to a session or a worktree, and only so many in new worktrees."""

import contextlib
import copy
import logging
import math
from collections.abc import Iterator
from functools import partial

import trio

from ccmux.errors import AgentBusy, CcmuxError
from ccmux.events import Event, PullRequest, SessionRenamed
from ccmux.states import TaskState
from ccmux_server.checkouts.records import Landed
from ccmux_server.checkouts.registry import CheckoutClaim
from ccmux_server.forges.forge import PullState
from ccmux_server.operation import Caller
from ccmux_server.tasks import accepting, fallback, pull_steps, review_steps, turn_steps, work_steps
from ccmux_server.tasks.budget import CLOCK_CHECK_S, Budget
from ccmux_server.tasks.checkout_actions import TaskCheckouts
from ccmux_server.tasks.pull_actions import TaskPulls
from ccmux_server.tasks.queue import TaskChange, TaskNotStored, TaskQueue
from ccmux_server.tasks.record import TaskRecord, TaskStep
from ccmux_server.tasks.reviewer_actions import TaskReviewers
from ccmux_server.tasks.run import StepFunction, TaskRun, TaskTools
from ccmux_server.tasks.session_actions import TaskSessions, caller_for

log = logging.getLogger(__name__)

STEPS: dict[TaskStep, StepFunction] = {
    TaskStep.START: turn_steps.start,
    TaskStep.READY: turn_steps.wait_until_ready,
    TaskStep.SWITCH: fallback.hand_over,
    TaskStep.TYPE: turn_steps.type_prompt,
    TaskStep.FOLLOW: turn_steps.follow,
    TaskStep.SETTLE: work_steps.settle,
    TaskStep.CHECK: work_steps.check,
    TaskStep.REVIEW: review_steps.review,
    TaskStep.ACCEPT: review_steps.await_acceptance,
    TaskStep.MERGE: work_steps.merge,
    TaskStep.PUSH: pull_steps.push,
    TaskStep.FORGE: pull_steps.follow_pull_request,
    TaskStep.REMOVE: work_steps.remove,
}

_REMOVE_OLD_INTERVAL_S = 3600.0
_STORE_RETRY_S = 5.0


class TaskScheduler:
    def __init__(
        self,
        nursery: trio.Nursery,
        queue: TaskQueue,
        sessions: TaskSessions,
        checkouts: TaskCheckouts,
        reviewers: TaskReviewers,
        pulls: TaskPulls,
        budget: Budget,
    ) -> None:
        self._nursery = nursery
        self._queue = queue
        self._sessions = sessions
        self._checkouts = checkouts
        self._budget = budget
        self._tools = TaskTools(STEPS, sessions, checkouts, reviewers, pulls, budget)
        self._active: dict[str, TaskRun] = {}
        self._accepting = trio.Lock()
        self._losing: set[str] = set()
        """The tasks that are being cancelled because another was chosen."""

    async def run(self) -> None:
        await self._catch_up()
        while True:
            with contextlib.suppress(OSError):
                await self._queue.remove_old()
            with trio.move_on_after(_REMOVE_OLD_INTERVAL_S):
                while True:
                    await self._fail_what_cannot_begin()
                    hold = await self._tell_of_hold()
                    self._cancel_unchosen()
                    self._begin_what_can(is_held=hold is not None)
                    with trio.move_on_after(CLOCK_CHECK_S if hold else math.inf):
                        await self._queue.changed.wait()

    def claims(self) -> Iterator[CheckoutClaim]:
        for task in (task for task in self._queue if not task.state.ended and task.step is not TaskStep.REMOVE):
            target = task.plan.target if task.plan.merges or task.step is TaskStep.START else None
            yield CheckoutClaim(f"task {task.id}", task.place.folder, task.plan.repository, target)
            if reviewer := task.review.reviewer:
                yield CheckoutClaim(f"task {task.id}", reviewer.place.folder, task.plan.repository, None)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, SessionRenamed):
            self._nursery.start_soon(self._rename, event.uid)

    # What users ask for

    async def cancel(self, id: str) -> TaskRecord:
        """Returns once the task's turn, check or merge has stopped."""
        if not self._queue.find(id).state.ended:
            run = self._active.get(id) or self._begin(id)
            run.scope.cancel()
            await self._queue.changed.until(lambda: self._active.get(id) is not run)
        task = self._queue.find(id)
        if not task.state.ended:
            raise CcmuxError(f"task {id} goes on, since its file cannot be written; `ccmux doctor` says why")
        if task.state is not TaskState.CANCELLED:
            raise CcmuxError(f"task {id} has ended already: it is {task.state}")
        return task

    async def accept(self, id: str, shown: str | None = None) -> TaskRecord:
        """`shown` is the tree that the user has seen. By default it is the one that they were asked to review."""
        async with self._accepting:
            accepting.check_can_accept(task := self._queue.find(id))
            accepting.check_none_was_chosen_instead(task, self._queue)
            change: TaskChange = accepting.go_on
            if shown is not None and await self._checkouts.tree(task) != shown:
                raise accepting.work_has_changed(task, "it was shown")
            if task.state is TaskState.IN_REVIEW:
                change = partial(accepting.accept_tree, shown or await self._offered_tree(task))
                if (session := self._sessions.view(task)) and (session.working or session.info.queued):
                    raise AgentBusy(f"session {session.info.name} has yet to finish with a prompt; accept after that")

            def check_and_accept(now: TaskRecord) -> None:
                if now.status != task.status:
                    raise accepting.work_has_changed(task, "you asked")
                change(now)

            accepted = await self._queue.update(id, check_and_accept)
            self._tell_run(id, change)
            return accepted

    async def _offered_tree(self, task: TaskRecord) -> str:
        """If the files have changed since, it raises, and the task checks them and asks for a review again."""
        if (tree := await self._checkouts.tree(task)) == task.review.offered_tree:
            return tree
        await self._queue.update(task.id, accepting.check_again)
        self._tell_run(task.id, accepting.check_again)
        raise accepting.work_has_changed(task, "it came up for review")

    async def wait_until_stopped(self, id: str) -> None:
        """A task that has just been cancelled may still be stopping its turn."""
        await self._queue.changed.until(lambda: id not in self._active or not self._queue.find(id).state.ended)

    async def note_landing(self, folder: str, caller: Caller) -> None:
        """Brings the tasks of a worktree up to date with a merge that has just landed, whoever asked for it."""
        for task in (task for task in self._queue if task.place.folder == folder):
            if not await self._try_to_note_landing(task.id, caller):
                self._nursery.start_soon(self._keep_trying_to_note_landing, task.id, caller)

    async def note_pull_request(self, folder: str) -> None:
        """Shows its state in the worktree's tasks. One that has failed is done all the same once that is merged."""
        for task in (task for task in self._queue if task.place.folder == folder and task.pull.shown):
            shown, published = self._tools.pulls.shown(task), self._tools.pulls.published(task)
            if not (shown and published and published.pull and task.pull.shown and shown.url == task.pull.shown.url):
                continue
            if run := self._active.get(task.id):
                run.task.pull.shown = shown
            notes = []
            if is_late := task.state is TaskState.FAILED and shown.state == "merged":
                notes = await self._tools.pulls.notes_on_unmerged_work(task, published.pull)
            with contextlib.suppress(CcmuxError):
                await self._queue.update(task.id, partial(_take_pull_request, shown, published.pull, notes))
                if is_late:
                    caller = caller_for(task, self._queue.environments)
                    await self._queue.retry_followers(task.id, caller.env, caller.umask, lambda _: None)

    # Changes from outside a run

    def _tell_run(self, id: str, change: TaskChange) -> None:
        """A run has its own copy of its task, which needs the change that was just stored."""
        if (run := self._active.get(id)) and not run.task.state.ended:
            change(run.task)
            (run.scope if run.task.state.ended else run.waiting).cancel()

    async def _rename(self, uid: str) -> None:
        def rename(task: TaskRecord) -> None:
            task.place.session = session.info.name if (session := self._sessions.view(task)) else task.place.session

        for task in (task for task in self._queue if task.place.uid == uid):
            with contextlib.suppress(CcmuxError):
                await self._queue.update(task.id, rename)
                self._tell_run(task.id, rename)

    async def _catch_up(self) -> None:
        """With what the last server has left: plans from format 1, and merges that it died before telling of."""
        for task in self._queue:
            may_yet_land = task.state is TaskState.FAILED and task.plan.merges and task.step.is_after_the_turn
            if not task.plan.is_frozen and (may_yet_land or not task.state.ended):
                with contextlib.suppress(CcmuxError, OSError):  # its run tries again, and fails with the reason
                    await self._checkouts.freeze(frozen := copy.deepcopy(task))
                    await self._queue.update(task.id, partial(_take_plan, frozen))
            await self._try_to_note_landing(task.id, caller_for(task, self._queue.environments))
            await self._dismiss_reviewer(task.id)

    async def _dismiss_reviewer(self, id: str) -> None:
        """Of a task that has ended in the middle of its review. If the disk refuses, the next server does it."""
        if (task := copy.deepcopy(self._queue.find(id))).state.ended and task.review.reviewer:
            await self._tools.reviewers.dismiss(task)

            def take(stored: TaskRecord) -> None:
                stored.review.reviewer, stored.spent = None, task.spent
                stored.add_notes(task.results.notes)

            with contextlib.suppress(TaskNotStored):
                await self._queue.update(id, take)

    async def _keep_trying_to_note_landing(self, id: str, caller: Caller) -> None:
        while not await self._try_to_note_landing(id, caller):
            await trio.sleep(_STORE_RETRY_S)

    async def _try_to_note_landing(self, id: str, caller: Caller) -> bool:
        """Returns False if the disk has refused."""
        try:
            await self._note_landing(self._queue.find(id), caller)
        except CcmuxError as error:
            return not isinstance(error, TaskNotStored)
        return True

    async def _note_landing(self, task: TaskRecord, caller: Caller) -> None:
        results = task.results
        if task.state is TaskState.DONE and not (results.commit or results.landed_later):
            if commit := await self._checkouts.later_landing(task):
                await self._queue.update(task.id, lambda task: setattr(task.results, "landed_later", commit))
                self._queue.changed.notify()  # a task that is built on it may land now
            return
        if results.commit or task.state in (TaskState.DONE, TaskState.CANCELLED):
            return
        landed = self._checkouts.landing_of(task) or await self._checkouts.landing_after_lost_target(task)
        landed = landed or await self._checkouts.landing_after_limit(task)
        if landed is None or (task.plan.removes and landed.by == f"task:{task.id}" and not task.state.ended):
            return  # after its own merge, its run goes on to the removal
        passed = task.plan.commands.check in (None, landed.merged.check)
        change = partial(_finish if passed else _check_once_more, landed)
        if task.state is TaskState.FAILED and (task.plan.removes or not passed):
            await self.wait_until_stopped(task.id)
            await self._queue.retry(task.id, caller.env, caller.umask, change)
        else:
            await self._queue.update(task.id, change)
            self._tell_run(task.id, change)
        if task.state is TaskState.FAILED:
            await self._queue.retry_followers(task.id, caller.env, caller.umask, lambda _: None)

    # Beginning

    async def _fail_what_cannot_begin(self) -> None:
        """A task comes only after older ones, so one pass in order fails a whole chain."""
        while hopeless := [task for task in self._queue if self._waits_in_vain(task)]:
            for task in (task for task in self._queue if int(task.id) >= int(hopeless[0].id)):
                try:
                    if self._waits_in_vain(task):
                        await self._queue.update(task.id, self._fail_for_earlier)
                except TaskNotStored:
                    await trio.sleep(_STORE_RETRY_S)
                    break

    def _waits_in_vain(self, task: TaskRecord) -> str | None:
        """The id of a task that this one comes after, and that will never be done."""
        for id in () if task.state.ended or task.begun or task.id in self._active else task.plan.earlier:
            earlier = self._queue.get(id)
            if earlier is None or earlier.state in (TaskState.FAILED, TaskState.CANCELLED):
                return id
        return None

    def _fail_for_earlier(self, task: TaskRecord) -> None:
        if id := self._waits_in_vain(task):
            state = earlier.state if (earlier := self._queue.get(id)) else "no longer listed"
            task.enter(TaskState.FAILED, f"it comes after task {id}, which is {state}")
            task.failed_after = id

    def _cancel_unchosen(self) -> None:
        async def cancel(id: str) -> None:
            try:
                await self.cancel(id)
            except CcmuxError:
                await trio.sleep(_STORE_RETRY_S)
            self._losing.discard(id)
            self._queue.changed.notify()

        for task in (task for task in self._queue if not task.state.ended and task.id not in self._losing):
            if accepting.chosen_instead(task, self._queue) and not task.results.commit:
                self._losing.add(task.id)
                self._nursery.start_soon(cancel, task.id)

    async def _tell_of_hold(self) -> str | None:
        """Has each task that the budget holds say so. Returns the hold, as it is once all have been told."""

        def tell(task: TaskRecord) -> None:
            if is_untold(task):
                task.enter(TaskState.QUEUED, hold)

        def is_untold(task: TaskRecord) -> bool:
            waits = task.state is TaskState.QUEUED and not task.begun and task.id not in self._active
            return waits and task.needs_a_prompt and task.status.reason != hold

        while True:
            hold = self._budget.hold()
            if not (untold := [task for task in self._queue if is_untold(task)]):
                return hold
            try:
                for task in untold:
                    await self._queue.update(task.id, tell)
            except CcmuxError:
                await trio.sleep(_STORE_RETRY_S)
            await self._fail_what_cannot_begin()

    def _begin_what_can(self, *, is_held: bool) -> None:
        """A task that is in review takes no other task's place. Nor do as many in `needs_input` as may run at once."""
        active = [run.task for run in self._active.values()]
        held = {place for task in active for place in _places(task)}
        parallel, launched = self._budget.settings().parallel, [task for task in active if _takes_a_place(task)]
        waiting = [task for task in self._queue if not task.state.ended and task.id not in self._active]
        waiting = [task for task in waiting if task.id not in self._losing]
        for task in sorted(waiting, key=lambda task: not task.begun):
            set_aside = min(parallel, sum(one.state is TaskState.NEEDS_INPUT for one in launched))
            full = task.plan.launch and len(launched) - set_aside >= parallel
            waits = not task.begun and (full or (is_held and task.needs_a_prompt))
            is_due = task.begun or all(_has_enough_of(self._queue.find(id), task) for id in task.plan.earlier)
            if not waits and held.isdisjoint(_places(task)) and is_due:
                self._begin(task.id)
                held |= _places(task)
                launched += [task] * _takes_a_place(task)

    def _begin(self, id: str) -> TaskRun:
        run = self._active[id] = TaskRun(id, self._queue, self._tools)
        self._nursery.start_soon(self._run_task, run, name=f"task {id}")
        return run

    async def _run_task(self, run: TaskRun) -> None:
        id = run.task.id
        try:
            with run.scope:
                await run.run()
            if run.scope.cancel_called and not self._queue.find(id).state.ended:
                await self._record_cancellation(run)
            await self._dismiss_reviewer(id)
        except Exception as error:  # no task may end the server
            log.exception("task %s failed", id)
            if not (task := self._queue.find(id)).state.ended:
                run.task = copy.deepcopy(task)
                fault = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                run.task.enter(TaskState.FAILED, f"the server failed with {fault!r}; its log has more")
                await run.save()
                await self._dismiss_reviewer(id)
        finally:
            del self._active[id]
            self._queue.changed.notify()

    async def _record_cancellation(self, run: TaskRun) -> None:
        """The session is held meanwhile, so that the interrupt cannot reach the next task's turn."""
        task = self._queue.find(run.task.id)
        with contextlib.suppress(CcmuxError):
            landed = self._checkouts.landing_of(task)
            if task.step is TaskStep.REMOVE or (landed and landed.by == f"task:{task.id}"):
                await self._queue.update(task.id, partial(_finish_despite_cancellation, landed))
                return
            if landed:  # it is too late, and its next run says that it is done
                return
            other = accepting.chosen_instead(task, self._queue)
            reason = f"task {other.id} was accepted instead" if other else None
            await self._queue.update(task.id, lambda task: task.enter(TaskState.CANCELLED, reason))
            if task.step in (TaskStep.TYPE, TaskStep.FOLLOW) or task.turn.goes_on:
                await self._sessions.interrupt(task)
        with contextlib.suppress(CcmuxError):
            if self._queue.find(task.id).state.ended:
                await run.note_work()
                await run.store_findings()


def _take_pull_request(shown: PullRequest, pull: PullState, notes: list[str], task: TaskRecord) -> None:
    task.pull.shown = shown
    if task.state is TaskState.FAILED and pull.state == "merged":
        pull_steps.note_merge(task, pull)
        task.add_notes(notes)
        task.enter(TaskState.DONE)


def _has_enough_of(earlier: TaskRecord, task: TaskRecord) -> bool:
    """A pull request can be stacked on one that is still open."""
    is_stacked = task.plan.pushes and task.plan.on == earlier.id and earlier.id not in task.plan.after
    return earlier.state is TaskState.DONE or (
        is_stacked and earlier.pull.shown is not None and not earlier.state.ended
    )


def _take_plan(frozen: TaskRecord, task: TaskRecord) -> None:
    task.plan, task.results.first_head = frozen.plan, frozen.results.first_head


def _finish(landed: Landed, task: TaskRecord) -> None:
    if task.state is not TaskState.CANCELLED:
        task.note_landing(landed)
        if task.plan.removes and not task.state.ended:
            task.step = TaskStep.REMOVE
            accepting.go_on(task)
        else:
            task.enter(TaskState.DONE)


def _finish_despite_cancellation(landed: Landed | None, task: TaskRecord) -> None:
    if landed:
        task.note_landing(landed)
    if task.plan.removes:
        task.add_notes(["the removal of its worktree was cancelled"])
    task.enter(TaskState.DONE)


def _check_once_more(landed: Landed, task: TaskRecord) -> None:
    """The work has landed without the task's check, which must still pass. The agent is not asked again."""
    if not task.state.ended:
        task.note_landing(landed)
        task.step, task.max_attempts = TaskStep.SETTLE, task.attempts
        accepting.go_on(task)


def _takes_a_place(task: TaskRecord) -> bool:
    return task.plan.launch is not None and task.state is not TaskState.IN_REVIEW


def _places(task: TaskRecord) -> set[tuple[str | None, ...]]:
    """What no other task may use while this one runs."""
    plan, place = task.plan, task.place
    places: set[tuple[str | None, ...]] = {("session", uid) for uid in task.uids}
    if plan.branch:
        places |= {(plan.repository, plan.branch), *[("folder", place.folder)] * bool(place.folder)}
    return places
