"""Finds the conversation of one Claude Code process, from its hooks and from the file in which it registers itself."""

import os
import re
import time
from collections import deque
from typing import Any

import msgspec

from ccmux_server import processes
from ccmux_server.agents.claude_lines import Registration
from ccmux_server.agents.claude_transcript import ClaudeTranscript
from ccmux_server.agents.lines import decode, head, names_in, status
from ccmux_server.agents.link import Link
from ccmux_server.agents.process import AgentProcess, inspect
from ccmux_server.agents.record import SESSION_ID
from ccmux_server.agents.turns import Outcome, Turn, Turns
from ccmux_server.hook import PID_KEY

_REGISTRATION = msgspec.json.Decoder(Registration)
_FLUSH_SECONDS = 0.5
"""How long after Claude has come to rest its transcript is taken to be whole."""
_SEARCH_SECONDS = 1.0


def _text(payload: dict[str, Any], key: str) -> str:
    value = payload.get(key)
    return value if isinstance(value, str) else ""


class ClaudeLink(Link):
    def __init__(self, agent: str, turns: Turns) -> None:
        super().__init__(agent, turns)
        self._reader: ClaudeTranscript | None = None
        self._model_at = 0.0
        self._registration: Registration | None = None
        self._registration_stamp: tuple[int, int] | None = None
        self._searched = 0.0
        self._others: deque[str] = deque(maxlen=64)
        """The ids of nested Claudes, and of conversations that this one has left."""
        self._stop: tuple[float, Outcome, dict[str, Any]] | None = None
        self._ended = False

    def attach(self, process: AgentProcess) -> None:
        super().attach(process)
        # A resumed conversation's earlier model may not be this run's.
        self._model_at = max(self._model_at, process.started)

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            if self.session_id and self.session_id != session_id:
                self._others.append(self.session_id)
            super().open(session_id, transcript)
            self._reader = ClaudeTranscript(transcript, self.turns) if transcript else None
            self.ledger = self._reader.ledger if self._reader else None

    def hook(self, payload: dict[str, Any]) -> bool:
        event, session_id = _text(payload, "hook_event_name"), _text(payload, "session_id")
        if not SESSION_ID.fullmatch(session_id) or not self._is_own(payload, event, session_id):
            return False
        if payload.get("agent_id") or (session_id in self._others and event != "SessionStart"):
            return True
        now, transcript = time.time(), _text(payload, "transcript_path")
        self._ended = event == "SessionEnd" and payload.get("reason") not in ("clear", "resume")
        if session_id in self._others:
            self._others.remove(session_id)
        if not os.path.isabs(transcript):
            self.open(session_id, self.transcript if session_id == self.session_id else None)
        elif session_id != self.session_id or os.path.isfile(transcript) or not self.transcript:
            self.open(session_id, transcript)
        if event == "SessionStart" and payload.get("source") != "compact" and not self._registration:
            self.cwd = _text(payload, "cwd") or self.cwd
        if model := _text(payload, "model"):
            self.model, self._model_at = model.partition("[")[0], now
        if event == "UserPromptSubmit" and not (prompt := _text(payload, "prompt")).startswith("<task-notification>"):
            self.turns.begin(prompt, now, "hook")
        if event in ("Stop", "StopFailure"):
            self._stop = (now, "done" if event == "Stop" else "error", payload)
        elif event in ("UserPromptSubmit", "PreToolUse"):
            self._stop = None
        return True

    def _is_own(self, payload: dict[str, Any], event: str, session_id: str) -> bool:
        """A Claude that this one runs may have been handed its settings, and so its hooks."""
        pid = payload.get(PID_KEY)
        if isinstance(pid, int) and self.process:
            self._read_registration()
            if pid == self.process.pid or self._registration:
                return pid == self.process.pid
            if group := processes.group_of(pid):
                return group == processes.group_of(self.process.pid)
        if self.session_id in (None, session_id) or self._ended:
            return True
        if event == "SessionStart":
            if payload.get("source") != "startup":
                return True
            self._others.append(session_id)
        return session_id not in self._others

    def poll(self) -> bool:
        changed = self._read_registration()
        if self.session_id and self.process and self.transcript and not os.path.exists(self.transcript):
            self._search_for_transcript(self.session_id, self.process)
        if reader := self._reader:
            changed |= reader.read()
            self.behind = reader.behind
            if reader.model and reader.model[0] > self._model_at:
                self._model_at, self.model = reader.model
        if not self.behind:
            changed |= self._end_quiet_turn()
        return changed

    def _read_registration(self) -> bool:
        if self.process is None:
            return False
        found = status(_registration_path(self.process)) or self._look_behind_wrapper(self.process)
        if found is None or (found.st_mtime_ns, found.st_size) == self._registration_stamp:
            return False
        registration = decode(_REGISTRATION, head(_registration_path(self.process), 1 << 16))
        if registration is None:
            return False
        self._registration_stamp = (found.st_mtime_ns, found.st_size)
        # A Claude that was killed leaves its file behind, for whichever process next gets its pid.
        if found.st_mtime < self.process.started - 2 or not SESSION_ID.fullmatch(registration.session_id):
            return False
        earlier, self._registration = self._registration, registration
        self.cwd = registration.cwd or self.cwd
        # A hook can tell of a new conversation before this file does, so only a change in the file is news.
        session_id = registration.session_id
        if session_id != self.session_id and session_id != (earlier and earlier.session_id):
            if session_id in self._others:
                self._others.remove(session_id)
            folder = re.sub(r"[^A-Za-z0-9]", "-", self.cwd or "")
            self.open(session_id, f"{_config_folder(self.process)}/projects/{folder}/{session_id}.jsonl")
            self._searched = 0.0
        return True

    def _look_behind_wrapper(self, wrapper: AgentProcess) -> os.stat_result | None:
        """Claude runs its tools in process groups of their own, so a Claude in this group is not a nested one."""
        group = None if self._registration else processes.group_of(wrapper.pid)
        if group is None or (time.time() > wrapper.started + 60 and not self._may_search()):
            return None
        for child in processes.family(wrapper.pid, group=group):
            process = inspect(self.agent, child.pid) if child.pid != wrapper.pid else None
            if process and (found := status(_registration_path(process))):
                self.attach(process)
                return found
        return None

    def _search_for_transcript(self, session_id: str, process: AgentProcess) -> None:
        """Long paths, worktrees and a conversation from another folder put it elsewhere than expected."""
        if self._may_search():
            projects = f"{_config_folder(process)}/projects"
            for name in names_in(projects):
                if os.path.isfile(path := f"{projects}/{name}/{session_id}.jsonl"):
                    self.open(session_id, path)

    def _may_search(self) -> bool:
        due = time.monotonic() > self._searched + _SEARCH_SECONDS
        if due:
            self._searched = time.monotonic()
        return due

    def _end_quiet_turn(self) -> bool:
        """Not every version writes down a turn's end, and none does for an interrupt before the first word."""
        reader = self._reader
        turn = reader.turn if reader else None
        if self.turns.latest and "transcript" not in self.turns.latest[-1].witnesses:
            turn = self.turns.latest[-1]
        if turn is None or turn.outcome is not None:
            return False
        says, since = None, 0.0
        if self._registration:
            says, since = self._registration.status, self._registration.status_updated_at / 1000
        # Another Stop hook may send Claude back to work, and it then stays busy.
        if self._stop and self._stop[0] >= turn.at and says in (None, "idle"):
            at, outcome, payload = self._stop
            if time.time() >= max(at, since) + _FLUSH_SECONDS:
                _end_by_hook(turn, at, outcome, payload)
        elif says == "idle" and turn.at < since <= time.time() - _FLUSH_SECONDS:
            turn.end("done" if reader and reader.turn is turn and reader.answered else "interrupted", since)
        return turn.outcome is not None


def _end_by_hook(turn: Turn, at: float, outcome: Outcome, payload: dict[str, Any]) -> None:
    # The hook has only the last block of the last message, so the transcript's text is better if it has that block.
    last = _text(payload, "last_assistant_message")
    turn.end(outcome, at, None if last.strip() in turn.answer else last)
    tasks = payload.get("background_tasks")
    if isinstance(tasks, list):
        turn.subagents &= {str(task.get("id")) for task in tasks if isinstance(task, dict)}


def _config_folder(process: AgentProcess) -> str:
    return process.config_dir or f"{process.home}/.claude"


def _registration_path(process: AgentProcess) -> str:
    return f"{_config_folder(process)}/sessions/{process.pid}.json"
