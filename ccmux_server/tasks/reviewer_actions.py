"""Gives a task's reviewing agent a copy of the work, judges how it has behaved there, and clears the copy away.

The copy is a worktree with a sandbox, so the reviewer can change nothing else. It is writable all the same: a reviewer
that has mended a fault there would otherwise approve work that lacks the mending, and nobody would know.
"""

import contextlib
import copy
import re
import secrets
import time
from collections.abc import Sequence

from ccmux.base.text import from_wire, one_line
from ccmux.config.project import ProjectCommands
from ccmux.errors import CcmuxError
from ccmux.states import TaskState
from ccmux.wire.sessions import Kill, Read
from ccmux_server.agents import unattended
from ccmux_server.agents.conversation import keeps_transcript
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.log import ConversationLogs
from ccmux_server.checkouts import copies
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.git import branches, withholding
from ccmux_server.git.command import decoded
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.review.operations import Reviews
from ccmux_server.sessions import operations
from ccmux_server.sessions.settings import Settings
from ccmux_server.tasks import metering
from ccmux_server.tasks.checkout_actions import AS_CCMUX, TaskCheckouts
from ccmux_server.tasks.record import TaskLaunch, TaskLimits, TaskPlace, TaskPlan, TaskRecord, TaskStatus, steps_for
from ccmux_server.tasks.session_actions import TaskSessions, caller_for
from ccmux_server.tasks.verdict import MAX_QUOTED_PATCH_CHARACTERS, prompt_for_reviewer

_MAY_INSTRUCT = re.compile(r"(?:^|/)(?:\.|[A-Z]+(?:\.\w+)?\.md$)")
"""Agents take their settings from hidden files, and their instructions from files such as `AGENTS.md`."""


class TaskReviewers:
    def __init__(
        self,
        checkouts: Checkouts,
        task_checkouts: TaskCheckouts,
        task_sessions: TaskSessions,
        reviews: Reviews,
        logs: ConversationLogs,
        settings: Settings,
        environments: KeptEnvironments,
    ) -> None:
        self._checkouts = checkouts
        self._task_checkouts = task_checkouts
        self._task_sessions = task_sessions
        self._reviews = reviews
        self._logs = logs
        self._settings = settings
        self._environments = environments

    def plan_for(self, task: TaskRecord, text: str = "", base: str | None = None) -> TaskPlan:
        """The plan of a reviewer, which has what is left of the task's limits. Its worktree gets no set-up."""
        plan, spent, branch = task.plan, task.spent, f"review-{task.id}-{secrets.token_hex(2)}"
        agent = unattended.agent_of(self._settings.registry, [*map(from_wire, plan.reviewer)], None)
        limits = TaskLimits(
            cost=plan.limits.cost and plan.limits.cost - (spent.cost or 0.0),
            tokens=plan.limits.tokens and plan.limits.tokens - spent.tokens,
            seconds=plan.limits.seconds and plan.limits.seconds - spent.seconds,
        )
        cwd = plan.launch.cwd if plan.launch else plan.repository
        return TaskPlan(
            text=text,
            title=f"Review of task {task.id}",
            steps=steps_for(launches=True, merges=False),
            limits=limits,
            sandbox=True,
            unattended=bool(agent and agent.rules.unattended),
            needs_agent=True,
            launch=TaskLaunch(run=plan.reviewer, cwd=cwd, worktree=branch, base=base),
            repository=plan.repository,
            branch=branch,
            target=plan.target,
            commands=ProjectCommands(timeout=plan.commands.timeout, sandbox=plan.commands.sandbox),
        )

    async def prepare(self, task: TaskRecord) -> None:
        """Fixes the work that is to be reviewed, and gives the task a reviewer that has yet to start."""
        git = (await git_in(caller_for(task, self._environments), task.plan.repository)).without_hooks()
        if (work := await self._task_checkouts.work_of(task)) is None:
            raise CcmuxError(f"{task.plan.branch} has no history in common with its base, so it has no diff to review")
        tree, withheld = await withholding.without_changes_to(git, work.start, work.tip, self._may_instruct)
        making = ("commit-tree", "--no-gpg-sign", "-p", work.start, tree)
        base = await git.with_variables(**AS_CCMUX).line(*making, stdin=f"The work of task {task.id}\n")
        comparing = ("diff-tree", "-r", "--patch", "--find-renames", work.start, work.tip)
        parts = await git.read(*comparing, max_bytes=MAX_QUOTED_PATCH_CHARACTERS)
        patch = "".join(decoded(parts)) if sum(map(len, parts)) <= MAX_QUOTED_PATCH_CHARACTERS else None
        known, code = task.review, secrets.token_hex(4)
        text = prompt_for_reviewer(task.plan.text, work, patch, withheld, code).encode(errors="replace").decode()
        plan = self.plan_for(task, text, base)
        known.tree, known.code = await branches.tree_of(git, work.tip), code
        known.reviewer = TaskRecord(
            id=task.id, plan=plan, step=plan.steps[0], status=TaskStatus(since=time.time()), place=TaskPlace()
        )

    async def fault_of(self, reviewer: TaskRecord) -> str | None:
        """Why the answer of a reviewer that has ended cannot count. It completes the sentence "its reviewer ..."."""
        results, launch = reviewer.results, reviewer.plan.launch
        if reviewer.state is not TaskState.DONE:
            problem = reviewer.status.problem
            return f"failed: {problem.cause if problem else reviewer.status.reason}"
        if results.work is None or launch is None or results.work.tip != launch.base:
            return "changed its copy of the files"
        if results.conversation and keeps_transcript(results.conversation.agent):
            call = await self._logs.first_edit(results.conversation)
            return call and f"tried to edit ({call})"
        return None

    async def last_screen(self, reviewer: TaskRecord) -> str:
        """It may say why a reviewer has given no answer."""
        with contextlib.suppress(CcmuxError):
            return (
                await operations.read(self._checkouts.sessions, Read(session=reviewer.place.uid or ""))
            ).text.strip()
        return ""

    async def store_findings(self, task: TaskRecord, findings: Sequence[tuple[str, int, str]], *, sent: bool) -> None:
        """As comments. One that names no line of the work is only in the reviewer's answer."""
        known, caller = task.review, caller_for(task, self._environments)
        if findings:
            await self._reviews.add_findings(
                task.place.folder, caller, known.tree, findings, by="reviewer", key=known.code, sent=sent
            )

    async def dismiss(self, task: TaskRecord) -> None:
        """Ends the task's reviewer, and deletes its worktree and its branch."""
        if (reviewer := copy.deepcopy(task.review.reviewer)) is None:
            return
        sessions, caller = self._checkouts.sessions, caller_for(task, self._environments)
        try:
            if session := self._task_sessions.view(reviewer):
                metering.measure(reviewer, session, 0.0)
                metering.take_reviewer(task, reviewer)
                await operations.kill(sessions, Kill(session=session.info.uid))
            git = await git_in(caller, reviewer.plan.repository)
            await copies.discard(self._checkouts, caller, git, from_wire(reviewer.plan.branch or ""))
        except (CcmuxError, OSError) as error:
            task.add_notes([one_line(f"its reviewer's worktree {reviewer.plan.branch} was not removed: {error}")])
        task.review.reviewer = None

    def _may_instruct(self, path: str) -> bool:
        needs = (rules.sandbox for rules in launch_rules(self._settings.registry).values())
        return bool(_MAY_INSTRUCT.search(path)) or any(path.partition("/")[0] in one.project_settings for one in needs)
