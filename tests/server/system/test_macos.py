"""What macOS does differently, simulated."""

import errno
import fcntl
import os
import socket
import sys

import psutil
import ptyprocess
import pytest

from ccmux.base.files import write_atomically
from ccmux_server.keeper.channel import Channel
from ccmux_server.system import calls, processes


class MacSocket(socket.socket):
    """Discards what is unread when it is shut, and refuses a descriptor once with each of `refusals`."""

    refusals = ()

    def shutdown(self, how):
        super().shutdown(how)
        while self.recv(1 << 16):
            pass

    def sendmsg(self, buffers, *rest):
        if self.refusals:
            number, *self.refusals = self.refusals
            raise OSError(number, os.strerror(number))
        if sum(map(len, buffers)) > 8192:
            raise OSError(errno.EMSGSIZE, os.strerror(errno.EMSGSIZE))
        return super().sendmsg(buffers, *rest)


@pytest.fixture
def sockets():
    ours, theirs = socket.socketpair()
    with MacSocket(fileno=ours.detach()) as ours, theirs:
        ours.setblocking(False)
        yield ours, theirs


def test_what_a_client_sent_before_a_restart_is_still_read(sockets):
    ours, theirs = sockets
    theirs.sendall(b"last keys")
    assert calls.stop_receiving(ours) == b"last keys"
    with pytest.raises(BrokenPipeError):
        theirs.sendall(b"too late")


@pytest.mark.parametrize("refusals", [[], [errno.EMSGSIZE], [errno.EINVAL, errno.ENOBUFS]])
def test_a_large_record_and_its_descriptor_reach_the_keeper(sockets, refusals):
    sockets[0].refusals = refusals
    sender, receiver = map(Channel, sockets)
    with open(os.devnull) as file:
        sender.send("session", bytes(50_000), file.fileno())
        for _ in refusals:
            sender.flush()
    (packet,) = [packet for _ in range(3) for packet in receiver.receive()]
    os.close(packet.fd)
    assert packet.blob == bytes(50_000)


def test_a_synced_file_is_flushed_to_the_drive(tmp_path, monkeypatch):
    commands = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, command: commands.append(command))
    write_atomically(str(tmp_path / "record"), b"{}", sync=True)
    assert commands == [51]


@pytest.fixture
def without_proc(monkeypatch):
    monkeypatch.setattr(processes, "_PROC_LISTS_CHILDREN", False)
    monkeypatch.setattr(psutil, "LINUX", False)


def test_a_process_is_found_on_a_terminal_that_is_newer_than_the_server(without_proc, monkeypatch):
    monkeypatch.setattr(psutil.Process, "terminal", lambda process: None)  # as with its cached list of terminals
    program = ptyprocess.PtyProcess.spawn(["cat"])
    try:
        assert [one.pid for one in processes.on_terminals([], [calls.terminal_device(program.fd)])] == [program.pid]
    finally:
        program.close()


def test_a_process_that_may_not_be_inspected_is_still_alive_and_named(without_proc, monkeypatch):
    def deny(process):
        raise psutil.AccessDenied(process.pid)

    name = psutil.Process().name()
    for method in ("cmdline", "status", "exe", "cwd"):
        monkeypatch.setattr(psutil.Process, method, deny)
    assert processes.is_alive(os.getpid())
    assert processes.describe(os.getpid()).name == name


def test_a_line_is_limited_to_what_the_kernel_holds(monkeypatch):
    assert calls.max_line_bytes() == 4095
    monkeypatch.setattr(sys, "platform", "darwin")
    assert calls.max_line_bytes() == 1023


@pytest.mark.parametrize(("platform", "over_ssh"), [("darwin", True), ("darwin", False), ("linux", True)])
def test_a_server_started_over_ssh_says_that_the_keychain_is_locked(monkeypatch, platform, over_ssh):
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(os, "environ", {"SSH_CONNECTION": "10.0.0.2 5 10.0.0.1 22"} if over_ssh else {})
    assert ["Keychain" in line for line in calls.platform_warnings()] == [True] * (platform == "darwin" and over_ssh)
