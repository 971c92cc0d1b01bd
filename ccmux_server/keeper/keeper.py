"""The keeper's loop. It serves one server at a time. While there is none, it reads the PTYs and starts one."""

import contextlib
import logging
import os
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from ccmux.base.paths import make_private_folder
from ccmux_server.keeper.channel import VERSION, Channel, Packet
from ccmux_server.keeper.session import JOURNAL_BYTES, KeeperSession
from ccmux_server.keeper.spawn import spawn
from ccmux_server.system import calls

log = logging.getLogger(__name__)

_MAX_BACK_OFF_S = 30.0
_HEALTHY_AFTER_S = 5.0
_HANDOVER_TIMEOUT_S = 5.0
_SHUTDOWN_TIMEOUT_S = 5.0


class Keeper:
    def __init__(self, path: str, first_server: socket.socket) -> None:
        self._path = path
        self._selector = selectors.DefaultSelector()
        self._sessions: dict[str, KeeperSession] = {}
        self._listener: socket.socket | None = None
        self._listening_as: tuple[int, int] | None = None
        self._server: Channel | None = None
        self._server_command = [sys.executable, "-P", "-m", "ccmux_server"]
        self._server_since = 0.0
        self._memo = b""
        self._restart_at: float | None = None
        self._back_off = 0.0
        self._handing_over = False
        self._running = True
        self._signalled_at = float("-inf")

        wake_reader, wake_writer = os.pipe()
        os.set_blocking(wake_writer, False)
        signal.set_wakeup_fd(wake_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._signalled)
        self._watch(wake_reader, partial(self._reap, wake_reader))
        self._listen()
        self._add_connection(first_server)

    def run(self) -> None:
        log.info("the keeper runs as pid %d", os.getpid())
        while self._running:
            if self._server:
                wanted = selectors.EVENT_READ | (selectors.EVENT_WRITE if self._server.unsent else 0)
                self._selector.modify(self._server.socket, wanted, self._selector.get_key(self._server.socket).data)
            if self._restart_at is not None:
                self._restart_at = max(self._restart_at, self._signalled_at + _SHUTDOWN_TIMEOUT_S)
            timeout = None if self._restart_at is None else max(0.0, self._restart_at - time.monotonic())
            for key, _ in self._selector.select(timeout):
                if self._selector.get_map().get(key.fd) is key:
                    self._guarded(key.data)
            if time.monotonic() < self._signalled_at + _SHUTDOWN_TIMEOUT_S:
                self._running &= any(session.exit is None for session in self._sessions.values())
            elif self._restart_at is not None and time.monotonic() >= self._restart_at:
                self._guarded(self._start_server)
        log.info("the keeper ends")
        if calls.identity(self._path) == self._listening_as:
            with contextlib.suppress(OSError):
                os.unlink(self._path)

    def _signalled(self, *_: object) -> None:
        """At a shutdown the agents are signalled too, and the keeper follows them. A stray `pkill` must end none."""
        self._signalled_at = time.monotonic()

    def _guarded(self, step: Callable[[], None]) -> None:
        """Every agent depends on this process, so no fault may end it."""
        try:
            step()
        except Exception as error:
            log.exception("the keeper had a fault, and carries on")
            if self._server:
                self._server.send("fault", error=repr(error))

    def _watch(self, source: int | socket.socket, ready: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, ready)

    def _unwatch(self, source: int | socket.socket | None) -> None:
        if source is not None:
            with contextlib.suppress(KeyError):
                self._selector.unregister(source)

    # Servers

    def _listen(self) -> None:
        if self._listener and calls.identity(self._path) is not None:
            return
        with contextlib.suppress(OSError):  # a read-only folder; the server that started us is still served
            make_private_folder(os.path.dirname(self._path))
            listener = calls.listen_at(self._path)
            if self._listener:
                self._unwatch(self._listener)
                self._listener.close()
            self._listener, self._listening_as = listener, calls.identity(self._path)
            self._watch(listener, partial(self._accept, listener))

    def _accept(self, listener: socket.socket) -> None:
        try:
            connection, _ = listener.accept()
        except OSError:
            time.sleep(0.01)  # out of descriptors: the listener stays readable, and must not spin
            return
        if calls.peer_uid(connection) == os.getuid():
            self._add_connection(connection)
        else:
            connection.close()

    def _add_connection(self, connection: socket.socket) -> None:
        self._watch(connection, partial(self._serve, Channel(connection)))

    def _serve(self, channel: Channel) -> None:
        channel.flush()
        try:
            packets = channel.receive()
        except (ValueError, TypeError, IndexError):
            packets = None
        if packets is None:
            self._disconnect(channel)
        for packet in packets or ():
            self._guarded(partial(self._dispatch, channel, packet))

    def _dispatch(self, channel: Channel, packet: Packet) -> None:
        op = packet.fields["op"]
        if op == "hello":
            self._handle_hello(channel, packet.fields)
        elif channel is self._server and (handler := getattr(self, f"_on_{op}", None)):
            handler(channel, packet)

    def _handle_hello(self, channel: Channel, hello: dict[str, Any]) -> None:
        while (old := self._server) and calls.hung_up(old.socket):
            self._serve(old)  # its unread messages come first
        if self._server or VERSION not in hello["versions"]:
            channel.send("refused", version=VERSION, pid=os.getpid())
            return
        self._server, self._server_command, self._server_since = channel, hello["command"], time.monotonic()
        self._restart_at, self._handing_over = None, False
        channel.send("hello", self._memo, version=VERSION, pid=os.getpid())
        for session in self._sessions.values():
            self._unwatch(session.master)
            session.hand_over(channel)
        channel.send("ready")

    def _disconnect(self, channel: Channel) -> None:
        self._unwatch(channel.socket)
        channel.close()
        if channel is not self._server:
            return
        log.info("the server has left%s", ", for a restart" if self._handing_over else "")
        self._server = None
        self._listen()
        now = time.monotonic()
        self._back_off = 0.0 if now - self._server_since > _HEALTHY_AFTER_S else min(self._back_off, 0.5)
        self._restart_at = now + (_HANDOVER_TIMEOUT_S if self._handing_over else self._back_off)
        self._start_draining()

    def _start_server(self) -> None:
        self._back_off = min(_MAX_BACK_OFF_S, max(0.1, self._back_off * 2))
        self._restart_at = time.monotonic() + max(2.0, self._back_off)
        if self._handing_over:
            self._handing_over = False
            self._start_draining()
        self._listen()
        log.info("starting a server for %d sessions", len(self._sessions))
        os.posix_spawn(self._server_command[0], self._server_command, os.environ)

    # Sessions

    def _start_draining(self) -> None:
        for session in self._sessions.values():
            if session.master is not None and session.master not in self._selector.get_map():
                self._watch(session.master, partial(self._drain, session, session.master))

    def _drain(self, session: KeeperSession, master: int) -> None:
        try:
            data = os.read(master, 1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        session.append("missed", data, lossless=self._handing_over)
        # A planned restart loses no byte: for its short while, a program that floods has to wait.
        if not data or (self._handing_over and session.journal_bytes >= JOURNAL_BYTES):
            self._unwatch(master)

    def _reap(self, wake_reader: int) -> None:
        os.read(wake_reader, 4096)
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(reaped[1])
                for session in self._sessions.values():
                    if session.pid == reaped[0] and session.exit is None:
                        self._ended(session, code if code >= 0 else None, -code if code < 0 else None)

    def _ended(self, session: KeeperSession, code: int | None, signal: int | None) -> None:
        session.exit = {"code": code, "signal": signal}
        if self._server:
            self._server.send("exited", uid=session.uid, pid=session.pid, exit=session.exit)

    def _adopted_ended(self, session: KeeperSession, exit_fd: int) -> None:
        self._unwatch(exit_fd)
        os.close(exit_fd)
        self._ended(session, None, None)

    def _close_pty(self, server: Channel, session: KeeperSession | None) -> None:
        if session and session.master is not None:
            server.withdraw(session.master)
            os.close(session.master)
            session.master = None

    # What a server may ask

    def _on_spawn(self, server: Channel, packet: Packet) -> None:
        uid = packet.fields["uid"]
        if time.monotonic() > packet.fields.get("deadline", float("inf")):
            return  # its client has been told that it failed
        try:
            pid, master = spawn(**packet.fields["program"])
        except Exception as error:
            server.send("failed", uid=uid, error=str(error), errno=getattr(error, "errno", None))
            return
        self._close_pty(server, self._sessions.get(uid))
        self._sessions[uid] = KeeperSession(uid, pid, master, packet.blob)
        server.send("spawned", fd=master, uid=uid, pid=pid)

    def _on_foster(self, server: Channel, packet: Packet) -> None:
        """Adopts a session of a keeper that died. Its program is not our child, so its status is lost."""
        session = self._sessions[packet.fields["uid"]] = KeeperSession(
            packet.fields["uid"], packet.fields["pid"], packet.fd, packet.blob
        )
        if session.pid is None:
            session.exit = {"code": None, "signal": None}
            return
        try:
            exit_fd = calls.exit_descriptor(session.pid)
        except ProcessLookupError:  # it ended along with the last keeper
            self._ended(session, None, None)
        else:
            self._watch(exit_fd, partial(self._adopted_ended, session, exit_fd))

    def _on_record(self, server: Channel, packet: Packet) -> None:
        self._sessions[packet.fields["uid"]].record = packet.blob

    def _on_journal(self, server: Channel, packet: Packet) -> None:
        session, kind = self._sessions[packet.fields["uid"]], packet.fields["kind"]
        if kind == "checkpoint":
            session.checkpoint(packet.blob)
        elif kind == "input":
            session.input = packet.blob
        else:
            session.append(kind, packet.blob)

    def _on_close(self, server: Channel, packet: Packet) -> None:
        self._close_pty(server, self._sessions.get(packet.fields["uid"]))

    def _on_forget(self, server: Channel, packet: Packet) -> None:
        self._close_pty(server, self._sessions.pop(packet.fields["uid"], None))

    def _on_memo(self, server: Channel, packet: Packet) -> None:
        self._memo = packet.blob

    def _on_listen(self, server: Channel, packet: Packet) -> None:
        self._listen()

    def _on_handover(self, server: Channel, packet: Packet) -> None:
        self._handing_over = True
        self._listen()

    def _on_quit(self, server: Channel, packet: Packet) -> None:
        self._running = False
