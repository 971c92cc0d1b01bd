"""Prints a recording's screen in each labelled interval, or at the given seconds.

python -m tests.recorder.screens RECORDING [SECONDS…]
"""

import sys
from pathlib import Path

from ccmux.detect.replay import RecordedResize
from ccmux.formats.recording import read_recording
from ccmux.terminal.terminal import Terminal
from tests.support.scoring import truth_of


def main(path, *seconds):
    recording, spans = read_recording(path), truth_of(Path(path))["intervals"]
    terminal, events = Terminal(recording.cols, recording.rows, history=0), recording.events[::-1]
    near_ends = [max(span["from"], span["to"] - 0.1) for span in spans if span["note"] != "changing over"]
    for moment in sorted(map(float, seconds)) or near_ends:
        while events and events[-1][0] <= moment:
            match events.pop()[1]:
                case bytes(output):
                    terminal.feed(output)
                case RecordedResize(cols=cols, rows=rows):
                    terminal.resize(cols, rows)
        span = next((span for span in spans if moment < span["to"]), spans[-1])
        print(f"=== {moment:.2f}s {'/'.join(span['accept'])}: {span['note']} (title {terminal.title!r})")
        print(terminal.text())


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
