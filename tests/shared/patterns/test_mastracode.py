"""Screens of Mastra Code 0.32.1 that the standard scenario does not reach. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

TASKS = "  Tasks [0/1 completed]\n    ▶ Doing one\n\n"
HINTS = "\x1b[2m↑↓ to navigate · Enter to select · Esc to skip\x1b[m"


def frame(*rows):
    return f"╭{'─' * 58}╮\n" + "".join(f"│ {row}\x1b[60G│\n" for row in rows) + f"╰{'─' * 58}╯\n"


def shown(above, *box, focused=True, session=None, clock="2s"):
    session = session or VirtualSession(agent="mastracode", cols=64, rows=30)
    cursor = f"\x1b[{len(box) + 1}A\x1b[5G" * focused
    session.show(f"{above}\n{frame(*box)}▐build▌maker/some-model▌ {clock}      ━━━━━━━━━━  0.1/70k{cursor}")
    return session


def approval(*arguments, right=""):
    rows = ["\x1b[33m⚠ Tool Approval Required\x1b[m", "", "Tool: execute_command", "Category: Execute", ""]
    rows += ["Arguments:", *arguments, "", "Allow? yes  no  always allow execute  Yolo"]
    return "".join(f"  words  {row}\x1b[56G{right}\n" for row in rows)


@pytest.mark.parametrize(
    ("above", "prompt", "state"),
    [
        (frame("$ make ⋯") + f"\n↳ more pending…\n\n{TASKS}", "•", "tool_use"),
        (frame("$ make 3.6s ✓"), " ", "thinking"),
        (f" \x1b[31mError: Rate limited.\x1b[m\n\n{TASKS}", "›", "error"),
        ("  Error: Rate limited.\n", "›", "idle"),
        (approval("  command: rm a"), "›", "idle"),
        (frame("New words", "", "→ One", "  Two", "Other hints"), "›", "awaiting_confirmation"),
        (frame("Question", "Which?", "", "✓  Older", "   \x1b[2mNewer · later\x1b[m"), "•", "thinking"),
    ],
)
def test_the_state_is_read_past_panels_and_quotations(above, prompt, state):
    assert shown(above, prompt).detector.reading.state == state


@pytest.mark.parametrize(
    ("text", "kind"),
    [("Rate limited. Wait.", "usage_limit"), ("Authentication failed.", "login"), ("Network error while", "network")],
)
def test_an_error_has_its_kind(text, kind):
    info = shown(f" \x1b[31mError: {text}\x1b[m\n   Hint: Try again\n", "›").info
    assert (info.error_kind, info.model) == (kind, "some-model")


def test_a_box_that_has_lost_the_cursor_is_not_idle_and_takes_no_prompt():
    reading = shown("        Something new\n\n        → One\n", "›", focused=False).detector.reading
    assert (reading.state == "idle", reading.draft) == (False, None)


def test_a_turn_that_is_stopped_in_its_first_second_comes_to_rest():
    session = shown("", "› go")
    session.press("\r")
    shown(frame("» go"), "›", session=session, clock="1s")
    assert session.info.state == "thinking"
    session.wait(1.5)
    assert session.info.state == "idle"


def test_the_list_of_commands_is_no_part_of_the_draft():
    session = shown("", "/ th", "  → thread   Show it", "    theme    Switch it", session=shown("", "›"))
    assert (session.detector.reading.state, session.detector.reading.draft) == ("idle", "/ th")


@pytest.mark.parametrize(
    ("screen", "subject"),
    [
        (approval("  command: rm a", right="│"), "rm a"),
        (approval("  command: rm a  b"), ""),
        (approval("  command: rm a", right="words"), ""),
        (approval("  command: rm a", "b c"), ""),
        (approval("  command: rm a (2 lines)"), ""),
        (approval("  command: rm a") + approval("  command: ls"), ""),
    ],
    ids=["whole", "two spaces", "text beside it", "wrapped", "two lines", "beside a quotation"],
)
def test_a_subject_is_whole_or_missing(screen, subject):
    reading = shown(screen, "•", focused=False).detector.reading
    assert (reading.dialog.kind, reading.dialog.subject) == ("permission", subject)
    assert [pick[1:] for pick in picks(reading)] == [("yes", "y"), ("no", "n"), ("always", "a"), ("always", "Y")]


def test_a_question_waits_although_the_box_shows_work():
    asked = frame("Question", "Which one?", "", "→ Older  One way", "  Newer", "  ✎ Custom response...", HINTS)
    reading = shown(asked, "•").detector.reading
    assert (reading.dialog.kind, reading.dialog.question, reading.draft) == ("question", "Which one?", None)
    assert picks(reading)[:2] == [("Older", "other", "Enter"), ("Newer", "other", "Down", "Enter")]


def test_access_to_a_folder_lasts_and_so_is_no_plain_yes():
    asked = frame("Question", 'Grant sandbox access to "/opt"?', "", "→ Yes  Allow it", "  No  Deny it", HINTS)
    assert [pick[:2] for pick in picks(shown(asked, "•").detector.reading)] == [("Yes", "always"), ("No", "no")]


def test_a_plan_has_one_plain_yes():
    options = "→   Approve — implement it\n    Use as /goal — pursue it\n    Request changes — reject it\n"
    screen = f"Plan: Fix it\n\n{frame('1. Do it')}\n{options}\nUp/Down navigate  Enter select  Esc reject\n"
    dialog = shown(screen, "•", focused=False).detector.reading.dialog
    assert (dialog.kind, dialog.question, dialog.detail) == ("plan", "Plan: Fix it", "1. Do it")
    assert [option.role for option in dialog.options] == ["yes", "always", "no"]


@pytest.mark.parametrize(
    ("command", "agent"),
    [
        ("node /usr/lib/node_modules/mastracode/dist/cli.js", "mastracode"),
        ("npx mastracode@latest", "mastracode"),
        ("vim mastracode", None),
    ],
)
def test_it_is_recognised_by_its_process(command, agent):
    session = VirtualSession()
    session.run(command)
    assert session.detector.agent == agent
