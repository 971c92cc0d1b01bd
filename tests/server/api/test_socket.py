"""The socket, its limits, and clients that misbehave."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import msgspec
import psutil
import pytest

from ccmux.base import limits
from ccmux.errors import CcmuxError
from ccmux.wire.server import Hello
from ccmux_client import Client
from tests.support import needs
from tests.support.mux import is_running, wait_for


class Talk:
    """A client in JSON lines."""

    def __init__(self, mux):
        self.socket = mux.connect()
        self.lines = self.socket.makefile("rb")

    def ask(self, line=None, **message):
        self.socket.sendall((line or json.dumps(message).encode()) + b"\n")
        return self.hear()

    def hear(self):
        return json.loads(self.lines.readline())


def servers(mux):
    return [one for one in mux.processes() if "ccmux_server" in one.cmdline()]


@pytest.mark.slow
def test_twenty_first_commands_start_one_server(mux):
    commands = [mux.background("new", "-d", "cat") for _ in range(20)]
    assert len({command.communicate()[0] for command in commands}) == 20
    assert [command.returncode for command in commands] == [0] * 20
    assert (len(servers(mux)), mux.health().running) == (1, 20)
    assert Path(mux.paths.log).read_text().count(" serves ") == 1


def test_asking_starts_no_server(mux):
    assert mux.json("ls") == []
    assert "no server is running" in mux.refusal("events")
    assert "no server is running" in mux.run("server", "stop").stderr
    assert not os.path.exists(mux.env["CCMUX_HOME"])


@pytest.mark.slow
@pytest.mark.parametrize("what", ["socket", "folder"])
@pytest.mark.long
def test_a_deleted_socket_is_made_again(mux, what):
    mux.new("cat")
    pid = mux.health().pid
    if what == "socket":
        os.unlink(mux.paths.socket)
        os.unlink(mux.paths.keeper_socket)
    else:
        # It is moved first, or the server would fill it again while it is being emptied.
        shutil.rmtree(shutil.move(mux.env["CCMUX_HOME"], mux.root / "gone"))
        wait_for(lambda: os.path.exists(mux.paths.socket))
    assert mux.json("server", "status")["pid"] == pid
    wait_for(lambda: os.path.exists(mux.paths.keeper_socket))
    mux.crash_server()
    assert mux.info("work").state != "exited"


@pytest.mark.slow
@pytest.mark.long
def test_a_long_home_gets_a_short_socket(mux):
    mux.env["CCMUX_HOME"] = str(mux.root / ("long-" * 30))
    mux.run("new", "-d", "cat")
    assert mux.json("server", "status")["socket"].startswith(f"/tmp/ccmux-{os.getuid()}/")
    mux.crash_server()
    assert [one["name"] for one in mux.json("ls")] == ["work"]


def test_a_folder_that_others_can_enter_is_refused(mux):
    os.makedirs(mux.paths.run)
    os.chmod(mux.paths.run, 0o755)
    assert f"chmod 700 {mux.paths.run}" in mux.refusal("new", "-d", "cat")


def test_a_client_of_another_user_is_refused(mux):
    needs.root()
    mux.new("cat")
    # The folder's mode alone would keep the other user out. This shows that the server checks for itself.
    for path in (mux.root, mux.env["CCMUX_HOME"], mux.paths.run, mux.paths.socket):
        os.chmod(path, 0o777)
    client = (
        "import os, socket, sys; os.setuid(65534); s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
        """s.sendall(b'{"type":"list"}\\n'); print(s.recv(9999).decode())"""
    )
    heard = subprocess.run([sys.executable, "-c", client, mux.paths.socket], capture_output=True, check=True).stdout
    refusal = {"type": "failure", "code": "refused", "message": "this server belongs to another user"}
    assert json.loads(heard).items() >= refusal.items()


def test_json_lines_need_no_greeting_and_survive_bad_requests(mux):
    talk = Talk(mux)
    started = talk.ask(type="new", command=["cat"], name="by hand", later_field=1)
    assert started["info"]["cwd"] == str(mux.home)
    refusals = {
        b"{not json": "not a valid message",
        b'{"type":"read"}': "missing required field `session`",
        b'{"type":"read","session":7}': "Expected `str`",
        b'{"type":"read","session":"\xff"}': "not a valid message",
        b'{"type":"teleport"}': "run `ccmux server restart`",
        b'{"type":"input","data":""}': "not attached",
        b'{"type":"new","command":["cat"],"size":[5000,1]}': "out of range",
        b'{"type":"new","command":["cat"],"env":{"A=B":""}}': "cannot be an environment variable",
        b'{"type":"new","command":["cat","\\u0000"]}': "null byte",
        b'{"type":"wait","session":"by hand","states":["idle"],"timeout":-1}': "not a timeout",
        b'{"type":"list","x":' + b"[" * 64 + b"]" * 64 + b"}": "more than 64 levels",
        b'{"type":"list","x":' + b"[" * 100_000: "more than 64 levels",
    }
    for line, cause in refusals.items():
        assert cause in talk.ask(line)["message"]
    assert len(talk.ask(b'{"type":"list","x":' + b"[" * 63 + b"]" * 63 + b"}")["sessions"]) == 1
    assert mux.health().parse_errors == 7


def test_a_subscriber_that_has_finished_writing_still_gets_events(mux):
    talk = Talk(mux)
    assert talk.ask(type="subscribe")["type"] == "snapshot"
    talk.socket.shutdown(socket.SHUT_WR)
    mux.new("cat")
    assert talk.hear()["type"] == "session_started"
    talk.lines.close()
    talk.socket.close()
    wait_for(lambda: mux.health().clients == 1)


def test_versions_that_share_no_protocol_say_what_to_do(mux):
    assert mux.request(Hello(protocol=7, oldest=1)).protocol == 1
    with pytest.raises(CcmuxError, match="run `ccmux server restart`"):
        mux.request(Hello(protocol=7, oldest=5))


def test_a_server_that_does_not_answer_is_named(mux, monkeypatch):
    pid = mux.health().pid
    os.kill(pid, signal.SIGSTOP)
    monkeypatch.setattr("ccmux_client.transport.connection.REPLY_TIMEOUT_S", 0.1)
    with Client() as client, pytest.raises(CcmuxError, match=f"`kill -9 {pid}` is safe"):
        client.ls()


def test_garbage_and_oversized_requests_harm_nobody(mux):
    mux.new("cat")
    pid, chance = mux.health().pid, random.Random(1)
    for start in (b"", b"{", b"\0\0\0\x20", b"\0\0\0\x05\xdd\xff\xff\xff\xff") * 5:
        with mux.connect() as connection, contextlib.suppress(OSError):
            connection.sendall(start + chance.randbytes(chance.choice([3, 50, 5000])))
    huge = mux.connect()
    huge.sendall((limits.REQUEST_BYTES + 1).to_bytes(4))
    assert "limit of 4 MiB" in msgspec.msgpack.decode(huge.recv(9999)[4:])["message"]
    endless = Talk(mux)
    with contextlib.suppress(OSError):
        endless.socket.sendall(b"{" + b" " * (limits.REQUEST_BYTES + 1))
    assert "limit of 4 MiB" in endless.hear()["message"]
    with pytest.raises(CcmuxError, match="limit of 4 MiB"):
        mux.client.keys("work", "x" * limits.REQUEST_BYTES)
    mux.client.keys("work", "alive", "Enter")
    mux.expect("work", "alive\nalive")
    assert mux.health().pid == pid


def test_clients_over_the_limit_are_refused(mux):
    crowd = [mux.connect() for _ in range(limits.MAX_CLIENTS - 1)]
    assert f"limit of {limits.MAX_CLIENTS} clients" in mux.refusal("ls")
    crowd[0].close()
    wait_for(lambda: mux.health().clients < limits.MAX_CLIENTS)
    mux.run("ls")


@pytest.mark.slow
@pytest.mark.long
def test_a_server_at_its_limit_of_clients_can_be_restarted_and_stopped(mux):
    mux.new("cat")

    def fill():
        crowd = [mux.connect() for _ in range(limits.MAX_CLIENTS)]
        assert f"limit of {limits.MAX_CLIENTS} clients" in mux.refusal("ls")
        return crowd

    crowd = fill()
    first = mux.json("server", "status")["pid"]
    assert "with 1 running sessions" in mux.run("server", "restart").stdout
    for connection in crowd:
        connection.close()
    second = mux.health().pid
    assert second != first
    fill()
    assert "1 running sessions would end" in mux.refusal("server", "stop")
    mux.run("server", "stop", "--force")
    wait_for(lambda: not is_running(second))


@pytest.mark.long
def test_sessions_over_the_limit_are_refused_and_all_survive_a_crash(mux):
    for _ in range(limits.MAX_SESSIONS):
        mux.new("cat", size=(20, 4))
    assert "limit of 500 sessions" in mux.refusal("new", "-d", "cat")
    pids = [info.pid for info in mux.client.ls()]
    mux.crash_server()
    assert [info.pid for info in mux.client.ls() if info.state != "exited"] == pids
    mux.run("server", "stop", "--force")
    assert not any(map(is_running, pids))


@pytest.mark.slow
def test_a_slow_subscriber_holds_nobody_up_and_catches_up(mux):
    talk, uid = Talk(mux), mux.info(mux.new("cat")).uid
    seq = talk.ask(type="subscribe")["seq"]
    # So many small messages are more than the socket holds.
    for number in range(400):
        mux.client.rename(uid, f"{number:060}")
    while (event := talk.hear()).get("session") != f"{399:060}":
        assert event["seq"] == (seq := seq + 1)


@pytest.mark.slow
@pytest.mark.long
def test_idle_sessions_cause_no_wakeups(mux):
    for _ in range(50):
        mux.new("cat")
    for info in mux.client.ls():
        mux.wait(info.uid, "idle", "unknown")
    health = mux.health()
    server, keeper = psutil.Process(health.pid), psutil.Process(health.keeper_pid)

    def wakeups():
        return server.num_ctx_switches().voluntary + keeper.num_ctx_switches().voluntary

    def next_tick(key):
        mux.configure(f"{key}: 1")  # only the tick notices this
        wait_for(lambda: f"unknown key {key}" in Path(mux.paths.log).read_text())

    next_tick("first")
    before = wakeups()
    next_tick("second")
    assert wakeups() - before < 25


@pytest.mark.slow
def test_the_watchdog_logs_a_stall_and_the_log_rotates(mux):
    name = mux.shell(r"while read x; do printf '\033]7501;state=%s\033\\' $x; done", name="n" * 60)
    with open(mux.paths.log, "a") as log:
        log.write("filler\n" * 40_000)
    mux.client.keys(name, "blocked", "Enter")
    mux.wait(name, "awaiting_confirmation")
    wait_for(Path(f"{mux.paths.log}.1").exists)
    assert os.path.getsize(mux.paths.log) < 1000

    pid = mux.health().pid
    os.kill(pid, signal.SIGSTOP)
    subprocess.run(["sleep", "2.1"], check=True)  # the stall itself, which is a length of time
    os.kill(pid, signal.SIGCONT)
    wait_for(lambda: mux.health().stalls)
    assert "the event loop stalled" in Path(mux.paths.log).read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    "opening", [{"type": "attach", "session": "work", "cols": 80, "rows": 24}, {"type": "subscribe"}]
)
def test_a_request_on_a_connection_that_streams_gets_an_error(mux, opening):
    mux.new("cat")
    connection = mux.connect()
    connection.sendall(f'{json.dumps(opening)}\n{{"type": "get_health"}}\n'.encode())
    failure = next(message for message in map(json.loads, connection.makefile()) if message["type"] == "failure")
    assert "open another" in failure["message"]
