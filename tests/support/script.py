"""What a scripted API says, and the server that the scripted APIs are built on.

A script maps a phrase in the user's prompt to the replies that follow it, one for each request of the turn. A reply is
a list of steps. In place of the replies, a function of the prompt may give one reply each time:

    busy = Hold()
    api.script["build it"] = [[think("Hm."), busy, tool("Bash", command="make")], [say("Built.")]]
    api.script["echo"] = lambda prompt: [say(prompt.upper())]
"""

import itertools
import json
import sys
import threading
import time
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE_KEYS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
PIECES_A_SECOND = 8


@dataclass(frozen=True)
class Step:
    kind: str
    text: str = ""
    arguments: dict | None = None
    status: int = 0
    seconds: float = 0

    def over(self, seconds):
        """The same step, streamed in pieces for this long."""
        return replace(self, seconds=seconds)

    def pieces(self):
        """The text, or a tool's arguments as JSON. Each piece comes when it is due."""
        whole = json.dumps(self.arguments) if self.kind == "tool_use" else self.text
        count = max(1, min(len(whole), int(self.seconds * PIECES_A_SECOND)))
        for index in range(count):
            time.sleep(self.seconds / count)
            yield whole[len(whole) * index // count : len(whole) * (index + 1) // count]

    headers: dict | None = None


def think(text):
    return Step("thinking", text)


def say(text):
    return Step("text", text)


def tool(name, /, **arguments):
    return Step("tool_use", name, arguments)


def fail(status, headers=None, **error):
    """A whole reply. One with 400 or 401 is given to every retry too; after another, the script goes on.

    `error` replaces fields of the error in its body. With status 0 the connection is closed with no response.
    """
    return Step("fail", arguments=error, status=status, headers=headers)


class Hold:
    """A step that keeps the reply where it is, with the step before it unfinished, until the test releases it."""

    kind = "hold"

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def wait_until_reached(self, timeout=60):
        assert self.reached.wait(timeout), "the agent never asked for the reply that holds"

    def release(self):
        self.released.set()


class ScriptedApi(ThreadingHTTPServer):
    """Serves on loopback until closed. A request that the script does not cover gets "ok", at no tokens."""

    daemon_threads = True

    def __init__(self, handler, script=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.script = dict(script or {})
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.usage = dict.fromkeys(USAGE_KEYS, 0)
        """The tokens of all replies so far, in the form of `usage` in `ls --json`."""
        self.model = None
        """The model of the latest finished reply."""
        self.prompts = []
        """Each scripted prompt, every time that it began a turn."""
        self.requests = []
        """The body of every request that the script answered."""
        self.is_side_request = lambda body: False
        """Picks out requests that repeat a prompt but are no part of the conversation, such as for a title."""
        self.numbers = itertools.count(1)
        self._counted = {}
        self._holds = []
        self._closed = False
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    @property
    def replies(self):
        """The tokens of each reply so far, in order."""
        return list(self._counted.values())

    def server_close(self):
        self._closed = True
        for hold in self._holds:
            hold.release()
        self.shutdown()
        super().server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # An interrupted turn closes its connection.
            super().handle_error(request, client_address)

    def next_reply(self, body, texts):
        """`texts` has what the user wrote, oldest first, and None wherever the model spoke."""
        if self.is_side_request(body):
            return None
        answered = False
        for text in reversed(texts):
            if text is None:
                answered = True
            elif (phrase := next((phrase for phrase in list(self.script) if phrase in text), None)) is not None:
                with self._lock:
                    reply = self._take(phrase, text)
                    if reply is not None:
                        self.requests.append(body)
                        if not answered:
                            self.prompts.append(text)
                return reply
        return None

    def _take(self, phrase, prompt):
        replies = self.script[phrase]
        if callable(replies):
            return replies(prompt)
        if replies and replies[0] not in ([fail(400)], [fail(401)]):
            self.script[phrase] = replies[1:]
        return replies[0] if replies else None

    def hold(self, hold):
        self._holds.append(hold)
        hold.reached.set()
        if not self._closed:
            hold.released.wait()

    def count(self, number, model, usage):
        """Called before a reply's last bytes are sent, so that a test which sees its end also sees its tokens."""
        with self._lock:
            self.model = model
            self._counted[number] = usage
            self.usage = {key: sum(each[key] for each in self._counted.values()) for key in USAGE_KEYS}


class JsonHandler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        self.send_json(404, {})

    do_HEAD = do_GET

    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or b"{}")

    def send_failure(self, step, error, **envelope):
        if step.status:
            self.send_json(step.status, {**envelope, "error": error | step.arguments}, step.headers)

    def send_json(self, status, value, headers=None):
        data = json.dumps(value).encode()
        self.send_response(status)
        for name, text in (headers or {}).items():
            self.send_header(name, str(text))
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def begin_stream(self, steps):
        """Returns the steps after any leading holds, during which the agent has had no response at all."""
        while steps[0].kind == "hold":
            self.server.hold(steps[0])
            steps = steps[1:]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        return steps

    def send_event(self, kind, /, **fields):
        self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


def with_holds(steps):
    """Each step that is not a hold, with the holds that follow it."""
    for index, step in enumerate(steps):
        if step.kind != "hold":
            yield step, list(itertools.takewhile(lambda later: later.kind == "hold", steps[index + 1 :]))
