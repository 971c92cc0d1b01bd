"""Wires the server together, and runs it until it is stopped or replaced."""

import contextlib
import logging
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator

import trio

import ccmux
from ccmux.base import limits
from ccmux.base.message import Failure
from ccmux.errors import CcmuxError
from ccmux.wire.messages.attach import Notice
from ccmux_server.api import dispatch
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.listener import Listener
from ccmux_server.keeper.client import server_command
from ccmux_server.operations import reporters
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.services import Services
from ccmux_server.system.health import Watchdog
from ccmux_server.system.timing import Signal

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
_FAREWELL_SECONDS = 2.0


class Server:
    """What a handler can reach. With `once`, it has no keeper or socket, and answers one request from the disk."""

    def __init__(self, services: Services, nursery: trio.Nursery, *, once: bool) -> None:
        self.services = services
        self.nursery = nursery
        """For work that must go on after the request that began it."""
        self.once = once
        self.started_at = time.time()
        self.sessions = SessionRegistry(services, nursery)
        self.reporters = reporters.Reporters(services, self.sessions)
        self.peers: set[ClientConnection] = set()
        self._onlookers: set[ClientConnection] = set()
        self.settled = Signal()
        """Fires when a client has left, or the server begins to close."""
        self.closing: str | None = None
        """`stop` or `restart`."""
        self.successor: str | None = None
        """The Python that is to run the next server."""
        services.problems.listeners.append(self._tell_onlookers)

    def close(self, reason: str, successor: str | None = None) -> None:
        if not self.closing:
            self.closing, self.successor = reason, successor
            self.settled.notify()
            self.services.log.changed.notify()

    def admit(self, connection: socket.socket, refusal: str | None = None) -> None:
        if len(self.peers) >= limits.CLIENTS:
            refusal = refusal or f"the server has its limit of {limits.CLIENTS} clients; close some"
        self.nursery.start_soon(self.serve, ClientConnection(connection, dispatch.KNOWN), refusal, name="client")

    async def serve(self, peer: ClientConnection, refusal: str | None) -> None:
        with peer.socket:
            if refusal:
                with trio.move_on_after(1):
                    await peer.fill()  # its first byte says which encoding it reads
                peer.push(Failure(code="refused", message=refusal))
                return
            self.peers.add(peer)
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(peer.keep_sending)
                    await dispatch.converse(self, peer)
                    nursery.cancel_scope.cancel()
            except Exception:  # no client may end the server
                log.exception("a client's connection failed")
            finally:
                self.peers.discard(peer)
                self.settled.notify()

    @contextlib.contextmanager
    def telling_problems(self, peer: ClientConnection) -> Iterator[None]:
        """For a client with a user in front of it: sends a `notice` for each problem, present or to come."""
        for line in self.services.problems.lines():
            peer.push(Notice(text=line))
        self._onlookers.add(peer)
        try:
            yield
        finally:
            self._onlookers.discard(peer)

    def _tell_onlookers(self, line: str) -> None:
        for peer in self._onlookers:
            if peer.backlog < limits.CLIENT_BACKLOG:
                peer.push(Notice(text=line))

    def refresh_files(self) -> None:
        if self.services.refresh_files():
            for session in self.sessions:
                if session.program:
                    session.program.files_changed()


async def answer_once(services: Services, connection: socket.socket) -> None:
    async with trio.open_nursery() as nursery:
        server = Server(services, nursery, once=True)
        nursery.start_soon(services.store.run)
        server.sessions.load({})
        with trio.move_on_after(60):
            await server.serve(ClientConnection(connection, dispatch.KNOWN), None)
        await services.store.flush()
        nursery.cancel_scope.cancel()


async def run(services: Services, lock: int, ready: Callable[[], None]) -> None:
    listener = Listener(services.paths, lock, services.problems)
    keeper = services.keeper
    lent = await keeper.connect()
    services.log.recall(keeper.memo)
    async with trio.open_nursery() as lasting:
        lasting.start_soon(services.store.run)
        async with trio.open_nursery() as nursery:
            server = Server(services, nursery, once=False)
            server.sessions.load(lent)
            del lent
            lasting.start_soon(keeper.run, server.sessions.exited, server.sessions.give_to_new_keeper)
            nursery.start_soon(server.reporters.run)
            nursery.start_soon(listener.accept, server.admit)
            nursery.start_soon(_tick, server, listener)
            nursery.start_soon(_close_on_signal, server)
            log.info("ccmux %s serves %d sessions as pid %d", ccmux.__version__, len(server.sessions), os.getpid())
            ready()
            await server.settled.until(lambda: server.closing)
            listener.close()
            for peer in server.peers:
                peer.stop_receiving()
            with trio.move_on_after(_FAREWELL_SECONDS):
                await server.settled.until(lambda: not server.peers)
            nursery.cancel_scope.cancel()
        await _leave(server)
        lasting.cancel_scope.cancel()
    log.info("the server ends, for a %s", server.closing)
    if server.successor:
        command = [*server_command(server.successor), "--lock", str(listener.lock)]
        subprocess.run(command, pass_fds=[listener.lock], check=False)


async def _leave(server: Server) -> None:
    services = server.services
    for session in server.sessions:
        if session.program:
            session.program.freeze()
            services.store.save(session.record)
    server.reporters.close(stopping=_is_last(server))
    await services.store.flush()
    with trio.move_on_after(10):
        await services.keeper.connected()  # without a keeper, this process alone holds the PTYs
        await (services.keeper.quit() if _is_last(server) else services.keeper.hand_over(bool(server.successor)))


def _is_last(server: Server) -> bool:
    """At a shutdown, a keeper with no program left would only start another server to hold the machine up."""
    running = any(session.program and session.program.exit is None for session in server.sessions)
    return server.closing == "stop" or (server.services.signalled and not running)


async def _tick(server: Server, listener: Listener) -> None:
    services = server.services
    watchdog = Watchdog(services.counters, TICK_SECONDS)
    while True:
        await trio.sleep(TICK_SECONDS)
        watchdog.beat()
        try:
            if not server.closing and not listener.reachable:
                _mend_socket(server, listener)
            if not os.path.exists(services.paths.keeper_socket):
                services.keeper.send("listen")
            server.refresh_files()
            server.reporters.tick()
        except Exception:
            log.exception("the tick failed")


def _mend_socket(server: Server, listener: Listener) -> None:
    services = server.services
    if not os.path.isdir(services.paths.run) and not any(session.program for session in server.sessions):
        server.close("stop")  # its folder was thrown away, and there is nothing left to serve
        return
    try:
        listener.mend()
    except CcmuxError as error:
        services.problems.set("socket", str(error))
        return
    services.problems.clear("socket")
    for session in server.sessions:
        services.store.save(session.record)


async def _close_on_signal(server: Server) -> None:
    """A signal to the server is no reason to end an agent: the keeper holds them for the next server."""
    with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as received:
        async for _ in received:
            server.services.signalled = True
            server.close("restart" if any(session.program for session in server.sessions) else "stop")
