"""Shows how far a pytest run has come, and whether it failed."""

import os
import re
from collections.abc import Sequence

from ccmux.detect import Frame, Process, State, Status

PROGRESS = re.compile(r"\[ *(\d+%)\]$")
SUMMARY = re.compile(r"^=+ (\d+ \w+(?:, \d+ \w+)*) in [\d.]+s")


class PytestAnalyzer:
    name = "pytest"

    def match(self, frame: Frame, processes: Sequence[Process]) -> bool:
        return any(os.path.basename(word) == "pytest" for process in processes for word in program(process))

    def parse(self, frame: Frame) -> Status | None:
        for line in reversed(frame.lines):
            if summary := SUMMARY.match(line):
                failed = "failed" in summary[1] or "error" in summary[1]
                return Status(State.ERROR if failed else State.IDLE, summary[1])
            if progress := PROGRESS.search(line):
                # One test may print nothing for a long time.
                return Status(State.ACTIVE, f"testing, {progress[1]}", ttl_seconds=60)
        return None


def program(process: Process) -> Sequence[str]:
    """The words that may name the program: `pytest`, `python pytest` or `python -m pytest`."""
    return process.argv[:3] if process.argv and "python" in process.argv[0] else process.argv[:1]
