"""Screens of gptme 0.35.1 that the standard scenario does not reach. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

LIVE, PRINTING = "\x1b[?2004h", "\x1b[?2004l"
USER, ASSISTANT, SYSTEM = (f"\x1b[1;32m{name}\x1b[m:" for name in ("User", "Assistant", "System"))
PREVIEW = "\n\x1b[1mPreview\x1b[m\n"
LONG = "touch " + "word " * 10 + "more"
"""It fills a row."""


def alert(text):
    return f"\x1b[1;33;41m {text} \x1b[m "


def shown(screen):
    session = VirtualSession(agent="gptme", cols=60, rows=30)
    session.show(LIVE + screen)
    return session


@pytest.mark.parametrize(
    ("asked", "subject"),
    [
        (f"```shell\n{LONG}\nand the rest\n```\n{PREVIEW}{LONG}\n", f"{LONG} and the rest"),
        (f"@shell(a):\nrm a\n@shell(b):\nrm b\n{PREVIEW}rm a\n", "rm a"),
        (f"@shell(a):\n{LONG}\none\n@shell(b):\n{LONG}\ntwo\n{PREVIEW}{LONG}\n", ""),
        (f"{PREVIEW}{LONG}\n", ""),
    ],
    ids=["cut in the preview", "one of two calls", "two that look alike", "only the preview"],
)
def test_a_command_is_whole_or_missing(asked, subject):
    reading = shown(f"{ASSISTANT}\n{asked}\n{alert('Execute shell? [Y/n/c/e/a/?]')}").detector.reading
    assert (reading.dialog.subject, reading.dialog.complete) == (subject, False)
    assert [pick[1:] for pick in picks(reading)] == [
        ("yes", "y", "Enter"),
        ("no", "n", "Enter"),
        ("always", "a", "Enter"),
    ]


@pytest.mark.parametrize("quoted", [alert("Execute shell? [Y/n/c/e/a/?]"), f"{USER} ", "Allow? [y/N]: "])
def test_an_answer_that_stalls_at_a_quotation_in_its_true_style_is_still_an_answer(quoted):
    session = shown(f"{USER} go")
    session.print(f"{PRINTING}\n{ASSISTANT} Thinking...")
    session.print(f"\r\x1b[K{ASSISTANT}\n{quoted}", then=20)
    assert session.states[0] == "idle" and {state.busy for state in session.states[1:]} == {True}


def test_an_approved_command_runs_whatever_is_above_its_question():
    call = f"{ASSISTANT}\n a row that wrapped at a space\n@shell(a):\nmake\n{PREVIEW}make\n\n"
    session = shown(call + alert("Execute shell? [Y/n/c/e/a/?]"))
    session.print(f"y{PRINTING}\n", then=5)
    assert session.states[-2:] == ["awaiting_confirmation", "tool_use"]


def test_a_question_in_other_words_waits_and_has_no_yes():
    reading = shown(alert("Run it: sure or not")).detector.reading
    assert (reading.state, reading.draft, reading.dialog.options) == ("awaiting_confirmation", None, ())


def test_a_message_that_is_logged_above_the_prompt_begins_no_turn():
    session = shown(f"{USER} go\n{ASSISTANT}\nDone.\n{USER} ")
    session.print(f"{PRINTING}\r\x1b[K· Auto-generated conversation name: Go\n")
    session.print(f"{LIVE}{USER} one\n      two")
    assert (session.states, session.detector.reading.draft) == (["idle"], "one\ntwo")


def test_a_projects_commands_ask_for_trust():
    panel = "╭─ ⚠ Project wants to run shell commands ─╮\n│   context_cmd: echo hi │\n╰── from gptme.toml ──╯\n"
    reading = shown(
        f"{PRINTING}{panel}Trust and run these commands? (yes / No, stored per\nworkspace): "
    ).detector.reading
    assert (reading.dialog.kind, reading.dialog.detail) == ("trust", "context_cmd: echo hi")
    assert picks(reading) == [("Yes", "yes", "y", "Enter"), ("No", "no", "n", "Enter")]


@pytest.mark.parametrize(
    ("message", "kind"),
    [("Error code: 401 - {}", "login"), ("Error code:\n429 - {}", "usage_limit"), ("Connection error.", "network")],
)
def test_an_error_has_its_kind_and_its_quotation_is_none(message, kind):
    assert shown(f"{SYSTEM} LLM request failed: {message}\n{USER} ").info.error_kind == kind
    assert shown(f"{ASSISTANT}\nSystem: LLM request failed: {message}\n{USER} ").info.state == "idle"


@pytest.mark.parametrize(
    ("command", "agent"),
    [("/venv/bin/python /venv/bin/gptme", "gptme"), ("uvx gptme@0.35.1", "gptme"), ("gptme-server", None)],
)
def test_it_is_recognised_by_its_process(command, agent):
    session = VirtualSession()
    session.run(command)
    assert session.detector.agent == agent
