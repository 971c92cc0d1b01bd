import contextlib
import json
import os
import sqlite3
import time

from ccmux_server.agents.resume import resume_command
from tests.support.transcripts import append


def chat(gemini, session_id):
    home = gemini.home / ".gemini"
    path = home / f"tmp/project/chats/session-{session_id}.jsonl"
    append(
        path, {"sessionId": session_id, "kind": "main"}, {"type": "user", "content": [{"text": "<session_context>"}]}
    )
    (home / "projects.json").write_text(json.dumps({"projects": {str(gemini.folder): "project"}}))
    return path


def test_the_only_gemini_in_a_folder_is_resumed_once_it_has_been_spoken_to(start):
    gemini = start("gemini")
    path = chat(gemini, "one")
    assert gemini.poll().session_id == "one"
    assert resume_command(gemini.watch.registry, "gemini", ["gemini"], gemini.watch.conversation)[0] == ["gemini"]
    append(path, {"type": "user", "content": [{"text": "hi"}]})
    assert resume_command(gemini.watch.registry, "gemini", ["gemini"], gemini.watch.conversation)[0] == [
        "gemini",
        "--resume",
        "one",
    ]


def test_an_earlier_chat_is_not_taken(start):
    gemini = start("gemini")
    os.utime(chat(gemini, "old"), (time.time() - 60,) * 2)
    assert gemini.poll().session_id is None


def test_of_two_geminis_in_a_folder_only_one_that_names_its_chat_has_an_id(start):
    plain, naming = start("gemini"), start("gemini", "--session-id", "one")
    chat(plain, "one")
    assert (plain.poll().session_id, naming.poll().session_id) == (None, "one")


def test_opencode_has_the_latest_session_of_its_folder_that_is_not_a_subagents(start):
    opencode, now = start("opencode"), int(time.time() * 1000)
    here, path = str(opencode.folder), opencode.home / "opencode.db"
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as store:
        store.execute("pragma journal_mode = wal")
        store.execute("create table session (id, directory, parent_id, time_updated)")
        rows = [
            ("old", here, None, 1),
            ("own", here, None, now),
            ("sub", here, "own", now + 1),
            ("x", "/", None, now + 2),
        ]
        store.executemany("insert into session values (?, ?, ?, ?)", rows)
        opencode.hold_open(path)
        assert opencode.poll().session_id == "own"
