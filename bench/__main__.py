"""Measures ccmux beside tmux and other peers, and prints tables.

It needs Linux, tmux, and a machine with nothing else to do. docs/performance.md gives the method.
"""

import argparse
import platform
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench import conversations, measures, panes, requests, review, sandbox, snapshots, stalls, table, web
from bench.subjects import Ccmux, peer

BESIDE_PEERS = {
    "echo": measures.echo,
    "floods": measures.floods,
    "claudes": measures.claudes,
    "mixed": measures.mixed,
    "idle": measures.idle,
    "memory": measures.memory,
    "tab_echo": panes.tab_echo,
    "pane_echo": panes.pane_echo,
    "pane_cpu": panes.pane_cpu,
}
ALONE = {
    "dialogs": measures.dialogs,
    "frames": measures.frames,
    "many": measures.many,
    "ls": measures.ls,
    "dashboard": measures.dashboard,
    "stalls": stalls.stalls,
    "snapshots": snapshots.snapshots,
    "sandbox": sandbox.sandbox,
    "web": web.web,
    "requests": requests.requests,
    "review": review.review,
    "conversations": conversations.conversations,
}
MEASURES = BESIDE_PEERS | ALONE

parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
parser.add_argument("--engine", choices=["ghostty", "pyte"], default="ghostty")
parser.add_argument("--peer", action="append", default=[], metavar="PROGRAM", help="another tmux, or zellij")
parser.add_argument("--runs", type=int, default=3, help="how often to take each measure (default 3)")
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}")
options = parser.parse_args()
if unknown := set(options.measures) - set(MEASURES):
    parser.error(f"no such measure: {unknown.pop()}")
subjects = {"ccmux": partial(Ccmux, options.engine)} | dict(map(peer, ["tmux", *options.peer]))
figures = {name: defaultdict(list) for name in subjects}

for measure in options.measures or MEASURES:
    names = list(subjects) if measure in BESIDE_PEERS else ["ccmux"]
    for run in range(options.runs):
        first = run % len(names)  # each run begins with another, so that none always has the warm machine
        for name in names[first:] + names[:first]:
            with subjects[name]() as subject:
                found = MEASURES[measure](subject)
            for key, value in found.items():
                figures[name][key].append(value)
            print(name, {key: round(value, 3) for key, value in found.items()}, file=sys.stderr, flush=True)

cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), ": ?")
print(f"{cpu.partition(': ')[2]}, Python {platform.python_version()}, {options.engine}, {options.runs} runs")
for text in table.tables(figures, "ccmux"):
    print(f"\n{text}")
