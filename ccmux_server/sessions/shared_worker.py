"""Makes the short blocking calls of many sessions in one worker thread, while the beat pauses.

Threads that run side by side pass the interpreter's lock back and forth at each system call, which costs more than the
calls themselves. A call that turns out to be slow keeps its thread, and the other calls go on in another.
"""

import contextlib
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import trio

from ccmux_server.system.beat import Beat
from ccmux_server.system.health import logging_faults
from ccmux_server.system.timing import Alarm, Signal

_MAX_BATCH_S = 0.02

Value = TypeVar("Value")


class _SharedCall:
    def __init__(self, function: Callable[[], object]) -> None:
        self.function = function
        self.value: Any = None
        self.error: Exception | None = None
        self.done = trio.Event()


class SharedWorker:
    def __init__(self, beat: Beat) -> None:
        self._beat = beat
        self._waiting: deque[_SharedCall] = deque()
        self._finished: deque[_SharedCall] = deque()
        self._queued = Signal()

    async def call(self, function: Callable[[], Value]) -> Value:
        """Returns what `function` returns. If this is cancelled, the function still runs, and its result is dropped."""
        self._waiting.append(call := _SharedCall(function))
        self._queued.notify()
        await call.done.wait()
        if call.error:
            raise call.error
        value: Value = call.value
        return value

    async def run(self) -> None:
        token = trio.lowlevel.current_trio_token()

        def report_end(batch_over: Alarm, _: object) -> None:
            with contextlib.suppress(trio.RunFinishedError):
                token.run_sync_soon(self._note_end_of_thread, batch_over)

        while True:
            await self._queued.until(lambda: self._waiting)
            await self._beat.wait_for_pause()
            until, batch_over = time.monotonic() + _MAX_BATCH_S, Alarm()
            batch_over.ring_by(until)
            with logging_faults("starting a worker thread"):
                trio.lowlevel.start_thread_soon(partial(self._work, until), partial(report_end, batch_over))
            await batch_over.wait()
            self._hand_out_results()

    def _note_end_of_thread(self, batch_over: Alarm) -> None:
        self._hand_out_results()
        batch_over.ring_by(0)

    def _hand_out_results(self) -> None:
        while self._finished:
            self._finished.popleft().done.set()

    def _work(self, until: float) -> None:
        """Runs in the thread. It takes no further call after `until`, when `run` hands out what is finished."""
        while True:
            try:
                call = self._waiting.popleft()
            except IndexError:
                return
            try:
                call.value = call.function()
            except Exception as error:
                call.error = error
            self._finished.append(call)
            if time.monotonic() >= until:
                return
