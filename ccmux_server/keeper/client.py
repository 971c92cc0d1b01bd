"""The server's end of the connection to the keeper."""

import contextlib
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import trio

from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError, NoServer
from ccmux_server.keeper.channel import VERSION, Channel, Packet, pack
from ccmux_server.system.health import logging_faults
from ccmux_server.system.timing import Alarm, Signal

log = logging.getLogger(__name__)

ANSWER_TIMEOUT_S = 10.0
_BATCH_INTERVAL_S = 0.1

ExitStatus = tuple[int | None, int | None]
"""An exit code and a signal."""


def server_command(python: str = sys.executable) -> list[str]:
    return [python, "-P", "-m", "ccmux_server"]


@dataclass
class SessionHandover:
    """A session as the keeper hands it over."""

    record: bytes
    pid: int | None
    master: int | None
    exit: ExitStatus | None
    dropped: int
    journal: list[tuple[str, bytes]] = field(default_factory=list)


class KeeperMemo(NamedTuple):
    """What the keeper carries from one server to the next, as one blob. `events` holds no line feed."""

    events: bytes = b""
    tasks: bytes = b""


def _exit_status(fields: dict[str, Any]) -> ExitStatus | None:
    return (fields["exit"]["code"], fields["exit"]["signal"]) if fields["exit"] else None


class KeeperClient:
    def __init__(self, paths: Paths) -> None:
        self.pid: int | None = None
        self.memo = KeeperMemo()
        self._paths = paths
        self._channel: Channel | None = None
        self._changed = Signal()
        self._unhandled: list[Packet] = []
        self._spawns: dict[str, Packet | None] = {}
        self._quitting = False
        self._batch: list[bytes] = []
        self._batch_due = Alarm()

    @property
    def unsent(self) -> int:
        return self._channel.unsent if self._channel else 0

    async def connect(self) -> dict[str, SessionHandover]:
        """Joins the keeper, or starts one. Returns its sessions."""
        # A keeper that is dying may still take a connection.
        sessions = await self._join(found) if (found := self._find()) else None
        if sessions is None and (sessions := await self._join(await self._start())) is None:
            raise CcmuxError("the keeper ended as it started; check the installation with `ccmux doctor`")
        return sessions

    async def _join(self, connection: socket.socket) -> dict[str, SessionHandover] | None:
        channel = Channel(connection)
        channel.send("hello", versions=[VERSION], command=server_command())
        sessions: dict[str, SessionHandover] = {}
        while (packets := await self._receive_in_time(channel)) is not None:
            for index, (fields, blob, fd) in enumerate(packets):
                match fields["op"]:
                    case "refused":
                        channel.close()
                        raise CcmuxError(
                            f"the keeper (pid {fields['pid']}, protocol {fields['version']}) has another server or is"
                            " too new for this ccmux; use the ccmux that started it"
                        )
                    case "hello":
                        self.pid = fields["pid"]
                        if blob:
                            self.memo = KeeperMemo(*blob.split(b"\n", 1))
                        elif any(self.memo):  # it replaces a keeper that died
                            channel.send("memo", b"\n".join(self.memo))
                    case "session":
                        if "fd" in fields and fd is None:
                            raise CcmuxError("too few descriptors to take over the sessions; raise `ulimit -n`")
                        sessions[fields["uid"]] = SessionHandover(
                            blob, fields["pid"], fd, _exit_status(fields), fields["dropped"]
                        )
                    case "journal":
                        sessions[fields["uid"]].journal.append((fields["kind"], blob))
                    case "ready":
                        self._batch.clear()  # it was for the last keeper
                        self._channel, self._unhandled = channel, packets[index + 1 :]
                        self._changed.notify()
                        return sessions
        channel.close()
        return None

    async def _receive_in_time(self, channel: Channel) -> list[Packet] | None:
        with trio.move_on_after(ANSWER_TIMEOUT_S):
            return await _receive(channel)
        channel.close()
        raise self._silent()

    def _silent(self) -> CcmuxError:
        which = f"the keeper (pid {self.pid})" if self.pid else "the keeper"
        return CcmuxError(f"{which} does not answer; if it is stopped, `kill -CONT` it; see {self._paths.keeper_log}")

    def _find(self) -> socket.socket | None:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._paths.keeper_socket)
        except (FileNotFoundError, ConnectionRefusedError):
            connection.close()
            return None
        return connection

    async def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-P", "-m", "ccmux_server.keeper", self._paths.keeper_socket]
            await trio.run_process(
                [*command, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                check=False,
            )
        return ours

    async def run(self, exited: Callable[[str, int, ExitStatus], None], replaced: Callable[[], None]) -> None:
        """Listens to the keeper. If it dies, starts another and calls `replaced`, to give that one the sessions."""
        while channel := self._channel:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._keep_flushing, channel)
                nursery.start_soon(self._keep_batching)
                packets: list[Packet] | None = self._unhandled
                while packets is not None:
                    for packet in packets:
                        with logging_faults("handling a message of the keeper"):
                            self._handle(packet, exited)
                    packets = await _receive(channel)
                nursery.cancel_scope.cancel()
            channel.close()
            self._channel = self.pid = None
            self._changed.notify()
            while not self._quitting and not self._channel:
                log.warning("the keeper is gone; starting another")
                try:
                    await self.connect()
                except (CcmuxError, OSError) as error:
                    log.error("cannot start a keeper: %s", error)
                    await trio.sleep(1)
                else:
                    replaced()

    def _handle(self, packet: Packet, exited: Callable[[str, int, ExitStatus], None]) -> None:
        fields = packet.fields
        match fields["op"]:
            case "spawned" | "failed" if fields["uid"] in self._spawns:
                self._spawns[fields["uid"]] = packet
                self._changed.notify()
            case "spawned":  # too late: its client has been told that it failed
                with contextlib.suppress(OSError):
                    os.killpg(fields["pid"], signal.SIGKILL)
                if packet.fd is not None:
                    os.close(packet.fd)
                self.send("forget", uid=fields["uid"])
            case "exited":
                status = _exit_status(fields) or (None, None)
                if spawned := self._spawns.get(fields["uid"]):
                    spawned.fields["exit"] = fields["exit"]  # it ended before its starter could run again
                else:
                    exited(fields["uid"], fields["pid"], status)
            case "fault":
                log.error("the keeper reports %s", fields["error"])

    async def _keep_flushing(self, channel: Channel) -> None:
        while True:
            await self._changed.until(lambda: channel.unsent > 0)
            await trio.lowlevel.wait_writable(channel.socket)
            channel.flush()
            if not channel.unsent:
                self._changed.notify()

    def send(self, op: str, blob: bytes = b"", fd: int | None = None, **fields: object) -> None:
        """With no keeper the message is dropped: the next one is given everything anew."""
        self.send_batch()
        if self._channel:
            self._channel.send(op, blob, fd, **fields)
            if self._channel.unsent:
                self._changed.notify()

    def save_memo(self, **parts: bytes) -> None:
        self.memo = self.memo._replace(**parts)
        self.send("memo", b"\n".join(self.memo))

    def send_soon(self, op: str, blob: bytes, **fields: object) -> None:
        """For what all busy sessions send many times a second: waking the keeper for each would be costly."""
        if not self._batch:
            self._batch_due.ring_by(time.monotonic() + _BATCH_INTERVAL_S)
        self._batch.append(pack(op, blob, **fields))

    def send_batch(self) -> None:
        batch, self._batch = self._batch, []
        if batch and self._channel:
            self._channel.send_packed(b"".join(batch))
            if self._channel.unsent:
                self._changed.notify()

    async def _keep_batching(self) -> None:
        while True:
            self.send_batch()
            await self._batch_due.wait()

    def withdraw(self, fd: int) -> None:
        if self._channel:
            self._channel.withdraw(fd)

    async def check_answers(self) -> None:
        """Raises if the keeper is stuck. It has no message for this, but any version refuses to start nothing."""
        await self._ask_to_spawn(secrets.token_hex(8), b"", {})

    async def _ask_to_spawn(self, uid: str, record: bytes, program: dict[str, object]) -> Packet:
        with trio.move_on_after(ANSWER_TIMEOUT_S):
            await self.connected()
        if not (channel := self._channel):
            raise NoServer(f"the keeper cannot be started; see {self._paths.log}")
        self._spawns[uid] = None
        try:
            with trio.move_on_after(ANSWER_TIMEOUT_S) as waiting:
                self.send("spawn", record, uid=uid, program=program, deadline=waiting.deadline)
                await self._changed.until(lambda: self._spawns[uid] is not None or self._channel is not channel)
        finally:
            answer = self._spawns.pop(uid)
        if answer is None and waiting.cancelled_caught:
            raise self._silent()
        if answer is None:
            raise CcmuxError("the keeper ended while it started the program; try again")
        return answer

    async def spawn(self, uid: str, record: bytes, **program: object) -> SessionHandover:
        answer = await self._ask_to_spawn(uid, record, program)
        if answer.fields["op"] == "failed":
            number = answer.fields.get("errno")
            raise OSError(number, os.strerror(number)) if number else OSError(answer.fields["error"])
        if answer.fd is None:
            self.send("forget", uid=uid)
            raise OSError("the server has too many open files; end some sessions, or raise `ulimit -n`")
        os.set_blocking(answer.fd, False)
        return SessionHandover(record, answer.fields["pid"], answer.fd, _exit_status({"exit": None} | answer.fields), 0)

    async def connected(self) -> None:
        await self._changed.until(lambda: self._channel)

    async def hand_over(self, successor_follows: bool) -> None:
        self._quitting = True
        if successor_follows:
            self.send("handover")
        await self._changed.until(lambda: not self.unsent)

    async def quit(self) -> None:
        self._quitting = True
        self.send("quit")
        await self._changed.until(lambda: self._channel is None)


async def _receive(channel: Channel) -> list[Packet] | None:
    await trio.lowlevel.wait_readable(channel.socket)
    return channel.receive()
