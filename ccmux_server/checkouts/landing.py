"""Takes one worktree's work through the steps of a merge.

| Step      | Does                                                     | If the server died in it                     |
| --------- | -------------------------------------------------------- | -------------------------------------------- |
| `commit`  | Commits what is uncommitted, with the repository's hooks | Is repeated, if the work is the same tree    |
| `rebase`  | Rebases in memory, and then moves the worktree there     | The worktree is repaired, and it is repeated |
| `check`   | Runs the check, unless this very tree has passed it      | Is repeated, from the rebase                 |
| `deliver` | Has the destination take the commit                      | The destination says whether it has          |

The `Landing` is on disk before any file or branch is moved. If the destination moves on before it has taken the commit,
the steps are repeated from the rebase. `landings.py` starts them, and tells how they have ended.
"""

import contextlib
import time
from collections.abc import Callable

import trio

from ccmux.base.text import counted, from_wire, named, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.merging import Merged
from ccmux_server.checkouts import checking
from ccmux_server.checkouts.checkout import Checkout, Lease
from ccmux_server.checkouts.local_branch import LocalBranch
from ccmux_server.checkouts.records import FileMove, Landed, Landing, LandingStep, WorktreeRecord, some_paths
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, changes, committing, moving, own_commits, rebasing, removal
from ccmux_server.git.command import with_nuls
from ccmux_server.git.worktrees import HEADS
from ccmux_server.system import beneath

_MAX_ROUNDS = 5


class LandingRun:
    def __init__(
        self,
        found: FoundWorktree,
        record: WorktreeRecord,
        landing: Landing,
        lease: Lease,
        held: contextlib.AsyncExitStack,
        on_check: Callable[[str], None],
    ) -> None:
        """What is in `held` is released once the files are whole. `on_check` gets each commit that is being checked."""
        self._found = found
        self._record = record
        self._landing = landing
        self._plan = landing.plan
        self._lease = lease
        self._held = held
        self._on_check = on_check
        self._git = found.git.ending_with_server()
        self._branch = from_wire(landing.branch)
        self._destination = LocalBranch(found, landing.plan.target)

    async def run(self) -> Merged:
        landing, sandboxes = self._landing, self._found.checkouts.sandboxes
        if sandbox := sandboxes.at(self._found.path):
            await sandboxes.refresh(sandbox, self._git.user_env)
        if landing.step is LandingStep.COMMIT:
            await self._commit()
        await self._held.enter_async_context(self._destination.turn())
        for _ in range(_MAX_ROUNDS):
            if not await self._rebase():
                self._note(*(await self._found.uncommitted()).by_products.notes)
                return self._outcome(await self._destination.tip(), already=True)
            await self._check()
            if await self._deliver():
                with trio.CancelScope(shield=True):
                    merged = await self._record_as_landed()
                with contextlib.suppress(CcmuxError):
                    await self._destination.announce(landing.old)
                return merged
        raise CcmuxError(f"{self._destination} moved during each of {_MAX_ROUNDS} checks; merge again when it is quiet")

    async def landed_after_all(self) -> Merged | None:
        """For a landing that was cut short or has failed: the outcome, if its commit has reached the destination."""
        if self._landing.step is LandingStep.DELIVER and await self._destination.has(self._landing.new):
            return await self._record_as_landed()
        return None

    # The steps

    async def _commit(self) -> None:
        found, landing, plan = self._found, self._landing, self._plan
        await self._destination.tip()
        work, written = await found.uncommitted()
        async with changes.file_tree(found.git, work) as files:
            tree = files.id
        if (landing.tree or plan.tree or tree) != tree:
            raise found.has_changed()
        if written.rewritten and plan.tree is None:
            raise CcmuxError(
                f"a check has changed {named(written.rewritten)} in {found.checkout}; `git add` what is to be kept,"
                " and `git restore` the rest"
            )
        if work.all and plan.message is None:
            amount = f"{counted(len(work.all), 'uncommitted file')} ({named(work.all)})"
            raise CcmuxError(f"{found.checkout} has {amount}", "uncommitted_files", count=len(work.all))
        landing.tree = tree
        await self._enter(LandingStep.COMMIT)
        head = await self._git.line("rev-parse", "HEAD")
        if work.all:
            head = await committing.commit_files(self._git, work, from_wire(plan.message or ""), tree)
        if (committed := await branches.tree_of(self._git, head)) != tree:
            if plan.is_reviewed or not work.all:
                raise found.has_changed()
            self._note(f"a hook has changed {named(await branches.changed_files(self._git, tree, committed))}")
        self._note(await committing.missing_hooks_note(found.git, found.git.at(found.repository.checkout)))
        if hidden := await removal.hidden_edits(found.git):
            self._note(f"left out, as marked skip-worktree or assume-unchanged: {named(hidden)}")
        landing.tips = [head]

    async def _rebase(self) -> bool:
        """Returns False if there is nothing to land."""
        landing, git, destination = self._landing, self._git, self._destination
        await self._enter(LandingStep.REBASE)
        head = await self._check_unchanged("the merge")
        old = await destination.tip()
        _, start, _ = await (await self._found.afresh()).own_commits(self._plan.target)
        if start is None or await git.ask("merge-base", old, head) is None:
            raise CcmuxError(f"{one_line(self._branch)} and {destination} have no history in common")
        if start == head or await branches.is_merged(git, head, old, start):
            return False
        foundation = await destination.foundation_for(old, start)
        onto, work = foundation.onto, rebasing.BranchWork(self._branch, start, head)
        rebased = await rebasing.rebase(git, work, destination.name, onto)
        if rebased.tip == onto:
            return False
        message = self._plan.message and from_wire(self._plan.message)
        new = await rebasing.squash(git, onto, rebased.tip, message) if self._plan.squash else rebased.tip
        await destination.check_can_take(old, new)
        landing.old, landing.onto, landing.new = old, onto, new
        self._note(*foundation.notes, *rebased.notes)
        if rebased.tip != head:
            await self._move_worktree(head, rebased)
        (await self._found.origin()).start = onto
        return True

    async def _check(self) -> None:
        landing, commands = self._landing, self._plan.commands
        await self._enter(LandingStep.CHECK)
        tip = await self._check_unchanged("the rebase")
        tree = await branches.tree_of(self._git, tip)
        if commands.check and tree not in (self._plan.checked_tree, landing.checked_tree):
            self._on_check(tip)
            passed = await checking.run_check(self._found, self._lease, commands, guards_work=self._plan.for_task)
            self._note(*passed.notes)
            await self._check_unchanged("the check")
            landing.checked_tree = tree

    async def _deliver(self) -> bool:
        landing = self._landing
        await self._enter(LandingStep.DELIVER)
        return await self._destination.take(landing.old, landing.new, self._lease, self._held, self._move)

    # Files

    async def _move_worktree(self, head: str, rebased: rebasing.Rebased) -> None:
        git, tip, checkout = self._git, rebased.tip, self._found.checkout
        await self._check_unchanged("the rebase")
        if in_the_way := await moving.files_in_the_way(git, head, tip):
            await self._clear_by_products(in_the_way)
        self._landing.tips.append(tip)
        reason = f"{own_commits.OWN_REBASE}: {HEADS}{self._branch} onto {self._landing.onto}"
        async with moving.moving_submodules(git, head, tip):
            if not await self._move(checkout, self._branch, head, tip, reason):
                raise CcmuxError(f"{one_line(self._branch)} changed during the rebase, so nothing was merged")
        if rebased.rewritten:
            await git.attempt("notes", "copy", "--for-rewrite=rebase", stdin=rebased.rewritten)
            await git.hook("post-rewrite", "rebase", stdin=rebased.rewritten)

    async def _clear_by_products(self, paths: set[str]) -> None:
        """Makes way for the target's versions of these files. Raises unless a set-up or a check wrote all of them."""
        git, left_out = self._git, (await self._found.uncommitted()).by_products.left_out
        if others := paths - left_out.keys():
            raise CcmuxError(
                f"the rebase would overwrite {named(others)} in {self._found.checkout}, so nothing was merged;"
                " move that away, and merge again"
            )
        dirty = await changes.dirty_files(git)
        copy = await committing.keep_copy(git, paths - dirty.deleted)
        for path in paths & dirty.new:
            await trio.to_thread.run_sync(beneath.unlink, git.folder, path)
        await git.run("checkout-index", "--force", "-z", "--stdin", stdin=with_nuls(paths - dirty.new))
        self._note(f"{self._destination}'s version has replaced the by-product {named(paths)}; {copy}")

    async def _move(self, checkout: Checkout, branch: str, old: str, new: str, reason: str) -> bool:
        git = self._found.git_outside(checkout).ending_with_server()
        await moving.check_can_move(git, old, new)
        with trio.CancelScope(shield=True):
            await self._enter(self._landing.step, FileMove(checkout.path, old, new))
            try:
                moved = await moving.move(git, branch, old, new, reason)
            except Exception:
                with contextlib.suppress(CcmuxError, OSError):  # if so, it is tried again
                    await self.repair()
                raise
            self._landing.move = None
        return moved

    async def repair(self) -> None:
        """Makes the files of an unfinished move whole. It raises if that is not possible yet."""
        if move := self._landing.move:
            checkout = self._found.checkouts.at(move.path)
            if edited := await moving.repair(
                self._found.git_outside(checkout).ending_with_server(), move.old, move.new
            ):
                self._note(f"{named(edited)} in {checkout} changed during the merge, and is left as it is")
            self._landing.move = None

    async def _check_unchanged(self, during: str) -> str:
        """Returns the branch's commit. Raises unless the worktree is still just what this landing has made of it."""
        git, found = self._git, self._found
        self._lease.check_nobody_works()
        head, ref = (await git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split()
        if files := set(await branches.uncommitted(git, new_files=False)):
            files -= (await found.uncommitted()).by_products.left_out.keys()
        if files or head not in self._landing.tips[-2:] or ref != HEADS + self._branch:
            what = named(files) or one_line(self._branch)
            raise CcmuxError(
                f"{what} changed during {during}, or has changes that cannot be committed, so nothing was merged",
                "tree_changed",
            )
        self._landing.tips = [head]
        return head

    # The record

    async def _enter(self, step: LandingStep, move: FileMove | None = None) -> None:
        self._landing.step, self._landing.move = step, move
        await self._found.checkouts.records.save()

    def _note(self, *notes: str | None) -> None:
        self._landing.notes += [note for note in notes if note and note not in self._landing.notes]

    async def _record_as_landed(self) -> Merged:
        """Nothing here may fail, since the work has landed whatever happens now."""
        landing, commits = self._landing, 0
        paths: list[str] = []
        if self._record.landed and self._record.landed.key == self._plan.key:
            return self._record.landed.merged
        with contextlib.suppress(CcmuxError, OSError):
            commits = await branches.count_commits(self._git, f"{landing.old}..{landing.new}")
            paths = await branches.changed_files(self._git, landing.onto, landing.new)
            # After a squash, later work starts from the one commit, which has the same tree.
            await self._git.attempt(
                "update-ref", "-m", "ccmux merge", HEADS + self._branch, landing.new, landing.tips[-1]
            )
            work, written = await self._found.uncommitted()
            self._note(*written.notes, f"not merged, as changed since: {named(work.all)}" if work.all else None)
            for follow_up in self._found.checkouts.after_merge:
                self._note(*await follow_up(self._found.path))
        merged = self._outcome(landing.new, commits=commits)
        self._record.landed = Landed(
            key=self._plan.key,
            by=self._plan.by,
            at=time.time(),
            onto=landing.onto,
            merged=merged,
            paths=some_paths(paths),
        )
        with contextlib.suppress(CcmuxError):
            await self._found.checkouts.records.save()
        return merged

    def _outcome(self, commit: str, *, commits: int = 0, already: bool = False) -> Merged:
        return Merged(
            branch=self._landing.branch,
            target=self._plan.target,
            commit=commit,
            commits=commits,
            already=already,
            check=None if already else self._plan.commands.check,
            notes=tuple(map(to_wire, (*self._plan.notes, *self._landing.notes))),
        )
