"""The steps that take a worktree's work to a local branch, in `merge_run.py`, or to a remote, in `pushing.py`.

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
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import trio

from ccmux.base.text import counted, from_wire, named, one_line
from ccmux.errors import CcmuxError
from ccmux.wire.merging import Merged
from ccmux.wire.pull_requests import Pushed, Synced
from ccmux_server.checkouts import checking
from ccmux_server.checkouts.checkout import Checkout, Lease
from ccmux_server.checkouts.records import FileMove, Landing, LandingStep, WorktreeRecord
from ccmux_server.checkouts.worktree import FoundWorktree
from ccmux_server.git import branches, changes, committing, moving, own_commits, rebasing, removal
from ccmux_server.git.command import with_nuls
from ccmux_server.git.worktrees import HEADS
from ccmux_server.system import beneath

MAX_ROUNDS = 5

LandingOutcome = Merged | Pushed | Synced


class LandingContext(NamedTuple):
    """What is in `held` is released once the files are whole. `on_check` gets each commit that is being checked."""

    found: FoundWorktree
    record: WorktreeRecord
    landing: Landing
    lease: Lease
    held: contextlib.AsyncExitStack
    on_check: Callable[[str], None]


class LandingRun(ABC):
    VERB: ClassVar[str] = "merged"
    """What does not happen to the work if the landing fails."""

    def __init__(self, context: LandingContext) -> None:
        self._found, self._record, self._landing, self._lease, self._held, self._on_check = context
        self._plan = context.landing.plan
        self._git = context.found.git.ending_with_server()
        self._branch, self._target = from_wire(context.landing.branch), from_wire(self._plan.target)

    @abstractmethod
    async def run(self) -> LandingOutcome: ...

    async def landed_after_all(self) -> LandingOutcome | None:
        """For a landing that was cut short or has failed: the outcome, if its commit has reached the destination."""
        return None

    async def _refresh_sandbox(self) -> None:
        if sandbox := (sandboxes := self._found.checkouts.sandboxes).at(self._found.path):
            await sandboxes.refresh(sandbox, self._git.user_env)

    # The steps

    async def _commit(self) -> None:
        found, landing, plan = self._found, self._landing, self._plan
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

    # Files

    async def _move_worktree(self, head: str, rebased: rebasing.Rebased, reason: str) -> None:
        git, tip, checkout = self._git, rebased.tip, self._found.checkout
        await self._check_unchanged("the rebase")
        if in_the_way := await moving.files_in_the_way(git, head, tip):
            await self._clear_by_products(in_the_way)
        self._landing.tips.append(tip)
        async with moving.moving_submodules(git, head, tip):
            if not await self._move(checkout, self._branch, head, tip, reason):
                raise CcmuxError(f"{one_line(self._branch)} changed during the rebase, so nothing was merged")
        if rebased.rewritten:
            await git.attempt("notes", "copy", "--for-rewrite=rebase", stdin=rebased.rewritten)
            await git.hook("post-rewrite", "rebase", stdin=rebased.rewritten)

    def _rebase_reason(self, onto: str) -> str:
        return f"{own_commits.OWN_REBASE}: {HEADS}{self._branch} onto {onto}"

    async def _clear_by_products(self, paths: set[str]) -> None:
        """Makes way for the target's versions of these files. Raises unless a set-up or a check wrote all of them."""
        git, left_out = self._git, (await self._found.uncommitted()).by_products.left_out
        if others := paths - left_out.keys():
            raise CcmuxError(
                f"the new commits would overwrite {named(others)} in {self._found.checkout}, so nothing was merged;"
                " move that away, and try again"
            )
        dirty = await changes.dirty_files(git)
        copy = await committing.keep_copy(git, paths - dirty.deleted)
        for path in paths & dirty.new:
            await trio.to_thread.run_sync(beneath.unlink, git.folder, path)
        await git.run("checkout-index", "--force", "-z", "--stdin", stdin=with_nuls(paths - dirty.new))
        self._note(f"the base's version has replaced the by-product {named(paths)}; {copy}")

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
        self._lease.check_nobody_works()
        head, ref = (await self._git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split()
        files = await self._edited_files()
        if files or head not in self._landing.tips[-2:] or ref != HEADS + self._branch:
            what = named(files) or one_line(self._branch)
            raise CcmuxError(
                f"{what} changed during {during}, or has changes that cannot be committed, so nothing was merged",
                "tree_changed",
            )
        self._landing.tips = [head]
        return head

    async def _edited_files(self) -> set[str]:
        if files := set(await branches.uncommitted(self._git, new_files=False)):
            files -= (await self._found.uncommitted()).by_products.left_out.keys()
        return files

    # The record

    async def _enter(self, step: LandingStep, move: FileMove | None = None) -> None:
        self._landing.step, self._landing.move = step, move
        await self._found.checkouts.records.save()

    def _note(self, *notes: str | None) -> None:
        self._landing.notes += [note for note in notes if note and note not in self._landing.notes]
