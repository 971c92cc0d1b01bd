"""Continue's screens that the recorder's scenario does not reach. They are shortened from the real ones."""

from textwrap import indent

import pytest

from tests.support.virtual_session import VirtualSession

SPINNER = " ⠛⠧⠯  ( 2s • esc to interrupt )\n"
FOOTER = "  demo ⊦main                            ◉ Continue CLI"
OPTIONS = [
    "Would you like to continue?",
    "",
    "> Continue (tab)",
    "  Continue + don't ask again (shift+tab)",
    "  No, and tell Continue what to do           (esc)",
    "differently",
]


def frame(*rows):
    return "\n".join([f"╭{'─' * 54}╮", *(f"│ {row:53}│" for row in rows), f"╰{'─' * 54}╯", FOOTER])


def dialog(*rows):
    return frame("", *(f" {row}" for row in rows), "")


BOX = frame("● \x1b[90m▋Ask anything\x1b[m")


@pytest.fixture
def working():
    session = VirtualSession(agent="cn", cols=56, rows=22)
    session.show(f"● go\n\n{SPINNER}{BOX}", then=2)
    return session


def test_a_command_is_read_below_a_title_that_wraps_and_only_the_first_option_is_a_yes(working):
    title = "Bash(echo some/long-word.txt some/long-word.txt", "x...)"
    command = "⎿ Will run: echo some/long-word.txt", "  some/long-word.txt x", "  echo b"
    working.show(SPINNER + dialog(*title, "", *command, "", *OPTIONS))
    asked = working.info.confirmation
    assert asked.subject == "echo some/long-word.txt some/long-word.txt x\necho b"
    assert [option.role for option in asked.options] == ["yes", "always", "no"]


def test_a_file_that_holds_a_dialog_is_still_a_file(working):
    content = "⎿ New file content:", "  ⎿ Will run: ls", "", "  > Continue (tab)"
    working.show(SPINNER + dialog("Write(a.txt)", "", *content, "", *OPTIONS))
    assert (working.info.description, len(working.info.confirmation.options)) == ("Edit: a.txt", 3)


def test_a_quoted_dialog_or_error_is_neither(working):
    quoted = indent(SPINNER + dialog("Bash(ls)", "", "⎿ Will run: ls", "", *OPTIONS), "  ")
    working.show(f"{quoted}\n\n  Error: 401 no\n\n{BOX}", then=2)
    assert working.states == ["thinking", "idle"]


def test_a_draft_that_pushes_the_spinner_out_of_the_window_does_not_end_the_turn(working):
    working.show(SPINNER + frame("● a", *["  b"] * 18), then=3)
    assert working.states == ["thinking"]


@pytest.mark.parametrize(("writes", "state"), [(["/model"], "awaiting_confirmation"), ("/model", "idle")])
def test_a_menu_waits_only_if_its_command_came_in_one_write(working, writes, state):
    working.show(BOX, then=2)
    for keys in (*writes, "\r"):
        working.press(keys)
    working.show(dialog("Select Model", "", "➤ one", "", "Enter to select, Esc to cancel"), then=2)
    assert working.info.state == state


def test_an_answer_that_wraps_is_one_option(working):
    answers = "  ❯ The older of", "  the two", "    Newer", "    (or start typing for custom answer)"
    working.show(SPINNER + dialog("?Which one of the many that there are in this long", "  list?", "", *answers))
    asked = working.info.confirmation
    assert asked.question == "Which one of the many that there are in this long list?"
    assert [option.text for option in asked.options] == ["The older of the two", "Newer", "Type your own answer"]


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        ("429 You exceeded your current\nquota", "usage_limit"),
        ("401 Incorrect API key", "login"),
        ("Connection error.", "network"),
        ("500 no connection to the database", "other"),
    ],
)
def test_an_error_has_its_kind(working, message, kind):
    working.show(f"● go\n\nError: {message}\n\n{BOX}", then=2)
    assert (working.info.state, working.info.error_kind) == ("error", kind)
