"""Puts the report together: which tasks belong in it, in which order, and their totals."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

import trio
from msgspec.structs import asdict, replace

from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError
from ccmux.events import Usage
from ccmux.states import TaskState
from ccmux.wire.task_reports import MAX_PERIOD_DAYS, GetReport, ReportedTask, TaskReport, TaskTotals
from ccmux_server.alerts.seen_failures import SeenFailures
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.refusals import RefusalPublisher
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.trust import trusted_commands
from ccmux_server.events.log import EventLog
from ccmux_server.git.worktrees import open_repository
from ccmux_server.operation import Caller, operation
from ccmux_server.report.refusals import LoggedRefusals
from ccmux_server.report.work import with_work
from ccmux_server.system.health import Problems
from ccmux_server.system.lifecycle import Lifecycle
from ccmux_server.tasks.queue import ENDED_KEPT_DAYS, TaskQueue
from ccmux_server.tasks.record import TaskRecord, TaskStep

Number = TypeVar("Number", int, float)

_DAY_S = 86400
_READERS = trio.CapacityLimiter(4)
_AT_WORK = TaskState.RUNNING, TaskState.CHECKING


@operation(stored=True, waits=True, runs_git=True)
async def report(
    queue: TaskQueue,
    seen: SeenFailures,
    publisher: RefusalPublisher,
    checkouts: Checkouts,
    events: EventLog,
    paths: Paths,
    lifecycle: Lifecycle,
    problems: Problems,
    caller: Caller,
    request: GetReport,
) -> TaskReport:
    if not 0 < request.seconds <= MAX_PERIOD_DAYS * _DAY_S:
        raise CcmuxError(f"the period must be longer than nothing, and at most {MAX_PERIOD_DAYS} days")
    since = (until := time.time()) - request.seconds
    known = list(queue)
    records = [
        task
        for task in known
        if task.status.since >= since
        or not task.state.ended
        or (task.state is TaskState.FAILED and not task.failed_after and task.info not in seen)
    ]
    tasks: list[ReportedTask] = []
    refusals = None
    if any(task.plan.sandbox for task in records):
        await publisher.publish_all()
        refusals = await LoggedRefusals.read(events, paths.events)

    async def add(task: TaskRecord) -> None:
        async with _READERS:
            reported = _from_record(task, known, since)
            if refusals and task.plan.sandbox and task.place.folder:
                reported = replace(
                    reported, refused_hosts=refusals.of(task, known, await _listed_hosts(checkouts, caller, task))
                )
            tasks.append(await with_work(reported, task, caller.env) if _has_begun(task) else _untouched(reported))

    async with trio.open_nursery() as nursery:
        for task in records:
            nursery.start_soon(add, task)
    tasks.sort(key=lambda task: (_rank(task), int(task.id)))
    notes = list(problems.lines())
    if lifecycle.once and any(not task.state.ended for task in tasks):
        notes.append("no server is running, so no task goes on; `ccmux server start` starts one")
    if request.seconds > ENDED_KEPT_DAYS * _DAY_S:
        notes.append(f"a task is kept for only {ENDED_KEPT_DAYS} days after its end")
    return TaskReport(since=since, until=until, tasks=tuple(tasks), totals=_totals(tasks), problems=tuple(notes))


def _has_begun(task: TaskRecord) -> bool:
    """Whether an agent may have had its prompt."""
    return bool(task.attempts) or task.step not in (TaskStep.START, TaskStep.READY)


def _from_record(task: TaskRecord, known: Sequence[TaskRecord], since: float) -> ReportedTask:
    reported = ReportedTask(
        **asdict(task.whole()),
        needs_you=task.state is TaskState.FAILED or task.info.waits_for_user,
        earlier=task.status.since < since and task.state not in _AT_WORK,
        refused_hosts=(),
    )
    if not task.results.history:  # it ran under a release that measured no time
        reported = replace(reported, worked_seconds=None)
    before = [one for one in known if one.place.folder == task.place.folder and one.state.ended and _has_begun(one)]
    last = max((one for one in before if one.status.since < task.status.since), key=_ended_at, default=None)
    if last and (work := last.results.work) and work.start != work.tip and not last.results.commit and task.attempts:
        note = f"its commits and lines may include what task {last.id} left in the same worktree"
        reported = replace(reported, notes=(*reported.notes, note))
    return reported


def _ended_at(task: TaskRecord) -> float:
    return task.status.since


def _untouched(task: ReportedTask) -> ReportedTask:
    """A task that no agent has seen is known to have done and cost nothing."""
    nothing = dict.fromkeys(("commits", "subjects", "tests_added", "tests_changed", "tests_deleted"), ())
    zeros = dict.fromkeys(("files_changed", "lines_added", "lines_removed"), 0)
    return replace(
        task, **nothing, **zeros, uncommitted=False, merged_since=False, usage=Usage(), cost=0.0, worked_seconds=0.0
    )


def _rank(task: ReportedTask) -> int:
    if task.needs_you:
        return int(task.state.ended)
    if task.state is not TaskState.CANCELLED and (task.tests_deleted or task.tests_changed or task.refused_hosts):
        return 2
    return 3 if not task.state.ended else 4 if task.state is TaskState.DONE else 5


def _totals(tasks: Sequence[ReportedTask]) -> TaskTotals:
    counted = [task for task in tasks if not task.earlier]
    # One merge can finish several tasks of a worktree.
    landed = list({(task.repository, task.commit): task for task in counted if task.commit}.values())
    unknown: dict[str, tuple[str, ...]] = {}

    def total(name: str, among: Sequence[ReportedTask], part: Callable[[ReportedTask], Number | None]) -> Number | None:
        parts = [value for task in among if (value := part(task)) is not None]
        lacking = (task for task in among if part(task) is None or (name == "cost" and task.unpriced_models))
        if ids := sorted((task.id for task in lacking), key=int):
            unknown[name] = tuple(ids)
        return None if ids and not any(parts) else round(sum(parts), 6)

    return TaskTotals(
        states=dict(Counter(task.state.value for task in tasks)),
        commits=total("commits", landed, lambda task: None if task.commits is None else len(task.commits)),
        lines_added=total("lines_added", landed, lambda task: task.lines_added),
        lines_removed=total("lines_removed", landed, lambda task: task.lines_removed),
        cost=total("cost", counted, lambda task: task.cost),
        tokens=total("tokens", counted, lambda task: task.usage.total if task.usage else None),
        worked_seconds=total("worked_seconds", counted, lambda task: task.worked_seconds),
        unknown=unknown,
    )


async def _listed_hosts(checkouts: Checkouts, caller: Caller, task: TaskRecord) -> Sequence[str]:
    """Those that its repository allows by now."""
    with contextlib.suppress(CcmuxError):
        repository = await open_repository(await git_in(caller, task.plan.repository))
        return (await trusted_commands(checkouts, repository)).sandbox.hosts
    return ()
