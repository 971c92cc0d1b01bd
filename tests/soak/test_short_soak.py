import pytest

from tests.soak.runs import churn, crashes
from tests.soak.tasks import tasks_under_kills

pytestmark = pytest.mark.slow


def test_no_agent_or_event_is_lost_when_the_server_is_killed_at_random(mux):
    assert "20 of 20 sessions kept" in crashes(mux, kills=10, seed=1)


@pytest.mark.long
def test_sessions_that_come_and_go_leave_no_process_or_descriptor(mux):
    assert "60 sessions started and killed" in churn(mux, 60, most_growth_mib=None)


def test_no_task_is_lost_or_repeated_when_the_server_is_killed_at_random(mux):
    assert "12 of 12 tasks done" in tasks_under_kills(mux, count=12, kills=4, seed=1)
