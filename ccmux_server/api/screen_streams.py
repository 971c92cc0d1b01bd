"""Requests that show screens: `attach` for a user's terminal, and `preview` for a client that only looks."""

import trio

from ccmux.base import limits
from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError, NotFound, SessionEnded
from ccmux.wire.attach import (
    Attach,
    Attached,
    AttachPane,
    Ended,
    Input,
    LendTerminal,
    OutputWritten,
    RecallTerminal,
    Resize,
    SetWatching,
    TerminalReturned,
)
from ccmux.wire.preview import MOST_PREVIEWS, Preview
from ccmux.wire.server import Goodbye
from ccmux_server.api.connection import ClientConnection, ClientGone
from ccmux_server.api.event_stream import send_events, snapshot
from ccmux_server.operation import operation
from ccmux_server.parts import ServerParts
from ccmux_server.sessions.session import Phase, Session
from ccmux_server.system import ssh_agent
from ccmux_server.views.attached import AttachedViewer, viewer_for
from ccmux_server.views.borrowed import BorrowedTerminal
from ccmux_server.views.viewer import PreviewViewer


@operation()
async def not_attached(message: Input | Resize | SetWatching | LendTerminal | OutputWritten | RecallTerminal) -> None:
    raise CcmuxError("this connection is not attached to a session")


@operation(stored=True)
async def attach(server: ServerParts, client: ClientConnection, request: Attach | AttachPane) -> Goodbye:
    chosen: tuple[Session, Attach] | None = _session_for(server, request), request
    opening = snapshot(server)
    client.push(opening)
    with server.problems.listening(client.push_notice):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send_events, server, client, opening.seq)
            while chosen:
                chosen = await _show_attached(server, client, *chosen)
            if not server.lifecycle.closing:
                nursery.cancel_scope.cancel()
    if not server.lifecycle.closing:
        raise ClientGone
    return Goodbye(reason=server.lifecycle.closing)


def _session_for(server: ServerParts, request: Attach) -> Session:
    limits.check_size(request.cols, request.rows)
    if request.session is not None:
        session = server.sessions.find(request.session)
    elif running := [one for one in server.sessions.running() if one.uid != request.inside]:
        session = max(running, key=lambda one: (one.viewers.used_at, one.info.started_at))
    else:
        raise NotFound("there is no running session to attach to; `ccmux new` starts one")
    if _would_loop(server, session, request.inside):
        raise CcmuxError(f"this terminal is inside session {session.name}, which cannot show itself; detach first")
    if not session.has_screen:
        raise SessionEnded(f"session {session.name} has ended", "session_ended", session=session.name)
    return session


def _would_loop(server: ServerParts, session: Session, uid: str | None) -> bool:
    """Whether `session` is the session `uid`, or shows it through any chain of attaches."""
    inner = server.sessions.get(uid) if uid else None
    return inner is not None and (
        inner is session or any(_would_loop(server, session, viewer.inside) for viewer in inner.viewers.attached)
    )


async def _show_attached(
    server: ServerParts, client: ClientConnection, session: Session, request: Attach
) -> tuple[Session, Attach] | None:
    """Shows one session. Returns the next one that the client asks for, or None once it has left."""
    terminal = BorrowedTerminal(client)
    viewer = viewer_for(session.terminal, terminal, request)
    borrows = not (client.login or request.read_only or isinstance(request, AttachPane))
    agent_socket = client.login.env.get("SSH_AUTH_SOCK") if client.login else request.ssh_auth_sock
    if agent_socket and session.program and not request.read_only:
        ssh_agent.point(server.paths, session.uid, from_wire(agent_socket))
    if request.colours and not request.read_only:
        session.set_colours(request.colours)
    client.push(Attached(info=session.info, panes=True, borrows=borrows))

    async def paint_until_the_end() -> None:
        await viewer.run(lambda: session.has_ended)
        terminal.give_back()
        await client.send(Ended(info=session.info))

    def type_keys(data: bytes) -> bool:
        if (program := session.program) is None or program.pty.full:
            return False
        session.viewers.note_input(viewer, data)
        program.type(data)
        return True

    with session.viewers.attaching(viewer):
        await session.wait_until_restored()
        if request.started and session.info.exit_code == 0:
            server.sessions.remove(session)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(paint_until_the_end)
            if borrows:
                nursery.start_soon(terminal.keep_reading, type_keys)
                nursery.start_soon(terminal.keep_writing)
            try:
                following = await _take_input(server, client, session, viewer, terminal if borrows else None)
            finally:
                if client.hung_up:
                    terminal.restore()
                terminal.give_back()
            nursery.cancel_scope.cancel()
    return following


async def _take_input(
    server: ServerParts,
    client: ClientConnection,
    session: Session,
    viewer: AttachedViewer,
    terminal: BorrowedTerminal | None,
) -> tuple[Session, Attach] | None:
    while (message := await client.receive()) is not None:
        try:
            if isinstance(message, Input):
                session.viewers.note_input(viewer, message.data)
                if (program := session.program) and not viewer.read_only:
                    program.type(message.data)
                    if program.pty.full:
                        if terminal:
                            terminal.give_back()
                        await _wait_until_read(server, client, session)
            elif isinstance(message, LendTerminal) and terminal:
                terminal.take(message)
            elif isinstance(message, LendTerminal):
                client.push(TerminalReturned(refused=True))
            elif isinstance(message, OutputWritten | RecallTerminal):
                if terminal and isinstance(message, OutputWritten):
                    terminal.begin_writing(message.state)
                elif terminal:
                    terminal.give_back()
            elif isinstance(message, Resize):
                limits.check_size(message.cols, message.rows)
                session.viewers.note_resize(viewer, message.cols, message.rows)
            elif isinstance(message, SetWatching):
                session.viewers.set_watching(viewer, message.watching)
            elif isinstance(message, Attach):
                return _session_for(server, message), message
            else:
                raise CcmuxError("this connection is attached to a session; open another for other requests")
        except CcmuxError as error:
            await client.send_failure(error)
    return None


async def _wait_until_read(server: ServerParts, client: ClientConnection, session: Session) -> None:
    """Holds this client's input back while the program reads none, but still notices it leave."""
    while (program := session.program) and program.pty.full and not server.lifecycle.closing and not client.hung_up:
        with trio.move_on_after(0.25):
            await program.pty.wait_for_room()
    if client.hung_up and session.program and session.program.pty.full:
        client.discard_input()


@operation()
async def preview(server: ServerParts, client: ClientConnection, request: Preview) -> Goodbye | None:
    uids: list[str] | None = _previewed_uids(server, request)
    with server.problems.listening(client.push_notice):
        while uids is not None:
            async with trio.open_nursery() as nursery:
                for uid in uids:
                    nursery.start_soon(_show_preview, server, client, uid, len(uids))
                uids = await _next_previewed_uids(server, client)
                nursery.cancel_scope.cancel()
    return Goodbye(reason=server.lifecycle.closing) if server.lifecycle.closing else None


def _previewed_uids(server: ServerParts, request: Preview) -> list[str]:
    if len(request.sessions) > MOST_PREVIEWS:
        raise CcmuxError(f"a preview shows at most {MOST_PREVIEWS} sessions; ask for fewer")
    return list(dict.fromkeys(server.sessions.find(name).uid for name in request.sessions))


async def _next_previewed_uids(server: ServerParts, client: ClientConnection) -> list[str] | None:
    """None once the client has gone or the server closes."""
    while (message := await client.receive()) is not None:
        try:
            if isinstance(message, Preview):
                return _previewed_uids(server, message)
            raise CcmuxError("this connection shows previews; open another for other requests")
        except CcmuxError as error:
            await client.send_failure(error)
    # `echo … | socat` finishes writing and still listens. Its going away then raises no event.
    while not (server.lifecycle.closing or client.hung_up or client.broken):
        with trio.move_on_after(1):
            await server.lifecycle.changed.wait()
    return None


async def _show_preview(server: ServerParts, client: ClientConnection, uid: str, among: int) -> None:
    while session := server.sessions.get(uid):  # `resume` puts a new session in the place of the old
        await session.wait_until_restored()
        viewer = PreviewViewer(session.terminal, client, uid, among=among, blank=not session.has_screen)
        with session.viewers.including(viewer):
            await viewer.run(lambda: session.phase is Phase.REMOVED)
