"""A task as it is stored: a plan that is frozen when it is queued, and how far the plan has come.

The `state` is what users see. The `step` is what the server does next, and it is on the disk before that is done. So a
server can die at any moment, and the next one begins the same step again. Every step can be repeated, but for typing:

| Step     | Does                                          | If its program was lost meanwhile, as in a reboot        |
| -------- | --------------------------------------------- | -------------------------------------------------------- |
| `start`  | Starts a session with the stored uid          | Starts another                                           |
| `ready`  | Waits until the agent can be prompted         | Waits until it has been resumed                          |
| `switch` | At a usage limit, starts the fallback agent   | Is repeated                                              |
| `type`   | Sends the prompt, with the stored id          | Fails: only the keeper knew whether it was typed         |
| `follow` | Waits for the turn to end                     | Asks the resumed agent to carry on, and never repeats it |
| `settle` | Waits for background work, a reply, the lease | The same, if the agent had not finished                  |
| `check`  | Runs the check                                | Goes back to `settle`                                    |
| `review` | Has a second agent review the work            | That agent is resumed, and asked to carry on             |
| `accept` | Waits until the user accepts the work         | Goes on waiting                                          |
| `merge`  | Hands the work to a landing                   | Goes back to `settle`, unless the work has landed        |
| `push`   | Pushes it, and opens its pull request         | Goes back to `settle`                                    |
| `forge`  | Follows the pull request until it is merged   | Goes on following it                                     |
| `remove` | Removes the session and the worktree          | Is repeated                                              |
"""

import shlex
import time
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import asdict, replace

from ccmux.base.text import one_line
from ccmux.config.project import ProjectCommands
from ccmux.errors import CcmuxError
from ccmux.events import Problem, PullRequest, TaskInfo, Usage
from ccmux.formats.stored import Versioned
from ccmux.states import TaskState
from ccmux.wire.pull_requests import ForgeComment
from ccmux.wire.tasks import Task, TaskAttempt
from ccmux_server.agents.profile import Conversation
from ccmux_server.checkouts.records import Landed

TASK_FORMAT = 2
AWAITS_EARLIER = "task_awaits_earlier"
"""The problem of a task that cannot land until a person has merged the work that it is built on."""
MAX_ANSWER_CHARACTERS = 1 << 20
LISTED_ANSWER_CHARACTERS = 2000
MAX_REVIEW_CHARACTERS = 50_000
_MAX_REASON_CHARACTERS = 1000
_MAX_NOTES = 20
_MAX_KEPT_ATTEMPTS = 100
_ATTEMPT_OUTPUT_CHARACTERS = 8000

Reason = str | CcmuxError
"""Why a task waits or has failed. One that has a remedy is an error, so that each interface can offer its own."""

_QUEUED, _RUNNING, _NEEDS_INPUT, _CHECKING, _DONE, _FAILED, _CANCELLED, _IN_REVIEW = TaskState
TRANSITIONS: dict[TaskState, set[TaskState]] = {
    _QUEUED: {_RUNNING, _NEEDS_INPUT, _CHECKING, _IN_REVIEW, _DONE, _FAILED, _CANCELLED},
    _RUNNING: {_QUEUED, _NEEDS_INPUT, _CHECKING, _IN_REVIEW, _DONE, _FAILED, _CANCELLED},
    _NEEDS_INPUT: {_QUEUED, _RUNNING, _CHECKING, _IN_REVIEW, _DONE, _FAILED, _CANCELLED},
    _CHECKING: {_QUEUED, _RUNNING, _NEEDS_INPUT, _IN_REVIEW, _DONE, _FAILED, _CANCELLED},
    _IN_REVIEW: {_RUNNING, _NEEDS_INPUT, _CHECKING, _DONE, _FAILED, _CANCELLED},
    _DONE: set(),
    _FAILED: {_QUEUED, _DONE},
    _CANCELLED: {_QUEUED},
}


class TaskStep(StrEnum):
    START = "start"
    READY = "ready"
    SWITCH = "switch"
    TYPE = "type"
    FOLLOW = "follow"
    SETTLE = "settle"
    CHECK = "check"
    REVIEW = "review"
    ACCEPT = "accept"
    MERGE = "merge"
    PUSH = "push"
    FORGE = "forge"
    REMOVE = "remove"

    @property
    def is_after_the_turn(self) -> bool:
        return self not in (TaskStep.START, TaskStep.READY, TaskStep.SWITCH, TaskStep.TYPE, TaskStep.FOLLOW)


def steps_for(
    *,
    launches: bool,
    merges: bool,
    removes: bool = False,
    has_reviewer: bool = False,
    needs_accept: bool = False,
    pushes: bool = False,
) -> tuple[TaskStep, ...]:
    optional = {
        TaskStep.START: launches,
        TaskStep.SWITCH: False,  # it is reached only from `ready`, and returns there
        TaskStep.REVIEW: has_reviewer,
        TaskStep.ACCEPT: needs_accept,
        TaskStep.MERGE: merges,
        TaskStep.PUSH: pushes,
        TaskStep.FORGE: pushes,
        TaskStep.REMOVE: removes,
    }
    return tuple(step for step in TaskStep if optional.get(step, True))


class TaskLaunch(Struct, frozen=True, kw_only=True):
    """How a task starts its own session: `run` in a `worktree` of the repository at `cwd`."""

    run: tuple[str, ...]
    cwd: str
    worktree: str
    base: str | None
    """What its branch starts from, if that is still new."""


class TaskLimits(Struct, frozen=True):
    """On what a task spends over all its attempts and retries."""

    cost: float | None = None
    tokens: int | None = None
    seconds: float | None = None


class TaskPlan(Struct, frozen=True, kw_only=True):
    """What a task is to do. It is chosen at `add`, so that no later change in the repository can alter it."""

    text: str
    title: str
    steps: tuple[TaskStep, ...]
    after: tuple[str, ...] = ()
    on: str | None = None
    """The task whose work its branch starts from."""
    attempts: int = 3
    limits: TaskLimits = TaskLimits()
    sandbox: bool = False
    unattended: bool = False
    """Its agent runs with its own option not to ask."""
    needs_agent: bool = False
    """Its prompt may never be typed into another program, which could run it as commands."""
    reviewer: tuple[str, ...] = ()
    """The command of the agent that reviews its work."""
    fallback: tuple[str, ...] = ()
    """The command of the agent that takes over at a usage limit."""
    draft: bool = False
    issue: int | None = None
    group: str | None = None
    """The id of the first of the tasks that have the same text, and of which only one is to land."""
    launch: TaskLaunch | None = None
    repository: str = ""
    branch: str | None = None
    """Set if it works in a worktree."""
    target: str | None = None
    commands: ProjectCommands = field(default_factory=ProjectCommands)
    """The trusted ones, with `own_check` in place of the repository's."""
    own_check: str | None = None
    is_frozen: bool = True
    """False for a task from format 1, until its target and its commands have been looked up."""

    @property
    def merges(self) -> bool:
        return TaskStep.MERGE in self.steps

    @property
    def pushes(self) -> bool:
        return TaskStep.PUSH in self.steps

    @property
    def lands(self) -> bool:
        """On a local branch, or through a pull request."""
        return self.merges or self.pushes

    @property
    def removes(self) -> bool:
        return TaskStep.REMOVE in self.steps

    @property
    def is_reviewed(self) -> bool:
        return TaskStep.REVIEW in self.steps or TaskStep.ACCEPT in self.steps

    @property
    def delivers_a_tree(self) -> bool:
        """Whether its work must be exactly the files that have passed the check."""
        return self.lands or self.is_reviewed

    @property
    def earlier(self) -> tuple[str, ...]:
        """The tasks that must be done before it begins."""
        return self.after if self.on is None else (*self.after, self.on)


class TaskStatus(Struct, frozen=True):
    state: TaskState = TaskState.QUEUED
    since: float = 0.0
    reason: str | None = None
    resets_at: float | None = None
    can_accept: bool = False
    problem: Problem | None = None


class TaskPlace(Struct, kw_only=True):
    """The session that a task has, and the top of the checkout that it works in."""

    session: str | None = None
    uid: str | None = None
    folder: str = ""
    for_agent: bool = False
    """Whether its session has shown an agent. From then on nothing is typed unless one runs: a shell would run it."""
    may_start: bool = False
    """Whether it may replace a session that has ended. Only `add` and `retry` allow that."""


class TaskHandover(Struct, frozen=True, kw_only=True):
    """The session whose `agent` has met a usage limit, and that of the fallback."""

    from_uid: str
    to_uid: str
    agent: str | None


class TaskTurn(Struct, kw_only=True):
    """The prompt that is next or under way, and what has become of its turn."""

    prompt: str | None = None
    """What to type, if not the plan's text."""
    is_attempt: bool = True
    id: str | None = None
    typed_into: float | None = None
    """When the program that got the prompt was started."""
    not_before: float = 0.0
    limits_met: int = 0
    """Usage limits in a row."""
    followed_at: float = 0.0
    """The task has not looked at the turn of any prompt after this time."""
    goes_on: bool = False
    """The agent is at work on the task beyond that turn: in the background, or on a reply."""
    awaits_reply: bool = False
    accepted: bool = False


class SessionReading(Struct, frozen=True, kw_only=True):
    """A session's totals when the task last looked. `metering.py` says how they are used."""

    uid: str = ""
    usage: Usage = Usage()
    cost: float = 0.0
    unpriced: tuple[str, ...] = ()
    is_own: bool = False
    prompted_at: float = 0.0
    at: float | None = None
    """The time of this reading, if the agent was then at work on the task."""
    commands: int = 0
    """How many background commands ran before the task's prompt."""


class TaskSpent(Struct, frozen=True, kw_only=True):
    """Over all its attempts and retries. `usage` and `cost` are None for an agent that tells none."""

    usage: Usage | None = None
    cost: float | None = None
    unpriced_models: tuple[str, ...] = ()
    seconds: float = 0.0
    day: str = ""
    """The latest local day on which it has cost anything."""
    cost_that_day: float = 0.0
    reading: SessionReading = SessionReading()

    @property
    def tokens(self) -> int:
        return self.usage.total if self.usage else 0

    def cost_on(self, day: str) -> float:
        return self.cost_that_day if day == self.day else 0.0


class TaskWork(Struct, frozen=True):
    """A task's work is what differs between these two commits of `plan.repository`, which outlast its worktree.

    Once it has landed, `tip` is on the target. Until then `tip` is the branch's or, if files were uncommitted, a commit
    on top of that which is on no branch.
    """

    start: str
    tip: str


class TaskResults(Struct, kw_only=True):
    answer: str | None = None
    check_output: str | None = None
    first_head: str | None = None
    """The worktree's commit before the first prompt."""
    paths: tuple[str, ...] = ()
    """The files that its work changes, by which a person's merge of that work is recognised."""
    checked_tree: str | None = None
    """The work that has passed the check."""
    commit: str | None = None
    """Where its work is on the target."""
    work: TaskWork | None = None
    """Set when a task in a worktree ends."""
    landed_later: str | None = None
    """The commit with which someone has merged its work, if it was done without a merge."""
    agent: str | None = None
    conversation: Conversation | None = None
    """What `ConversationLogs.read` needs, also once the session is gone."""
    history: list[TaskAttempt] = []
    notes: list[str] = []


class TaskReview(Struct, kw_only=True):
    """How far the reviews of a task's work have come. Each tree is one that `diff` would give."""

    reviewer: "TaskRecord | None" = None
    """The reviewing agent's own task, for as long as it has a session or a worktree."""
    tree: str = ""
    """What the latest reviewer was given."""
    code: str = ""
    """What its verdict must name."""
    answer: str | None = None
    approved_tree: str | None = None
    approvals: int = 0
    """In a row. There are several only if the files keep changing."""
    offered_tree: str | None = None
    """What the user was asked to review."""
    accepted_tree: str | None = None
    passed_tree: str | None = None
    """What has just come through the reviews, and so is the only work that may land."""
    chosen: bool = False
    """The user has accepted its work, and so prefers it to the others of its group."""


class TaskPull(Struct, kw_only=True):
    """What a task knows of its pull request."""

    shown: PullRequest | None = None
    handled: list[str] = []
    """The keys of the failed checks, the conflicts and the comments that have been acted on."""
    activity: str | None = None
    """The pull request's, when its comments were last read."""
    held: list[ForgeComment] = []
    held_are_news: bool = False
    unanswered: str = ""
    """The latest prompt from the pull request, until the work is pushed again. A new agent gets it with the text."""
    subject: str = ""
    """For the commit of the work that answers it."""
    was_declined: bool = False
    """The agent has changed nothing for the latest comments."""
    takes_in_base: bool = False
    """The next push must first bring the branch up to date with its base."""


class TaskRecord(Versioned, kw_only=True):
    """What users see of it last changed at some moment after event `seq`."""

    format: int = TASK_FORMAT
    seq: int = 0
    id: str = ""
    key: str | None = None
    """The client's, so that a repeated request adds no second task."""
    by: str = "user"
    created_at: float = 0.0
    plan: TaskPlan
    step: TaskStep
    status: TaskStatus = field(default_factory=TaskStatus)
    begun: bool = False
    """It holds its session and its place, which it gets back first after a restart."""
    attempts: int = 0
    max_attempts: int = 3
    place: TaskPlace = field(default_factory=TaskPlace)
    turn: TaskTurn = field(default_factory=TaskTurn)
    handover: TaskHandover | None = None
    """Set once its fallback has been tried."""
    results: TaskResults = field(default_factory=TaskResults)
    review: TaskReview = field(default_factory=TaskReview)
    pull: TaskPull = field(default_factory=TaskPull)
    spent: TaskSpent = TaskSpent()
    failed_after: str | None = None
    """The task whose failure ended this one."""

    @property
    def state(self) -> TaskState:
        return self.status.state

    @property
    def prompt(self) -> str:
        """What is to be typed next."""
        return self.turn.prompt or "\n\n".join(filter(None, (self.plan.text, self.pull.unanswered)))

    @property
    def uids(self) -> set[str]:
        """Of its session, and of any other that it has handed over from or is handing over to."""
        others = (self.handover.from_uid, self.handover.to_uid) if self.handover else ()
        return {uid for uid in (self.place.uid, *others) if uid}

    @property
    def is_in_turn(self) -> bool:
        """Whether the agent has the task's prompt, and has yet to finish with it."""
        return self.step in (TaskStep.TYPE, TaskStep.FOLLOW) or self.turn.goes_on or self.turn.awaits_reply

    @property
    def needs_a_prompt(self) -> bool:
        """Whether going on would have the agent work."""
        return self.is_in_turn or not self.step.is_after_the_turn

    @property
    def leaves_work_to_user(self) -> bool:
        """Whether a merge of its worktree now would be a person's merge of this task's work."""
        awaits_earlier = self.status.problem is not None and self.status.problem.name == AWAITS_EARLIER
        return self.state.ended or self.status.can_accept or awaits_earlier or self.review.reviewer is not None

    @property
    def size(self) -> int:
        """In characters, of what can be long."""
        texts = (self.plan.text, self.turn.prompt, self.results.answer, self.results.check_output, self.review.answer)
        return sum(len(text or "") for text in (*texts, *(one.check_output for one in self.results.history)))

    @property
    def info(self) -> TaskInfo:
        plan, status, answer = self.plan, self.status, self.results.answer
        return TaskInfo(
            id=self.id,
            state=status.state,
            state_since=status.since,
            reason=status.reason,
            title=plan.title,
            session=self.place.session,
            uid=self.place.uid,
            branch=plan.branch,
            check=plan.commands.check,
            attempts=self.attempts,
            max_attempts=self.max_attempts,
            after=plan.after,
            merge=plan.merges,
            answer=answer and answer[:LISTED_ANSWER_CHARACTERS],
            resets_at=status.resets_at,
            by=self.by,
            created_at=self.created_at,
            target=plan.target if plan.lands else None,
            commit=self.results.commit,
            can_accept=status.can_accept,
            problem=status.problem,
            repository=plan.repository or None,
            agent=self.results.agent,
            usage=self.spent.usage,
            cost=self.spent.cost,
            unpriced_models=self.spent.unpriced_models,
            worked_seconds=self.spent.seconds,
            max_cost=plan.limits.cost,
            max_tokens=plan.limits.tokens,
            max_time=plan.limits.seconds,
            on=plan.on,
            remove=plan.removes,
            sandbox=plan.sandbox,
            unattended=plan.unattended,
            reviewer=shlex.join(plan.reviewer) or None,
            needs_accept=TaskStep.ACCEPT in plan.steps,
            fallback=shlex.join(plan.fallback) or None,
            first_agent=self.handover.agent if self.handover and self.handover.to_uid == self.place.uid else None,
            group=plan.group,
            pr=plan.pushes,
            issue=plan.issue,
            pull_request=self.pull.shown,
        )

    def whole(self) -> Task:
        results = self.results
        listed = asdict(replace(self.info, answer=results.answer))
        notes, history = tuple(results.notes), tuple(results.history)
        return Task(
            **listed,
            text=self.plan.text,
            check_output=results.check_output,
            notes=notes,
            history=history,
            review=self.review.answer,
            held_comments=tuple(self.pull.held),
        )

    def enter(
        self,
        state: TaskState,
        reason: Reason | None = None,
        *,
        resets_at: float | None = None,
        can_accept: bool = False,
    ) -> None:
        if state is not self.state and state not in TRANSITIONS[self.state]:
            raise RuntimeError(f"task {self.id} cannot go from {self.state} to {state}")
        since = self.status.since if state is self.state else time.time()
        words = one_line(str(reason), _MAX_REASON_CHARACTERS) if reason else None
        problem = Problem.of(reason) if isinstance(reason, CcmuxError) else None
        if isinstance(reason, str) and words == self.status.reason:
            problem = self.status.problem
        self.status = TaskStatus(state, since, words, resets_at, can_accept, problem)
        if state.ended:
            self.end_attempt("passed" if state is TaskState.DONE else state.value, words)

    def begin_attempt(self) -> None:
        """Does nothing if one is under way, as after a retry that has had to wait for a reply."""
        history = self.results.history
        if not history or history[-1].outcome:
            attempt = TaskAttempt(number=self.attempts, began_at=time.time())
            self.results.history = [*history, attempt][-_MAX_KEPT_ATTEMPTS:]

    def end_attempt(self, outcome: str, reason: str | None) -> None:
        words = reason and one_line(reason, _MAX_REASON_CHARACTERS)
        self._change_attempt(ended_at=time.time(), outcome=outcome, reason=words)

    def note_output(self, output: str) -> None:
        """Of a check, or of a hook that has refused."""
        self.results.check_output = output
        self._change_attempt(check_output=output[-_ATTEMPT_OUTPUT_CHARACTERS:])

    def _change_attempt(self, **changes: object) -> None:
        if (history := self.results.history) and history[-1].outcome is None:
            history[-1] = replace(history[-1], **changes)

    def add_notes(self, notes: Iterable[str]) -> None:
        self.results.notes = list(dict.fromkeys([*self.results.notes, *notes]))[-_MAX_NOTES:]

    def note_landing(self, landed: Landed) -> None:
        merged = landed.merged
        self.results.work = TaskWork(landed.onto, merged.commit)
        self.plan, self.results.commit = replace(self.plan, target=merged.target), merged.commit
        self.add_notes(merged.notes)

    def queue_again(self) -> None:
        """For a retry: new attempts, from the step that it had reached. An unfinished turn gets its prompt again."""
        turn = self.turn
        if self.is_in_turn:
            self.step = TaskStep.READY
        if self.handover and self.handover.to_uid != self.place.uid and self.step is not TaskStep.SWITCH:
            self.handover = None  # its fallback could not start, and is tried again
        if self.pull.shown and self.pull.shown.state == "closed":  # it is reopened by now, or else another is opened
            self.pull.shown, self.step = None, TaskStep.SETTLE if self.step is TaskStep.FORGE else self.step
        if self.step.is_after_the_turn:
            self.begin_attempt()
        self.spent = replace(self.spent, reading=replace(self.spent.reading, at=None))
        self.enter(TaskState.QUEUED)
        self.turn = TaskTurn(prompt=turn.prompt, is_attempt=turn.is_attempt, followed_at=time.time())
        self.max_attempts = self.attempts + self.plan.attempts
        self.place.may_start, self.results.checked_tree = self.plan.launch is not None, None
        self.begun, self.failed_after = False, None
        self.review.approvals, self.review.offered_tree = 0, None
