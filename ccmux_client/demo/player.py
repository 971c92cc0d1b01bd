"""Plays a recording of an agent on this terminal, over and over, and waits at its dialog for an answer."""

import math
import os
import re
import select
import sys
import time
import tty
from collections.abc import Iterable

from ccmux.detect.observations import Facts, Typed
from ccmux.detect.replay import RecordedEvent
from ccmux.formats.recording import read_recording
from ccmux_client.demo.sessions import DEMO_SESSIONS, DIALOG_OPEN_S, RECORDINGS, TRANSCRIPT_FOLDERS, DemoSession
from ccmux_client.demo.stories import DemoTranscript, load_stories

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
            transcript.write_reply(what)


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
    session = DEMO_SESSIONS[sys.argv[-1]]  # the server adds the agent's option for hooks before it
    tty.setraw(0)
    opening, has_dialog = _load_recording(session, "yes")
    story, folder = load_stories().stories[session.recording], TRANSCRIPT_FOLDERS.get(session.agent)
    while True:
        transcript = DemoTranscript(folder, story) if folder else None
        _play([(0.0, b"\x1bc"), *opening], transcript)
        if has_dialog:
            take = _answer(session)
            if transcript:
                transcript.follow(take)
            _play(_load_recording(session, take)[1], transcript)
        _wait(time.monotonic() + _REPLAY_DELAY_S)
        if transcript:
            transcript.undo_edits()
