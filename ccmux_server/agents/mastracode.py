"""Reads Mastra Code's SQLite database.

A thread's latest message changes until its turn ends, so each poll reads that message again. Tokens are stored only as
the thread's totals. Neither an error nor an interruption is stored.
"""

import contextlib
import os
import sqlite3
from typing import Any

import msgspec
import psutil

from ccmux.events import Usage
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import databases
from ccmux_server.agents.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.files import READ_BUDGET_BYTES, decode, unix_time
from ccmux_server.agents.profile import AgentProcess
from ccmux_server.agents.transcripts import jsonb
from ccmux_server.agents.transcripts.messages import Call, Messages, count_in, field, parts_in, text_in, usage_in
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.system import processes

_CONTENT = msgspec.json.Decoder(dict[str, Any])
_LATEST = """
    select id, cast(metadata as blob), updatedAt from mastra_threads
    where exists (select 1 from mastra_messages where thread_id = mastra_threads.id) order by updatedAt desc limit 32"""
_FACTS = "select cast(metadata as blob) from mastra_threads where id = ?"
_MESSAGES = """
    select createdAt, id, role, type, cast(content as blob) from mastra_messages
    where thread_id = ? and (createdAt, id) >= (?, ?) order by createdAt, id"""


class MastracodeProfile(FolderProfile):
    keeps_transcript = True

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._database: str | None = None
        self._begin()

    def _begin(self) -> None:
        self._messages, self._counted, self.usage = Messages(self.turns), Usage(), None
        self._latest_place, self._latest_content = ("", ""), b""

    @property
    def follows_turns(self) -> bool:
        return not self.is_ambiguous and (self.session_id is None or self.usage is not None)

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        with contextlib.suppress(OSError, psutil.Error, sqlite3.Error):
            self._database = self._database or _open_database(process)
            if self._database:
                with databases.reading(self._database) as database:
                    threads = database.execute(_LATEST).fetchall()
                for id, facts, changed in threads:
                    if isinstance(id, str) and field(jsonb.decode(facts or b""), "projectPath") == _project_of(folder):
                        return StoredConversation(id, unix_time(text_in(changed)) or 0, self._database)
        return None

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            super().open(session_id, transcript)
            self._begin()

    def poll(self) -> None:
        super().poll()
        if self.transcript is None:
            return
        with contextlib.suppress(sqlite3.Error), databases.reading(self.transcript) as database:
            database.execute("begin")  # so that the messages and the totals are of one moment
            self._read_messages(database)
            for (facts,) in database.execute(_FACTS, (self.session_id,)):
                self._count(field(jsonb.decode(facts or b""), "tokenUsage"))
            self.usage = self._messages.usage

    def _read_messages(self, database: sqlite3.Connection) -> None:
        self.behind, budget = False, READ_BUDGET_BYTES
        for time, key, role, kind, data in database.execute(_MESSAGES, (self.session_id, *self._latest_place)):
            if ((time, key), data) == (self._latest_place, self._latest_content):
                continue
            if budget <= 0:
                self.behind = True
                break
            self._latest_place, self._latest_content = (time, key), data
            budget -= len(data or b"")
            self._messages.set_time(time)
            content = decode(_CONTENT, data or b"")
            if role == "assistant":
                self._read_reply(key, content)
            elif "user" in (role, kind):
                self._messages.prompt(key, text_in(field(content, "parts")))

    def _read_reply(self, key: str, content: object) -> None:
        """One message holds all the texts and tool calls of a turn."""
        messages = self._messages
        messages.model = text_in(field(content, "metadata.modelId")) or messages.model
        for number, part in enumerate(parts_in(content, "parts")):
            messages.set_time(part.get("createdAt"))
            if call := part.get("toolInvocation"):
                id, tool, arguments = (field(call, name) for name in ("toolCallId", "toolName", "args"))
                messages.reply(f"{key}/{number}", "", [Call(id, tool, arguments, field(call, "state") != "call")])
            elif text := text_in([part]):
                messages.reply(f"{key}/{number}", text)

    def _count(self, totals: object) -> None:
        read, written = "cachedInputTokens", "cacheCreationInputTokens"
        fresh = f"promptTokens -{read} -{written}"
        usage = usage_in(totals, input=fresh, output="completionTokens", cache_read=read, cache_write=written)
        if usage.total > self._counted.total:
            self._messages.spend(str(usage.total), None, usage - self._counted, in_context=False)
            self._counted = usage
        self.context_tokens = count_in(totals, "raw.inputTokens.total") or None


def _open_database(process: AgentProcess) -> str | None:
    name = os.path.basename(process.env.get("MASTRA_DB_PATH", "")) or "mastra.db"
    held = (file.path for each in processes.family(process.pid) for file in psutil.Process(each.pid).open_files())
    return next((path for path in held if os.path.basename(path) == name), None)


def _project_of(folder: str) -> str:
    """The top of the checkout that the folder is in, or else the folder."""
    top = folder
    while not os.path.lexists(os.path.join(top, ".git")):
        if top == (top := os.path.dirname(top)):
            return folder
    return top
