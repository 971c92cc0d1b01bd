"""Dialogs of Claude Code that take more than their own rows to tell."""

import pytest

from ccmux.detect.identify.loading import built_in_registry
from tests.support.claude_screens import Watcher, frame_of, panel, permission, screen

HELD_BACK = permission(options=("  1. Yes", "  2. No")).replace(
    " tab to amend · esc to cancel", "  Send or clear your message to answer · ctrl+s to stash"
)
TRUST = panel(
    *(" Trust this folder?", "", " /home/dev/demo", "", " Learn more: https://code.claude.com/docs/en/permissions", ""),
    *(" ❯ No, exit", "   Yes, I trust this folder", "", " enter to confirm · esc to cancel"),
    above="",
)


def test_dialog_that_a_draft_holds_back_waits_and_takes_no_keys():
    reading = Watcher().show(screen(HELD_BACK, draft="my draft"))
    assert (reading.state, reading.dialog.subject) == ("awaiting_confirmation", "make test")
    assert [option.text for option in reading.dialog.options] == ["Yes", "No"]
    assert (reading.dialog.keys, reading.dialog.dismiss) == (((), ()), ())


def test_permission_with_no_numbers_and_no_first_is_read():
    dialog = Watcher().show(permission(options=("❯ No", "  Yes"))).dialog
    assert (dialog.kind, dialog.subject) == ("permission", "make test")
    assert (dialog.options[1].role, dialog.keys[1]) == ("yes", ("Down", "Enter"))


def test_answer_that_quotes_a_held_back_dialog_is_none():
    quoted = "● It said:\n" + "\n".join(f"  {row}"[:60] for row in HELD_BACK.split("\n")[2:])
    assert Watcher().show(screen("❯ go", quoted)).state == "idle"


@pytest.mark.parametrize(("text", "live"), [(TRUST, True), (f"{TRUST}\n$ ", False)])
def test_live_trust_dialog_is_recognised(text, live):
    assert built_in_registry().require("claude").shows(frame_of(text), ()) is live
