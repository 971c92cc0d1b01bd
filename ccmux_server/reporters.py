"""The parts that follow the event log, and tell the world outside the socket about it."""

import trio

from ccmux_server.services import Services
from ccmux_server.sessions import Sessions


class Reporters:
    def __init__(self, services: Services, sessions: Sessions) -> None:
        self._services = services
        self._sessions = sessions

    async def run(self) -> None:
        """Starts once the sessions are loaded. A server that answers once never runs it."""
        await trio.sleep_forever()

    def tick(self) -> None:
        """The server's one tick, once a second."""

    def close(self, *, stopping: bool) -> None:
        """The server ends: for good if `stopping`, else for another to take over."""
