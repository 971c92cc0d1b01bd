"""Puts a branch's own work on top of another commit, in memory.

It makes only objects, and touches no file and no ref. So a conflict, a crash or a full disk leaves nothing half done,
and hooks and merge drivers run in the real worktree, beside what its set-up has installed.
"""

from typing import NamedTuple

from ccmux.base.text import named, one_line, to_wire
from ccmux.errors import CcmuxError, MergeConflict
from ccmux_server.git import branches
from ccmux_server.git.command import Git
from ccmux_server.git.committing import CommitMaker, lacks_signatures

_MAX_PROMPT_FILES = 50


class BranchWork(NamedTuple):
    """The work of `branch` is what differs between the commits `start` and `head`."""

    branch: str
    start: str
    head: str


class Rebased(NamedTuple):
    """`rewritten` has a line for each old commit and its copy, as the `post-rewrite` hook reads them."""

    tip: str
    rewritten: str = ""
    notes: tuple[str, ...] = ()


async def rebase(git: Git, work: BranchWork, target: str, onto: str) -> Rebased:
    """The new tip always has the tree of one three-way merge, so it differs from `onto` by just the branch's work."""
    branch, start, head = work
    is_unsigned = await lacks_signatures(git, start, head)
    if start == onto and not is_unsigned and await branches.is_ancestor(git, start, head):
        return Rebased(head)
    has_merges = await branches.count_commits(git, "--merges", f"{start}..{head}")
    start_is_in_target = await branches.is_ancestor(git, start, onto)
    tree, conflicts = await branches.try_merge(git, onto, head, start=start)
    if tree is None:
        raise _conflict(work, target, conflicts, has_merges=bool(has_merges), start_is_in_target=start_is_in_target)
    notes = await _notes_on_merge_drivers(git, work, target, onto, tree)
    maker = await CommitMaker.at(git)
    if has_merges and start_is_in_target and not is_unsigned:  # a rebase would drop whatever a merge commit has changed
        return Rebased(await maker.new(tree, f"Merge {target} into {branch}", head, onto), notes=notes)
    if (hook := await git.hook("pre-rebase", onto)).code:
        raise await git.failure("the pre-rebase hook refused, so nothing was merged", hook)
    copied = None if has_merges else await _copy_commits(git, maker, work, onto)
    if copied and await branches.tree_of(git, copied.tip) == tree:
        return copied._replace(notes=notes)
    note = f"the commits of {branch} do not apply to {target} one by one, so they have become one commit"
    return Rebased(await maker.new(tree, await _messages(git, start, head), onto), notes=(*notes, one_line(note)))


async def merge(git: Git, branch: str, head: str, name: str, other: str, start: str | None = None) -> Rebased:
    """Gives the branch the commit `other` and rewrites nothing. With `start`, `other` has all that came before that."""
    tree, conflicts = await branches.try_merge(git, other, head, start=start)
    if tree is None:
        raise _conflict(
            BranchWork(branch, start or other, head), name, conflicts, has_merges=True, start_is_in_target=True
        )
    return Rebased(await (await CommitMaker.at(git)).new(tree, f"Merge {name} into {branch}", head, other))


async def squash(git: Git, onto: str, tip: str, message: str | None) -> str:
    """One commit on `onto` with the tree of `tip`. By default it has the messages of all that it stands for."""
    maker = await CommitMaker.at(git)
    return await maker.new(f"{tip}^{{tree}}", message or await _messages(git, onto, tip), onto)


async def _copy_commits(git: Git, maker: CommitMaker, work: BranchWork, onto: str) -> Rebased | None:
    """None if one of them conflicts. As in git's own rebase, a commit that has become empty is dropped."""
    tip, tip_tree, rewritten = onto, await branches.tree_of(git, onto), []
    parent, parent_tree = work.start, await branches.tree_of(git, work.start)
    listing = ("log", "--reverse", "--no-show-signature", "--format=%H %T", f"{work.start}..{work.head}", "--")
    for commit, own_tree in map(str.split, (await git.run(*listing)).splitlines()):
        if (tree := (await branches.try_merge(git, tip, commit, start=parent)).tree) is None:
            return None
        if tree != tip_tree or own_tree == parent_tree:
            tip, tip_tree = await maker.copy(commit, tree, tip), tree
            rewritten.append(f"{commit} {tip}\n")
        parent, parent_tree = commit, own_tree
    return Rebased(tip, "".join(rewritten))


async def _messages(git: Git, start: str, head: str) -> str:
    return await git.run(
        "log", "--reverse", "--no-merges", "--no-show-signature", "--format=%B", f"{start}..{head}", "--"
    )


async def _notes_on_merge_drivers(git: Git, work: BranchWork, target: str, onto: str, tree: str) -> tuple[str, ...]:
    """A driver such as `merge=ours` can drop the branch's change to a file, and git says nothing of it."""
    if not await branches.merge_drivers(git):
        return ()
    plain = await branches.try_merge(git, onto, work.head, start=work.start, drivers=False)
    wanted = await branches.changed_files(git, onto, plain.tree) if plain.tree else plain.conflicts
    landing = await branches.changed_files(git, onto, tree)
    if not (dropped := set(wanted).difference(landing)):
        return ()
    note = one_line(f"a merge driver keeps the version that {target} has of {named(dropped)}")
    if not landing:
        raise CcmuxError(f"{note}, so nothing of {one_line(work.branch)} would be merged")
    return (f"{note}; the branch's own is in the commit {work.head[:12]}",)


def _conflict(
    work: BranchWork, target: str, files: list[str], *, has_merges: bool, start_is_in_target: bool
) -> MergeConflict:
    branch, somewhere = work.branch, "a folder that has been moved or split"
    error = MergeConflict(
        one_line(f"{branch} conflicts with {target} in {named(files) or somewhere}, so nothing was merged")
    )
    error.facts = {"branch": to_wire(branch), "target": to_wire(target), "files": list(map(to_wire, files))}
    step, verb = f"Rebase this branch on {target}", "rebase"
    if not start_is_in_target:  # a plain rebase would bring along the commits that the branch was built on
        step += f", with `git rebase --onto {target} {work.start[:12]}`,"
    elif has_merges:
        step, verb = f"Merge {target} into this branch", "merge"
    error.detail = one_line(
        f"{step} and resolve the conflicts in {named(files, _MAX_PROMPT_FILES) or somewhere}. Keep what both sides"
        f" meant to do, run the tests, and finish the {verb}. Do not change {target} itself."
    )
    return error
