"""Finds Gemini CLI's session id in its chat files."""

import re

import msgspec

from ccmux_server.agents.common.by_folder import FolderProfile, StoredConversation
from ccmux_server.agents.common.files import decode, names_in, read_part, status
from ccmux_server.agents.common.profile import AgentProcess

_PROJECTS = msgspec.json.Decoder(dict[str, dict[str, str]])


class GeminiProfile(FolderProfile):
    def _latest(self, process: AgentProcess, folder: str) -> StoredConversation | None:
        home = f"{process.config_dir or process.home}/.gemini"
        projects = decode(_PROJECTS, read_part(f"{home}/projects.json", 1 << 20)) or {}
        if (name := projects.get("projects", {}).get(folder)) is None:
            return None
        chats = f"{home}/tmp/{name}/chats"
        paths = (f"{chats}/{name}" for name in names_in(chats) if name.startswith("session-"))
        changed, path = max(((found.st_mtime, path) for path in paths if (found := status(path))), default=(0, ""))
        opening = read_part(path, 1024).decode(errors="replace")
        session_id = re.search(r'"sessionId": ?"([^"]+)"', opening)
        is_subagents = re.search(r'"kind": ?"subagent"', opening)
        return StoredConversation(session_id[1], changed, path) if session_id and not is_subagents else None
