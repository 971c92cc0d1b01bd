"""The words that every user interface uses for a session."""

import time

import pytest

from ccmux.events import SessionInfo
from ccmux_client.model.labels import context_gauge, reset_time


@pytest.mark.parametrize(
    ("tokens", "window", "shown"),
    [(84_000, 200_000, "42%"), (0, 200_000, "0%"), (84_000, None, "84.0k"), (None, 200_000, ""), (None, None, "")],
)
def test_the_context_gauge_shows_only_what_is_known(tokens, window, shown):
    assert context_gauge(SessionInfo(name="a", uid="a", context_tokens=tokens, context_window=window)) == shown


@pytest.mark.parametrize(
    ("hours", "shown"), [(None, ""), (3, "resets 15:00"), (13, "resets Mar 3 01:00"), (-1, "was reset 11:00")]
)
def test_a_reset_names_its_day_unless_that_is_today(hours, shown):
    noon = time.mktime((2026, 3, 2, 12, 0, 0, 0, 0, -1))
    info = SessionInfo(name="a", uid="a", resets_at=hours and noon + hours * 3600)
    assert reset_time(info, noon) == shown
