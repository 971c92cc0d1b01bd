"""Tells, with no hook, which conversation a Claude Code process holds: by files that name its pid."""

import os
import re
import time

import msgspec

from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.claude.lines import Registration
from ccmux_server.agents.files import Throttle, decode, names_in, read_part, status
from ccmux_server.agents.profile import SESSION_ID, AgentProcess, inspect
from ccmux_server.system import processes

_REGISTRATION = msgspec.json.Decoder(Registration)
_CLOCK_ERROR_S = 2.0
_LOG_TAIL_BYTES = 1 << 16


def config_folder(process: AgentProcess) -> str:
    return process.config_dir or f"{process.home}/.claude"


def project_name(cwd: str) -> str:
    """The name of the folder that holds the transcripts of a working folder."""
    return re.sub(r"[^A-Za-z0-9]", "-", cwd)


def likely_transcript(process: AgentProcess, cwd: str, session_id: str) -> str:
    return f"{config_folder(process)}/projects/{project_name(cwd)}/{session_id}.jsonl"


def find_transcript(process: AgentProcess, session_id: str) -> str | None:
    """A long path, a worktree or a conversation from another folder puts it elsewhere than is likely."""
    projects = f"{config_folder(process)}/projects"
    paths = (f"{projects}/{name}/{session_id}.jsonl" for name in names_in(projects))
    return next(filter(os.path.isfile, paths), None)


class ProcessFiles:
    def __init__(self, rules: LaunchRules, process: AgentProcess) -> None:
        self._rules = rules
        self.process = process
        """Claude's own, once it has been found behind any launcher."""
        self.registration: Registration | None = None
        self._stamp: tuple[int, int] | None = None
        self._searches = Throttle()
        self._logs: dict[str, int] = {}

    def read(self, *, hooked: bool) -> bool:
        """Whether the registration changed."""
        if self._stamp is not None:
            return self._read_file(self.process)
        if not (self._read_file(self.process) or time.time() < self.process.started + 10 or self._searches.due()):
            return not hooked and self.registration is not None and self._read_debug_logs()
        # Claude runs its tools in process groups of their own, so a Claude in this group is not a nested one.
        # The process itself is inspected again because a wrapper may have become Claude since.
        for member in processes.family(self.process.pid, group=processes.group_of(self.process.pid) or -1):
            process = inspect(self._rules, member.pid, self.process.env)
            if process and member.pid == self.process.pid:
                self.process = process
            if process and (self._stamp is not None or self._read_file(process)):
                self.process = process
                return True
        return self._stamp is not None or (not hooked and self._read_debug_logs())

    def _read_file(self, process: AgentProcess) -> bool:
        path = f"{config_folder(process)}/sessions/{process.own_pid}.json"
        found = status(path)
        # A Claude that was killed leaves its file behind, for whichever process next gets its pid.
        if found is None or found.st_mtime < process.started - _CLOCK_ERROR_S:
            return False
        if (stamp := (found.st_mtime_ns, found.st_size)) == self._stamp:
            return False
        registration = decode(_REGISTRATION, read_part(path, 1 << 16))
        if registration is None or not SESSION_ID.fullmatch(registration.session_id):
            return False
        self._stamp, self.registration = stamp, registration
        return True

    def _read_debug_logs(self) -> bool:
        """2.0 has no such file. But each conversation has a log, which names temporary files that end in the pid."""
        folder, own = f"{config_folder(self.process)}/debug", []
        for name in names_in(folder):
            session_id = name.removesuffix(".txt")
            if self._logs.get(name) == -1 or not (name.endswith(".txt") and SESSION_ID.fullmatch(session_id)):
                continue
            found = status(path := f"{folder}/{name}")
            if found is None or found.st_mtime < self.process.started - _CLOCK_ERROR_S:
                self._logs[name] = -1
            elif found.st_size != self._logs.get(name):
                self._logs[name] = found.st_size
                end = read_part(path, _LOG_TAIL_BYTES, max(0, found.st_size - _LOG_TAIL_BYTES))
                if times := re.findall(rb"Writing to temp file: .*\.tmp\.%d\.(\d{13})\n" % self.process.own_pid, end):
                    own.append((int(times[-1]), session_id))
        if not own:
            return False
        at, session_id = max(own)
        latest = self.registration.status_updated_at if self.registration else 0
        if at < max(latest, (self.process.started - _CLOCK_ERROR_S) * 1000):
            return False
        self.registration = Registration(session_id, status_updated_at=at)
        return True
