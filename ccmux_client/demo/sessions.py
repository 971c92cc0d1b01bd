"""The sessions of the demo. `scripts/record_demo.py` makes their recordings."""

import os
from typing import NamedTuple

RECORDINGS = os.path.join(os.path.dirname(__file__), "recordings")
SIZE = 80, 24
DIALOG_OPEN_S = 1.5
"""How long each dialog stood open in its recording."""


class DemoSession(NamedTuple):
    """`refusals` are the keys, besides Esc, that refuse the recording's dialog."""

    recording: str
    agent: str
    project: str
    branch: str
    refusals: str = ""


DEMO_SESSIONS = {
    "rounding": DemoSession("rounding", "claude", "shop", "fix-rounding", "3"),
    "search": DemoSession("search", "claude", "shop", "better-search"),
    "orders": DemoSession("index", "claude", "shop", "orders-index", "4"),
    "flaky-tests": DemoSession("flaky", "codex", "billing", "main", "3n"),
    "cache": DemoSession("cache", "claude", "site", "main", "34"),
    "handbook": DemoSession("readme", "aider", "site", "main"),
}


TRANSCRIPT_FOLDERS = {"claude": ".claude"}
"""The agents whose transcript the player imitates, each with its folder under `HOME`."""
