"""Reads Grok Build's `updates.jsonl`, whose lines are session updates of the Agent Client Protocol."""

from typing import Any

from ccmux_server.agents.transcripts.lines import JsonLinesProfile
from ccmux_server.agents.transcripts.messages import Call, count_in, field, text_in, usage_in


class GrokProfile(JsonLinesProfile):
    time_field = ""
    """A line's own time has whole seconds only."""
    _reply = ("", "")
    """The key and the text so far of the latest reply, which may come in several lines."""
    _failure = ""

    def read_line(self, line: dict[str, Any], key: str) -> None:
        messages, update, facts = self.messages, field(line, "params.update"), field(line, "params._meta")
        messages.set_time(field(facts, "agentTimestampMs"))
        messages.context_tokens = count_in(facts, "totalTokens") or messages.context_tokens
        text = text_in([field(update, "content")])
        match field(update, "sessionUpdate"):
            case "user_message_chunk":
                self._reply, self._failure = ("", ""), ""
                if not field(update, "_meta.hideFromScrollback"):
                    messages.prompt(key, text)
            case "agent_message_chunk":
                self._reply = self._reply[0] or key, self._reply[1] + text
                messages.reply(*self._reply, whole=False)
            case "tool_call":
                self._reply = "", ""
                call = Call(field(update, "toolCallId"), field(update, "title"), field(update, "rawInput"))
                messages.reply(key, "", [call])
            case "tool_call_update" if field(update, "status") in ("completed", "failed"):
                messages.result(field(update, "toolCallId"))
            case "retry_state":
                self._reply, self._failure = ("", ""), text_in(field(update, "reason"))
            case "turn_completed":
                # A fork begins with a copy of its parent's lines, which keep their ids.
                if text_in(field(facts, "eventId")).startswith(self.session_id or ""):
                    self._count(key, field(update, "usage"))
                self._end(update)

    def _count(self, key: str, totals: object) -> None:
        """Tokens are written once for a whole turn, so they give the context's size only if it had one request."""
        read, written = "cachedReadTokens", "cacheCreationTokens"
        fresh, by_model = f"inputTokens -{read} -{written}", field(totals, "modelUsage")
        for model, counts in by_model.items() if isinstance(by_model, dict) else ():
            usage = usage_in(counts, input=fresh, output="outputTokens", cache_read=read, cache_write=written)
            self.messages.spend(f"{key}/{model}", model, usage, in_context=field(totals, "modelCalls") == 1)

    def _end(self, update: object) -> None:
        match field(update, "stop_reason"):
            case "end_turn" | "max_tokens":
                self.messages.finish()
            case "cancelled":
                self.messages.interrupt()
            case reason:
                self.messages.fail(field(update, "agent_result") or self._failure or reason)
