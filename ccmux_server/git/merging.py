"""The steps of a merge. Each is done whole or not at all, so that a crash between any two leaves a sound repository.

The rebase is tried in a scratch worktree, and only its result is checked out in the agent's. So a conflict never
touches the agent's files, and the check runs beside the dependencies that the set-up installed.
"""

import contextlib
import os
import tempfile
from collections.abc import AsyncIterator

import trio

from ccmux.base.text import counted, one_line
from ccmux.errors import CcmuxError, MergeConflict
from ccmux_server.git import branches
from ccmux_server.git.changes import nested_repositories
from ccmux_server.git.command import Git
from ccmux_server.git.worktrees import HEADS, Repository, open_repository, scratch_worktree

_IN_PROGRESS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "BISECT_LOG": "a bisect",
}
# The user's settings must not move other branches, reorder commits, or settle a conflict from memory.
_PLAIN = ("rebase.updateRefs=false", "rebase.autoSquash=false", "rerere.enabled=false", "submodule.recurse=false")
_PLAIN_OPTIONS = tuple(word for setting in _PLAIN for word in ("-c", setting))
_SUBMODULE_MOVED = ":160000 160000"
_MAX_NAMED_FILES = 5
_MAX_PROMPT_FILES = 50


async def check_not_in_progress(git: Git) -> None:
    present = await trio.to_thread.run_sync(os.listdir, await git.own_folder())
    for name in _IN_PROGRESS.keys() & present:
        raise CcmuxError(f"{one_line(git.folder)} is in the middle of {_IN_PROGRESS[name]}; finish or abort it")


async def check_on_branch(git: Git, branch: str) -> None:
    if await git.ask("symbolic-ref", "HEAD") != HEADS + branch:
        raise CcmuxError(f"{one_line(git.folder)} is no longer on the branch {branch}, so nothing was merged")


async def commit_all(git: Git, message: str | None) -> None:
    """Commits what is uncommitted, with the repository's hooks. With no message, there must be nothing."""
    where = one_line(git.folder)
    if not (files := await branches.uncommitted(git)):
        return
    if message is None:
        amount = f"{counted(len(files), 'uncommitted file')} ({_named(files)})"
        raise CcmuxError(f"{where} has {amount}; commit there, or add -m MESSAGE")
    if unresolved := await _unresolved(git):
        raise CcmuxError(f"{where} has unresolved conflicts in {_named(unresolved)}; resolve them, and `git add` them")
    if nested := await nested_repositories(git):
        raise CcmuxError(f"{_named(nested)} in {where} is a repository of its own; ignore it, or make it a submodule")
    if not await _has_identity(git):
        raise CcmuxError("git has no name and email to commit with; set user.name and user.email with `git config`")
    staged = await git.line("write-tree")
    try:
        await git.run("add", "--all")
        if await git.ask("diff", "--cached", "--quiet") is None:
            await git.run("commit", "--quiet", "--file=-", stdin=message)
    except BaseException:
        with trio.CancelScope(shield=True):
            await git.attempt("read-tree", staged)
        raise
    if files := await branches.uncommitted(git):
        raise CcmuxError(f"{where} still has uncommitted files ({_named(files)}), from a hook or in a submodule")


async def rebase(found: Repository, git: Git, scratch: str, branch: str, tip: str, target: str, onto: str) -> str:
    """Puts `branch`, which `git` has checked out, on top of the commit `onto`. Returns its new tip.

    A rebase would drop whatever a merge commit had changed, so a branch that has one gets another.
    """
    if await branches.is_ancestor(git, onto, tip):
        return tip
    if await git.ask("merge-base", onto, tip) is None:
        raise CcmuxError(f"{branch} and {target} have no history in common")
    has_merges = await branches.count_commits(git, "--merges", f"{onto}..{tip}")
    # By default git skips a commit that looks like one of the target's, though that was reverted or indents otherwise.
    step = ["rebase", "--reapply-cherry-picks", onto]
    if has_merges:
        step = ["merge", "--no-ff", "-m", f"Merge {target} into {branch}", onto]
    async with scratch_worktree(found._replace(git=await _as_someone(git)), scratch, tip) as trial:
        result = await trial.attempt(*_PLAIN_OPTIONS, *step)
        if result.code and (files := await _unresolved(trial)):
            raise _conflict(branch, target, step[0], files)
        if result.code:
            raise CcmuxError(f"git could not {step[0]} {branch}, and nothing was changed: {result.cause}")
        rebased = await trial.line("rev-parse", "HEAD")
    await check_unchanged(git, branch, tip, "the rebase")
    async with _moving_submodules(git, tip, rebased):
        with trio.CancelScope(shield=True):
            # Unlike `reset`, this refuses to overwrite an ignored file. Its hooks ran for the rebase.
            options = (*_PLAIN_OPTIONS, "-c", f"core.hooksPath={os.devnull}")
            await git.run(*options, "checkout", "-q", "--no-overwrite-ignore", "-B", branch, rebased)
    return rebased


@contextlib.asynccontextmanager
async def _moving_submodules(git: Git, old: str, new: str) -> AsyncIterator[None]:
    """Takes the initialised submodules to their commits in `new`, and back if the block fails.

    They move before the branch does. One that a crash had left behind would look like a change that takes it back.
    """
    fields = await git.names("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new)
    moved = [path for modes, path in zip(fields[::2], fields[1::2], strict=True) if modes.startswith(_SUBMODULE_MOVED)]
    paths = [f":(literal){path}" for path in moved if await trio.Path(git.folder, path, ".git").exists()]
    update = ("submodule", "--quiet", "update", "--checkout", "--recursive", "--", *paths)
    if not paths:
        yield
        return
    try:
        with tempfile.TemporaryDirectory(prefix="ccmux-") as scratch:
            await git.run("read-tree", "--no-recurse-submodules", new, index=f"{scratch}/index")
            result = await git.attempt(*update, index=f"{scratch}/index")
        if result.code:
            where = one_line(git.folder)
            raise CcmuxError(f"the submodules of {where} cannot be updated, so nothing was changed: {result.cause}")
        yield
    except BaseException:
        with trio.CancelScope(shield=True):
            await git.attempt(*update)
        raise


async def check_unchanged(git: Git, branch: str, tip: str, during: str) -> None:
    head = (await git.run("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")).split()
    files = await branches.uncommitted(git, new_files=False)
    if files or head != [tip, HEADS + branch]:
        what = _named(files) if files else branch
        raise CcmuxError(f"{what} changed during {during}, so nothing was merged; merge again")


async def squash(git: Git, onto: str, tip: str, message: str | None) -> str:
    """One commit on `onto` with the tree of `tip`. By default it has the messages of all that it stands for."""
    git = await _as_someone(git)
    log = ("log", "--reverse", "--no-merges", "--no-show-signature", "--format=%B", f"{onto}..{tip}", "--")
    with tempfile.NamedTemporaryFile() as file:
        await trio.Path(file.name).write_bytes(
            os.fsencode(await git.run("stripspace", stdin=message or await git.run(*log)))
        )
        hook = await git.attempt("hook", "run", "--ignore-missing", "commit-msg", "--", file.name)
        if hook.code:
            raise CcmuxError(f"the commit-msg hook refused the message ({hook.cause}); give another with -m")
        signing = ["-S"] if await git.ask("config", "--bool", "commit.gpgSign") == "true" else []
        return await git.line("commit-tree", *signing, "-p", onto, "-F", file.name, f"{tip}^{{tree}}")


async def check_room(found: Repository, target: str, old: str, new: str) -> Git | None:
    """Where `target` is checked out, if anywhere. Its uncommitted files must not be among those that would change."""
    checkout = (await open_repository(found.git)).checked_out(target)
    if checkout is None:
        return None
    git = found.git.at(checkout.path)
    await check_not_in_progress(git)
    if files := sorted(set(await branches.uncommitted(git)) & set(await branches.changed_files(git, old, new))):
        raise CcmuxError(
            f"{target} is checked out in {one_line(git.folder)}, where the merge would overwrite uncommitted changes"
            f" to {_named(files)}; commit or stash them, and merge again"
        )
    return git


async def fast_forward(found: Repository, target: str, old: str, new: str) -> bool:
    """Moves `target` from `old` to `new`, along with its checkout. Returns False if it is no longer at `old`."""
    ref = HEADS + target
    if await found.git.commit_of(ref) != old:
        return False
    checkout = await check_room(found, target, old, new)
    with trio.CancelScope(shield=True):
        if checkout:
            plain = ("-c", f"branch.{target}.mergeOptions=") if "=" not in target else ()
            options = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore")
            result = await checkout.attempt(*_PLAIN_OPTIONS, *plain, "merge", *options, new)
        else:
            # Unlike `update-ref`, this refuses a branch that some worktree is in the middle of rebasing.
            options = ("--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
            result = await found.git.attempt("fetch", *options, ".", f"{new}:{ref}")
        now = await found.git.commit_of(ref)
        if now != old:
            return now is not None and await branches.is_ancestor(found.git, new, now)
        if checkout:  # git changes the files first, and a hook or a lock may then have kept it from the branch
            await checkout.attempt("read-tree", "-m", "-u", new, old)
    raise CcmuxError(f"git could not move {target}, so nothing was merged: {result.cause}")


async def _unresolved(git: Git) -> list[str]:
    return await git.names("diff", "--name-only", "--diff-filter=U", "-z")


async def _has_identity(git: Git) -> bool:
    return all([await git.ask("var", f"GIT_{role}_IDENT") for role in ("AUTHOR", "COMMITTER")])


async def _as_someone(git: Git) -> Git:
    """With no identity configured, commits are remade in the name of whoever made the branch's last."""
    if await _has_identity(git):
        return git
    name, email = await git.names("log", "-1", "--no-show-signature", "--format=format:%cn%x00%ce%x00")
    return git.with_variables(
        GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email, GIT_COMMITTER_NAME=name, GIT_COMMITTER_EMAIL=email
    )


def _conflict(branch: str, target: str, verb: str, files: list[str]) -> MergeConflict:
    error = MergeConflict(f"{branch} conflicts with {target} in {_named(files)}, so nothing was merged")
    step = f"Rebase this branch on {target}" if verb == "rebase" else f"Merge {target} into this branch"
    error.detail = one_line(
        f"{step} and resolve the conflicts in {_named(files, _MAX_PROMPT_FILES)}. Keep what both sides meant to do,"
        f" run the tests, and finish the {verb}. Do not change {target} itself."
    )
    return error


def _named(files: list[str], most: int = _MAX_NAMED_FILES) -> str:
    more = f" and {len(files) - most} more" if len(files) > most else ""
    return ", ".join(one_line(name, 200) for name in files[:most]) + more
