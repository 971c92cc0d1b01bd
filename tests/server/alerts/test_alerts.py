import pytest

from ccmux.events import Confirmation, SessionExited, StateChanged
from ccmux.states import State
from ccmux_server.alerts.alerts import AlertState


def alerts(steps, agent="claude"):
    """A step is a state, `ask:ID`, `echo` for mere output, `later`, or `exit:CODE` with a signal as a negative code."""
    alert_state, previous, now, found = AlertState(State.STARTING, False), State.STARTING, 0.0, []
    for word, _, detail in (step.partition(":") for step in steps.split()):
        if word == "later":
            now += 60
        elif word == "exit":
            code = int(detail) if detail else None
            killed = code is not None and code < 0
            event = SessionExited(at=now, exit_code=None if killed else code, signal=-code if killed else None)
            found.append(alert_state.exited(event))
        else:
            state = State({"ask": "awaiting_confirmation", "echo": "active"}.get(word, word))
            dialog = Confirmation(id=detail, kind="permission") if detail else None
            confidence = 0.4 if word == "echo" else 0.9
            fields = {"agent": agent, "confidence": confidence, "confirmation": dialog}
            found.append(alert_state.changed(StateChanged(at=now, state=state, previous=previous, **fields)))
            previous = state
    return " ".join(filter(None, found))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("idle idle", ""),
        ("idle thinking coding tool_use idle idle", "finished"),
        ("idle thinking unknown idle unknown idle", "finished"),
        ("idle thinking ask:a ask:a tool_use idle", "needs_input finished"),
        ("thinking ask:a unknown ask:a", "needs_input"),
        ("thinking ask ask:a", "needs_input"),
        ("thinking ask:a ask:b", "needs_input needs_input"),
        ("thinking ask:a idle", "needs_input"),
        ("thinking error error idle", "failed"),
        ("thinking error thinking error", "failed failed"),
        ("idle echo idle", ""),
        ("idle active echo idle", "finished"),
        ("thinking exited exit:0", "finished"),
        ("thinking idle exited exit:0", "finished"),
        ("idle exited exit:1", "failed"),
        ("thinking exited exit:-9", "failed"),
        ("thinking error exited exit:1", "failed"),
        ("thinking error later exited exit:1", "failed failed"),
        ("thinking exited exit:130", ""),
        ("thinking exited exit:", ""),
    ],
)
def test_each_dialog_turn_and_failure_is_told_once(steps, expected):
    assert alerts(steps) == expected


def test_a_program_that_is_no_agent_is_told_of_only_when_it_says_that_it_waits():
    assert alerts("active idle installing error ask:a", agent=None) == "needs_input"
