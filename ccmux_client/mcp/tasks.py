"""The tools for tasks. Their docstrings and fields are what the calling model reads."""

import contextlib
import shlex
from typing import Annotated, Any

import msgspec
from pydantic import Field

from ccmux.errors import NotFound, TimedOut
from ccmux.events import TaskInfo
from ccmux.wire.tasks import Task
from ccmux_client.async_client import AsyncClient
from ccmux_client.mcp.policy import Policy
from ccmux_client.model.pull_requests import issue_branch
from ccmux_client.model.remedies import without_commands, worded_reason

Id = Annotated[str, Field(description="The task's id, from add_task or list_tasks.")]

_LISTED = ("id", "state", "title", "session", "branch", "attempts", "resets_at", "target", "commit", "on", "cost")
_REPORTED = (
    *("needs_you", "commits", "lines_added", "lines_removed", "cost", "unpriced_models", "worked_seconds"),
    *("tests_deleted", "tests_changed", "refused_hosts"),
)
_CHECK_OUTPUT_CHARACTERS = 4000


class McpTaskTools:
    def __init__(self, client: AsyncClient, policy: Policy) -> None:
        self._client = client
        self._policy = policy
        self._with_own_session: set[str] = set()
        """The tasks whose sessions count as started by the caller."""

    async def add_task(
        self,
        prompt: Annotated[str, Field(description="The whole task, with all the context that the agent needs.")] = "",
        session: Annotated[str | None, Field(description="The session that gets it once it is free.")] = None,
        worktree: Annotated[
            str | None, Field(description="Instead of a session: a git branch, for a new agent in a worktree.")
        ] = None,
        agent: Annotated[str | None, Field(description="The new agent; by default the user's choice.")] = None,
        cwd: Annotated[str | None, Field(description="A folder of the repository; by default yours.")] = None,
        after: Annotated[tuple[str, ...], Field(description="The ids of tasks that must be done first.")] = (),
        check: Annotated[
            str | None, Field(description="A shell command that must pass. Refused unless the user allows it.")
        ] = None,
        merge: Annotated[bool, Field(description="Merge the work. Refused unless the user allows it.")] = False,
        pr: Annotated[
            bool, Field(description="Land it as a pull request instead. Refused unless the user allows it.")
        ] = False,
        draft: Annotated[bool, Field(description="Open that pull request as a draft.")] = False,
        issue: Annotated[
            int | None,
            Field(ge=1, lt=2**31, description="An issue of the forge, whose text comes before any `prompt`."),
        ] = None,
        on: Annotated[str | None, Field(description="A task whose work the new worktree starts from.")] = None,
        remove: Annotated[bool, Field(description="Remove the session and the worktree after the merge.")] = False,
        sandbox: Annotated[bool, Field(description="Run the new agent in a sandbox.")] = False,
        unattended: Annotated[
            bool, Field(description="In a sandbox, and with no questions. Refused unless the user allows it.")
        ] = False,
        max_cost: Annotated[float | None, Field(description="Stop the task at this many US dollars.")] = None,
        max_tokens: Annotated[int | None, Field(description="Stop the task at this many tokens.")] = None,
        max_time: Annotated[float | None, Field(description="Stop the task after this many seconds of work.")] = None,
        reviewer: Annotated[
            str | None,
            Field(description="An agent that reviews the work, unattended. Refused unless the user allows it."),
        ] = None,
        fallback: Annotated[str | None, Field(description="An agent that takes over at a usage limit.")] = None,
        user_reviews: Annotated[bool, Field(description="Wait `in_review` until the user accepts the work.")] = False,
        other_agents: Annotated[
            tuple[str, ...], Field(description="Each gets the same task too, in a numbered branch. Needs `agent`.")
        ] = (),
    ) -> dict[str, Any]:
        """Queue a prompt, and return the task at once. It runs when its turn comes, even after you have gone, and is
        done once the repository's check has passed. A failed check goes back to the agent. Then call wait_for_task.
        """
        self._policy.check_prompt(prompt)
        self._policy.check_task(check, merge=merge, pr=pr, unattended=unattended or reviewer is not None)
        folder = cwd
        if session is not None:
            info = await self._client.info(session)
            self._policy.check_session(info)
            self._policy.check_typing(info)
            session, folder = info.uid, info.project
        if on is not None:
            await self._find(on)
        run = self._policy.command(agent, None, ()) if agent else ()
        review = [shlex.join(self._policy.command(reviewer, None, ()))] if reviewer is not None else []
        if issue is not None:
            self._policy.check_issue(found := await self._client.issue(issue, cwd=folder))
            prompt = found.as_task(prompt)
            worktree = issue_branch(issue) if session is None and worktree is None else worktree
        task = await self._client.add_task(
            prompt,
            to=session,
            worktree=worktree,
            run=run,
            cwd=cwd,
            after=after,
            check=check,
            merge=merge,
            pr=pr,
            draft=draft,
            issue=issue,
            on=on,
            remove=remove,
            sandbox=sandbox,
            unattended=unattended or None,
            max_cost=max_cost,
            max_tokens=max_tokens,
            max_time=max_time,
            fallback=self._policy.command(fallback, None, ()) if fallback else None,
            review=review + ["me"] * user_reviews,
            other_runs=[self._policy.command(other, None, ()) for other in other_agents],
        )
        others = [one for one in await self._client.tasks() if one.group == task.id != one.id] if task.group else []
        ids = {one.id for one in (task, *others)}
        self._policy.added_tasks |= ids
        if worktree is not None:
            self._with_own_session |= ids
        return self._described(task) | ({"other_tasks": list(map(self._described, others))} if others else {})

    async def wait_for_task(
        self,
        id: Id,
        timeout_seconds: Annotated[float, Field(gt=0, le=86400, description="How long to wait.")] = 50.0,
    ) -> dict[str, Any]:
        """Wait for a task to end, and return it. `state` is `done`, with `answer`; `failed` or `cancelled`; or, when
        the time is up, `queued`, `running`, `checking`, or `needs_input` or `in_review`, which wait for the user.
        `reason` says why. One that `can_accept` waits for a review or for background work,
        or has stopped with an `answer`, which may be a question:
        send_prompt replies to it. Its work has been merged only if it has a `commit`. One with a `pull_request` is
        `in_review` until somebody merges that. `held_comments` counts the comments there that only the user may read.
        """
        await self._find(id)
        with contextlib.suppress(TimedOut):
            await self._client.wait_tasks(id, timeout=timeout_seconds)
        task = await self._find(id)
        output = task.check_output and task.check_output[-_CHECK_OUTPUT_CHARACTERS:]
        long = {"answer": task.answer, "check_output": output, "review": task.review}
        return self._described(task) | {name: text for name, text in long.items() if text}

    async def list_tasks(self) -> dict[str, Any]:
        """List the tasks that you may use, each with its state."""
        return {"tasks": [self._described(task) for task in await self._client.tasks() if self._policy.sees_task(task)]}

    async def report_tasks(
        self, hours: Annotated[float, Field(gt=0, le=720, description="How far back to look.")] = 12.0
    ) -> dict[str, Any]:
        """Say what the tasks that you may use have done, with those that need the user first: their commits, lines,
        cost in US dollars, the tests that they deleted or changed, and the hosts that their sandbox refused. A null is
        unknown, and not zero. wait_for_task gives a task's answer.
        """
        tasks = [task for task in (await self._client.report(hours * 3600)).tasks if self._policy.sees_task(task)]
        described = (self._described(task) | {name: getattr(task, name) for name in _REPORTED} for task in tasks)
        return {"tasks": msgspec.to_builtins(list(described))}

    async def cancel_task(self, id: Id) -> dict[str, Any]:
        """End a task, and stop its turn or its check. Its session and its files stay."""
        task = await self._find(id)
        if task.uid and task.attempts and task.state == "needs_input":
            with contextlib.suppress(NotFound):
                self._policy.check_interrupt(await self._client.info(task.uid))
        return self._described(await self._client.cancel_task(id))

    async def accept_task(
        self,
        id: Id,
        tree: Annotated[
            str | None, Field(description="From show_changes. Nothing is accepted if the files have changed since.")
        ] = None,
    ) -> dict[str, Any]:
        """Take a task's work as it is, where the task waits for a review or a reply. Its merge then goes ahead."""
        return self._described(await self._client.accept_task((await self._find(id)).id, tree=tree))

    async def _find(self, id: str) -> Task:
        task = await self._client.task(id)
        self._policy.check_sees_task(task)
        return task

    def _described(self, task: TaskInfo) -> dict[str, Any]:
        if task.uid and task.id in self._with_own_session:
            self._policy.started.add(task.uid)
        listed = {field: value for field in _LISTED if (value := getattr(task, field)) is not None}
        worded = {
            "reason": task.reason and without_commands(worded_reason(task.reason, task.problem, "mcp")),
            "can_accept": task.can_accept,
            "pr": task.pr,
            "issue": task.issue,
            "pull_request": msgspec.to_builtins(task.pull_request),
            "held_comments": len(getattr(task, "held_comments", ())),
            "notes": [without_commands(note) for note in getattr(task, "notes", ())],
        }
        return listed | {field: value for field, value in worded.items() if value}
