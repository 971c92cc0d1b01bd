"""Collects all that a conversation holds, for `ccmux log`: prompts, answers, and each tool call in one line."""

import contextlib
import json
from collections import OrderedDict
from typing import Literal

from ccmux.base import limits
from ccmux.base.text import one_line, plain_text
from ccmux.detect.tool_calls import PATCHED_FILE, Parts
from ccmux.wire.history import LogEntry

EntryKind = Literal["prompt", "answer", "tool", "error", "interrupted"]

_TOOL_CALL_CHARACTERS = 200
# The arguments that say most about a call, best first, without their case and underscores.
_SUBJECTS = ("command", "cmd", "pattern", "query", "url", "filepath", "absolutepath", "path", "description", "question")


class EntryList:
    def __init__(self) -> None:
        self.complete = True
        self.first_edit: str | None = None
        """The first call of a tool that edits files, whether or not it has succeeded."""
        self._entries: OrderedDict[object, LogEntry] = OrderedDict()
        self._characters = 0

    def add(self, kind: EntryKind, text: str, at: float, key: str | None = None) -> None:
        """An entry with the `key` of an earlier one of its kind takes its place, since some agents rewrite theirs."""
        if len(text) > limits.LOG_ENTRY_CHARACTERS:
            text = text[: limits.LOG_ENTRY_CHARACTERS - 1] + "…"
        if not (text := plain_text(text).strip("\n")).strip():
            return
        place = (kind, key) if key else object()
        earlier = self._entries.get(place)
        self._entries[place] = LogEntry(kind=kind, text=text, at=earlier.at if earlier else at or None)
        self._characters += len(text) - (len(earlier.text) if earlier else 0)
        while len(self._entries) > limits.LOG_ENTRIES or self._characters > limits.LOG_CHARACTERS:
            self._characters -= len(self._entries.popitem(last=False)[1].text)
            self.complete = False

    def add_tool_call(self, name: str, arguments: object, at: float, key: str | None = None) -> None:
        """`arguments` may still be JSON."""
        if isinstance(arguments, bytes):
            arguments = arguments.decode(errors="replace")
        if isinstance(arguments, str):
            with contextlib.suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        subject = " ".join(_subject(arguments)[: 4 * _TOOL_CALL_CHARACTERS].split())
        line = one_line(f"{name}: {subject}" if subject else name, _TOOL_CALL_CHARACTERS)
        self.add("tool", line, at, key)
        if self.first_edit is None and _edits_files(arguments):
            self.first_edit = line

    def all(self) -> tuple[LogEntry, ...]:
        return tuple(self._entries.values())


def _edits_files(arguments: object) -> bool:
    parts = Parts(arguments if isinstance(arguments, dict) else {"input": arguments}, "")
    return parts.form in ("edit", "write", "patch") or (
        parts.form == "command" and bool(PATCHED_FILE.search(parts.text))
    )


def _subject(value: object, depth: int = 3) -> str:
    if isinstance(value, str):
        return ", ".join(PATCHED_FILE.findall(value)) or value.encode(errors="replace").decode()
    if depth and isinstance(value, list):
        return " ".join(_subject(each, depth - 1) for each in value[:20])
    if depth and isinstance(value, dict):
        named = {str(name).lower().replace("_", ""): each for name, each in value.items()}
        ranked = [*(named[name] for name in _SUBJECTS if name in named), *named.values()]
        return next(filter(None, (_subject(each, depth - 1) for each in ranked)), "")
    return ""
