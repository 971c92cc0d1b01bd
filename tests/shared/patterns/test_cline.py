"""Cline's screens that the recorder's scenario does not reach. They are shortened from the real ones."""

import pytest

from tests.support.virtual_session import RULE, VirtualSession

TALL = "   a row of the answer\n" * 17


def screen(transcript, count="1,338", bottom=f"{RULE}\n❯ Ask anything...\n{RULE}"):
    return f"{transcript}\n{bottom}\n model-x ({count}) $0.00\n demo\n Auto-approve all disabled (Shift+Tab)"


@pytest.fixture
def working():
    session = VirtualSession(agent="cline")
    session.print("\x1b[?1049h")
    session.show(screen(" ❯ go\n\n ⠸ An answer\n"), then=2)
    return session


def test_a_spinner_that_becomes_a_star_ends_the_turn_without_delay(working):
    working.show(screen(" ❯ go\n\n ⠼ An answer\n"), then=0.05)
    working.show(screen(" ❯ go\n\n * An answer\n"), then=0.25)
    assert working.info.state == "idle"


def test_a_spinner_beside_an_empty_row_is_still_a_spinner(working):
    working.show(screen(" ⠏\n   a row of the answer\n"), then=2)
    assert working.states == ["thinking"]


def test_an_answer_taller_than_the_window_ends_when_the_count_changes(working):
    working.show(screen(TALL), then=20)
    assert working.info.state == "thinking"
    working.show(screen(TALL, count="1,376"), then=0.5)
    assert (working.info.state, working.info.context_tokens) == ("idle", 1376)
    working.show(screen(f"{TALL}   and one more", count="1,376"), then=2)
    assert working.states == ["thinking", "idle"]


@pytest.mark.parametrize("escape", ["\x1b", "\x1b[27u"])
@pytest.mark.parametrize("late_output", [False, True])
def test_escape_ends_a_turn_that_the_screen_does_not_show(working, escape, late_output):
    working.show(screen(TALL), then=2)
    working.press("\x1b[A", then=2)
    assert working.info.state == "thinking"
    working.press(escape, then=0.1)
    if late_output:
        working.show(screen(f"{TALL}   and one more"), then=0)
    working.wait(0.8)
    assert working.info.state == "idle"


@pytest.mark.parametrize(
    ("request_rows", "subject"),
    [("\n run_commands\n\n   $ ls\n   $ echo b\n", "ls\necho b"), (" run_commands\n\n\n   $ echo b\n", "")],
    ids=["whole", "squeezed"],
)
def test_a_request_that_may_have_lost_a_command_has_no_subject(working, request_rows, subject):
    dialog = f" Cline needs permission\n\n Approve tool call?\n{request_rows}\n  [y] Approve   [n] Deny\n\n"
    working.show(screen(" ❯ go\n", bottom=dialog))
    assert working.info.confirmation.subject == subject
    assert "$ echo b" in working.info.confirmation.detail


def test_a_footer_that_wraps_hides_no_dialog_and_no_fact(working):
    footer = " model-y           ○ Plan ● Act (Tab)\n (1,400) $0.00\n demo\n Auto-approve all disabled (Shift+Tab)"
    working.show(f" Cline needs permission\n\n Approve tool call?\n editor\n  [y] Approve   [n] Deny\n\n{footer}")
    assert [option.role for option in working.info.confirmation.options] == ["yes", "no"]
    working.show(f" * Done\n\n{RULE}\n❯\n{RULE}\n{footer}", then=2)
    assert (working.info.model, working.info.context_tokens) == ("model-y", 1400)
