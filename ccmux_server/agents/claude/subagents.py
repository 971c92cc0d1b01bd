"""The files in which Claude Code's subagents and side requests record their tokens."""

import os
import time
from collections.abc import Iterator

from ccmux_server.agents.common.files import Tail, Throttle, head, names_in, status

_LIVELY_SECONDS = 60


class SubagentFiles:
    def __init__(self, transcript: str) -> None:
        self.behind = False
        self._stem = transcript.removesuffix(".jsonl")
        self._tails: dict[str, Tail] = {}
        self._grew: dict[str, float] = {}
        self._scans = Throttle()
        self._beside_since: float | None = None
        self._judged: set[str] = set()

    def look_beside(self, since: float) -> None:
        """2.0 puts those of all conversations in the transcript's own folder."""
        if self._beside_since is None:
            self._beside_since = since

    def read(self, budget: int, *, thoroughly: bool) -> Iterator[tuple[str, bytes]]:
        """A long conversation has hundreds of subagents, so those that have gone quiet are looked at less often."""
        now = time.monotonic()
        if self._scans.due() or thoroughly:
            for path in self._scan():
                if path not in self._tails:
                    self._tails[path] = Tail(path)
            paths = list(self._tails)
        else:
            paths = [path for path, grew in self._grew.items() if now - grew < _LIVELY_SECONDS]
        self.behind = False
        for path in paths:
            tail, before = self._tails[path], budget
            lines, budget = tail.read(budget)
            if budget < before or tail.behind:
                self._grew[path] = now
            self.behind |= tail.behind
            yield from ((path, line) for line in lines)

    def _scan(self) -> Iterator[str]:
        for folder, _, names in os.walk(f"{self._stem}/subagents"):
            yield from (f"{folder}/{name}" for name in names if name.endswith((".jsonl", ".jsonl.record")))
        if self._beside_since is None:
            return
        folder, session_id = os.path.split(self._stem)
        for name in set(names_in(folder)) - self._judged:
            found = status(path := f"{folder}/{name}") if name.startswith("agent-") else None
            if found is None or found.st_size:
                self._judged.add(name)
            # A file's time is coarser than a line's.
            recent = found is not None and found.st_mtime > self._beside_since - 1
            if recent and os.fsencode(f'"sessionId":"{session_id}"') in head(path, 4096):
                yield path
