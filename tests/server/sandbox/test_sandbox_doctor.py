"""`ccmux doctor` tries to make a sandbox."""

import re

import pytest


def finding(mux):
    return re.search(r"^(\w+) +sandbox +(.*)", mux.run("doctor", code=None).stdout, re.M).groups()


@pytest.mark.slow
@pytest.mark.long
def test_a_bubblewrap_that_fails_is_a_note_with_its_cause_and_a_fault_once_a_worktree_needs_it(mux, box):
    assert finding(mux)[0] == "ok"
    broken = mux.script("bwrap", "echo 'No permissions to create new namespace' >&2; exit 1")
    level, text = finding(mux)
    assert level == "note"
    assert "No permissions to create new namespace" in text
    broken.rename(aside := mux.root / "broken")
    box.sh("true")
    aside.rename(broken)
    assert finding(mux)[0] == "fault"
