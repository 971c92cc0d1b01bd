"""usage: python -m tests.soak [--kills N] [--churn N] [--tasks N] [--seed N] [--only RUN]"""

import argparse
import os
import random

from tests.soak.keys import typing_under_kills
from tests.soak.panes import panes_in_tmux
from tests.soak.runs import churn, crashes
from tests.soak.tasks import tasks_under_kills
from tests.support.mux import Mux
from tests.support.scoring import RECORDINGS

parser = argparse.ArgumentParser(description="Kills the server under load, churns sessions, and checks panes.")
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--churn", type=int, default=1000)
parser.add_argument("--tasks", type=int, default=200)
parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
runs = {
    "crashes": lambda mux: crashes(mux, options.kills, options.seed),
    "typing": lambda mux: typing_under_kills(mux, options.kills, options.seed),
    "churn": lambda mux: churn(mux, options.churn),
    "tasks": lambda mux: tasks_under_kills(mux, options.tasks, options.kills, options.seed),
    "panes": lambda mux: panes_in_tmux(mux, sorted(RECORDINGS.glob("*/*.cast.gz")), options.seed),
}
parser.add_argument("--only", choices=runs)
options = parser.parse_args()
print(f"seed {options.seed}", flush=True)

for run in [runs[options.only]] if options.only else runs.values():
    mux = Mux()
    os.environ.clear()
    os.environ.update(mux.env)
    try:
        print(run(mux), flush=True)
    finally:
        mux.close()
    assert " ERROR " not in mux.log, mux.log
