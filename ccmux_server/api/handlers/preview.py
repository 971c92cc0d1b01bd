"""Streams screens to a client that only looks."""

import time

import trio

from ccmux.base.message import Done
from ccmux.errors import CcmuxError
from ccmux.wire.messages.preview import MOST_PREVIEWS, MarkSeen, Preview, Screen
from ccmux.wire.messages.server import Goodbye
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import failure, handles
from ccmux_server.server import Server

_SHORTEST_PAUSE = 1 / 12
_PAUSE_PER_SESSION = 0.025
# A huge screen is slow to read, and must not take the server from its sessions.
_PAUSE_PER_SECOND_OF_WORK = 10


@handles(MarkSeen, stored=True)
async def mark_seen(server: Server, peer: ClientConnection, request: MarkSeen) -> Done:
    server.sessions.find(request.session).update(unseen=False)
    return Done()


@handles(Preview)
async def preview(server: Server, peer: ClientConnection, request: Preview) -> Goodbye | None:
    uids: list[str] | None = _uids(server, request)
    with server.telling_problems(peer):
        while uids is not None:
            async with trio.open_nursery() as nursery:
                for uid in uids:
                    nursery.start_soon(_stream, server, peer, uid, len(uids))
                uids = await _next_choice(server, peer)
                nursery.cancel_scope.cancel()
    return Goodbye(reason=server.closing) if server.closing else None


def _uids(server: Server, request: Preview) -> list[str]:
    if len(request.sessions) > MOST_PREVIEWS:
        raise CcmuxError(f"a preview shows at most {MOST_PREVIEWS} sessions; ask for fewer")
    return list(dict.fromkeys(server.sessions.find(name).uid for name in request.sessions))


async def _next_choice(server: Server, peer: ClientConnection) -> list[str] | None:
    """None once the client has gone or the server closes."""
    while True:
        try:
            payload = await peer.receive_payload()
        except CcmuxError:
            return None
        if payload is None:
            # `echo … | socat` finishes writing and still listens. Its going away then raises no event.
            while not server.closing and not peer.hung_up:
                with trio.move_on_after(1):
                    await server.settled.wait()
            return None
        try:
            if isinstance(message := peer.decode(payload), Preview):
                return _uids(server, message)
            raise CcmuxError("this connection shows previews; open another for other requests")
        except CcmuxError as error:
            await peer.send(failure(error))


async def _stream(server: Server, peer: ClientConnection, uid: str, among: int) -> None:
    sent: list[str] | None = None
    # `resume` puts a new session in the place of the old.
    while session := server.sessions.get(uid):
        await session.rebuilt()
        await peer.drained()
        began, spent = trio.current_time(), time.thread_time()
        rows = session.terminal.styled() if session.has_screen else []
        work = time.thread_time() - spent
        changed, earlier, sent = rows != sent, sent or [], rows
        if changed:
            news = (None if earlier[y : y + 1] == [row] else row for y, row in enumerate(rows))
            peer.push(Screen(uid=uid, rows=tuple(news)))
        elif not session.removed:
            await session.changed.wait()
        await trio.sleep_until(
            began + max(_SHORTEST_PAUSE, among * _PAUSE_PER_SESSION, among * work * _PAUSE_PER_SECOND_OF_WORK)
        )
