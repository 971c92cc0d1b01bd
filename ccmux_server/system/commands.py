"""Runs a command of the user's, for a limited time."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence

import trio

from ccmux.base.text import one_line

_EXIT_GRACE_S = 1.0
_MAX_STDERR_BYTES = 1024


async def run_command(argv: Sequence[str], stdin: bytes, home: str, seconds: float) -> str | None:
    """Says how it failed, if it did. Processes that it leaves in the background are not ended."""
    try:
        process = await trio.lowlevel.open_process(
            [os.path.expanduser(argv[0]), *argv[1:]],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=home if os.path.isdir(home) else "/",
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return f"cannot start: {error.strerror if isinstance(error, OSError) else error}"
    assert process.stdin and process.stderr
    stderr = bytearray()
    grace = _EXIT_GRACE_S  # for a command that is under way when the server ends
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_feed, process.stdin, stdin)
            with trio.move_on_after(seconds):
                async with trio.open_nursery() as listening:
                    listening.start_soon(_listen, process.stderr, stderr)
                    await process.wait()
                    listening.cancel_scope.relative_deadline = 0.1
            grace = 0
            nursery.cancel_scope.cancel()
    finally:
        with trio.CancelScope(shield=True):
            overdue = await _end(process, grace)
    if overdue:
        return f"was ended after {seconds:g} s"
    if not process.returncode:
        return None
    how = f"exited with {process.returncode}" if process.returncode > 0 else f"died of signal {-process.returncode}"
    last_line = one_line(stderr.decode(errors="replace").strip().rpartition("\n")[2], 200)
    return f"{how} ({last_line})" if last_line else how


async def _feed(pipe: trio.abc.SendStream, data: bytes) -> None:
    with contextlib.suppress(trio.BrokenResourceError):
        async with pipe:
            await pipe.send_all(data)


async def _listen(pipe: trio.abc.ReceiveStream, stderr: bytearray) -> None:
    async for data in pipe:
        stderr[:] = (stderr + data)[-_MAX_STDERR_BYTES:]
        if len(data) > _MAX_STDERR_BYTES:
            await trio.sleep(0.01)  # a flood must not keep the server busy


async def _end(process: trio.Process, grace: float) -> bool:
    """Says whether it had to be killed."""
    with trio.move_on_after(grace):
        await process.wait()
    if overdue := process.poll() is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with trio.move_on_after(_EXIT_GRACE_S):
            await process.wait()
    for pipe in (process.stdin, process.stderr):
        if pipe:
            await pipe.aclose()
    return overdue
