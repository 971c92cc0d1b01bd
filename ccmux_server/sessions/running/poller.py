"""Looks at what a session's output does not say: its foreground process, its folder and the agent's own files."""

import time
from collections.abc import Callable
from typing import Any

from ccmux.base.text import to_wire
from ccmux.detect.detector import Detector
from ccmux.detect.evidence.observations import Foreground, HookCall, Observation
from ccmux.formats import repository
from ccmux_server.agents.conversation import ConversationWatch
from ccmux_server.system.processes import ForegroundWatch

_EVERY = 0.25
_AFTER_ENTER = 0.75


class ProcessPoller:
    """It looks only after something has happened, so an idle session costs nothing."""

    def __init__(
        self,
        foreground: ForegroundWatch,
        conversation: ConversationWatch,
        detector: Detector,
        observe: Callable[[Observation, float], None],
    ) -> None:
        self.deadline: float | None = 0.0
        self.place: tuple[str, str, str | None] | None = None
        """The folder, project and branch."""
        self._foreground = foreground
        self._conversation = conversation
        self._detector = detector
        self._observe = observe
        self._looked_at = 0.0
        self._again_until = time.monotonic() + _AFTER_ENTER
        self._seen: Foreground | None = None
        self._followed: tuple[str | None, int | None] | None = None

    def stir(self, now: float, *, entered: bool = False) -> None:
        if entered:  # a command may take a moment to start, and then print nothing
            self._again_until = now + _AFTER_ENTER
        if self.deadline is None:
            # Not at once: a key's echo should be on the user's screen first.
            self.deadline = max(now + 0.005, self._looked_at + _EVERY)

    def hook(self, payload: dict[str, Any], at: float, now: float) -> None:
        if self._detector.agent_pid is None:
            self._look_at_processes(now)
        if self._conversation.hook(payload):
            self._observe(HookCall(payload, min(at, now)), now)
        self.stir(now)

    def look(self, now: float, *, processes: bool = True) -> None:
        self.deadline, self._looked_at = None, now
        if processes:
            self._look_at_processes(now)
        if (facts := self._conversation.poll()) is not None:
            self._observe(facts, now)
        if self._conversation.behind or now < self._again_until:
            self.deadline = now + _EVERY

    def _look_at_processes(self, now: float) -> None:
        foreground, folder = self._foreground.look()
        if foreground.processes and foreground != self._seen:
            self._seen = foreground
            self._observe(foreground, now)
        if folder:
            project, branch = repository.locate(folder)
            self.place = to_wire(folder), to_wire(project), branch
        if (agent := (self._detector.agent, self._detector.agent_pid)) != self._followed:
            self._followed = agent
            self._conversation.follow(*agent)
