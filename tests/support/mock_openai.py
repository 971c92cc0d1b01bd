"""A scripted OpenAI API on loopback: Responses for Codex, chat completions for the others. See `script.py`."""

import json

from tests.support.script import USAGE_KEYS, Hold, JsonHandler, ScriptedApi, fail, say, think, tool, with_holds

__all__ = ["Hold", "MockOpenAi", "aider_asks_to_run", "codex_asks_to_run", "fail", "say", "think", "tool"]

AIDERS_REMINDER = "\n\n# *SEARCH/REPLACE block* Rules"


class MockOpenAi(ScriptedApi):
    def __init__(self, script=None):
        super().__init__(OpenAi, script)
        self.report = {}
        """Fields that replace those of each scripted reply's usage."""


def codex_asks_to_run(command):
    """A step after which Codex asks for approval. Once the command has run, it asks for the next reply."""
    return tool("exec_command", cmd=command, sandbox_permissions="require_escalated", justification="May I run it?")


def aider_asks_to_run(command):
    """A step after which Aider asks "Run shell command?", and after a yes, whether to add any output to the chat."""
    return say(f"Run this:\n\n```bash\n{command}\n```\n")


def user_texts(items):
    for item in items:
        if item.get("role") == "user":
            content = item["content"]
            texts = [content] if isinstance(content, str) else (part.get("text", "") for part in content)
            yield from (text.partition(AIDERS_REMINDER)[0] for text in texts)
        elif item.get("role") == "assistant" or item.get("type") == "function_call":
            yield None


class OpenAi(JsonHandler):
    def do_POST(self):
        api, body = self.server, self.read_json()
        if self.path.endswith("/responses"):
            respond = self.send_response_items
            # A request for structured output is not the conversation's: it asks for a title, say.
            texts = [] if (body.get("text") or {}).get("format") else list(user_texts(body["input"]))
        elif self.path.endswith("/chat/completions"):
            respond, texts = self.send_completion, list(user_texts(body["messages"])) if body.get("stream") else []
        else:
            return self.send_json(404, {})
        steps = api.next_reply(body, texts)
        if steps and steps[0].kind == "fail":
            return self.send_failure(steps[0], {"type": "scripted", "message": "scripted failure"})
        n = next(api.numbers)
        counts = (100 + 7 * n, 40 + 13 * n, 0, 1200 + 31 * n) if steps else (0, 0, 0, 0)
        usage = dict(zip(USAGE_KEYS, counts, strict=True)) | (api.report if steps else {})
        return respond(body, n, steps or [say("ok")], usage, lambda: steps and api.count(n, body["model"], usage))

    def send_response_items(self, body, n, steps, usage, count):
        steps = self.begin_stream(steps)
        self.send_event("response.created", response={"id": f"resp_{n}"})
        for index, (step, holds) in enumerate(with_holds(steps)):
            item, place = {"id": f"item_{n}_{index}"}, {"item_id": f"item_{n}_{index}", "output_index": index}
            if step.kind == "thinking":
                item |= {"type": "reasoning", "summary": []}
                self.send_event("response.output_item.added", item=item)
                self.send_event("response.reasoning_summary_part.added", summary_index=0, **place)
                for piece in step.pieces():
                    self.send_event("response.reasoning_summary_text.delta", summary_index=0, delta=piece, **place)
                item["summary"] = [{"type": "summary_text", "text": step.text}]
            elif step.kind == "text":
                item |= {"type": "message", "role": "assistant", "content": []}
                self.send_event("response.output_item.added", item=item)
                for piece in step.pieces():
                    self.send_event("response.output_text.delta", content_index=0, delta=piece, **place)
                item["content"] = [{"type": "output_text", "text": step.text}]
            else:
                item |= {"type": "function_call", "call_id": f"call_{n}_{index}", "name": step.text}
                item["arguments"] = "".join(step.pieces())
            for hold in holds:
                self.server.hold(hold)
            self.send_event("response.output_item.done", item=item)
        count()
        cached = usage["cache_read_input_tokens"]
        reported = {
            "input_tokens": usage["input_tokens"] + cached,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": usage["output_tokens"],
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sum(usage.values()),
        }
        self.send_event("response.completed", response={"id": f"resp_{n}", "usage": reported})

    def send_completion(self, body, n, steps, usage, count):
        head = {"id": f"chatcmpl-{n}", "created": 0, "model": body["model"]}
        prompt_tokens = usage["input_tokens"] + usage["cache_read_input_tokens"]
        reported = {
            "prompt_tokens": prompt_tokens,
            "prompt_tokens_details": {"cached_tokens": usage["cache_read_input_tokens"]},
            "completion_tokens": usage["output_tokens"],
            "total_tokens": sum(usage.values()),
        }
        if not body.get("stream"):
            choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
            self.send_json(200, {**head, "object": "chat.completion", "choices": [choice], "usage": reported})
            return

        def send_chunk(delta, finish_reason=None, **fields):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
            chunk = {**head, "object": "chat.completion.chunk", "choices": choices, **fields}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

        calls = 0
        for step, holds in with_holds(self.begin_stream(steps)):
            if step.kind == "tool_use":
                call = {"index": calls, "id": f"call_{n}_{calls}", "type": "function"}
                call["function"] = {"name": step.text, "arguments": ""}
                send_chunk({"role": "assistant", "tool_calls": [call]})
                for piece in step.pieces():
                    send_chunk({"tool_calls": [{"index": calls, "function": {"arguments": piece}}]})
                calls += 1
            else:
                key = "reasoning_content" if step.kind == "thinking" else "content"
                for piece in step.pieces():
                    send_chunk({"role": "assistant", key: piece})
            for hold in holds:
                self.server.hold(hold)
        count()
        send_chunk({}, "tool_calls" if calls else "stop", usage=reported)
        self.wfile.write(b"data: [DONE]\n\n")
