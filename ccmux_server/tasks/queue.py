"""All tasks. A change is stored first and published then, so nobody is told of what a crash could take back."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping

import trio
from msgspec.structs import replace

from ccmux.base.limits import MIB
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import TaskChanged, TaskInfo, TaskRemoved
from ccmux.states import TaskState
from ccmux_server.events.log import EventLog
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.system.expiry import ExpiryClock
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import KeyedLocks, Signal
from ccmux_server.tasks.record import TaskRecord, TaskStatus
from ccmux_server.tasks.store import TaskStore

MAX_TASKS = 1000
MAX_CHARACTERS = 64 * MIB
ENDED_KEPT_DAYS = 30
OWN_GROUP = "own"
"""The group of a draft that is the first of its group, and has no id yet."""

TaskChange = Callable[[TaskRecord], None]


class TaskNotStored(CcmuxError):
    """The disk refused a change, so the task is as it was."""


class TaskQueue:
    def __init__(
        self,
        store: TaskStore,
        environments: KeptEnvironments,
        events: EventLog,
        problems: Problems,
        expiry: ExpiryClock,
    ) -> None:
        self.environments = environments
        self.changed = Signal()
        self._store = store
        self._expiry = expiry
        self._events = events
        self._problems = problems
        self._records: dict[str, TaskRecord] = {}
        self._last_id: int | None = None
        """None if the folder cannot be listed, since any id may then be in use."""
        self._locks = KeyedLocks()
        self._listing = trio.StrictFIFOLock()
        """Held to add, retry or remove tasks."""

    def __iter__(self) -> Iterator[TaskRecord]:
        return iter(list(self._records.values()))

    def infos(self) -> tuple[TaskInfo, ...]:
        return tuple(record.info for record in self._records.values())

    def get(self, id: str) -> TaskRecord | None:
        return self._records.get(id)

    def find(self, id: str) -> TaskRecord:
        if (record := self.get(id)) is None:
            raise NotFound(f"no task has the id {one_line(id, 40)!r}; `ccmux task ls` lists them")
        return record

    def built_on(self, task: TaskRecord) -> list[TaskRecord]:
        """The tasks whose work its branch starts from, the nearest first, as far as they are still listed."""
        earlier = self.get(task.plan.on or "")
        chain = []
        while earlier:
            chain.append(earlier)
            earlier = self.get(earlier.plan.on or "")
        return chain

    def with_key(self, key: str | None) -> TaskRecord | None:
        return next((record for record in self._records.values() if key and record.key == key), None)

    def load(self) -> None:
        try:
            records, self._last_id, problems = self._store.load()
        except OSError as error:
            records, problems = [], [f"cannot read {self._store.folder}: {error.strerror}"]
        self._problems.replace("stored tasks", problems)
        self._records = {record.id: record for record in records}
        # The last server may have died between storing a change and publishing it.
        recent = self._events.recent
        published = {event.task.id: event.task for event in recent if isinstance(event, TaskChanged)}
        oldest = recent[0].seq if recent else 0
        for record in records:
            if (told := published.get(record.id)) != record.info and record.seq + 1 >= oldest:
                self._events.publish(TaskChanged(task=record.info, previous=told.state if told else None))

    async def add(self, draft: TaskRecord, env: Mapping[str, str], umask: int) -> TaskRecord:
        """Gives it the next id."""
        async with self._listing:
            if earlier := self.with_key(draft.key):
                return earlier
            if self._last_id is None:
                raise CcmuxError(f"cannot read {self._store.folder}; fix it, and run `ccmux server restart`")
            for id in draft.plan.earlier:
                self._check_can_be_done(id)
            await self._remove_old(room_for=draft)
            self._last_id += 1
            now = time.time()
            record = replace(draft, id=str(self._last_id), created_at=now, status=TaskStatus(since=now))
            if record.plan.group == OWN_GROUP:
                record.plan = replace(record.plan, group=record.id)
            self.environments.keep(record.id, env, umask)
            try:
                return await self._commit(record)
            except TaskNotStored:
                self.environments.forget(record.id)
                raise

    async def put(self, record: TaskRecord) -> None:
        """Stores a task as it is now. The caller keeps its own copy, and may go on changing that."""
        async with self._locks.holding(record.id):
            if record != replace(self.find(record.id), seq=record.seq):
                await self._commit(copy.deepcopy(record))

    async def update(self, id: str, change: TaskChange) -> TaskRecord:
        """Applies `change` to a copy of the task. If that cannot be stored, the task is as it was."""
        async with self._locks.holding(id):
            record = copy.deepcopy(before := self.find(id))
            change(record)
            return before if record == before else await self._commit(record)

    async def retry(self, id: str, env: Mapping[str, str], umask: int, change: TaskChange) -> TaskRecord:
        """Queues a task again after the `change`. `retry_followers` does so for those that failed because of it."""
        async with self._listing:
            record = self.find(id)
            if record.state not in (TaskState.FAILED, TaskState.CANCELLED):
                way_on = ", so reply to its agent" * record.status.can_accept
                raise CcmuxError(f"task {id} is {record.state}; only a failed or cancelled one can be retried{way_on}")
            for earlier in record.plan.earlier:
                self._check_can_be_done(earlier)
            return await self._queue_again(id, env, umask, change)

    async def retry_followers(self, id: str, env: Mapping[str, str], umask: int, change: TaskChange) -> None:
        async with self._listing:
            again = {id}
            for later in self:
                if later.failed_after in again and later.state is TaskState.FAILED:
                    await self._queue_again(later.id, env, umask, change)
                    again.add(later.id)

    async def remove_old(self) -> None:
        async with self._listing:
            await self._remove_old(room_for=None)

    async def _queue_again(self, id: str, env: Mapping[str, str], umask: int, change: TaskChange) -> TaskRecord:
        def queue_again(record: TaskRecord) -> None:
            record.queue_again()
            change(record)

        self.environments.keep(id, env, umask)
        return await self.update(id, queue_again)

    def _check_can_be_done(self, id: str) -> None:
        if (state := self.find(id).state) in (TaskState.FAILED, TaskState.CANCELLED):
            raise CcmuxError(f"task {id} is {state}, so nothing can come after it; run `ccmux task retry {id}` first")

    async def _commit(self, record: TaskRecord) -> TaskRecord:
        before = self._records.get(record.id)
        is_news = before is None or before.info != record.info
        record.seq = before.seq if before and not is_news else self._events.seq
        with trio.CancelScope(shield=True):  # what reaches the disk must also be listed
            try:
                await trio.to_thread.run_sync(self._store.write, record)
            except OSError as error:
                problem = f"cannot write to {self._store.folder}: {error.strerror}"
                self._problems.set("tasks", f"{problem}; tasks wait until that is fixed")
                raise TaskNotStored(f"{problem}; nothing was changed") from None
        self._problems.clear("tasks")
        self._records[record.id] = record
        if record.state.ended:
            self.environments.forget(record.id)
        if is_news:
            self._events.publish(TaskChanged(task=record.info, previous=before.state if before else None))
            self.changed.notify()
        return record

    async def _remove_old(self, room_for: TaskRecord | None) -> None:
        """The newest task stays, so that its id is not given again, and so does one that another may wait for."""
        records = [*self, room_for] if room_for else list(self)
        needed = {id for record in records if record.state is not TaskState.DONE for id in record.plan.earlier}
        unfinished = (record for record in records if record.state is not TaskState.DONE and record.plan.on)
        needed |= {earlier.id for record in unfinished for earlier in self.built_on(record)}
        needed.add(str(self._last_id))
        spare = [record for record in records if record.state.ended and record.id not in needed]
        count, size = len(records), sum(record.size for record in records)
        if room_for and (count - len(spare) > MAX_TASKS or size - sum(one.size for one in spare) > MAX_CHARACTERS):
            raise CcmuxError(
                f"the queue is at its limit of {MAX_TASKS} tasks or {MAX_CHARACTERS // MIB} MiB of text; wait for"
                " some, or cancel them"
            )
        for record in sorted(spare, key=lambda record: record.status.since):
            too_old = self._expiry.is_older(record.status.since, days=ENDED_KEPT_DAYS)
            if count <= MAX_TASKS and size <= MAX_CHARACTERS and not too_old:
                break
            async with self._locks.holding(record.id):
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(self._store.remove, record.id)
                del self._records[record.id]
                self._events.publish(TaskRemoved(id=record.id))
            count, size = count - 1, size - record.size
