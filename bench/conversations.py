"""How soon years of stored conversations are listed, and what the listing does to an echo."""

import json
import os
import subprocess
import time
import uuid

from tests.support.mux import CCMUX

_CONVERSATIONS, _PROJECTS, _BYTES = 5000, 100, 2_000_000_000
_SIZES = (0.1, 0.2, 0.3, 0.4, 4.0)
"""As parts of the mean size."""
_TEXT = 'A line of a file, as a tool has read it: def total(items): return sum(one["price"] for one in items)\n'


def _line(**fields):
    return json.dumps(fields, separators=(",", ":")).encode() + b"\n"


def _claude(home, id, cwd, number):
    """Returns the path, the first lines, a turn to repeat, and the last lines."""
    common = {"isSidechain": False, "cwd": cwd, "sessionId": id, "timestamp": "2026-01-01T10:00:00.000Z"}
    start = _line(type="permission-mode", permissionMode="default", sessionId=id)
    start += _line(type="user", message={"role": "user", "content": f"Mend fault {number}"}, **common)
    result = [{"type": "tool_result", "tool_use_id": "toolu_1", "content": _TEXT * 30}]
    turn = _line(
        type="assistant", message={"role": "assistant", "content": [{"type": "text", "text": _TEXT}]}, **common
    )
    turn += _line(type="user", message={"role": "user", "content": result}, **common)
    end = _line(type="ai-title", aiTitle=f"Fault {number}", sessionId=id) if number % 2 else b""
    return home / ".claude/projects" / cwd.replace("/", "-") / f"{id}.jsonl", start, turn, end


def _codex(home, id, cwd, number):
    start = _line(type="session_meta", payload={"id": id, "cwd": cwd, "base_instructions": {"text": _TEXT * 200}})
    start += _line(type="response_item", payload={"role": "developer", "content": [{"text": _TEXT * 60}]})
    start += _line(type="event_msg", payload={"type": "user_message", "message": f"Mend fault {number}"})
    turn = _line(type="turn_context", payload={"cwd": cwd, "model": "scripted-model"})
    turn += _line(type="response_item", payload={"type": "function_call_output", "output": _TEXT * 30}) * 3
    day = f"2026/{number % 12 + 1:02}/{number % 28 + 1:02}"
    return home / f".codex/sessions/{day}/rollout-{day.replace('/', '-')}T10-00-00-{id}.jsonl", start, turn, b""


def write_conversations(home):
    """A third are Codex's. None is left in the system's cache of files."""
    paths = []
    for number in range(_CONVERSATIONS):
        agent = _claude if number % 3 else _codex
        path, start, turn, end = agent(home, str(uuid.UUID(int=number)), f"{home}/src/{number % _PROJECTS}", number)
        size = _BYTES / _CONVERSATIONS * _SIZES[number % len(_SIZES)]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(start + turn * round((size - len(start)) / len(turn) + 0.5) + end)
        paths.append(path)
    for path in paths:
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def conversations(subject):
    mux = subject.mux
    write_conversations(mux.home)
    began = time.perf_counter()
    listed = mux.run("conversations", "--json")
    first = time.perf_counter() - began
    assert (len(json.loads(listed.stdout)), listed.stderr) == (_CONVERSATIONS, "")

    terminal = subject.terminal(CCMUX, "attach", mux.new("cat"))
    terminal.drain(1)
    listing, slowest = mux.background("conversations", "--here", stderr=subprocess.DEVNULL), 0.0
    while listing.poll() is None:
        began = time.perf_counter()
        terminal.send(b"x")
        terminal.until(b"x", timeout=10)
        slowest = max(slowest, time.perf_counter() - began)
        terminal.drain(0.002)
    return {"conversations": first * 1000, "conversations, echo": slowest * 1000}
