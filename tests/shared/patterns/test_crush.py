"""Crush's screens that the recorder's scenario does not reach. They are shortened from the real ones."""

from textwrap import indent

import pytest

from tests.support.virtual_session import VirtualSession

PURPLE, ON_RED, PLAIN = "\x1b[35m", "\x1b[41m", "\x1b[m"
HIDE_CURSOR = "\x1b[?25l"
HINTS = " tab focus chat • / or ctrl+p commands"
BUSY = f" esc cancel •{HINTS}"
ERROR = f"{ON_RED} ERROR {PLAIN}"
BUTTONS = "         Allow      Allow for Session      Deny"


def screen(transcript, footer=HINTS):
    return f"{transcript}\n\n   > \x1b[90mReady!{PLAIN}\n :::\n :::\n\n{footer}\x1b[4A\x1b[6G"


def permission(*rows, left="", right="", colour=PURPLE, head=("Tool bash", "Path ~/demo", "Desc Run it")):
    rows = " Permission Required ╱╱╱╱", "", *head, "", *rows, "", "←/→ choose"
    lines = f"{colour}╭{'─' * 54}╮{PLAIN}", *(f"│ {row:53}│" for row in rows), f"╰{'─' * 54}╯"
    return "\n".join(f"{left}{line}{right}" for line in lines)


@pytest.fixture
def working():
    session = VirtualSession(agent="crush", cols=130, rows=32)
    session.print("\x1b[?1049h")
    session.show(screen(" │ go", BUSY), then=2)
    return session


@pytest.mark.parametrize("buttons", [[BUTTONS], ["    Allow", "  Allow for Session", "    Deny"]], ids=["row", "stack"])
def test_what_is_beside_a_dialog_is_no_part_of_its_command(working, buttons):
    rows = f"{'  ls':51}┃", f"{'  echo b':51}│", "", *buttons
    working.show(screen(permission(*rows, left=" │ my prompt", right=" Modified Files"), BUSY) + HIDE_CURSOR)
    asked = working.info.confirmation
    assert (asked.subject, [option.role for option in asked.options]) == ("ls\necho b", ["yes", "always", "no"])


def test_a_path_that_wraps_is_whole(working):
    path = f"~/demo/{'folder/' * 8}a.txt"
    head = "Tool write", "Path ~/demo", f"File {path[:47]}", f"     {path[47:]}"
    working.show(screen(permission("  1 + a", "", BUTTONS, head=head, left=" │ my prompt"), BUSY) + HIDE_CURSOR)
    assert working.info.confirmation.subject == path


@pytest.mark.parametrize("cursor", ["", HIDE_CURSOR], ids=["in the box", "in the transcript"])
def test_a_quoted_dialog_or_error_is_neither(working, cursor):
    quoted = indent(permission("  ls", "", BUTTONS, colour=""), "   ")
    working.show(screen(f"{quoted}\n\n    ERROR  Unauthorized\n\n   no") + cursor, then=2)
    assert working.states == ["thinking", "idle"]


def test_a_notice_over_the_hints_does_not_end_the_turn(working):
    notice = f" {ON_RED}OKAY!{PLAIN}  Copied"
    working.show(screen(" │ go\n\n   An answer", notice), then=4)
    assert working.info.state == "thinking"
    working.show(screen(f" │ go\n\n   An answer\n\n   ◇ model via api 5s ─────\n{' ' * 100}LSPs", notice), then=2)
    assert working.info.state == "idle"


def test_the_offer_to_describe_the_project_has_no_yes(working):
    offer = "  ╱╱╱╱╱╱  Charm™\n\n  Would you like to initialize this project?\n\n    ~/demo\n\n    Yep!     Nope"
    working.show(f"{offer}\n\n ctrl+c quit{HIDE_CURSOR}")
    asked = working.info.confirmation
    assert asked.question == "Would you like to initialize this project?"
    assert [option.role for option in asked.options] == ["other", "no"]


@pytest.mark.parametrize(
    ("rows", "kind"),
    [
        (f"   {ERROR} Too Many Requests\n\n   You exceeded your current\n   quota", "usage_limit"),
        (f"   {ERROR} Unauthorized{' ' * 80}LSPs\n{' ' * 100}None\n   Wrong key\n{' ' * 100}MCPs", "login"),
        (f'   {ERROR} Provider Error\n\n   Post "http://localhost/v1": dial tcp', "network"),
        (f"   {ERROR} Bad Request\n\n   Unauthorized tool", "other"),
        (f"   × Bash ls\n\n   {ERROR} user denied permission", None),
    ],
)
def test_an_error_has_its_kind_and_a_refusal_is_none(working, rows, kind):
    working.show(screen(" │ go"), then=0.02)  # The hints can change a frame before the error is drawn.
    working.show(screen(f" │ go\n\n{rows}"), then=2)
    assert (working.info.state, working.info.error_kind) == ("error" if kind else "idle", kind)
