"""The sessions of the demo. `scripts/record_demo.py` makes their recordings."""

import os
from typing import NamedTuple

RECORDINGS = os.path.join(os.path.dirname(__file__), "recordings")
SIZE = 80, 24
DIALOG_SECONDS = 1.5
"""How long each dialog stood open in its recording."""


class Part(NamedTuple):
    """`refusals` are the keys, besides Esc, that refuse the recording's dialog."""

    recording: str
    agent: str
    project: str
    branch: str
    refusals: str = ""


CAST = {
    "rounding": Part("rounding", "claude", "shop", "fix-rounding", "3"),
    "search": Part("search", "claude", "shop", "better-search"),
    "orders": Part("index", "claude", "shop", "orders-index", "4"),
    "flaky-tests": Part("flaky", "codex", "billing", "main", "3n"),
    "cache": Part("cache", "claude", "site", "main", "34"),
    "handbook": Part("readme", "aider", "site", "main"),
}
