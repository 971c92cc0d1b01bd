"""The link that `SSH_AUTH_SOCK` names, for a daemon that a session leaves behind."""

import os
import signal
from pathlib import Path

from tests.support.mux import is_running, wait_for


def test_a_daemon_keeps_its_ssh_agent_after_its_session_and_its_login_have_gone(mux):
    def login(name):
        (mux.root / name).write_text(name)
        return {"SSH_AUTH_SOCK": str(mux.root / name)}

    def link_of(name):
        return Path(mux.paths.run, f"{mux.info(name).uid}.ssh")

    def remove_another(env):
        link = link_of(mux.new("cat", name="other", env=env))
        mux.client.kill("other")
        wait_for(lambda: not link.is_symlink(), "the removal of a link that nothing uses")

    mux.shell("setsid sh -c 'echo daemon $$.; exec sleep 600' & cat", name="a", env=login("first"))
    daemon, link = int(mux.expect("a", r"daemon (\d+)\.")[1]), link_of("a")
    mux.client.kill("a")
    remove_another(login("second"))
    assert link.read_text() == "first"

    (mux.root / "first").unlink()
    remove_another(login("third"))
    assert link.read_text() == "third"

    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not is_running(daemon))
    remove_another(login("fourth"))
    wait_for(lambda: not link.is_symlink())
