"""The subscription to events."""

import time

import trio

from ccmux.base.message import Done
from ccmux.errors import CcmuxError, NoServer
from ccmux.events import Event, Gap, SessionEvent, Snapshot
from ccmux.wire.messages.server import Goodbye, Subscribe
from ccmux_server.api.connection import ClientConnection
from ccmux_server.api.dispatch import handles
from ccmux_server.server import Server


def snapshot(server: Server, uid: str | None = None) -> Snapshot:
    sessions = tuple(info for info in server.sessions.infos() if uid in (None, info.uid))
    return Snapshot(seq=server.services.log.seq, at=time.time(), sessions=sessions)


async def relay(
    server: Server, peer: ClientConnection, seq: int, *, follow: bool = True, only: str | None = None
) -> None:
    """Sends the events after `seq`: up to the newest or, with `follow`, until the server closes or `only` is gone."""
    log = server.services.log
    last = log.seq
    while seq < (log.seq if follow else last) or (follow and not server.closing and _is_listed(server, only)):
        if events := log.after(seq):
            seq = events[-1].seq
            await peer.send(*(event for event in events if only is None or _concerns(event, only)))
        else:
            await log.changed.wait()


def _is_listed(server: Server, uid: str | None) -> bool:
    return uid is None or server.sessions.get(uid) is not None


async def _uid_of(server: Server, name: str, since: int | None) -> str:
    """A session that has been removed still has its past."""
    seq, uid = since, None
    while seq is not None and not server.sessions.get(name) and (events := server.services.log.after(seq)):
        named = [
            event.uid for event in events if isinstance(event, SessionEvent) and name in (event.uid, event.session)
        ]
        seq, uid = events[-1].seq, named[-1] if named else uid
        await trio.lowlevel.checkpoint()
    return uid or server.sessions.find(name).uid


def _concerns(event: Event, uid: str) -> bool:
    return event.uid == uid if isinstance(event, SessionEvent) else isinstance(event, Gap)


@handles(Subscribe, stored=True)
async def subscribe(server: Server, peer: ClientConnection, request: Subscribe) -> Done | Goodbye:
    log, only = server.services.log, request.session
    if request.follow and server.once:
        raise NoServer("no server is running; `ccmux new` starts one")
    if request.since is not None and not 0 <= request.since <= log.seq:
        raise CcmuxError(f"there is no event {request.since}; the newest is {log.seq}")
    if only is not None:
        only = await _uid_of(server, only, request.since)
    seq = log.seq if request.since is None else request.since
    if request.since is None:
        peer.push(snapshot(server, only))
    async with peer.while_connected(has_last_words=True):
        await relay(server, peer, seq, follow=request.follow, only=only)
    return Goodbye(reason=server.closing) if request.follow and server.closing else Done()
