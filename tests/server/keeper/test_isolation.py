"""A slow keeper or one faulty session holds up nothing else."""

import json
import os
import signal
from pathlib import Path

import pytest

from ccmux.errors import CcmuxError
from tests.support.mux import is_running, wait_for


@pytest.mark.slow
@pytest.mark.long
def test_with_a_stopped_keeper_only_what_needs_it_fails_and_in_time(mux):
    mux.patch_server("from ccmux_server.keeper import client; client.ANSWER_TIMEOUT_S = 1.5")
    mux.health()
    mux.new("cat", name="kept")
    doomed, health = mux.info(mux.new("cat", name="doomed")), mux.health()
    os.kill(health.keeper_pid, signal.SIGSTOP)
    starting = mux.background("new", "-d", "-n", "late", "touch", "started")
    assert mux.client.rename("kept", "renamed").name == "renamed"
    mux.client.kill("doomed")
    assert not is_running(doomed.pid)
    assert f"the keeper (pid {health.keeper_pid}) does not answer" in mux.refusal("server", "restart")
    assert starting.wait() == 1
    os.kill(health.keeper_pid, signal.SIGCONT)
    mux.new("cat", name="late")
    assert [info.name for info in mux.client.ls()] == ["renamed", "late"]
    assert not (mux.folder / "started").exists()
    assert mux.health().pid == health.pid


@pytest.mark.slow
@pytest.mark.logs_errors
@pytest.mark.parametrize("method", ["enter", "publish_exit"])
def test_a_fault_in_one_session_is_logged_and_spares_the_others(mux, method):
    mux.patch_server(
        "from ccmux_server.sessions.session import Session\n"
        f"sound = Session.{method}\n"
        f"Session.{method} = lambda s, *a, **k: 1 / 0 if s.name == 'faulty' else sound(s, *a, **k)"
    )
    mux.new("cat", name="sound")
    server = mux.health().pid
    mux.new("true", name="faulty")
    wait_for(lambda: "ZeroDivisionError" in Path(mux.paths.log).read_text(), "the fault in the log")
    mux.client.keys("sound", "hello")
    mux.expect("sound", "hello")
    assert mux.health().pid == server


def test_a_record_that_cannot_be_loaded_keeps_no_other_session_from_loading(mux):
    uids = [mux.info(mux.new("cat")).uid for _ in range(2)]
    mux.crash_everything()
    path = Path(mux.paths.sessions, f"{uids[0]}.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"size": [-1, 0]}))
    mux.health()
    assert uids[1] in [info.uid for info in mux.client.ls()]
    assert path.exists()
    Path(mux.paths.log).unlink()


@pytest.mark.slow
def test_the_keeper_has_a_log(mux):
    mux.new("cat")
    mux.crash_server()
    mux.health()
    assert "the server has left" in Path(mux.paths.keeper_log).read_text()


def test_ended_sessions_make_room_but_lost_ones_never_do(mux):
    mux.patch_server("from ccmux.base import limits; limits.MAX_SESSIONS = 3")
    os.kill(mux.info(mux.new("cat", name="lost")).pid, signal.SIGTERM)
    mux.wait("lost", "exited")
    for name in ("older", "newer"):
        mux.wait(mux.new("true", name=name), "exited")
    mux.new("cat", name="a")
    assert [info.name for info in mux.client.ls()] == ["lost", "newer", "a"]
    mux.new("cat", name="b")
    with pytest.raises(CcmuxError, match="limit of 3 sessions"):
        mux.new("cat", name="c")


@pytest.mark.slow
def test_a_session_that_ended_long_ago_is_removed(mux):
    for name in ("old", "recent"):
        mux.wait(mux.new("true", name=name), "exited")
    path = Path(mux.paths.sessions, f"{mux.info('old').uid}.json")
    mux.run("server", "stop")
    record = json.loads(path.read_text())
    record["info"]["state_since"] -= 31 * 86400
    path.write_text(json.dumps(record))
    mux.new("cat", name="new")
    assert [info.name for info in mux.client.ls()] == ["recent", "new"]


@pytest.mark.slow
def test_after_a_crash_a_record_catches_up_from_every_file_of_the_log(mux):
    mux.patch_server("from ccmux_server.events.segments import Segments as S; S.__init__.__kwdefaults__['size'] = 900")
    path = Path(mux.paths.sessions, f"{mux.info(mux.new('cat', name='before')).uid}.json")
    stale = path.read_bytes()
    mux.client.rename("before", "after")
    for _ in range(3):
        mux.client.kill(mux.new("cat"))
    mux.crash_everything()
    path.write_bytes(stale)
    mux.health()
    assert [info.name for info in mux.client.ls()] == ["after"]
