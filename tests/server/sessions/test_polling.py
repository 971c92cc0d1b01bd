"""When a session's processes and files are looked at, and which sessions share a thread for that."""

import threading
import time
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from ccmux.detect.observations import Foreground
from ccmux.detect.reading import Reading
from ccmux.states import State
from ccmux_server.sessions import poller, shared_worker
from ccmux_server.sessions.shared_worker import SharedWorker
from ccmux_server.system.beat import Beat
from ccmux_server.system.timing import MonotonicClock


def run_with_worker(test):
    async def main():
        worker = SharedWorker(Beat())
        async with trio.open_nursery() as nursery:
            nursery.start_soon(worker.run)
            with trio.fail_after(10):
                await test(worker, nursery)
            nursery.cancel_scope.cancel()

    trio.run(main, clock=MonotonicClock())


def test_calls_that_wait_together_share_a_thread_and_each_gets_its_own_outcome(monkeypatch):
    monkeypatch.setattr(shared_worker, "_MAX_BATCH_S", 60)
    threads, release = {}, threading.Event()

    async def test(worker, nursery):
        async def call(number):
            threads[number] = await worker.call(lambda: release.wait(10) and (number, threading.get_ident()))

        async def fail():
            with pytest.raises(ZeroDivisionError):
                await worker.call(lambda: 1 / 0)

        async with trio.open_nursery() as calls:
            calls.start_soon(fail)
            for number in range(3):
                calls.start_soon(call, number)
            await trio.testing.wait_all_tasks_blocked()
            release.set()

    run_with_worker(test)
    assert threads == {number: (number, threads[0][1]) for number in range(3)}


def test_a_call_that_hangs_holds_up_neither_the_call_before_it_nor_the_call_after_it():
    release, answered = threading.Event(), trio.open_memory_channel(3)

    async def test(worker, nursery):
        async def call(function):
            answered[0].send_nowait(await worker.call(function))

        async with trio.open_nursery() as calls:
            worker._beat._serving = True  # so that all three are queued, in this order, before the thread starts
            for function in (lambda: "before", lambda: release.wait(20) and "slow", lambda: "after"):
                calls.start_soon(call, function)
                await trio.testing.wait_all_tasks_blocked()
            nursery.start_soon(worker._beat.run)
            assert {await answered[1].receive(), await answered[1].receive()} == {"before", "after"}
            release.set()
            assert await answered[1].receive() == "slow"

    try:
        run_with_worker(test)
    finally:
        release.set()


def test_a_waiting_agent_that_only_animates_is_polled_slowly_until_something_happens(monkeypatch):
    clock = SimpleNamespace(now=time.monotonic())
    monkeypatch.setattr(poller, "time", SimpleNamespace(monotonic=lambda: clock.now))
    detector = SimpleNamespace(
        agent="claude", agent_pid=None, confirmation=None, setting_up=False, waits_for_sandbox=False
    )
    conversation = SimpleNamespace(
        has_unread=False, behind=False, tool_calls=None, poll=lambda: None, follow=lambda *_: None
    )

    def show(state):
        detector.reading = Reading(state=state, confidence=1, source="screen", why="")

    async def test(worker, nursery):
        foreground = SimpleNamespace(read=lambda: (Foreground(()), None))
        polling = poller.ProcessPoller(foreground, conversation, detector, lambda _: None, worker)

        async def pause_after_polls(count):
            """Output never stops. Returns the time from the last of so many polls to the next."""
            for _ in range(count):
                clock.now = max(clock.now, polling.deadline)
                await polling.poll(processes=lambda: True, now=True)
                polling.want_poll(clock.now)
            return polling.deadline - clock.now

        quick, slow = pytest.approx(0.25), pytest.approx(0.875, abs=0.126)
        show(State.AWAITING_CONFIRMATION)
        assert await pause_after_polls(3) == quick
        assert await pause_after_polls(4) == slow
        polling.schedule_poll(clock.now)  # as after a key or a hook
        assert await pause_after_polls(0) == quick
        assert await pause_after_polls(7) == slow
        show(State.IDLE)
        assert await pause_after_polls(0) == quick
        show(State.THINKING)
        assert await pause_after_polls(1) == slow
        detector.agent = None
        assert await pause_after_polls(7) == quick

    run_with_worker(test)
