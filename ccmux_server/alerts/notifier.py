"""Sends alerts to the desktop, and to the user's `on_event` commands."""

import html
import logging
import shlex
import shutil
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import trio

from ccmux.base.text import one_line
from ccmux.config.settings import EventCommand
from ccmux.events import Alert, SessionEvent
from ccmux_server.sessions.settings import Settings
from ccmux_server.system.commands import run_command
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal

log = logging.getLogger(__name__)

MAX_RUNNING_COMMANDS = 4
MAX_WAITING_COMMANDS = 200
_DESKTOP_TIMEOUT_S = 10.0
_APPLESCRIPT = ("on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run")


class _Job(NamedTuple):
    command: EventCommand | None
    """None for the desktop."""
    argv: Sequence[str]
    stdin: bytes = b""


def desktop_command(alert: Alert) -> list[str] | None:
    heading = f"ccmux: {alert.session}"
    if program := shutil.which("notify-send"):
        # notify-send reads backslash escapes in the body, and the desktop then reads markup.
        body = html.escape(alert.text, quote=False).replace("\\", "\\\\")
        return [program, "--app-name=ccmux", "--", heading, body]
    if program := shutil.which("osascript"):
        return [program, *(word for line in _APPLESCRIPT for word in ("-e", line)), heading, alert.text]
    return None


class Notifier:
    """Each command has a queue of its own, so a slow one delays no other."""

    def __init__(self, settings: Settings, problems: Problems) -> None:
        self._settings = settings
        self._problems = problems
        self._jobs: list[_Job] = []
        self._changed = Signal()
        self._queues: dict[EventCommand | None, trio.CapacityLimiter] = {}
        self._unfinished: dict[EventCommand | None, int] = {}
        self._failures: dict[EventCommand, str] = {}
        self._desktop_failure: str | None = None

    def notify(self, alert: Alert, cause: SessionEvent) -> None:
        config = self._settings.config
        if config.notify.desktop and (argv := desktop_command(alert)):
            self._add(_Job(None, argv))
        for command in config.on_event:
            if alert.reason in command.on:
                stdin = msgspec.json.encode(msgspec.to_builtins(cause) | {"reason": alert.reason}) + b"\n"
                words = command.command
                self._add(_Job(command, ("/bin/sh", "-c", words) if isinstance(words, str) else words, stdin))

    def tick(self) -> None:
        if self._failures:
            self._report_failures()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                await self._changed.until(lambda: self._jobs)
                jobs, self._jobs = self._jobs, []
                for job in jobs:
                    nursery.start_soon(self._run_job, job)
                    await trio.lowlevel.checkpoint()  # so that they queue in order

    def _add(self, job: _Job) -> None:
        unfinished = self._unfinished.get(job.command, 0)
        if unfinished >= MAX_RUNNING_COMMANDS + MAX_WAITING_COMMANDS:
            self._record_result(job.command, f"has {MAX_WAITING_COMMANDS} events waiting, so newer ones are dropped")
            return
        self._unfinished[job.command] = unfinished + 1
        self._jobs.append(job)
        self._changed.notify()

    async def _run_job(self, job: _Job) -> None:
        command = job.command
        seconds = command.timeout_seconds if command else _DESKTOP_TIMEOUT_S
        try:
            async with self._queues.setdefault(command, trio.CapacityLimiter(MAX_RUNNING_COMMANDS)):
                self._record_result(command, await run_command(job.argv, job.stdin, self._settings.paths.home, seconds))
        finally:
            self._unfinished[command] -= 1
            if not self._unfinished[command]:
                del self._unfinished[command], self._queues[command]

    def _record_result(self, command: EventCommand | None, failure: str | None) -> None:
        if command is None:
            # Nobody asked for it, and a machine with no desktop fails each time: that is no problem of the user's.
            if failure and failure != self._desktop_failure:
                log.warning("the desktop notification %s", failure)
            self._desktop_failure = failure
            return
        self._failures.pop(command, None)
        if failure:
            words = command.command if isinstance(command.command, str) else shlex.join(command.command)
            self._failures[command] = f"the on_event command `{one_line(words, 80)}` {failure}; fix it in the config"
        self._report_failures()

    def _report_failures(self) -> None:
        configured = self._settings.config.on_event
        self._failures = {command: line for command, line in self._failures.items() if command in configured}
        self._problems.replace("on_event", list(self._failures.values()))
