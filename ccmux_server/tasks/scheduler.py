"""Decides which tasks run: the oldest first, one to a session or a worktree, and only so many in new worktrees."""

import contextlib
import logging
from collections.abc import Callable

import trio

from ccmux.errors import CcmuxError
from ccmux.events import Event, SessionRenamed
from ccmux.states import TaskState
from ccmux_server.tasks.actions import TaskActions
from ccmux_server.tasks.queue import TaskQueue
from ccmux_server.tasks.record import TaskRecord, TaskStep
from ccmux_server.tasks.run import TaskRun

log = logging.getLogger(__name__)

_REMOVE_OLD_INTERVAL_S = 3600.0


class TaskScheduler:
    def __init__(
        self, nursery: trio.Nursery, queue: TaskQueue, actions: TaskActions, parallel: Callable[[], int]
    ) -> None:
        self._nursery = nursery
        self._queue = queue
        self._actions = actions
        self._parallel = parallel
        self._active: dict[str, trio.CancelScope] = {}

    async def run(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                await self._queue.remove_old()
            with trio.move_on_after(_REMOVE_OLD_INTERVAL_S):
                while True:
                    self._begin_what_can()
                    await self._queue.changed.wait()

    async def cancel(self, id: str) -> TaskRecord:
        """Returns once the task's turn or check has stopped."""
        if not self._queue.find(id).info.state.ended:
            scope = self._active.get(id) or self._begin(id)
            scope.cancel()
            await self._queue.changed.until(lambda: self._active.get(id) is not scope)
        task = self._queue.find(id)
        if not task.info.state.ended:
            raise CcmuxError(f"task {id} goes on, since its file cannot be written; `ccmux doctor` says why")
        if task.info.state is not TaskState.CANCELLED:
            raise CcmuxError(f"task {id} has ended already: it is {task.info.state}")
        return task

    async def wait_until_stopped(self, id: str) -> None:
        """A task that has just been cancelled may still be stopping its turn."""
        await self._queue.changed.until(lambda: id not in self._active or not self._queue.find(id).info.state.ended)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, SessionRenamed):
            self._nursery.start_soon(self._rename, event.uid)

    async def _rename(self, uid: str) -> None:
        for task in self._queue:
            if task.info.uid == uid and (session := self._actions.session(task)):
                with contextlib.suppress(CcmuxError):
                    await self._queue.update(task.id, session=session.info.name)

    def _begin_what_can(self) -> None:
        active = [task for id in self._active if (task := self._queue.get(id))]
        held = {place for task in active for place in _places(task)}
        in_worktrees = sum(bool(task.run) for task in active)
        waiting = [task for task in self._queue if not task.info.state.ended and task.id not in self._active]
        for task in sorted(waiting, key=lambda task: not task.begun):
            if self._never_done(task):
                self._begin(task.id)
                continue
            full = task.run and in_worktrees >= self._parallel() and not task.begun
            earlier = (self._queue.find(id).info.state for id in task.info.after)
            if not full and held.isdisjoint(_places(task)) and all(state is TaskState.DONE for state in earlier):
                self._begin(task.id)
                held |= _places(task)
                in_worktrees += bool(task.run)

    def _never_done(self, task: TaskRecord) -> tuple[str, str] | None:
        """The id and the state of a task that this one would wait for in vain."""
        for id in task.info.after:
            earlier = self._queue.get(id)
            if earlier is None or earlier.info.state in (TaskState.FAILED, TaskState.CANCELLED):
                return id, earlier.info.state if earlier else "no longer listed"
        return None

    def _begin(self, id: str) -> trio.CancelScope:
        scope = self._active[id] = trio.CancelScope()
        self._nursery.start_soon(self._run_task, id, scope, self._never_done(self._queue.find(id)), name=f"task {id}")
        return scope

    async def _run_task(self, id: str, scope: trio.CancelScope, never_done: tuple[str, str] | None) -> None:
        run = TaskRun(id, self._queue, self._actions)
        try:
            with scope:
                if never_done:
                    earlier, state = never_done
                    await run.fail(f"it comes after task {earlier}, which is {state}", failed_after=earlier)
                else:
                    await run.run()
            if scope.cancel_called and not run.task.info.state.ended:
                await self._record_cancellation(run.task)
        except Exception as error:  # no task may end the server
            log.exception("task %s failed", id)
            if not run.task.info.state.ended:
                await run.fail(f"the server failed with {error!r}; its log has more")
        finally:
            del self._active[id]
            self._queue.changed.notify()

    async def _record_cancellation(self, task: TaskRecord) -> None:
        """The session is held meanwhile, so that the interrupt cannot reach the next task's turn."""
        with contextlib.suppress(CcmuxError):
            await self._queue.update(task.id, state=TaskState.CANCELLED)
            if task.step in (TaskStep.TYPE, TaskStep.FOLLOW):
                await self._actions.interrupt(task)


def _places(task: TaskRecord) -> set[tuple[str, ...]]:
    """What no other task may use while this one runs."""
    session = {(task.info.uid,)} if task.info.uid else set()
    return {*session, (task.repository, task.info.branch or "")} if task.repository else {*session}
