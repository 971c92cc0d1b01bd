"""The steps after a task's turn: they see that the agent has really finished, check its work, merge it and clear up."""

import contextlib
import time
from functools import partial

import trio

from ccmux.base.text import counted, one_line, without_colours
from ccmux.errors import AgentBusy, CcmuxError, CheckFailed, MergeConflict, NoServer
from ccmux.states import State, TaskState
from ccmux_server.tasks import turn_steps
from ccmux_server.tasks.outcomes import BackToAgent, Fail, Next, Repeat, StepOutcome, WaitFor
from ccmux_server.tasks.record import AWAITS_EARLIER, MAX_ANSWER_CHARACTERS, TaskRecord, TaskStep
from ccmux_server.tasks.run import TaskRun
from ccmux_server.tasks.session_actions import TaskSession

CHECK_FAILED = "The {kind} `{command}` {failure}. Find the cause and fix it. Its output ends with:\n\n{output}"
HOOK_REFUSED = (
    "A git hook has refused your work. Find the cause and fix it, and do not bypass or change the hook. If it"
    " objects to the commit message, commit the work yourself with a better one. Its output ends with:\n\n{output}"
)
FINISH_RESOLVING = "The conflict is not resolved yet, since {cause}. Resolve it, and finish that git command."

_PROMPT_OUTPUT_CHARACTERS = 8000
_TOKENS_LAG_S = 5.0
_LATER_ANSWER_TIMEOUT_S = 5.0


async def settle(run: TaskRun) -> StepOutcome:
    """Ends with the lease on the checkout, so that the files stay as they are for the check and the merge."""
    task = run.task
    if not task.turn.accepted and (outcome := await _until_agent_has_finished(run)):
        return outcome
    if task.turn.id is None:  # it has been retried, and has typed nothing since
        await _take_later_answer(run)
    elif not task.turn.accepted and (stop := await _over_budget(run)):
        return Fail(stop)
    if not (task.plan.delivers_a_tree or task.plan.commands.check):
        return Next()
    try:
        run.lease = run.checkouts.take(task)
    except AgentBusy as error:
        state = TaskState.CHECKING if task.state is TaskState.CHECKING else TaskState.RUNNING
        return WaitFor(partial(run.checkouts.wait_until_free, task), state, f"waits, since {error.cause}")
    was_sent_a_conflict = any(one.outcome == "conflict" for one in task.results.history)
    if was_sent_a_conflict and (cause := await run.checkouts.paused_command(task)):
        failure = CcmuxError(cause, "task_conflict", task=task.id, prompt=FINISH_RESOLVING.format(cause=cause))
        return another_attempt(run, "conflict", cause, failure.facts["prompt"], failure)
    if task.plan.lands and not await run.checkouts.has_work(task) and not (task.turn.accepted or task.pull.shown):
        stopped = " or been stopped by its sandbox" * task.plan.sandbox
        return await wait_for_reply(run, f"there is nothing to merge, so the agent may have asked a question{stopped}")
    return Next()


async def check(run: TaskRun) -> StepOutcome:
    if not run.task.plan.commands.check:
        return Next()
    if run.lease is None:
        return Repeat(TaskStep.SETTLE)
    if await run.checkouts.is_checked(run.task):
        return Next()
    await run.enter(TaskState.CHECKING)
    try:
        await run.checkouts.check(run.task, run.lease)
    except CheckFailed as error:
        return _back_to_agent(run, error)
    return Next()


async def merge(run: TaskRun) -> StepOutcome:
    task, built_on = run.task, run.built_on()
    if not task.results.commit and (earlier := await run.checkouts.first_unlanded(task, built_on)):
        cause = f"it lands after the work of task {earlier.id}, which is not on {task.plan.target} yet"
        reason = CcmuxError(
            cause, AWAITS_EARLIER, branch=earlier.plan.branch or "", session=earlier.place.session or ""
        )
        return WaitFor(run.until_tasks_change(lambda: run.built_on() != built_on), TaskState.NEEDS_INPUT, reason)
    if run.lease is None:
        return Repeat(TaskStep.SETTLE)
    await run.enter(TaskState.CHECKING)
    try:
        merged = await run.checkouts.merge(task, run.lease)
    except CcmuxError as error:
        return after_refused_landing(run, error)
    task.add_notes(merged.notes)
    if landed := run.checkouts.landing_of(task):
        task.note_landing(landed)
    else:
        task.results.commit = await run.checkouts.landed_commit(task) if merged.already else merged.commit
    if task.results.commit is None and not task.turn.accepted:
        return await wait_for_reply(run, f"there is nothing to merge, since {merged.target} has these changes already")
    return Next()


def after_refused_landing(run: TaskRun, error: CcmuxError) -> StepOutcome:
    """Gives the agent what it can mend. Raises the error again if there is nothing more to say of it."""
    task = run.task
    if isinstance(error, CheckFailed):
        return _back_to_agent(run, error, " once the work was rebased for its merge")
    if isinstance(error, MergeConflict):
        failure = CcmuxError(error.cause, "task_conflict", task=task.id, prompt=error.detail)
        return another_attempt(run, "conflict", error.cause, error.detail, failure)
    run.refusals += 1
    if error.problem in ("tree_changed", "agent_working") and run.refusals < turn_steps.MAX_REFUSALS:
        return Repeat(TaskStep.SETTLE)
    if error.problem == "no_target":
        return Fail(CcmuxError(error.cause, "task_no_target", branch=task.plan.branch or ""))
    if error.detail:
        task.note_output(error.detail)
    failure = CcmuxError(error.cause, "task_commit_refused", task=task.id)
    if error.facts.get("refused_by") == "hook":
        prompt = HOOK_REFUSED.format(output=_end_of(error.detail))
        return another_attempt(run, "hook_refused", error.cause, prompt, failure)
    if error.detail and not error.problem:
        return Fail(failure)
    raise error


async def remove(run: TaskRun) -> StepOutcome:
    """The work has landed, so the task is done whatever comes of this."""
    await run.enter(TaskState.CHECKING)
    try:
        run.task.add_notes(await run.checkouts.remove(run.task))
    except NoServer:
        raise
    except (CcmuxError, OSError) as error:
        run.task.add_notes([f"its worktree was not removed: {error}"])
    return Next()


async def _over_budget(run: TaskRun) -> CcmuxError | None:
    """A turn that has passed a limit with its last reply fails as one that was interrupted there."""
    if run.budget.awaits_tokens(run.task):
        with trio.move_on_after(_TOKENS_LAG_S):
            before = run.task.spent.reading.usage
            await run.until(lambda session: session.info.usage not in (None, before))()
    run.measure()
    return run.budget.stop(run.task, turn_has_ended=True)


async def _until_agent_has_finished(run: TaskRun) -> StepOutcome | None:
    """None once the agent rests with nothing in the background, and its last turn has ended normally."""
    task, turn, session = run.task, run.task.turn, run.sessions.view(run.task)
    if turn.goes_on and turn_steps.program_was_lost(run):
        return turn_steps.carry_on(run)
    if turn.awaits_reply and not (session and _is_replying(run, session)):
        return await wait_for_reply(run, None)
    if session is None or session.ended:
        return await turn_steps.failure_of_ended_session(run) if turn.goes_on else None
    has_woken = session.woke_at > turn.followed_at >= session.prompted_at  # its background work may have ended unseen
    if any(session.background) or has_woken or turn.awaits_reply:
        turn.goes_on, turn.awaits_reply, turn.typed_into = True, False, session.info.started_at
    if not (turn.goes_on or task.plan.delivers_a_tree):
        return None
    if session.working or any(session.background):
        return _wait_while_it_works(run, session)
    was_prompted, turn.followed_at = session.prompted_at > turn.followed_at, max(time.time(), session.prompted_at)
    if turn.goes_on:
        if outcome := await turn_steps.take_answer(run, run.sessions.result(task)):
            return outcome
        turn.goes_on = False
        return Repeat(TaskStep.SETTLE)
    if was_prompted:  # someone else's turn has changed the same files, and half of that must not land either
        try:
            await run.sessions.result(task)
        except CcmuxError as error:
            return await wait_for_reply(run, f"a later turn may have left its work unfinished ({error.cause})")
        return Repeat(TaskStep.SETTLE)
    return None


async def _take_later_answer(run: TaskRun) -> None:
    """If the user had the agent mend the work before a retry, the answer to that becomes the task's."""
    task, session = run.task, run.sessions.view(run.task)
    if session is None or session.ended or session.working or not task.place.for_agent:
        return
    latest = next(reversed(list(session.sent_ids)), "")
    if latest.startswith("task-") and not latest.startswith(f"task-{task.id}-"):
        return  # another task has used the session since
    with contextlib.suppress(CcmuxError), trio.move_on_after(_LATER_ANSWER_TIMEOUT_S):
        turn = await run.sessions.result(task)
        task.results.answer = turn.answer[:MAX_ANSWER_CHARACTERS] or task.results.answer


def _wait_while_it_works(run: TaskRun, session: TaskSession) -> StepOutcome:
    if session.info.state is State.AWAITING_CONFIRMATION and (wait := turn_steps.obstructed(run)):
        return wait
    changes = run.until(lambda now: _activity(now) != _activity(session))
    if not session.waits_for_background:
        return WaitFor(changes, TaskState.RUNNING)
    amounts = zip(session.background, ("subagent", "background command"), strict=True)
    what = " and ".join(counted(number, noun) for number, noun in amounts if number)
    if (seconds := turn_steps.seconds_left_for_background(run)) <= 0:
        cause = f"the agent has left {what} running for over {run.task.plan.commands.timeout:g} s"
        reason = CcmuxError(cause, "task_background", task=run.task.id)
        return WaitFor(changes, TaskState.NEEDS_INPUT, reason, can_accept=True)

    async def changes_or_outlasts() -> None:
        with trio.move_on_after(seconds):
            await changes()

    return WaitFor(changes_or_outlasts, TaskState.RUNNING, f"waits for {what}", can_accept=True)


def _activity(session: TaskSession) -> object:
    asks = session.info.state is State.AWAITING_CONFIRMATION
    return session.ended, session.working, session.background, session.waits_for_background, asks


def _is_replying(run: TaskRun, session: TaskSession) -> bool:
    return session.prompted_at > run.task.turn.followed_at


async def wait_for_reply(run: TaskRun, why: str | None) -> StepOutcome:
    """With no `why`, the reason stays as it is. A session that was lost can be resumed for the reply."""
    task, session = run.task, run.session()
    task.step, task.turn.awaits_reply = TaskStep.SETTLE, True
    if session.ended and not session.info.lost:
        return await turn_steps.failure_of_ended_session(run)
    reason = why and CcmuxError(why, "task_awaits_reply", session=session.info.name, task=task.id)
    replies = run.until(lambda now: _is_replying(run, now) or (now.ended and not now.info.lost))
    return WaitFor(replies, TaskState.NEEDS_INPUT, reason or task.status.reason, can_accept=True)


def _back_to_agent(run: TaskRun, error: CheckFailed, when: str = "") -> StepOutcome:
    task, kind, command = run.task, error.facts["kind"], error.facts["command"]
    failure = error.facts["failure"] + when
    task.note_output(error.detail)
    cause = f"the {kind} `{one_line(command, 80)}` {failure}"
    merged = ", though its work has been merged" if task.results.commit else ""
    whole = f"{cause} in attempt {task.attempts} of {task.max_attempts}{merged}"
    prompt = CHECK_FAILED.format(kind=kind, command=command, failure=failure, output=_end_of(error.detail))
    return another_attempt(run, "check_failed", cause, prompt, CcmuxError(whole, "task_check_failed", task=task.id))


def another_attempt(run: TaskRun, outcome: str, cause: str, prompt: str, failure: CcmuxError) -> StepOutcome:
    """Ends this attempt. The task has that `failure` if the agent cannot be given the `prompt`."""
    task = run.task
    task.end_attempt(outcome, cause)
    return BackToAgent(prompt, is_attempt=True) if has_another_attempt(task) else Fail(failure)


def has_another_attempt(task: TaskRecord) -> bool:
    return task.attempts < task.max_attempts and task.place.for_agent  # a shell would run the prompt as commands


def _end_of(output: str) -> str:
    return without_colours(output)[-_PROMPT_OUTPUT_CHARACTERS:].strip() or "(nothing)"
