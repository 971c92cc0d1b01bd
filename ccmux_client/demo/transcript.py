"""Puts a recording's token counts where Claude Code would, for the server to find."""

import json
import os
import uuid
from pathlib import Path

import msgspec

from ccmux.detect.evidence.observations import Facts
from ccmux.events import Usage


class Transcript:
    def __init__(self) -> None:
        session_id, folder = str(uuid.uuid4()), Path(os.environ["HOME"], ".claude")
        self._file = folder / "projects" / "demo" / f"{session_id}.jsonl"
        self._written = Usage()
        registration = folder / "sessions" / f"{os.getpid()}.json"
        for path, text in ((self._file, ""), (registration, json.dumps({"sessionId": session_id}))):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def catch_up(self, facts: Facts) -> None:
        if facts.usage and facts.usage.total > self._written.total:
            usage = {name: max(0, n) for name, n in msgspec.structs.asdict(facts.usage - self._written).items()}
            message = {"id": uuid.uuid4().hex, "model": facts.model or "", "usage": usage}
            self._written = facts.usage
            with self._file.open("a") as file:
                print(json.dumps({"type": "assistant", "message": message}), file=file)
