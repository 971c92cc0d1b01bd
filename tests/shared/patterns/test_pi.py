"""Pi's screens that its recordings do not have. They are shortened from the real ones."""

import pytest

from tests.support.virtual_session import RULE, VirtualSession


@pytest.mark.parametrize(("message", "state"), [("This operation was aborted", "idle"), ("Connection error.", "error")])
def test_an_interrupted_command_is_no_error_in_0_87(message, state):
    session = VirtualSession(agent="pi")
    session.show(f" go\n\n── ⠋ Working {RULE[:40]}\n\n{RULE}\n~/demo")
    session.show(f" go\n\n \x1b[31mError: {message}\x1b[m\n\n{RULE}\n\n{RULE}\n~/demo")
    assert session.states == ["thinking", state]
