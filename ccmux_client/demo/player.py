"""Plays a recording of an agent on this terminal, over and over, and waits at its dialog for an answer."""

import json
import math
import os
import re
import select
import sys
import time
import tty
import uuid
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ccmux.detect.evidence.observations import Facts, Typed
from ccmux.detect.replay import RecordedEvent
from ccmux.events import Usage
from ccmux.formats.recording import read_recording
from ccmux_client.demo.sessions import DEMO_SESSIONS, DIALOG_OPEN_S, RECORDINGS, TRANSCRIPT_FOLDERS, DemoSession


class DemoTranscript:
    """Writes a recording's token counts where its agent would, for the server to find."""

    def __init__(self, agent_folder: str) -> None:
        session_id, folder = str(uuid.uuid4()), Path(os.environ["HOME"], agent_folder)
        self._file = folder / "projects" / "demo" / f"{session_id}.jsonl"
        self._written = Usage()
        registration = folder / "sessions" / f"{os.getpid()}.json"
        for path, text in ((self._file, ""), (registration, json.dumps({"sessionId": session_id}))):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def write_usage(self, facts: Facts) -> None:
        if facts.usage and facts.usage.total > self._written.total:
            usage = {name: max(0, n) for name, n in msgspec.structs.asdict(facts.usage - self._written).items()}
            message = {"id": uuid.uuid4().hex, "model": facts.model or "", "usage": usage}
            self._written = facts.usage
            with self._file.open("a") as file:
                print(json.dumps({"type": "assistant", "message": message}), file=file)


_ANSWER_TIMEOUT_S, _REPLAY_DELAY_S = 90.0, 40.0
_ESC = "\x1b"
# A key in the kitty protocol, any other sequence, or a plain key.
_INPUT = re.compile(
    r"\x1b\[(\d+)[\d:]*(?:;\d+(?::1)?(?:;\d+)?)?u|\x1b\[[ -?]*[@-~]|\x1b[\]P_].*?(?:\x07|\x1b\\)|\x1bO.|(.)", re.S
)


def _load_recording(session: DemoSession, name: str) -> tuple[list[RecordedEvent], list[RecordedEvent]]:
    """What came before the answer and, with that as the new zero, what came after."""
    events = read_recording(f"{RECORDINGS}/{session.recording}.{name}.cast.gz").events
    cut = next((index for index, (_, what) in enumerate(events) if isinstance(what, Typed)), len(events))
    answered = events[cut][0] if cut < len(events) else math.inf
    # What was drawn while the dialog stood open comes at once, or a quick answer would find nobody listening.
    before = [(min(at, answered - DIALOG_OPEN_S - 0.3), what) for at, what in events[:cut]]
    return before, [(at - answered, what) for at, what in events[cut:]]


def _keys(until: float) -> Iterable[str]:
    while select.select([0], [], [], max(0.0, until - time.monotonic()))[0]:
        if not (data := os.read(0, 4096)):
            sys.exit()
        for code, key in _INPUT.findall(data.decode(errors="replace")):
            yield chr(int(code) % 0x110000) if code else key


def _wait(until: float) -> None:
    for _ in _keys(until):
        pass


def _play(events: list[RecordedEvent], transcript: DemoTranscript | None) -> None:
    start = time.monotonic()
    for at, what in events:
        _wait(start + at)
        if isinstance(what, bytes):
            sys.stdout.buffer.write(what)
            sys.stdout.buffer.flush()
        elif isinstance(what, Facts) and transcript:
            transcript.write_usage(what)


def _answer(session: DemoSession) -> str:
    for key in _keys(time.monotonic() + _ANSWER_TIMEOUT_S):
        if key and key in _ESC + session.refusals:
            return "no"
        if key.isdigit() and os.path.exists(f"{RECORDINGS}/{session.recording}.{key}.cast.gz"):
            return key
        if key.isdigit() or key in ("y", "\r"):
            break
    return "yes"


def main() -> None:
    session = DEMO_SESSIONS[sys.argv[1]]
    tty.setraw(0)
    opening, has_dialog = _load_recording(session, "yes")
    while True:
        transcript = DemoTranscript(folder) if (folder := TRANSCRIPT_FOLDERS.get(session.agent)) else None
        _play([(0.0, b"\x1bc"), *opening], transcript)
        if has_dialog:
            _play(_load_recording(session, _answer(session))[1], transcript)
        _wait(time.monotonic() + _REPLAY_DELAY_S)
