"""Runs git, with a deadline. A cancelled command ends, and so do the hooks and filters that it started."""

import codecs
import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import IO, NamedTuple

import trio

from ccmux.base.text import from_wire, one_line
from ccmux.errors import CcmuxError
from ccmux_server.system.timing import KeyedLocks

# Set by a git hook or by the user, these would point git at another repository than the folder's.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_TIMEOUT_S = 600
_EXIT_GRACE_S = 2
_DECODED_AT_ONCE_BYTES = 1 << 16
"""Decoding holds the interpreter's lock, so even a thread must do it in small steps."""
_MAX_STDERR_BYTES = 1 << 14
_MAX_CAUSE_LINES = 4
_REPOSITORY_LOCKS = KeyedLocks()


class GitResult(NamedTuple):
    code: int
    output: str
    stderr: str

    @property
    def cause(self) -> str:
        """Git's last lines. The very last often says only that a hook or a filter failed, and those before it why."""
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip() and not line.startswith("hint:")]
        return one_line("; ".join(lines[-_MAX_CAUSE_LINES:]), 600) or f"exit {self.code}"


class Git:
    def __init__(
        self, folder: str, env: Mapping[str, str] = os.environ, forced: Mapping[str, str] | None = None
    ) -> None:
        """The variables in `forced` come last, and may name another git folder."""
        self.folder = folder
        self._forced = dict(forced or {})
        self.user_env = {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}

    @classmethod
    def from_wire(cls, folder: str, env: Mapping[str, str]) -> "Git":
        return cls(from_wire(folder), {from_wire(name): from_wire(value) for name, value in env.items()})

    def at(self, folder: str) -> "Git":
        return Git(folder, self.user_env)

    def with_variables(self, **variables: str) -> "Git":
        return Git(self.folder, self.user_env | variables)

    async def shared_folder(self) -> str:
        """The git folder that all of the repository's worktrees share."""
        found = await self.attempt("rev-parse", "--path-format=absolute", "--git-common-dir")
        if found.code:
            where = one_line(self.folder)
            raise CcmuxError(f"{where} is not in a git repository ({found.cause}); go to one, or run `git init` there")
        return found.output.removesuffix("\n")

    async def own_folder(self) -> str:
        """The git folder of this worktree alone, which goes when the worktree does."""
        return await self.line("rev-parse", "--absolute-git-dir")

    @contextlib.asynccontextmanager
    async def repository_lock(self) -> AsyncIterator[None]:
        """For changes to a repository's worktrees and branches: two at once would collide on git's own locks."""
        async with _REPOSITORY_LOCKS.holding(await self.shared_folder()):
            yield

    async def run(self, *arguments: str, index: str | None = None, stdin: str = "") -> str:
        result = await self.attempt(*arguments, index=index, stdin=stdin)
        if result.code:
            raise CcmuxError(f"git {_verb(arguments)} failed in {one_line(self.folder)}: {result.cause}")
        return result.output

    async def line(self, *arguments: str, stdin: str = "") -> str:
        return (await self.run(*arguments, stdin=stdin)).removesuffix("\n")

    async def names(self, *arguments: str, index: str | None = None) -> list[str]:
        """For a command with `-z`."""
        return (await self.run(*arguments, index=index)).split("\0")[:-1]

    async def ask(self, *arguments: str) -> str | None:
        """The one line that git prints, or None if it fails."""
        result = await self.attempt(*arguments)
        return None if result.code else result.output.removesuffix("\n")

    async def commit_of(self, name: str) -> str | None:
        return await self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")

    async def attempt(self, *arguments: str, index: str | None = None, stdin: str = "") -> GitResult:
        with tempfile.TemporaryFile() as output:
            result = await self.write_to(output, *arguments, index=index, stdin=stdin)
            return result._replace(output=await trio.to_thread.run_sync(lambda: "".join(text_parts(output))))

    async def write_to(
        self, output: IO[bytes], *arguments: str, index: str | None = None, stdin: str = ""
    ) -> GitResult:
        """Output goes to files, since a hook may leave a background job that would hold a pipe open."""
        env = self.user_env | {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_EDITOR": ":"}
        env |= self._forced
        with tempfile.TemporaryFile() as stderr:
            try:
                with trio.fail_after(_TIMEOUT_S):
                    done = await trio.run_process(
                        ["git", "-C", self.folder, *arguments],
                        env=env | ({"GIT_INDEX_FILE": index} if index else {}),
                        stdin=os.fsencode(stdin),
                        stdout=output,
                        stderr=stderr,
                        check=False,
                        start_new_session=True,
                        deliver_cancel=_end_group,
                    )
            except FileNotFoundError:
                raise CcmuxError("git is not installed, or not on PATH") from None
            except ValueError as error:
                raise CcmuxError(f"cannot run git: {error}") from None
            except trio.TooSlowError:
                raise CcmuxError(f"git {_verb(arguments)} did not finish in {_TIMEOUT_S} s") from None
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - _MAX_STDERR_BYTES, 0))
            return GitResult(done.returncode, "", stderr.read().decode(errors="replace"))


def text_parts(file: IO[bytes]) -> Iterator[str]:
    """The whole file, decoded as a path would be."""
    file.seek(0)
    blocks = iter(lambda: file.read(_DECODED_AT_ONCE_BYTES), b"")
    return codecs.iterdecode(blocks, sys.getfilesystemencoding(), "surrogateescape")


def _verb(arguments: tuple[str, ...]) -> str:
    return next(word for word in arguments if not word.startswith("-") and "=" not in word)


async def _end_group(process: trio.Process) -> None:
    """SIGTERM first, so that git removes its lock files and a hook can clean up."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGTERM)
        with trio.move_on_after(_EXIT_GRACE_S, shield=True):
            while True:
                await trio.sleep(0.02)
                os.killpg(process.pid, 0)
        os.killpg(process.pid, signal.SIGKILL)
