"""Messages about tasks: prompts that the server queues, checks and merges."""

from msgspec import Struct

from ccmux.base.limits import MAX_TASK_DOLLARS, MAX_TASK_SECONDS, MAX_TASK_TOKENS
from ccmux.base.message import Message, Request
from ccmux.errors import CcmuxError
from ccmux.events import TaskInfo
from ccmux.wire.pull_requests import ForgeComment


class TaskAttempt(Struct, frozen=True, kw_only=True):
    """One try at a task. `number` counts its prompts, so a retry that only checks again repeats the number.

    `outcome` is `passed`, `check_failed`, `conflict`, `hook_refused`, `rejected`, `ci_failed`, `limit`, `failed` or
    `cancelled`, and null while it is under way. `check_output` is the end of what its check, or a hook that refused,
    has printed.
    """

    number: int
    began_at: float
    ended_at: float | None = None
    outcome: str | None = None
    reason: str | None = None
    check_output: str | None = None


class Task(TaskInfo, frozen=True, kw_only=True):
    """A task with its `text`, its whole `answer`, the end of what its latest check printed, and its warnings.

    `review` is what its latest reviewing agent has written. `held_comments` are those on its pull request that have not
    gone to its agent, since their authors may not write to the repository.
    """

    text: str
    check_output: str | None = None
    notes: tuple[str, ...] = ()
    history: tuple[TaskAttempt, ...] = ()
    review: str | None = None
    held_comments: tuple[ForgeComment, ...] = ()


class TaskReply(Message, frozen=True, kw_only=True):
    """One task. `problems` are what the user should be told about the server, such as a full disk."""

    task: Task
    problems: tuple[str, ...] = ()


class TaskList(Message, frozen=True, kw_only=True):
    """Several tasks."""

    tasks: tuple[TaskInfo, ...]
    problems: tuple[str, ...] = ()


class AddTask(Request[TaskReply], frozen=True, kw_only=True):
    """Queues `text` for the session `to`, or for a new one that runs `run` in a `worktree` of the repository at `cwd`.

    `check` is a shell command, by default the project's. A request that repeats an earlier one's `key` adds nothing,
    and is answered with that task. `env` is kept in memory only.
    """

    repeatable = True

    text: str
    to: str | None = None
    worktree: str | None = None
    base: str | None = None
    run: tuple[str, ...] = ()
    cwd: str | None = None
    check: str | None = None
    attempts: int = 3
    after: tuple[str, ...] = ()
    merge: bool = False
    env: dict[str, str] | None = None
    umask: int | None = None
    key: str | None = None


class AddTaskWithTerms(AddTask, frozen=True, kw_only=True):
    """An `add_task` with terms that an older server would ignore. Their fields are as in `TaskInfo`.

    If `unattended` is null, the config decides that for a task with a `worktree`. Each of the `other_runs` adds one
    more task to a group, whose branches are the `worktree` with a number. The reply has the first task. A null
    `fallback` is the config's, and an empty one is none.
    """

    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None
    on: str | None = None
    remove: bool = False
    sandbox: bool = False
    unattended: bool | None = None
    reviewer: tuple[str, ...] = ()
    needs_accept: bool = False
    pr: bool = False
    draft: bool = False
    issue: int | None = None
    other_runs: tuple[tuple[str, ...], ...] = ()
    fallback: tuple[str, ...] | None = None


class ListTasks(Request[TaskList], frozen=True, kw_only=True):
    """Asks for all tasks, the oldest first."""

    repeatable = True


class ShowTask(Request[TaskReply], frozen=True, kw_only=True):
    """Asks for all that is known of one task."""

    repeatable = True

    id: str


class WaitTasks(Request[TaskList], frozen=True, kw_only=True):
    """Is answered once all of them have ended, in whatever state, or at the timeout if one has failed by then."""

    ids: tuple[str, ...]
    timeout: float | None = None


class CancelTask(Request[TaskReply], frozen=True, kw_only=True):
    """Ends a task, and stops its turn or its check. Its session and its worktree stay."""

    repeatable = True

    id: str


class RetryTask(Request[TaskReply], frozen=True, kw_only=True):
    """Queues a failed or cancelled task again, with new attempts, and those that failed for coming after it."""

    id: str
    env: dict[str, str] | None = None
    umask: int | None = None


class RetryTaskWithLimits(RetryTask, frozen=True, kw_only=True):
    """A `retry_task` that replaces those limits that it gives. They count what the task has spent already."""

    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None


class AcceptTask(Request[TaskReply], frozen=True, kw_only=True):
    """Lets a task that `can_accept` go on with its work as it is: to its check and, if it has one, its merge."""

    id: str


class AcceptTree(AcceptTask, frozen=True, kw_only=True):
    """An `accept_task` that is refused unless the task's work is still the `tree` of a `diff` or a review."""

    tree: str


def check_limits(cost: float | None, tokens: int | None, seconds: float | None) -> None:
    bounds = (
        ("--max-cost", cost, MAX_TASK_DOLLARS, "US dollars"),
        ("--max-tokens", tokens, MAX_TASK_TOKENS, "tokens"),
        ("--max-time", seconds, MAX_TASK_SECONDS, "seconds"),
    )
    for option, value, most, unit in bounds:
        if value is not None and not 0 < value <= most:
            raise CcmuxError(f"{option} cannot be {value!s:.30}; give more than 0 and at most {most:,} {unit}")
