"""A session's history, for every view that scrolls or searches it."""

from ccmux.events import SessionInfo
from ccmux.wire.messages.sessions import Read
from ccmux_client.client import PooledClient


def session_history(client: PooledClient, info: SessionInfo) -> list[str]:
    """Unwrapped lines of text and SGR sequences, the oldest first. The last are the screen's."""
    return client.pool.request(Read(session=info.uid, history=True, styled=True, join=True)).text.split("\n")
