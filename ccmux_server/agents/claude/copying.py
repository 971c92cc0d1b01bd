"""Copies one of Claude Code's conversations under a new id, in the form that its own `/branch` gives a copy."""

import uuid

from ccmux_server.agents.claude.process_files import project_name
from ccmux_server.agents.copies import ConversationCopy, ConversationMove, encoded, lines_of, timestamp

_MAX_PROJECT_NAME_CHARACTERS = 200


def copy_transcript(transcript: bytes, move: ConversationMove) -> ConversationCopy | None:
    """Takes only the chain of messages. The other lines hold the original's cost, its worktree, and the backups with
    which `/rewind` would write to the original's files.
    """
    session_id, lines = str(uuid.uuid4()), []
    for line in lines_of(transcript):
        if "parentUuid" in line and "uuid" in line and not line.get("isSidechain"):
            origin = {"sessionId": line.get("sessionId"), "messageUuid": line["uuid"]}
            lines.append(line | {"sessionId": session_id, "cwd": move.cwd, "forkedFrom": origin})
    if not lines:
        return None
    notice = {
        "parentUuid": lines[-1]["uuid"],
        "isSidechain": False,
        "type": "user",
        "isMeta": True,
        "message": {"role": "user", "content": f"<system-reminder>\n{move.notice}\n</system-reminder>"},
        "uuid": str(uuid.uuid4()),
        "timestamp": timestamp(),
    }
    lines.append({key: lines[-1].get(key) for key in ("sessionId", "cwd", "version", "userType")} | notice)
    project = move.env.get("CLAUDE_CODE_PROJECT_DIR_NAME") or project_name(move.cwd)[:_MAX_PROJECT_NAME_CHARACTERS]
    return ConversationCopy(session_id, f"projects/{project}/{session_id}.jsonl", encoded(lines))
