"""Follows every host's events on a thread, so that none piles up while the user is attached."""

import threading
from collections import deque
from collections.abc import Callable

from ccmux.events import Alert, HostStatus, ProjectChanged, SessionInfo, Snapshot
from ccmux.wire.session_table import SessionTable
from ccmux_client.model.hosts import HostGroup


class SessionFeed:
    def __init__(self, hosts: HostGroup) -> None:
        self.changed: Callable[[], None] = lambda: None
        self.alerts: deque[Alert] = deque(maxlen=8)
        self.opened = threading.Event()
        """Set once the first host has said what runs there, or is known to be down."""
        self.down: dict[str | None, str] = {}
        """Why each host that cannot be reached cannot. It is replaced, never changed."""
        self.ended = False
        self.failure: Exception | None = None
        self._hosts = hosts
        self._fleet = SessionTable()
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, name="events", daemon=True).start()

    def sessions(self) -> list[SessionInfo]:
        with self._lock:
            return list(self._fleet)

    def _follow(self) -> None:
        try:
            for event in self._hosts.events(start=True):
                with self._lock:
                    self._fleet.apply(event)
                if isinstance(event, Alert):
                    self.alerts.append(event)
                elif isinstance(event, HostStatus):
                    others = {host: reason for host, reason in self.down.items() if host != event.host}
                    self.down = others if event.up else others | {event.host: event.reason}
                if event.host == self._hosts.names[0] and (isinstance(event, Snapshot) or event.host in self.down):
                    self.opened.set()
                if not isinstance(event, ProjectChanged):
                    self.changed()
        except Exception as error:  # a list that has silently stopped would be worse than none
            self.failure = error
        self.ended = True
        self.opened.set()
        self.changed()
