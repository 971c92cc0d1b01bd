"""Requests about the server and the connection."""

import contextlib
import os
import sys

import trio

import ccmux
from ccmux.base.message import Done
from ccmux.errors import CcmuxError
from ccmux.wire.messages.server import (
    OLDEST_PROTOCOL,
    PROTOCOL,
    GetHealth,
    Health,
    Hello,
    Hook,
    Login,
    Restart,
    Stop,
    Welcome,
)
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.server import Server
from ccmux_server.sessions import ending


@handles(Hello, stored=True)
async def hello(server: Server, peer: ClientConnection, request: Hello) -> Welcome:
    protocol = min(request.protocol, PROTOCOL)
    if protocol < max(request.oldest, OLDEST_PROTOCOL):
        mend = "run `ccmux server restart`, which keeps all sessions" if request.oldest > PROTOCOL else "upgrade it"
        raise CcmuxError(
            f"the server (ccmux {ccmux.__version__}) speaks protocol {OLDEST_PROTOCOL} to {PROTOCOL}, and this client"
            f" {request.oldest} to {request.protocol}; {mend}"
        )
    log = server.services.log
    return Welcome(
        protocol=protocol, version=ccmux.__version__, pid=os.getpid(), log_id=log.log_id, seq=log.seq, once=server.once
    )


@handles(Login, stored=True)
async def login(server: Server, peer: ClientConnection, message: Login) -> None:
    peer.login = message


@handles(Hook)
async def hook(server: Server, peer: ClientConnection, message: Hook) -> None:
    if session := server.sessions.get(message.uid):
        await session.rebuilt()
        if session.program:
            session.program.hook(message.payload, message.at)


@handles(GetHealth)
async def health(server: Server, peer: ClientConnection, request: GetHealth) -> Health:
    services, counters = server.services, server.services.counters
    return Health(
        pid=os.getpid(),
        keeper_pid=services.keeper.pid,
        version=ccmux.__version__,
        engine=services.engine,
        socket=services.paths.socket,
        started_at=server.started_at,
        seq=services.log.seq,
        sessions=len(server.sessions),
        running=sum(session.program is not None for session in server.sessions),
        clients=len(server.peers),
        bytes_in=counters.bytes_in,
        bytes_out=counters.bytes_out,
        dropped_output=counters.dropped_output,
        parse_errors=counters.parse_errors,
        detector_errors=counters.detector_errors,
        stalls=counters.stalls,
        problems=services.problems.lines(),
    )


@handles(Stop)
async def stop(server: Server, peer: ClientConnection, request: Stop) -> Done:
    async with server.sessions.naming:
        running = [session for session in server.sessions if session.program]
        if running and not request.force:
            raise CcmuxError(f"{len(running)} running sessions would end; add --force, or use `ccmux server restart`")
        with contextlib.suppress(CcmuxError):  # one that cannot be killed must not keep the server up
            await ending.end(running, "stop")
        server.close("stop")
    return Done()


@handles(Restart)
async def restart(server: Server, peer: ClientConnection, request: Restart) -> Done:
    python = peer.login.python if peer.login else request.python or sys.executable
    # A broken upgrade must not replace a server that works.
    check = [python, "-P", "-c", "import ccmux_server.server"]
    tried = await trio.run_process(check, check=False, capture_stdout=True, capture_stderr=True)
    if tried.returncode:
        reason = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CcmuxError(f"the server runs on, since {python} cannot start a new one: {reason}")
    async with server.sessions.naming:
        server.close("restart", python)
    return Done()
