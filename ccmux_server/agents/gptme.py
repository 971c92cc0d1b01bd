"""Reads gptme's `conversation.jsonl`.

A reply's thoughts and tool calls are part of its text. gptme writes the reply only after its calls have ended, so the
transcript never has the call that an open dialog asks about.
"""

import contextlib
import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from ccmux.rules.launch import LaunchRules
from ccmux_server.agents.transcripts.lines import JsonLinesProfile
from ccmux_server.agents.transcripts.messages import Call, field, text_in, usage_in
from ccmux_server.agents.turns import TurnHistory

_THOUGHT = re.compile(r"^<(think|thinking)>$.*?(?:^</\1>$|\Z)", re.MULTILINE | re.DOTALL)
_NATIVE_CALL = re.compile(r"^@([\w.]+)\([\w:.-]+\): (\{.*)", re.MULTILINE)
_FENCED_CALL = re.compile(
    r"^(`{3,})(shell|ipython|tmux|gh|save|append|patch|morph|read|browser|todo)(?: ([^\n]*))?\n(.*?)(?:^\1$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_ATTACHED_FILES = re.compile(r"\n\n````\S.*````\s*\Z", re.DOTALL)
_SLASH_COMMAND = re.compile(r"/[\w-]+(?:\s|\Z)")
_STOPPED_REPLY = "... ^C Interrupted"
_FAILURE = "LLM request failed:"


class GptmeProfile(JsonLinesProfile):
    def __init__(self, agent: str, rules: LaunchRules, turns: TurnHistory) -> None:
        super().__init__(agent, rules, turns)
        self._seen: set[tuple[str | None, str]] = set()
        """A slash command makes gptme write the whole file anew, and it is then read from its start."""

    def read_line(self, line: dict[str, Any], key: str) -> None:
        messages, role, text = self.messages, line.get("role"), text_in(line.get("content"))
        key = f"{role} {line.get('timestamp') or key}"
        if line.get("hide") or (self.transcript, key) in self._seen:
            return
        self._seen.add((self.transcript, key))
        self._set_time(text_in(line.get("timestamp")))
        if role == "user" and not _SLASH_COMMAND.match(text) and not text.startswith("<system>"):
            messages.prompt(key, _ATTACHED_FILES.sub("", text))
        elif role == "assistant":
            self._read_reply(key, text, line.get("metadata"))
        elif role == "system" and text.startswith(_FAILURE):
            messages.fail(text.removeprefix(_FAILURE).strip())
        elif role == "system" and text == "Interrupted by user":
            messages.interrupt()

    def _set_time(self, timestamp: str) -> None:
        """The time names no zone, and the agent's may not be the server's."""
        if self.process and (zone := self.process.env.get("TZ", "").removeprefix(":")):
            with contextlib.suppress(ValueError, LookupError, OSError):
                time = datetime.fromisoformat(timestamp)
                self.messages.set_time(time.replace(tzinfo=time.tzinfo or ZoneInfo(zone)).isoformat())

    def _read_reply(self, key: str, text: str, metadata: object) -> None:
        model = text_in(field(metadata, "model"))
        self.model = model or self.model
        usage = usage_in(
            field(metadata, "usage") or metadata,
            input="input_tokens",
            output="output_tokens",
            cache_read="cache_read_tokens",
            cache_write="cache_creation_tokens",
        )
        self.messages.spend(key, model.rpartition("/")[2], usage, cost=field(metadata, "cost"))
        was_stopped = text.endswith(_STOPPED_REPLY)
        text = _THOUGHT.sub("", text.removesuffix(_STOPPED_REPLY))
        calls = [Call(None, tool, arguments) for tool, arguments in _NATIVE_CALL.findall(text)]
        if calls:
            text = _NATIVE_CALL.sub("", text)
        else:
            calls = [_fenced_call(tool, path, body) for _, tool, path, body in _FENCED_CALL.findall(text)]
        self.messages.reply(key, text.strip(), calls, whole=not was_stopped)
        if was_stopped:
            self.messages.interrupt()


def _fenced_call(tool: str, path: str, body: str) -> Call:
    return Call(None, tool, {"path": path} if path else {"command": body.strip()})
