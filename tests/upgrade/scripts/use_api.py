"""A script written for the first release's Python API. Do not adapt it to a later one.

Its argument starts the name of each session that it makes.
"""

import contextlib
import os
import sys
from pathlib import Path

import trio

from ccmux import errors, events
from ccmux.detect import ClaudeDetector, ClaudeSessionInfo, ClaudeState, ClaudeStateChange
from ccmux.states import State
from ccmux_client import Answered, AsyncClient, Client, Turn


@contextlib.contextmanager
def raises(kind):
    try:
        yield
    except errors.CcmuxError as error:
        assert isinstance(error, kind), repr(error)
    else:
        raise AssertionError(f"no {kind.__name__}")


class Awaited:
    """Lets one function drive both clients."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        async def call(*args, **options):
            return getattr(self.client, name)(*args, **options)

        return call


async def drive(client, name):
    info = await client.new(["fake", f"log={name}"], name=name, cwd=Path.cwd(), env=os.environ, size=(90, 30))
    assert isinstance(info, events.SessionInfo)
    assert (await client.wait(name, [State.IDLE], timeout=30)).agent == "fake"
    assert info.uid in [one.uid for one in await client.ls()]

    await client.keys(name, "Enter", literal=True)
    turn = await client.send(name, "hello", wait=True, replace=True, timeout=30)
    assert isinstance(turn, Turn)
    assert "got 5: hello" in turn.answer
    assert "got 5: hello" in await client.read(name, history=True)

    with raises(errors.NeedsConfirmation):
        await client.send(name, "run make", wait=True)
    asked = (await client.info(name)).confirmation
    assert isinstance(asked, events.Confirmation)
    assert (asked.kind, asked.subject, asked.options[2]) == ("permission", "make", events.Option("Yes", "yes"))
    assert isinstance(await client.approve(name, id=asked.id), Answered)
    assert "Yes" in (await client.result(name, timeout=30)).answer

    await client.send(name, "run rm")
    await client.wait(name, "awaiting_confirmation", timeout=30)
    await client.deny(name)
    assert "No" in (await client.result(name)).answer
    await client.send(name, "ask")
    await client.wait(name, "awaiting_confirmation", timeout=30)
    await client.answer(name, "Red wine")
    assert "Red wine" in (await client.result(name)).answer

    with raises(errors.TurnFailed):
        await client.send(name, "fail badly", wait=True)
    await client.send(name, "hold never")
    assert (await client.info(name)).state.busy
    with raises(errors.TimedOut):
        await client.wait(name, State.EXITED, timeout=0.01)
    await client.interrupt(name)
    with raises(errors.SessionEnded):
        await client.send(name, "quit", wait=True, replace=True)

    assert [one.uid for one in await client.resume(name)] == [info.uid]
    assert (await client.rename(name, f"{name}-renamed")).name == f"{name}-renamed"
    assert await client.kill(info.uid) is None
    with raises(errors.NotFound):
        await client.info(info.uid)
    return info.uid


def check_events(logged, uid):
    kinds = {type(event) for event in logged if isinstance(event, events.SessionEvent) and event.uid == uid}
    assert kinds >= {events.SessionStarted, events.StateChanged, events.SessionExited, events.SessionRenamed}
    assert events.SessionRemoved in kinds


async def use_client(name):
    with Client(home=os.environ["CCMUX_HOME"]) as client:
        with contextlib.closing(client.events()) as stream:
            snapshot = next(stream)
        assert isinstance(snapshot, events.Snapshot)
        uid = await drive(Awaited(client), name)
        check_events(list(client.events(since=snapshot.seq, follow=False)), uid)
        assert client.problems == ()
    client.close()


async def use_async_client(name):
    async with AsyncClient() as client:
        async with client.events() as stream:
            snapshot = await anext(stream)
        uid = await drive(client, name)
        check_events([event async for event in client.events(since=snapshot.seq, follow=False)], uid)
        assert client.problems == ()
    await client.aclose()


def use_detector():
    detector, rule = ClaudeDetector(cols=60, rows=20), "─" * 60
    changes = detector.feed(f"\x1b[?2004h{rule}\r\n❯\xa0\r\n{rule}\r\n  ? for shortcuts".encode(), 0.0)
    while detector.state is not ClaudeState.Idle:
        changes += detector.wake(detector.deadline)
    assert isinstance(changes[-1], ClaudeStateChange)
    assert changes[-1].state == State.IDLE
    assert detector.resize(60, 24, 10.0) == detector.typed(b"x", 11.0) == []
    detector.hook({"hook_event_name": "SessionStart", "session_id": "one"}, 12.0)
    changes = detector.feed(b"\x1b]7501;state=working\x1b\\", 13.0) + detector.wake(13.2)
    assert [change.state for change in changes] == [ClaudeState.Thinking]
    assert isinstance(detector.info, ClaudeSessionInfo)
    assert (events.Usage(1, 2, 3, 4) + events.Usage(output_tokens=5) - events.Usage(1)).total == 14


trio.run(use_client, f"{sys.argv[1]}-blocking")
trio.run(use_async_client, f"{sys.argv[1]}-async")
use_detector()
print("done")
