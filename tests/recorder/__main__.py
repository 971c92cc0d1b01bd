"""Installs an agent, records the standard scenario in a wide and a narrow window, and scores ccmux's detection."""

import argparse
import os
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

from ccmux.base.limits import check_size
from ccmux.errors import CcmuxError
from tests.recorder.isolated import CHECKOUT, record
from tests.recorder.words import Words
from tests.support import scoring
from tests.support.setups import setup_of


def size(text):
    if not re.fullmatch(r"\d+x\d+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 120x36")
    cols, rows = map(int, text.split("x"))
    try:
        check_size(cols, rows)
    except CcmuxError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return cols, rows


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.recorder", description=__doc__)
    parser.add_argument("agent", metavar="NAME[@VERSION]", help="a file in tests/agents/; by default at its version")
    parser.add_argument("--seed", type=int, default=random.randrange(1000), help="chooses words, order and sizes")
    parser.add_argument("--size", type=size, action="append", metavar="COLSxROWS", help="in place of the seed's two")
    parser.add_argument("--into", type=Path, default=CHECKOUT / ".recordings", help="tests/recordings keeps them")
    options = parser.parse_args()

    name, _, version = options.agent.partition("@")
    setup, words = setup_of(name), Words(options.seed)
    agents = Path(os.environ.get("CCMUX_TEST_AGENTS", CHECKOUT / ".agents")).absolute()
    version = version or setup.version
    if version != setup.version:
        agents /= f"versions/{version}"
    if subprocess.run([sys.executable, CHECKOUT / "scripts/install-agents", agents, f"{name}@{version}"]).returncode:
        return 1

    folder = options.into.absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    sizes = options.size or [words.wide(), words.narrow()]
    stems = {(cols, rows): folder / f"{version}-seed{options.seed}-{cols}x{rows}" for cols, rows in sizes}
    print(f"Recording {', '.join(stem.name for stem in stems.values())} in {folder}: about three minutes", flush=True)
    # Some agents draw another interface with fewer colours. A session of ccmux's has them all.
    takes = zip(stems, cycle(("truecolor", "256")), stems.values(), strict=False)
    with ThreadPoolExecutor(2) as pool:
        whole = list(pool.map(lambda take: record(name, version, options.seed, *take, agents), takes))
    return scoring.main([Path(f"{stem}.cast.gz") for stem in stems.values()]) if all(whole) else 1


sys.exit(main())
