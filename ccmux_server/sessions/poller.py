"""Finds out what a session's output does not say: its foreground processes, its folder, and the agent's own files.

All of that is read in a worker thread, so that a huge transcript or a slow disk holds up no other session. It is read
only after output, a key or a hook, so an idle session costs nothing.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import trio

from ccmux.base.text import from_wire, to_wire
from ccmux.detect.detector import Detector
from ccmux.detect.observations import Facts, Foreground, HookCall, Observation
from ccmux.detect.tool_calls import ToolCalls
from ccmux.formats import repository
from ccmux_server.agents.conversation import ConversationWatch
from ccmux_server.sessions.shared_worker import SharedWorker
from ccmux_server.system.processes import ForegroundWatch
from ccmux_server.system.timing import Signal

_POLL_INTERVAL_S = 0.25
_BUSY_POLL_INTERVAL_S = 1.0
"""While an agent works nobody waits for a poll, and a change of state brings the next one forward."""
_BUSY_POLL_STEP_S = 0.25
"""Those polls are brought forward to a multiple of this time, so that many share one thread call."""
_MAX_POLL_DELAY_S = 0.2
_POLL_AFTER_ENTER_S = 0.75
_ECHO_FIRST_S = 0.005
_MAX_WAITING_HOOKS = 1000

Value = TypeVar("Value")


class Place(NamedTuple):
    cwd: str
    project: str
    branch: str | None
    repository: str


class ProcessPoller:
    def __init__(
        self,
        foreground: ForegroundWatch,
        conversation: ConversationWatch,
        detector: Detector,
        observe: Callable[[Observation], None],
        worker: SharedWorker,
        sandboxed_checkout: str | None = None,
    ) -> None:
        """`sandboxed_checkout` stays the session's project, whichever folder its program goes to."""
        self._project = sandboxed_checkout and from_wire(sandboxed_checkout)
        self.place: Place | None = None
        self.lock = trio.Lock()
        """Held during a poll."""
        self._foreground = foreground
        self._conversation = conversation
        self._detector = detector
        self._observe = observe
        self._worker = worker
        self._wanted_at: float | None = 0.0
        self._polled_at = 0.0
        self._repeat_until = time.monotonic() + _POLL_AFTER_ENTER_S
        self._due = False
        self._hooks: list[HookCall] = []
        self._woken, self._polled = Signal(), Signal()
        self._read_all_at = 0.0
        """When the latest poll began that read the agent's files to their end."""
        self._last_foreground: Foreground | None = None
        self._last_tool_calls: ToolCalls | None = None
        self._followed: tuple[str | None, int | None] | None = None

    @property
    def has_read_all(self) -> bool:
        """Whether a poll has found the agent, if there is one, and has read its files to their end."""
        return self._read_all_at > 0

    @property
    def deadline(self) -> float | None:
        """When to call `start_if_due`."""
        if self._wanted_at is None or self._due:
            return None
        if self._conversation.has_unread:
            return self._wanted_at
        if not self._agent_works:
            return max(self._wanted_at, self._polled_at + _POLL_INTERVAL_S)
        latest = self._polled_at + _BUSY_POLL_INTERVAL_S
        return max(self._wanted_at, latest - latest % _BUSY_POLL_STEP_S)

    @property
    def max_delay(self) -> float:
        """How long after `deadline` a poll may wait, to share a waking with a reading of the screen."""
        return 0.0 if self._agent_works else _MAX_POLL_DELAY_S

    @property
    def _agent_works(self) -> bool:
        return self._detector.agent is not None and self._detector.reading.state.busy

    def schedule_poll(self, now: float, *, after_enter: bool = False) -> None:
        if after_enter:  # a command may take a moment to start, and then print nothing
            self._repeat_until = now + _POLL_AFTER_ENTER_S
        if self._wanted_at is None:
            self._wanted_at = now + _ECHO_FIRST_S

    def start_if_due(self, now: float) -> None:
        if (deadline := self.deadline) is not None and now >= deadline:
            self._due = True
            self._woken.notify()

    def add_hook(self, payload: dict[str, Any], at: float) -> None:
        if len(self._hooks) < _MAX_WAITING_HOOKS:
            self._hooks.append(HookCall(payload, min(at, time.monotonic())))
        self._woken.notify()

    async def wait_for_fresh_poll(self) -> None:
        """Returns once a poll that began after this call has read the agent's files to their end.

        The poll runs in the program's own task, since one that is cancelled loses what it has read.
        """
        asked_at, self._due = time.monotonic(), True
        self._woken.notify()
        await self._polled.until(lambda: self._read_all_at >= asked_at)

    async def wait_for_work(self) -> None:
        await self._woken.until(lambda: self._due or self._hooks)

    async def poll(self, *, processes: Callable[[], bool], now: bool = False) -> None:
        """Passes on the hooks that have come, and then reads everything, if that is due or wanted `now`."""
        async with self.lock:
            if self._hooks and self._detector.agent_pid is None:
                await self._read(processes)
            while self._hooks:
                hook = self._hooks.pop(0)
                if await _in_thread(self._conversation.hook, hook.payload):
                    self._observe(hook)
                self.schedule_poll(time.monotonic())
            if self._due or now:
                self._wanted_at, self._polled_at, self._due = None, time.monotonic(), False
                await self._read(processes)
                if not self._conversation.has_unread:
                    self._read_all_at = self._polled_at
                    self._polled.notify()
                # The end of a set-up shows in no output, nor does the start of a program in its sandbox.
                is_starting = self._detector.setting_up or self._detector.waits_for_sandbox
                if is_starting or self._conversation.behind or self._polled_at < self._repeat_until:
                    self.schedule_poll(self._polled_at)

    async def _read(self, processes: Callable[[], bool]) -> None:
        call = _in_thread if self._conversation.has_unread else self._worker.call  # a long read shares no thread
        foreground, place, facts = await call(partial(self._read_blocking, processes()))
        if foreground and processes():
            self.place = place or self.place
            if foreground.processes and foreground != self._last_foreground:
                self._last_foreground = foreground
                self._observe(foreground)
            if (agent := (self._detector.agent, self._detector.agent_pid)) != self._followed:
                self._followed = agent
                await _in_thread(self._conversation.follow, *agent)
                facts = await _in_thread(self._conversation.poll) or facts
        if facts is not None:
            self._observe(facts)
        if (calls := self._conversation.tool_calls) is not None and calls != self._last_tool_calls:
            self._last_tool_calls = calls
            self._observe(calls)

    def _read_blocking(self, processes: bool) -> tuple[Foreground | None, Place | None, Facts | None]:
        foreground, folder = self._foreground.read() if processes else (None, None)
        place = None
        if folder:
            project, branch = repository.locate(self._project or folder)
            place = Place(to_wire(folder), to_wire(project), branch, to_wire(repository.repository_of(project)))
        return foreground, place, self._conversation.poll()


async def _in_thread(function: Callable[..., Value], *arguments: object) -> Value:
    return await trio.to_thread.run_sync(function, *arguments, abandon_on_cancel=True)
