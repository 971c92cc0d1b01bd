"""The page's plain buttons: those that send one request about a session or a task, and need no form.

An entry here is both the route and the button. The page draws whichever the stream lists for a session or a task.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar
from urllib.parse import urlencode

from ccmux.errors import CcmuxError
from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import State, TaskState
from ccmux.wire.driving import FreeInputBox
from ccmux.wire.preview import MarkTaskSeen
from ccmux_client.client import PooledClient
from ccmux_client.model.remedies import without_commands

_Subject = TypeVar("_Subject", SessionInfo, TaskInfo)


@dataclass(frozen=True)
class Button(Generic[_Subject]):
    name: str
    """The last part of its route."""
    label: str
    done: str
    """What the page says afterwards, followed by the reply's `notes`."""
    request: Callable[[PooledClient, str], object]
    """Gets the session's uid or the task's id."""
    suits: Callable[[_Subject], object] = lambda _: False
    icon: str | None = None

    def view(self, subject: _Subject) -> dict[str, Any]:
        if isinstance(subject, SessionInfo):
            path = f"/api/sessions/{subject.uid}/{self.name}"
        else:
            path = task_path(subject, self.name)
        return {"path": path, "label": self.label, "done": self.done, "icon": self.icon}


def task_path(task: TaskInfo, name: str) -> str:
    return f"/api/tasks/{task.id}/{name}?{urlencode({'host': task.host or ''})}"


def _free_input_box(client: PooledClient, uid: str, *, draft: bool) -> object:
    return client.pool.request(FreeInputBox(session=uid, draft=draft))


def _resume(client: PooledClient, uid: str) -> object:
    client.resume(uid)
    return {"notes": [without_commands(note) for note in client.notes]}


def _mark_task_seen(client: PooledClient, id: str) -> object:
    return client.pool.request(MarkTaskSeen(id=id))


def _accept(client: PooledClient, id: str) -> object:
    """The button may have been drawn before the task came to wait for a review, which only the review can accept."""
    if client.task(id).state is TaskState.IN_REVIEW:
        raise CcmuxError(f"task {id} waits for your review; open its changes, and accept it there")
    return client.accept_task(id)


def _has_stopped_short(task: TaskInfo) -> bool:
    return task.state in (TaskState.FAILED, TaskState.CANCELLED)


INTERRUPT: Button[SessionInfo] = Button(
    "interrupt", "Interrupt", "Interrupted", PooledClient.interrupt, lambda info: info.state.busy, icon="stop"
)
RESUME: Button[SessionInfo] = Button("resume", "Resume", "Resumed", _resume, lambda info: info.state is State.EXITED)
# Only a remedy offers these two.
DISMISS: Button[SessionInfo] = Button("dismiss", "Dismiss it", "Dismissed", partial(_free_input_box, draft=False))
REPLACE: Button[SessionInfo] = Button("clear", "Replace the draft", "Cleared", partial(_free_input_box, draft=True))
SESSION_BUTTONS = INTERRUPT, RESUME, DISMISS, REPLACE

ACCEPT: Button[TaskInfo] = Button(
    "accept", "Accept", "Accepted", _accept, lambda task: task.can_accept and task.state is not TaskState.IN_REVIEW
)
CANCEL: Button[TaskInfo] = Button(
    "cancel", "Cancel", "Cancelled", PooledClient.cancel_task, lambda task: not task.state.ended
)
RETRY: Button[TaskInfo] = Button("retry", "Retry", "Queued again", PooledClient.retry_task, _has_stopped_short)
TASK_BUTTONS = ACCEPT, CANCEL, RETRY
URGENT_TASK_BUTTONS: tuple[Button[TaskInfo], ...] = (
    Button("seen", "Dismiss", "Marked as seen", _mark_task_seen, _has_stopped_short),
)
"""Only for a task that needs the user and has no session to open."""
