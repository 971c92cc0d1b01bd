"""usage: python -m tests.soak [--kills N] [--churn N] [--seed N]"""

import argparse
import os
import random

from tests.soak.runs import churn, crashes
from tests.support.mux import Mux

parser = argparse.ArgumentParser(description="Kills the server under load, then starts and kills many sessions.")
parser.add_argument("--kills", type=int, default=100)
parser.add_argument("--churn", type=int, default=1000)
parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
options = parser.parse_args()
print(f"seed {options.seed}", flush=True)

for run in (lambda mux: crashes(mux, options.kills, options.seed), lambda mux: churn(mux, options.churn)):
    mux = Mux()
    os.environ.clear()
    os.environ.update(mux.env)
    try:
        print(run(mux), flush=True)
    finally:
        mux.close()
    assert " ERROR " not in mux.log, mux.log
