"""Costly output is scanned and saved in small steps, with the same result. The benchmark has the times."""

import random

import pytest
import trio

from ccmux.terminal.terminal import Terminal
from ccmux_server.keeper import backup
from tests.shared.terminal.probe import ENGINES, fed, seen

ASKS = "\x1b[6n"
CELLS = ("x", "日", "e\u0301", " ")


def colourful(cells):
    chance = random.Random(cells)
    return "".join(f"\x1b[38;2;{n % 256};{n // 256};0m{chance.choice(CELLS)}" for n in range(cells))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "body", [colourful(500), f"x{ASKS}" * 2000, colourful(500) + ASKS], ids=["colours", "asks", "late"]
)
@pytest.mark.parametrize("ending", ["\x1b[?2026lafter", ""], ids=["ended", "released"])
def test_a_long_frame_is_scanned_in_slices(engine, body, ending):
    data = f"before\x1b[?2026h{body}{ending}".encode()
    whole, sliced = Terminal(20, 5, engine=engine), Terminal(20, 5, engine=engine)
    expected = whole.feed(data).then(whole.release())
    sliced.max_slice_bytes, results, restored = 100, [], None
    for start in range(0, len(data) + 100, 100):
        results.append(sliced.feed(data[start : start + 100]) if start < len(data) else sliced.release())
        while sliced.behind:
            if restored is None and len(results) % 7 == 0:
                restored = Terminal(20, 5, engine=engine)
                restored.feed(sliced.checkpoint() + data[start + 100 :])
            results.append(sliced.feed(b""))
    assert max(len(result.passthrough) for result in results) < 300
    assert b"".join(result.answers for result in results) == expected.answers
    assert seen(sliced) == seen(restored) == seen(whole)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("screen", ["", "\x1b[?1049hover"])
def test_a_checkpoint_lets_others_run_and_keeps_one_long_line_whole(engine, screen, monkeypatch):
    terminal = fed(engine, f"first\r\n\r\n{colourful(2500)}\r\nlast{screen}", cols=20, rows=5)
    sent, shown = [], []

    class Keeper:
        unsent = 0

        def send(self, tag, entry, **fields):
            sent.append(entry)

    async def watch():
        while not sent:
            shown.append(terminal.text())
            await trio.lowlevel.checkpoint()

    async def save():
        saving = backup.ScreenBackup("uid", Keeper())
        saving.deadline = 0
        async with trio.open_nursery() as nursery:
            nursery.start_soon(watch)
            await saving.checkpoint_if_due(terminal, 1)

    monkeypatch.setattr(backup, "_MAX_STEP_S", 0)
    trio.run(save)
    assert len(shown) > 5
    assert set(shown) == {terminal.text()}
    restored = fed(engine, backup.read_checkpoint(sent[0])[1].decode(), cols=20, rows=5)
    assert restored.text(history=True) == terminal.text(history=True)
    assert seen(restored) == seen(terminal)
    restored.feed(b"\x1b[?1049l")
    assert restored.text(history=True, join=True).count("\n") <= 4
