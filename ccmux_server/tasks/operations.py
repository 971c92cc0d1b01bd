"""The operations that add, list, wait for, accept, cancel and retry tasks."""

import copy

import trio
from msgspec.structs import asdict, replace

from ccmux.errors import CcmuxError, NoServer, TimedOut
from ccmux.states import TaskState
from ccmux.wire.tasks import (
    AcceptTask,
    AcceptTree,
    AddTask,
    AddTaskWithTerms,
    CancelTask,
    ListTasks,
    RetryTask,
    RetryTaskWithLimits,
    ShowTask,
    TaskList,
    TaskReply,
    WaitTasks,
)
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.operation import Caller, operation
from ccmux_server.system.health import Problems
from ccmux_server.system.lifecycle import Lifecycle
from ccmux_server.system.timing import timeout_seconds
from ccmux_server.tasks import accepting, planning
from ccmux_server.tasks.budget import limit_reached
from ccmux_server.tasks.drafting import TaskDrafts, limits_in, live_session, one_for_each_agent
from ccmux_server.tasks.queue import OWN_GROUP, TaskQueue
from ccmux_server.tasks.record import TaskRecord
from ccmux_server.tasks.scheduler import TaskScheduler


class TaskOperations:
    def __init__(
        self, queue: TaskQueue, scheduler: TaskScheduler, checkouts: Checkouts, lifecycle: Lifecycle, problems: Problems
    ) -> None:
        self._queue = queue
        self._scheduler = scheduler
        self._checkouts = checkouts
        self._lifecycle = lifecycle
        self._problems = problems

    @operation()
    async def add(self, drafts: TaskDrafts, caller: Caller, asked: AddTask | AddTaskWithTerms) -> TaskReply:
        """The tasks of a group are all planned before the first is added, so that a refusal adds none."""
        requests = one_for_each_agent(AddTaskWithTerms(**asdict(asked)))
        planned = [self._queue.with_key(one.key) or await drafts.draft(caller, one) for one in requests]
        added: list[TaskRecord] = []
        for task in planned:
            if len(planned) > 1:
                task = replace(task, plan=replace(task.plan, group=added[0].id if added else OWN_GROUP))
            added.append(await self._queue.add(task, caller.env, caller.umask))
        reply = self._reply(added[0])
        return replace(reply, problems=(*reply.problems, *reply.task.notes))

    @operation(stored=True)
    async def list_tasks(self, request: ListTasks) -> TaskList:
        return TaskList(tasks=self._queue.infos(), problems=self._problem_lines())

    @operation(stored=True)
    async def show(self, request: ShowTask) -> TaskReply:
        return self._reply(self._queue.find(request.id))

    @operation(stored=True, waits=True)
    async def wait(self, request: WaitTasks) -> TaskList:
        seconds, tasks = timeout_seconds(request.timeout), [self._queue.find(id) for id in request.ids]
        if self._lifecycle.once and not all(task.state.ended for task in tasks):
            raise NoServer("no server is running; `ccmux server start` starts one")
        with trio.move_on_after(seconds):
            while left := [id for id in request.ids if not self._queue.find(id).state.ended]:
                await self._queue.changed.until(lambda: self._queue.find(left[-1]).state.ended)
        infos = tuple(self._queue.find(id).info for id in request.ids)
        first = next((info for info in infos if not info.state.ended), None)
        if first and all(info.state is TaskState.DONE for info in infos if info.state.ended):
            raise TimedOut(f"task {first.id} is still {first.state}{f': {first.reason}' if first.reason else ''}")
        return TaskList(tasks=infos)

    @operation()
    async def accept(self, caller: Caller, request: AcceptTask | AcceptTree) -> TaskReply:
        task = self._queue.find(request.id)
        if task.state is TaskState.IN_REVIEW and caller.who == f"session:{task.place.uid}":
            raise CcmuxError(f"task {task.id} is this very session's work, so accept it from elsewhere")
        shown = request.tree if isinstance(request, AcceptTree) else None
        return self._reply(await self._scheduler.accept(request.id, shown))

    @operation(stored=True)
    async def cancel(self, request: CancelTask) -> TaskReply:
        return self._reply(await self._scheduler.cancel(request.id))

    @operation()
    async def retry(self, caller: Caller, request: RetryTask | RetryTaskWithLimits) -> TaskReply:
        old = self._queue.find(request.id)
        accepting.check_none_was_chosen_instead(old, self._queue)
        new, limits = copy.deepcopy(old), old.plan.limits
        if isinstance(request, RetryTaskWithLimits):
            limits = replace(limits, **{name: value for name, value in asdict(limits_in(request)).items() if value})
        new.plan = replace(new.plan, limits=limits)
        if (
            old.state in (TaskState.FAILED, TaskState.CANCELLED)
            and old.needs_a_prompt
            and (error := limit_reached(new))
        ):
            raise error
        needs_session = not old.plan.launch and not old.step.is_after_the_turn and old.state is not TaskState.DONE
        if needs_session and (same := self._checkouts.sessions.get(old.place.uid or "")):
            live_session(self._checkouts, same.uid, old.plan)
        elif needs_session:  # its session is gone, so one that has that name now takes the task, from its start
            session = live_session(self._checkouts, old.place.session or "", old.plan)
            await planning.plan_in_session(self._checkouts, caller, new, session)
        commands = await planning.refresh_commands(self._checkouts, caller, new)

        def change(task: TaskRecord) -> None:
            would_lose_sandbox = task.plan.sandbox and not new.plan.sandbox
            if task.place.uid == old.place.uid != new.place.uid and not would_lose_sandbox:
                task.place, task.turn.prompt, task.turn.is_attempt = copy.copy(new.place), None, True
                there = ("repository", "branch", "target", "sandbox", "unattended")
                task.plan = replace(task.plan, **{name: getattr(new.plan, name) for name in there})
            if task.id == old.id:
                task.plan = replace(task.plan, commands=commands, limits=limits)

        await self._scheduler.wait_until_stopped(old.id)
        retried = await self._queue.retry(old.id, caller.env, caller.umask, change)
        await self._queue.retry_followers(old.id, caller.env, caller.umask, change)
        return self._reply(retried)

    def _reply(self, task: TaskRecord) -> TaskReply:
        return TaskReply(task=task.whole(), problems=self._problem_lines())

    def _problem_lines(self) -> tuple[str, ...]:
        lines = self._problems.lines()
        if self._lifecycle.once and any(not task.state.ended for task in self._queue):
            return (*lines, "no server is running, so no task goes on; `ccmux server start` starts one")
        return lines
