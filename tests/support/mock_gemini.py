"""A scripted Gemini API on loopback, for the real Gemini CLI. `script.py` says how to script it."""

import json
import re

from tests.support.script import USAGE_KEYS, JsonHandler, ScriptedApi, say, with_holds


class MockGemini(ScriptedApi):
    def __init__(self, script=None):
        super().__init__(GenerateContent, script)


def user_texts(contents):
    for content in contents:
        if content.get("role") == "model":
            yield None
        else:
            yield from (part["text"] for part in content["parts"] if "text" in part)


def parts_of(step):
    if step.kind == "tool_use":
        yield {"functionCall": {"name": step.text, "args": json.loads("".join(step.pieces()))}}
    else:
        yield from ({"text": piece, "thought": step.kind == "thinking"} for piece in step.pieces())


class GenerateContent(JsonHandler):
    def do_POST(self):
        api, body = self.server, self.read_json()
        if not (called := re.search(r"/models/([^:]+):(\w+)", self.path)):
            return self.send_json(404, {})
        model, method = called.groups()
        if method == "countTokens":
            return self.send_json(200, {"totalTokens": 100})
        if method != "streamGenerateContent":
            return self.send_json(200, response([{"text": "{}"}], finishReason="STOP"))
        steps = api.next_reply(body, list(user_texts(body["contents"])))
        if steps and steps[0].kind == "fail":
            return self.send_failure(steps[0], {"code": steps[0].status, "message": "scripted failure"})

        for step, holds in with_holds(self.begin_stream(steps or [say("ok")])):
            for part in parts_of(step):
                self.send_chunk(response([part]))
            for hold in holds:
                api.hold(hold)
        n = next(api.numbers)
        fresh, output, _, cached = counts = (100 + 7 * n, 40 + 13 * n, 0, 1200 + 31 * n) if steps else (0, 0, 0, 0)
        if steps:
            api.count(n, model, dict(zip(USAGE_KEYS, counts, strict=True)))
        reported = {
            "promptTokenCount": fresh + cached,
            "cachedContentTokenCount": cached,
            "candidatesTokenCount": output,
            "totalTokenCount": sum(counts),
        }
        return self.send_chunk(response([{"text": ""}], finishReason="STOP") | {"usageMetadata": reported})

    def send_chunk(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


def response(parts, **fields):
    return {"candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, **fields}]}
