"""Copies a Codex thread under a new id."""

import secrets
import time
import uuid

from ccmux_server.agents.copies import ConversationCopy, ConversationMove, Line, encoded, lines_of, timestamp

_SETTINGS = ("session_meta", "turn_context", "thread_settings_applied")
"""These lines name the folders in which Codex works and may write."""


def copy_rollout(transcript: bytes, move: ConversationMove) -> ConversationCopy | None:
    """None if the thread's beginning is in another file. The records of tokens stay those of the old thread."""
    lines = [line for line in lines_of(transcript) if isinstance(line.get("payload"), dict)]
    if not lines or lines[0].get("type") != "session_meta" or lines[0]["payload"].get("history_base"):
        return None
    if not any(line.get("type") == "token_usage_record" for line in lines):
        # Older versions have only these lines, which do not say whose tokens they count.
        lines = [line for line in lines if line["payload"].get("type") != "token_count"]
    thread_id, first = _new_thread_id(), lines[0]["payload"]
    old_id = first.get("id")
    for line in (line for line in lines if line.get("type") != "token_usage_record"):
        payload = line["payload"]
        payload |= {key: thread_id for key in ("id", "session_id", "thread_id") if payload.get(key, "") == old_id}
        if line.get("type") in _SETTINGS or payload.get("type") in _SETTINGS:
            line["payload"] = move.moved(payload)
    lines[0]["payload"] |= {"cwd": move.cwd, "timestamp": timestamp()}
    lines.append(_notice(move.notice))
    if "ordinal" in lines[0]:
        lines = [line | {"ordinal": number} for number, line in enumerate(lines)]
    path = time.strftime(f"sessions/%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S-{thread_id}.jsonl")
    return ConversationCopy(thread_id, path, encoded(lines))


def _notice(text: str) -> Line:
    message = {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": text}]}
    return {"timestamp": timestamp(), "type": "response_item", "payload": message}


def _new_thread_id() -> str:
    """A UUID of version 7: the time in milliseconds, the version, the variant, and random bits."""
    return str(uuid.UUID(int=time.time_ns() // 1_000_000 << 80 | 7 << 76 | 2 << 62 | secrets.randbits(62)))
