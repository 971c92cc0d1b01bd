"""How soon the review of a large change opens, and how long its keys take."""

import time
from pathlib import Path

from tests.support.mux import CCMUX
from tests.support.repository import git, make_repository

_FILES, _CHANGED_LINES = 500, 50
"""Each changed line is one removed line and one added line, so the change has 50,000."""
_DARK = b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\\x1b]11;rgb:0000/0000/0000\x1b\\"
_FRAME_END = b"\x1b[?2026l"
_KEYS = [*"jjj   JJJlllGbbgf f/", "only_in_the_last_file", "\r", "/", "total", "\r", *"nnN/", "nowhere", "\r", "G"]


def _write(folder, factor):
    for number in range(_FILES):
        lines = (f'def f{n}(a):\n    total = a * {factor} + len("{number}")\n' for n in range(_CHANGED_LINES))
        last = "only_in_the_last_file = 1\n" * (factor > 1 and number == _FILES - 1)
        (folder / f"module{number:03}.py").write_text("".join(lines) + last)


def review(subject):
    mux = subject.mux
    make_repository(mux.folder)
    _write(mux.folder, 1)
    git(mux.folder, "add", "-A")
    git(mux.folder, "commit", "-m", "Add the modules")
    mux.new("cat", name="large", worktree="large")
    _write(Path(mux.info("large").worktree), 2)
    began = time.perf_counter()
    terminal = subject.terminal(CCMUX, "review", "large")
    terminal.send(_DARK)
    terminal.until(b"total", timeout=30)
    opened, slowest = time.perf_counter() - began, 0.0
    for key in _KEYS:
        terminal.drain(0.2)
        began = time.perf_counter()
        terminal.send(key.encode())
        terminal.until(_FRAME_END, timeout=10)
        slowest = max(slowest, time.perf_counter() - began)
    return {"review": opened * 1000, "review, key": slowest * 1000}
