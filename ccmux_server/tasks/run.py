"""Takes one task from the step that it is at to its end. `record.py` lists the steps."""

import contextlib
import secrets
import time
from typing import Any

import trio

from ccmux.base.text import one_line, without_colours
from ccmux.errors import CcmuxError, NeedsConfirmation, NoServer, NotFound, SessionEnded, TurnFailed
from ccmux.states import TaskState
from ccmux_server.tasks.actions import TaskActions, TaskCheck, TaskSession
from ccmux_server.tasks.queue import TaskNotStored, TaskQueue
from ccmux_server.tasks.record import TaskRecord, TaskStep

CARRY_ON = "Your work on the task was interrupted by {cause}. Carry on from where you stopped."
CHECK_FAILED = "The check `{command}` {failure}. Find the cause and fix it. Its output ends with:\n\n{output}"

_MAX_ANSWER_CHARACTERS = 1 << 20
_MAX_REASON_CHARACTERS = 1000
_PROMPT_OUTPUT_CHARACTERS = 8000
_MAX_REFUSALS = 3
"""In a row, and with nothing in the way that the user could remove."""
_REFUSAL_PAUSE_S = 0.5
_STORE_RETRY_S = 5.0
_RESUME_DELAY_S = 2.0
"""The command that started this server may be `ccmux resume`, which should not find its work done."""
_ERROR_KIND_LAG_S = 2.0
_RESET_MARGIN_S = 2.0
_LIMIT_PAUSES_S = (5.0, 60.0, 300.0, 900.0)
"""Where the time of the reset is unknown, or has passed. The last one repeats."""
_MAX_LIMITS_MET = 100
_CLOCK_CHECK_S = 30.0
"""The monotonic clock stands still while a machine sleeps."""


class _TaskFailure(Exception):
    """Ends the task, with this reason."""


class TaskRun:
    def __init__(self, id: str, queue: TaskQueue, actions: TaskActions) -> None:
        self._id = id
        self._queue = queue
        self._actions = actions
        self._refusals = 0

    @property
    def task(self) -> TaskRecord:
        return self._queue.find(self._id)

    async def run(self) -> None:
        steps = {
            TaskStep.START: self._start,
            TaskStep.READY: self._wait_until_ready,
            TaskStep.TYPE: self._type,
            TaskStep.FOLLOW: self._follow,
            TaskStep.CHECK: self._check,
            TaskStep.MERGE: self._merge,
        }
        await self._save(begun=True)
        await self._actions.until(self.task, lambda: not ((one := self._actions.session(self.task)) and one.restoring))
        if self.task.info.state is TaskState.NEEDS_INPUT:
            await self._wait_for_user()
        while not self.task.info.state.ended:
            try:
                await steps[self.task.step]()
            except NoServer:  # it is closing, and the next one goes on
                await trio.sleep(_STORE_RETRY_S)
            except (_TaskFailure, CcmuxError) as error:
                await self.fail(str(error))

    async def fail(self, reason: str, **changes: Any) -> None:
        await self._save(state=TaskState.FAILED, reason=one_line(reason, _MAX_REASON_CHARACTERS), **changes)

    async def _save(self, **changes: Any) -> None:
        """No step is begun that the disk does not know of."""
        while True:
            with contextlib.suppress(TaskNotStored):
                await self._queue.update(self._id, **changes)
                return
            await trio.sleep(_STORE_RETRY_S)

    # The steps

    async def _start(self) -> None:
        await self._save(state=TaskState.RUNNING, uid=self.task.info.uid or self._actions.new_uid())
        if (session := self._actions.session(self.task)) is None or session.ended:
            await self._actions.start(self.task, session.info.name if session else None)
        info = self._found().info
        await self._save(
            step=TaskStep.READY,
            session=info.name,
            folder=info.worktree or info.project,
            may_start=False,
            for_agent=False,
        )

    async def _wait_until_ready(self) -> None:
        task, session = self.task, self._actions.session(self.task)
        ended = session is None or (session.ended and not (session.info.lost and task.info.attempts))
        if task.run and ended and (task.may_start or (session and session.stored and session.info.lost)):
            # A new agent knows nothing of the task, so it gets the text again.
            await self._save(step=TaskStep.START, prompt=None, is_attempt=True)
            return
        info = (await self._running_session()).info
        limited_until = info.resets_at + _RESET_MARGIN_S if info.error_kind == "usage_limit" and info.resets_at else 0.0
        if (not_before := max(task.not_before, limited_until)) > time.time():
            await self._wait_for_reset(not_before, info.resets_at or task.info.resets_at)
            return
        await self._save(state=self._state_before_typing(), session=info.name, may_start=False)
        try:
            await self._actions.wait_until_ready(self.task)
        except CcmuxError as error:
            await self._recover(error)
            return
        info = self._found().info
        if info.error_kind == "usage_limit" and (info.resets_at or 0) > time.time():
            return  # the turn that it waited for has met one
        if info.agent is None and task.for_agent:
            raise _TaskFailure(f"the agent in session {info.name} has exited, so nothing was typed")
        await self._save(
            state=TaskState.RUNNING,
            step=TaskStep.TYPE,
            prompt_id=f"task-{self._id}-{secrets.token_hex(4)}",
            typed_into=info.started_at,
            for_agent=info.agent is not None,
        )

    async def _type(self) -> None:
        session, id = self._found(), self.task.prompt_id or ""
        if not self._program_was_lost():
            await self._running_session()
            try:
                await self._actions.send(self.task, wait=False)
            except CcmuxError as error:
                if id not in self._found().sent_ids:
                    await self._save(step=TaskStep.READY)
                    await self._recover(error)
                    return
        elif not session.sent_ids.get(id):
            raise _TaskFailure(
                f"session {session.info.name} was lost while the prompt was being typed, and nobody can tell whether"
                f" it arrived; look at its work, and `ccmux task retry {self._id}` types it again"
            )
        self._refusals = 0
        await self._save(step=TaskStep.FOLLOW, attempts=self.task.info.attempts + self.task.is_attempt)

    async def _follow(self) -> None:
        session = self._found()
        name = session.info.name
        if self._program_was_lost():
            if not (session.resumable and self.task.for_agent):
                raise _TaskFailure(
                    f"session {name} was lost during the turn, and has no conversation to resume;"
                    f" `ccmux task retry {self._id}` types the prompt again"
                )
            await self._prompt_again(CARRY_ON.format(cause="a restart"), is_attempt=False)
            return
        await self._running_session()
        if self.task.prompt_id not in session.sent_ids:  # asking for its turn would type it again
            raise _TaskFailure(f"the prompt was typed, but its turn can no longer be found; see `ccmux read {name}`")
        await self._save(state=TaskState.RUNNING)
        try:
            turn = await self._actions.send(self.task, wait=True)
        except (NeedsConfirmation, SessionEnded, NotFound) as error:
            await self._recover(error)
        except TurnFailed:
            with trio.move_on_after(_ERROR_KIND_LAG_S):
                await self._actions.until(self.task, lambda: self._found().info.error_kind)
            if not await self._note_usage_limit():
                raise
        else:
            if not turn.finished:
                raise _TaskFailure(f"the command in session {name} waits for input; see `ccmux read {name}`")
            if not await self._note_usage_limit():
                answer = turn.answer[:_MAX_ANSWER_CHARACTERS]
                await self._save(state=TaskState.RUNNING, step=TaskStep.CHECK, answer=answer, limits_met=0)

    async def _check(self) -> None:
        check = None
        if self.task.info.state is TaskState.QUEUED:  # it has been retried
            await self._save(state=TaskState.CHECKING)
        if command := await self._actions.find_check(self.task):
            await self._save(state=TaskState.CHECKING, check=command)
            check = await self._actions.check(self.task, command)
        output = check and check.output
        if check and check.failure:
            await self._return_to_agent(check)
        elif self.task.info.merge:
            await self._save(state=TaskState.CHECKING, step=TaskStep.MERGE, check=command, check_output=output)
        else:
            await self._save(state=TaskState.DONE, check=command, check_output=output)

    async def _merge(self) -> None:
        await self._save(state=TaskState.CHECKING)
        if failed := await self._actions.merge(self.task):
            await self._return_to_agent(failed)
            return
        # The work has landed, so it is too late to cancel.
        with trio.move_on_after(_STORE_RETRY_S, shield=True):
            await self._save(state=TaskState.DONE)

    # Between the steps

    def _state_before_typing(self) -> TaskState:
        return TaskState.RUNNING if self.task.run or self.task.info.attempts else TaskState.QUEUED

    def _program_was_lost(self) -> bool:
        info = self._found().info
        return info.lost or info.started_at != self.task.typed_into

    def _found(self) -> TaskSession:
        if (session := self._actions.session(self.task)) is None or session.killed:
            raise _TaskFailure(f"session {self.task.info.session} was killed or removed")
        return session

    async def _running_session(self) -> TaskSession:
        """A task resumes its own session after a reboot. Any other that was lost is for the user to resume."""
        while (session := self._found()).ended:
            name = session.info.name
            if not session.info.lost:
                what = "failed in its set-up" if await self._actions.awaits_setup(self.task) else "has ended"
                raise _TaskFailure(f"session {name} {what} ({session.info.description}); see `ccmux read {name}`")
            if session.stored and self.task.run:
                await trio.sleep(_RESUME_DELAY_S)
                await self._actions.resume(self.task)
                continue
            await self._save(
                state=TaskState.NEEDS_INPUT, reason=f"session {name} was lost; `ccmux resume {name}` starts it again"
            )
            await self._actions.until(self.task, lambda: not self._found().ended)
        return session

    async def _recover(self, error: CcmuxError) -> None:
        """Returns when the step is worth another try."""
        if await self._wait_for_user():
            self._refusals = 0
            return
        self._refusals += 1
        with trio.move_on_after(_REFUSAL_PAUSE_S):
            await self._actions.until(self.task, lambda: self._found().ended)
        if self._refusals >= _MAX_REFUSALS and not self._found().ended:
            raise error

    async def _wait_for_user(self) -> bool:
        """Whether there was anything to wait for."""
        if obstacle := self._actions.obstacle(self.task):
            await self._save(state=TaskState.NEEDS_INPUT, reason=obstacle)
            await self._actions.until(self.task, lambda: self._actions.obstacle(self.task) != obstacle)
        return obstacle is not None

    async def _note_usage_limit(self) -> bool:
        """Whether the turn ended in one."""
        info, met = self._found().info, self.task.limits_met
        if info.error_kind != "usage_limit":
            return False
        if met >= _MAX_LIMITS_MET:
            raise _TaskFailure(f"session {info.name} has met a usage limit {met} times in a row")
        known = info.resets_at if info.resets_at and info.resets_at > time.time() else None
        pause = _LIMIT_PAUSES_S[min(met, len(_LIMIT_PAUSES_S) - 1)]
        await self._prompt_again(
            CARRY_ON.format(cause="a usage limit"),
            is_attempt=False,
            not_before=known + _RESET_MARGIN_S if known else time.time() + pause,
            limits_met=met + 1,
        )
        return True

    async def _wait_for_reset(self, not_before: float, resets_at: float | None) -> None:
        await self._save(state=TaskState.QUEUED, reason="waits for the usage limit to end", resets_at=resets_at)
        while (left := not_before - time.time()) > 0 and not self._found().ended:
            with trio.move_on_after(min(left, _CLOCK_CHECK_S)):
                await self._actions.until(self.task, lambda: self._found().ended)

    async def _return_to_agent(self, check: TaskCheck) -> None:
        info = self.task.info
        # A shell would run the output as commands.
        if info.attempts >= info.max_attempts or not self.task.for_agent:
            await self.fail(
                f"the check `{one_line(check.command, 80)}` {check.failure} in attempt {info.attempts} of"
                f" {info.max_attempts}; `ccmux task show {self._id}` has its output",
                check_output=check.output,
            )
            return
        output = without_colours(check.output)[-_PROMPT_OUTPUT_CHARACTERS:].strip() or "(nothing)"
        prompt = CHECK_FAILED.format(command=check.command, failure=check.failure, output=output)
        await self._prompt_again(prompt, is_attempt=True, check_output=check.output)

    async def _prompt_again(self, prompt: str, **changes: Any) -> None:
        await self._save(state=TaskState.RUNNING, step=TaskStep.READY, prompt=prompt, **changes)
