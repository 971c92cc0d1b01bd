"""The subscription to events."""

import time

from ccmux.errors import CcmuxError, NoServer
from ccmux.events import Event, Gap, SessionEvent, Snapshot
from ccmux.wire.message import Done
from ccmux.wire.server import Goodbye, Subscribe
from ccmux_server.dispatch import handles
from ccmux_server.peer import Peer
from ccmux_server.server import Server


def snapshot(server: Server, uid: str | None = None) -> Snapshot:
    sessions = tuple(info for info in server.sessions.infos() if uid in (None, info.uid))
    return Snapshot(seq=server.services.log.seq, at=time.time(), sessions=sessions)


async def relay(server: Server, peer: Peer, seq: int, *, follow: bool = True, only: str | None = None) -> None:
    """Sends the events after `seq`: up to the newest or, with `follow`, until the server closes."""
    log = server.services.log
    last = log.seq
    while seq < (log.seq if follow else last) or (follow and not server.closing):
        if events := log.after(seq):
            seq = events[-1].seq
            await peer.send(*(event for event in events if only is None or _concerns(event, only)))
        else:
            await log.changed.wait()


def _concerns(event: Event, session: str) -> bool:
    return session in (event.uid, event.session) if isinstance(event, SessionEvent) else isinstance(event, Gap)


@handles(Subscribe, stored=True)
async def subscribe(server: Server, peer: Peer, request: Subscribe) -> Done | Goodbye:
    log, only = server.services.log, request.session
    if request.follow and server.once:
        raise NoServer("no server is running; `ccmux new` starts one")
    if request.since is not None and not 0 <= request.since <= log.seq:
        raise CcmuxError(f"there is no event {request.since}; the newest is {log.seq}")
    # A session that has been removed still has its past.
    if only is not None and (request.since is None or server.sessions.get(only)):
        only = server.sessions.find(only).uid
    seq = log.seq if request.since is None else request.since
    if request.since is None:
        peer.push(snapshot(server, only))
    async with peer.while_connected():
        await relay(server, peer, seq, follow=request.follow, only=only)
    return Goodbye(reason=server.closing) if request.follow and server.closing else Done()
