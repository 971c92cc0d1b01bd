"""The steps between a task's check and its merge: a second agent reviews the work, and the user accepts it.

Either approves one tree. Nobody holds the checkout while they read, so the task then goes back to `settle`, and goes on
only if its files are still that tree.

The reviewing agent is run as a small task of its own, which is stored inside the task that it reviews. So its prompt is
typed once, it waits out a usage limit, and it outlasts a crash, all as any task does.
"""

import copy
from functools import partial

from ccmux.errors import CcmuxError
from ccmux.states import TaskState
from ccmux_server.tasks import metering, work_steps
from ccmux_server.tasks.budget import AT_LIMIT, limit_reached
from ccmux_server.tasks.outcomes import Fail, Next, Repeat, StepOutcome, WaitFor
from ccmux_server.tasks.queue import TaskChange
from ccmux_server.tasks.record import MAX_REVIEW_CHARACTERS, Reason, TaskRecord, TaskStep
from ccmux_server.tasks.run import TaskRun
from ccmux_server.tasks.verdict import read_verdict

REJECTED = "A reviewer has read your work, and wants changes. Make them, or say why one is wrong. It wrote:\n\n{answer}"
_MAX_STALE_APPROVALS = 3


async def review(run: TaskRun) -> StepOutcome:
    task, known = run.task, run.task.review
    if task.results.commit:
        return Next()
    if outcome := _while_in_review(run):
        return outcome
    if known.reviewer and not known.reviewer.state.ended:
        reviewing = run.nested(_ReviewerStore(run))
        return WaitFor(reviewing.run, *_as_shown(known.reviewer))
    if known.reviewer:
        return await _act_on_verdict(run, known.reviewer)
    if run.lease is None:
        return Repeat(TaskStep.SETTLE)
    if (tree := await run.checkouts.tree(task)) in (known.approved_tree, known.accepted_tree):
        known.passed_tree = tree
        return Next()
    if stop := limit_reached(task):
        return Fail(stop)
    if known.approvals >= _MAX_STALE_APPROVALS:
        known.approvals = 0
        return await _offer(
            run, tree, f"its files changed after each of {_MAX_STALE_APPROVALS} approvals by its reviewer"
        )
    await run.reviewers.prepare(task)
    return Repeat(TaskStep.REVIEW)


async def await_acceptance(run: TaskRun) -> StepOutcome:
    task = run.task
    if task.results.commit:
        return Next()
    if outcome := _while_in_review(run):
        return outcome
    if run.lease is None:
        return Repeat(TaskStep.SETTLE)
    if (tree := await run.checkouts.tree(task)) == task.review.accepted_tree:
        task.review.passed_tree = tree
        return Next()
    if task.review.accepted_tree and not task.pull.shown:
        return await _offer(run, tree, "its work has changed since you accepted it")
    return await _offer(run, tree, "it waits for your review")


async def _offer(run: TaskRun, tree: str, cause: str) -> WaitFor:
    task = run.task
    await run.note_work()
    task.review.offered_tree, task.review.accepted_tree = tree, None
    return _wait_for_user(run, CcmuxError(cause, "task_in_review", task=task.id, branch=task.plan.branch or ""))


def _wait_for_user(run: TaskRun, reason: Reason | None) -> WaitFor:
    """The work can be accepted even if its session has gone."""
    was_prompted = partial(run.sessions.until_prompted, run.task, run.task.turn.followed_at)
    return WaitFor(was_prompted, TaskState.IN_REVIEW, reason, can_accept=True)


def _while_in_review(run: TaskRun) -> StepOutcome | None:
    if run.task.state is not TaskState.IN_REVIEW:
        return None
    return go_on_after_prompt(run) or _wait_for_user(run, run.task.status.reason)


def go_on_after_prompt(run: TaskRun) -> StepOutcome | None:
    """Any prompt to the agent of a task that is in review, such as the user's comments, goes on with the task."""
    task, session = run.task, run.sessions.view(run.task)
    if not (session and session.prompted_at > task.turn.followed_at):
        return None
    task.enter(TaskState.RUNNING)
    task.turn.accepted, task.turn.awaits_reply, task.review.offered_tree = False, True, None
    return Repeat(TaskStep.SETTLE)


async def _act_on_verdict(run: TaskRun, reviewer: TaskRecord) -> StepOutcome:
    task, known = run.task, run.task.review
    verdict, tree = read_verdict(reviewer.results.answer or "", known.code), known.tree
    fault = await run.reviewers.fault_of(reviewer) or (verdict.decision is None and "gave no clear verdict")
    is_rejected = not fault and verdict.decision == "reject"
    goes_back = is_rejected and work_steps.has_another_attempt(task)
    known.answer = (verdict.rest or await run.reviewers.last_screen(reviewer))[:MAX_REVIEW_CHARACTERS]
    if not fault:
        await run.reviewers.store_findings(task, verdict.findings, sent=goes_back)
    await run.reviewers.dismiss(task)
    problem = reviewer.status.problem
    if problem and problem.name == AT_LIMIT and (stop := limit_reached(task)):
        return Fail(stop)
    if fault:
        return await _offer(run, tree, f"nothing is approved, since its reviewer {fault}")
    if is_rejected:
        known.approvals, cause = 0, "its reviewer wants changes"
        whole = f"{cause} in attempt {task.attempts} of {task.max_attempts}"
        failure = CcmuxError(whole, "task_review_rejected", task=task.id, branch=task.plan.branch or "")
        prompt = REJECTED.format(answer=verdict.rest or "(nothing more)")[:MAX_REVIEW_CHARACTERS]
        return work_steps.another_attempt(run, "rejected", cause, prompt, failure)
    known.approved_tree, known.approvals = tree, known.approvals + 1
    task.add_notes([f"its reviewer has approved the work of attempt {task.attempts}"])
    task.enter(TaskState.CHECKING)
    return Repeat(TaskStep.SETTLE)


def _as_shown(reviewer: TaskRecord) -> tuple[TaskState, str]:
    """The state and the reason of a task whose reviewer is at work."""
    if reviewer.state is TaskState.NEEDS_INPUT:
        return TaskState.NEEDS_INPUT, f"its reviewer waits: {reviewer.status.reason}"
    if reviewer.status.reason and not reviewer.state.ended:
        return TaskState.CHECKING, f"its reviewer {reviewer.status.reason}"
    return TaskState.CHECKING, f"it is being reviewed in session {reviewer.place.session or reviewer.plan.branch}"


class _ReviewerStore:
    """Stands in for the queue in a reviewer's run. What the reviewer spends is added to the task in the same write."""

    def __init__(self, run: TaskRun) -> None:
        self.changed = run.store.changed
        self._run = run

    def find(self, id: str) -> TaskRecord:
        assert self._run.task.review.reviewer
        return self._run.task.review.reviewer

    def built_on(self, task: TaskRecord) -> list[TaskRecord]:
        return []

    async def put(self, record: TaskRecord) -> None:
        if (task := self._run.task).step is TaskStep.REVIEW and not task.state.ended:
            metering.take_reviewer(task, copy.deepcopy(record))
            task.enter(*_as_shown(record))
            await self._run.save()

    async def update(self, id: str, change: TaskChange) -> TaskRecord:
        change(record := copy.deepcopy(self.find(id)))
        await self.put(record)
        return record
