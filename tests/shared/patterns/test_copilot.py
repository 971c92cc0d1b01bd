"""Copilot CLI's screens that its recordings do not have. They are shortened from the real ones."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import RULE, VirtualSession


def screen(transcript, footer=" / commands · ? help"):
    return f" ❯ go\n\n{transcript}\n ~/demo\n{RULE}\n❯\n{RULE}\n{footer}"


@pytest.mark.parametrize(("message", "state"), [("400 Bad request", "error"), ("Unknown command: /x", "idle")])
def test_an_error_of_the_api_counts_though_it_comes_after_the_spinner_has_gone(message, state):
    session = VirtualSession(agent="copilot")
    session.show(screen("", " ● Working esc esc interrupt"))
    session.show(screen(""), then=0.08)
    session.show(screen(f" ✗ \x1b[1m{message}\x1b[m\n"))
    assert session.states == ["thinking", state]


def test_a_question_of_1_0_78_is_no_permission_whatever_it_asks():
    question, session = "Do you want to run this command?", VirtualSession(agent="copilot")
    rows = ["Question", "─" * 56, question, "", "❯ 1. Yes", "  2. Other (type your answer)", "", "↑/↓ to select"]
    session.show("\n".join([f"╭{'─' * 58}╮", *(f"│ {row:<56} │" for row in rows), f"╰{'─' * 58}╯"]))
    assert (session.info.confirmation.kind, session.info.confirmation.question) == ("question", question)
    assert picks(session.detector.reading)[0] == ("Yes", "other", "Enter")
