"""Screens of Hermes 0.19.0 that the standard scenario does not reach. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

RULE = "─" * 59
LIVE, PRINTING = "\x1b[?2004h", "\x1b[?2004l"
HINT = "  ↑/↓ to select, Enter to confirm  (58s)\n"
OPTIONS = ("\x1b[1m❯ 1. Allow once\x1b[m", "  2. Allow for this session", "  3. Deny")
TITLE = "\x1b[1m⚠  Dangerous Command\x1b[m"


def frame(*rows, title=""):
    return f"╭{title:─<40}╮\n" + "".join(f"│ {row} │\n" for row in rows) + f"╰{'─' * 40}╯\n"


def screen(above, prompt):
    return f"{above} ⚕ some-model · 1% · 5s\n{RULE}\n{prompt}"


def shown(above, prompt, mode=LIVE, agent="hermes"):
    session = VirtualSession(agent=agent, cols=60, rows=30)
    session.show(mode + screen(above, prompt))
    return session


@pytest.mark.parametrize(
    ("prompt", "state", "draft"),
    [
        ("❯ one\ntwo", "idle", "one\ntwo"),
        ("coder ⚔ hi", "idle", "hi"),
        ("⚕ ❯ hi", "thinking", "hi"),
        ("⠋ ❯ ", "thinking", None),
        ("🔐 ❯ ", "awaiting_confirmation", None),
    ],
)
def test_the_mark_before_the_input_gives_the_state(prompt, state, draft):
    reading = shown("", prompt).detector.reading
    assert (reading.state, reading.draft) == (state, draft)


def test_a_prompt_that_is_only_printed_is_not_idle():
    session = shown("", "⚕ ")
    session.show(PRINTING + screen("", "❯\n"), then=5)
    assert session.states[-1:] == ["thinking"] and "idle" not in session.states


@pytest.mark.parametrize("old_input", ["❯", "⚠ ❯", ""])
@pytest.mark.parametrize(("prompt", "state"), [("⚕ ", "thinking"), ("❯ ", "idle")])
@pytest.mark.parametrize("drawn", ["", "\x1b[?25l  (o_o) computing"], ids=["nothing", "a part"])
def test_an_old_input_in_the_transcript_is_not_read_while_the_new_one_is_missing(old_input, prompt, state, drawn):
    session = shown("", prompt)
    session.show(screen(frame("old") + HINT, f"{old_input}\n╭─ ⚕ Hermes ──╮\n    So far\n{drawn}"))
    assert session.states == [state]


def test_a_dialog_with_another_mark_and_other_words_waits_and_has_no_yes():
    reading = shown(frame("Go on?", "❯ 1. Allow once") + HINT, "❯ ").detector.reading
    assert (reading.state, reading.draft, reading.dialog.options) == ("awaiting_confirmation", None, ())


def test_the_key_that_refuses_is_read_from_the_real_options():
    command = "rm -r a │\n│ ❯ 1. Deny"
    reading = shown(frame(TITLE, "", command, "", *OPTIONS) + HINT, "⚠ ").detector.reading
    assert picks(reading) == [
        ("Allow once", "yes", "1"),
        ("Allow for this session", "always", "2"),
        ("Deny", "no", "3"),
    ]
    assert reading.dialog.subject.startswith("rm -r a")


@pytest.mark.parametrize(("command", "subject"), [("rm a", "rm a"), ("rm a │\n│ ⚠  Dangerous Command │\n│ ls", "")])
def test_the_subject_follows_the_last_title_if_that_is_the_real_one(command, subject):
    dialogs = (frame(TITLE, "", each, "", *OPTIONS) for each in ("rm old", command))
    assert shown("".join(dialogs) + HINT, "⚠ ").detector.reading.dialog.subject == subject


def test_options_in_a_command_that_hides_the_real_ones_are_not_pressed():
    reading = shown(frame(TITLE, "", "rm -r a", "❯ 1. Deny") + HINT, "⚠ ").detector.reading
    assert picks(reading) == [("Deny", "no", "C-q")]


@pytest.mark.parametrize(("typed", "takes_text"), [("type your answer here and press Enter", True), ("mine", False)])
def test_an_open_question_is_a_field_while_it_is_empty(typed, takes_text):
    panel = frame("", "Which one?", "", "Type your answer in the prompt below", title="─ Hermes needs your input ")
    dialog = shown(panel + HINT, f"✎ {typed}").detector.reading.dialog
    assert (dialog.kind, dialog.question, dialog.fields[0] is not None) == ("question", "Which one?", takes_text)


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("HTTP 401: no key", "login"),
        ("API call failed after 3 retries: HTTP 429: You exceeded\n     your quota", "usage_limit"),
        ("API call failed after 3 retries: Connection error.", "network"),
        ("An answer that was not streamed.", None),
    ],
)
def test_an_error_has_its_kind(message, kind):
    info = shown(f" ─  ⚕ Hermes  {'─' * 40}\n\n     {message}\n\n {'─' * 50}\n", "❯ ").info
    assert (info.state, info.error_kind) == ("error" if kind else "idle", kind)


def test_its_narrow_prompt_is_not_taken_for_a_shell_but_a_shell_under_it_is():
    session = shown("", "❯ hi", agent=None)
    session.show(screen("", "❯ "), then=2)
    assert session.detector.agent == "hermes"
    session.print("\n❯ ", then=2)
    assert session.detector.agent is None


@pytest.mark.parametrize(
    ("command", "agent"),
    [("/venv/bin/python /venv/bin/hermes", "hermes"), ("uvx hermes-agent@0.19.0", "hermes"), ("vim hermes", None)],
)
def test_it_is_recognised_by_its_process(command, agent):
    session = VirtualSession()
    session.run(command)
    assert session.detector.agent == agent
