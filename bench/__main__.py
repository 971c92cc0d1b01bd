"""usage: python -m bench [--engine ghostty|pyte] [MEASURE...]    Measures ccmux beside tmux, and prints a table.

It needs Linux, tmux, and a machine with nothing else to do. docs/performance.md gives the method.
"""

import argparse
import platform
import subprocess
import sys
from pathlib import Path

from bench import measures, stalls, web
from bench.subjects import Ccmux, Tmux

WITH_TMUX = ("echo", "floods", "claudes", "mixed", "idle", "memory")
MEASURES = {
    **{name: getattr(measures, name) for name in (*WITH_TMUX, "dialogs", "frames", "scale", "ls", "dashboard")},
    "stalls": stalls.stalls,
    "web": web.web,
}


def at_most(limit):
    return f"at most {limit}", lambda ours, tmux: ours <= limit


def times_tmux(factor, *, most=False):
    text = f"at {'most' if most else 'least'} {f'{factor} of ' if factor != 1 else ''}tmux's"
    return text, lambda ours, tmux: ours <= factor * tmux if most else ours >= factor * tmux


ROWS = {
    "echo": ("Key to echo, 50 keys a second, median (ms)", *times_tmux(3.5, most=True)),
    "echo, quick": ("Key to echo, keys back to back, median (ms)", *times_tmux(3.5, most=True)),
    "echo in a flood": ("Key to echo beside a flood, 99th percentile (ms)", *at_most(20)),
    **{
        f"{kind} {mode}": (f"Flood, {kind}, {mode} (MB/s)", *times_tmux(factor))
        for mode, factor in (("detached", 1), ("attached", 0.8))
        for kind in ("plain", "coloured", "TUI")
    },
    "dialog": ("Dialog to event, 20 busy agents, 95th percentile (ms)", *at_most(50)),
    "frame": ("Detection for a frame of Claude, median (ms)", *at_most(1)),
    "frame, all": ("The same over all five agents (ms)", *at_most(1)),
    "replaying": ("50 replaying Claudes (% of a core each)", *at_most(0.5)),
    "replaying, all": ("The same, ten of each agent (% of a core each)", *at_most(0.5)),
    "idle": ("50 idle sessions (% of a core in all)", *at_most(0.1)),
    "memory": ("Memory with one session (MiB)", *at_most(80)),
    "memory, a session": ("Memory for a session with a full history (MiB)", *at_most(12)),
    "scale": ("CPU for each of 200 sessions, against 20", *at_most(1)),
    "scale, memory": ("Memory for each of 200 sessions, against 20", *at_most(1)),
    "stall, diff": ("Longest stall of the loop during a diff of 29 MB (ms)", *at_most(50)),
    "stall, hook": ("The same during a git hook of 6 s (ms)", *at_most(50)),
    "stall, transcript": ("The same while a transcript of 200 MB is read (ms)", *at_most(50)),
    "ls": ("`ccmux ls` (bare Python starts)", *at_most(8)),
    "ls, config": ("The same with a config file", *at_most(8)),
    "dashboard": ("A change reaches the dashboard, 50 busy sessions, 95th percentile (ms)", *at_most(200)),
    "dashboard, CPU": ("The dashboard meanwhile (% of a core)", *at_most(15)),
    "web": ("A dialog reaches the open web page, 50 busy sessions, 95th percentile (ms)", *at_most(200)),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--engine", action="append", choices=["ghostty", "pyte"])
parser.add_argument("measures", nargs="*", metavar="MEASURE", help=f"any of {', '.join(MEASURES)}")
options = parser.parse_args()
if unknown := set(options.measures) - set(MEASURES):
    parser.error(f"no such measure: {unknown.pop()}")
engines = options.engine or ["ghostty", "pyte"]
figures = {name: {} for name in ("tmux", *engines)}

for measure in options.measures or MEASURES:
    for name in figures if measure in WITH_TMUX else engines:
        with Tmux() if name == "tmux" else Ccmux(name) as subject:
            found = MEASURES[measure](subject)
        figures[name] |= found
        print(name, {key: round(value, 3) for key, value in found.items()}, file=sys.stderr, flush=True)

cpu = next((line for line in Path("/proc/cpuinfo").read_text().splitlines() if "model name" in line), ": ?")
tmux = subprocess.run(["tmux", "-V"], capture_output=True, text=True, check=True).stdout.strip()
print(f"{cpu.partition(': ')[2]}, Python {platform.python_version()}, {tmux}\n")
print(f"| Benchmark | Target | {' | '.join(figures)} | Met with {engines[0]} |\n{'| --- ' * (len(figures) + 3)}|")
for key, (label, target, holds) in ROWS.items():
    if key in figures[engines[0]]:
        cells = " | ".join(f"{found[key]:.3g}" if key in found else "" for found in figures.values())
        met = holds(figures[engines[0]][key], figures["tmux"].get(key))
        print(f"| {label} | {target} | {cells} | {'yes' if met else 'no'} |")
