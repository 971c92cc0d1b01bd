"""Crush's database. Rows are cut down from what the real one wrote."""

import contextlib
import json
import sqlite3
import time

import pytest

from ccmux.config.prices import Prices
from ccmux.detect.loading import built_in_registry
from ccmux_server.agents.conversation import Conversation, ConversationWatch


def part(kind, **data):
    return {"type": kind, "data": data}


class Database:
    def __init__(self, folder):
        self.path = folder / "crush.db"
        self.run(
            "create table messages (id primary key, session_id, role, parts, model, created_at, is_summary_message)"
        )
        self.watch = ConversationWatch(Prices(), built_in_registry(), Conversation("crush", "one", str(self.path)))

    def run(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            database.execute("pragma synchronous = off")
            database.execute(statement, values)

    def write(self, id, role, *parts):
        row = "insert into messages values (?1, 'one', ?2, ?3, 'm', ?4, 0) on conflict do update set parts = ?3"
        self.run(row, id, role, json.dumps(parts), int(time.time()))
        return self.watch.poll()


@pytest.fixture
def asked(tmp_path):
    database = Database(tmp_path)
    database.mark = database.watch.turns.mark("go")
    database.write("1", "user", part("text", text="go"), part("finish", reason="stop", time=0))
    return database


@pytest.mark.parametrize(
    ("parts", "outcome", "answer"),
    [
        ([part("text", text="So far")], None, "So far"),
        ([part("reasoning", thinking="Hm."), part("text", text="A."), part("finish", reason="end_turn")], "done", "A."),
        ([part("finish", reason="canceled")], "interrupted", ""),
        ([part("finish", reason="error", message="Forbidden", details="no")], "error", "Forbidden: no"),
        ([part("finish", reason="unknown")], "error", "The API sent no reply"),
        ([None, {"type": "text", "data": 3}, part("tool_call", id=[], finished=1)], None, ""),
    ],
)
def test_a_prompt_of_this_very_second_ends_as_its_reply_does(asked, parts, outcome, answer):
    asked.write("2", "assistant")
    asked.write("2", "assistant", *parts)
    turn = asked.watch.turns.since(asked.mark)
    assert (turn.outcome, turn.answer, asked.watch.conversation.spent) == (outcome, answer, {})


def test_a_call_is_open_from_its_last_argument_to_its_result(asked):
    def open_calls():
        return [one.subject for one in asked.watch.tool_calls.open]

    asked.write("2", "assistant", part("tool_call", id="a", name="bash", input='{"comm', finished=False))
    assert open_calls() == []
    calls = [part("tool_call", id=id, name="bash", input=json.dumps({"command": id}), finished=True) for id in "ab"]
    asked.write("2", "assistant", *calls)
    assert open_calls() == ["a", "b"]
    asked.write("3", "tool", part("tool_result", tool_call_id="a"), part("finish", reason="stop"))
    asked.watch.poll()
    assert open_calls() == ["b"]
