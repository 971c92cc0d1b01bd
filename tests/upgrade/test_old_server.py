"""The first release's server runs on after its files have been replaced."""

import os
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.mux import wait_for
from tests.support.transcripts import MODEL
from tests.support.tty import PATIENCE
from tests.upgrade.user import user_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def user(release, working_tree):
    with user_of(release) as user:
        user.new("claude", "claude")
        user.server = user.installed.json("server", "status")
        user.installed.replace_with(working_tree)
        yield user


def test_it_takes_hooks_finds_list_prices_and_starts_sessions(user):
    user.claude_answers("first", MODEL)
    user.until("claude", cost=3)
    user.new("later", "fake")
    assert "got 5: hello" in user.installed.run("send", "later", "hello", "--wait")
    assert user.installed.json("server", "status")["pid"] == user.server["pid"]


def test_when_it_crashes_a_new_server_takes_over(user):
    pid = user.installed.sessions()["claude"]["pid"]
    user.installed.run("keys", "claude", "typed before")
    wait_for(lambda: "typed before" in user.installed.run("read", "claude"), "the echo")
    user.installed.run("rename", "claude", "renamed")  # before an event, the output is sent to the keeper
    user.kill_server()
    assert "typed before" in user.installed.run("read", "renamed")
    assert user.installed.sessions()["renamed"]["pid"] == pid
    assert user.installed.json("server", "status")["keeper_pid"] == user.server["keeper_pid"]


def test_it_replaces_a_dead_keeper_with_a_new_one(user):
    pid, dead = user.installed.sessions()["claude"]["pid"], user.server["keeper_pid"]
    os.kill(dead, signal.SIGKILL)
    wait_for(lambda: user.installed.json("server", "status")["keeper_pid"] not in (dead, None), "a new keeper")
    user.installed.run("server", "restart")
    user.installed.run("keys", "claude", "still there")
    wait_for(lambda: "still there" in user.installed.run("read", "claude"), "the echo")
    assert user.installed.sessions()["claude"]["pid"] == pid


def relay(listener, path, old, new):
    """Carries one connection to the server at `path`, with `new` in place of `old` in the requests."""
    with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as server:
        server.connect(path)
        while ready := select.select([client, server], [], [], PATIENCE)[0]:
            if not (data := ready[0].recv(1 << 16)):
                return
            if ready[0] is client:
                server.sendall(data.replace(old, new))
            else:
                client.sendall(data)


def test_a_new_client_that_asks_it_for_something_new_says_to_restart_it(user, mux):
    """The working tree's client reaches the old server through a relay, which gives a request an unknown type."""
    Path(mux.paths.socket).parent.mkdir(mode=0o700, parents=True)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as threads:
        listener.bind(mux.paths.socket)
        listener.listen()
        listener.settimeout(PATIENCE)
        relayed = threads.submit(relay, listener, user.server["socket"], b"rename", b"future")
        said = mux.refusal("rename", "claude", "other")
        relayed.result()
    assert "'future'" in said
    assert "run `ccmux server restart`" in said
