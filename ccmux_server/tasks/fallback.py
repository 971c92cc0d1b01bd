"""Hands a task whose agent has met a usage limit to its fallback agent, in the same checkout.

The new session's uid is stored first, and the task moves there last, so the next server can repeat the step. A task is
handed over once: a limit of the fallback's own is waited out.
"""

import time

from ccmux.errors import CcmuxError, NoServer
from ccmux.states import State, TaskState
from ccmux.wire.driving import PROMPT_BYTES
from ccmux_server.system import disks
from ccmux_server.tasks.outcomes import Repeat, StepOutcome
from ccmux_server.tasks.record import TaskHandover, TaskPlace, TaskRecord, TaskStep, TaskTurn
from ccmux_server.tasks.run import TaskRun


def is_due(run: TaskRun) -> bool:
    """At some limits an agent asks what to do, and only the time of the reset tells that dialog from others."""
    task, session = run.task, run.sessions.view(run.task)
    if not (task.plan.fallback and task.needs_a_prompt and session) or task.handover or session.ended:
        return False
    info = session.info
    shows_limit = info.error_kind == "usage_limit" or info.state is State.AWAITING_CONFIRMATION
    return max(task.turn.not_before, (info.resets_at or 0) * shows_limit) > time.time()


async def hand_over(run: TaskRun) -> StepOutcome:
    task = run.task
    if (session := run.sessions.view(task)) is None or session.killed:  # a retry may then start the task afresh
        return Repeat(TaskStep.READY)
    old = session.info
    task.handover = task.handover or TaskHandover(from_uid=old.uid, to_uid=run.sessions.new_uid(), agent=old.agent)
    await run.enter(TaskState.RUNNING)
    try:
        new, introduction, notes = await run.sessions.start_fallback(task)
    except CcmuxError as error:
        if isinstance(error, NoServer) or error.problem == disks.DISK_FULL:
            raise
        task.add_notes([f"its fallback could not start, so it waits for the usage limit to end: {error}"])
        return Repeat(TaskStep.READY)
    if task.attempts:  # at the end of its limit, an agent may go on with the task by itself
        notes += await _stop_first_agent(run)
    run.measure()
    task.add_notes([f"session {old.name} has the conversation up to the usage limit", *notes])
    task.turn = TaskTurn(prompt=_first_prompt(task, introduction), is_attempt=task.turn.is_attempt)
    task.place = TaskPlace(session=new.name, uid=new.uid, folder=task.place.folder, for_agent=True)
    return Repeat(TaskStep.READY)


async def _stop_first_agent(run: TaskRun) -> list[str]:
    """Its session is then lost, and can be resumed. Returns the notes."""
    if (session := run.session()).ended:
        return []
    if session.is_attached:
        return [f"session {session.info.name} runs on, since a terminal shows it; its agent may go on with the task"]
    try:
        await run.sessions.stop(run.task, "fallback")
    except CcmuxError as refusal:
        return [str(refusal)]
    return []


def _first_prompt(task: TaskRecord, introduction: str | None) -> str:
    """The task's own text is repeated, since a long conversation is handed over without its beginning."""
    text_again = task.plan.text not in task.prompt and f"The task is:\n\n{task.plan.text}"
    parts = [f"Finish the task: {task.plan.title}", introduction, task.prompt, text_again]
    for count in (4, 3):
        if len((text := "\n\n".join(part for part in parts[:count] if part)).encode()) <= PROMPT_BYTES:
            return text
    return task.prompt
