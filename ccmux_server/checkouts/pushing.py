"""The landings whose destination is a remote: `sync`, and a push that opens or updates a pull request.

A push replaces commits only on a branch to which nobody else has ever pushed, and only if that branch is still where
ccmux left it. Whatever another has pushed is first taken into the worktree.

Every step asks the remote and the forge how things stand, so a landing that was cut short is simply begun again.
"""

import contextlib

import trio

from ccmux.base.text import counted, from_wire, one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.pull_requests import Pushed, Synced
from ccmux_server.checkouts import describing
from ccmux_server.checkouts.landing import MAX_ROUNDS, LandingContext, LandingRun
from ccmux_server.checkouts.pull_requests import PullRequests
from ccmux_server.checkouts.records import LandingStep, Published
from ccmux_server.forges.forge import Forge, NewPull, PullState
from ccmux_server.git import branches, committing, own_commits, rebasing, remotes
from ccmux_server.git.rebasing import BranchWork, Rebased
from ccmux_server.git.remotes import RemoteBranch
from ccmux_server.git.worktrees import HEADS, REMOTES

PULL_HAS_ENDED, NOTHING_TO_PUSH, STACK_IN_FORK = "pull_request_ended", "nothing_to_push", "stack_in_fork"
_MAX_STACK = 20


class _RemoteRun(LandingRun):
    def __init__(self, context: LandingContext, pulls: PullRequests) -> None:
        super().__init__(context)
        self._pulls = pulls
        self._outside = pulls.outside(context.found.git_outside()).ending_with_server()

    async def _named_base(self) -> RemoteBranch | None:
        """The remote's branch that the worktree was started from, if it was started from one."""
        base = from_wire((await self._found.origin()).base or "")
        remote = base.removeprefix(REMOTES).removesuffix(f"/{self._target}")
        return RemoteBranch(remote, self._target) if base == f"{REMOTES}{remote}/{self._target}" else None

    async def _on_remote(self, remote: str) -> RemoteBranch:
        """The target as that remote names it."""
        tracked = await remotes.upstream_of(self._outside, self._target)
        return tracked if tracked and tracked.remote == remote else RemoteBranch(remote, self._target)

    async def _fetch_base(self, base: RemoteBranch) -> str:
        if (tip := await remotes.fetch(self._outside, base)) is None:
            raise CcmuxError(
                f"{one_line(base.remote)} has no branch {one_line(base.name)}, on which this work is built; push that"
                " one, or open its pull request, first"
            )
        (await self._found.origin()).upstream = to_wire(base.tracking_ref)
        return tip

    async def _own_start(self, base: RemoteBranch, tip: str, head: str) -> str:
        start = (await (await self._found.afresh()).own_commits()).start
        if start is None or await self._git.ask("merge-base", tip, head) is None:
            raise CcmuxError(f"{one_line(self._branch)} and {base} have no history in common")
        return start

    async def _take_in_own_branch(self, published: Published, head: str, base: str) -> tuple[str, str]:
        """Gives the worktree what others have pushed to its branch. Returns the remote's commit, and the new head."""
        git, branch = self._git, RemoteBranch(from_wire(published.remote), from_wire(published.branch))
        if (theirs := await remotes.fetch(self._outside, branch, as_pushed=True)) is None:
            published.pushed, published.shared = "", False
            return "", head
        if published.pushing and await branches.is_ancestor(git, published.pushing, theirs):
            published.pushed = published.pushing
        last, published.pushing = published.pushed, ""
        others = await own_commits.commits_since(git, theirs, [base, *filter(None, [last])])
        is_unknown = others and not last and not await branches.is_ancestor(git, theirs, head)
        if is_unknown and others.isdisjoint(await own_commits.commits_since(git, head, [base])):
            raise CcmuxError(f"{branch} has other work; give this branch a new name with `git branch -m`")
        published.shared |= bool(others)
        if not published.shared or await branches.is_ancestor(git, theirs, head):
            return theirs, head
        if await branches.is_ancestor(git, head, theirs) and (not last or await branches.is_ancestor(git, last, head)):
            joined = Rebased(theirs)
        elif last and await branches.is_ancestor(git, last, head):
            joined = await rebasing.rebase(git, BranchWork(self._branch, last, head), str(branch), theirs)
        else:
            joined = await rebasing.merge(git, self._branch, head, str(branch), theirs)
        await self._move_worktree(
            head, joined, "pull: Fast-forward" if joined.tip == theirs else f"ccmux pull: {branch}"
        )
        published.pushed = theirs
        self._note(f"it has taken in {counted(len(others), 'commit')} from {branch}" if others else None, *joined.notes)
        return theirs, joined.tip

    async def _take_in_base(self, work: BranchWork, base: RemoteBranch, tip: str, *, may_rewrite: bool) -> str:
        git = self._git
        if may_rewrite:
            updated = await rebasing.rebase(git, work, str(base), tip)
        else:
            is_landed = await branches.is_merged(git, work.start, tip)
            updated = await rebasing.merge(
                git, work.branch, work.head, str(base), tip, work.start if is_landed else None
            )
        if updated.tip != work.head:
            await self._move_worktree(work.head, updated, self._rebase_reason(tip))
        if may_rewrite:
            (await self._found.origin()).start = tip
        self._note(*updated.notes)
        return updated.tip


class SyncRun(_RemoteRun):
    """It commits nothing, and leaves uncommitted files as they are."""

    VERB = "synced"

    async def run(self) -> Synced:
        git, landing, published = self._git, self._landing, self._record.published
        landing.tips = [await git.line("rev-parse", "HEAD")]
        await self._enter(LandingStep.REBASE)
        tip = await self._fetch_base(base := await self._base())
        head = before = await self._check_unchanged("the fetch")
        if published and published.is_open:
            _, head = await self._take_in_own_branch(published, head, tip)
        if not await branches.is_ancestor(git, tip, head):
            start = await self._own_start(base, tip, head)
            pushed = RemoteBranch(await remotes.push_remote(git, self._branch, base.remote), self._branch)
            is_public = bool(published and published.is_open) or bool(await git.commit_of(pushed.tracking_ref))
            # A rebase would leave out the base's own commits that have not been pushed.
            may_rewrite = not is_public and await branches.is_merged(git, start, tip)
            head = await self._take_in_base(BranchWork(self._branch, start, head), base, tip, may_rewrite=may_rewrite)
        notes = tuple(map(to_wire, landing.notes))
        return Synced(
            branch=landing.branch, upstream=to_wire(str(base)), commit=head, already=head == before, notes=notes
        )

    async def _base(self) -> RemoteBranch:
        if (published := self._record.published) and published.pull:
            return RemoteBranch(from_wire(published.base_remote), published.pull.base)
        tracked = await self._named_base() or await remotes.upstream_of(self._outside, self._target)
        return tracked or RemoteBranch(await remotes.base_remote(self._outside, self._target), self._target)

    async def _edited_files(self) -> set[str]:
        return set()


class PushRun(_RemoteRun):
    VERB = "pushed"

    async def run(self) -> Pushed:
        landing, published = self._landing, await self._published()
        forge = self._pulls.forge(published.project, self._found.env)
        pull = await self._own_pull(forge, published)
        base = await self._base(forge, published, pull)
        await self._refresh_sandbox()
        if landing.step is LandingStep.COMMIT:
            await self._commit()
        for _ in range(MAX_ROUNDS):
            await self._prepare(published, base, is_open=pull is not None)
            await self._check()
            await self._run_pre_push_hook(published)
            with trio.CancelScope(shield=True):
                if await self._push(published):
                    return await self._open_or_update(forge, published, base, pull)
        raise CcmuxError(f"others pushed to {published.branch} during each of {MAX_ROUNDS} checks; try again later")

    # Where it goes

    async def _published(self) -> Published:
        if (known := self._record.published) and (known.is_open or known.is_opening or self._plan.pull.number):
            return known
        git, named = self._outside, await self._named_base()
        base = named.remote if named else await remotes.base_remote(git, self._target)
        remote = await remotes.push_remote(git, self._branch, base)
        if self._branch == await remotes.default_branch(git, remote):
            raise CcmuxError(f"{one_line(self._branch)} is the main branch of {remote}; put the work on another")
        published = Published(
            project=await self._pulls.project_of(git, base),
            source=await self._pulls.project_of(git, remote, for_pushing=True),
            base_remote=to_wire(base),
            remote=to_wire(remote),
            branch=self._landing.branch,
        )
        if known:
            published.pull, published.merged = known.pull, known.merged
        if known and (known.source, known.branch) == (published.source, published.branch):
            published.pushed, published.pushing, published.shared = known.pushed, known.pushing, known.shared
        self._record.published = published
        return published

    async def _own_pull(self, forge: Forge, published: Published) -> PullState | None:
        """The one that is open. Raises if this landing was meant for one that has ended meanwhile."""
        if number := self._plan.pull.number:
            pull = (await forge.look([number])).get(number)
        else:
            pull = await forge.find(published.source, from_wire(published.branch))
        was_just_opened = pull is not None and published.is_opening and pull.head == published.pushed
        is_known = pull is not None and published.pull is not None and pull.number == published.pull.number
        if pull and (pull.state == "open" or was_just_opened or is_known):
            await self._pulls.note(self._found.path, pull, self._found.env)
        if pull and pull.state == "open":
            return pull
        if number or was_just_opened:
            state = pull.state if pull else "closed"
            raise CcmuxError(f"its pull request has been {state} meanwhile, so nothing was pushed", PULL_HAS_ENDED)
        return None

    async def _base(self, forge: Forge, published: Published, pull: PullState | None) -> RemoteBranch:
        """Work that is stacked on another branch goes where that one has been merged, once it has."""
        git, below = self._outside, from_wire(self._plan.pull.below or "")
        base = await self._on_remote(from_wire(published.base_remote))
        base = base._replace(name=pull.base if pull else below or base.name)
        for _ in range(_MAX_STACK):
            is_stacked = base.name == below or await branches.recorded_base(git, base.name)
            if not is_stacked and (pull or await remotes.fetch(git, base)):
                break
            if (earlier := await forge.find(published.source, base.name)) is None or earlier.state == "closed":
                break
            if earlier.state == "open" and published.source != published.project:
                cause = f"it is built on pull request #{earlier.number}, and one from a fork cannot be stacked"
                raise CcmuxError(cause, STACK_IN_FORK)
            if earlier.state == "open":
                break
            base = base._replace(name=earlier.base)
        if (published.source, from_wire(published.branch)) == (published.project, base.name):
            raise CcmuxError(f"{base} cannot have a pull request into itself; put the work on another branch")
        return base

    # The steps

    async def _prepare(self, published: Published, base: RemoteBranch, *, is_open: bool) -> None:
        """Makes the branch hold others' pushes, and of local commits only its own."""
        git, landing = self._git, self._landing
        await self._enter(LandingStep.REBASE)
        tip, head = await self._fetch_base(base), await self._check_unchanged("the fetch")
        theirs, head = await self._take_in_own_branch(published, head, tip)
        start = await self._own_start(base, tip, head)
        if not is_open and (start == head or await branches.is_merged(git, head, tip, start)):
            raise CcmuxError(f"{base} has all the work of {one_line(self._branch)} already", NOTHING_TO_PUSH)
        work = BranchWork(self._branch, start, head)
        if not await branches.is_ancestor(git, start, tip):
            is_public = bool(theirs) and await branches.is_ancestor(git, start, theirs)
            if not is_public:
                lacking = counted(await branches.count_commits(git, f"{tip}..{start}"), "commit")
                self._note(f"it was built on {lacking} that {base} lacks, and only its own work was pushed")
            if not (published.shared and await branches.is_ancestor(git, tip, head) and is_public):
                head = await self._take_in_base(work, base, tip, may_rewrite=not published.shared)
        elif self._plan.pull.takes_in_base and not await branches.is_ancestor(git, tip, head):
            head = await self._take_in_base(work, base, tip, may_rewrite=not theirs)
        landing.old, landing.onto, landing.new = theirs, tip, await self._signed(head, [tip, *filter(None, [theirs])])

    async def _signed(self, head: str, public: list[str]) -> str:
        """A sandbox has no key, so its commits are signed here if the user's config asks for signatures."""
        git, start = self._git, await self._git.line("merge-base", head, *public)
        if not await committing.lacks_signatures(git, start, head):
            return head
        if await branches.count_commits(git, "--merges", f"{start}..{head}"):
            self._note("some commits are not signed, since signing them would undo a merge")
            return head
        signed = await rebasing.rebase(git, BranchWork(self._branch, start, head), start, start)
        await self._move_worktree(head, signed, "ccmux sign")
        return signed.tip

    async def _run_pre_push_hook(self, published: Published) -> None:
        """It runs in the checkout, and so inside its sandbox, which gets no login with the URL."""
        old, new, remote = self._landing.old, self._landing.new, from_wire(published.remote)
        await self._enter(LandingStep.DELIVER)
        if old == new:
            return
        url = (await remotes.urls_of(self._outside, remote, for_pushing=True))[-1]
        line = f"{HEADS}{self._branch} {new} {HEADS}{from_wire(published.branch)} {old or '0' * len(new)}\n"
        if (hook := await self._git.hook("pre-push", remote, url, stdin=line)).code:
            error = await self._git.failure("the pre-push hook refused, so nothing was pushed", hook)
            error.facts |= {"refused_by": "hook"}
            raise error

    async def _push(self, published: Published) -> bool:
        old, new = self._landing.old, self._landing.new
        branch = RemoteBranch(from_wire(published.remote), from_wire(published.branch))
        if old != new:
            published.pushing = new
            await self._found.checkouts.records.save()
            if not await remotes.push(self._outside, branch, old, new):
                return False
            published.replaced = old
        published.pushed, published.pushing = new, ""
        if await remotes.upstream_of(self._outside, self._branch) is None:
            await self._outside.attempt("config", f"branch.{self._branch}.remote", branch.remote)
            await self._outside.attempt("config", f"branch.{self._branch}.merge", HEADS + branch.name)
        return True

    async def _open_or_update(
        self, forge: Forge, published: Published, base: RemoteBranch, before: PullState | None
    ) -> Pushed:
        landing, plan, path = self._landing, self._plan, self._found.path
        published.start = await self._git.line("merge-base", landing.onto, landing.new)
        try:
            pull = await self._update(forge, before, base) if before else await self._open(forge, published, base)
        except CcmuxError as error:
            what = "updated" if before else "opened"
            cause = f"the branch is pushed, but its pull request may not have been {what}: {error.cause}"
            raise CcmuxError(cause, error.problem, **error.facts) from None
        await self._pulls.note(path, pull, self._found.env)
        if (
            base.name != self._target
            and not plan.for_task
            and await branches.recorded_base(self._outside, self._target)
        ):
            (await self._found.origin()).target = to_wire(base.name)  # the branch below it has been merged there
        if before and plan.pull.draft and not (pull.draft or plan.for_task):
            self._note("--draft is only for a new pull request, and this one stays as it is")
        self._note(*(await self._found.uncommitted()).by_products.notes)
        shown = self._pulls.shown(path)
        assert shown
        published.key, published.outcome = (
            plan.key,
            Pushed(
                pull_request=shown,
                branch=published.branch,
                base=to_wire(base.name),
                commit=landing.new,
                opened=before is None,
                already=before is not None and landing.old == landing.new,
                check=plan.commands.check,
                notes=tuple(map(to_wire, landing.notes)),
            ),
        )
        return published.outcome

    async def _update(self, forge: Forge, pull: PullState, base: RemoteBranch) -> PullState:
        if pull.base != base.name:
            await forge.retarget(pull.number, base.name)
            self._note(f"its base is now {base.name}, into which {pull.base} has been merged")
        with contextlib.suppress(CcmuxError):  # it is looked at again soon
            return (await forge.look([pull.number])).get(pull.number, pull)
        return pull

    async def _open(self, forge: Forge, published: Published, base: RemoteBranch) -> PullState:
        landing, plan = self._landing, self._plan
        named = from_wire(plan.message or "").strip().partition("\n")[0] or None
        title, body = await describing.title_and_body(
            self._outside, landing.onto, landing.new, forge.TEMPLATES, title=named, issue=plan.pull.issue
        )
        if published.pull:
            self._note(f"this is a new pull request, since #{published.pull.number} is {published.pull.state}")
        published.is_opening = True
        await self._found.checkouts.records.save()
        branch = from_wire(published.branch)
        return await forge.open(NewPull(published.source, branch, base.name, title, body, plan.pull.draft))
