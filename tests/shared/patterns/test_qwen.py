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
