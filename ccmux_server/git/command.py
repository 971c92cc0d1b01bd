"""Runs git, with a deadline. A cancelled command ends, and so do the hooks and filters that it started."""

import contextlib
import os
import signal
import tempfile
from collections.abc import AsyncIterator, Mapping

import trio

from ccmux.base.text import one_line
from ccmux.errors import CcmuxError
from ccmux_server.system.timing import KeyedLocks

# Set by a git hook or by the user, these would point git at another repository than the folder's.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
_TIMEOUT_S = 600
_REPOSITORY_LOCKS = KeyedLocks()


class Git:
    def __init__(self, folder: str, env: Mapping[str, str] = os.environ) -> None:
        self.folder = folder
        self._env = {name: value for name, value in env.items() if name not in _REPOSITORY_VARIABLES}
        self._env |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"}

    def at(self, folder: str) -> "Git":
        return Git(folder, self._env)

    @contextlib.asynccontextmanager
    async def repository_lock(self) -> AsyncIterator[None]:
        """For changes to a repository's worktrees and branches: two at once would collide on git's own locks."""
        shared = await self.ask("rev-parse", "--git-common-dir") or ""
        async with _REPOSITORY_LOCKS.holding(os.path.realpath(os.path.join(self.folder, shared))):
            yield

    async def run(self, *arguments: str, index: str | None = None) -> str:
        code, output, stderr = await self._run(arguments, index)
        if code:
            lines = [line for line in stderr.splitlines() if line.strip()] or [f"exit {code}"]
            cause = next((line for line in lines if line.startswith(("fatal", "error"))), lines[-1])
            raise CcmuxError(f"git {arguments[0]} failed in {one_line(self.folder)}: {one_line(cause)}")
        return output

    async def ask(self, *arguments: str) -> str | None:
        """The one line that git prints, or None if it fails."""
        code, output, _ = await self._run(arguments, None)
        return None if code else output.removesuffix("\n")

    async def _run(self, arguments: tuple[str, ...], index: str | None) -> tuple[int, str, str]:
        # Files, since a hook may leave a background job that would hold a pipe open.
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as error_file:
            try:
                with trio.fail_after(_TIMEOUT_S):
                    done = await trio.run_process(
                        ["git", "-C", self.folder, *arguments],
                        env=self._env | ({"GIT_INDEX_FILE": index} if index else {}),
                        stdout=output,
                        stderr=error_file,
                        check=False,
                        start_new_session=True,
                        deliver_cancel=_end_group,
                    )
            except FileNotFoundError:
                raise CcmuxError("git is not installed, or not on PATH") from None
            except trio.TooSlowError:
                raise CcmuxError(f"git {arguments[0]} did not finish in {_TIMEOUT_S} s") from None
            output.seek(0)
            error_file.seek(0)
            return done.returncode, os.fsdecode(output.read()), error_file.read().decode(errors="replace")


async def _end_group(process: trio.Process) -> None:
    """SIGTERM first, so that git removes its lock files."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        await trio.sleep(2)
