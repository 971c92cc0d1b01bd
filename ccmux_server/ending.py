"""Ends everything that runs on a session's terminal."""

import contextlib
import signal

import psutil
import trio

from ccmux.errors import CcmuxError
from ccmux_server import system
from ccmux_server.processes import on_terminal
from ccmux_server.session import Session

GRACE_SECONDS = 2.0
_GIVE_UP_SECONDS = 5.0


async def end(session: Session, why: str) -> None:
    """A hang-up, so that an agent can save its conversation; then a grace period; then SIGKILL."""
    session.ending = session.ending or why
    if program := session.program:
        try:
            terminal = system.terminal_device(program.pty.master)
        except OSError:
            terminal = -1
        with trio.move_on_after(GRACE_SECONDS):
            await _signal_all(program.pid, terminal, signal.SIGHUP, signal.SIGCONT)
        with trio.move_on_after(_GIVE_UP_SECONDS):
            await _signal_all(program.pid, terminal, signal.SIGKILL)
    with trio.move_on_after(_GIVE_UP_SECONDS):
        await session.changed.until(lambda: session.record.over)
    if not session.record.over:
        session.ending = None
        raise CcmuxError(f"session {session.name} (pid {session.info.pid}) does not end, even on SIGKILL")


async def _signal_all(pid: int, terminal: int, *numbers: signal.Signals) -> None:
    """Returns once none is left. Each round catches what was forked during the last."""
    while processes := [one for one in await trio.to_thread.run_sync(on_terminal, pid, terminal) if _alive(one)]:
        for process in processes:
            for number in numbers:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        pause = 0.002
        # Only a parent can wait for a process, so this polls.
        while processes := [process for process in processes if _alive(process)]:
            await trio.sleep(pause)
            pause = min(0.05, pause * 2)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
