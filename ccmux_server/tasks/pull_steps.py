"""The steps that push a task's work to a pull request, and give its agent what comes back until that is merged.

Each failed check, conflict and comment has a key. The keys are stored in the same write as the prompt that carries
them, and a prompt is typed at most once, so nothing reaches the agent twice and nothing is lost in a crash.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import trio
from msgspec.structs import replace

from ccmux.base.text import counted, named
from ccmux.errors import CcmuxError
from ccmux.states import TaskState
from ccmux.wire.pull_requests import ForgeComment
from ccmux_server.checkouts.pull_requests import seconds_until_reset
from ccmux_server.checkouts.pushing import NOTHING_TO_PUSH, PULL_HAS_ENDED, STACK_IN_FORK
from ccmux_server.checkouts.records import Published
from ccmux_server.forges.forge import FailedCheck, PullState, is_temporary
from ccmux_server.tasks import feedback, review_steps, work_steps
from ccmux_server.tasks.outcomes import BackToAgent, Fail, Next, Repeat, StepOutcome, WaitFor
from ccmux_server.tasks.record import Reason, TaskRecord, TaskStep
from ccmux_server.tasks.run import TaskRun

_PAUSES_S = (2.0, 10.0, 30.0, 120.0, 300.0)
"""Before another try at a forge that has failed. The last one repeats."""
_MAX_LOGS = 5
_MAX_HELD, _MAX_HELD_CHARACTERS = 100, 4000
_RESTACKED = "restacked"
_FOR_CHECKS, _FOR_COMMENTS = "Fix what CI has found", "Address review comments"


async def push(run: TaskRun) -> StepOutcome:
    task, built_on = run.task, run.built_on()
    if task.results.commit:
        return Next()
    if run.lease is None:
        return Repeat(TaskStep.SETTLE)
    if task.status.problem is None:  # it stays as it is shown while it only tries again
        await run.enter(TaskState.CHECKING)
    try:
        pushed = await run.pulls.push(task, run.lease, built_on[0] if built_on else None)
    except CcmuxError as error:
        if is_temporary(error):
            state = TaskState.NEEDS_INPUT if error.problem == "forge_login" else TaskState.QUEUED
            return WaitFor(_pause_after(run, error), state, _tries_again(error))
        if error.problem == STACK_IN_FORK and built_on:
            return WaitFor(run.until_tasks_change(lambda: run.built_on() != built_on), TaskState.NEEDS_INPUT, error)
        if error.problem == PULL_HAS_ENDED:
            task.pull.shown = run.pulls.shown(task)
            return Next()
        if error.problem == NOTHING_TO_PUSH:
            return Next() if task.turn.accepted else await work_steps.wait_for_reply(run, error.cause)
        return work_steps.after_refused_landing(run, error)
    run.faults = 0
    task.add_notes(pushed.notes)
    known = task.pull
    known.was_declined = pushed.already and known.subject == _FOR_COMMENTS
    known.shown, known.takes_in_base, known.unanswered, known.subject = pushed.pull_request, False, "", ""
    task.plan = replace(task.plan, target=task.plan.target if built_on else pushed.base)
    await run.note_work()
    if task.plan.is_reviewed:  # what the landing has brought in from others needs no review
        task.review.accepted_tree = await run.checkouts.tree_of(task, pushed.commit)
    return Next()


async def follow_pull_request(run: TaskRun) -> StepOutcome:
    task, published = run.task, run.pulls.published(run.task)
    if task.results.commit or task.pull.shown is None:
        return Next()
    if published is None or (pull := published.pull) is None:
        return Fail(f"its worktree is gone, so pull request #{task.pull.shown.number} is no longer followed")
    task.pull.shown, changes = run.pulls.shown(task), _until_news(run)
    if pull.state == "merged":
        task.add_notes(await run.pulls.notes_on_unmerged_work(task, pull))
        note_merge(task, pull)
        return Next()
    if pull.state == "closed":
        return Fail(CcmuxError(f"pull request #{pull.number} was closed", "task_pull_closed", task=task.id))
    if outcome := review_steps.go_on_after_prompt(run):
        task.pull.held_are_news = False
        return outcome
    if _needs_its_base(run, published, pull):
        task.enter(TaskState.CHECKING)
        task.turn.accepted = True
        return Repeat(TaskStep.SETTLE)
    try:
        if outcome := await _give_feedback(run, published, pull):
            return outcome
    except CcmuxError as error:
        return WaitFor(_first_of(changes, _pause_after(run, error)), TaskState.IN_REVIEW, _if_stuck(run, error))
    run.faults = 0
    return WaitFor(changes, TaskState.IN_REVIEW, _reason(run, published, pull))


def note_merge(task: TaskRecord, pull: PullState) -> None:
    task.results.commit, task.plan = pull.merge_commit or pull.head, replace(task.plan, target=pull.base)


def _needs_its_base(run: TaskRun, published: Published, pull: PullState) -> bool:
    """ccmux first tries that by itself. Only a conflict that git meets then goes to the agent."""
    known, conflict = run.task.pull, f"conflict {pull.head}"
    if not pull.conflicts:
        known.handled = [key for key in known.handled if key != conflict]
    keys = [conflict] * (pull.conflicts and pull.head != published.replaced)
    keys += [_RESTACKED] * any(earlier.results.commit for earlier in run.built_on()[:1])
    if not (new := [key for key in keys if key not in known.handled]):
        return False
    known.handled, known.takes_in_base = [*known.handled, *new], conflict in new
    return True


def _failed_checks(published: Published, pull: PullState) -> dict[str, FailedCheck]:
    """Only CI for the commit that was pushed counts."""
    return {f"check {pull.head} {one.name}": one for one in pull.failed if pull.head == published.pushed}


async def _give_feedback(run: TaskRun, published: Published, pull: PullState) -> StepOutcome | None:
    """Changes nothing of the task until the forge has given all its answers."""
    task, known, forge = run.task, run.task.pull, run.pulls.forge(published)
    can_fix = work_steps.has_another_attempt(task)
    failed = {key: one for key, one in _failed_checks(published, pull).items() if can_fix and key not in known.handled}
    is_news = pull.activity != known.activity
    comments = await forge.comments(pull.number) if is_news else []
    logs = [await forge.log(one) for one in list(failed.values())[:_MAX_LOGS]]
    unheard = [one for one in comments if f"comment {one.id}" not in known.handled and one.text.strip()]
    trusted = [one for one in unheard if one.may_write and task.place.for_agent]
    sent = feedback.those_that_fit(trusted)
    if is_news:
        held = [_shortened(one) for one in unheard if one not in trusted][-_MAX_HELD:]
        known.held_are_news |= not {one.id for one in held} <= {one.id for one in known.held}
        known.was_declined &= known.activity is None or pull.review == "changes_requested"
        known.held, known.activity = held, pull.activity if sent == trusted else None
    if not (failed or sent):
        return None
    known.handled = [*known.handled, *failed, *(f"comment {one.id}" for one in sent)]
    if failed:
        task.note_output("\n".join(logs))
        task.end_attempt("ci_failed", f"CI has failed: {named(one.name for one in failed.values())}")
    else:  # a person has asked for more, so the agent gets as many tries at that as it had at first
        task.max_attempts = max(task.max_attempts, task.attempts + task.plan.attempts - 1)
    known.subject = _FOR_CHECKS if failed else _FOR_COMMENTS
    known.unanswered = feedback.prompt_for_feedback(pull.number, list(failed.values()), logs, sent)
    return BackToAgent(known.unanswered, is_attempt=bool(failed))


def _shortened(comment: ForgeComment) -> ForgeComment:
    more = "\n(The rest is on the forge.)" * (len(comment.text) > _MAX_HELD_CHARACTERS)
    return replace(comment, text=comment.text[:_MAX_HELD_CHARACTERS] + more)


def _reason(run: TaskRun, published: Published, pull: PullState) -> Reason:
    """An error if the task needs the user."""
    task, name = run.task, f"pull request #{pull.number}"
    facts = {"task": task.id, "session": task.place.session or ""}
    why = "has not mended that" if work_steps.has_another_attempt(task) else "has no attempt left"
    if (fault := run.pulls.fault(task)) and fault.problem not in ("forge_unreachable", "forge_rate_limit"):
        return _tries_again(fault)
    if failed := _failed_checks(published, pull):
        names = named(one.name for one in failed.values())
        return CcmuxError(f"CI has failed on {name} ({names}), and its agent {why}", "task_pull_stuck", **facts)
    if pull.failed and pull.head not in (published.pushed, published.replaced):
        return CcmuxError(
            f"CI has failed on a commit that someone else has pushed to {name}", "task_pull_stuck", **facts
        )
    if task.pull.was_declined and pull.review != "approved":
        cause = f"its agent has changed nothing for the comments on {name}, and nobody there sees its answer"
        return CcmuxError(cause, "task_pull_stuck", **facts)
    if task.pull.held and task.pull.held_are_news:
        comments = counted(len(task.pull.held), "comment")
        cause = f"{name} has {comments} from outsiders, held back from its agent"
        return CcmuxError(cause, "task_held_comments", **facts)
    return f"it waits for {name} to be merged"


def _if_stuck(run: TaskRun, error: CcmuxError) -> Reason:
    passes = error.problem in ("forge_unreachable", "forge_rate_limit")
    return f"{error.cause}, and it tries again later" if passes else _tries_again(error)


def _tries_again(error: CcmuxError) -> CcmuxError:
    if error.problem == "forge_login":
        return error.copy()
    return CcmuxError(error.cause, "task_forge_fault")


def _pause_after(run: TaskRun, error: CcmuxError) -> Callable[[], Awaitable[None]]:
    run.faults += 1
    return partial(trio.sleep, max(seconds_until_reset(error), _PAUSES_S[min(run.faults, len(_PAUSES_S)) - 1]))


def _until_news(run: TaskRun) -> Callable[[], Awaitable[None]]:
    """Of the pull request, of the task below this one, or of a prompt to the agent, counted from this call."""
    task, built_on = run.task, [one.results.commit for one in run.built_on()]
    return _first_of(
        partial(run.pulls.until_changed, task, run.pulls.snapshot(task)),
        partial(run.sessions.until_prompted, task, task.turn.followed_at),
        partial(run.store.changed.until, lambda: [one.results.commit for one in run.built_on()] != built_on),
    )


def _first_of(*waits: Callable[[], Awaitable[object]]) -> Callable[[], Awaitable[None]]:
    async def wait_for_one() -> None:
        async def wait_and_end(wait: Callable[[], Awaitable[object]]) -> None:
            await wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            for wait in waits:
                nursery.start_soon(wait_and_end, wait)

    return wait_for_one
