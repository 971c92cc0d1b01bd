"""Serves the output and the timers of many sessions in one waking of the event loop.

A waking costs more than the spinner frame that caused it. So PTYs that nobody waits for are read together, on a beat
that runs only while one of them has output or a timer is set.
"""

import logging
import math
import selectors
import time
from collections.abc import Callable

import trio

from ccmux_server.system.timing import Signal

log = logging.getLogger(__name__)

BEAT_S = 0.02
TURN_S = 0.0015
_TURN_WHILE_TYPING_S = 0.0001
_TYPING_S = 1.0

Callback = Callable[[], None]


class Beat:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._readers: dict[int, Callback] = {}
        self._timers: dict[Callback, float] = {}
        self._resting: trio.CancelScope | None = None
        self._typing_until = 0.0
        self._serving = False
        self._served = Signal()

    def note_key(self, now: float) -> None:
        self._typing_until = now + _TYPING_S

    def end_of_turn(self, began: float) -> float:
        """When a task that has more to do must let the others run. A key waits for several turns, in and out."""
        return began + (_TURN_WHILE_TYPING_S if began < self._typing_until else TURN_S)

    def add_reader(self, fd: int, read: Callback) -> None:
        self._selector.register(fd, selectors.EVENT_READ)
        self._readers[fd] = read

    def remove_reader(self, fd: int) -> None:
        if self._readers.pop(fd, None):
            self._selector.unregister(fd)

    def call_by(self, when: float, callback: Callback) -> None:
        """Calls back once, on the first beat after the earliest time that has been asked for."""
        if when < self._timers.get(callback, math.inf):
            self._timers[callback] = when
            if self._resting:
                self._resting.deadline = min(self._resting.deadline, _beat_after(when))

    async def run(self) -> None:
        while True:
            began = time.monotonic()
            self._serving = True
            had_output = await self._serve()
            self._serving = False
            self._served.notify()
            if had_output:
                await trio.sleep_until(_beat_after(began))
            else:
                await self._rest()

    async def wait_for_pause(self) -> None:
        """Returns when the beat that is being served, if there is one, has ended."""
        if self._serving:
            await self._served.wait()

    async def _rest(self) -> None:
        due = _beat_after(min(self._timers.values())) if self._timers else math.inf
        with trio.move_on_at(due) as self._resting:
            await trio.lowlevel.wait_readable(self._selector.fileno())
        self._resting = None

    async def _serve(self) -> bool:
        """Reads first, so that a timer sees the newest screen. Returns whether there was output."""
        now = turn_began = time.monotonic()
        ready = [key.fd for key, _ in self._selector.select(0)]
        for fd in ready:
            if read := self._readers.get(fd):
                _call(read)
            turn_began = await self.take_turns(turn_began)
        for callback in [callback for callback, when in self._timers.items() if when <= now]:
            del self._timers[callback]
            _call(callback)
            turn_began = await self.take_turns(turn_began)
        return bool(ready)

    async def take_turns(self, began: float) -> float:
        """Lets other tasks run if the turn is over. Returns when the present turn began."""
        if time.monotonic() < self.end_of_turn(began):
            return began
        await trio.lowlevel.checkpoint()
        return time.monotonic()


def _beat_after(when: float) -> float:
    return (when // BEAT_S + 1) * BEAT_S


def _call(callback: Callback) -> None:
    try:
        callback()
    except Exception:
        log.exception("a session had a fault, and carries on")
