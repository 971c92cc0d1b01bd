"""Reads Crush's SQLite database, of which each project has its own. It keeps the tokens of the latest reply only.

A row of `messages` changes until it has a `finish` part. So each poll goes on after the last row that is complete.
"""

import contextlib
import sqlite3
import time
from typing import Any

import msgspec
import psutil

from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import databases
from ccmux_server.agents.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.files import READ_BUDGET_BYTES, decode
from ccmux_server.agents.profile import AgentProcess
from ccmux_server.agents.transcripts.messages import Call, Messages, field, text_in
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.system import processes

_PARTS = msgspec.json.Decoder(list[Any])
_LATEST = """
    select session_id, messages.updated_at from messages join sessions on sessions.id = session_id
    where parent_session_id is null order by messages.rowid desc limit 1"""
_MESSAGES = """
    select rowid, id, role, cast(parts as blob), model, created_at, is_summary_message, exists (
        select 1 from messages later where session_id = :id and later.rowid > messages.rowid and role = 'assistant'
    ) from messages where session_id = :id and rowid > :after order by rowid"""


class CrushProfile(FolderProfile):
    keeps_transcript = True
    counts_tokens = False

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._database: str | None = None
        self._messages = Messages(turns)
        self._read_up_to = 0
        self._ended_calls: set[str] = set()

    @property
    def follows_turns(self) -> bool:
        return not self.is_ambiguous and (self.session_id is None or self.usage is not None)

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        self.flushing = False
        with contextlib.suppress(OSError, psutil.Error, sqlite3.Error):
            self._database = self._database or _open_database(process)
            if self._database:
                with databases.reading(self._database) as database:
                    session_id, changed = database.execute(_LATEST).fetchone() or (None, None)
                if isinstance(session_id, str) and (at := _moment(changed)):
                    return StoredConversation(session_id, at, self._database)
        return None

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            super().open(session_id, transcript)
            self._messages, self._read_up_to, self.usage = Messages(self.turns), 0, None

    def poll(self) -> None:
        # The screen stands still in a dialog, so a search that is not yet due would never be made.
        self.flushing = self.process is not None
        super().poll()
        if self.transcript is None:
            return
        self.behind, budget, all_complete = False, READ_BUDGET_BYTES, True
        with contextlib.suppress(sqlite3.Error), databases.reading(self.transcript) as database:
            rows = database.execute(_MESSAGES, {"id": self.session_id, "after": self._read_up_to})
            for row, key, role, data, model, created, is_summary, is_followed in rows:
                if budget <= 0 and all_complete:
                    self.behind = True
                    break
                budget -= len(data or b"")
                parts = decode(_PARTS, data or b"") or []
                self._messages.set_time(_moment(created) * 1000)
                if not is_summary:
                    self._read_message(str(key), role, parts)
                    self.model = text_in(model) or self.model
                # A crash leaves a reply that never completes.
                all_complete &= bool(is_followed or _data_of(parts, "finish"))
                if all_complete:
                    self._read_up_to = row
                    if role != "tool":
                        self._ended_calls.clear()
            self.usage = self._messages.usage

    def _read_message(self, key: str, role: object, parts: list[Any]) -> None:
        messages, text = self._messages, "".join(text_in(field(one, "text")) for one in _data_of(parts, "text"))
        for result in _data_of(parts, "tool_result"):
            self._ended_calls.add(id := text_in(field(result, "tool_call_id")))
            messages.result(id)
        if role == "user":
            messages.prompt(key, text)
        elif role == "assistant":
            finish = next(iter(_data_of(parts, "finish")), None)
            reason = field(finish, "reason")
            messages.set_time(_moment(field(finish, "time")) * 1000)
            calls = [self._call(one) for one in _data_of(parts, "tool_call")]
            # Crush shows no error if the connection closes before the reply has begun.
            was_lost = reason == "unknown" and not (text or calls)
            messages.reply(key, text, calls, whole=reason in ("end_turn", "max_tokens", "unknown") and not was_lost)
            if was_lost:
                messages.fail("The API sent no reply")
            elif reason in ("canceled", "permission_denied"):
                messages.interrupt()
            elif reason == "error":
                words = (text_in(field(finish, name)) for name in ("message", "details"))
                messages.fail(": ".join(filter(None, words)))

    def _call(self, data: object) -> Call:
        """The arguments of a call that is not `finished` are still arriving."""
        id = text_in(field(data, "id")) if field(data, "finished") else None
        return Call(id, field(data, "name"), field(data, "input"), ended=id in self._ended_calls)


def _data_of(parts: list[Any], kind: str) -> list[object]:
    return [field(part, "data") for part in parts if field(part, "type") == kind]


def _moment(seconds: object) -> float:
    """The latest that it can have been, since times are cut to seconds and a prompt must not seem older than it is."""
    return min(seconds + 1, time.time()) if isinstance(seconds, int) and seconds > 0 else 0.0


def _open_database(process: AgentProcess) -> str | None:
    held = (file.path for each in processes.family(process.pid) for file in psutil.Process(each.pid).open_files())
    return next((path for path in held if path.endswith("/crush.db")), None)
