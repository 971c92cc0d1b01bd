"""Turns a request to add a task into a task with its plan, and refuses options that do not go together."""

import trio
from msgspec.structs import replace

from ccmux.base.limits import MAX_ATTEMPTS
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, SessionEnded
from ccmux.events import SessionInfo
from ccmux.states import State
from ccmux.wire.tasks import AddTaskWithTerms, RetryTaskWithLimits, check_limits
from ccmux_server.agents import unattended
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.driving.prompts import clean_text
from ccmux_server.operation import Caller
from ccmux_server.sessions import spawning
from ccmux_server.sessions.settings import Settings
from ccmux_server.tasks import planning
from ccmux_server.tasks.budget import Budget
from ccmux_server.tasks.pull_actions import TaskPulls
from ccmux_server.tasks.queue import TaskQueue
from ccmux_server.tasks.record import TaskLaunch, TaskLimits, TaskPlan, TaskRecord, steps_for
from ccmux_server.tasks.reviewer_actions import TaskReviewers
from ccmux_server.tasks.session_actions import TaskSessions

_MAX_AFTER = 100
_MAX_RUNS = 10
_MAX_CHECK_CHARACTERS = 4000
_MAX_KEY_CHARACTERS = 64
_TITLE_CHARACTERS = 72
_UNCHECKED = "nothing will check this work before it is merged; add --check, or a `check` to .ccmux.yaml"


class TaskDrafts:
    def __init__(
        self,
        queue: TaskQueue,
        checkouts: Checkouts,
        sessions: TaskSessions,
        reviewers: TaskReviewers,
        pulls: TaskPulls,
        settings: Settings,
        budget: Budget,
    ) -> None:
        self._queue = queue
        self._checkouts = checkouts
        self._sessions = sessions
        self._reviewers = reviewers
        self._pulls = pulls
        self._settings = settings
        self._budget = budget

    async def draft(self, caller: Caller, request: AddTaskWithTerms) -> TaskRecord:
        """The task as it is to be queued. It has no id yet."""
        settings = self._settings
        _check_options(request)
        settings.refresh()
        if problem := settings.config_problem:
            raise CcmuxError(f"no task is added while the config cannot be read, since it may hold a limit: {problem}")
        if request.unattended is None:
            request = replace(request, unattended=request.to is None and settings.config.tasks.unattended)
        if request.fallback is None:
            request = replace(request, fallback=tuple(map(to_wire, settings.config.tasks.fallback_command)))
        task = _unplanned(caller, request)
        if request.to is not None:
            await self._plan_in_session(caller, task, request.to)
        else:
            await self._plan_in_worktree(caller, task, request)
        if task.plan.reviewer:
            await self._check_reviewer(caller, task)
        if task.plan.fallback:
            await self._check_fallback(caller, task)
        if task.plan.pushes:
            await self._pulls.check_has_forge(caller, task)
            place = task.plan.repository, task.plan.branch  # what an earlier task there was told is not told again
            earlier = (one for one in self._queue if (one.plan.repository, one.plan.branch) == place)
            task.pull.handled = list({key: None for one in earlier for key in one.pull.handled if " " in key})
        if task.plan.merges and not (task.plan.commands.check or task.plan.is_reviewed):
            task.add_notes([_UNCHECKED])
        return task

    async def _plan_in_session(self, caller: Caller, task: TaskRecord, name: str) -> None:
        await planning.plan_in_session(self._checkouts, caller, task, live_session(self._checkouts, name, task.plan))
        # Of a session that is starting or lost, it shows before the prompt is typed.
        if (session := self._sessions.view(task)) and (session.info.agent or session.info.state is State.IDLE):
            self._budget.check_can_count(task, session.info.agent, None if session.model_has_price else session.model)

    async def _plan_in_worktree(self, caller: Caller, task: TaskRecord, request: AddTaskWithTerms) -> None:
        cwd, settings = caller.absolute(request.cwd), self._settings
        if not (run := request.run):
            words = await planning.repository_agent(self._checkouts, caller, cwd) or settings.config.tasks.command
            run = tuple(map(to_wire, words))
        launch = TaskLaunch(run=run, cwd=cwd, worktree=request.worktree or "", base=request.base)
        await planning.plan_in_worktree(self._checkouts, caller, task, launch, self._queue)
        if agent := planning.agent_of(settings.registry, run):
            self._budget.check_can_count(task, agent)
        if task.plan.sandbox:
            await self._sessions.check_sandbox(caller, task.plan)

    async def _check_fallback(self, caller: Caller, task: TaskRecord) -> None:
        """What would keep it from taking over in the night is refused now."""
        plan, registry = task.plan, self._settings.registry
        words, folder = list(map(from_wire, plan.fallback)), plan.launch.cwd if plan.launch else task.place.folder
        try:
            await trio.to_thread.run_sync(spawning.find_program, words[0], caller.env, from_wire(folder))
            if plan.unattended:
                await trio.to_thread.run_sync(unattended.with_option, registry, words, None)
            if agent := planning.agent_of(registry, plan.fallback):
                self._budget.check_can_count(task, agent)
        except CcmuxError as error:
            raise CcmuxError(f"that fallback cannot be used: {error}") from None

    async def _check_reviewer(self, caller: Caller, task: TaskRecord) -> None:
        plan = self._reviewers.plan_for(task)
        assert plan.launch
        await trio.to_thread.run_sync(
            spawning.find_program, from_wire(plan.launch.run[0]), caller.env, from_wire(plan.launch.cwd)
        )
        if agent := planning.agent_of(self._settings.registry, plan.launch.run):
            self._budget.check_can_count(task, agent)
        try:
            await self._sessions.check_sandbox(caller, plan)
        except CcmuxError as error:
            if error.problem:
                raise
            raise CcmuxError(f"a reviewer runs in a sandbox, so that it can change nothing, but {error}") from None


def one_for_each_agent(request: AddTaskWithTerms) -> list[AddTaskWithTerms]:
    """Rival tasks that would merge wait for the user to choose one."""
    if len(request.key or "") > _MAX_KEY_CHARACTERS:
        raise CcmuxError(f"the key is over {_MAX_KEY_CHARACTERS} characters; give a shorter one")
    if not request.other_runs:
        return [request]
    runs = (request.run, *request.other_runs)
    if request.worktree is None or not all(runs) or len(runs) > _MAX_RUNS:
        raise CcmuxError(f"several agents need --worktree, and 2 to {_MAX_RUNS} commands of which none is empty")
    each = replace(request, other_runs=(), needs_accept=request.needs_accept or request.merge or request.pr)
    return [
        replace(each, run=run, worktree=f"{request.worktree}-{number}", key=request.key and f"{request.key} {number}")
        for number, run in enumerate(runs, 1)
    ]


def live_session(checkouts: Checkouts, name: str, plan: TaskPlan) -> SessionInfo:
    """A lost one will do: the task waits until it is resumed."""
    session = checkouts.sessions.find(name)
    if session.has_ended and not session.info.lost:
        raise SessionEnded(f"session {session.name} has ended", "session_ended", session=session.name)
    if plan.delivers_a_tree and session.info.worktree is None:
        what = "merge" if plan.merges else "push" if plan.pushes else "review"
        raise CcmuxError(f"session {session.name} has no worktree, so there is nothing to {what}; use --worktree")
    return session.info


def limits_in(request: AddTaskWithTerms | RetryTaskWithLimits) -> TaskLimits:
    check_limits(request.max_cost, request.max_tokens, request.max_time)
    return TaskLimits(request.max_cost, request.max_tokens, request.max_time)


def _unplanned(caller: Caller, request: AddTaskWithTerms) -> TaskRecord:
    text = clean_text(request.text)
    plan = TaskPlan(
        text=text,
        title=one_line(text.lstrip()[:1000].partition("\n")[0], _TITLE_CHARACTERS),
        steps=steps_for(
            launches=request.to is None,
            merges=request.merge,
            removes=request.remove,
            has_reviewer=bool(request.reviewer),
            needs_accept=request.needs_accept,
            pushes=request.pr,
        ),
        after=tuple(dict.fromkeys(request.after)),
        on=request.on,
        attempts=request.attempts,
        limits=limits_in(request),
        sandbox=request.sandbox or bool(request.unattended),
        unattended=bool(request.unattended),
        own_check=request.check,
        reviewer=request.reviewer,
        fallback=request.fallback or (),
        draft=request.draft,
        issue=request.issue,
    )
    return TaskRecord(plan=plan, step=plan.steps[0], key=request.key, by=caller.who, max_attempts=request.attempts)


def _check_options(request: AddTaskWithTerms) -> None:
    if (request.to is None) == (request.worktree is None):
        raise CcmuxError("a task needs either --to or --worktree; give one of them")
    if request.to is not None and (request.run or request.base is not None):
        raise CcmuxError("--run and --base are for a task with --worktree; leave them out")
    if request.on is not None and (request.to is not None or request.base is not None):
        raise CcmuxError("--on says where a new --worktree starts, so it goes with neither --to nor --base")
    if request.merge and request.pr:
        raise CcmuxError("the work can land either with --merge or with --pr; give one of them")
    if request.draft and not request.pr:
        raise CcmuxError("--draft is for a pull request; add --pr")
    if request.issue is not None and not 0 < request.issue < 2**31:
        raise CcmuxError(f"no issue can have the number {request.issue}")
    if request.remove and not (request.merge or request.pr):
        raise CcmuxError("--remove acts once the task's work has landed; add --merge or --pr")
    if not 1 <= request.attempts <= MAX_ATTEMPTS:
        raise CcmuxError(f"a task cannot have {request.attempts} attempts; give 1 to {MAX_ATTEMPTS}")
    if len(request.after) > _MAX_AFTER:
        raise CcmuxError(f"a task can come after at most {_MAX_AFTER} others; name fewer")
    if (check := request.check) is not None and (not check.strip() or "\0" in check):
        raise CcmuxError("the check is empty or holds a NUL; give a command line")
    if len(check or "") > _MAX_CHECK_CHARACTERS:
        raise CcmuxError(f"the check is over {_MAX_CHECK_CHARACTERS} characters; put it in a script")
