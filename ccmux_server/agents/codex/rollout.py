"""Reads a Codex thread from its rollout file."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ccmux.events import Usage
from ccmux_server.agents.entries import EntryKind
from ccmux_server.agents.files import Tail, decode, read_part, unix_time
from ccmux_server.agents.json_values import field, parts_in, text_in
from ccmux_server.agents.open_calls import OpenCalls
from ccmux_server.agents.stored_files import StoredFile
from ccmux_server.agents.turns import INTERRUPTED, RecordedTurn, TurnHistory
from ccmux_server.agents.usage import ConversationUsage, MessageUsage, Tokens


class _RolloutUsage(Struct, frozen=True):
    input_tokens: Tokens = 0
    """With the cached ones, which `Usage` counts apart."""
    cached_input_tokens: Tokens = 0
    cache_write_input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    total_tokens: Tokens = 0

    @property
    def usage(self) -> Usage:
        fresh = max(0, self.input_tokens - self.cached_input_tokens - self.cache_write_input_tokens)
        return Usage(fresh, self.output_tokens, self.cache_write_input_tokens, self.cached_input_tokens)


class _RolloutCounts(Struct):
    total_token_usage: _RolloutUsage
    last_token_usage: _RolloutUsage
    model_context_window: Tokens | None = None


class _LimitWindow(Struct):
    used_percent: float = 0
    resets_at: Annotated[float, Meta(ge=0, lt=1e10)] | None = None


class _RateLimits(Struct):
    primary: _LimitWindow | None = None
    secondary: _LimitWindow | None = None


class _RolloutText(Struct):
    text: str = ""


class _RolloutItem(Struct):
    type: str = ""
    content: list[_RolloutText] = []


class _ThreadSettings(Struct):
    model: str | None = None
    service_tier: str | None = None


class _RolloutPayload(Struct):
    type: str = ""
    model: str | None = None
    thread_settings: _ThreadSettings | None = None
    thread_id: str | None = None
    call_id: str | None = None
    response_id: str | None = None
    usage: _RolloutUsage | None = None
    info: _RolloutCounts | None = None
    rate_limits: _RateLimits | None = None
    item: _RolloutItem | None = None
    message: str | None = None
    last_agent_message: str | None = None
    error: Any = None


class _RolloutLine(Struct):
    type: str
    payload: _RolloutPayload
    timestamp: str = ""


class Thread(Struct):
    """A rollout's first line."""

    id: str
    session_id: str | None = None
    """For a subagent, that of the thread at the top."""
    cwd: str = ""
    source: Any = None

    @property
    def is_users(self) -> bool:
        return not isinstance(self.source, dict) and self.session_id in (None, self.id)


class _RolloutToolCall(Struct):
    type: str = ""
    name: str = ""
    call_id: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None


class _RolloutCallLine(Struct):
    type: str
    payload: _RolloutToolCall
    timestamp: str = ""


class _RolloutFirstLine(Struct):
    payload: Thread


_AFTER_EDITOR_CONTEXT = "## My request for Codex:"
_SPEEDS = {"default": None, "auto": None, "priority": "fast"}
_LINE = msgspec.json.Decoder(_RolloutLine)
_CALL_LINE = msgspec.json.Decoder(_RolloutCallLine)
_FIRST_LINE = msgspec.json.Decoder(_RolloutFirstLine)


def thread_of(path: str) -> Thread | None:
    first = decode(_FIRST_LINE, read_part(path, 1 << 18).partition(b"\n")[0])
    return first.payload if first else None


def first_prompt(rollout: StoredFile) -> str | None:
    """An event has what was typed. The model's input also has what Codex adds, so it is the second choice."""
    for raw in rollout.lines(b'"event_msg"'):
        if (line := decode(_LINE, raw)) and line.type == "event_msg":
            payload = line.payload
            if payload.type == "user_message" or (payload.item and payload.item.type == "UserMessage"):
                text = "".join(part.text for part in payload.item.content) if payload.item else payload.message
                return (text or "").rpartition(_AFTER_EDITOR_CONTEXT)[2]
    inputs = (each for each in rollout.objects(b'"input_text"') if field(each, "payload.role") == "user")
    texts = (text_in(part.get("text")) for each in inputs for part in parts_in(each, "payload.content"))
    return next((text for text in texts if text and not text.startswith(("<", "# AGENTS.md"))), None)


class Rollout:
    def __init__(
        self,
        path: str,
        thread_id: str,
        usage: ConversationUsage,
        turns: TurnHistory,
        parents_calls: OpenCalls | None = None,
    ) -> None:
        """A subagent's turns are its own, but it asks for permission through its parent."""
        self.tail = Tail(path)
        self.model: tuple[float, str] | None = None
        self.context: tuple[int, int | None] | None = None
        """The tokens in the context, and its size."""
        self.resets_at: float | None = None
        self._speed: str | None = None
        self._thread_id = thread_id
        self._usage = usage
        self._turns = turns
        self._calls = parents_calls or turns.calls
        self._subagent = thread_id if parents_calls else ""
        self._turn: RecordedTurn | None = None
        self._has_records = False
        self._logged: tuple[str, EntryKind, str] | None = None

    def read(self, budget: int) -> int:
        lines, budget = self.tail.read(budget)
        for raw in lines:
            if (line := decode(_LINE, raw)) and line.type in ("event_msg", "turn_context", "token_usage_record"):
                at, payload = unix_time(line.timestamp), line.payload
                if line.type != "token_usage_record" and (model := (payload.thread_settings or payload).model):
                    self.model = (at, model)
                if settings := payload.thread_settings:
                    self._speed = _SPEEDS.get(tier := settings.service_tier or "default", tier)
                self._count(payload)
                self._update_limits(payload)
                self._update_turn(payload, at)
            elif line and line.payload.type.endswith("_call_output"):
                self._calls.end(line.payload.call_id)
            elif b'_call"' in raw:
                self._read_tool_call(raw)
        return budget

    def _read_tool_call(self, raw: bytes) -> None:
        line = decode(_CALL_LINE, raw)
        if line and line.type == "response_item" and (call := line.payload).type.endswith("_call"):
            name, arguments = call.name or call.type.removesuffix("_call"), call.arguments or call.input or call.action
            self._turns.log_tool_call(name, arguments, unix_time(line.timestamp), call.call_id)
            self._calls.add(call.call_id, name, arguments, unix_time(line.timestamp), self._subagent)

    def _count(self, payload: _RolloutPayload) -> None:
        model = payload.model or (self.model[1] if self.model else "unknown")
        if payload.usage and payload.response_id:
            self._has_records = True
            # A fork begins with a copy of its parent's lines.
            if payload.thread_id == self._thread_id:
                self._usage.add(payload.response_id, MessageUsage(model, payload.usage.usage, speed=self._speed))
        elif payload.info and not self._has_records:
            # Older versions have only this line, which they repeat; the running total tells replies apart.
            reply = f"{self._thread_id} {payload.info.total_token_usage}"
            self._usage.add(reply, MessageUsage(model, payload.info.last_token_usage.usage, speed=self._speed))

    def _update_limits(self, payload: _RolloutPayload) -> None:
        if info := payload.info:
            self.context = info.last_token_usage.total_tokens, info.model_context_window
        if payload.type == "task_started":
            self.resets_at = None
        elif limits := payload.rate_limits:
            full = (each for each in (limits.primary, limits.secondary) if each and each.used_percent >= 100)
            self.resets_at = max((each.resets_at for each in full if each.resets_at), default=None)

    def _update_turn(self, payload: _RolloutPayload, at: float) -> None:
        kind, text = payload.type, payload.message or ""
        if kind == "item_completed" and payload.item:
            kind, text = payload.item.type, "".join(part.text for part in payload.item.content)
        turn = self._turn
        if kind == "task_started":
            self._turn = None
            self._turns.calls.end_turn()
        elif kind in ("user_message", "UserMessage"):
            self._log_once("prompt", kind, text, at)
            if turn is None or turn.outcome:
                self._turn = self._turns.begin(text, at, "transcript")
        elif turn is None:
            return
        elif kind in ("agent_message", "AgentMessage"):
            self._log_once("answer", kind, text, at)
            turn.answer = text
        elif kind == "turn_aborted":
            turn.end("interrupted", at)
            self._turns.log("interrupted", INTERRUPTED, at)
        elif kind == "task_complete" and payload.error:
            error = payload.error
            turn.end("error", at, str(error.get("message", "") if isinstance(error, dict) else error))
            self._turns.log("error", turn.answer, at)
        elif kind == "task_complete":
            turn.end("done", at, payload.last_agent_message)

    def _log_once(self, kind: EntryKind, line_kind: str, text: str, at: float) -> None:
        """A version may write a message both as an event and as an item."""
        if self._logged is None or self._logged[0] == line_kind or self._logged[1:] != (kind, text):
            self._turns.log(kind, text, at)
            self._logged = line_kind, kind, text
