"""Screens of Kimi Code that its recordings do not have. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

RULE = " " + "─" * 58
FOOTER = " plan  some model thinking  ~/demo  main [±]   /model\n                        context: 1% (1.6k/256k)"
TODO = f"{RULE}\n   Todo\n   ● First thing\n   ○ Second\n"
ERROR = "\x1b[31m   Error: [provider.auth_error] 401 no key\x1b[m\n   If this persists, run it again.\n"
CHOICES = "\n   ▶ 1. Approve once\n     2. Approve for this session\n     3. Reject\n     4. Reject with feedback\n\n"


def box(text="> ", title="──────────────"):
    return f" ╭{title:─<56}╮\n │ {text:<55}│\n ╰{'─' * 56}╯\n"


def shown(screen):
    session = VirtualSession(agent="kimi", cols=60, rows=30)
    session.show(screen + FOOTER)
    return session


@pytest.mark.parametrize(
    ("above", "state"),
    [
        (f" ● So far\n\n  ⠦ Working…\n{TODO}{RULE}\n   ❯ queued\n   ↑ to edit\n", "thinking"),
        (" ● So far\n\n  🌑 · Tip: a long one that does not fit on\n  one row\n", "thinking"),
        (" ● Running a command · $ is what it said\n\n  ⠦ Working…\n", "thinking"),
        (" ✨ go\n\n ⠸ thinking…\n   The reasoning of 0.42 has no spinner below it.\n", "thinking"),
        (" ● It showed:\n    ⠸ thinking…\n   and went on.\n\n", "idle"),
        (" ❯ go\n\n   \x1b[2mThought for 2s, running 1 command\x1b[m\n\n  🌑\n", "tool_use"),
        (" ❯ go\n\n   \x1b[2mReading 1 file, editing 2 files\x1b[m\n\n  🌑\n", "coding"),
        (" ❯ go\n\n   \x1b[2mRunning 1 command\x1b[m\n\n ❯ again\n\n  🌑\n", "thinking"),
        (" ● It said:\n\n   Running 1 command\n\n  🌑\n", "thinking"),
        (" ● Reading 2 files…\n\n  🌑\n", "tool_use"),
        (f" ✨ go\n{ERROR}\n{TODO}", "error"),
        (" ● It said:\n   Error: [provider.auth_error] 401 no key\n\n", "idle"),
        (f" ● It showed:\n   ⠦ Working…\n\n{TODO}", "idle"),
    ],
)
def test_the_state_is_read_past_panels_and_quotations(above, state):
    assert shown(above + box()).detector.reading.state == state


def test_the_footer_and_an_error_give_their_facts():
    info = shown(f" ✨ go\n{ERROR}\n{box()}").info
    assert (info.model, info.context_window, info.error_kind) == ("some model", 256_000, "login")


def test_shell_mode_takes_no_prompt():
    assert [shown(box(*each)).detector.reading.draft for each in (["> hi"], ["! ls", " ! shell mode "])] == ["hi", None]


@pytest.mark.parametrize(
    ("asked", "subject"),
    [
        (f"{TODO}{RULE}\n   ▶ Write this file?\n\n   /demo/.git/x\n      1  one\n", "/demo/.git/x"),
        (f"{RULE}\n   ▶ Run this command?\n\n   cwd: /demo\n   $ rm a\n   · echo b\n", "rm a\necho b"),
        ("   · echo 38\n   · echo 39\n", ""),
    ],
    ids=["edit", "two lines", "taller than the window"],
)
def test_a_subject_is_whole_or_missing(asked, subject):
    dialog = shown(f"{asked}{CHOICES}   ↑/↓ select\n{RULE}\n").detector.reading.dialog
    assert (dialog.kind, dialog.subject) == ("permission", subject)
    assert [option.role for option in dialog.options] == ["yes", "always", "no", "other"]


def test_no_digit_is_typed_into_the_field_for_feedback():
    choices = "     1. Approve\n     2. Reject\n   ▶ 3. Revise  no\n"
    reading = shown(f"{RULE}\n   ▶ Ready to build with this plan?\n\n{choices}\n{RULE}\n").detector.reading
    assert (reading.dialog.kind, picks(reading)[0]) == ("plan", ("Approve", "yes", "Up", "Up", "Enter"))


def test_a_dialog_stays_while_a_narrower_window_waits_to_be_redrawn():
    session = shown(f"{RULE}\n   ▶ Run this command?\n\n   $ ls\n{CHOICES}{RULE}\n")
    session.monitor.resize(30, 30, session.now)
    session.show(f"{CHOICES}{RULE}\n{FOOTER}", then=2.2)  # its old rows, wrapped
    assert session.info.state == "awaiting_confirmation"


def test_the_trust_dialog_of_2_11_is_recognised_and_can_be_answered():
    session = VirtualSession(cols=60, rows=30)
    head = "  Trust this project?\n  ↑↓ navigate · Enter select · Esc exit\n\n  /demo\n\n"
    session.show(f"\x1b[?2004h{RULE}\n{head}   ❯ Trust and continue\n     Exit\n{RULE}")
    assert (session.info.agent, session.info.confirmation.kind) == ("kimi", "trust")
    assert picks(session.detector.reading) == [("Trust and continue", "yes", "Enter"), ("Exit", "no", "Down", "Enter")]
