"""Chooses a repository's remotes, fetches one branch from one, and pushes one.

The `Git` that is given here runs outside any sandbox, since it has the user's credentials.
"""

import re
from typing import NamedTuple

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.git.command import Git, GitResult
from ccmux_server.git.worktrees import HEADS, REMOTES
from ccmux_server.system import disks
from ccmux_server.system.timing import KeyedLocks

_FETCHES = KeyedLocks()
_ALONE = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc")
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_LOGIN_REFUSED = re.compile(
    r"authentication failed|could not read (username|password)|permission denied|permission to .* denied|error: 40[13]",
    re.IGNORECASE,
)


class RemoteBranch(NamedTuple):
    remote: str
    name: str

    def __str__(self) -> str:
        return one_line(f"{self.remote}/{self.name}", 200)

    @property
    def tracking_ref(self) -> str:
        return f"{REMOTES}{self.remote}/{self.name}"


async def upstream_of(git: Git, branch: str) -> RemoteBranch | None:
    remote, merge = [await git.ask("config", f"branch.{branch}.{key}") for key in ("remote", "merge")]
    return RemoteBranch(remote, merge.removeprefix(HEADS)) if remote in await _names(git) and remote and merge else None


async def base_remote(git: Git, target: str | None) -> str:
    """The remote to which work for the local branch `target` is proposed. In a fork, that is the original."""
    names, tracked = await _names(git), target and await upstream_of(git, target)
    chosen = [name for name in names if await git.ask("config", f"remote.{name}.gh-resolved") == "base"]
    for name in (*chosen, "upstream", tracked and tracked.remote, "origin", *names * (len(names) == 1)):
        if name and name in names:
            return name
    raise CcmuxError("the repository has no remote `origin` or `upstream`; add one with `git remote add`")


async def push_remote(git: Git, branch: str, otherwise: str) -> str:
    """Where `git push` would put the branch."""
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    names, configured = await _names(git), [await git.ask("config", key) for key in keys]
    return next((name for name in (*configured, "origin") if name and name in names), otherwise)


async def urls_of(git: Git, remote: str, *, for_pushing: bool) -> list[str]:
    """With no login in them: as the URL is written, and then as `insteadOf` rewrites it."""
    written = for_pushing and await git.ask("config", f"remote.{remote}.pushurl")
    written = written or await git.ask("config", f"remote.{remote}.url")
    used = await git.ask("remote", "get-url", *["--push"] * for_pushing, "--", remote)
    return [_LOGIN_IN_URL.sub("", url) for url in dict.fromkeys((written, used)) if url]


async def fetch(git: Git, branch: RemoteBranch, *, as_pushed: bool = False) -> str | None:
    """Updates the branch's tracking ref, and returns its commit. None if the remote has no such branch.

    With `as_pushed` it asks where a push would go, which may be another repository than the one that is fetched.
    """
    where = (as_pushed and await git.ask("config", f"remote.{branch.remote}.pushurl")) or branch.remote
    ref = HEADS + branch.name
    listed = await _contact(git, branch.remote, "ls-remote", "--", where, ref)
    if (tip := next((line.split()[0] for line in listed.split("\n") if line.endswith(f"\t{ref}")), None)) is None:
        return None
    async with _FETCHES.holding(await git.shared_folder()):
        if await git.commit_of(branch.tracking_ref) != tip:
            await _contact(git, branch.remote, "fetch", *_ALONE, "--", where, f"+{ref}:{branch.tracking_ref}")
        return await git.commit_of(branch.tracking_ref)


async def default_branch(git: Git, remote: str) -> str | None:
    listed = await _contact(git, remote, "ls-remote", "--symref", "--", remote, "HEAD")
    return found[1] if (found := re.match(rf"ref: {HEADS}(\S+)\tHEAD", listed)) else None


async def push(git: Git, branch: RemoteBranch, old: str, new: str) -> bool:
    """Puts the branch at `new`. Returns False, with nothing changed, unless it is at `old`, or absent if that is empty.

    No `pre-push` hook runs here. The caller runs that in the checkout.
    """
    ref = HEADS + branch.name
    options = ("--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
    result = await git.attempt("push", *options, f"--force-with-lease={ref}:{old}", "--", branch.remote, f"{new}:{ref}")
    if not result.code:
        return True
    if "[rejected]" in result.output:
        return False
    if "[remote rejected]" not in result.output:
        raise await _failure(git, branch.remote, result)
    said = result._replace(stderr=_LOGIN_IN_URL.sub("", result.stderr + result.output))
    error = CcmuxError(f"{branch.remote} has refused the push: {said.cause}")
    error.detail = said.stderr
    raise error


async def _names(git: Git) -> list[str]:
    return (await git.run("remote")).split()


async def _contact(git: Git, remote: str, *arguments: str) -> str:
    if (result := await git.attempt(*arguments)).code:
        raise await _failure(git, remote, result)
    return result.output


async def _failure(git: Git, remote: str, result: GitResult) -> CcmuxError:
    """Whatever the cause, a later try may succeed."""
    result = result._replace(stderr=_LOGIN_IN_URL.sub("", result.stderr))
    error = await git.failure(f"git cannot use the remote {one_line(remote)}", result)
    if error.problem == disks.DISK_FULL:
        return error
    problem = "forge_login" if _LOGIN_REFUSED.search(result.stderr) else "forge_unreachable"
    return CcmuxError(error.cause, problem, host=remote, tool="git")
