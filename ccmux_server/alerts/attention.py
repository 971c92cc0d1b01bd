"""Decides what needs the user, so that every interface shows the same.

A session's `attention` is the first of these that holds:

| Attention | While                                                  | Until                                        |
| --------- | ------------------------------------------------------ | -------------------------------------------- |
| `waiting` | A dialog is open, or a task or a prompt is held up     | That is answered                             |
| `failed`  | Its agent, its merge or one of its tasks has failed    | The user sees to it                          |
| `done`    | A turn or a task has finished with nobody looking      | The user sees to it, or the agent works again |

The user sees to a session by looking at it, by sending it a prompt, or by merging its work. A task whose work has not
landed is `failed` again after each turn that finishes with nobody looking. While a task is under way, the agent's turns
and errors and the task's merge are the task's to report. A task with no session has an `attention` of its own.

What is decided is published as an event, which makes it a part of the session's stored record. A failed task needs the
user unless `SeenFailures` lists it, so a crash can bring a failure back but cannot hide one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ccmux.base.message import Done
from ccmux.base.text import one_line
from ccmux.detect.reading import ACTIVITY_CONFIDENCE
from ccmux.errors import NotFound
from ccmux.events import (
    Alert,
    AttentionChanged,
    Event,
    MergeChanged,
    PromptSent,
    QueueChanged,
    SessionInfo,
    SessionRemoved,
    SessionStarted,
    StateChanged,
    TaskAttentionChanged,
    TaskChanged,
    TaskInfo,
    TaskRemoved,
    UnseenFailure,
)
from ccmux.states import State, TaskState
from ccmux.wire.preview import ListUrgentTasks, MarkTaskSeen
from ccmux.wire.session_table import after
from ccmux.wire.tasks import TaskList
from ccmux_server.alerts.alerts import LEFT_IN_MID_TURN
from ccmux_server.alerts.seen_failures import SeenFailures
from ccmux_server.events.log import EventLog
from ccmux_server.operation import operation
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.session import Session

_TURN_FINISHED = "its turn has finished"
_MERGE_FAILURES = "conflict", "check_failed", "failed"


@dataclass(slots=True)
class _Marks:
    """What has happened to a session, apart from its dialog and the states of its tasks."""

    failure: UnseenFailure | None = None
    done: str | None = None
    """What has finished."""
    merging_into: str | None = None
    merged_into: str | None = None

    @classmethod
    def stored_in(cls, info: SessionInfo) -> "_Marks":
        return cls(
            failure=info.failure if info.failure and info.failure.source != "task" else None,
            done=info.attention_reason if info.attention == "done" else None,
            merged_into=info.work_target if info.work == "merged" else None,
        )


class Attention:
    def __init__(
        self,
        events: EventLog,
        sessions: SessionRegistry,
        seen: SeenFailures,
        follows_a_failure: Callable[[str], object],
    ) -> None:
        self.of_tasks: dict[str, str] = {}
        """The attention of each task that needs the user and has no session to show that."""
        self._events = events
        self._sessions = sessions
        self._seen = seen
        self._follows_a_failure = follows_a_failure
        self._marks: defaultdict[str, _Marks] = defaultdict(_Marks)
        self._tasks: dict[str, TaskInfo] = {}
        # By the uid of their session and then by id, so that no event has to look at all tasks. The latest comes last.
        self._under_way: dict[str | None, dict[str, TaskInfo]] = {}
        self._failed: dict[str | None, dict[str, TaskInfo]] = {}

    def start(self, tasks: Iterable[TaskInfo]) -> None:
        """Call it once the sessions and the tasks are loaded."""
        self._seen.load()
        for task in sorted(tasks, key=lambda task: task.state_since):
            self._index(task)
            if attention := self._own_attention(task):
                self.of_tasks[task.id] = attention
        for session in self._sessions:
            info = session.info
            marks = self._marks[session.uid] = _Marks.stored_in(info)
            # A record from before there was `attention` has only `unseen`. So has one that a task has stopped.
            if info.unseen and info.attention_since is None and not info.lost and session.uid not in self._under_way:
                self._note_end_of_turn(marks, info, failed=info.state is State.ERROR)
            self._publish(session)
        self._events.listeners.append(self._handle_event)
        self._sessions.on_seen.append(self._handle_look)

    @operation(stored=True)
    async def list_urgent_tasks(self, request: ListUrgentTasks) -> TaskList:
        return TaskList(tasks=tuple(self._tasks[id] for id in self.of_tasks))

    @operation(stored=True)
    async def mark_task_seen(self, request: MarkTaskSeen) -> Done:
        if (task := self._tasks.get(request.id)) is None:
            raise NotFound(f"no task has the id {one_line(request.id, 40)!r}")
        self._see_to_task(task)
        self._publish_for(task.uid)
        await self._seen.save()
        return Done()

    def still_matters(self, alert: Alert, cause: Event) -> bool:
        """Whether the user has yet to answer, or to see to, what the alert told of."""
        session = self._sessions.get(alert.uid)
        if alert.task and (task := self._tasks.get(alert.task)):
            has_failed = task.id in self._failed.get(task.uid, ())
            return has_failed if alert.reason == "failed" else task.waits_for_user
        if alert.task or session is None:
            return False
        info = session.info
        if alert.reason == "needs_input":
            asked = cause.confirmation if isinstance(cause, StateChanged) else None
            is_the_same = not (asked and info.confirmation) or asked.id == info.confirmation.id
            return info.state is State.AWAITING_CONFIRMATION and is_the_same
        if session.uid in self._under_way:  # its turns leave no mark
            return isinstance(cause, StateChanged) and info.state is cause.state and info.unseen
        marks = self._marks[session.uid]
        return bool(marks.failure if alert.reason == "failed" else marks.done)

    # What happens

    def has_running_task(self, uid: str) -> bool:
        return any(task.state is TaskState.RUNNING for task in self._under_way.get(uid, {}).values())

    def _handle_event(self, event: Event) -> None:
        match event:
            case TaskChanged():
                self._handle_task(event.task)
            case TaskRemoved():
                self._seen.forget(event.id)
                self.of_tasks.pop(event.id, None)
                if task := self._unindex(event.id):
                    self._publish_for(task.uid)
            case MergeChanged():
                for session in self._sessions:
                    if session.info.worktree == event.path:
                        self._handle_merge(session, event)
            case SessionRemoved():
                self._see_to(event.uid)
                del self._marks[event.uid]
                self._publish_tasks_of(event.uid)
            case QueueChanged():
                self._publish_for(event.uid)
            case SessionStarted() | StateChanged() | PromptSent() | Alert() if found := self._sessions.get(event.uid):
                self._handle_session(found, event)

    def _handle_session(self, session: Session, event: SessionStarted | StateChanged | PromptSent | Alert) -> None:
        marks = self._marks[session.uid]
        source = marks.failure and marks.failure.source
        match event:
            case SessionStarted():
                marks.failure = None if source == "exit" else marks.failure
                self._publish_tasks_of(session.uid)
            case StateChanged() if event.agent and event.state.busy and event.confidence > ACTIVITY_CONFIDENCE:
                marks.failure = None if source == "turn" else marks.failure
                marks.done = marks.merged_into = None
            case PromptSent() if any(one.id == event.id for one in session.info.queued):
                pass  # it was queued earlier, and the user has not seen what has happened since
            case PromptSent() if not event.by.startswith("task:"):
                self._see_to(session.uid)
            case Alert(task=None) if event.text.endswith(LEFT_IN_MID_TURN) and session.uid not in self._under_way:
                marks.failure = UnseenFailure("turn", LEFT_IN_MID_TURN)
            case Alert(task=None, reason="finished" | "failed") if session.uid not in self._under_way:
                self._note_end_of_turn(marks, session.info, failed=event.reason == "failed")
        self._publish(session)

    def _note_end_of_turn(self, marks: _Marks, info: SessionInfo, *, failed: bool) -> None:
        if not failed:
            marks.done = _TURN_FINISHED
            self._recall_unlanded_task(info.uid)
        elif info.state is State.EXITED:
            marks.failure = UnseenFailure("exit", f"its agent has ended: {info.description}")
        else:
            marks.failure = UnseenFailure("turn", info.description or "its turn ended in an error")

    def _recall_unlanded_task(self, uid: str) -> None:
        """A turn that mends a failed task's work does not land it, so the session must not look finished."""
        own = (task for task in self._tasks.values() if task.uid == uid and task.attempts)
        task = max(own, key=lambda task: task.state_since, default=None)
        if task and task.state is TaskState.FAILED and task.merge and not task.commit:
            self._seen.forget(task.id)
            self._index(task)

    def _handle_task(self, task: TaskInfo) -> None:
        before = self._unindex(task.id)
        self._index(task)
        if before and before.state is not task.state and (session := self._sessions.get(task.uid or "")):
            marks = self._marks[session.uid]
            # Only a person's merge or `accept` takes a task straight from these states to `done`.
            by_hand = before.state is TaskState.FAILED or before.waits_for_user
            if task.state is TaskState.DONE:
                marks.merged_into = task.target if task.commit else marks.merged_into
                if not (by_hand or session.viewers.watched):
                    marks.done = f"task {task.id} is done"
            elif task.state is not TaskState.QUEUED and not task.state.ended:
                marks.done = None
        self._publish_task(task)
        for uid in {task.uid, before.uid if before else None}:
            self._publish_for(uid)

    def _handle_merge(self, session: Session, merge: MergeChanged) -> None:
        marks = self._marks[session.uid]
        marks.merging_into = merge.target if merge.state in ("queued", "checking") else None
        if not merge.by.startswith("task:"):
            if merge.state in _MERGE_FAILURES:
                marks.failure = UnseenFailure("merge", merge.reason or "its merge has failed", problem=merge.problem)
            elif merge.state == "merged":
                self._see_to(session.uid)
                marks.merged_into = merge.target if merge.commit else marks.merged_into
        self._publish(session)

    def _handle_look(self, session: Session) -> None:
        """Runs for every key that is typed. ccmux's own interrupt, as when a task is cancelled, is no look."""
        if (session.info.attention == "done" or session.info.failure) and not session.interrupting:
            self._see_to(session.uid)
            self._publish(session)

    def _see_to(self, uid: str) -> None:
        marks = self._marks[uid]
        marks.failure = marks.done = None
        for task in list(self._failed.get(uid, {}).values()):
            self._see_to_task(task)

    def _see_to_task(self, task: TaskInfo) -> None:
        if task.id in self._failed.get(task.uid, ()):
            self._seen.add(task)
            self._unindex(task.id)
            self._index(task)
            self._publish_task(task)

    # The tasks, by session

    def _index(self, task: TaskInfo) -> None:
        self._tasks[task.id] = task
        if task.state is TaskState.FAILED:
            if task not in self._seen and not self._follows_a_failure(task.id):
                self._failed.setdefault(task.uid, {})[task.id] = task
        elif task.state is not TaskState.QUEUED and not task.state.ended:
            self._under_way.setdefault(task.uid, {})[task.id] = task

    def _unindex(self, id: str) -> TaskInfo | None:
        if task := self._tasks.pop(id, None):
            for index in (self._under_way, self._failed):
                if index.get(task.uid, {}).pop(id, None) and not index[task.uid]:
                    del index[task.uid]
        return task

    # What is decided

    def _own_attention(self, task: TaskInfo) -> str | None:
        if self._sessions.get(task.uid or ""):
            return None
        if task.waits_for_user:
            return "waiting"
        return "failed" if task.id in self._failed.get(task.uid, ()) else None

    def _publish_task(self, task: TaskInfo) -> None:
        if (attention := self._own_attention(task)) != self.of_tasks.get(task.id):
            if attention:
                self.of_tasks[task.id] = attention
            else:
                del self.of_tasks[task.id]
            self._events.publish(TaskAttentionChanged(id=task.id, attention=attention))

    def _publish_tasks_of(self, uid: str) -> None:
        for task in (*self._under_way.get(uid, {}).values(), *self._failed.get(uid, {}).values()):
            self._publish_task(task)

    def _publish_for(self, uid: str | None) -> None:
        if session := self._sessions.get(uid or ""):
            self._publish(session)

    def _publish(self, session: Session) -> None:
        if after(session.info, event := self._decide(session.info)) != session.info:
            session.publish(event)

    def _decide(self, info: SessionInfo) -> AttentionChanged:
        marks = self._marks[info.uid]
        task, failed = (next(reversed(of.get(info.uid, {}).values()), None) for of in (self._under_way, self._failed))
        failure = marks.failure or (UnseenFailure("task", _reason_of(failed), failed.id) if failed else None)
        work, target = ("merged", marks.merged_into) if marks.merged_into else (None, None)
        if marks.merging_into:
            work, target = "merging", marks.merging_into
        elif task and task.state is TaskState.CHECKING:
            work, target = "checking", None
        attention = reason = None
        if info.state is State.AWAITING_CONFIRMATION:
            attention, reason = "waiting", info.description or (info.confirmation and info.confirmation.question) or ""
        elif task and task.waits_for_user:
            attention, reason = "waiting", _reason_of(task)
        elif info.queued and info.queued[0].reason:
            attention, reason = "waiting", f"a queued prompt waits: {info.queued[0].reason}"
        elif failure and not (failure.source == "merge" and marks.merging_into):
            attention, reason = "failed", failure.reason
        elif marks.done and not marks.merging_into:
            attention, reason = "done", marks.done
        return AttentionChanged(
            attention=attention, attention_reason=reason, failure=failure, work=work, work_target=target
        )


def _reason_of(task: TaskInfo) -> str:
    return f"task {task.id}: {task.reason or task.state}"
