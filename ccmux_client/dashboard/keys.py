"""The dashboard's actions. Each is one entry of `KEYS`, with its key, its help, its handler and its hint."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ccmux.base.text import one_line
from ccmux.events import SessionInfo, TaskInfo
from ccmux.states import State, TaskState
from ccmux_client.dashboard import texts
from ccmux_client.dashboard.review_actions import ReviewActions
from ccmux_client.dashboard.session_actions import SessionActions
from ccmux_client.dashboard.state import DashboardState
from ccmux_client.dashboard.task_actions import QueueActions
from ccmux_client.dashboard.view_actions import ViewActions
from ccmux_client.model.labels import is_being_checked, is_busy, name_of
from ccmux_client.model.sessions import key_of
from ccmux_client.model.task_table import awaits_review
from ccmux_client.widgets.lines import BOLD, Line, Span, wrap
from ccmux_client.widgets.pager import Pager

_ONLY_RECORDINGS = "These are only recordings. For an agent of your own, quit and run: ccmux new claude"


class Actions(NamedTuple):
    """What a handler works with."""

    state: DashboardState
    view: ViewActions
    sessions: SessionActions
    review: ReviewActions
    tasks: QueueActions


Handler = Callable[[Actions], None]
Hint = Callable[[DashboardState], str | None]
"""Gives the word for a key in the bottom line, or None while the key does not suit what is selected."""


class Key(NamedTuple):
    """An entry with no handler is only listed: `Controls` takes those keys itself."""

    key: str
    help: str
    handler: Handler | None = None
    hint: Hint = lambda _: None
    in_demo: bool = True

    def press(self, actions: Actions) -> None:
        if actions.state.demo and not self.in_demo:
            actions.state.show_message(_ONLY_RECORDINGS)
        elif self.handler:
            self.handler(actions)


def _on_session(handler: Callable[[Actions, SessionInfo], None]) -> Handler:
    def run(do: Actions) -> None:
        if info := do.state.current:
            handler(do, info)
        elif do.state.task:
            do.state.show_message("That task has no session")

    return run


def _on_task(handler: Callable[[Actions, TaskInfo], None]) -> Handler:
    def run(do: Actions) -> None:
        if task := do.state.task:
            handler(do, task)
        else:
            do.state.show_message("No task is selected")

    return run


def _for_session(word: str, suits: Callable[[SessionInfo], object]) -> Hint:
    """A hint in the list of sessions."""
    return lambda state: word if not state.showing_tasks and state.current and suits(state.current) else None


def _for_task(word: str, suits: Callable[[TaskInfo], object]) -> Hint:
    return lambda state: word if state.task and suits(state.task) else None


def _rests(info: SessionInfo) -> bool:
    return info.state in (State.IDLE, State.ERROR) and not is_being_checked(info)


def _has_changes(info: SessionInfo) -> bool:
    return bool(info.lines_added or info.lines_removed) and info.work != "merged"


def _may_have_changes(info: SessionInfo) -> bool:
    return _has_changes(info) or (info.worktree is not None and info.lines_added is None)


def _has_resting_worktree(info: SessionInfo) -> bool:
    return info.worktree is not None and (_rests(info) or info.state is State.EXITED)


def _is_ready_to_merge(info: SessionInfo) -> bool:
    """Work that has a pull request lands on the forge."""
    has_pull_request = info.pull_request is not None and info.pull_request.state == "open"
    return _has_resting_worktree(info) and _may_have_changes(info) and not has_pull_request


def _task_to_retry(state: DashboardState) -> TaskInfo | None:
    if state.showing_tasks:
        return state.task if state.task and state.task.state in (TaskState.FAILED, TaskState.CANCELLED) else None
    return state.failed_task(state.current) if state.current else None


def _view(do: Actions) -> None:
    """The request if there is one, and else why the merge failed, or the task."""
    state, info = do.state, do.state.current
    failure = info and state.merge_failure(info)
    if info and failure and failure.output is not None and not state.showing_tasks:
        keys = {"s": ("send it", partial(do.sessions.send, info))}
        state.pager = Pager(f"The check of {name_of(info)}", partial(texts.output_text, failure.output), keys=keys)
        state.pager.scroll("end")
    elif (task := state.task) and not state.guard.shown:
        # The keys are bound to this task, since the selection may move on while its page is open.
        keys = (
            {"s": ("reply", partial(do.sessions.send, info)), "C": ("accept", partial(_accept, do, task))}
            if info and task.can_accept
            else {}
        )
        do.tasks.view(task, keys)
    elif info:
        do.view.open_request(info)


def _view_hint(state: DashboardState) -> str | None:
    if state.current and (failure := state.merge_failure(state.current)) and not state.showing_tasks:
        return None if failure.output is None else "output"
    task = state.task
    return "view" if task and (state.showing_tasks or task.can_accept or task.pr or _task_to_retry(state)) else None


def _review(do: Actions) -> None:
    if info := do.state.current:
        do.review.diff(info)
    elif task := do.state.task:
        do.review.task_diff(task)


def _review_hint(state: DashboardState) -> str | None:
    if state.task and awaits_review(state.task):
        return "review"
    if state.current:
        return "diff" if state.showing_tasks or _may_have_changes(state.current) else None
    return "diff" if state.task and state.task.branch and state.task.attempts else None


def _accept(do: Actions, task: TaskInfo) -> None:
    do.review.accept(task)


def _send_hint(state: DashboardState) -> str | None:
    if (info := state.current) is None:
        return None
    if state.task and awaits_review(state.task):
        return None
    if state.task and state.task.can_accept:
        return "reply"
    if state.merge_failure(info):
        return "have it fixed"
    return "send" if info.agent and _rests(info) and not state.showing_tasks else None


def _start_again(do: Actions) -> None:
    if task := _task_to_retry(do.state):
        do.tasks.retry(task)
    elif info := do.state.current:
        do.sessions.resume(info)


def _start_again_hint(state: DashboardState) -> str | None:
    return "retry" if _task_to_retry(state) else _for_session("resume", lambda info: info.state is State.EXITED)(state)


def _end(do: Actions) -> None:
    if do.state.showing_tasks and (task := do.state.task):
        do.tasks.cancel(task)
    elif info := do.state.current:
        do.sessions.kill(info)


def _end_hint(state: DashboardState) -> str | None:
    if state.showing_tasks:
        return _for_task("cancel", lambda task: not task.state.ended)(state)
    return _for_session("remove", lambda info: info.state is State.EXITED)(state)


def _mark_seen(do: Actions) -> None:
    if info := do.state.current:
        do.sessions.mark_seen(info)
    elif task := do.state.task:
        do.tasks.mark_seen(task)


def _mark_seen_hint(state: DashboardState) -> str | None:
    if state.current:
        return "seen" if state.current.attention in ("failed", "done") else None
    return _for_task("seen", lambda task: task.state.ended and task in state.tasks.urgent)(state)


def _next_hint(state: DashboardState) -> str | None:
    selected = state.current and key_of(state.current)
    others = any(key_of(info) != selected for info in state.listing.urgent)
    return "who’s next" if others or any(task is not state.task for task in state.tasks.urgent) else None


def _list_keys(do: Actions) -> None:
    def text(width: int) -> list[Line]:
        prefix = one_line(do.state.prefix).replace("C-", "Ctrl-", 1)
        return [
            (Span(f"{'' if y else entry.key:10}", BOLD), Span(row))
            for entry in KEYS
            for y, row in enumerate(wrap(entry.help.format(prefix=prefix), width - 10))
        ]

    do.state.pager = Pager("Keys", text)


KEYS = (
    Key("↑ ↓ j k", "Select a session; also PgUp, PgDn, Home, End, a click, the wheel"),
    Key("y n 1-9", "Approve the request; deny it; choose one of its options"),
    Key("N Y", "Deny it and say why; confirm an approval of a request that is not shown whole"),
    Key(
        "esc",
        "Clear the filter, or leave the list of tasks",
        lambda do: do.view.go_back(),
        lambda state: state.listing.filter and f"clear filter: {one_line(state.listing.filter, 20)}",
    ),
    Key("tab", "Select the next session or task that needs you", lambda do: do.view.select_next_urgent(), _next_hint),
    Key(
        "enter",
        "Attach, as a double click does; {prefix} d comes back",
        _on_session(lambda do, info: do.view.attach(info)),
        lambda state: "attach" if state.current and state.current.state is not State.EXITED else None,
    ),
    Key("R", "Retry a task that has failed, or resume a session that has ended", _start_again, _start_again_hint),
    Key(
        "s",
        "Send a prompt, or reply to a task; Ctrl-J starts a new line",
        _on_session(lambda do, info: do.sessions.send(info)),
        _send_hint,
        in_demo=False,
    ),
    Key(
        "w",
        "Withdraw the prompt that was queued last",
        _on_session(lambda do, info: do.sessions.withdraw(info)),
        _for_session("withdraw", lambda info: info.queued),
        in_demo=False,
    ),
    Key(
        "C",
        "Accept the work of a task that waits for a reply or a review, as it is",
        _on_task(_accept),
        _for_task("accept", lambda task: task.can_accept and task.state is not TaskState.IN_REVIEW),
        in_demo=False,
    ),
    Key("v", "View the whole request; with none, the task or a failed check", _view, _view_hint),
    Key("x", "Kill, or remove a session that has ended; cancel a task", _end, _end_hint),
    Key(
        "a",
        "Queue a task for the session",
        _on_session(lambda do, info: do.tasks.queue_for(info)),
        _for_session("queue", lambda info: info.agent and is_busy(info)),
        in_demo=False,
    ),
    Key(
        "i",
        "Interrupt the turn",
        _on_session(lambda do, info: do.sessions.interrupt(info)),
        _for_session("interrupt", lambda info: info.agent and info.state.busy),
        in_demo=False,
    ),
    Key(
        "d",
        "Review all that the session or the task has changed",
        _review,
        _review_hint,
        in_demo=False,
    ),
    Key("D", "Show its changes turn by turn", _on_session(lambda do, info: do.review.turn(info)), in_demo=False),
    Key(
        "M",
        "Merge its worktree, if the check passes",
        _on_session(lambda do, info: do.review.merge(info)),
        _for_session("merge", _is_ready_to_merge),
        in_demo=False,
    ),
    Key(
        "X",
        "Remove it and its worktree, if no work is lost",
        _on_session(lambda do, info: do.review.clean_up(info)),
        _for_session("clean up", lambda info: _has_resting_worktree(info) and not _may_have_changes(info)),
        in_demo=False,
    ),
    Key("m", "Mark what is done or has failed as seen", _mark_seen, _mark_seen_hint),
    Key(
        "u",
        "Undo the latest turn",
        _on_session(lambda do, info: do.review.undo(info)),
        _for_session("undo", lambda info: _has_changes(info) and _rests(info)),
        in_demo=False,
    ),
    Key("U", "Take the latest undo back", _on_session(lambda do, info: do.review.restore(info)), in_demo=False),
    Key("r", "Rename", _on_session(lambda do, info: do.sessions.rename(info))),
    Key(
        "t",
        "Switch between the sessions and the tasks",
        lambda do: do.view.switch_list(),
        lambda state: "sessions" if state.showing_tasks else "tasks" if state.tasks.all else None,
    ),
    Key(
        "p",
        "Report what the tasks have done, with what needs you first",
        lambda do: do.tasks.report(),
        lambda state: "report" if any(task.state.ended for task in state.tasks.all) else None,
    ),
    Key(
        "A",
        "Queue a task in a new worktree",
        lambda do: do.tasks.queue_in_worktree(do.state.current or do.state.listing.current),
        lambda _: "new task",
        in_demo=False,
    ),
    Key(
        "g",
        "Switch between the list and a grid of up to nine screens",
        lambda do: do.view.switch_grid(),
        lambda state: ("list" if state.grid else "grid") if state.current and not state.showing_tasks else None,
    ),
    Key(
        "c",
        "Start a session, in a worktree if you name a branch",
        lambda do: do.sessions.start(do.state.current),
        lambda state: None if state.showing_tasks else "new",
        in_demo=False,
    ),
    Key("o", "Go on with a conversation that an agent has stored", lambda do: do.sessions.pick(), in_demo=False),
    Key(
        "/",
        "Filter by name, project, branch, model or state",
        lambda do: do.view.filter(),
        lambda state: "filter" if state.current or state.showing_tasks else None,
    ),
    Key("?", "List the keys", _list_keys),
    Key("q", "Quit; the sessions, queued prompts, tasks and merges go on", lambda do: do.view.quit()),
)
"""In the order of the list of keys and of the hints, of which the bottom line shows as many as fit."""
BY_KEY = {entry.key: entry for entry in KEYS}


def relevant_keys(state: DashboardState) -> list[tuple[str, str]]:
    """The keys that suit what is selected, each with its word."""
    if pager := state.pager:
        return [("space", "more")] * (not pager.at_end) + [(key, meaning) for key, (meaning, _) in pager.keys.items()]
    return [(entry.key, word) for entry in KEYS if (word := entry.hint(state))]
