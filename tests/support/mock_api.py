"""A scripted Anthropic Messages API on loopback, for the real Claude Code. `script.py` says how to script it."""

from tests.support.script import USAGE_KEYS, Hold, JsonHandler, ScriptedApi, fail, say, think, tool, with_holds

__all__ = ["Hold", "MockApi", "fail", "say", "think", "tool"]

ERRORS = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


class MockApi(ScriptedApi):
    def __init__(self, script=None):
        super().__init__(Messages, script)
        self.report = {}
        """Fields that replace those of each scripted reply's usage."""


def user_texts(messages):
    for message in messages:
        content = message["content"]
        if message["role"] == "assistant":
            yield None
        elif message["role"] == "user":
            texts = [content] if isinstance(content, str) else (block["text"] for block in content if "text" in block)
            yield from (text for text in texts if "<task-notification>" in text or "<system-reminder>" not in text[:20])


class Messages(JsonHandler):
    def do_POST(self):
        api, body = self.server, self.read_json()
        if "count_tokens" in self.path:
            return self.send_json(200, {"input_tokens": 100})
        if "/messages" not in self.path:
            return self.send_json(404, {})
        # A request with no tools is not the conversation's: it asks for a title, say.
        steps = api.next_reply(body, list(user_texts(body["messages"]))) if body.get("tools") else None
        if steps and steps[0].kind == "fail":
            error = {"type": ERRORS.get(steps[0].status, "overloaded_error"), "message": "scripted failure"}
            return self.send_failure(steps[0], error, type="error")

        n = next(api.numbers)
        counts = (100 + 7 * n, 40 + 13 * n, 900 + n, 12000 + 311 * n) if steps and body.get("stream") else (0, 0, 0, 0)
        usage = dict(zip(USAGE_KEYS, counts, strict=True)) | (api.report if steps else {})
        message = {"id": f"msg_{n:06}", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        if not body.get("stream"):
            content = [{"type": "text", "text": "ok"}]
            return self.send_json(200, {**message, "content": content, "stop_reason": "end_turn"})

        rest = self.begin_stream(steps or [say("ok")])
        so_far = {**usage, "output_tokens": min(1, usage["output_tokens"])}
        self.send_event("message_start", message={**message, "content": [], "stop_reason": None, "usage": so_far})
        for index, (step, holds) in enumerate(with_holds(rest)):
            # Claude keeps an interrupted reply, with the tokens reported so far, only if it has some text.
            if holds and step.kind == "text":
                api.count(n, body["model"], so_far)
            self.send_block(index, step, holds, f"toolu_{n:04}{index:02}")
        if steps:
            api.count(n, body["model"], usage)
        reason = "tool_use" if any(step.kind == "tool_use" for step in rest) else "end_turn"
        delta = {"stop_reason": reason, "stop_sequence": None}
        self.send_event("message_delta", delta=delta, usage={"output_tokens": usage["output_tokens"]})
        return self.send_event("message_stop")

    def send_block(self, index, step, holds, tool_id):
        if step.kind == "thinking":
            block, kind, key = {"thinking": "", "signature": ""}, "thinking_delta", "thinking"
        elif step.kind == "text":
            block, kind, key = {"text": ""}, "text_delta", "text"
        else:
            block, kind, key = {"id": tool_id, "name": step.text, "input": {}}, "input_json_delta", "partial_json"
        self.send_event("content_block_start", index=index, content_block={"type": step.kind, **block})
        for piece in step.pieces():
            self.send_event("content_block_delta", index=index, delta={"type": kind, key: piece})
        for hold in holds:
            self.server.hold(hold)
        if step.kind == "thinking":
            self.send_event("content_block_delta", index=index, delta={"type": "signature_delta", "signature": "c2ln"})
        self.send_event("content_block_stop", index=index)
