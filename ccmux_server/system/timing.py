"""Ways to wait that cost nothing while nothing happens."""

import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable
from typing import TypeVar
from weakref import WeakValueDictionary

import trio

from ccmux.errors import CcmuxError

_T = TypeVar("_T")

_STEP_S = 0.001


class MonotonicClock(trio.abc.Clock):
    """trio's own clock has a random offset. This one is shared with hooks, and with the next server."""

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return time.monotonic()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - time.monotonic()


class Signal:
    """Wakes the tasks that wait for something to change."""

    def __init__(self) -> None:
        self._waiting = trio.lowlevel.ParkingLot()

    def notify(self) -> None:
        if self._waiting:
            self._waiting.unpark_all()

    async def wait(self) -> None:
        await self._waiting.park()

    async def until(self, holds: Callable[[], object]) -> None:
        while not holds():
            await self._waiting.park()


class Alarm:
    """A time to wake one task, which others can bring forward with no task switch."""

    def __init__(self) -> None:
        self._scope = trio.CancelScope()

    def ring_by(self, when: float | None) -> None:
        if when is not None and when < self._scope.deadline:
            self._scope.deadline = when

    async def wait(self) -> None:
        try:
            with self._scope:
                await trio.sleep_forever()
        finally:
            self._scope = trio.CancelScope()


class KeyedLocks:
    """One lock for each key, such as a session's uid. A lock exists only while it is in use."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, trio.StrictFIFOLock] = WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def holding(self, key: str) -> AsyncIterator[None]:
        lock = self._locks.setdefault(key, trio.StrictFIFOLock())
        async with lock:
            yield

    def is_held(self, key: str) -> bool:
        return (lock := self._locks.get(key)) is not None and lock.locked()


async def collect_in_steps(items: Iterable[_T]) -> list[_T]:
    """Lists items that are each quick to make, and lets other tasks run about every millisecond.

    A thread is worse for work that holds the interpreter's lock: the loop waits 5 ms for the lock after each system
    call.
    """
    collected, began = [], time.monotonic()
    for item in items:
        collected.append(item)
        if time.monotonic() > began + _STEP_S:
            await trio.lowlevel.checkpoint()
            began = time.monotonic()
    return collected


def timeout_seconds(timeout: float | None) -> float:
    """Checks a request's timeout. None means no limit."""
    if timeout is not None and not timeout >= 0:
        raise CcmuxError(f"{timeout} is not a timeout; give a number of seconds")
    return math.inf if timeout is None else timeout
