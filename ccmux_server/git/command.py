"""`Git` runs git commands in one folder, with its user's environment and a deadline."""

import codecs
import contextlib
import copy
import os
import re
import stat
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import trio

from ccmux.base.text import from_wire, one_line, without_colours
from ccmux.errors import CcmuxError
from ccmux.formats import repository
from ccmux_server.git.process import FinishedProcess, run_process
from ccmux_server.system import disks
from ccmux_server.system.timing import KeyedLocks

# Set by a git hook or by the user, these would point git at another repository than the folder's, or change a patch.
_DROPPED_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_DIFF_OPTS")
_NO_QUESTIONS = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_EDITOR": ":"}
NOTHING_RUNS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
"""Options with which git starts no hook."""
_TIMEOUT_S = 600
_MAX_CAUSE_LINES = 4
_NO_CAUSE = re.compile(r"^hint:|\b(passed|skipped|ok)\W*$|^[✓✔]", re.IGNORECASE)
_A_CAUSE = re.compile(r"fail|error|fatal|refus|reject|[✗✖✘]", re.IGNORECASE)
_WORKTREE_HALF_ADDED = re.compile(r"[^\n]*/worktrees/[^\n/]*/commondir\b[^\n]*\n")
"""A command that lists the worktrees dies with this one line if another git is adding one at that very moment."""
_MAX_TRIES = 20
_REPOSITORY_LOCKS = KeyedLocks()
_MAX_KEPT_FOLDERS = 2000
_FOLDERS: dict[tuple[str, object], "GitResult"] = {}


class GitResult(NamedTuple):
    code: int
    output: str
    stderr: str

    @property
    def cause(self) -> str:
        """A few lines that say why it failed.

        They are git's last lines. A tool that runs several hooks goes on after one has failed, so the first line that
        tells of a failure comes too, and lines that tell of a success are passed over.
        """
        printed = (line.strip() for line in without_colours(self.stderr).splitlines())
        lines = [line for line in printed if line and not _NO_CAUSE.search(line)]
        first = next(([line] for line in lines[:-_MAX_CAUSE_LINES] if _A_CAUSE.search(line)), [])
        return one_line("; ".join([*first, *lines[-_MAX_CAUSE_LINES:]]), 600) or f"exit {self.code}"


class GitCall(NamedTuple):
    """A process that is about to start. A hook's verb is `hook`. `forced` is ccmux's own part of `env`."""

    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: str | None
    verb: str
    folder: str
    forced: Mapping[str, str]
    scratch: Sequence[str]


class Confinement(Protocol):
    """Stands between git and a checkout that has a sandbox. `sandboxed.py` is the one there is."""

    @property
    def private_folder(self) -> str: ...

    @property
    def shared_folder(self) -> str: ...

    async def sync(self, env: Mapping[str, str]) -> None: ...

    async def before(self, call: GitCall) -> GitCall: ...

    async def after(self, call: GitCall, done: FinishedProcess) -> None: ...


CONFINED: dict[str, Confinement] = {}
"""By the folders that a sandbox can write. Every command looks here, so that no caller can forget to."""


class Git:
    def __init__(
        self, folder: str, env: Mapping[str, str] = os.environ, forced: Mapping[str, str] | None = None
    ) -> None:
        """The variables in `forced` come last, and may name another git folder."""
        self.folder = folder
        self.user_env = {name: value for name, value in env.items() if name not in _DROPPED_VARIABLES}
        self._forced = dict(forced or {})
        self._ends_with_server = False
        self._scratch: tuple[str, ...] = ()
        self._options: tuple[str, ...] = ()

    @classmethod
    def from_wire(cls, folder: str, env: Mapping[str, str]) -> "Git":
        return cls(from_wire(folder), {from_wire(name): from_wire(value) for name, value in env.items()})

    def at(self, folder: str) -> "Git":
        other = copy.copy(self)
        other.folder, other._forced = folder, {}
        return other

    def with_variables(self, **variables: str) -> "Git":
        other = self.at(self.folder)
        other.user_env = self.user_env | variables
        return other

    def without_hooks(self) -> "Git":
        """For what ccmux does outside for a sandbox. A hook may be, or may run, a file that has come from one."""
        other = copy.copy(self)
        other._options = NOTHING_RUNS
        return other

    def using(self, scratch: str) -> "Git":
        """Its commands can write in this folder of ccmux's own, even from a sandbox."""
        other = copy.copy(self)
        other._scratch = (*self._scratch, scratch)
        return other

    @property
    def confinement(self) -> Confinement | None:
        """A link in a sandbox may lead out of it, so the path counts as it is spelt and as it really is."""
        for folder in (self.folder, os.path.realpath(self.folder)) if CONFINED else ():
            while folder and folder not in CONFINED:
                folder = folder.rpartition("/")[0]
            if folder:
                return CONFINED[folder]
        return None

    def ending_with_server(self) -> "Git":
        """Its commands end if the server dies, so that none changes the repository behind the next server's back."""
        other = self.at(self.folder)
        other._ends_with_server = True
        return other

    async def shared_folder(self) -> str:
        """The git folder that all of the repository's worktrees share."""
        found = await self._ask_for_folder("--git-common-dir")
        if found.code:
            where = one_line(self.folder)
            raise CcmuxError(f"{where} is not in a git repository ({found.cause}); go to one, or run `git init` there")
        return found.output.removesuffix("\n")

    async def own_folder(self) -> str:
        """The git folder of this worktree alone, with its index. A sandbox can write there: use `beneath` for files."""
        if (confinement := self.confinement) and not self._forced:
            await confinement.sync(self.user_env)
            return confinement.private_folder
        if (found := await self._ask_for_folder("--absolute-git-dir")).code:
            raise await self.failure(f"git rev-parse failed in {one_line(self.folder)}", found)
        return found.output.removesuffix("\n")

    async def _ask_for_folder(self, option: str) -> GitResult:
        """One merge asks this dozens of times, so the answer is kept while the checkout has the same `.git`."""
        stamp = None if self._forced or self.confinement else _stamp_of_dot_git(self.folder)
        known = _FOLDERS.get((option, stamp))
        if known and os.path.isdir(known.output.removesuffix("\n")):
            return known
        found = await self.attempt("rev-parse", "--path-format=absolute", option)
        if stamp and not found.code:
            if len(_FOLDERS) >= _MAX_KEPT_FOLDERS:
                _FOLDERS.clear()
            _FOLDERS[option, stamp] = found
        return found

    async def hooks_folder(self) -> str:
        return await self.line("rev-parse", "--path-format=absolute", "--git-path", "hooks")

    @contextlib.asynccontextmanager
    async def repository_lock(self) -> AsyncIterator[None]:
        """For changes to a repository's worktrees and branches: two at once would collide on git's own locks."""
        async with _REPOSITORY_LOCKS.holding(await self.shared_folder()):
            yield

    async def run(self, *arguments: str, index: str | None = None, stdin: str | bytes = "") -> str:
        result = await self.attempt(*arguments, index=index, stdin=stdin)
        if result.code:
            raise await self.failure(f"git {_verb(arguments)} failed in {one_line(self.folder)}", result)
        return result.output

    async def line(self, *arguments: str, index: str | None = None, stdin: str | bytes = "") -> str:
        return (await self.run(*arguments, index=index, stdin=stdin)).removesuffix("\n")

    async def names(self, *arguments: str, index: str | None = None) -> list[str]:
        """For a command with `-z`."""
        return (await self.run(*arguments, index=index)).split("\0")[:-1]

    async def ask(self, *arguments: str) -> str | None:
        """The one line that git prints, or None if it fails."""
        result = await self.attempt(*arguments)
        return None if result.code else result.output.removesuffix("\n")

    async def commit_of(self, name: str) -> str | None:
        return await self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    async def attempt(self, *arguments: str, index: str | None = None, stdin: str | bytes = "") -> GitResult:
        for _ in range(_MAX_TRIES):
            done = await self._start(self._command(arguments), _verb(arguments), index=index, stdin=stdin)
            if not (done.code and _WORKTREE_HALF_ADDED.fullmatch(done.stderr)):
                break
            await trio.sleep(0.05)
        if len(done.stdout) <= 1:
            return GitResult(done.code, "".join(decoded(done.stdout)), done.stderr)
        return GitResult(done.code, await trio.to_thread.run_sync("".join, decoded(done.stdout)), done.stderr)

    async def read(self, *arguments: str, max_bytes: int, stdin: str = "") -> list[bytes]:
        """The output as bytes, in parts. If there is more than `max_bytes`, a little more than that is returned."""
        done = await self._start(self._command(arguments), _verb(arguments), stdin=stdin, max_bytes=max_bytes)
        if done.code and sum(map(len, done.stdout)) <= max_bytes:
            what = f"git {_verb(arguments)} failed in {one_line(self.folder)}"
            raise await self.failure(what, GitResult(done.code, "", done.stderr))
        return done.stdout

    async def hook(self, name: str, *arguments: str, stdin: str = "") -> GitResult:
        """Runs one of the repository's hooks, if it has it. `git hook run` takes no input before git 2.40."""
        if not stdin:
            return await self.attempt("hook", "run", "--ignore-missing", name, "--", *arguments)
        argv = ["/bin/sh", "-c", '[ ! -x "$0" ] || exec "$0" "$@" >&2', f"{await self.hooks_folder()}/{name}"]
        done = await self._start([*argv, *arguments], "hook", stdin=stdin, cwd=self.folder)
        return GitResult(done.code, "", done.stderr)

    async def failure(self, what_failed: str, result: GitResult) -> CcmuxError:
        """The error for a failed command. Its `detail` is all that the command's hooks and git itself have said."""
        objects = self.user_env.get("GIT_OBJECT_DIRECTORY") or self._forced.get("GIT_DIR")
        own = objects or await trio.to_thread.run_sync(repository.git_folder, self.folder)
        error = await disks.blame_full_disk(f"{what_failed}: {result.cause}", result.stderr, self.folder, own)
        error.detail = result.stderr
        return error

    def _command(self, arguments: Sequence[str]) -> list[str]:
        return ["git", "-C", self.folder, *self._options, *arguments]

    async def _start(
        self,
        argv: Sequence[str],
        verb: str,
        *,
        index: str | None = None,
        stdin: str | bytes = "",
        cwd: str | None = None,
        max_bytes: float = float("inf"),
    ) -> FinishedProcess:
        forced = self._forced | ({"GIT_INDEX_FILE": index} if index else {})
        call = GitCall(argv, self.user_env | _NO_QUESTIONS | forced, cwd, verb, self.folder, forced, self._scratch)
        try:
            with trio.fail_after(_TIMEOUT_S):
                confinement = self.confinement
                placed = await confinement.before(call) if confinement else call
                done = await run_process(
                    placed.argv,
                    placed.env,
                    os.fsencode(stdin),
                    cwd=placed.cwd,
                    ends_with_server=self._ends_with_server,
                    max_stdout_bytes=max_bytes,
                )
                if confinement:
                    await confinement.after(call, done)
                return done
        except FileNotFoundError:
            raise CcmuxError("git is not installed, or not on PATH") from None
        except ValueError as error:
            raise CcmuxError(f"cannot run git: {error}") from None
        except trio.TooSlowError:
            raise CcmuxError(f"git {verb} did not finish in {_TIMEOUT_S} s") from None


def decoded(parts: Iterable[bytes]) -> Iterator[str]:
    """Git's output, decoded as a path would be. Decoding holds the interpreter's lock, so it goes part by part."""
    return codecs.iterdecode(parts, sys.getfilesystemencoding(), "surrogateescape")


def with_nuls(paths: Iterable[str]) -> str:
    """The input of a command with `--stdin -z`."""
    return "".join(f"{path}\0" for path in paths)


def _stamp_of_dot_git(folder: str) -> object:
    """None unless the folder is the top of a checkout. A linked worktree's `.git` is a file, which may change."""
    try:
        found = os.stat(f"{folder}/.git")
    except (OSError, ValueError):
        return None
    return os.path.realpath(folder), found.st_ino, stat.S_ISREG(found.st_mode) and found.st_ctime_ns


def _verb(arguments: Sequence[str]) -> str:
    return next(word for word in arguments if not word.startswith("-") and "=" not in word)
