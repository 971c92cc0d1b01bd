"""Finds the conversation of one Claude Code process, from its hooks and from the file in which it registers itself."""

import os
import time
from collections import deque
from typing import Any

from ccmux.config.prices import terms_of
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.claude.copying import copy_transcript
from ccmux_server.agents.claude.first_prompt import first_prompt
from ccmux_server.agents.claude.process_files import ProcessFiles, find_transcript, likely_transcript
from ccmux_server.agents.claude.transcript import ClaudeTranscript
from ccmux_server.agents.files import Throttle
from ccmux_server.agents.profile import SESSION_ID, AgentProcess, AgentProfile, Conversation
from ccmux_server.agents.stored_files import StoredFile
from ccmux_server.agents.turns import Outcome, RecordedTurn, TurnHistory
from ccmux_server.hook import PID_KEY
from ccmux_server.system import processes

_FLUSH_DELAY_S = 0.5
"""How long after Claude stops working its transcript is taken to be complete. It writes it ten times a second."""
_SHORT_WINDOW_TOKENS, _LONG_WINDOW_TOKENS = 200_000, 1_000_000
_RESTING_EVENTS = ("Stop", "StopFailure", "SubagentStop", "PermissionRequest")


def _text(payload: dict[str, Any], key: str) -> str:
    value = payload.get(key)
    return value if isinstance(value, str) else ""


class ClaudeProfile(AgentProfile):
    keeps_transcript = True
    copy = staticmethod(copy_transcript)

    @staticmethod
    def is_one_file(conversation: Conversation) -> bool:
        return True

    @classmethod
    def first_prompt(cls, agent: str, transcript: StoredFile) -> str | None:
        return first_prompt(transcript)

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._reader: ClaudeTranscript | None = None
        self._model_at = 0.0
        self._process_files: ProcessFiles | None = None
        self._registered_id: str | None = None
        self._searches = Throttle()
        self._hooked = False
        self._flushed_by = 0.0
        self._other_ids: deque[str] = deque(maxlen=64)
        """The ids of nested Claudes, and of conversations that this one has left."""
        self._stop: tuple[float, Outcome, dict[str, Any]] | None = None
        self._ended: bool | None = None
        """Whether this run has ended; None until a hook or the saved process has shown it."""

    def attach(self, process: AgentProcess) -> None:
        super().attach(process)
        self._process_files = ProcessFiles(self.rules, process)
        # A resumed conversation's earlier model may not be this run's.
        self._model_at = max(self._model_at, process.started)

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            if self.session_id and self.session_id != session_id:
                self._other_ids.append(self.session_id)
            while session_id in self._other_ids:
                self._other_ids.remove(session_id)
            super().open(session_id, transcript)
            self._reader = ClaudeTranscript(transcript, self.turns, self._forked_at()) if transcript else None
            self.usage = self.context_tokens = self.resets_at = None

    def _forked_at(self) -> float:
        """When this run copied its first conversation from another. 0 if it did not."""
        if self.process and "--fork-session" in self.process.argv and not self._other_ids:
            return self.process.started
        return 0.0

    def _context_window(self) -> int | None:
        """No file of Claude's has it. It follows from the model, unless something has set another."""
        env = self.process.env if self.process else {}
        if not self.model or "CLAUDE_CODE_MAX_CONTEXT_TOKENS" in env:
            return None
        window = terms_of(self.model).context_window
        if self._reader and (chosen := self._reader.long_context_model) and self.model.startswith(chosen):
            window = _LONG_WINDOW_TOKENS
        if window and env.get("CLAUDE_CODE_DISABLE_1M_CONTEXT", "").lower() in ("1", "true", "yes", "on"):
            window = min(window, _SHORT_WINDOW_TOKENS)
        return window if window and window >= (self.context_tokens or 0) else None

    def hook(self, payload: dict[str, Any]) -> bool:
        event, session_id = _text(payload, "hook_event_name"), _text(payload, "session_id")
        if "session_id" not in payload:
            return bool(event)
        if not SESSION_ID.fullmatch(session_id) or not self._is_own(payload, event, session_id):
            return False
        self._hooked = True
        if event in _RESTING_EVENTS:
            self._expect_flush()
        if payload.get("agent_id") or (session_id in self._other_ids and event != "SessionStart"):
            return True
        now, transcript = time.time(), _text(payload, "transcript_path")
        self._ended = event == "SessionEnd" and payload.get("reason") not in ("clear", "resume")
        if session_id != self.session_id:
            self.open(session_id, transcript if os.path.isabs(transcript) else None)
        elif os.path.isabs(transcript) and not (self.transcript and os.path.exists(self.transcript)):
            self.open(session_id, transcript)
        if event == "SessionStart" and payload.get("source") != "compact" and not self._registered_id:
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
            if pid == self.process.own_pid or self._registered_id:
                return pid == self.process.own_pid
            if self.process.inner_pid:
                family = (each.pid for each in processes.family(self.process.pid))
                pid = next((each for each in family if processes.own_id(each) == pid), None)
            if pid is not None and (group := processes.group_of(pid)):
                return group == processes.group_of(self.process.pid)
        if self._ended is None:
            self._ended = bool(self._saved.session_id) and not (self._saved.pid and processes.describe(self._saved.pid))
        if self.session_id in (None, session_id) or self._ended:
            return True
        if event == "SessionStart":
            if payload.get("source") != "startup":
                return True
            self._other_ids.append(session_id)
        return session_id not in self._other_ids

    def poll(self) -> None:
        self._read_registration()
        self.flushing = time.time() <= self._flushed_by
        missing = self.transcript and not os.path.exists(self.transcript)
        if missing and self.session_id and self.process and self._searches.due():
            self.open(self.session_id, find_transcript(self.process, self.session_id) or self.transcript)
        self.behind = False
        if reader := self._reader:
            reader.read(thoroughly=self.flushing)
            self.behind, self.usage = reader.behind, reader.usage if reader.main.inode is not None else None
            if reader.model and reader.model[0] > self._model_at:
                self._model_at, self.model = reader.model
            self.context_tokens, self.resets_at = reader.context_tokens, reader.resets_at
        self.context_window = self._context_window()
        if not self.behind:
            self._end_unrecorded_turn()

    def _read_registration(self) -> None:
        if not (files := self._process_files):
            return
        changed = files.read(hooked=self._hooked)
        self.process = files.process
        if not (changed and (registration := files.registration)):
            return
        if registration.status != "busy":
            self._expect_flush()
        # A hook can tell of a new conversation before this file does, so the file counts only when its id changes.
        if registration.session_id != self._registered_id:
            session_id = self._registered_id = registration.session_id
            self.cwd = registration.cwd or self.process.cwd
            if session_id != self.session_id:
                self._searches = Throttle()
                self.open(session_id, likely_transcript(self.process, self.cwd, session_id))
        self.cwd = registration.cwd or self.cwd

    def _expect_flush(self) -> None:
        self._flushed_by = time.time() + _FLUSH_DELAY_S + 0.05

    def _end_unrecorded_turn(self) -> None:
        """Not every version writes down a turn's end, and none does for an interrupt before the first word."""
        reader = self._reader
        turn = reader.turn if reader else None
        if self.turns.recorded and "transcript" not in self.turns.recorded[-1].sources:
            turn = self.turns.recorded[-1]
        if turn is None or turn.outcome is not None:
            return
        status, since = None, 0.0
        if self._process_files and (registration := self._process_files.registration) and registration.status:
            status, since = registration.status, registration.status_updated_at / 1000
        # Another Stop hook may send Claude back to work, and it then stays busy.
        if self._stop and self._stop[0] >= turn.at and status in (None, "idle"):
            at, outcome, payload = self._stop
            if time.time() >= max(at, since) + _FLUSH_DELAY_S:
                _end_by_hook(turn, at, outcome, payload)
        elif status == "idle" and turn.at < since <= time.time() - _FLUSH_DELAY_S:
            turn.end("done" if reader and reader.turn is turn and reader.answered else "interrupted", since)
        elif status is None and not self._hooked and reader and reader.stopped:
            turn.end("done", time.time())


def _end_by_hook(turn: RecordedTurn, at: float, outcome: Outcome, payload: dict[str, Any]) -> None:
    # The hook has only the last block of the last message, so the transcript's text is better if it has that block.
    last = _text(payload, "last_assistant_message")
    turn.end(outcome, at, None if last.strip() in turn.answer else last)
    tasks = payload.get("background_tasks")
    if isinstance(tasks, list):
        turn.subagents &= {str(task.get("id")) for task in tasks if isinstance(task, dict)}
