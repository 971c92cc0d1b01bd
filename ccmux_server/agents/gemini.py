"""Reads Gemini CLI's chat files. A message is written again, under its id, each time that it changes."""

import glob
import os
import re
from typing import Any

import msgspec

from ccmux_server.agents.by_folder import StoredConversation
from ccmux_server.agents.files import Tail, decode, names_in, read_part, status
from ccmux_server.agents.profile import AgentProcess
from ccmux_server.agents.transcripts.lines import JsonLinesProfile
from ccmux_server.agents.transcripts.messages import Call, field, parts_in, text_in, usage_in
from ccmux_server.agents.transcripts.rewritten import MAX_DOCUMENT_BYTES, RewrittenFile

_PROJECTS = msgspec.json.Decoder(dict[str, dict[str, str]])
_CHAT = msgspec.json.Decoder(dict[str, Any])
_OWN_PROMPTS = ("<session_context>", "I ran the following shell command", "Please continue.")


class GeminiProfile(JsonLinesProfile):
    _held_prompt: tuple[str, str] | None = None

    def follow(self, path: str) -> Tail | RewrittenFile:
        return RewrittenFile(path, _split) if path.endswith(".json") else Tail(path)

    def read_line(self, line: dict[str, Any], key: str) -> None:
        messages, text = self.messages, text_in(line.get("displayContent") or line.get("content"))
        # A compression writes the earlier prompts again with new ids, but with no update of the time after each.
        held, self._held_prompt = self._held_prompt, None
        match line.get("type"):
            case None if held and field(line, "$set.lastUpdated"):
                messages.prompt(*held)
            case "user" if not text.startswith(_OWN_PROMPTS):
                self._held_prompt = key, text
            case "gemini" if "model" in line:  # It also writes messages in the model's name.
                self._count(line, key, in_context=True)
                calls = parts_in(line, "toolCalls")
                messages.reply(key, text, _calls(line))
                if calls and all(call.get("status") == "cancelled" for call in calls):
                    messages.interrupt()
            case "info" if text.startswith("Request cancelled"):
                messages.interrupt()
            case "info" if line.get("content") == "":  # a compression
                messages.context_tokens = None
            case "error":
                messages.fail(text)

    def read_side_line(self, line: dict[str, Any], key: str) -> None:
        self._count(line, key, in_context=False)
        self.messages.note_calls(_calls(line), "subagent")

    def side_files(self, transcript: str) -> str:
        return f"{glob.escape(os.path.dirname(transcript))}/{self.session_id}/*.jsonl"

    def _count(self, line: dict[str, Any], key: str, *, in_context: bool) -> None:
        usage = usage_in(
            line.get("tokens"), input="input +tool -cached", output="output +thoughts", cache_read="cached"
        )
        self.messages.spend(key, line.get("model"), usage, in_context=in_context)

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


def _split(path: str) -> list[bytes] | None:
    """Older versions wrote one document, which Gemini still resumes. This gives the lines that it would write today."""
    if (chat := decode(_CHAT, read_part(path, MAX_DOCUMENT_BYTES))) is None:
        return None
    pairs = ((message, {"$set": {"lastUpdated": at}}) for at, message in enumerate(parts_in(chat, "messages"), 1))
    return [msgspec.json.encode(line) for pair in pairs for line in pair]


def _calls(line: dict[str, Any]) -> list[Call]:
    return [
        Call(
            call.get("id"), call.get("name"), call.get("args"), call.get("status") in ("success", "error", "cancelled")
        )
        for call in parts_in(line, "toolCalls")
    ]
