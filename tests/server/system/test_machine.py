"""The server keeps its sessions wherever it runs."""

import contextlib
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from ccmux.base import machine
from ccmux.base.paths import Paths
from tests.support.mux import wait_for


def rename_host(mux, name):
    mux.patch_python(f"import os; was = os.uname(); os.uname = lambda: os.uname_result((was[0], {name!r}, *was[2:]))")


@pytest.mark.slow
@pytest.mark.long
def test_sessions_outlast_a_change_of_the_host_name(mux):
    name, server = mux.new("cat"), mux.health().pid
    rename_host(mux, "cafe-wifi-17.example")
    assert [one["name"] for one in mux.json("ls")] == [name]
    assert mux.json("server", "status")["pid"] == server
    mux.run("server", "restart")
    assert [one["state"] != "exited" for one in mux.json("ls")] == [True]


class Machines:
    """Computers that share one home folder."""

    def __init__(self, home, monkeypatch):
        self.root, self._monkeypatch = home, monkeypatch

    def paths(self, host, id, *, shared=False):
        self._monkeypatch.setattr(machine, "host_name", lambda: host)
        self._monkeypatch.setattr(machine, "machine_id", lambda: id)
        self._monkeypatch.setattr(machine, "is_on_network", lambda folder: shared)
        return Paths({"HOME": "/nonexistent", "CCMUX_HOME": str(self.root)})

    def serve(self, *arguments, **options):
        paths = self.paths(*arguments, **options)
        paths.claim_state_folder()
        Path(paths.log).touch()
        return Path(paths.state).name

    def released(self, host, used_at):
        (self.root / host).mkdir()
        (self.root / host / "server.log").touch()
        os.utime(self.root / host / "server.log", (used_at, used_at))


@pytest.fixture
def machines(tmp_path, monkeypatch):
    return Machines(tmp_path, monkeypatch)


def test_each_machine_keeps_its_own_folder_whatever_it_is_called(machines):
    assert machines.serve("alpha", "1") == "alpha"
    assert machines.serve("beta", "2") == "beta"
    assert machines.serve("beta", "1") == "alpha"
    assert machines.serve("alpha", "3") not in ("alpha", "beta")


def test_the_folder_that_a_release_last_used_is_found_under_another_host_name(machines):
    machines.released("at-home", 1000)
    machines.released("at-work", 2000)
    (machines.root / "worktrees").mkdir()
    assert Path(machines.paths("at-home", "1").state).name == "at-home"
    assert machines.serve("in-a-cafe", "1") == "at-work"
    assert machines.serve("at-home", "1") == "at-work"


@pytest.mark.parametrize(("id", "shared"), [("1", True), (None, False)])
def test_a_folder_that_may_be_another_machines_is_left_alone(machines, id, shared):
    machines.released("alpha", 1000)
    assert machines.serve("beta", id, shared=shared) == "beta"


@pytest.mark.slow
def test_a_new_right_after_the_state_folder_was_deleted_reaches_the_same_server(mux):
    first, server = mux.new("cat"), mux.health().pid
    os.kill(server, signal.SIGSTOP)  # so that the client is surely the quicker
    shutil.rmtree(mux.paths.state)
    starting = mux.background("new", "-d", "-n", "second", "cat")
    wait_for(lambda: os.path.isdir(mux.paths.state), "the client to look for a server")
    os.kill(server, signal.SIGCONT)
    assert starting.wait() == 0
    assert [one["name"] for one in mux.json("ls")] == [first, "second"]
    assert mux.json("server", "status")["pid"] == server


def test_a_python_without_pidfd_open_sees_an_adopted_program_end(mux):
    mux.patch_python("import os; vars(os).pop('pidfd_open', None)")
    name, keeper = mux.new("cat"), mux.health().keeper_pid
    os.kill(keeper, signal.SIGKILL)
    wait_for(lambda: mux.health().keeper_pid not in (None, keeper), "a new keeper")
    mux.client.keys(name, "C-d")
    mux.wait(name, "exited")


def test_a_client_in_many_threads_leaves_the_umask_alone(mux, monkeypatch):
    set_umask, both_inside = os.umask, threading.Barrier(2)

    def meet_the_other_thread(mask):
        previous = set_umask(mask)
        if mask == 0o077:
            with contextlib.suppress(threading.BrokenBarrierError):
                both_inside.wait(0.2)
        return previous

    mux.health()
    before = set_umask(0o022)
    monkeypatch.setattr(os, "umask", meet_the_other_thread)
    threads = [threading.Thread(target=mux.shell, args=["umask; cat"], kwargs={"name": name}) for name in "ab"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set_umask(before) == 0o022
    assert [mux.expect(name, r"\d+")[0] for name in "ab"] == ["0022", "0022"]


@pytest.mark.slow
@pytest.mark.parametrize("module", ["sessions.operations", "agents.codex.profile", "keeper.keeper"])
@pytest.mark.long
def test_a_restart_is_refused_if_any_module_of_the_upgrade_is_broken(mux, module):
    server = mux.health().pid
    mux.patch_python(f"import sys; sys.modules['ccmux_server.{module}'] = None")
    assert module in mux.refusal("server", "restart")
    assert mux.health().pid == server


@pytest.mark.slow
@pytest.mark.logs_errors
@pytest.mark.parametrize("call", ["subprocess.run(['true'])", "sqlite3.connect(':memory:')"])
def test_the_suite_notices_slow_work_on_the_event_loop(mux, call):
    mux.patch_server(
        "import sqlite3, subprocess\n"
        "from ccmux_server.sessions.settings import Settings\n"
        f"Settings.refresh = lambda state: {call}"
    )
    mux.new("cat")
    assert "on the event loop" in Path(mux.paths.log).read_text()
