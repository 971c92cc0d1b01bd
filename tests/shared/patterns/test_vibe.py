"""Screens of Mistral Vibe that its recordings do not have. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

RULE = "─" * 60
FOOTER = "~/demo [PID 5]                  2.26k/200k tokens (1%)"
SPINNER = "⠐⠒ Generating… (6s Esc/Ctrl+C to interrupt)\n"
TODO = "▶ 0/2 · First thing          Cmd/Alt+\\ plan\n"
CHOICES = ("", "  1. Allow once", "  2. Allow for remainder of this session", "  3. Always allow", "  4. Deny")


def box(text=">"):
    return f"{'─' * 54} ask ─\n{text}\n\n\n{RULE}\n"


def frame(*rows):
    return "".join([f"┌{'─' * 58}┐\n", *(f"│ {row:<56} │\n" for row in rows), f"└{'─' * 58}┘\n"])


def reading(screen):
    session = VirtualSession(agent="vibe", cols=60, rows=30)
    session.show(f"> go\n{RULE}\n\n{screen}{FOOTER}")
    return session.detector.reading


@pytest.mark.parametrize(
    ("above", "state"),
    [
        (f"  So far\n\n{SPINNER}{frame('/help  Show help message')}{TODO}", "thinking"),
        (f"⏵ Updated todos 1 time, ran 2 commands\n\n{SPINNER}{TODO}", "tool_use"),
        (f"⏵ Wrote 1 file, edited 1 file\n\n{SPINNER}", "coding"),
        (f"⏵ Ran 2 commands\n\n  So far\n\n{SPINNER}", "thinking"),
        ("⏵ Ran commands\n\n⠘⠁ Running command… (4s Esc/Ctrl+C to interrupt)\n", "tool_use"),
        ("⏵ Wrote files\n\n⠘⠁ Writing file… (4s Esc/Ctrl+C to interrupt)\n", "coding"),
        ("⠘⠁ Reading a novel… (4s Esc/Ctrl+C to interrupt)\n", "thinking"),
        (f"  ⎢ \x1b[31mError: Invalid API key\x1b[m\n  ⎣ and try again.\n\n{TODO}", "error"),
        ("  It said:\n  ⎣ Error: Invalid API key\n\n", "idle"),
        (f"  It showed:\n  {SPINNER}\n{TODO}", "idle"),
    ],
)
def test_the_state_is_read_past_panels_and_quotations(above, state):
    assert reading(above + box()).state == state


def test_only_a_prompt_or_a_slash_command_is_a_draft():
    assert [reading(box(text)).draft for text in ("> hi", "/ theme", "! ls", "& hi")] == ["hi", "/ theme", None, None]


@pytest.mark.parametrize(
    ("rows", "subject"),
    [
        (["Permission for the file_system.bash tool (rm *)", "rm a $(b)", "echo tool", "c"], "rm a $(b)\necho tool\nc"),
        (["Permission for the file_system.bash tool (outside", "workdir (/etc))", "cat /etc/x"], "cat /etc/x"),
        (["Permission for the file_system.bash tool (rm *)", "rm a", f"{'rm b':<55}▇"], ""),
        (["Permission for the file_system.write_file tool", "File: ../a.txt", "", "one"], "../a.txt"),
    ],
    ids=["several lines", "long heading", "scrolled", "edit"],
)
def test_a_subject_is_whole_or_missing(rows, subject):
    dialog = reading(SPINNER + frame(*rows, *CHOICES)).dialog
    assert (dialog.kind, dialog.subject) == ("permission", subject)
    assert [option.role for option in dialog.options] == ["yes", "always", "always", "no"]


def test_a_trust_dialog_whose_options_are_cut_off_is_still_a_dialog():
    session = VirtualSession(agent="vibe", cols=46, rows=20)
    session.show("\n".join(["▔" * 46, f"│{'Trust this folder?':^44}│", f"│{'/demo':^44}│", f"╰{'─' * 44}╯", "▁" * 46]))
    assert (session.info.state, session.info.confirmation.kind) == ("awaiting_confirmation", "trust")


def test_the_trust_dialog_of_2_26_is_recognised_and_answered_with_the_arrow_keys():
    session = VirtualSession(cols=60, rows=24)
    rows = ["Malicious configs can modify AI behavior,", "Trust this folder?", "/demo", ""]
    rows += ["Trust full repo   › Trust folder     Don't trust", "↑↓ scroll  ←→ navigate  Enter select"]
    session.show("\n".join(["▔" * 60, *(f"│{row:^58}│" for row in rows), f"╰{'─' * 58}╯", "▁" * 60]))
    assert (session.info.agent, session.info.confirmation.subject) == ("vibe", "/demo")
    assert picks(session.detector.reading) == [
        ("Trust full repo", "always", "Left", "Enter"),
        ("Trust folder", "yes", "Enter"),
        ("Don't trust", "no", "Right", "Enter"),
    ]


def test_the_title_of_2_26_keeps_a_turn_going_while_its_spinner_is_gone():
    session = VirtualSession(agent="vibe", cols=60, rows=30)
    session.show(f"\x1b]0;>> Vibe\x07{SPINNER}{box()}{FOOTER}")
    session.show(box() + FOOTER)
    assert session.states == ["thinking"]
    session.print("\x1b]0;Vibe\x07")
    assert session.states == ["thinking", "idle"]
