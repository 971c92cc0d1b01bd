import gzip
import json

import pytest

from ccmux.terminal.terminal import Terminal
from tests.shared.terminal.probe import needs_ghostty
from tests.support import ROOT

RECORDINGS = sorted((ROOT / "tests/recordings").glob("*/*.cast.gz"))


def shown(terminal):
    return [without_selectors(line) for line in terminal.screen.lines()], terminal.screen.position()


def written(terminal):
    return [line for line in without_selectors(terminal.text(history=True, join=True)).splitlines() if line]


def without_selectors(text):
    """Ghostty drops the selector of a text style after a character that has no other style, and pyte keeps it.

    It also drops the selector of the emoji style after a writing hand.
    """
    return text.replace("\ufe0e", "").replace("✍\ufe0f", "✍")


@pytest.mark.long
@needs_ghostty
@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_both_engines_show_the_same_at_every_step(path):
    header, *events = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    one, other = (Terminal(header["width"], header["height"], engine=engine) for engine in ("pyte", "ghostty"))
    for _, kind, data in events:
        for terminal in (one, other):
            if kind == "o":
                terminal.feed(data.encode())
            elif kind == "r":
                terminal.resize(*map(int, data.split("x")))
        if kind == "r" and shown(one) != shown(other):
            # Ghostty reflows spaces that were written at a row's end, and pyte drops them. Of an alternate screen that
            # gets too low, ghostty keeps the last rows and pyte the cursor's. Nothing else may differ.
            assert written(one) == written(other) or other.modes.alternate
            one = Terminal(other.cols, other.rows, engine="pyte")
            one.feed(other.checkpoint())
        assert shown(one) == shown(other)
    assert written(one) == written(other)
    assert (one.parse_errors, other.parse_errors) == (0, 0)
