"""The connection between a server and the keeper.

A message is two 32-bit lengths, a JSON object with an `op`, and a blob. If the object has `fd`, a descriptor
travels with the message's first byte. `docs/architecture.md` lists the messages. A keeper runs for weeks while
servers are upgraded, so a new server must speak every older `VERSION`, and both sides skip an unknown `op`.
"""

import contextlib
import json
import os
import socket
import struct
from collections import deque
from typing import Any, NamedTuple

from ccmux_server.system import calls

VERSION = 1

_LENGTHS = struct.Struct("!II")


class Packet(NamedTuple):
    fields: dict[str, Any]
    blob: bytes
    fd: int | None


def pack(op: str, blob: bytes, **fields: object) -> bytes:
    head = json.dumps({"op": op, **fields}).encode()
    return _LENGTHS.pack(len(head), len(blob)) + head + blob


class Channel:
    """Never blocks: the owner calls `flush` and `receive` when the socket is ready."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        with contextlib.suppress(OSError):  # on macOS, if the peer has left already
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        self.socket = connection
        self.unsent = 0
        self._outgoing: deque[tuple[memoryview, int | None]] = deque()
        self._incoming = bytearray()
        self._descriptors: deque[int | None] = deque()

    def send(self, op: str, blob: bytes = b"", fd: int | None = None, **fields: object) -> None:
        """Queues a message. `fd` must stay open until it has been sent, or be taken back with `withdraw`."""
        self.send_packed(pack(op, blob, **fields) if fd is None else pack(op, blob, fd=True, **fields), fd)

    def send_packed(self, data: bytes, fd: int | None = None) -> None:
        self._outgoing.append((memoryview(data), fd))
        self.unsent += len(data)
        self.flush()

    def withdraw(self, fd: int) -> None:
        """`fd` is about to be closed, and its number reused. A message that is queued with it carries /dev/null."""
        dead = self.socket.fileno()
        self._outgoing = deque((data, dead if queued == fd else queued) for data, queued in self._outgoing)

    def flush(self) -> None:
        while self._outgoing:
            data, fd = self._outgoing[0]
            try:
                sent = self.socket.send(data) if fd is None else self._send_with(data, fd)
            except (BlockingIOError, InterruptedError):
                return
            except OSError:  # the peer is gone, which `receive` reports
                self._outgoing.clear()
                self.unsent = 0
                return
            self.unsent -= sent
            if sent == len(data):
                self._outgoing.popleft()
            else:
                self._outgoing[0] = (data[sent:], None)

    def _send_with(self, data: memoryview, fd: int) -> int:
        if fd != self.socket.fileno():
            return calls.send_descriptor(self.socket, data, fd)
        with open(os.devnull, "rb") as dead:
            return calls.send_descriptor(self.socket, data, dead.fileno())

    def receive(self) -> list[Packet] | None:
        """The messages that have arrived whole, or None once the peer is gone."""
        try:
            data, descriptors, flags, _ = socket.recv_fds(self.socket, 1 << 16, 4)
        except (BlockingIOError, InterruptedError):
            return []
        except OSError:
            return None
        for fd in descriptors:
            os.set_inheritable(fd, False)
        self._descriptors.extend(descriptors)
        if flags & socket.MSG_CTRUNC:  # this process has no descriptor to spare, and the kernel dropped it
            self._descriptors.append(None)
        if not data:
            return None
        self._incoming += data
        packets = []
        while len(self._incoming) >= _LENGTHS.size:
            head_size, blob_size = _LENGTHS.unpack_from(self._incoming)
            middle = _LENGTHS.size + head_size
            if len(self._incoming) < middle + blob_size:
                break
            fields = json.loads(self._incoming[_LENGTHS.size : middle])
            blob = bytes(self._incoming[middle : middle + blob_size])
            del self._incoming[: middle + blob_size]
            packets.append(Packet(fields, blob, self._descriptors.popleft() if "fd" in fields else None))
        return packets

    def close(self) -> None:
        self.socket.close()
        for fd in self._descriptors:
            if fd is not None:
                os.close(fd)
        self._descriptors.clear()
