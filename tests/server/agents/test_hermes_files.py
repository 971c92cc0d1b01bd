"""Hermes's database. Its tables and rows are cut down from what 0.19.0 wrote."""

import contextlib
import json
import sqlite3
import time

import pytest

from ccmux.detect.loading import built_in_registry
from ccmux.events import Usage
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.stored.listing import list_conversations

TABLES = (
    "sessions (id, source, cwd, parent_session_id, started_at, ended_at, end_reason, title, message_count default 1)",
    "messages (id integer primary key, session_id, role, content, tool_calls, tool_call_id, finish_reason, timestamp)",
    "session_model_usage (session_id, model, task, api_call_count, input_tokens, output_tokens, cache_read_tokens)",
)
CALLS = json.dumps([{"id": "call", "function": {"name": "terminal", "arguments": '{"command": "make test"}'}}])


class Database:
    def __init__(self, agent):
        self.agent, self.path = agent, agent.home / ".hermes/state.db"
        self.path.parent.mkdir()
        for table in TABLES:
            self.run(f"create table {table}")
        self.add("sessions", id="one", source="cli", cwd=str(agent.folder), started_at=time.time())
        agent.hold_open(self.path)
        self.at = time.time() + 2

    def run(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute("pragma synchronous = off")
            database.execute(statement, values)

    def add(self, table, **row):
        self.run(f"insert into {table} ({', '.join(row)}) values ({', '.join('?' * len(row))})", *row.values())

    def say(self, role, content, after=0.01, session="one", **fields):
        self.at += after
        self.add("messages", session_id=session, role=role, content=content, timestamp=self.at, **fields)

    def turns(self):
        self.agent.until(lambda: self.agent.facts.session_id)
        return [(turn.prompt, turn.outcome, turn.answer) for turn in self.agent.watch.turns.latest]


@pytest.fixture
def database(start):
    return Database(start("hermes"))


def test_turns_and_open_calls_follow_the_messages(database):
    database.say("user", "test it")
    database.say("assistant", None, tool_calls=CALLS, finish_reason="tool_calls")
    assert database.turns() == [("test it", None, "")]
    assert [call.subject for call in database.agent.watch.tool_calls.open] == ["make test"]
    database.say("tool", "{}", tool_call_id="call")
    database.say("assistant", "They pass.", finish_reason="stop")
    database.say("user", '\0json:[{"type": "text", "text": "look"}, {"type": "image_url"}]')
    database.say("assistant", "So far")
    assert database.turns() == [("test it", "done", "They pass."), ("look", "interrupted", "So far")]
    assert not database.agent.watch.tool_calls.open


def test_the_totals_count_subagents_and_their_growth_is_the_context(database):
    database.say("user", "go")
    database.run("insert into session_model_usage values ('one', 'm', '', 1, 30, 12, 70)")
    database.turns()
    database.run("update session_model_usage set api_call_count = 2, input_tokens = 50, cache_read_tokens = 170")
    database.add("sessions", id="sub", source="subagent", parent_session_id="one")
    database.run("insert into session_model_usage values ('sub', 'm', '', 1, 1, 2, 3), ('other', 'm', '', 1, 9, 9, 9)")
    facts = database.agent.poll()
    assert (facts.usage, facts.context_tokens) == (Usage(51, 14, 0, 173), 120)


def test_the_copies_that_a_compaction_writes_are_no_new_turns_but_a_repeated_prompt_is(database):
    for after in (1, 1e-6):
        database.say("user", "go on")
        database.say("assistant", "Done.", after, finish_reason="stop")
    database.say("user", "[CONTEXT COMPACTION — REFERENCE ONLY] Earlier turns", 1e-6)
    assert database.turns() == [("go on", "done", "Done.")]
    database.say("user", "go on")
    assert database.turns()[1:] == [("go on", None, "")]


def test_a_database_of_an_older_version_is_not_waited_for(database):
    database.run("alter table sessions drop column cwd")
    database.agent.until(lambda: not database.agent.watch.keeps_transcript)


def test_a_session_that_the_command_new_begins_is_followed_and_listed(database):
    database.say("user", "first")
    database.turns()
    database.run("update sessions set ended_at = ?, end_reason = 'new_session'", database.at)
    for id, after in (("two", 0.01), ("elsewhere", 30)):
        database.add("sessions", id=id, source="cli", started_at=database.at + after)
    database.say("user", "second", session="two")
    database.say("user", "another agent's", session="elsewhere")
    database.agent.until(lambda: database.agent.facts.session_id == "two")

    rules, agent = {"hermes": launch_rules(built_in_registry())["hermes"]}, database.agent
    listed = list_conversations(rules, {"HOME": str(agent.home)}, "/").conversations
    assert [(one.id, one.title) for one in listed] == [("two", "second"), ("one", "first")]
    assert {one.cwd for one in listed} == {str(agent.folder)}
