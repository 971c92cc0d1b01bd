"""Orders the tests of a parallel run, so that no costly set-up is repeated and no worker is left to finish alone.

Tests that share a set-up form a group, which one worker runs in the usual order. Groups start early, the other slow
tests follow, and the quick tests come last. Each of these is shuffled, the same way in every run, so that tests that
compute run beside tests that wait.
"""

import zlib

import pytest

_GROUPS_START_WITHIN = 0.2
"""A share of the slow tests."""


def order_for_workers(items):
    places = {}
    for item in items:
        group = _group_of(item)
        place = zlib.crc32((group or item.nodeid).encode()) / 2**32
        if group:
            item.add_marker(pytest.mark.xdist_group(group))
            places[item] = place * _GROUPS_START_WITHIN
        else:
            places[item] = place + (not (item.get_closest_marker("slow") or item.get_closest_marker("long")))
    items.sort(key=places.get)


def _group_of(item):
    """A process keeps each recording that it has replayed, and a module's fixture for each of its parameters."""
    if item.path.parent.name == "patterns" or item.path.name == "test_choosing.py":
        return "patterns"
    shared = [name for name, (*_, last) in item._fixtureinfo.name2fixturedefs.items() if last.scope == "module"]
    if not shared:
        return None
    indices = item.callspec.indices if hasattr(item, "callspec") else {}
    return "-".join([item.path.stem, *(str(indices[name]) for name in shared if name in indices)])
