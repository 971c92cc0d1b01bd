"""Alerts the user to a task that has failed, or that waits for them with no dialog to raise an alert of its own."""

from collections.abc import Callable

from ccmux.base.text import one_line
from ccmux.events import Alert, Event, SessionEvent, TaskChanged
from ccmux.states import State, TaskState
from ccmux_server.events.log import EventLog
from ccmux_server.sessions.registry import SessionRegistry


class TaskAlerts:
    def __init__(
        self,
        events: EventLog,
        sessions: SessionRegistry,
        follows_a_failure: Callable[[str], object],
        notify: Callable[[Alert, SessionEvent], None],
    ) -> None:
        self._events = events
        self._sessions = sessions
        self._follows_a_failure = follows_a_failure
        self._notify = notify
        self._told_in_review: dict[str, str | None] = {}
        """The reasons of the tasks that need the user in a review. A pull request can need them for a new one."""

    def handle_event(self, event: Event) -> None:
        if not isinstance(event, TaskChanged):
            return
        task, told = event.task, self._told_in_review.pop(event.task.id, None)
        if needs_review := task.state is TaskState.IN_REVIEW and task.waits_for_user:
            self._told_in_review[task.id] = task.reason
        if event.previous in (None, task.state) and not (needs_review and told != task.reason):
            return
        session = self._sessions.get(task.uid or "")
        if self._follows_a_failure(task.id):  # which has had its alert
            return
        if task.state is TaskState.FAILED:  # even if its session is watched: the screen does not show this
            reason, words = "failed", "failed"
        elif needs_review and not (session and session.viewers.watched):
            reason, words = "needs_input", "is in review"
        elif task.state is TaskState.NEEDS_INPUT and session and not (session.viewers.watched or session.ending):
            if session.info.state is State.AWAITING_CONFIRMATION:
                return
            reason, words = "needs_input", "needs input"
        else:
            return
        alert = Alert(
            session=session.name if session else f"task {task.id}",
            uid=session.uid if session else "",
            reason=reason,
            text=one_line(f"task {task.id} {words}: {task.reason}", 200),
            task=task.id,
        )
        self._events.publish(alert, lambda numbered: self._notify(numbered, numbered))
