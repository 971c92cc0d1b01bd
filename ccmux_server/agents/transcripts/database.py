"""Follows a conversation in the SQLite database that opencode and the agents derived from it keep.

A row of `message` and its rows of `part` change until the message is complete. So each poll goes on after the last
complete message of the conversation, and of each of its subagents.
"""

import contextlib
import os
import re
import sqlite3
from typing import Any

import msgspec
import psutil

from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import databases
from ccmux_server.agents.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.files import READ_BUDGET_BYTES, decode
from ccmux_server.agents.profile import AgentProcess
from ccmux_server.agents.transcripts.messages import Call, Messages, field, text_in, usage_in
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.system import processes

_ROW = msgspec.json.Decoder(dict[str, Any])
_LATEST = "select id, max(time_updated) from session where directory = ? and parent_id is null"
_FAMILY = """
    with recursive family as (
        select id, time_created from session where id = ?
        union select session.id, session.time_created from session join family on parent_id = family.id
    ) select * from family"""
_MESSAGES = """
    select time_created, id, cast(data as blob), exists (
        select 1 from message later where session_id = :id and time_created >= message.time_created
        and id != message.id and json_extract(data, '$.role') = 'assistant'
    ) from message where session_id = :id and (time_created, id) > (:time, :message) order by time_created, id"""
_PARTS = "select cast(data as blob) from part where message_id = ? order by id"
_REFUSALS = ("The user rejected permission", "The user dismissed")


class DatabaseProfile(FolderProfile):
    keeps_transcript = True

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._database: str | None = None
        self._messages = Messages(turns)
        self._read_up_to: dict[str, tuple[int, str]] = {}

    @property
    def follows_turns(self) -> bool:
        return not self.is_ambiguous and (self.session_id is None or self.usage is not None)

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        with contextlib.suppress(OSError, psutil.Error, sqlite3.Error):
            self._database = self._database or self._open_database(process)
            if self._database:
                with databases.reading(self._database) as database:
                    session_id, changed = database.execute(_LATEST, (folder,)).fetchone()
                if isinstance(session_id, str) and isinstance(changed, int):
                    return StoredConversation(session_id, changed / 1000, self._database)
        return None

    def _open_database(self, process: AgentProcess) -> str | None:
        held = (file.path for each in processes.family(process.pid) for file in psutil.Process(each.pid).open_files())
        chosen = os.path.basename(process.env.get(f"{self.agent.upper()}_DB", ""))
        name = re.escape(chosen) or rf"{re.escape(self.agent)}[^/]*\.db"
        return next((path for path in held if re.search(f"/{name}$", path)), None)

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            super().open(session_id, transcript)
            self._messages, self._read_up_to, self.usage = Messages(self.turns), {}, None

    def poll(self) -> None:
        super().poll()
        if self.transcript is None:
            return
        self.behind, budget = False, READ_BUDGET_BYTES
        with contextlib.suppress(sqlite3.Error), databases.reading(self.transcript) as database:
            database.execute("begin")  # so that a message and its parts are of one moment
            for session_id, created in database.execute(_FAMILY, (self.session_id,)).fetchall():
                if session_id == self.session_id and isinstance(created, int):
                    self._messages.forked_at = created / 1000
                if session_id == self.session_id or not self.turns.entries:
                    budget = self._read_messages(database, session_id, budget)
            self.usage = self._messages.usage
        self.context_tokens = self._messages.context_tokens

    def _read_messages(self, database: sqlite3.Connection, session_id: str, budget: int) -> int:
        after, last = self._read_up_to.get(session_id, (0, ""))
        is_own = session_id == self.session_id
        for time, key, data, is_followed in database.execute(
            _MESSAGES, {"id": session_id, "time": after, "message": last}
        ):
            if budget <= 0:
                self.behind = True
                break
            rows = [row or b"" for (row,) in database.execute(_PARTS, (key,))] if is_own else []
            budget -= len(data or b"") + sum(map(len, rows))
            message, parts = decode(_ROW, data or b"") or {}, [part for row in rows if (part := decode(_ROW, row))]
            self._messages.set_time(time)
            # A prompt's parts are written after it. A crash leaves a reply that never completes.
            is_complete = bool(is_followed or field(message, "time.completed"))
            if message.get("role") == "assistant":
                self._read_reply(key, message, parts if is_own else None, is_complete)
            elif is_own and is_complete:
                self._messages.prompt(key, text_in(parts))
            if not is_complete:
                break
            self._read_up_to[session_id] = time, key
        return budget

    def _read_reply(self, key: str, reply: dict[str, Any], parts: list[dict[str, Any]] | None, complete: bool) -> None:
        messages, is_summary = self._messages, reply.get("summary") is True
        fields = {"input": "input", "output": "output +reasoning", "cache_read": "cache.read"}
        usage = usage_in(reply.get("tokens"), **fields, cache_write="cache.write")
        messages.spend(key, reply.get("modelID"), usage, cost=reply.get("cost"), in_context=parts is not None)
        if parts is None:
            return
        if is_summary:
            messages.context_tokens = None
            return
        tools = [part for part in parts if part.get("type") == "tool"]
        error = reply.get("error")
        messages.set_time(field(reply, "time.completed"))
        calls = [_call(tool) for tool in tools]
        messages.reply(key, text_in(parts), calls, whole=bool(complete and reply.get("finish") and not error))
        was_refused = any(text_in(field(tool, "state.error")).startswith(_REFUSALS) for tool in tools)
        if field(error, "name") == "MessageAbortedError" or (was_refused and complete):
            messages.interrupt()
        elif error:
            messages.fail(field(error, "data.message") or field(error, "name"))


def _call(part: dict[str, Any]) -> Call:
    """A pending call's arguments are still arriving."""
    status = field(part, "state.status")
    id = None if status == "pending" else part.get("callID")
    return Call(id, part.get("tool"), field(part, "state.input"), ended=status in ("completed", "error"))
