"""What ccmux says about sessions: the `ls` objects, and the events that change them."""

from typing import Any, Self

from msgspec import Struct

from ccmux.base.message import Message
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux.states import State, TaskState

__all__ = [
    "AgentExited",
    "Alert",
    "AttentionChanged",
    "CommentsChanged",
    "Confirmation",
    "DialogAnswered",
    "Event",
    "Gap",
    "HostRefused",
    "HostStatus",
    "InfoChanged",
    "MergeChanged",
    "Option",
    "Problem",
    "ProjectChanged",
    "ProjectStatus",
    "PromptSent",
    "PullRequest",
    "PullRequestChanged",
    "QueueChanged",
    "QueuedPrompt",
    "SessionEvent",
    "SessionExited",
    "SessionInfo",
    "SessionRemoved",
    "SessionRenamed",
    "SessionStarted",
    "SessionUpdated",
    "Snapshot",
    "StateChanged",
    "SummaryChanged",
    "TaskAttentionChanged",
    "TaskChanged",
    "TaskInfo",
    "TaskRemoved",
    "TurnChanged",
    "UnseenFailure",
    "Usage",
    "WorktreeChanged",
]


class Usage(Struct, frozen=True):
    """Exact token counts, as the API reported them."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) + getattr(other, name) for name in self.__struct_fields__))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(getattr(self, name) - getattr(other, name) for name in self.__struct_fields__))

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens


class Option(Struct, frozen=True):
    """One choice in a dialog. `role` is `yes` (this once), `always` (yes, and more), `no` or `other`.

    `description` is what a question says about this choice, if anything. One that `takes_text` is a text field.
    `ticked` is null unless the question takes several answers.
    """

    text: str
    role: str = "other"
    description: str = ""
    takes_text: bool = False
    ticked: bool | None = None


class Confirmation(Struct, frozen=True, kw_only=True):
    """An open dialog. `kind` is `permission`, `question`, `plan`, `trust` or `other`.

    `subject` is the command, file or folder at stake, and `detail` all that the dialog shows above its options.
    Both may be only a part. It is `complete` if ccmux has all of the request, which `get_request` then gives.
    """

    id: str
    kind: str
    question: str = ""
    subject: str = ""
    detail: str = ""
    options: tuple[Option, ...] = ()
    complete: bool = False


class Problem(Struct, frozen=True):
    """What is behind a `reason`, for an interface that offers the remedy in its own way.

    `name` is the `problem` of the `failure` or, if that has none, its `code`. `cause` and `facts` are the failure's.
    """

    name: str
    cause: str
    facts: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash((self.name, self.cause))

    @classmethod
    def of(cls, error: CcmuxError) -> Self:
        """Events and records must stay small, so a fact that is a list is left out."""
        facts = {name: value for name, value in error.facts.items() if isinstance(value, str | int)}
        return cls(error.problem or error.code, one_line(error.cause, 1000), facts)


class QueuedPrompt(Struct, frozen=True, kw_only=True):
    """A prompt that the server holds until its session can take it. `title` is the start of its text.

    `reason` says what is in its way, if that is something that only the user can remove.
    """

    id: str
    title: str
    by: str
    reason: str | None = None
    problem: Problem | None = None


class UnseenFailure(Struct, frozen=True):
    """A failure that the user has yet to see to. `source` is `turn`, `exit`, `merge` or, with a task's id, `task`."""

    source: str
    reason: str
    task: str | None = None
    problem: Problem | None = None


class PullRequest(Struct, frozen=True, kw_only=True):
    """A worktree's pull request, as its forge last had it. `state` is `open`, `merged` or `closed`.

    `checks` is `none`, `pending`, `passed` or `failed`, for its latest commit. `review` is `none`, `approved` or
    `changes_requested`. If `stale` is set, the forge cannot be asked at present, and that says why.
    """

    number: int
    url: str
    state: str = "open"
    checks: str = "none"
    review: str = "none"
    draft: bool = False
    conflicts: bool = False
    stale: str | None = None


class SessionInfo(Struct, frozen=True, kw_only=True):
    """One session, as `ccmux ls --json` prints it. What is not known is null.

    `attention_changed` explains the fields from `attention` to `work_target`.
    """

    name: str
    uid: str
    command: tuple[str, ...] = ()
    agent: str | None = None
    state: State = State.STARTING
    state_since: float = 0.0
    description: str = ""
    confidence: float = 0.0
    source: str = "activity"
    confirmation: Confirmation | None = None
    pid: int | None = None
    started_at: float = 0.0
    cwd: str = ""
    project: str = ""
    branch: str | None = None
    worktree: str | None = None
    session_id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    cost: float | None = None
    turn_tokens: int | None = None
    unseen: bool = False
    exit_code: int | None = None
    signal: int | None = None
    lost: bool = False
    host: str | None = None
    context_tokens: int | None = None
    context_window: int | None = None
    unpriced_models: tuple[str, ...] | None = None
    earlier_usage: Usage | None = None
    error_kind: str | None = None
    resets_at: float | None = None
    exited_agent: str | None = None
    repository: str | None = None
    lines_added: int | None = None
    lines_removed: int | None = None
    last_answer: str | None = None
    attention: str | None = None
    attention_reason: str | None = None
    attention_since: float | None = None
    failure: UnseenFailure | None = None
    work: str | None = None
    work_target: str | None = None
    queued: tuple[QueuedPrompt, ...] = ()
    sandbox: bool = False
    pull_request: PullRequest | None = None


class TaskInfo(Struct, frozen=True, kw_only=True):
    """One task, as `ccmux task ls --json` prints it. `title` is the start of its text, and `answer` of its answer.

    `reason` says why it waits, or why it is not done. `session` and `uid` are null until it has a session. With
    `merge`, `target` is the branch that it lands on, and `commit` is null until its work is there. It `can_accept`
    while it waits for a reply or an `accept`. `repository` is null unless it works in a worktree.

    `usage`, `cost` and `worked_seconds` are of its own turns, with their subagents. `cost` is in US dollars, and leaves
    out the `unpriced_models`. `max_cost`, `max_tokens` and `max_time` are the limits on those. It starts from the work
    of the task `on`, and with `remove` its session and its worktree go once its work has landed.

    `reviewer` is the command of the agent that reviews its work. If it `needs_accept`, it waits `in_review` for the
    user. Tasks that were added together, one for each agent, have the first one's id as their `group`. With
    `pr`, its work goes into a `pull_request`, which closes the forge's `issue` if it has one.

    `fallback` is the command of the agent that takes over at a usage limit. Once it has, `first_agent` names the agent
    that met the limit, and `session` and `agent` are the fallback's.
    """

    id: str
    state: TaskState = TaskState.QUEUED
    state_since: float = 0.0
    reason: str | None = None
    title: str = ""
    session: str | None = None
    uid: str | None = None
    branch: str | None = None
    check: str | None = None
    attempts: int = 0
    max_attempts: int = 3
    after: tuple[str, ...] = ()
    merge: bool = False
    answer: str | None = None
    resets_at: float | None = None
    by: str = "user"
    created_at: float = 0.0
    host: str | None = None
    target: str | None = None
    commit: str | None = None
    can_accept: bool = False
    problem: Problem | None = None
    repository: str | None = None
    agent: str | None = None
    usage: Usage | None = None
    cost: float | None = None
    unpriced_models: tuple[str, ...] = ()
    worked_seconds: float = 0.0
    max_cost: float | None = None
    max_tokens: int | None = None
    max_time: float | None = None
    on: str | None = None
    remove: bool = False
    sandbox: bool = False
    unattended: bool = False
    reviewer: str | None = None
    needs_accept: bool = False
    group: str | None = None
    pr: bool = False
    issue: int | None = None
    pull_request: PullRequest | None = None
    fallback: str | None = None
    first_agent: str | None = None

    @property
    def waits_for_user(self) -> bool:
        """A task that only waits for its pull request to be merged does not."""
        in_review = self.state is TaskState.IN_REVIEW and (self.can_accept or self.problem is not None)
        return in_review or self.state is TaskState.NEEDS_INPUT


class ProjectStatus(Struct, frozen=True, kw_only=True):
    """One project's entry in `status.json`."""

    tool: str | None
    state: str
    description: str
    confidence: float
    source: str
    pane_id: str | None
    project: str
    ttl_ms: int
    at: str
    needs_input: bool
    detail: State


class Event(Message, frozen=True, kw_only=True):
    """Anything that a subscriber gets. `host` is null but in a client's merged view of several machines."""

    seq: int = 0
    at: float = 0.0
    host: str | None = None


class Snapshot(Event, frozen=True, kw_only=True):
    """Opens a subscription: every session and task, as it was once event `seq` had happened.

    `task_attention` is as in `task_attention_changed`, by id. It is null from a server that does not decide attention.
    """

    sessions: tuple[SessionInfo, ...]
    tasks: tuple[TaskInfo, ...] = ()
    task_attention: dict[str, str] | None = None


class Gap(Event, frozen=True, kw_only=True):
    """Events `first` to `last` are no longer kept. `seq` equals `last`."""

    first: int
    last: int


class HostStatus(Event, frozen=True, kw_only=True):
    """A host went down or came back. Only a client that merges hosts makes this event, so its `seq` is 0."""

    up: bool
    reason: str = ""


class ProjectChanged(Event, frozen=True, kw_only=True):
    """A project has a new status, or none any more."""

    project: str
    status: ProjectStatus | None


class WorktreeChanged(Event, frozen=True, kw_only=True):
    """ccmux made a worktree, or `removed` one, for `by`."""

    path: str
    branch: str | None
    repository: str
    by: str
    removed: bool = False


class CommentsChanged(Event, frozen=True, kw_only=True):
    """`by` has added, removed or sent comments on the work of the checkout at `path`."""

    path: str
    by: str


class HostRefused(Event, frozen=True, kw_only=True):
    """The sandbox of the worktree at `path` refused a connection. `session` is null for a check or a git hook.

    `refused_host` is the entry of `sandbox.hosts` that would allow it, and `remedy` says so in a sentence.
    """

    refused_host: str
    remedy: str
    path: str
    session: str | None = None


class MergeChanged(Event, frozen=True, kw_only=True):
    """A merge is `queued`, is `checking` a `commit`, or has ended: `merged`, `conflict`, `check_failed` or `failed`."""

    state: str
    branch: str
    target: str
    path: str
    by: str
    commit: str | None = None
    reason: str | None = None
    problem: Problem | None = None


class TaskChanged(Event, frozen=True, kw_only=True):
    """A task is new, or has changed. `previous` is the state that it had, and null for a new one."""

    task: TaskInfo
    previous: TaskState | None = None


class TaskRemoved(Event, frozen=True, kw_only=True):
    """A task that ended long ago is no longer listed."""

    id: str


class TaskAttentionChanged(Event, frozen=True, kw_only=True):
    """A task that has no session is `waiting` for the user or has `failed`, or no longer needs the user."""

    id: str
    attention: str | None = None


class SessionEvent(Event, frozen=True, kw_only=True):
    """An event about one session."""

    session: str = ""
    uid: str = ""


class SessionStarted(SessionEvent, frozen=True, kw_only=True):
    """A program was started, in a new session or by `resume` in an ended one."""

    info: SessionInfo


class StateChanged(SessionEvent, frozen=True, kw_only=True):
    """The state changed or, where `previous` equals `state`, only what is said about it.

    While the state is `error`, `error_kind` is `usage_limit`, `login`, `network` or `other`. `resets_at` is when a
    usage limit ends, in Unix time.
    """

    agent: str | None = None
    state: State
    previous: State
    description: str = ""
    confidence: float = 0.0
    source: str = "activity"
    confirmation: Confirmation | None = None
    error_kind: str | None = None
    resets_at: float | None = None


class InfoChanged(SessionEvent, frozen=True, kw_only=True):
    """All that is known about the agent's conversation. `cost` is in US dollars.

    `usage` and `cost` are of all the session's conversations: `earlier_usage` is the part that is not this one's, and
    `cost` leaves out the `unpriced_models`. `context_tokens` is how much of the model's `context_window` the
    conversation fills.
    """

    session_id: str | None = None
    model: str | None = None
    turn_tokens: int | None = None
    usage: Usage | None = None
    cost: float | None = None
    context_tokens: int | None = None
    context_window: int | None = None
    unpriced_models: tuple[str, ...] | None = None
    earlier_usage: Usage | None = None


class SessionUpdated(SessionEvent, frozen=True, kw_only=True):
    """The session is in another folder or on another branch, or has a finished turn that is `unseen`, or no longer."""

    cwd: str
    project: str
    branch: str | None = None
    unseen: bool = False
    repository: str | None = None


class SessionRenamed(SessionEvent, frozen=True, kw_only=True):
    """The session's name was `previous`."""

    previous: str


class SessionExited(SessionEvent, frozen=True, kw_only=True):
    """The program ended. It is `lost` if a reboot, a signal or `server stop` ended it."""

    exit_code: int | None = None
    signal: int | None = None
    lost: bool = False


class AgentExited(SessionEvent, frozen=True, kw_only=True):
    """An agent has left the session to the shell or the script that ran it. It becomes the session's `exited_agent`."""

    agent: str
    session_id: str | None = None


class SessionRemoved(SessionEvent, frozen=True, kw_only=True):
    """The session is no longer listed."""


class Alert(SessionEvent, frozen=True, kw_only=True):
    """An agent that nobody is looking at wants its user. `reason` is `needs_input`, `finished` or `failed`.

    With a `task`, it is about that task. If that has no session, `uid` is empty and `session` is `task ID`.
    """

    reason: str
    text: str
    task: str | None = None


class PromptSent(SessionEvent, frozen=True, kw_only=True):
    """ccmux typed a prompt. `by` is who asked for that: `user`, or a kind and an id such as `session:UID`."""

    by: str
    id: str | None = None


class PullRequestChanged(SessionEvent, frozen=True, kw_only=True):
    """The session's worktree has a pull request, or the forge says something new of it."""

    pull_request: PullRequest | None


class QueueChanged(SessionEvent, frozen=True, kw_only=True):
    """All the prompts that are `queued` for the session, the next one first."""

    queued: tuple[QueuedPrompt, ...] = ()


class DialogAnswered(SessionEvent, frozen=True, kw_only=True):
    """ccmux answered a dialog, for `by`. `option` is null where it was dismissed."""

    by: str
    confirmation_id: str
    option: Option | None = None


class TurnChanged(SessionEvent, frozen=True, kw_only=True):
    """The agent's turn number `turn` has `ended`, was `undone`, or was `restored` after that, for `by`."""

    turn: int
    change: str
    files_changed: int | None = None
    by: str | None = None


class SummaryChanged(SessionEvent, frozen=True, kw_only=True):
    """The lines that `ccmux diff` counts, and the first line of the agent's latest answer.

    They are found after each turn, undo and merge. The answer becomes null when the agent works again.
    """

    lines_added: int | None = None
    lines_removed: int | None = None
    last_answer: str | None = None


class AttentionChanged(SessionEvent, frozen=True, kw_only=True):
    """Whether the session needs the user: `attention` is `waiting`, `failed`, `done` or null.

    A `failure` stays until the user has seen to it, also while a dialog makes the session `waiting`. `work` says what
    has become of the agent's work since its turn: `checking`, or `merging` or `merged` into the branch `work_target`.
    """

    attention: str | None = None
    attention_reason: str | None = None
    failure: UnseenFailure | None = None
    work: str | None = None
    work_target: str | None = None


EVENT_TYPES: tuple[type[Event], ...] = (
    Snapshot,
    Gap,
    ProjectChanged,
    WorktreeChanged,
    CommentsChanged,
    HostRefused,
    MergeChanged,
    TaskChanged,
    TaskRemoved,
    TaskAttentionChanged,
    SessionStarted,
    StateChanged,
    InfoChanged,
    SessionUpdated,
    SessionRenamed,
    SessionExited,
    AgentExited,
    SessionRemoved,
    Alert,
    PromptSent,
    QueueChanged,
    PullRequestChanged,
    DialogAnswered,
    TurnChanged,
    SummaryChanged,
    AttentionChanged,
)
