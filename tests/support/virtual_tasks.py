"""The real queue, scheduler and runs on a virtual clock, with a made-up disk and made-up sessions.

async with machine.server() as server:      # leaving it is a crash: the disk and the sessions stay
    id = await server.add("text", worktree="a")
"""

import contextlib
import copy
import errno
import itertools
import time
from unittest.mock import Mock

import msgspec
import trio
import trio.testing
from msgspec.structs import replace

from ccmux.config.project import ProjectCommands
from ccmux.config.settings import Tasks
from ccmux.errors import CcmuxError, CheckFailed, NeedsConfirmation, SessionEnded, TurnFailed
from ccmux.events import SessionInfo, TaskChanged, Usage
from ccmux.states import State
from ccmux.wire.driving import Turn
from ccmux.wire.merging import Merged
from ccmux_server.checkouts.records import Landed
from ccmux_server.events.log import EventLog
from ccmux_server.events.segments import Segments
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.sessions.session import BackgroundWork
from ccmux_server.system.expiry import ExpiryClock
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal
from ccmux_server.tasks.budget import Budget
from ccmux_server.tasks.queue import TaskQueue
from ccmux_server.tasks.record import TaskLaunch, TaskLimits, TaskPlace, TaskPlan, TaskRecord, steps_for
from ccmux_server.tasks.scheduler import TaskScheduler
from ccmux_server.tasks.session_actions import TaskSession

EPOCH, TURN_S, CHECK_S, WRITE_S = 1_800_000_000, 10.0, 3.0, 0.5
TURN_TOKENS, TURN_COST = 100, 1.0
_MERGED = Merged(branch="a", target="main", commit="c0ffee")


def run_virtually(test, monkeypatch, tmp_path):
    """A write takes time, and lands halfway through it."""

    async def in_thread(work, *arguments):
        await trio.sleep(WRITE_S / 2)
        result = work(*arguments)
        await trio.sleep(WRITE_S / 2)
        return result

    clock = trio.testing.MockClock(autojump_threshold=0)
    with monkeypatch.context() as patch:
        patch.setattr(trio.to_thread, "run_sync", in_thread)
        patch.setattr(time, "time", lambda: EPOCH + clock.current_time())
        patch.setattr(time, "monotonic", clock.current_time)
        return trio.run(lambda: _with_machine(test, tmp_path), clock=clock)


async def _with_machine(test, folder):
    async with trio.open_nursery() as nursery:
        with trio.fail_after(100 * 86400):
            result = await test(Machine(nursery, folder))
        nursery.cancel_scope.cancel()
    return result


class Disk:
    folder = "tasks"

    def __init__(self):
        self.files, self.full = {}, False

    def load(self):
        records = [msgspec.json.decode(data, type=TaskRecord) for data in self.files.values()]
        return records, max(map(int, self.files), default=0), []

    def write(self, record):
        if self.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        self.files[record.id] = msgspec.json.encode(record)

    def remove(self, id):
        del self.files[id]


class Machine:
    """Also the tasks' actions. `outcomes`, `checks` and `merges` script the next turns, checks and merges."""

    def __init__(self, nursery, folder):
        self.disk, self.parallel, self.max_cost_per_day, self.unread_config = Disk(), 4, None, None
        self.expiry = ExpiryClock(str(folder / "expiry.json"))
        self.sessions, self.obstacles = {}, {}
        self.outcomes, self.checks, self.merges = [], [], []
        self.typed, self.started, self.merged, self.interrupted = [], [], [], []
        self.stopped, self.removed, self.refuses_removal = [], [], None
        self.refuses_fallback = None
        self.files, self.landed_trees, self.findings = {}, [], {}
        """The tree of each branch; those that have landed; and the findings of each review."""
        self._turns = {}
        self._nursery, self._folder = nursery, folder
        self._changed, self._numbers = Signal(), itertools.count(1)

    @contextlib.asynccontextmanager
    async def server(self):
        async with trio.open_nursery() as nursery:
            server = Server(self, nursery, self._folder)
            yield server
            server.die()
            nursery.cancel_scope.cancel()

    def add_session(self, uid, **facts):
        info = SessionInfo(**{"name": uid, "uid": uid, "agent": "claude", "started_at": next(self._numbers)} | facts)
        self.sessions[uid] = TaskSession(info, resumable=True, sent_ids={})
        self._changed.notify()

    def change(self, uid, **facts):
        self.sessions[uid] = self.sessions[uid]._replace(info=replace(self.sessions[uid].info, **facts))
        self._changed.notify()

    def set(self, uid, **facts):
        self.sessions[uid] = self.sessions[uid]._replace(**facts)
        self._changed.notify()

    def spend(self, uid, tokens, cost):
        info = self.sessions[uid].info
        self.change(uid, usage=(info.usage or Usage()) + Usage(output_tokens=tokens), cost=(info.cost or 0) + cost)

    def block(self, uid, obstacle):
        self.obstacles[uid] = obstacle
        if uid in self.sessions:
            self.change(uid, state=State.AWAITING_CONFIRMATION if obstacle else State.IDLE)
        self._changed.notify()

    def reboot(self):
        """The ids of the latest prompts had not reached the disk."""
        self._turns.clear()
        for uid, session in self.sessions.items():
            self.sessions[uid] = session._replace(ended=True, stored=True, sent_ids={})
            self.change(uid, lost=True)

    def new_uid(self):
        return f"s{next(self._numbers)}"

    def view(self, task):
        return self.sessions.get(task.place.uid)

    def take_reason(self, task):
        return None

    def obstacle(self, task):
        return self.obstacles.get(task.place.uid)

    async def wait_until_known(self, task):
        pass

    async def until(self, task, holds):
        await self._changed.until(lambda: not self.view(task) or holds(self.view(task)))

    async def start(self, task, replacing, base):
        await trio.sleep(1)
        self.started.append(task.id)
        self.add_session(task.place.uid)
        await trio.sleep(1)
        return []

    async def start_fallback(self, task):
        await trio.sleep(1)
        if self.refuses_fallback:
            raise self.refuses_fallback
        if (uid := task.handover.to_uid) not in self.sessions:
            self.add_session(uid, agent="codex")
        await trio.sleep(1)
        return self.sessions[uid].info, "Read it.", []

    async def resume(self, task):
        self.add_session(task.place.uid, agent=self.view(task).info.agent)

    async def awaits_setup(self, task):
        return False

    async def wait_until_ready(self, task):
        await trio.sleep(1)
        self._check_free(task)

    def _check_free(self, task):
        if self.view(task).ended:
            raise SessionEnded("ended")
        if self.obstacle(task):
            raise NeedsConfirmation("blocked")

    async def send(self, task, *, wait):
        if task.turn.id not in self.view(task).sent_ids:
            await self.wait_until_ready(task)
            self.view(task).sent_ids[task.turn.id] = True
            self.typed.append(task.turn.prompt or task.plan.text)
            self.change(task.place.uid, error_kind=None, resets_at=None)
            self._turns[task.turn.id] = None
            self.set(task.place.uid, working=True, prompted_at=time.time())
            self._nursery.start_soon(self._turn, copy.deepcopy(task))
            await trio.sleep(1)
        if wait:
            await self._changed.until(lambda: self._turns[task.turn.id] or self.obstacle(task))
            self._check_free(task)
            if isinstance(outcome := self._turns[task.turn.id], CcmuxError):
                raise outcome
        return Turn(session="", uid="", finished=wait, answer=self._turns[task.turn.id] if wait else "")

    async def _turn(self, task):
        """An outcome is an answer, an error, or the facts of an error state."""
        outcome = self.outcomes.pop(0) if self.outcomes else "ok"
        await trio.sleep(TURN_S)
        await self._changed.until(lambda: not self.obstacle(task))
        if self._turns.get(task.turn.id, "lost") is None:
            self._turns[task.turn.id] = TurnFailed("an error") if isinstance(outcome, dict) else outcome
            self.set(task.place.uid, working=False, turn_ended_at=time.time())
            self.spend(task.place.uid, TURN_TOKENS, TURN_COST)
            self.change(task.place.uid, **outcome if isinstance(outcome, dict) else {})

    async def result(self, task):
        """The outcome of the task's latest turn."""
        answer = self._turns.get(task.turn.id)
        return Turn(
            session="", uid="", finished=isinstance(answer, str), answer=answer if isinstance(answer, str) else ""
        )

    async def interrupt(self, task):
        if self._turns.get(task.turn.id, "never begun") is None:
            self.interrupted.append(task.id)
            self._turns[task.turn.id] = CcmuxError("the turn was interrupted")
            self.set(task.place.uid, working=False, turn_ended_at=time.time())

    async def stop(self, task, reason="limit"):
        self.stopped.append(task.id)
        self.set(task.place.uid, ended=True, stopped=True, working=False, background=BackgroundWork(0, 0))
        self.change(task.place.uid, lost=True)

    async def base_for(self, task, built_on):
        return None

    async def first_unlanded(self, task, built_on):
        return next((one for one in built_on if one.id not in self.merged), None)

    async def later_landing(self, task):
        return None

    async def paused_command(self, task):
        return None

    async def remove(self, task):
        await trio.sleep(1)
        if self.refuses_removal:
            raise self.refuses_removal
        self.sessions.pop(task.place.uid, None)
        self._changed.notify()
        await trio.sleep(1)
        self.removed += [task.id] * (task.id not in self.removed)
        return ()

    async def head(self, task):
        return None

    def take(self, task):
        return Mock()

    async def has_work(self, task):
        return True

    async def landing_after_limit(self, task):
        return None

    async def landing_after_lost_target(self, task):
        return None

    async def work_of(self, task):
        return None

    def landing_of(self, task):
        if task.id in self.merged:
            return Landed(key="", by=f"task:{task.id}", at=0, onto="", merged=_MERGED)
        return None

    async def is_checked(self, task):
        return False

    async def check(self, task, lease):
        await trio.sleep(CHECK_S)
        if output := self.checks.pop(0) if self.checks else None:
            raise _check_failed(task.plan.commands.check, output)

    async def merge(self, task, lease):
        await trio.sleep(CHECK_S)
        if outcome := self.merges.pop(0) if self.merges else None:
            raise outcome if isinstance(outcome, CcmuxError) else _check_failed("make", outcome)
        if task.review.passed_tree not in (None, await self.tree(task)):
            raise CcmuxError("it has changed", "tree_changed")
        self.merged.append(task.id)
        self.landed_trees.append(await self.tree(task))
        return _MERGED

    # Reviews. A reviewer's verdict must name the code "c".

    async def until_prompted(self, task, after):
        await self._changed.until(lambda: self.view(task) and self.view(task).prompted_at > after)

    async def tree(self, task):
        return self.files.get(task.plan.branch, "first")

    async def prepare(self, task):
        launch = TaskLaunch(run=task.plan.reviewer, cwd="/repo", worktree="copy", base=None)
        plan = TaskPlan(text="review", title="", steps=steps_for(launches=True, merges=False), launch=launch)
        task.review.tree, task.review.code = await self.tree(task), "c"
        task.review.reviewer = TaskRecord(id=task.id, plan=plan, step=plan.steps[0])

    async def fault_of(self, reviewer):
        return None if reviewer.state == "done" else "failed"

    async def last_screen(self, reviewer):
        return ""

    async def store_findings(self, task, findings, *, sent):
        self.findings[task.review.reviewer.place.uid] = findings

    async def dismiss(self, task):
        await trio.sleep(1)
        self._turns.pop(task.review.reviewer.turn.id, None)
        self.sessions.pop(task.review.reviewer.place.uid, None)
        self._changed.notify()
        await trio.sleep(1)
        task.review.reviewer = None


def _check_failed(command, output):
    error = CheckFailed()
    error.detail, error.facts = output, {"kind": "check", "command": command, "failure": "exited with 1"}
    return error


class Server:
    def __init__(self, machine, nursery, folder):
        self.problems = Problems()
        self.events = EventLog(Segments(str(folder)), self.problems, lambda memo: None)
        self._disk = Disk()
        self._disk.__dict__ = machine.disk.__dict__
        self.queue = TaskQueue(
            self._disk, KeptEnvironments(lambda memo: None), self.events, self.problems, machine.expiry
        )
        self.queue.load()
        budget = Budget(
            self.queue,
            lambda: Tasks(parallel=machine.parallel, max_cost_per_day=machine.max_cost_per_day),
            lambda: machine.unread_config,
        )
        self.scheduler = TaskScheduler(nursery, self.queue, machine, machine, machine, machine, budget)
        nursery.start_soon(self.scheduler.run)

    def die(self):
        """What is shielded from cancellation runs on, but reaches neither the disk nor the log."""
        self._disk.__dict__ = Disk().__dict__
        self.events.publish = lambda event: None

    async def add(
        self,
        text,
        *,
        to=None,
        worktree=None,
        key=None,
        check=None,
        merge=False,
        after=(),
        max_attempts=3,
        on=None,
        remove=False,
        reviewer=(),
        needs_accept=False,
        group=None,
        fallback=(),
        **limits,
    ):
        plan = TaskPlan(
            text=text,
            title=text,
            steps=steps_for(
                launches=bool(worktree),
                merges=merge,
                removes=remove,
                has_reviewer=bool(reviewer),
                needs_accept=needs_accept,
            ),
            reviewer=reviewer,
            group=group,
            fallback=fallback,
            on=on,
            limits=TaskLimits(**limits),
            after=after,
            attempts=max_attempts,
            launch=worktree and TaskLaunch(run=("fake",), cwd="/repo", worktree=worktree, base=None),
            branch=worktree,
            commands=ProjectCommands(check=check),
        )
        place = TaskPlace(session=to, uid=to, may_start=bool(worktree))
        draft = TaskRecord(plan=plan, step=plan.steps[0], key=key, max_attempts=max_attempts, place=place)
        return (await self.queue.add(draft, {}, 0o22)).id

    async def retry(self, id, **limits):
        def change(task):
            task.plan = replace(task.plan, limits=replace(task.plan.limits, **limits))

        await self.scheduler.wait_until_stopped(id)
        for queue_again in (self.queue.retry, self.queue.retry_followers):
            await queue_again(id, {}, 0o22, change)

    async def reaches(self, id, *states):
        await self.queue.changed.until(lambda: self.info(id).state in states or self.info(id).state.ended)
        assert self.info(id).state in states, self.info(id)
        return self.info(id)

    def info(self, id):
        return self.queue.find(id).info

    @property
    def changes(self):
        return [event for event in self.events.recent if isinstance(event, TaskChanged)]

    def states(self, id):
        return [one.task.state for one in self.changes if one.task.id == id and one.task.state != one.previous]
