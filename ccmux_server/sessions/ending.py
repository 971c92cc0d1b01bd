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

GRACE_SECONDS = 2.0
_GIVE_UP_SECONDS = 5.0


async def end(sessions: list[Session], why: str) -> None:
    """A hang-up, so that an agent can save its conversation; then a grace period; then SIGKILL."""
    leaders, terminals = set(), set()
    with contextlib.ExitStack() as held:
        for session in sessions:
            session.end_for(session.ending or why)
            if program := session.program:
                leaders.add(program.pid)
                # Once closed, its number would go to the next terminal that anyone opens, whose processes would die.
                with contextlib.suppress(OSError):
                    held.callback(os.close, os.dup(program.pty.master))
                    terminals.add(calls.terminal_device(program.pty.master))
        if leaders:
            await _signal_all(leaders, terminals, GRACE_SECONDS, signal.SIGHUP, signal.SIGCONT)
            await _signal_all(leaders, terminals, _GIVE_UP_SECONDS, signal.SIGKILL)
    for session in sessions:
        with trio.move_on_after(_GIVE_UP_SECONDS):
            await session.changed.until(lambda: session.record.over)  # noqa: B023 (it is done before the next)
    if undying := [session for session in sessions if not session.record.over]:
        for session in undying:
            session.end_for(None)
        raise CcmuxError(f"session {undying[0].name} (pid {undying[0].info.pid}) does not end, even on SIGKILL")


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
