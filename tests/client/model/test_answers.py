from unittest.mock import Mock

from ccmux.events import Confirmation, SessionInfo
from ccmux.states import State
from ccmux_client.model import answers


def test_a_request_is_approved_only_once_it_has_been_shown_long_enough_and_in_full(monkeypatch):
    clock, client, guard = Mock(), Mock(), answers.AnswerGuard()
    monkeypatch.setattr(answers, "time", clock)
    clock.monotonic.return_value = 0
    assert guard.check("deny", seen_in_full=True) == "none"
    request = Confirmation(id="7", kind="permission")
    guard.show(SessionInfo(name="a", uid="u", state=State.AWAITING_CONFIRMATION, confirmation=request))
    assert guard.check("deny", seen_in_full=True) == "too soon"
    clock.monotonic.return_value = 1
    assert guard.check("approve", seen_in_full=False) == guard.check(1, seen_in_full=False) == "unread"
    assert guard.check("deny", seen_in_full=False).request == request
    guard.check("approve", seen_in_full=True).answer(client, "approve")
    client.approve.assert_called_once_with("u", id="7")
