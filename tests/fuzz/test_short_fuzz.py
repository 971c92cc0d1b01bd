"""A few seeded seconds of each loader's fuzz target: real files, with pieces changed, dropped and swapped."""

import random

import pytest

from tests.fuzz import targets

PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\n\t :-[]{}&*!|>'\"#%?,\\("),
    b"null",
    b"1e999",
    b"-1",
    b".nan",
    b"\\ud800",
]


def mutated(data, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(data) + 1)
        borrowed = data[(other := chance.randrange(len(data) + 1)) : other + chance.randint(1, 40)]
        piece = chance.choice([b"", borrowed, chance.choice(PIECES)])
        data = data[:start] + piece + data[start + chance.choice([0, 1, 4, 30]) :]
    return data


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rounds"), [("rules", 800), ("config", 1500), ("status", 3000)])
@pytest.mark.long
def test_a_loader_takes_a_broken_file_or_names_its_fault(name, rounds):
    chance, loader = random.Random(name), targets.LOADERS[name]
    outcomes = {loader.check(mutated(chance.choice(loader.samples), chance)) for _ in range(rounds)}
    assert outcomes == {"loaded", "refused"}
