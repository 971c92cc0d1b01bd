"""An attached connection: input one way; output, titles and events the other."""

import trio

from ccmux.base import limits
from ccmux.base.message import Message
from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, NotFound, SessionEnded
from ccmux.wire.messages.attach import Attach, Attached, Input, Resize
from ccmux.wire.messages.server import Goodbye
from ccmux_server.api.connection import ClientConnection, ClientGone
from ccmux_server.api.dispatch import failure, handles
from ccmux_server.api.handlers.events import relay, snapshot
from ccmux_server.server import Server
from ccmux_server.sessions import environment
from ccmux_server.sessions.session import Session
from ccmux_server.views.viewers import HISTORY_ON_ATTACH, Viewer


@handles(Input)
async def stray_input(server: Server, peer: ClientConnection, message: Input) -> None:
    raise CcmuxError("this connection is not attached to a session")


@handles(Resize)
async def stray_resize(server: Server, peer: ClientConnection, message: Resize) -> None:
    raise CcmuxError("this connection is not attached to a session")


@handles(Attach, stored=True)
async def attach(server: Server, peer: ClientConnection, request: Attach) -> Goodbye:
    session: Session | None = _choose(server, peer, request)
    opening = snapshot(server)
    peer.push(opening)
    with server.telling_problems(peer):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(relay, server, peer, opening.seq)
            while session:
                session, request = await _view(server, peer, session, request)
            if not server.closing:
                nursery.cancel_scope.cancel()
    if not server.closing:
        raise ClientGone
    return Goodbye(reason=server.closing)


def _choose(server: Server, peer: ClientConnection, request: Attach) -> Session:
    limits.check_size(request.cols, request.rows)
    if request.session is not None:
        session = server.sessions.find(request.session)
    elif running := [one for one in server.sessions if one.program and one.uid != request.inside]:
        session = max(running, key=lambda one: (one.used_at, one.info.started_at))
    else:
        raise NotFound("there is no running session to attach to; `ccmux new` starts one")
    if _shows(server, session, request.inside):
        raise CcmuxError(f"this terminal is inside session {session.name}, which cannot show itself; detach first")
    if not session.has_screen:
        raise SessionEnded(f"session {session.name} has ended; `ccmux resume {session.name}` starts it again")
    return session


def _shows(server: Server, session: Session, uid: str | None) -> bool:
    """Whether `session` is the session `uid`, or shows it through any chain of attaches: either would be a loop."""
    inner = server.sessions.get(uid) if uid else None
    return inner is not None and (
        inner is session or any(_shows(server, session, outer) for outer in inner.viewers.hosts)
    )


async def _view(
    server: Server, peer: ClientConnection, session: Session, request: Attach
) -> tuple[Session | None, Attach]:
    """Shows one session. Returns the next one that the client asks for, or None once it has left."""
    viewer = Viewer(session, peer, (request.cols, request.rows), read_only=request.read_only, inside=request.inside)
    if not request.read_only:
        _take_surroundings(server, peer, session, request)
    peer.push(Attached(info=session.info))
    session.viewers.add(viewer)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(viewer.run, HISTORY_ON_ATTACH if request.history else 0)
            if request.started and session.info.exit_code == 0:
                server.sessions.remove(session)
            following = await _listen(server, peer, session, viewer)
            nursery.cancel_scope.cancel()
    finally:
        session.viewers.remove(viewer)
    return following or (None, request)


def _take_surroundings(server: Server, peer: ClientConnection, session: Session, request: Attach) -> None:
    agent_socket = peer.login.env.get("SSH_AUTH_SOCK") if peer.login else request.ssh_auth_sock
    if session.program and agent_socket:
        environment.point_ssh_agent(server.services.paths, session.uid, from_wire(agent_socket))
    if request.colours:
        server.services.colours = session.kept.colours = session.terminal.colours = request.colours
        session.keep()


async def _listen(
    server: Server, peer: ClientConnection, session: Session, viewer: Viewer
) -> tuple[Session, Attach] | None:
    await session.rebuilt()
    while True:
        try:
            payload = await peer.receive_payload()
        except CcmuxError:
            server.services.counters.parse_errors += 1
            return None
        if payload is None:
            return None
        try:
            message: Message = peer.decode(payload)
            if isinstance(message, Input):
                session.viewers.note_input(viewer, message.data)
                if (program := session.program) and not viewer.read_only:
                    program.type(message.data)
                    if program.pty.full:
                        await _until_read(server, peer, session)
            elif isinstance(message, Resize):
                limits.check_size(message.cols, message.rows)
                session.viewers.resized(viewer, message.cols, message.rows)
            elif isinstance(message, Attach):
                return _choose(server, peer, message), message
        except CcmuxError as error:
            await peer.send(failure(error))


async def _until_read(server: Server, peer: ClientConnection, session: Session) -> None:
    """Holds this client's input back while the program reads none, but still notices it leave."""
    while (program := session.program) and program.pty.full and not server.closing and not peer.hung_up:
        with trio.move_on_after(0.25):
            await program.pty.room()
    if peer.hung_up and session.program and session.program.pty.full:
        peer.discard_input()
