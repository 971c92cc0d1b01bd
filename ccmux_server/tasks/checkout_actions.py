"""Does for a task what it needs of its checkout: takes the lease, runs the check, and has the work landed.

All of it goes by the task's folder, since by now its session's or its branch's name may stand for another.
"""

import contextlib

import trio
from msgspec.structs import replace

from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.wire.merging import Merged
from ccmux.wire.worktrees import CleanUp
from ccmux_server.checkouts import by_products, checking, preparing, removing
from ccmux_server.checkouts.checkout import Checkout, Lease
from ccmux_server.checkouts.finding import git_in
from ccmux_server.checkouts.landing import LandingOutcome
from ccmux_server.checkouts.landings import Landings
from ccmux_server.checkouts.records import Landed, LandingPlan, PullPlan, some_paths
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, changes, committing, reflog
from ccmux_server.git.worktrees import HEADS
from ccmux_server.keeper.environments import KeptEnvironments
from ccmux_server.operation import Caller
from ccmux_server.system import beneath
from ccmux_server.tasks import planning
from ccmux_server.tasks.budget import AT_LIMIT
from ccmux_server.tasks.record import TaskRecord, TaskResults, TaskStep, TaskWork
from ccmux_server.tasks.session_actions import caller_for

AS_CCMUX = {f"GIT_{role}_{key}": "ccmux" for role in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")}


class TaskCheckouts:
    def __init__(self, checkouts: Checkouts, landings: Landings, environments: KeptEnvironments) -> None:
        self._checkouts = checkouts
        self._landings = landings
        self._environments = environments

    async def freeze(self, task: TaskRecord) -> None:
        await planning.freeze(self._checkouts, self._caller(task), task)
        if task.plan.merges and task.attempts and task.step is not TaskStep.MERGE:
            task.results.first_head = await self.head(task)

    async def awaits_setup(self, task: TaskRecord) -> bool:
        """Whether its worktree's set-up has yet to succeed."""
        return await preparing.needs_setup(self._checkouts, task.place.folder)

    async def head(self, task: TaskRecord) -> str | None:
        return await self._checkout(task).git(self._caller(task).env).commit_of("HEAD")

    def take(self, task: TaskRecord) -> Lease:
        """Raises `AgentBusy`. A folder that is no worktree is only shared, since other agents may have work there."""
        checkout, purpose = self._checkout(task), f"being checked for task {task.id}"
        return checkout.take(purpose, despite=self._despite(task)) if task.plan.branch else checkout.share(purpose)

    async def wait_until_free(self, task: TaskRecord) -> None:
        checkout = self._checkout(task)
        if task.plan.branch:
            await checkout.wait_until_free(self._despite(task))
        else:
            await checkout.released.until(lambda: checkout.lease is None)

    async def has_work(self, task: TaskRecord) -> bool:
        """Whether there is anything to land, or someone has landed it. Raises if the worktree has left its branch."""
        found = await self._on_own_branch(task)
        head, start, _ = await found.own_commits(task.plan.target)
        work, _ = await found.uncommitted()
        committed = await branches.changed_files(found.git, start, head) if start else []
        task.results.paths = some_paths({*committed, *work.all})
        if start is None or work.nested or await found.tree() != await branches.tree_of(found.git, start):
            return True
        return start == head and await self.landed_commit(task) is not None

    async def tree(self, task: TaskRecord) -> str:
        """Names its work as it is now, as `diff` does."""
        return await (await FoundWorktree.at(self._checkouts, task.place.folder, self._caller(task).env)).tree()

    async def tree_of(self, task: TaskRecord, commit: str) -> str:
        return await branches.tree_of(await git_in(self._caller(task), task.plan.repository), commit)

    async def is_checked(self, task: TaskRecord) -> bool:
        """Whether its work is still what has passed the check."""
        return task.results.checked_tree is not None and await self.tree(task) == task.results.checked_tree

    async def landed_commit(self, task: TaskRecord) -> str | None:
        """The worktree's commit, if it was made during this task and someone else has put it on the target."""
        git, head = self._checkout(task).git(self._caller(task).env), await self.head(task)
        if head is None or head == task.results.first_head or head not in await reflog.made_here(git):
            return None
        return head if await branches.is_ancestor(git, head, HEADS + from_wire(task.plan.target or "")) else None

    async def work_of(self, task: TaskRecord) -> TaskWork | None:
        """Its worktree's work as it is now. No file, index or branch changes. None if it has no worktree."""
        results = task.results
        if results.work and results.commit and (results.work.tip == results.commit or task.plan.pushes):
            return results.work
        if results.commit and results.first_head:
            return TaskWork(results.first_head, results.commit)
        if not (task.plan.branch and task.place.folder):
            return None
        found = await FoundWorktree.at(self._checkouts, task.place.folder, self._caller(task).env)
        git, (tip, start, _), (dirty, _) = (
            found.git,
            await found.own_commits(task.plan.target),
            await found.uncommitted(),
        )
        if dirty.all:
            index = trio.Path(own := await git.own_folder(), f"ccmux-index-task-{task.id}")
            try:
                await trio.to_thread.run_sync(beneath.copy, own, "index", own, index.name)
                await changes.stage(git, dirty, index=str(index))
                tree = await git.line("write-tree", index=str(index))
            finally:
                with trio.CancelScope(shield=True):
                    await index.unlink(missing_ok=True)
            message = f"{task.plan.title}\n\nThe work that task {task.id} has left uncommitted.\n"
            making = ("commit-tree", "--no-gpg-sign", "-p", tip, tree)
            tip = (await git.with_variables(**AS_CCMUX).run(*making, stdin=message)).strip()
        return TaskWork(start, tip) if start else None

    async def base_for(self, task: TaskRecord, built_on: list[TaskRecord]) -> str | None:
        """What the task's branch starts from, if that is still new. Landed work is taken from the target."""
        launch, git = task.plan.launch, await git_in(self._caller(task), task.plan.repository)
        assert launch
        if not built_on:
            return launch.base
        work = await self._work_to_build_on(task, built_on[0])
        if (tip := await git.commit_of(HEADS + from_wire(launch.worktree))) and not task.place.folder:
            if not await self._holds(task, tip, built_on[0]):
                raise CcmuxError(
                    f"someone has made the branch {launch.worktree} meanwhile, without the work of task"
                    f" {built_on[0].id}; delete or rename it"
                )
            return None
        target = HEADS + (task.plan.target or "")
        has_landed = await git.commit_of(from_wire(target)) and not await self.first_unlanded(task, built_on)
        return target if has_landed else work.tip

    async def first_unlanded(self, task: TaskRecord, built_on: list[TaskRecord]) -> TaskRecord | None:
        """The oldest of these tasks whose work the target lacks. If the target is gone, the merge says so."""
        if not built_on:
            return None
        git = await git_in(self._caller(task), task.plan.repository)
        if target := await git.commit_of(HEADS + from_wire(task.plan.target or "")):
            for earlier in reversed(built_on):
                if not await self._holds(task, target, earlier):
                    return earlier
        return None

    async def _holds(self, task: TaskRecord, commit: str, earlier: TaskRecord) -> bool:
        """Whether `commit` has the work of `earlier`, also as other commits."""
        git, later = await git_in(self._caller(task), task.plan.repository), earlier.results.landed_later
        if later and await git.commit_of(later) and await branches.is_merged(git, later, commit, f"{later}^"):
            return True
        work = await self._work_to_build_on(task, earlier)
        is_empty = await branches.tree_of(git, work.start) == await branches.tree_of(git, work.tip)
        return is_empty or await branches.is_merged(git, work.tip, commit, work.start)

    async def _work_to_build_on(self, task: TaskRecord, earlier: TaskRecord) -> TaskWork:
        """If its work could not be noted when it ended, its worktree may still have it."""
        git, work = await git_in(self._caller(task), task.plan.repository), earlier.results.work
        if work and await git.commit_of(work.tip):
            return work
        with contextlib.suppress(NotFound):
            if work := await self.work_of(replace(earlier, results=TaskResults())):
                return work
        raise CcmuxError(f"the work of task {earlier.id} is gone with its worktree, so nothing can be built on it")

    async def later_landing(self, task: TaskRecord) -> str | None:
        """For a task that is done without a merge: the commit with which someone has since merged its files."""
        record, work = self._checkouts.records.worktrees.get(task.place.folder), task.results.work
        if not (work and record and (landed := record.landed) and record.added_at < task.status.since < landed.at):
            return None
        git = await git_in(self._caller(task), task.plan.repository)
        paths = some_paths(await branches.changed_files(git, work.start, work.tip))
        return None if paths and landed.paths and set(paths).isdisjoint(landed.paths) else landed.merged.commit

    async def paused_command(self, task: TaskRecord) -> str | None:
        """Says so if the agent has left a rebase or a merge unfinished."""
        try:
            await committing.check_not_in_progress(self._checkout(task).git(self._caller(task).env))
        except CcmuxError as error:
            return error.cause.partition(";")[0] if "in the middle of" in error.cause else None
        return None

    async def remove(self, task: TaskRecord) -> tuple[str, ...]:
        """Removes its session and its worktree, and returns the notes. Raises if that would lose anything."""
        caller, sessions, checkout = self._caller(task), self._checkouts.sessions, self._checkout(task)
        await checkout.released.until(lambda: not (checkout.lease or checkout.shares))
        for info in (info for info in sessions.infos() if info.worktree == task.place.folder):
            if info.uid != task.place.uid and not (info.uid in task.uids and info.lost):
                raise CcmuxError(f"session {info.name} is in that worktree too")
            if info.queued:
                raise CcmuxError(f"a prompt is queued for session {info.name}")
        try:
            found = await FoundWorktree.at(self._checkouts, task.place.folder, caller.env)
        except NotFound:  # the last server has removed it
            return ()
        return (await removing.remove_found(found, caller, CleanUp(name=task.plan.branch or ""))).notes

    def landing_of(self, task: TaskRecord) -> Landed | None:
        """The merge that has landed this task's work since its turn, whoever asked for it."""
        plan = task.plan
        if not (plan.merges and task.step.is_after_the_turn):
            return None
        record = self._checkouts.records.worktrees.get(task.place.folder)
        if not (record and record.landed and record.origin and plan.branch in record.origin.branches):
            return None
        landed, paths = record.landed, task.results.paths
        waits = task.leaves_work_to_user and record.added_at < task.status.since < landed.at
        has_its_files = not (paths and landed.paths and set(paths).isdisjoint(landed.paths))
        by_a_person = waits and has_its_files and not landed.by.startswith("task:")
        return landed if landed.merged.target == plan.target and (landed.key == _key(task) or by_a_person) else None

    async def landing_after_limit(self, task: TaskRecord) -> Landed | None:
        """If a limit has stopped its turn, and a person has merged what it had made by then, that is its work."""
        problem, work = task.status.problem, task.results.work
        if problem and problem.name == AT_LIMIT and work and work.start != work.tip and await self.later_landing(task):
            return self.landing_of(replace(task, step=TaskStep.SETTLE))
        return None

    async def landing_after_lost_target(self, task: TaskRecord) -> Landed | None:
        """If the task's target has been deleted, a person's merge into another branch counts."""
        record = self._checkouts.records.worktrees.get(task.place.folder)
        if not (record and record.landed and record.landed.merged.target != task.plan.target):
            return None
        landed = self.landing_of(replace(task, plan=replace(task.plan, target=record.landed.merged.target)))
        git = self._checkout(task).git(self._caller(task).env)
        return landed if landed and not await git.commit_of(HEADS + from_wire(task.plan.target or "")) else None

    async def check(self, task: TaskRecord, lease: Lease) -> None:
        """Raises `CheckFailed`. Otherwise the task's results have the output, and the tree that has passed."""
        commands, results, env = task.plan.commands, task.results, self._caller(task).env
        script = commands.check or ""
        if not task.plan.branch:
            result = await lease.checkout.run(env, from_wire(script), commands.timeout)
            task.note_output(checking.passed(by_products.CHECK, script, result))
            return
        found = await FoundWorktree.at(self._checkouts, task.place.folder, env)
        tree = await found.tree() if task.plan.delivers_a_tree else None
        output, notes = await checking.run_check(found, lease, commands, guards_work=task.plan.delivers_a_tree)
        task.note_output(output)
        results.checked_tree = tree
        task.add_notes(notes)

    async def merge(self, task: TaskRecord, lease: Lease) -> Merged:
        merged = await self.land(task, lease, None)
        assert isinstance(merged, Merged)
        return merged

    async def land(self, task: TaskRecord, lease: Lease, pull: PullPlan | None) -> LandingOutcome:
        """With `pull` it pushes, and else it merges. If the caller is cancelled, so is that, unless it is too late."""
        plan, caller, checked = task.plan, self._caller(task), task.results.checked_tree
        landing = LandingPlan(
            kind="push" if pull else "merge",
            pull=pull or PullPlan(),
            key=_key(task),
            by=caller.who,
            target=plan.target or "",
            commands=plan.commands,
            message=(task.pull.subject or f"Go on with {plan.title}") if task.pull.shown else plan.title,
            tree=task.review.passed_tree or checked,
            checked_tree=checked,
            is_reviewed=plan.is_reviewed,
            despite=self._despite(task),
            for_task=True,
        )
        active = self._landings.begin(await self._on_own_branch(task), landing, lease, caller)
        try:
            return await active.result()
        except trio.Cancelled:
            await active.cancel()
            raise

    async def _on_own_branch(self, task: TaskRecord) -> FoundWorktree:
        found = await FoundWorktree.at(self._checkouts, task.place.folder, self._caller(task).env)
        found, own = await found.back_on_its_branch(), task.plan.branch or ""
        await found.settle_on_its_branch(named=found.listed.branch == from_wire(own))
        if own not in (await found.origin()).branches:
            raise found.on_other_branch(own)
        return found

    def _despite(self, task: TaskRecord) -> tuple[str, ...]:
        """A task that was accepted does not wait for the subagents that its agent has left running."""
        session = self._checkouts.sessions.get(task.place.uid or "")
        return (session.uid,) if task.turn.accepted and session and session.waits_for_background else ()

    def _checkout(self, task: TaskRecord) -> Checkout:
        return self._checkouts.at(task.place.folder)

    def _caller(self, task: TaskRecord) -> Caller:
        return caller_for(task, self._environments)


def _key(task: TaskRecord) -> str:
    return f"task {task.id} {task.created_at}"
