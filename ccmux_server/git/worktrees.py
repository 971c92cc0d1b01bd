"""Makes, compares and removes the git worktrees that agents work in."""

import contextlib
import os
import shutil
import tempfile
import zlib
from typing import NamedTuple

from ccmux.base.paths import make_private_folder
from ccmux.base.text import one_line, to_wire
from ccmux.errors import CcmuxError
from ccmux.wire.messages.git.worktrees import Changes, FileChange, WorktreeRemoved
from ccmux_server.git.command import Git

# In the repository's config: what a branch that ccmux made started from. git drops it along with the branch.
_BASE_KEY = "branch.{}.ccmuxBase"
_PLAIN_DIFF = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")


class Worktree(NamedTuple):
    path: str
    branch: str | None


async def listed(git: Git) -> list[Worktree]:
    """The repository's own checkout comes first."""
    if await git.ask("rev-parse", "--git-dir") is None:
        raise CcmuxError(f"{one_line(git.folder)} is not in a git repository; change to one, or run `git init` there")
    found = []
    for block in (await git.run("worktree", "list", "--porcelain")).strip("\n").split("\n\n"):
        fields = dict(line.partition(" ")[::2] for line in block.split("\n"))
        found.append(Worktree(fields["worktree"], fields.get("branch", "").removeprefix("refs/heads/") or None))
    return found


async def provide(git: Git, branch: str, home: str) -> str:
    """The worktree of `branch`, made under `home` if there is none; a new branch starts from HEAD."""
    if branch.startswith("-") or "\0" in branch or await git.ask("check-ref-format", "--branch", branch) != branch:
        raise CcmuxError(f"{one_line(branch, 80)!r} cannot be a branch's name; use one such as fix-login")
    main, *linked = await listed(git)
    if main.branch == branch:
        raise CcmuxError(f"{branch} is checked out in {one_line(main.path)} itself; name another branch")
    if existing := next((one.path for one in linked if one.branch == branch), None):
        if os.path.isdir(existing):
            return existing
        await git.run("worktree", "remove", existing)  # its folder was deleted by hand
    if await git.ask("rev-parse", "--verify", "--quiet", "HEAD") is None:
        raise CcmuxError("the repository has no commit for a worktree to start from; make one first")
    parent = os.path.join(home, f"{os.path.basename(main.path)}-{zlib.crc32(os.fsencode(main.path)):08x}")
    make_private_folder(parent)
    path = os.path.join(os.path.realpath(parent), branch.replace("/", "-"))
    while os.path.lexists(path):
        path += "-2"
    if await git.run("for-each-ref", f"refs/heads/{branch}", f"refs/remotes/*/{branch}"):
        await git.run("worktree", "add", path, branch)
    else:
        base = await git.ask("symbolic-ref", "--quiet", "HEAD") or (await git.run("rev-parse", "HEAD")).strip()
        await git.run("worktree", "add", "-b", branch, path)
        await git.run("config", _BASE_KEY.format(branch), base)
    return path


async def _base(git: Git) -> str:
    main, *linked = await listed(git)
    here = next((one for one in linked if one.path == os.path.realpath(git.folder)), None)
    if here:
        recorded = await git.ask("config", _BASE_KEY.format(here.branch))
        for start in filter(None, [recorded, await git.at(main.path).ask("rev-parse", "HEAD")]):
            if base := await git.ask("merge-base", "--end-of-options", "HEAD", start):
                return base
    head = await git.ask("rev-parse", "--verify", "--quiet", "HEAD")
    return head or (await git.run("hash-object", "-t", "tree", os.devnull)).strip()


async def changes(git: Git, *, patch: bool) -> Changes:
    base = await _base(git)
    with tempfile.TemporaryDirectory(prefix="ccmux-") as scratch:
        # New files show only once the index knows them, and the agent's own index must not be touched.
        index = os.path.join(scratch, "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy2(os.path.join(git.folder, (await git.run("rev-parse", "--git-path", "index"))[:-1]), index)
        await git.run("add", "--all", "--intent-to-add", index=index)
        counts = await git.run("diff", "--numstat", "--no-renames", "-z", base, "--", index=index)
        text = await git.run("diff", *_PLAIN_DIFF, base, "--", index=index) if patch else ""
    rows = (entry.split("\t", 2) for entry in counts.split("\0") if entry)
    files = tuple(
        FileChange(to_wire(path), *(None if number == "-" else int(number) for number in numbers))
        for *numbers, path in rows
    )
    return Changes(base=base, files=files, patch=to_wire(text))


async def remove(main: Git, worktree: Worktree, *, force: bool) -> WorktreeRemoved:
    git, branch = main.at(worktree.path), worktree.branch
    present = os.path.isdir(worktree.path)
    uncommitted = (await git.run("status", "--porcelain", "--untracked-files=all")).splitlines() if present else []
    tip = (await git.run("rev-parse", "HEAD")).strip() if present else f"refs/heads/{branch}"
    others = (f"--exclude={branch or ''}", "--branches", f"--exclude=*/{branch or ''}", "--remotes")
    unmerged = int(await main.run("rev-list", "--count", tip, "--not", *others, "--"))
    if uncommitted and not force:
        where = one_line(worktree.path)
        raise CcmuxError(f"{where} has {len(uncommitted)} uncommitted files; commit them, or lose them with --force")
    if unmerged and not (force and branch):
        fix = "add --force, which keeps the branch" if branch else "put them on a branch"
        raise CcmuxError(f"{branch or 'its HEAD'} has {unmerged} commits that are not merged; merge them, or {fix}")
    await main.run("worktree", "remove", *(["--force"] if force else []), worktree.path)
    ours = branch is not None and await main.ask("config", _BASE_KEY.format(branch)) is not None
    if branch and ours and not unmerged:
        await main.run("branch", "-D", branch)
    return WorktreeRemoved(path=to_wire(worktree.path), branch=branch, branch_kept=bool(unmerged or not ours))
