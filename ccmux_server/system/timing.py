"""Ways to wait that cost nothing while nothing happens."""

import time
from collections.abc import Callable

import trio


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
