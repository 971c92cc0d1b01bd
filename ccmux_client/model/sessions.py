"""All sessions."""

from typing import NamedTuple

from ccmux.events import SessionInfo


class SessionKey(NamedTuple):
    """Names a session among those of all hosts."""

    host: str | None
    uid: str


def key_of(info: SessionInfo) -> SessionKey:
    return SessionKey(info.host, info.uid)
