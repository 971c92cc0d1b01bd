"""Screens of Grok Build 1.0.41 that the standard scenario does not reach. They are model-labelled."""

import pytest

from tests.support.replays import picks
from tests.support.virtual_session import VirtualSession

HEADER = "\n  main ~/demo                       1.4K / 200K │ [Dashboard]\n\n"
SPINNER = "    ⠦ Responding… 1.8s                   2.0s ⇣2.27k [stop]\n\n"
WAITS = "    ◆ Run it… 1.9s                    2.0s ⇣1.44k [↓][stop]\n\n"
OPTIONS = (
    "1 (●) Yes, and don't ask again for anything (always-app",
    "2 (○) Always allow: rm d",
    "3 (○) Yes, proceed",
    "4 (○) No, reject (type to add feedback)",
    "5 (○) Never allow: rm d",
)


def box(text="❯ ", label="some model (high) · plan"):
    return f"  ╭{'─' * 58}╮\n  │ {text:<57}│\n  ╰{f' {label} ─':─>58}╯\n\n  Shift+Tab:mode  │  Ctrl+x:shortcuts"


def card(*rows, hints="1/5:select  │  Tab:next option"):
    return "".join(f"  ┃  {row}\n" for row in ("", *rows, "")) + f"\n  {hints}"


def error(text):
    return f"  \x1b[31m┃\x1b[m  {text}\n\n"


def shown(screen):
    session = VirtualSession(agent="grok", cols=64, rows=30)
    session.show(HEADER + screen)
    return session


@pytest.mark.parametrize(
    ("above", "state"),
    [
        (f"    #1 queued\n\n{SPINNER}   Queued · Enter to send now\n\n", "thinking"),
        (f"{SPINNER}  Tight on space? Try /compact-mode\n\n", "thinking"),
        (f" {SPINNER}", "idle"),
        ("    ◎ 1 command still running\n\n", "idle"),
        ("    ⠹ Run it… 11s                      11s ⇣1.44k [↓][stop]\n\n", "tool_use"),
        ("    ◆ Something new waits for you\n\n", "awaiting_confirmation"),
        ("     ┃  1 (●) Yes, proceed\n     ┃  2 (○) No, reject\n\n", "idle"),
    ],
)
def test_the_state_is_read_past_hints_and_quotations(above, state):
    assert shown(above + box()).detector.reading.state == state


@pytest.mark.parametrize(
    ("screen", "kind"),
    [
        (error("Authentication required: your session has expired") + box(), "login"),
        (error("Request denied (403): Your team is at its spending limit") + box(), "usage_limit"),
        (error("Bad request (400): no such model") + box(), "other"),
        (card("You hit your weekly limit.", "", "1 (○) Upgrade tier  More usage", "2 (○) Try Again"), "usage_limit"),
    ],
)
def test_an_error_has_its_kind(screen, kind):
    info = shown(screen).info
    assert (info.state, info.error_kind) == ("error", kind)


def test_the_box_and_the_header_give_their_facts():
    info = shown(box()).info
    assert (info.model, info.context_tokens, info.context_window) == ("some model", 1400, 200_000)


def test_shell_mode_takes_no_prompt():
    assert [shown(box(*each)).detector.reading.draft for each in (["❯ hi"], ["! ls", "Run shell"])] == ["hi", None]


@pytest.mark.parametrize(
    ("rows", "subject"),
    [
        (["rm d", "", "rm e", "← → narrow scope  ·  e edit pattern"], "rm d\n\nrm e"),
        (["rm d", "... Ctrl-F to expand", "← → narrow scope"], ""),
        (["rm d …", "← → narrow scope"], ""),
        (["← → narrow scope"], ""),
    ],
    ids=["three lines", "folded", "cut", "in a short window"],
)
def test_a_subject_is_whole_or_missing_and_the_first_option_is_no_plain_yes(rows, subject):
    reading = shown(WAITS + card("Run it", *rows, "", *OPTIONS)).detector.reading
    assert (reading.dialog.kind, reading.dialog.subject) == ("permission", subject)
    assert [pick[1:] for pick in picks(reading)] == list(
        zip(("always", "always", "yes", "no", "other"), "12345", strict=True)
    )


@pytest.mark.parametrize("hints", ["Tab/Space:permission  │  Ctrl+c:cancel", "Enter:send  │  Esc:back"])
def test_a_card_whose_keys_go_elsewhere_still_waits_and_takes_no_yes(hints):
    reading = shown(WAITS + card("Run it", "rm d", "", *OPTIONS, hints=hints)).detector.reading
    assert reading.state == "awaiting_confirmation"
    assert [pick[1:] for pick in picks(reading) if pick[1:] != ("other",)] == [("no", "C-c")]


def test_a_question_whose_answers_do_not_fit_is_still_a_question():
    dialog = shown(WAITS + card("Which one?", "", "", "z (○) Type your answer here")).detector.reading.dialog
    assert (dialog.kind, dialog.question, dialog.options) == ("question", "Which one?", ())


def test_a_plan_waits_although_the_box_is_shown():
    viewer = f"  │1 Do it{' ' * 51}│\n  │{'─' * 58}│\n  │ a approve  |  s request changes  |  q quit plan          │\n"
    reading = shown(f"{viewer}  ╰{'─' * 58}╯\n    ◆ Approve or request changes\n\n{box()}").detector.reading
    assert (reading.dialog.kind, reading.draft) == ("plan", None)
    assert picks(reading) == [("Approve", "yes", "a"), ("Quit the plan", "no", "q")]


@pytest.mark.parametrize(
    ("command", "agent"),
    [("/home/dev/.grok/bin/grok-1.0.41", "grok"), ("npx @xai-official/grok", "grok"), ("python grok.py", None)],
)
def test_it_is_recognised_by_its_process(command, agent):
    session = VirtualSession()
    session.run(command)
    assert session.detector.agent == agent
