"""A linked worktree and its own work: all that came after the commit at which it began."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import trio

from ccmux.base.text import from_wire, one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux_server.checkouts import by_products
from ccmux_server.checkouts.by_products import ByProducts
from ccmux_server.checkouts.checkout import Checkout
from ccmux_server.checkouts.records import Origin, WorktreeRecord
from ccmux_server.checkouts.registry import Checkouts
from ccmux_server.git import branches, changes, committing, own_commits, reflog
from ccmux_server.git.changes import DirtyFiles
from ccmux_server.git.command import Git
from ccmux_server.git.worktrees import HEADS, BranchStart, Repository, Worktree, open_repository


class OwnCommits(NamedTuple):
    """The committed work is what differs between `start` and `head`.

    With no `start`, it shares no history with its base. `strayed` says that the worktree is on a branch that does not
    go on with its own.
    """

    head: str
    start: str | None
    strayed: bool


class Uncommitted(NamedTuple):
    """`work` leaves the by-products out."""

    work: DirtyFiles
    by_products: ByProducts


@dataclass(frozen=True)
class FoundWorktree:
    """A worktree as git has just listed it. `env` is that of whoever it was found for."""

    checkouts: Checkouts
    repository: Repository
    listed: Worktree
    checkout: Checkout
    env: Mapping[str, str]

    @classmethod
    def among(
        cls, checkouts: Checkouts, repository: Repository, path: str, env: Mapping[str, str]
    ) -> "FoundWorktree | None":
        listed = next((one for one in repository.linked if to_wire(one.path) == path), None)
        return listed and cls(checkouts, repository, listed, checkouts.at(path), env)

    @classmethod
    async def at(cls, checkouts: Checkouts, path: str, env: Mapping[str, str]) -> "FoundWorktree":
        """Raises `NotFound` unless `path` is the top of a linked worktree."""
        if await trio.Path(from_wire(path), ".git").exists():
            repository = await open_repository(checkouts.at(path).git(env))
            if found := cls.among(checkouts, repository, path, env):
                return found
        raise NotFound(f"{one_line(path)} is no longer a worktree")

    async def afresh(self) -> "FoundWorktree":
        """As it is now. The name that it was found by may be gone, or stand for another."""
        repository = await open_repository(self.repository.git)
        if (found := self.among(self.checkouts, repository, self.path, self.env)) is None:
            raise NotFound(f"{self.checkout} is no longer a worktree")
        return replace(self, repository=repository, listed=found.listed)

    async def back_on_its_branch(self) -> "FoundWorktree":
        """A branch that the agent has made in a sandbox exists only there, so its work lands as the own one's."""
        if self.listed.branch is None and await self.checkouts.sandboxes.return_to_own_branch(
            self.listed.path, self.git.user_env
        ):
            return await self.afresh()
        return self

    def git_outside(self, checkout: Checkout | None = None) -> Git:
        """For changing the repository, or another of its checkouts, on this worktree's behalf."""
        git = checkout.git(self.env) if checkout else self.repository.git
        return git.without_hooks() if self.git.confinement and not git.confinement else git

    @property
    def git(self) -> Git:
        return self.checkout.git(self.env)

    @property
    def path(self) -> str:
        """In wire form."""
        return self.checkout.path

    @property
    def record(self) -> WorktreeRecord | None:
        """None for a worktree that ccmux has never used."""
        return self.checkouts.records.worktrees.get(self.path)

    async def exists(self) -> bool:
        return await trio.Path(self.listed.path).is_dir()

    # Its origin

    async def origin(self) -> Origin:
        """The recorded one. If there is none, git says where the branch began, and a record that lacked it gains it."""
        if (record := self.record) and record.unfinished_fork_at:
            raise CcmuxError(f"{self.checkout} is a fork that is not finished; if it was cut short, fork again")
        if record and record.origin:
            return record.origin
        git, branch = self.repository.git, self.listed.branch
        if record and record.branch and await git.commit_of(HEADS + from_wire(record.branch)):
            branch = from_wire(record.branch)
        origin = await origin_of(self.repository, branch, self.listed.head, record.added_at if record else time.time())
        if record:
            record.origin, record.set_up_on = record.origin or origin, origin.start
            self.checkouts.records.save_soon()
        return origin

    async def origin_for_fork(self, branch: str) -> Origin:
        """The origin of a new `branch` at this worktree's HEAD, which is to show and to land the same work."""
        origin, (_, start, strayed) = await self.origin(), await self.own_commits()
        if strayed and self.listed.branch:
            origin = await self._origin_of_other_branch(self.listed.branch)
        return Origin(branches=[to_wire(branch)], base=origin.base, target=origin.target, start=start)

    async def ensure_record(self, target: str | None = None) -> WorktreeRecord:
        """A worktree that ccmux has not used before is to land on `target`, by default on its base."""
        origin = await self.origin()
        if self.record is None:
            origin.target = target or origin.target
        return self.record or await self.checkouts.records.add(
            self.path, to_wire(self.repository.path), origin, made=False
        )

    async def target(self) -> str | None:
        """The local branch that it lands on, in wire form."""
        chosen = (await self.origin()).target or await branches.current_branch(self.repository.git)
        return chosen and to_wire(chosen)

    async def settle_on_its_branch(self, *, named: bool) -> str:
        """Makes the branch that is checked out the worktree's own, and returns it.

        One that does not go on with the worktree's work is refused, unless a person has `named` it.
        """
        if not await self.exists():
            raise CcmuxError(f"{self.checkout} is gone; `ccmux new --worktree BRANCH` makes it again")
        await committing.check_not_in_progress(self.git)
        if (branch := self.listed.branch) is None:
            raise CcmuxError(f"{self.checkout} is on no branch; put it on one with `git switch -c NAME`")
        await self.follow_branch(branch, named=named)
        return branch

    async def follow_branch(self, branch: str, *, named: bool) -> None:
        """The part of `settle_on_its_branch` that changes the record."""
        record, origin = await self.ensure_record(), await self.origin()
        if origin.branches[-1:] == [to_wire(branch)]:
            return
        if not (await self.own_commits()).strayed:
            origin.branches = [*(one for one in origin.branches if one != to_wire(branch)), to_wire(branch)]
        elif named:
            record.origin, record.landed, record.published = await self._origin_of_other_branch(branch), None, None
        else:
            raise self.on_other_branch(origin.branches[-1])
        record.branch = to_wire(branch)
        await self.checkouts.records.save()

    def has_changed(self, verb: str = "merged") -> CcmuxError:
        return CcmuxError(f"the work in {self.checkout} has changed, so nothing was {verb}", "tree_changed")

    def on_other_branch(self, own: str) -> CcmuxError:
        current = to_wire(self.listed.branch or "")
        cause = f"{self.checkout} is on {current}, which does not go on with the work of {own}, so nothing was merged"
        return CcmuxError(one_line(cause), "other_branch", branch=own, current=current)

    async def _origin_of_other_branch(self, branch: str) -> Origin:
        other = await origin_of(self.repository, branch, self.listed.head, time.time(), await self.target())
        if other.base:
            target = await branches.target_for(self.repository, from_wire(other.base))
            other.target = target and to_wire(target)
        return other

    # Its work

    async def own_commits(self, into: str | None = None) -> OwnCommits:
        """With `into`, the commits that this branch has already are not counted either."""
        origin, (_, branch, head, _) = await self.origin(), self.listed
        git = self.git if await self.exists() else self.repository.git
        others = await self._others(origin)
        strayed = bool(branch and origin.branches and origin.branches[-1] != to_wire(branch))
        strayed = strayed and not await own_commits.continues(git, from_wire(origin.branches[-1]), head, others)
        if strayed and branch:
            others = await self._others(origin := await self._origin_of_other_branch(branch))
        target = into or origin.target
        there = await branches.tips_of(git, target and from_wire(target), None) if target != origin.target else []
        history = own_commits.OwnHistory(branch, origin.target and from_wire(origin.target), origin.since)
        start = await own_commits.find_start(git, history, head, [*others, *there])
        if start == head and target and origin.start and (tip := await self._target_that_lacks(git, target, head)):
            start = await own_commits.find_start(git, history, head, [origin.start, tip])
        return OwnCommits(head, start, strayed)

    async def _target_that_lacks(self, git: Git, target: str, head: str) -> str | None:
        """The target's tip, if `head` was made here and has reached only some other branch, such as its upstream.

        Such work can still land, as a fix that is on its base does on a release.
        """
        if self.record and self.record.published and self.record.published.merged:
            return None
        landed, tip = self.record and self.record.landed, await git.commit_of(HEADS + from_wire(target))
        if tip is None or await branches.is_ancestor(git, head, tip) or head not in await reflog.made_here(git):
            return None
        return None if landed and (landed.merged.commit, landed.merged.target) == (head, target) else tip

    async def _others(self, origin: Origin) -> list[str]:
        """The commits whose history is not this worktree's own."""
        git, target = self.repository.git, origin.target or await self.target()
        tips = await branches.tips_of(git, target and from_wire(target), origin.base and from_wire(origin.base))
        others = [*tips, *filter(None, [origin.start and await git.commit_of(origin.start)])]
        published = self.record.published if self.record else None
        for name in filter(None, [origin.upstream, published.merged if published else None]):
            others += filter(None, [await git.commit_of(from_wire(name))])
        landed = self.record and self.record.landed
        if landed and tips and landed.merged.target == target:
            with contextlib.suppress(CcmuxError):  # git may have pruned those commits
                # The target may have been rebased since, and then has that work under other hashes.
                if await branches.is_merged(git, landed.merged.commit, tips[0], landed.onto):
                    others.append(landed.merged.commit)
        return others

    async def uncommitted(self) -> Uncommitted:
        dirty = await changes.dirty_files(self.git)
        found = await by_products.among(self.git, dirty)
        return Uncommitted(dirty.without(found.left_out), found)

    async def tree(self) -> str:
        """Names the work: the files as they are, less the by-products."""
        async with changes.file_tree(self.git, (await self.uncommitted()).work) as tree:
            return tree.id


async def origin_of(
    repository: Repository, branch: str | None, head: str, since: float, target: str | None = None
) -> Origin:
    """Asks git where a branch began. One that ccmux did not make began where it has left its base."""
    git = repository.git
    base = await branches.recorded_base(git, branch)
    target = from_wire(target) if target else await branches.target_for(repository, base)
    start = base and branch and await own_commits.created_at(git, branch)
    if not start and (tips := await branches.tips_of(git, target, base)):
        start = await git.ask("merge-base", (branch and await git.commit_of(HEADS + branch)) or head, *tips)
    return Origin(
        branches=[to_wire(branch)] if branch else [],
        base=base and to_wire(base),
        target=target and to_wire(target),
        start=start or None,
        since=0.0 if base else since,
    )


async def origin_for(repository: Repository, start: BranchStart, target: str | None = None) -> Origin:
    """The origin of a worktree that is about to be made."""
    git = repository.git
    head = await git.line("rev-parse", "--verify", f"{start.start or HEADS + start.branch}^{{commit}}")
    if start.base is None:
        return await origin_of(repository, start.branch, head, time.time(), target)
    target = target or await branches.target_for(repository, start.base)
    return Origin(
        branches=[to_wire(start.branch)], base=to_wire(start.base), target=target and to_wire(target), start=head
    )
