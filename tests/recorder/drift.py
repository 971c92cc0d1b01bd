"""Records and scores the newest version of each agent and one about three months older, and prints one table."""

import argparse
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product
from pathlib import Path
from typing import NamedTuple

from tests.recorder.isolated import CHECKOUT, COLOURS, install, record
from tests.recorder.versions import NoVersions, versions_of
from tests.recorder.words import Words
from tests.support import scoring
from tests.support.setups import agent_names, setup_of

EXACT = 0.999
TRIES = 6
"""How many versions are tried, for the newest and for the older, until one can be installed."""
NOT_INSTALLED = "it cannot be installed, so another version stands in"


class Row(NamedTuple):
    agent: str
    version: str
    seed: str = ""
    size: str = ""
    exact: str = ""
    slips: str = ""
    result: str = ""


def verdict(score):
    return "pass" if score.exact >= EXACT and not score.slips else "FAIL"


def choices_for(wanted):
    name, _, version = wanted.partition("@")
    return [[version]] if version else versions_of(setup_of(name).install)


def install_one_of_each(name, choices):
    """Returns the folder of each version that was installed, and the versions that could not be."""
    folders, failed = {}, []
    for versions in choices:
        for version in [each for each in versions if each not in (*folders, *failed)][:TRIES]:
            if folder := install(name, version):
                folders[version] = folder
                break
            failed.append(version)
    return folders, failed


def check(wanted, options):
    """Returns a row for each recording of one agent, and for each version that could not be recorded."""
    name = wanted.partition("@")[0]
    try:
        choices = choices_for(wanted)
    except NoVersions as error:
        return [Row(name, "?", result=f"FAIL: its versions were not found: {error}")]
    if options.list:
        return [Row(name, versions[0], result="listed") for versions in choices]
    seed = random.randrange(1000) if options.seed is None else options.seed
    words, (folders, failed) = Words(seed), install_one_of_each(name, choices)
    windows = words.sample(list(zip((words.wide(), words.narrow()), COLOURS, strict=True)), 2)
    pairs = product(folders, windows) if options.both_sizes else zip(folders, windows, strict=False)
    takes = [(version, *window) for version, window in pairs]
    with ThreadPoolExecutor(2) as pool:
        paths = list(pool.map(lambda t: record(name, t[0], seed, *t[1:], options.into, folders[t[0]]), takes))
    result = NOT_INSTALLED if len(folders) == len(choices) else "FAIL: it cannot be installed"
    rows = [Row(name, version, result=result) for version in failed]
    for (version, (cols, lines), _), path in zip(takes, paths, strict=True):
        rows.append(scored(Row(name, version, str(seed), f"{cols}x{lines}"), path))
    return rows


def scored(row, path):
    if not path:
        return row._replace(result="FAIL: the scenario broke off")
    score = scoring.score_unnamed(path)
    print(f"{scoring.name_of(path)}: {score}", flush=True)
    return row._replace(exact=f"{score.exact:.2%}", slips=str(len(score.slips)), result=verdict(score))


def table(rows):
    rows = [[field.capitalize() for field in Row._fields], *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.recorder.drift", description=__doc__)
    parser.add_argument("agents", metavar="NAME[@VERSION]", nargs="*", help="files in tests/agents/; by default all")
    parser.add_argument("--both-sizes", action="store_true", help="record each version both wide and narrow")
    parser.add_argument("--jobs", type=int, choices=range(1, 9), default=1, help="how many agents to check at once")
    parser.add_argument("--list", action="store_true", help="only print the versions")
    parser.add_argument("--seed", type=int, help="chooses words, order and sizes; by default a new one for each agent")
    parser.add_argument("--into", type=Path, default=CHECKOUT / ".recordings", help="where the recordings go")
    options = parser.parse_args(arguments)
    for wanted in options.agents:
        setup_of(wanted.partition("@")[0])  # A wrong name ends the run before anything is recorded.
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = list(chain(*pool.map(lambda wanted: check(wanted, options), options.agents or agent_names())))
    print(f"\n{table(rows)}")
    return 0 if all(row.result in ("pass", "listed", NOT_INSTALLED) for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
