"""A copy of a conversation is the new session's own, and comes only from a file that the old agent could read."""

import json

from ccmux_server.agents.claude.copying import copy_transcript
from ccmux_server.agents.codex.copying import copy_rollout
from ccmux_server.agents.copies import ConversationMove, encoded, lines_of, read_transcript

MOVE = ConversationMove("/shop", "/fork", "/fork/src", "You have moved.", {})


def test_a_copy_for_claude_has_the_messages_but_not_the_cost_or_the_backups_of_the_originals_files():
    lines = [
        {"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": {"/shop/a": {}}}},
        {"type": "user", "uuid": "1", "parentUuid": None, "sessionId": "old", "cwd": "/shop/src"},
        {"type": "cost-state", "sessionId": "old"},
    ]
    copy = copy_transcript(encoded(lines) + b'{"type":"assistant","uuid":"2","parentUuid":"1","mess', MOVE)
    message, notice = lines_of(copy.data)
    assert copy.path == f"projects/-fork-src/{copy.session_id}.jsonl"
    assert (message["sessionId"], message["cwd"], notice["parentUuid"]) == (copy.session_id, "/fork/src", "1")
    assert message["forkedFrom"] == {"sessionId": "old", "messageUuid": "1"}  # so its tokens are not counted
    assert MOVE.notice in notice["message"]["content"]


def test_a_copy_for_codex_may_write_only_in_the_fork_and_counts_no_old_tokens():
    first = {"type": "session_meta", "payload": {"id": "old", "cwd": "/shop/src"}}
    lines = [
        first,
        {"type": "turn_context", "payload": {"writable_roots": ["/shop", "/shopping"]}},
        {"type": "event_msg", "payload": {"type": "token_count"}},
    ]
    copy = copy_rollout(encoded(lines), MOVE)
    meta, context, notice = (line["payload"] for line in lines_of(copy.data))
    assert (meta["id"], meta["cwd"], context["writable_roots"]) == (copy.session_id, MOVE.cwd, ["/fork", "/shopping"])
    assert MOVE.notice in json.dumps(notice)
    first["payload"]["history_base"] = {"thread_id": "older"}
    assert copy_rollout(encoded(lines), MOVE) is None


def test_a_transcript_of_a_sandbox_is_read_only_from_its_own_home(tmp_path):
    (home := tmp_path / "home").mkdir()
    for file in (home / "own", tmp_path / "users"):
        file.write_text("said")
    (home / "link").symlink_to(tmp_path / "users")
    (home / "folder").symlink_to(tmp_path)
    for whole in (True, False):
        found = [read_transcript(str(home / name), str(home), whole) for name in ("link", "folder/users", "../users")]
        assert found == [None] * 3
    assert read_transcript(str(home / "own"), str(home), True) == b"said"
    assert read_transcript(str(home / "link"), None, True) == b"said"
