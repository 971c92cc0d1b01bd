import pytest

from ccmux.errors import CcmuxError


@pytest.mark.parametrize("text", ["!touch made", " \n\t!touch made"])
def test_a_prompt_that_continue_would_run_in_its_shell_is_refused(mux, text):
    name = mux.shell("printf '╭────╮\\n│ ●  │\\n╰────╯\\n  demo'; cat", agent="cn")
    mux.wait(name, "idle")
    with pytest.raises(CcmuxError, match="would take '!' for a command"):
        mux.client.send(name, text, timeout=10)
    assert "touch" not in mux.client.read(name)
