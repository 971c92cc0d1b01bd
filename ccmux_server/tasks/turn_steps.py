"""The steps that give a task's prompt to its agent, exactly once, and follow the turn."""

import secrets
import time
from collections.abc import Awaitable

import trio
from msgspec.structs import replace

from ccmux.errors import CcmuxError, NeedsConfirmation, NotFound, SessionEnded, TurnFailed
from ccmux.states import State, TaskState
from ccmux.wire.driving import Turn
from ccmux_server.tasks import fallback
from ccmux_server.tasks.budget import limit_reached
from ccmux_server.tasks.outcomes import BackToAgent, Fail, Next, Repeat, StepOutcome, WaitFor
from ccmux_server.tasks.record import MAX_ANSWER_CHARACTERS, SessionReading, TaskPlace, TaskStep
from ccmux_server.tasks.run import TaskRun

CARRY_ON = "The work on the task was interrupted by {cause}. Carry on from where you stopped."
MAX_REFUSALS = 3
"""In a row, and with nothing in the way that the user could remove."""

_REFUSAL_PAUSE_S = 0.5
_RESUME_DELAY_S = 2.0
"""The command that started this server may be `ccmux resume`, which should not find its work done."""
_ERROR_KIND_LAG_S = 2.0
_RESET_MARGIN_S = 2.0
_LIMIT_PAUSES_S = (5.0, 60.0, 300.0, 900.0)
"""Where the time of the reset is unknown, or has passed. The last one repeats."""
_MAX_LIMITS_MET = 100
_CLOCK_CHECK_S = 30.0
"""The monotonic clock stands still while a machine sleeps."""


async def start(run: TaskRun) -> StepOutcome:
    task = run.task
    if outcome := _held(run):
        return outcome
    task.place.uid = task.place.uid or run.sessions.new_uid()
    await run.enter(TaskState.RUNNING)
    if (session := run.sessions.view(task)) is None or session.ended:
        base = await run.pulls.base_for(task, run.built_on()) if task.plan.pushes else None
        base = base or await run.checkouts.base_for(task, run.built_on())
        task.add_notes(await run.sessions.start(task, session.info.name if session else None, base))
    info = run.session().info
    task.spent, task.handover = replace(task.spent, reading=SessionReading()), None
    task.plan = replace(task.plan, sandbox=info.sandbox)  # a worktree that has one keeps it for every session
    task.place = TaskPlace(session=info.name, uid=info.uid, folder=info.worktree or info.project)
    return Next()


async def wait_until_ready(run: TaskRun) -> StepOutcome:
    task, session = run.task, run.sessions.view(run.task)
    if stop := limit_reached(task):
        return Fail(stop)
    if outcome := _held(run):
        return outcome
    ended = session is None or (session.ended and not (session.info.lost and task.attempts))
    if task.plan.launch and ended and (task.place.may_start or (session and session.stored and session.info.lost)):
        task.turn.prompt, task.turn.is_attempt = None, True  # a new agent knows nothing, so it gets the text again
        return Repeat(TaskStep.START)
    if outcome := await _unless_running(run) or _falling_back(run) or _still_obstructed(run) or _at_usage_limit(run):
        return outcome
    task.place.session, task.place.may_start = run.session().info.name, False
    await run.enter(TaskState.RUNNING if task.plan.launch or task.attempts else TaskState.QUEUED)
    try:
        await run.sessions.wait_until_ready(task)
    except CcmuxError as error:
        return await _after_refusal(run, error, TaskStep.READY)
    if task.plan.merges and not task.attempts:
        task.results.first_head = await run.checkouts.head(task)
    info = run.session().info
    if info.error_kind == "usage_limit" and (info.resets_at or 0) > time.time():
        return Repeat(TaskStep.READY)  # the turn that it waited for has met one
    if info.agent is None and task.plan.needs_agent:
        return Fail(f"session {info.name} runs no agent that ccmux knows, so nothing was typed")
    if info.agent is None and task.place.for_agent:
        return Fail(f"the agent in session {info.name} has exited, so nothing was typed")
    if run.budget.hold():
        return Repeat(TaskStep.READY)
    run.measure()
    now = run.session()
    run.budget.check_can_count(task, info.agent, None if now.model_has_price else now.model)
    if stop := run.budget.stop(task):
        return Fail(stop)
    task.enter(TaskState.RUNNING)
    task.turn.id, task.turn.typed_into = f"task-{task.id}-{secrets.token_hex(4)}", info.started_at
    task.place.for_agent = info.agent is not None
    return Next()


async def type_prompt(run: TaskRun) -> StepOutcome:
    task, session, id = run.task, run.session(), run.task.turn.id or ""
    if not program_was_lost(run):
        if outcome := await _unless_running(run):
            return outcome
        try:
            await run.sessions.send(task, wait=False)
        except CcmuxError as error:
            if id not in run.session().sent_ids:
                task.step = TaskStep.READY
                await run.save()
                return await _after_refusal(run, error, TaskStep.READY)
    elif not session.sent_ids.get(id):
        cause = f"session {session.info.name} was lost while the prompt was being typed, and nobody can tell whether"
        return Fail(CcmuxError(f"{cause} it arrived", "task_maybe_typed", task=task.id))
    run.refusals = 0
    task.attempts += task.turn.is_attempt
    task.begin_attempt()
    task.turn.followed_at = time.time()
    return Next()


async def follow(run: TaskRun) -> StepOutcome:
    task, session = run.task, run.session()
    if program_was_lost(run):
        return carry_on(run)
    if outcome := await _unless_running(run) or _still_obstructed(run):
        return outcome
    if task.turn.id not in session.sent_ids:  # asking for its turn would type it again
        return _fail_with_screen("the prompt was typed, but its turn can no longer be found", session.info.name)
    await run.enter(TaskState.RUNNING)
    # A turn lasts as long as its subagents do. If they outlast the timeout, the next step tells the user.
    while (seconds := seconds_left_for_background(run)) > 0:
        with trio.move_on_after(seconds):
            return await take_answer(run, run.sessions.send(task, wait=True)) or Next()
    return Next()


# Shared with the steps after the turn


async def take_answer(run: TaskRun, ending: Awaitable[Turn]) -> StepOutcome | None:
    """Waits for a turn of the task's. Returns None if it has ended normally, and the task then has its answer."""
    try:
        turn = await ending
    except (NeedsConfirmation, SessionEnded, NotFound) as error:
        return await _after_refusal(run, error, run.task.step)
    except TurnFailed as error:
        with trio.move_on_after(_ERROR_KIND_LAG_S):
            await run.until(lambda session: session.info.error_kind)()
        return _after_usage_limit(run) or Fail(error)
    except CcmuxError:  # the turn was interrupted, as it is when some agents are refused
        if reason := run.sessions.take_reason(run.task):
            return BackToAgent(reason, is_attempt=False)
        raise
    if reason := run.sessions.take_reason(run.task):
        return BackToAgent(reason, is_attempt=False)
    if not turn.finished:
        return _fail_with_screen(f"the command in session {turn.session} waits for input", turn.session)
    if outcome := _after_usage_limit(run):
        return outcome
    run.task.enter(TaskState.RUNNING)
    run.task.results.answer, run.task.turn.limits_met = turn.answer[:MAX_ANSWER_CHARACTERS], 0
    return None


def seconds_left_for_background(run: TaskRun) -> float:
    """How much longer the agent may rest while its subagents or background commands run."""
    session, timeout = run.session(), run.task.plan.commands.timeout
    return timeout - (time.time() - session.info.state_since if session.waits_for_background else 0)


def program_was_lost(run: TaskRun) -> bool:
    info = run.session().info
    return info.lost or info.started_at != run.task.turn.typed_into


def carry_on(run: TaskRun) -> StepOutcome:
    """For an agent that was lost in the middle of its work."""
    session = run.session()
    if session.resumable and run.task.place.for_agent:
        return BackToAgent(CARRY_ON.format(cause="a restart"), is_attempt=False)
    cause = f"session {session.info.name} was lost during the turn, and has no conversation to resume"
    return Fail(CcmuxError(cause, "task_turn_lost", task=run.task.id))


def obstructed(run: TaskRun) -> StepOutcome | None:
    """Waits while something is in the way that only the user can remove: a dialog, a draft or a menu."""
    if (obstacle := run.sessions.obstacle(run.task)) is None:
        return None
    changes = run.until(lambda _: str(run.sessions.obstacle(run.task)) != str(obstacle) or fallback.is_due(run))
    return _falling_back(run) or WaitFor(changes, TaskState.NEEDS_INPUT, obstacle)


async def failure_of_ended_session(run: TaskRun) -> Fail:
    info = run.session().info
    what = "failed in its set-up" if await run.checkouts.awaits_setup(run.task) else "has ended"
    return _fail_with_screen(f"session {info.name} {what} ({info.description})", info.name)


# Between the steps


def _fail_with_screen(cause: str, session: str) -> Fail:
    return Fail(CcmuxError(cause, "see_screen", session=session))


def _held(run: TaskRun) -> StepOutcome | None:
    if (reason := run.budget.hold()) is None:
        return None
    return WaitFor(run.until_tasks_change(lambda: run.budget.hold() != reason), TaskState.QUEUED, reason)


def _falling_back(run: TaskRun) -> StepOutcome | None:
    if not fallback.is_due(run):
        return None
    return _carry_on_after_limit() if run.task.is_in_turn else Repeat(TaskStep.SWITCH)


def _carry_on_after_limit() -> BackToAgent:
    return BackToAgent(CARRY_ON.format(cause="a usage limit"), is_attempt=False)


def _still_obstructed(run: TaskRun) -> StepOutcome | None:
    return obstructed(run) if run.task.state is TaskState.NEEDS_INPUT else None


async def _unless_running(run: TaskRun) -> StepOutcome | None:
    """A task resumes its own session after a reboot, and one that its limit has stopped. The user resumes any other."""
    if not (session := run.session()).ended:
        return None
    if not session.info.lost:
        return await failure_of_ended_session(run)
    if session.stopped or (session.stored and run.task.plan.launch):
        await trio.sleep(_RESUME_DELAY_S)
        await run.sessions.resume(run.task)
        return Repeat(run.task.step)
    reason = SessionEnded(f"session {session.info.name} was lost", "session_ended", session=session.info.name)
    return WaitFor(run.until(lambda session: not session.ended), TaskState.NEEDS_INPUT, reason)


async def _after_refusal(run: TaskRun, error: CcmuxError, step: TaskStep) -> StepOutcome:
    if wait := obstructed(run):
        run.refusals = 0
        return wait
    run.refusals += 1
    with trio.move_on_after(_REFUSAL_PAUSE_S):
        await run.until(lambda session: session.ended)()
    return Repeat(step) if run.session().ended or run.refusals < MAX_REFUSALS else Fail(error)


def _after_usage_limit(run: TaskRun) -> StepOutcome | None:
    """None unless the turn has ended in one."""
    info, turn = run.session().info, run.task.turn
    if info.error_kind != "usage_limit":
        return None
    if turn.limits_met >= _MAX_LIMITS_MET:
        return Fail(f"session {info.name} has met a usage limit {turn.limits_met} times in a row")
    known = info.resets_at if info.resets_at and info.resets_at > time.time() else None
    pause = _LIMIT_PAUSES_S[min(turn.limits_met, len(_LIMIT_PAUSES_S) - 1)]
    turn.not_before = known + _RESET_MARGIN_S if known else time.time() + pause
    turn.limits_met += 1
    return _carry_on_after_limit()


def _at_usage_limit(run: TaskRun) -> StepOutcome | None:
    info = run.session().info
    limited_until = info.resets_at + _RESET_MARGIN_S if info.error_kind == "usage_limit" and info.resets_at else 0.0
    if (left := max(run.task.turn.not_before, limited_until) - time.time()) <= 0:
        return None
    if info.state is State.AWAITING_CONFIRMATION and (outcome := obstructed(run)):  # it asks what to do about the limit
        return outcome

    async def a_while() -> None:
        with trio.move_on_after(min(left, _CLOCK_CHECK_S)):
            await run.until(lambda session: session.ended or session.info.state is not info.state)()

    return WaitFor(
        a_while, TaskState.QUEUED, "waits for the usage limit to end", info.resets_at or run.task.status.resets_at
    )
