"""One client's connection: its messages in, and a queue of messages out."""

import contextlib
import socket
from collections import deque
from collections.abc import AsyncIterator

import trio

from ccmux.base import limits
from ccmux.base.message import Failure, Message
from ccmux.errors import BadMessage, CcmuxError
from ccmux.wire import framing
from ccmux.wire.attach import Notice
from ccmux.wire.server import Login
from ccmux_server.operation import Caller
from ccmux_server.sessions import environment
from ccmux_server.system import calls
from ccmux_server.system.health import COUNTERS
from ccmux_server.system.timing import Signal, collect_in_steps

_SENT_AT_ONCE_BYTES = limits.MIB


class ClientGone(Exception):
    """The client has closed the connection."""


class ClientConnection:
    def __init__(self, connection: socket.socket, known: framing.Kinds) -> None:
        connection.setblocking(False)
        self.socket = connection
        self.login: Login | None = None
        self.who = "user"
        self.has_place = True
        """False for a client that came when the server had its limit of them, or from a sandbox."""
        self.broken = False
        """The client sent something after which no message can be found."""
        self.backlog = 0
        """The bytes that the client has not made room for."""
        self._known = known
        self._unframer = framing.Unframer(limits.REQUEST_BYTES)
        self._ended = False
        self._receiving_stopped = False
        self._outgoing: deque[tuple[memoryview, bool]] = deque()
        self._changed = Signal()

    def fileno(self) -> int:
        return self.socket.fileno()

    def caller_with(self, env: dict[str, str] | None, umask: int | None) -> Caller:
        """A remote login's environment stands in for the one that a request brings."""
        if self.login:
            env, umask = self.login.env, self.login.umask
        return Caller(self.who, environment.minimal() if env is None else env, 0o022 if umask is None else umask)

    async def receive(self) -> Message | None:
        """The next message, or None after the last. A message that cannot be read is answered with a failure."""
        while not self.broken:
            payload = None
            try:
                if (payload := await self._receive_payload()) is None:
                    break
                return framing.decode(payload, self._known, json=bool(self._unframer.json), depth=limits.REQUEST_DEPTH)
            except BadMessage as error:
                self.broken = payload is None
                await self.send_failure(error)
        return None

    async def _receive_payload(self) -> bytes | None:
        if (payload := self._unframer.next()) is not None:
            await trio.lowlevel.cancel_shielded_checkpoint()  # a client with much to say must not hold the loop
        while payload is None and not self._ended:
            await self.read_more()
            payload = self._unframer.next()
        return payload

    async def read_more(self) -> None:
        await trio.lowlevel.wait_readable(self.socket)
        try:
            data = self.socket.recv(1 << 16)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._ended = not data
        # A last JSON line needs no line feed.
        self._unframer.feed(data or (b"\n" if self._unframer.json else b""))

    @contextlib.asynccontextmanager
    async def while_connected(self, *, until_goodbye: bool = False, refusal: str = "") -> AsyncIterator[None]:
        """For a handler that waits: cancels it, with `ClientGone`, if the client goes away or the server closes.

        With `until_goodbye` the handler ends by itself when the server closes, and is not cancelled for that.
        Requests that come meanwhile wait their turn. If the handler never ends, they get its `refusal`.
        """
        failure, finished = None, False
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._cancel_when_gone, nursery.cancel_scope, until_goodbye, refusal)
            try:
                yield
            except Exception as error:  # a nursery would wrap it in a group
                failure = error
            finished = True
            nursery.cancel_scope.cancel()
        if failure:
            raise failure
        if not finished:
            raise ClientGone

    async def _cancel_when_gone(self, scope: trio.CancelScope, until_goodbye: bool, refusal: str) -> None:
        while refusal and await self.receive() is not None:
            await self.send_failure(CcmuxError(refusal))
        while not self._ended and len(self._unframer) < limits.REQUEST_BYTES:
            await self.read_more()
        # `echo … | socat` finishes writing and still listens. Its going away then raises no event.
        while not self.hung_up and (until_goodbye or not self._receiving_stopped):
            await trio.sleep(1)
        scope.cancel()

    def push(self, message: Message, *, droppable: bool = False) -> None:
        """Never blocks, so the caller must bound what it pushes: by `send`, or by checking `backlog`."""
        data = framing.encode(message, json=bool(self._unframer.json))
        sent = 0 if self._outgoing else self._send_some(data)
        if sent < len(data):
            self._outgoing.append((memoryview(data)[sent:], droppable and not sent))
            self.backlog += len(data) - sent
            self._changed.notify()

    async def send(self, *messages: Message) -> None:
        for message in messages:
            self.push(message)
            if self.backlog:
                await self.drained()
        await trio.lowlevel.checkpoint()

    async def send_reply(self, reply: Message) -> None:
        if (field := framing.long_field(reply)) is None:
            return await self.send(reply)
        json = bool(self._unframer.json)
        parts = await collect_in_steps(framing.encode_in_parts(reply, field, json=json))
        self._outgoing += ((memoryview(part), False) for part in parts if part)
        self.backlog += sum(map(len, parts))
        self._changed.notify()
        return await self.drained()

    async def send_failure(self, error: CcmuxError) -> None:
        COUNTERS.parse_errors += isinstance(error, BadMessage)
        await self.send(Failure.of(error))

    def push_notice(self, text: str) -> None:
        if self.backlog < limits.CLIENT_BACKLOG_BYTES:
            self.push(Notice(text=text))

    async def drained(self) -> None:
        await self._changed.until(lambda: not self.backlog)

    def drop_backlog(self) -> int:
        """Drops the droppable messages that have not begun to go out, and returns their size."""
        self._outgoing = deque(entry for entry in self._outgoing if not entry[1])
        before, self.backlog = self.backlog, sum(len(data) for data, _ in self._outgoing)
        self._changed.notify()
        return before - self.backlog

    def _send_some(self, data: bytes | memoryview) -> int:
        try:
            return self.socket.send(data)
        except BlockingIOError:
            return 0
        except OSError:  # the client is gone, which the reading side finds out
            return len(data)

    async def keep_sending(self) -> None:
        while True:
            await self._changed.until(lambda: self._outgoing)
            await trio.lowlevel.wait_writable(self.socket)
            goal = self.backlog - _SENT_AT_ONCE_BYTES  # a client that reads quickly must not hold the loop
            while self._outgoing and self.backlog > goal and (sent := self._send_some(self._outgoing[0][0])):
                data, _ = self._outgoing.popleft()
                self.backlog -= sent
                if sent < len(data):
                    self._outgoing.appendleft((data[sent:], False))
            if not self.backlog:
                self._changed.notify()

    @property
    def hung_up(self) -> bool:
        return calls.hung_up(self.socket)

    def discard_input(self) -> None:
        self._unframer, self._ended = framing.Unframer(limits.REQUEST_BYTES, self._unframer.json), True

    def stop_receiving(self) -> None:
        """What the client has sent can still be read. Whatever it sends now fails, so it knows to keep it."""
        self._receiving_stopped = True
        if unread := calls.stop_receiving(self.socket):
            self._unframer.feed(unread)
