"""Installs an agent, records the standard scenario in a wide and a narrow window, and scores ccmux's detection."""

import argparse
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

from ccmux.base.limits import check_size
from ccmux.errors import CcmuxError
from tests.recorder.isolated import CHECKOUT, COLOURS, install, record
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
    version, words = version or setup_of(name).version, Words(options.seed)
    if not (agents := install(name, version)):
        return 1
    takes = zip(dict.fromkeys(options.size or [words.wide(), words.narrow()]), cycle(COLOURS), strict=False)
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda take: record(name, version, options.seed, *take, options.into, agents), takes))
    return scoring.main(paths) if all(paths) else 1


sys.exit(main())
