from itertools import permutations

from ccmux.events import SessionInfo
from ccmux.formats import projects
from ccmux.states import State


def status(state, confidence=0.9, at=100.0, project="/p"):
    info = SessionInfo(name="a", uid="u", state=State(state), confidence=confidence, project=project)
    return projects.session_status(info, at, 0)


def test_the_most_urgent_wins_then_the_most_confident_then_the_newest():
    ranked = [
        status("awaiting_confirmation", 0.4, at=1),
        status("error", 0.4),
        status("installing", 0.99, at=1),
        status("thinking", 0.9, at=100.5),
        status("tool_use", 0.9, at=100),
        status("idle", 0.4),
        status("starting", 0.0),
        status("exited", 1.0),
    ]
    for first in range(len(ranked)):
        for order in permutations(ranked[first : first + 3]):
            assert projects.by_project(order) == {"/p": ranked[first]}


def test_each_project_has_its_own_status():
    one, other = status("idle", project="/p/worktree"), status("error")
    assert list(projects.by_project([one, other]).items()) == [("/p", other), ("/p/worktree", one)]


def test_every_state_is_one_of_the_five_that_readers_know():
    assert {state.value: (status(state).state, status(state).needs_input) for state in State} == {
        **dict.fromkeys(("starting", "unknown", "exited"), ("unknown", False)),
        **dict.fromkeys(("thinking", "coding", "tool_use", "active"), ("active", False)),
        **{state: (state, False) for state in ("idle", "error", "installing")},
        "awaiting_confirmation": ("idle", True),
    }


def test_a_time_is_rfc_3339_in_utc():
    assert projects.timestamp(1761550891.9996) == "2025-10-27T07:41:32.000Z"
