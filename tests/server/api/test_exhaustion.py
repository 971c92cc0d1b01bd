"""With no disk space, no right to write or no descriptors, sessions carry on and the user is told."""

import contextlib
import os
import subprocess

import psutil
import pytest

from ccmux.events import Gap, SessionRenamed
from tests.support import needs
from tests.support.mux import wait_for


@pytest.fixture
def disk(mux):
    """A small file system for the server's stored data."""
    needs.root()
    folder, mount = mux.env["CCMUX_HOME"], needs.program("mount")
    os.mkdir(folder)
    if subprocess.run([mount, "-t", "tmpfs", "-o", "size=256k,mode=700", "none", folder]).returncode:
        pytest.skip("a file system cannot be mounted here")
    yield folder
    subprocess.run([needs.program("umount"), "--lazy", folder], check=True)


def still_works(mux, word):
    mux.client.keys(mux.client.ls()[0].uid, word, "Enter")
    mux.expect(mux.client.ls()[0].uid, f"{word}\n{word}")


@pytest.mark.slow
@pytest.mark.long
def test_a_full_disk_costs_only_stored_events(mux, disk):
    uid = mux.info(mux.new("cat")).uid
    tty, watcher = mux.tty("attach", size=(200, 24)), mux.watch()
    tty.until(lambda: tty.screen.title)
    with contextlib.suppress(OSError), open(f"{disk}/filler", "wb") as filler:
        filler.write(bytes(1 << 20))
    for number in range(60):
        mux.client.rename(uid, f"name-{number}")
    last_sent = watcher.next(SessionRenamed, session="name-59").seq
    tty.expect("No space left")
    assert "No space left" in mux.run("ls").stderr
    assert "No space left" in mux.run("new", "-d", "-n", "while-full", "cat").stderr
    still_works(mux, "full")

    mux.crash_server()
    assert [info.name for info in mux.client.ls()] == ["name-59", "while-full"]
    os.unlink(f"{disk}/filler")
    mux.client.rename(uid, "after")
    assert watcher.next(SessionRenamed, session="after").seq > last_sent
    covered = []
    for event in mux.client.events(since=0, follow=False):
        covered += range(event.first, event.last + 1) if isinstance(event, Gap) else [event.seq]
    assert covered == list(range(1, len(covered) + 1))
    wait_for(lambda: not mux.health().problems)


def test_a_read_only_state_folder_costs_only_what_is_stored(mux, disk):
    mux.new("cat")
    mount = needs.program("mount")
    os.makedirs(sessions := mux.paths.sessions, exist_ok=True)
    subprocess.run([mount, "--bind", "-o", "ro", mux.paths.state, mux.paths.state], check=True)
    mux.client.rename("work", "renamed")
    assert f"cannot write to {sessions}: Read-only file system" in mux.run("ls").stderr
    still_works(mux, "read-only")
    mux.run("new", "-d", "-n", "another", "cat")
    mux.run("kill", "another")


@pytest.mark.logs_errors
@pytest.mark.long
def test_with_no_descriptor_left_clients_and_sessions_are_refused_by_name(mux):
    mux.new("cat")
    health = mux.health()
    for pid, command in ((health.keeper_pid, ("new", "-d", "cat")), (health.pid, ("ls",))):
        process = psutil.Process(pid)
        limit = process.rlimit(psutil.RLIMIT_NOFILE)
        wait_for(lambda: mux.health().clients == 1)
        used = set(map(int, os.listdir(f"/proc/{pid}/fd")))
        process.rlimit(psutil.RLIMIT_NOFILE, (min(set(range(len(used) + 1)) - used), limit[1]))
        assert "Too many open files" in mux.refusal(*command)
        still_works(mux, f"short-{pid}")
        process.rlimit(psutil.RLIMIT_NOFILE, limit)
        mux.run(*command)
    assert (mux.health().pid, mux.health().keeper_pid, mux.health().running) == (health.pid, health.keeper_pid, 2)
