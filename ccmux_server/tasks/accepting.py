"""What `task accept` does: it takes work that waits for a reply or for a review, and so chooses among rival tasks."""

from collections.abc import Iterable

from ccmux.errors import CcmuxError
from ccmux.states import TaskState
from ccmux_server.tasks.record import TaskRecord


def chosen_instead(task: TaskRecord, tasks: Iterable[TaskRecord]) -> TaskRecord | None:
    """The task of the same group that the user has accepted or merged, unless that has since failed."""
    rivals = (one for one in tasks if task.plan.group and one.plan.group == task.plan.group and one.id != task.id)
    chosen = (one for one in rivals if one.review.chosen or one.results.commit)
    return next((one for one in chosen if one.state not in (TaskState.FAILED, TaskState.CANCELLED)), None)


def check_none_was_chosen_instead(task: TaskRecord, tasks: Iterable[TaskRecord]) -> None:
    if other := chosen_instead(task, tasks):
        raise CcmuxError(f"task {other.id} was accepted instead of task {task.id}, and only one of them can land")


def check_can_accept(task: TaskRecord) -> None:
    if not task.status.can_accept:
        reason = f" ({task.status.reason})" if task.status.reason else ""
        raise CcmuxError(f"task {task.id} is {task.state}{reason}; it waits for no review, reply or background work")


def go_on(task: TaskRecord) -> None:
    """The task no longer waits for its agent."""
    task.enter(TaskState.CHECKING)
    task.turn.accepted, task.turn.awaits_reply, task.turn.goes_on = True, False, False


def accept_tree(tree: str, task: TaskRecord) -> None:
    task.review.accepted_tree, task.review.offered_tree, task.review.chosen = tree, None, True
    go_on(task)


def check_again(task: TaskRecord) -> None:
    """For work that has changed while it was in review, with no prompt to its agent."""
    if task.state is TaskState.IN_REVIEW:
        task.review.offered_tree = None
        go_on(task)


def work_has_changed(task: TaskRecord, since: str) -> CcmuxError:
    cause = f"the work of task {task.id} has changed since {since}, so nothing was accepted"
    return CcmuxError(cause, "task_work_changed", task=task.id, branch=task.plan.branch or "")
