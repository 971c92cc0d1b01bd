"""Reads Hermes's SQLite database, `state.db`.

A row of `messages` is whole when it is written. Tokens are stored only as totals, and errors are not stored.
"""

import contextlib
import sqlite3
from typing import Any

import msgspec
import psutil

from ccmux.events import Usage
from ccmux.rules.launch import LaunchRules
from ccmux_server.agents import databases
from ccmux_server.agents.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.files import READ_BUDGET_BYTES, decode
from ccmux_server.agents.profile import AgentProcess
from ccmux_server.agents.transcripts.messages import Call, Messages, field, parts_in, text_in, usage_in
from ccmux_server.agents.turns import TurnHistory
from ccmux_server.system import processes

_JSON = msgspec.json.Decoder[Any]()
_PARTS_PREFIX = b"\0json:"
_SUMMARY_PREFIX = "[CONTEXT COMPACTION"
_SAME_WRITE_S = 1e-4
# A session that /new or a compaction has begun names no folder. It begins as the session before it ends.
_LATEST = """
    with recursive here(id, ended_at) as (
        select id, ended_at from sessions where cwd = ? and source != 'subagent'
        union select later.id, later.ended_at from here join sessions later
        on later.started_at between here.ended_at and here.ended_at + 1 and later.cwd is null and later.source = 'cli'
    ) select id, (select max(timestamp) from messages where session_id = here.id) as changed
    from here order by changed desc limit 1"""
_MESSAGES = """
    select id, timestamp, role, cast(content as blob) as content, cast(tool_calls as blob) as calls, tool_call_id,
    finish_reason, lead(timestamp) over (order by id) as next_timestamp
    from messages where session_id = ? and id > ? order by id"""
_TOTALS = """
    with recursive family(id) as (
        select :id union select sessions.id from sessions join family on parent_session_id = family.id
        where source = 'subagent'
    ) select * from session_model_usage where session_id in family"""
_TOTALS_KEY = ("session_id", "model", "billing_provider", "billing_base_url", "billing_mode", "task")


class HermesProfile(FolderProfile):
    keeps_transcript = True

    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._database: str | None = None
        self._names_folders = True
        """False in older versions, whose sessions can therefore not be told apart."""
        self._messages = Messages(turns)
        self._read_up_to = 0
        self._said: set[int] = set()
        self._newest = 0.0
        self._requests, self._input_tokens = 0, 0

    @property
    def follows_turns(self) -> bool:
        is_readable = self._names_folders if self.session_id is None else self.usage is not None
        return is_readable and not self.is_ambiguous

    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        with contextlib.suppress(OSError, psutil.Error, sqlite3.Error):
            self._database = self._database or _open_database(process)
            if self._database:
                with databases.reading(self._database) as database:
                    columns = [name for (name,) in database.execute("select name from pragma_table_info('sessions')")]
                    self._names_folders = "cwd" in columns or not columns
                    session_id, changed = database.execute(_LATEST, (folder,)).fetchone() or (None, None)
                if isinstance(session_id, str) and isinstance(changed, float):
                    return StoredConversation(session_id, changed, self._database)
        return None

    def open(self, session_id: str, transcript: str | None) -> None:
        if (session_id, transcript) != (self.session_id, self.transcript):
            super().open(session_id, transcript)
            self._messages, self.usage, self.context_tokens = Messages(self.turns), None, None
            self._read_up_to = self._requests = self._input_tokens = 0
            self._said, self._newest = set(), 0.0

    def poll(self) -> None:
        super().poll()
        if self.transcript is None:
            return
        self.behind = False
        with contextlib.suppress(sqlite3.Error), databases.reading(self.transcript) as database:
            database.execute("begin")  # so that the messages and the totals are of one moment
            database.row_factory = sqlite3.Row
            self._read_totals([dict(row) for row in database.execute(_TOTALS, {"id": self.session_id})])
            self._read_messages(database)
            self.usage = self._messages.usage

    def _read_totals(self, rows: list[dict[str, object]]) -> None:
        own, requests = Usage(), 0
        for row in rows:
            counts = {"input": "input_tokens", "output": "output_tokens", "cache_read": "cache_read_tokens"}
            usage = usage_in(row, **counts, cache_write="cache_write_tokens")
            self._messages.spend(repr([row.get(key) for key in _TOTALS_KEY]), row.get("model"), usage, in_context=False)
            if row["session_id"] == self.session_id and not row.get("task"):
                own += usage
                requests += count if isinstance(count := row.get("api_call_count"), int) else 0
        if requests != self._requests:
            # The size of the context is known only if the totals have grown by a single request.
            input_tokens = own.total - own.output_tokens
            is_single = requests == self._requests + 1
            self.context_tokens = (input_tokens - self._input_tokens or None) if is_single else None
            self._requests, self._input_tokens = requests, input_tokens

    def _read_messages(self, database: sqlite3.Connection) -> None:
        budget = READ_BUDGET_BYTES
        for row in database.execute(_MESSAGES, (self.session_id, self._read_up_to)):
            if budget <= 0:
                self.behind = True
                break
            self._read_up_to = row["id"]
            budget -= len(row["content"] or b"") + len(row["calls"] or b"")
            if isinstance(row["timestamp"], float):
                self._read_message(row)

    def _read_message(self, row: sqlite3.Row) -> None:
        messages, key, text = self._messages, str(row["id"]), _text(row["content"] or b"")
        calls = [_call(each) for each in parts_in(decode(_JSON, row["calls"] or b"[]"))]
        if self._is_copy(row, text, calls) or text.startswith(_SUMMARY_PREFIX):
            return
        messages.set_time(row["timestamp"] * 1000)
        if row["role"] == "user":
            messages.prompt(key, text)
        elif row["role"] == "tool":
            messages.result(row["tool_call_id"])
        elif row["role"] == "assistant":
            messages.reply(key, text, calls, whole=bool(row["finish_reason"]))
            if not (row["finish_reason"] or calls):
                messages.interrupt()

    def _is_copy(self, row: sqlite3.Row, text: str, calls: list[Call]) -> bool:
        """A compaction writes the messages that it keeps once more: each with its old time, or all at one moment."""
        time, following = row["timestamp"], row["next_timestamp"]
        is_in_batch = time <= self._newest + _SAME_WRITE_S or (
            isinstance(following, float) and 0 <= following - time <= _SAME_WRITE_S
        )
        said = hash((row["role"], text, row["tool_call_id"], repr([call.id for call in calls])))
        was_said = said in self._said
        self._said.add(said)
        self._newest = max(self._newest, time)
        return was_said and is_in_batch


def _open_database(process: AgentProcess) -> str | None:
    """A profile has a database of its own, and only the process knows which profile it uses."""
    held = (file.path for each in processes.family(process.pid) for file in psutil.Process(each.pid).open_files())
    return next((path for path in held if path.endswith("/state.db")), None)


def _text(content: bytes) -> str:
    if content.startswith(_PARTS_PREFIX):
        return text_in(decode(_JSON, content.removeprefix(_PARTS_PREFIX)))
    return content.decode(errors="replace")


def _call(call: dict[str, object]) -> Call:
    return Call(call.get("id"), field(call, "function.name"), field(call, "function.arguments"))
