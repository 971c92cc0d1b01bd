"""Which blocking calls share a thread, and that a slow one holds up no other."""

import threading

import pytest
import trio
import trio.testing

from ccmux_server.sessions import shared_worker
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
