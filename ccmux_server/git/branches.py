"""Compares a branch with the one that it came from."""

from typing import NamedTuple

from ccmux.errors import CcmuxError
from ccmux_server.git.command import Git
from ccmux_server.git.worktrees import BASE_KEY, HEADS, REMOTES, Repository

_MAX_LANDINGS_TRIED = 30


class TrialMerge(NamedTuple):
    """`tree` is None if git cannot merge the two at all, as where they share no history."""

    tree: str | None
    conflicts: list[str]


async def recorded_base(git: Git, branch: str | None) -> str | None:
    """A ref or a commit. Only a branch that ccmux made has one."""
    return branch and await git.ask("config", BASE_KEY.format(branch))


async def target_of(found: Repository, branch: str | None) -> str | None:
    """The local branch that `branch` is to be merged into. It may have been deleted."""
    base = await recorded_base(found.git, branch) or ""
    if base.startswith(REMOTES):
        remotes = sorted((await found.git.run("remote")).split(), key=len, reverse=True)
        remote = next((one for one in remotes if base.startswith(f"{REMOTES}{one}/")), "")
        return base.removeprefix(f"{REMOTES}{remote}/")
    if not base.startswith(HEADS):
        base = await found.git.ask("symbolic-ref", "--quiet", "HEAD") or ""
    return base.removeprefix(HEADS) or None


async def base_commits(found: Repository, branch: str | None) -> list[str]:
    """The tips that may hold the branch's start or its work, the target's first."""
    target = await target_of(found, branch)
    names = [target and HEADS + target, await recorded_base(found.git, branch), target and f"{target}@{{upstream}}"]
    commits = [commit for name in names if name and (commit := await found.git.commit_of(name))]
    return list(dict.fromkeys(commits or filter(None, [await found.git.commit_of("HEAD")])))


async def is_ancestor(git: Git, older: str, newer: str) -> bool:
    return await git.ask("merge-base", "--is-ancestor", older, newer) is not None


async def tree_of(git: Git, commit: str) -> str:
    return await git.line("rev-parse", f"{commit}^{{tree}}")


async def count_commits(git: Git, *revisions: str) -> int:
    return int(await git.run("rev-list", "--count", *revisions, "--"))


async def try_merge(git: Git, target: str, tip: str) -> TrialMerge:
    """Touches no file and no ref."""
    result = await git.attempt("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", target, tip)
    if result.code == 129:
        raise CcmuxError("that needs git 2.38 or later; upgrade git")
    tree, *conflicts = result.output.split("\0")[:-1] or [""]
    return TrialMerge(tree or None, conflicts)


async def is_merged(git: Git, tip: str, target: str) -> bool:
    """Whether `target` has all the work of `tip`, even as other commits, as after a squash or a rebase.

    That is so if merging it would change nothing. Where the target has since changed the same lines, it is so if that
    was true of an earlier commit. Patch ids would be quicker, but they ignore white space.
    """
    start = await git.ask("merge-base", tip, target)
    if start in (tip, None):
        return start == tip
    if await tree_of(git, tip) == await tree_of(git, start):
        return False  # its commits undo each other, and would count as merged anywhere
    trial = await try_merge(git, target, tip)
    if not trial.conflicts:
        return trial.tree == await tree_of(git, target)
    listing = ("--literal-pathspecs", "log", "--format=%H %T", "--no-show-signature", "--first-parent", "--reverse")
    earlier = await git.run(*listing, f"{start}..{target}", "--", *await _some_changed(git, start, tip))
    for line in earlier.splitlines()[:_MAX_LANDINGS_TRIED]:
        commit, tree = line.split()
        if await try_merge(git, commit, tip) == (tree, []):
            return True
    return False


async def changed_files(git: Git, old: str, new: str) -> list[str]:
    return await git.names("diff-tree", "-r", "--name-only", "-z", old, new)


async def _some_changed(git: Git, old: str, new: str) -> list[str]:
    """Few enough for a command line."""
    return (await changed_files(git, old, new))[:200]


async def uncommitted(git: Git, *, new_files: bool = True) -> list[str]:
    untracked = f"--untracked-files={'all' if new_files else 'no'}"
    submodules = f"--ignore-submodules={'none' if new_files else 'untracked'}"
    return [
        entry[3:] for entry in await git.names("status", "--porcelain", "-z", "--no-renames", untracked, submodules)
    ]
