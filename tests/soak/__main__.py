"""usage: python -m tests.soak [--kills N] [--churn N] [--tasks N] [--seed N] [--only RUN]"""

import argparse
import os
import random

from tests.soak.runs import churn, crashes
from tests.soak.tasks import tasks_under_kills
from tests.support.mux import Mux

parser = argparse.ArgumentParser(description="Kills the server under load and under tasks, and churns sessions.")
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--churn", type=int, default=1000)
parser.add_argument("--tasks", type=int, default=200)
parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
runs = {
    "crashes": lambda mux: crashes(mux, options.kills, options.seed),
    "churn": lambda mux: churn(mux, options.churn),
    "tasks": lambda mux: tasks_under_kills(mux, options.tasks, options.kills, options.seed),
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
