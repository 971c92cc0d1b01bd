"""Mastra Code's database. Rows are cut down from what the real one wrote."""

import contextlib
import json
import sqlite3
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ccmux.events import Usage
from ccmux_server.agents.transcripts import jsonb

CALL = {"toolCallId": "a", "toolName": "shell", "args": {"command": "make"}, "state": "call"}


@pytest.fixture
def agent(start):
    agent = start("mastracode")
    run(agent, "create table mastra_threads (id primary key, metadata, updatedAt)")
    run(agent, "create table mastra_messages (id primary key, thread_id, role, type, createdAt, content)")
    agent.hold_open(agent.home / "mastra.db")
    return agent


def run(agent, statement, *values):
    with contextlib.closing(sqlite3.connect(agent.home / "mastra.db", isolation_level=None)) as database:
        database.execute("pragma synchronous = off")
        database.execute(statement, values)


def write(agent, id, role, *parts, requests=0, thread="one", folder=None):
    now = datetime.now(UTC).isoformat()
    totals = {"promptTokens": 100 * requests, "cachedInputTokens": 70 * requests, "completionTokens": 12 * requests}
    facts = {"projectPath": folder or str(agent.folder), "tokenUsage": totals}
    run(agent, "replace into mastra_threads values (?, ?, ?)", thread, json.dumps(facts), now)
    row = id, thread, role, "user" if role == "signal" else "v2", now, json.dumps({"parts": parts})
    run(
        agent,
        "insert into mastra_messages values (?, ?, ?, ?, ?, ?) on conflict do update set content = ?6",
        *row,
    )


def text(words):
    return {"type": "text", "text": words}


def test_the_latest_message_is_read_again_as_it_grows_and_the_totals_are_counted_once(agent):
    write(agent, "1", "signal", text("test it"))
    write(agent, "2", "assistant", text("Looking."), {"toolInvocation": CALL}, requests=1)
    write(agent, "3", "signal", text("in another project"), thread="other", folder="/elsewhere")
    agent.poll()
    assert [(turn.prompt, turn.outcome) for turn in agent.watch.turns.latest] == [("test it", None)]
    ended = {"toolInvocation": CALL | {"state": "result"}}
    write(agent, "2", "assistant", text("Looking."), ended, text("They pass."), requests=2)
    agent.poll()
    assert [(turn.outcome, turn.answer) for turn in agent.watch.turns.latest] == [("done", "They pass.")]
    assert agent.poll().usage == Usage(input_tokens=60, output_tokens=24, cache_read_input_tokens=140)


def test_binary_json_is_decoded():
    data = b"\xc7\x0cpromptTokensS16808\x17a\x02\x17b\x2b\x01\x00\x17c\x48x\\ny\x17d\x00"
    value = {"promptTokens": 16808, "a": False, "b": [True, None], "c": "x\ny", "d": None}
    whole = bytes((0xCC, len(data))) + data
    assert (jsonb.decode(whole), jsonb.decode(whole[:-1])) == (value, None)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=11))
def test_a_damaged_list_gives_a_list_or_nothing(items):
    assert isinstance(jsonb.decode(bytes((len(items) * 16 + 11,)) + items), list | None)
