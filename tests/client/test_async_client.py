import inspect
import subprocess
import sys

import pytest
import trio

from ccmux.errors import CcmuxError, NotFound
from ccmux.events import SessionRenamed, Snapshot
from ccmux_client import AsyncClient, Client
from tests.support import ROOT
from tests.support.fake_agent import Fake
from tests.support.mux import wait_for

SCRIPT = """
from ccmux_client import AsyncClient, Client

async def main(client: AsyncClient) -> str:
    async for event in client.events(since=3):
        print(event.seq + 1)
    await client.send("a", 7)  # wrong
    await client.approve("a", ident="x")  # wrong
    number: int = (await client.new("claude")).name  # wrong
    Client().send("a", "b").anwser  # wrong
    return (await client.send("a", "hello", wait=True)).answer
"""


def test_both_clients_have_the_same_methods():
    def methods(kind):
        names = [name for name in vars(kind) if not name.startswith("_") and not name.endswith("close")]
        return {name: list(inspect.signature(getattr(kind, name)).parameters) for name in names}

    assert methods(AsyncClient) == methods(Client)


@pytest.mark.slow
def test_cancelled_calls_type_nothing_and_lose_no_event(mux):
    agent = Fake.start(mux)
    mux.client.send("a", "hold go")
    clients = mux.health().clients

    async def until(holds):
        await trio.to_thread.run_sync(wait_for, holds)

    async def main():
        async with AsyncClient() as client:
            async with trio.open_nursery() as nursery:
                for _ in range(50):  # more than trio's own threads, one of which `until` needs
                    nursery.start_soon(client.send, "a", "never")
                await until(lambda: mux.health().clients == clients + 50)
                nursery.cancel_scope.cancel()
            await until(lambda: mux.health().clients == clients)
            agent.let("go")
            assert (await client.send("a", "then", wait=True)).answer == "got 4: then"
            with pytest.raises(NotFound):
                await client.info("nobody")

            events = client.events(session="a")
            assert isinstance(await anext(events), Snapshot)
            with trio.move_on_after(0):
                await anext(events)
            await client.rename("a", "b")
            while not isinstance(await anext(events), SessionRenamed):
                pass  # the turn's snapshot and its tokens are reported whenever they are ready
        assert [event async for event in events] == []
        with pytest.raises(CcmuxError, match="closed"):
            await client.ls()

    trio.run(main)
    assert agent.log == ["hold go", "then"]


@pytest.mark.slow
@pytest.mark.long
def test_users_scripts_are_type_checked(tmp_path):
    pytest.importorskip("mypy")
    root = ROOT
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "script.py"]
    examples = sorted(root.glob("examples/*.py"))
    env = {"HOME": str(tmp_path), "MYPYPATH": str(root)}
    report = subprocess.run([*command, *examples], cwd=tmp_path, env=env, capture_output=True, text=True).stdout
    wrong = [f"script.py:{n}" for n, line in enumerate(SCRIPT.split("\n"), 1) if "# wrong" in line]
    assert [line.partition(": error")[0] for line in report.splitlines() if ": error" in line] == wrong, report
