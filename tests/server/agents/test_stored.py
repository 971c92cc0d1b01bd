"""Listing the conversations that agents have stored, and finding who has one open."""

import contextlib
import gzip
import os
import shutil
import sqlite3
import subprocess
import time

import pytest

from ccmux.base import limits
from ccmux.config.prices import Prices
from ccmux.detect.loading import built_in_registry
from ccmux_server.agents import spending
from ccmux_server.agents.launch import launch_rules
from ccmux_server.agents.log import spent_so_far
from ccmux_server.agents.profile import Conversation
from ccmux_server.agents.stored.holders import Holder, holder_of
from ccmux_server.agents.stored.listing import list_conversations
from ccmux_server.agents.stored.places import AgentFolder
from tests.support.stored import claude_conversation, claude_path, codex_conversation, write_json
from tests.support.transcripts import Thread, append, reply, tool_result, user

RULES = launch_rules(built_in_registry())
FILLER = [tool_result(text="x" * 4000)] * 40


def listed(home, **env):
    return list_conversations(RULES, {"HOME": str(home), **env}, str(home), [str(home / "project")])


def titles(home, **env):
    found, problems = listed(home, **env)
    assert problems == []
    return {one.id: one.title for one in found}


def files_in(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_the_newest_comes_first_with_its_agent_and_folder(tmp_path):
    claude_conversation(tmp_path, "/a", "oldest", at=1000)
    codex_conversation(tmp_path, "/b c", "newest", at=3000)
    claude_conversation(tmp_path, "/d", "moved", user("hi"), *FILLER, {"relocatedCwd": "/e"}, at=2000)
    assert [(one.agent, one.id, one.cwd, one.updated_at) for one in listed(tmp_path).conversations] == [
        ("codex", "newest", "/b c", 3000),
        ("claude", "moved", "/e", 2000),
        ("claude", "oldest", "/a", 1000),
    ]


@pytest.mark.parametrize(
    ("lines", "title"),
    [
        ([user("Caveat: …", isMeta=True), user("<command-name>/model</command-name>"), user("a\n  b")], "a b"),
        ([user([{"type": "text", "text": "<ide_opened_file>x"}, {"type": "text", "text": "fix it"}])], "fix it"),
        ([user("<command-name>/review</command-name>\n<command-args>12</command-args>"), reply("1")], "/review 12"),
        ([*FILLER, user("after a long start")], "after a long start"),
        ([user("hi"), {"aiTitle": "Early"}, *FILLER], "Early"),
        ([user("hi"), {"customTitle": "Old"}, *FILLER, {"customTitle": "Mine"}, {"aiTitle": "Its"}], "Mine"),
        ([user("hi"), tool_result(customTitle="A tool's"), user('"customTitle":"Quoted"')], "hi"),
        ([user("\x1b]0;evil\x07 \x9b2J \u202eright \ud83d")], "]0;evil 2J right ?"),
        ([user("word " * 1000)], ("word " * 40)[:199] + "…"),
    ],
)
def test_the_title_is_the_agents_name_or_else_the_first_real_prompt(tmp_path, lines, title):
    claude_conversation(tmp_path, "/a", "one", *lines)
    assert titles(tmp_path) == {"one": title}


def test_codex_has_its_names_in_an_index_and_one_thread_may_have_two_files(tmp_path):
    codex_conversation(tmp_path, "/a", "named")
    first = codex_conversation(tmp_path, "/a", "parts", "# Context\n## My request for Codex:\nthe first", at=1000)
    first.rename(first.with_name("rollout-earlier-parts.jsonl"))
    codex_conversation(tmp_path, "/a", "parts", "the edited", at=2000)
    append(tmp_path / ".codex/session_index.jsonl", *({"id": "named", "thread_name": name} for name in ("Old", "New")))
    assert titles(tmp_path) == {"named": "New", "parts": "the first"}
    assert listed(tmp_path).conversations[1].updated_at == 2000


def test_subagents_and_empty_conversations_are_left_out_without_a_word(tmp_path):
    claude_conversation(tmp_path, "/a", "agent-1", user("Warmup", isSidechain=True), {"aiTitle": "Warm"})
    claude_conversation(tmp_path, "/a", "only-a-command", user("<command-name>/exit</command-name>"))
    claude_conversation(tmp_path, "/a", "only-a-summary", {"type": "summary", "summary": "Of another"})
    claude_path(tmp_path, "/a", "no-bytes").touch()
    append(claude_path(tmp_path, "/a", "x").with_suffix("") / "subagents/agent-2.jsonl", user("hi", cwd="/a"))
    codex_conversation(tmp_path, "/a", "helper", source={"subagent": "review"})
    codex_conversation(tmp_path, "/a", "silent", prompt="")
    assert titles(tmp_path) == {}


def test_the_callers_variables_move_an_agents_folder(tmp_path):
    claude_conversation(tmp_path, "/a", "usual")
    claude_conversation(tmp_path / "other", "/a", "moved")
    codex_conversation(tmp_path / "other", "/a", "thread")
    make_database(tmp_path / "data/opencode/opencode.db").close()
    make_database(tmp_path / "chosen.db", "ses_kilo").close()
    append(tmp_path / "pi/a_p1.jsonl", {"type": "session", "id": "p1", "cwd": "/a"}, PI_PROMPT)
    env = {"CLAUDE_CONFIG_DIR": "other/.claude", "CODEX_HOME": f"{tmp_path}/other/.codex"}
    env |= {"XDG_DATA_HOME": f"{tmp_path}/data", "KILO_DB": f"{tmp_path}/chosen.db"}
    assert set(titles(tmp_path, **env, PI_CODING_AGENT_SESSION_DIR="~/pi")) == {
        "moved",
        "thread",
        "ses_1",
        "ses_kilo",
        "p1",
    }


PI_PROMPT = {"type": "message", "message": {"role": "user", "content": "asked of pi"}}


def test_agents_that_keep_facts_in_other_files_are_listed(tmp_path):
    chats = tmp_path / ".gemini/tmp/app/chats"
    write_json(chats / "session-old.json", {"sessionId": "g1", "messages": [{"type": "user", "content": "asked"}]})
    append(chats / "session-helper.jsonl", {"sessionId": "g2", "kind": "subagent"}, {"type": "user", "content": "x"})
    (chats.parent / ".project_root").write_text("/app\n")
    append(tmp_path / ".copilot/session-state/c1/events.jsonl", {"type": "user.message", "data": {"content": "hi"}})
    (tmp_path / ".copilot/session-state/c1/workspace.yaml").write_text("cwd: /app\nname: 'It''s named'\n")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/.aider.chat.history.md").write_text("# aider chat\n\n#### /add a.py  \n#### mend a.py  \n")
    found, problems = listed(tmp_path)
    assert problems == []
    assert sorted((one.agent, one.cwd, one.title) for one in found) == [
        ("aider", str(tmp_path / "project"), "mend a.py"),
        ("copilot", "/app", "It's named"),
        ("gemini", "/app", "asked"),
    ]


DAMAGE = {
    "it is not text": lambda path: path.write_bytes(bytes(range(256)) * 10),
    "it is compressed": lambda path: path.write_bytes(gzip.compress(b"{}")),
    "it is damaged": lambda path: path.write_text("no JSON at all\n"),
    "it is cut short": lambda path: path.write_text('{"type":"user","message":{"role":"user","con'),
    "it is not a regular file": os.mkfifo,
    "it is a link to nothing": lambda path: path.symlink_to("gone"),
    "too many levels": lambda path: path.symlink_to(path.name),
    "it has no prompt in its first 1 MiB": lambda path: append(path, user("x" * (2 << 20), cwd="/a")),
    "it names no folder": lambda path: append(path, user("hi", cwd="relative")),
    "cut short": lambda path: path.write_text("[" * 100_000 + "\n"),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_a_damaged_conversation_is_named_and_hides_no_other(tmp_path, monkeypatch, reason):
    monkeypatch.setattr(limits, "CONVERSATION_START_BYTES", 1 << 20)
    for id in ("a", "z"):
        claude_conversation(tmp_path, "/a", id)
    DAMAGE[reason](path := claude_path(tmp_path, "/a", "m"))
    found, (problem,) = listed(tmp_path)
    assert {one.id for one in found} == {"a", "z"}
    assert str(path) in problem and reason in problem


@pytest.mark.parametrize("end", [b'{"type":"assistant","message":{"usage":{}', bytes(500)])
def test_a_conversation_whose_end_is_lost_is_named_and_still_listed(tmp_path, end):
    path = claude_conversation(tmp_path, "/a", "one", user("hi"), *FILLER)
    path.write_bytes(path.read_bytes() + end)
    (found,), (problem,) = listed(tmp_path)
    assert found.title == "hi" and problem.endswith("is cut short") and str(path) in problem


@pytest.mark.parametrize("id", ["--dangerously-skip-permissions", "-c", "a b", "a;b", "x" * 129])
def test_an_id_that_could_pass_for_an_option_is_named_and_not_listed(tmp_path, id):
    claude_conversation(tmp_path, "/a", id)
    codex_conversation(tmp_path, "/a", id)
    make_database(tmp_path / ".local/share/opencode/opencode.db", id).close()
    found, problems = listed(tmp_path)
    assert found == [] and ["cannot be the id" in line for line in problems] == [True] * 3


def test_the_limits_are_told(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "STORED_CONVERSATIONS", 3)
    monkeypatch.setattr(limits, "NAMED_DAMAGED_CONVERSATIONS", 2)
    for id in "abcd":
        claude_conversation(tmp_path, "/a", id)
    for id in "abc":
        codex_conversation(tmp_path, "/a", id).write_text("damaged\n")
    found, problems = listed(tmp_path)
    assert (len(found), len(problems)) == (3, 3)
    assert problems[0].startswith("claude has over 3 conversations") and problems[2].startswith("2 more files")


def make_database(path, id="ses_1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("""
        pragma journal_mode = wal; pragma synchronous = off;
        create table session (id, parent_id, directory, title, time_updated);
        create table message (id, session_id, time_created, data);
        create table part (id, message_id, data);
        insert into session values ('ses_empty', null, '/a', 'Empty', 1), ('ses_helper', 'ses_1', '/a', 'Helper', 1);
        insert into message values ('m0', 'ses_helper', 1, '{}');
        insert into part values ('p1', 'm1', '{"type": "text", "text": "asked of it"}');
    """)
    database.execute("insert into session values (?, null, '/a', 'New session - 2026', 5000)", (id,))
    database.execute("insert into message values ('m1', ?, 1, '{}')", (id,))
    return database


@pytest.mark.parametrize("left", ["db", "db db-wal db-shm", "db db-wal"], ids=["closed", "crashed", "backed up"])
def test_a_database_is_read_whole_and_no_file_is_made_or_changed(tmp_path, left):
    folder = tmp_path / "home/.local/share/opencode"
    folder.mkdir(parents=True)
    with contextlib.closing(make_database(tmp_path / "opencode.db")) as database:
        if left == "db":
            database.close()
        for ending in left.split():
            shutil.copy(tmp_path / f"opencode.{ending}", folder)
    before = files_in(folder)
    assert titles(tmp_path / "home") == {"ses_1": "asked of it"}
    assert files_in(folder) == before


def test_a_damaged_database_is_named_and_hides_no_other(tmp_path):
    make_database(tmp_path / ".local/share/opencode/opencode.db").close()
    (tmp_path / ".local/share/opencode/opencode-beta.db").write_text("no database")
    os.mkfifo(tmp_path / ".local/share/opencode/opencode-fifo.db")
    found, problems = listed(tmp_path)
    assert ([one.id for one in found], len(problems)) == (["ses_1"], 2)


def test_the_tokens_before_an_import_include_codexs_subagents_and_geminis_old_format(start, tmp_path):
    def spent(agent):
        (found,) = [one for one in listed(tmp_path).conversations if one.agent == agent]
        by_model = spent_so_far(Conversation(agent, found.id, found.path), RULES[agent], Prices())[found.id]
        return spending.tokens(by_model).total

    codex = start("codex")
    thread = Thread(codex)
    thread.prompt("hi")
    thread.spend("own")
    alone = spent("codex")
    Thread(codex, born=time.time() + 1, session_id=thread.id, source={"subagent": "review"}).spend("helper's")
    assert spent("codex") == 2 * alone > 0

    answer = {"id": "2", "type": "gemini", "model": "m", "tokens": {"input": 5, "output": 2}}
    chat = {"sessionId": "g1", "messages": [{"id": "1", "type": "user", "content": "hi"}, answer]}
    write_json(tmp_path / ".gemini/tmp/app/chats/session-old.json", chat)
    (tmp_path / ".gemini/tmp/app/.project_root").write_text("/app")
    assert spent("gemini") == 7


def holder(home, id):
    found = listed(home).conversations
    (wanted,) = [one for one in found if one.id == id]
    rules = RULES[wanted.agent]
    return holder_of(wanted, found, rules, AgentFolder(rules, {"HOME": str(home)}, str(home)), ())


def test_claudes_own_record_says_which_conversation_it_has_whatever_its_command_line_says(start, tmp_path):
    claude = start("claude", "--resume", "left-behind")
    for id in ("left-behind", claude.session_id):
        claude_conversation(tmp_path, claude.folder, id)
    assert holder(tmp_path, "left-behind") == Holder(claude.pid)
    claude.register()
    assert (holder(tmp_path, "left-behind"), holder(tmp_path, claude.session_id)) == (None, Holder(claude.pid))
    claude.end()
    assert holder(tmp_path, claude.session_id) is None


def test_a_record_that_is_older_than_its_pids_process_holds_nothing(tmp_path):
    claude_conversation(tmp_path, "/a", "one")
    write_json(record := tmp_path / f".claude/sessions/{os.getpid()}.json", {"sessionId": "one"})
    assert holder(tmp_path, "one") == Holder(os.getpid())
    os.utime(record, (1000, 1000))
    assert holder(tmp_path, "one") is None


def test_an_open_transcript_counts_for_the_agent_or_a_writer_but_not_for_a_reader(start, tmp_path):
    held, other = (codex_conversation(tmp_path, tmp_path / "project", id) for id in ("held-one", "other-one"))
    codex = start("codex")
    codex.hold_open(held)
    with other.open() as file, subprocess.Popen(["/bin/cat", "-", "codex"], stdin=subprocess.PIPE, stderr=file):
        assert (holder(tmp_path, "held-one"), holder(tmp_path, "other-one")) == (Holder(codex.pid), None)
    with other.open("a"):
        assert holder(tmp_path, "other-one") == Holder(os.getpid())


def test_codexs_daemon_holds_a_conversation_only_while_a_window_may_show_it(start, tmp_path):
    daemon = start("codex", "app-server", "--listen", "unix://", "--managed-daemon")
    daemon.hold_open(codex_conversation(tmp_path, daemon.folder, "loaded", at=1000))
    codex_conversation(tmp_path, daemon.folder, "newer", at=2000)
    assert holder(tmp_path, "loaded") is None
    window = start("codex")
    assert (holder(tmp_path, "loaded"), holder(tmp_path, "newer")) == (Holder(window.pid, is_sure=False), None)


def test_an_agent_that_shows_nothing_may_have_what_it_could_have_written_or_continued(start, tmp_path):
    def store(id, folder, at):
        append(
            path := tmp_path / f".pi/agent/sessions/x/a_{id}.jsonl", {"type": "session", "id": id, "cwd": str(folder)}
        )
        append(path, PI_PROMPT)
        os.utime(path, (at, at))

    plain = start("pi")
    store("older", plain.folder, 1000)
    store("latest", plain.folder, 2000)
    store("elsewhere", tmp_path, time.time() + 5)
    assert [holder(tmp_path, id) for id in ("older", "latest", "elsewhere")] == [None] * 3
    continuing = start("pi", "--continue")
    assert [holder(tmp_path, id) for id in ("older", "latest")] == [None, Holder(continuing.pid, is_sure=False)]
    continuing.end()
    store("written", plain.folder, time.time() + 5)
    assert holder(tmp_path, "written") == Holder(plain.pid, is_sure=False)
