"""Reads Continue's `sessions/ID.json`. It has no times, and no record of an error or an interrupt.

A conversation that was resumed with `--fork` begins with copies of earlier replies, and nothing marks them. But the
file's totals begin at zero, so the conversation's own replies are the last ones that fit in those totals.
"""

from typing import Any

import msgspec

from ccmux.events import Usage
from ccmux_server.agents.files import decode, read_part, status
from ccmux_server.agents.transcripts.lines import JsonLinesProfile
from ccmux_server.agents.transcripts.messages import Call, count_in, field, parts_in, text_in, usage_in
from ccmux_server.agents.transcripts.rewritten import MAX_DOCUMENT_BYTES, RewrittenFile

_CACHE_READ = "prompt_tokens_details.cached_tokens"
_CACHE_WRITE = "prompt_tokens_details.cache_write_tokens"


class _SessionFile(msgspec.Struct):
    history: list[Any]
    usage: Any = None


_FILE = msgspec.json.Decoder(_SessionFile)


class CnProfile(JsonLinesProfile):
    _changed_at: object = None
    _last_prompt = 0
    _prompts = 0

    def follow(self, path: str) -> RewrittenFile:
        return RewrittenFile(path, _split)

    def read_line(self, line: dict[str, Any], key: str) -> None:
        if "totals" in line:
            self._changed_at, self._last_prompt = line["changed_at"], line["last_prompt"]
            self._count_tokens(line["totals"], line["replies"])
            return
        item, index = line["item"], line["index"]
        # An earlier turn must not seem new, or it would be taken for the turn of a prompt that has just been sent.
        if index >= self._last_prompt:
            self.messages.set_time(self._changed_at)
        role, text = field(item, "message.role"), text_in(field(item, "message.content"))
        if role == "user":
            self._prompts += 1
            self.messages.prompt(str(self._prompts), text)
        elif role == "assistant" and not field(item, "conversationSummary"):
            states = parts_in(item, "toolCallStates")
            self.messages.reply(f"{self._prompts}/{index}", text, map(_call, states))
            if any(state.get("status") == "canceled" for state in states):
                self.messages.interrupt()

    def _count_tokens(self, totals: object, replies: list[object]) -> None:
        """Counts all of them anew, since compaction removes replies from the file and leaves the totals."""
        prompt, output = count_in(totals, "promptTokens"), count_in(totals, "completionTokens")
        own: list[tuple[object, Usage]] = []
        for reply in reversed(replies):
            usage = _usage(reply)
            if usage.total - usage.output_tokens > prompt or usage.output_tokens > output:
                break
            prompt, output = prompt - (usage.total - usage.output_tokens), output - usage.output_tokens
            own.append((field(reply, "model"), usage))
        self.messages.forget_tokens()
        self.messages.context_tokens = None
        for number, (model, usage) in enumerate(reversed(own)):
            self.messages.spend(str(number), model, usage)
        if prompt or output:
            self.messages.spend("not in the history", None, Usage(prompt, output), in_context=False)
        self.model = (text_in(own[0][0]) if own else None) or self.model


def _usage(reply: object) -> Usage:
    # The name that it gives to Anthropic's count is not OpenAI's.
    read = _CACHE_READ if count_in(reply, _CACHE_READ) else "prompt_tokens_details.cache_read_tokens"
    fresh = f"prompt_tokens -{read} -{_CACHE_WRITE}"
    return usage_in(reply, input=fresh, output="completion_tokens", cache_read=read, cache_write=_CACHE_WRITE)


def _call(state: dict[str, object]) -> Call:
    ended = state.get("status") in ("done", "errored", "canceled")
    function = field(state, "toolCall.function")
    return Call(state.get("toolCallId"), field(function, "name"), field(function, "arguments"), ended)


def _split(path: str) -> list[bytes] | None:
    """A line about the whole file, and then one for each message."""
    file, found = decode(_FILE, read_part(path, MAX_DOCUMENT_BYTES)), status(path)
    if file is None or found is None:
        return None
    prompts = (index for index, item in enumerate(file.history) if field(item, "message.role") == "user")
    whole = {
        "changed_at": found.st_mtime * 1000,
        "last_prompt": max(prompts, default=0),
        "totals": file.usage,
        "replies": [usage for item in file.history if (usage := field(item, "message.usage"))],
    }
    items = ({"index": index, "item": item} for index, item in enumerate(file.history))
    return [msgspec.json.encode(line) for line in (whole, *items)]
