"""Qwen Code's screens that the recorder's scenario does not reach. They are shortened from the real ones."""

import pytest

from tests.support.virtual_session import RULE, VirtualSession

ANSWERED = "  > go\n\n  ◆ Done.\n\n"
MENU = f"  ╭{'─' * 30}╮\n  │ Pick one?\n  │ ›  1. This\n  │    2. That\n  ╰{'─' * 30}╯"


def screen(above, draft=""):
    return f"{above}{RULE}\n> {draft}\n{RULE}\n  ➜ demo · model-x"


@pytest.mark.parametrize(
    ("echo", "states"),
    [("", ["idle"]), ("  > /pick\n\n", ["idle", "thinking", "awaiting_confirmation"])],
    ids=["menu", "turn"],
)
def test_a_frame_long_after_a_slash_command_is_its_menu_unless_a_turn_began(echo, states):
    session = VirtualSession(agent="qwen")
    session.show(screen(ANSWERED, "/pick"), then=1)
    session.press("\r", then=1.5)
    session.show(screen(f"{ANSWERED}{echo}  ⠋ Musing... (0s · esc to cancel)\n"), then=3)
    session.show(f"{ANSWERED}{echo}{MENU}", then=1)
    assert session.states == states


def test_the_wider_marks_of_0_20_show_a_running_command_and_its_request():
    session = VirtualSession(agent="qwen")
    session.show(screen("  > go\n   ⊶  Shell sh a.sh\n      its output\n\n  ⠼ Musing... (0s · esc to cancel)\n"))
    assert (session.info.state, session.info.description) == ("tool_use", "Shell: sh a.sh")
    request = "   ?  Shell rm a ←\n\n     rm a\n\n   Allow execution of: 'rm'?\n\n   › 1. Yes, allow once\n     2. No\n"
    session.show(f"{ANSWERED}  > again\n{request}\n  ⠏ Waiting for user confirmation...")
    assert session.info.confirmation.subject == "rm a"
