"""Ends everything that runs on a session's terminal."""

import contextlib
import os
import signal

import psutil
import trio

from ccmux.errors import CcmuxError
from ccmux_server.sessions.session import Session
from ccmux_server.system import calls
from ccmux_server.system.processes import is_alive, on_terminals

GRACE_S = 2.0
_KILL_TIMEOUT_S = 5.0
_EXIT_STATUS_TIMEOUT_S = 1.0
"""Only the keeper can tell how a program ended. If it is slow, the session ends with no status."""


async def end_programs(sessions: list[Session], reason: str) -> None:
    """Sends SIGHUP, so that an agent can save its conversation, and SIGKILL after a grace period."""
    leaders, terminals = set(), set()
    with contextlib.ExitStack() as held:
        for session in sessions:
            session.set_ending(session.ending or reason)
            if program := session.program:
                leaders.add(program.pid)
                # Once closed, its number would go to the next terminal that anyone opens, whose processes would die.
                with contextlib.suppress(OSError):
                    held.callback(os.close, os.dup(program.pty.master))
                    terminals.add(calls.terminal_device(program.pty.master))
        if leaders:
            await _signal_all(leaders, terminals, GRACE_S, signal.SIGHUP, signal.SIGCONT)
            await _signal_all(leaders, terminals, _KILL_TIMEOUT_S, signal.SIGKILL)
    with trio.move_on_after(_EXIT_STATUS_TIMEOUT_S):
        for session in sessions:
            await session.changed.until(lambda: session.has_ended)  # noqa: B023 (it is done before the next)
    for session in sessions:
        if (program := session.program) and program.exit is None and not is_alive(program.pid):
            program.set_exited((None, None))
    for session in sessions:
        with trio.move_on_after(_KILL_TIMEOUT_S):
            await session.changed.until(lambda: session.has_ended)  # noqa: B023 (it is done before the next)
    if survivors := [session for session in sessions if not session.has_ended]:
        for session in survivors:
            session.set_ending(None)
        raise CcmuxError(f"session {survivors[0].name} (pid {survivors[0].info.pid}) does not end, even on SIGKILL")


async def _signal_all(leaders: set[int], terminals: set[int], seconds: float, *numbers: signal.Signals) -> None:
    """Returns once none is left, or after `seconds`. Each round catches what was forked during the last."""
    deadline = None
    while processes := await trio.to_thread.run_sync(on_terminals, leaders, terminals):
        for process in processes:
            for number in numbers:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
        deadline, pause = deadline or trio.current_time() + seconds, 0.002
        # Only a parent can wait for a process, so this polls.
        while processes := [process for process in processes if is_alive(process)]:
            if trio.current_time() > deadline:
                return
            await trio.sleep(pause)
            pause = min(0.05, pause * 2)
        if trio.current_time() > deadline:
            return
