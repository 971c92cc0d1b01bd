"""Requests that list, read, type into, wait for, rename and end sessions."""

import math
import time

import trio

from ccmux.base import limits
from ccmux.base.message import Done
from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, SessionEnded, TimedOut
from ccmux.events import Event, SessionEvent, SessionInfo, SessionRenamed
from ccmux.states import State
from ccmux.terminal.keys import encode_keys
from ccmux.wire.messages import sessions as wire
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.server import Server
from ccmux_server.sessions import ending


@handles(wire.List, stored=True)
async def list_sessions(server: Server, peer: ClientConnection, request: wire.List) -> wire.SessionList:
    infos = server.sessions.infos() if request.session is None else (server.sessions.find(request.session).info,)
    return wire.SessionList(sessions=infos, problems=server.services.problems.lines())


@handles(wire.Read, stored=True)
async def read(server: Server, peer: ClientConnection, request: wire.Read) -> wire.Text:
    session = server.sessions.find(request.session)
    if not session.has_screen:
        raise SessionEnded(f"session {session.name} has ended, and screens are not stored; see `ccmux resume`")
    await session.rebuilt()
    if request.styled:
        return wire.Text(text="\n".join(session.terminal.styled(history=request.history)))
    return wire.Text(text=session.terminal.text(history=request.history))


@handles(wire.Keys, stored=True)
async def keys(server: Server, peer: ClientConnection, request: wire.Keys) -> Done:
    session = server.sessions.find(request.session)
    await session.rebuilt()
    program = session.running()
    data = encode_keys([from_wire(key) for key in request.keys], session.terminal.modes, literal=request.literal)
    if len(program.pty.unwritten) + len(data) > limits.INPUT_BACKLOG:
        raise CcmuxError(f"session {session.name} is not reading its input; nothing more was typed")
    program.type(data)
    return Done()


@handles(wire.Wait, stored=True)
async def wait(server: Server, peer: ClientConnection, request: wire.Wait) -> wire.SessionReply:
    session = server.sessions.find(request.session)
    if unknown := [name for name in request.states or [""] if name not in list(State)]:
        raise CcmuxError(f"{unknown[0][:40]!r} is not a state; use any of {', '.join(State)}")
    reached: list[SessionInfo] = []

    def check(event: Event | None = None) -> None:
        # A listener sees even a state that is over before this task can run.
        if event is None or (isinstance(event, SessionEvent) and event.uid == session.uid):
            exiting = session.info.state is State.EXITED and not session.record.over
            if session.info.state in request.states and not exiting:
                reached.append(session.info)

    check()
    if not reached:
        with server.services.log.listening(check), trio.move_on_after(seconds(request.timeout)):
            async with peer.while_connected():
                await session.changed.until(lambda: reached or session.record.over)
    if reached:
        return wire.SessionReply(info=reached[0])
    wanted = " or ".join(request.states)
    if session.record.over:
        raise SessionEnded(f"session {session.name} ended ({session.info.description}) before it was {wanted}")
    raise TimedOut(f"session {session.name} is still {session.info.state}, not {wanted}")


def seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout >= 0:
        raise CcmuxError(f"{timeout} is not a timeout; give a number of seconds")
    return math.inf if timeout is None else timeout


@handles(wire.Kill, stored=True)
async def kill(server: Server, peer: ClientConnection, request: wire.Kill) -> wire.Killed:
    if request.session is not None:
        doomed = [server.sessions.find(request.session)]
        await ending.end(doomed, "kill")
    elif request.exited:
        doomed = [session for session in server.sessions if session.record.over]
    else:
        raise CcmuxError("name a session to kill, or ask for those that have exited")
    async with server.sessions.naming:
        for session in doomed:
            server.sessions.remove(session)
    await server.services.store.flush()
    return wire.Killed(
        sessions=tuple(
            wire.Removed(info=one.info, resume=one.record.resume_line(server.services.rules.registry)) for one in doomed
        )
    )


@handles(wire.Rename, stored=True)
async def rename(server: Server, peer: ClientConnection, request: wire.Rename) -> wire.SessionReply:
    async with server.sessions.naming:
        session = server.sessions.find(request.session)
        if request.name != session.name:
            if server.sessions.check_name(request.name):
                raise CcmuxError(f"an ended session is named {request.name!r}; `ccmux kill {request.name}` removes it")
            session.publish(SessionRenamed(session=request.name, previous=session.name))
    await server.services.store.flush()
    return wire.SessionReply(info=session.info)


@handles(wire.Explain, stored=True)
async def explain(server: Server, peer: ClientConnection, request: wire.Explain) -> wire.Explanation:
    session = server.sessions.find(request.session)
    await session.rebuilt()
    readings = session.program.detector.explain(time.monotonic()) if session.program else []
    evidence = tuple(
        wire.Evidence(
            state=one.state, description=one.description, confidence=one.confidence, source=one.source, why=one.why
        )
        for one in readings
    )
    return wire.Explanation(info=session.info, evidence=evidence)
