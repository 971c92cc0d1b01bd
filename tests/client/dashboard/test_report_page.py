"""The report in the dashboard, on a real terminal."""

import pytest

from ccmux.wire.tasks import Task
from ccmux_client.dashboard.task_views import task_text
from ccmux_client.widgets.palette import palette_for
from tests.support.dashboard import text_of
from tests.support.night import MARKUP, run_night


@pytest.mark.slow
@pytest.mark.long
def test_a_key_opens_the_report_with_what_needs_the_user_first(mux):
    run_night(mux)
    tty = mux.tty(size=(80, 50))
    tty.expect("1 failed")
    tty.send("?")
    tty.expect("p +Report what the tasks have done")
    tty.send("qp")
    tty.expect(
        r"(?s)last 12 hours.*2 tasks since.*1 failed, 1 done.*cost unknown.*Needs you\n ✗ failed +task 2"
        r".*press v for its output.*attempt 1.*Worth a look\n ✓ merged +task 1.*deleted test_a in test_calc.py"
    )
    assert MARKUP in tty.text()
    assert b"\x1b]0;taken" not in tty.output
    tty.send("p")
    tty.expect(r"(?s)last 24 hours.*2 tasks since")
    tty.send("qtv")
    tty.expect(r"spent +cost unknown, tokens unknown, \w+ of work\n limits +600 s of work")


def test_a_tasks_page_has_the_terms_that_it_runs_under():
    task = Task(
        id="2", text="Fix it", sandbox=True, unattended=True, max_cost=1.5, max_tokens=2000, on="1", remove=True
    )
    assert text_of(task_text(task, palette_for(None), 80)).splitlines()[2:6] == [
        "sandbox   yes, and its agent does not ask",
        "limits    $1.50, 2.0k tokens",
        "builds on task 1",
        "removes   its worktree, once the work has landed",
    ]
