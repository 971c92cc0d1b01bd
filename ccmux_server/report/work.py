"""What a task has changed. Git runs in the repository's main folder, since an agent can set up its worktree's git."""

from collections.abc import Mapping
from functools import partial

import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.states import TaskState
from ccmux.wire.task_reports import ReportedTask
from ccmux_server.git import branches, changes
from ccmux_server.git.command import Git, decoded
from ccmux_server.report.tests import compare_tests
from ccmux_server.tasks.record import TaskRecord, TaskWork

_MAX_TEST_FILE_BYTES = 2 * limits.MIB


async def stored_work(task: TaskRecord, env: Mapping[str, str]) -> tuple[Git, TaskWork]:
    """Raises the reason for which the task's changes cannot be known."""
    work, repository = task.results.work, task.plan.repository
    if not task.plan.branch:
        raise CcmuxError("it had no worktree, so its changes cannot be told from those of others")
    if not (task.state.ended or task.results.commit or task.state is TaskState.IN_REVIEW):
        raise CcmuxError("it has not ended")
    if work is None:
        raise CcmuxError("its work was not recorded")
    if not await trio.Path(from_wire(repository)).is_dir():
        raise CcmuxError(f"{one_line(repository)} is gone")
    git = Git.from_wire(repository, env)
    if await git.ask("rev-list", "--no-walk", work.start, work.tip, "--") is None:
        raise CcmuxError(f"{one_line(repository)} no longer has its commits")
    return git, work


async def with_work(reported: ReportedTask, task: TaskRecord, env: Mapping[str, str]) -> ReportedTask:
    try:
        git, work = await stored_work(task, env)
        start, tip = work.start, work.tip
        listing = ("log", "--reverse", "--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%s%n%b")
        logged = [entry.split("\n", 2) for entry in await git.names(*listing, f"{start}..{tip}", "--")]
        files = (await changes.compare(git, start, tip, patch=False)).files
        letters = await git.names("diff-tree", "-r", "--no-renames", "--name-status", "-z", start, tip)
        statuses = dict(zip(map(to_wire, letters[1::2]), letters[::2], strict=True))
        tests = await compare_tests(files, statuses, partial(_read, git, start), partial(_read, git, tip))
        target = task.plan.target if files and not task.results.commit else None
        tips = await branches.tips_of(git, from_wire(target), None) if target else []
        merged_since = any([await branches.is_merged(git, tip, one, start) for one in tips])
        merged_since |= task.results.landed_later is not None  # it may have been changed, or have landed elsewhere
    except (CcmuxError, OSError) as error:
        return replace(reported, work_unknown=one_line(str(error)))
    commits = {commit: one_line(subject, 200) for commit, subject, _ in logged}
    # ccmux itself has made the last commit of work that was left uncommitted, and has said so in its message.
    if logged and not task.results.commit and f"task {task.id} has left uncommitted" in logged[-1][2]:
        del commits[logged[-1][0]]
    return replace(
        reported,
        commits=tuple(commits),
        subjects=tuple(commits.values()),
        uncommitted=len(commits) < len(logged),
        merged_since=merged_since,
        files_changed=len(files),
        lines_added=sum(one.added or 0 for one in files),
        lines_removed=sum(one.removed or 0 for one in files),
        tests_added=tuple(tests.added),
        tests_changed=tuple(tests.changed),
        tests_deleted=tuple(tests.deleted),
    )


async def _read(git: Git, commit: str, path: str) -> str | None:
    try:
        parts = await git.read("cat-file", "blob", f"{commit}:{from_wire(path)}", max_bytes=_MAX_TEST_FILE_BYTES)
    except CcmuxError:  # it is a submodule
        return None
    return None if sum(map(len, parts)) > _MAX_TEST_FILE_BYTES else "".join(decoded(parts))
