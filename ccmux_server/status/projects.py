"""Keeps each project's status, and announces its changes."""

import time
from collections.abc import Callable

import trio
from msgspec.structs import replace

from ccmux.detect.evidence.reading import TTL
from ccmux.events import Alert, Event, InfoChanged, ProjectChanged, ProjectStatus, SessionEvent, SessionInfo
from ccmux.formats import projects
from ccmux.states import State
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.services import Services
from ccmux_server.sessions.session import Session
from ccmux_server.status.shared_file import Overrides
from ccmux_server.system.timing import Alarm

EXITED_SECONDS = 5.0
_PAUSE_SECONDS = 0.05
_RENEW_SECONDS = 0.25
"""A status is looked at again this long before its TTL ends, so that one that has been refreshed never lapses."""

_Lease = tuple[float, int]
"""From when a status holds, and its TTL in milliseconds."""


class ProjectStatusTracker:
    def __init__(
        self, services: Services, sessions: SessionRegistry, show: Callable[[dict[str, ProjectStatus]], None]
    ) -> None:
        self._log = services.log
        self._sessions = sessions
        self._show = show
        self._overrides = Overrides(services, sessions)
        self._alarm = Alarm()
        self._statuses: dict[str, tuple[SessionInfo, _Lease, ProjectStatus]] = {}
        self._expiries: list[float] = []
        last = {event.project: event.status for event in self._log.recent if isinstance(event, ProjectChanged)}
        self._announced = {project: status for project, status in last.items() if status}

    def take(self, event: Event) -> None:
        if isinstance(event, SessionEvent) and not isinstance(event, InfoChanged | Alert):
            self._alarm.ring_by(0)

    def tick(self) -> None:
        if self._overrides.look():
            self._alarm.ring_by(0)

    async def run(self) -> None:
        while True:
            self._announce(self._survey())
            await trio.sleep(_PAUSE_SECONDS)
            if self._expiries:
                left = min(self._expiries) - time.time()
                self._alarm.ring_by(time.monotonic() + left - (_RENEW_SECONDS if left > _RENEW_SECONDS else 0))
            await self._alarm.wait()

    def current(self) -> dict[str, ProjectStatus]:
        statuses = self._survey()
        if statuses != self._announced:
            self._alarm.ring_by(0)
        return statuses

    def clear(self) -> None:
        self._announce({})

    def _survey(self) -> dict[str, ProjectStatus]:
        now, overrides = time.time(), self._overrides
        overrides.look()
        overrides.match(now)
        self._expiries = [] if overrides.next_expiry is None else [overrides.next_expiry]
        statuses = {}
        for session in self._sessions:
            info = session.info
            at, ttl_ms = lease = self._lease(session, now)
            if ttl_ms and now < at + ttl_ms / 1000:
                self._expiries.append(at + ttl_ms / 1000)
            elif info.state is State.EXITED:
                continue
            last = self._statuses.get(session.uid)
            unchanged = last and last[0] is info and last[1] == lease
            statuses[session.uid] = last if last and unchanged else (info, lease, projects.session_status(info, *lease))
        self._statuses = statuses
        own = (status for _, _, status in statuses.values())
        return projects.by_project([*(entry.status for entry in overrides.unmatched), *own])

    def _lease(self, session: Session, now: float) -> _Lease:
        """What ccmux itself detects holds until ccmux replaces it. What a program claims has the claim's TTL."""
        info, program = session.info, session.program
        if info.state is State.EXITED:
            return info.state_since, round(EXITED_SECONDS * 1000)
        if info.source == "file" and (entry := self._overrides.entry_of(program)):
            return entry.at, entry.status.ttl_ms
        if info.source not in ("file", "status") or program is None:
            return info.state_since, 0
        last, reading = self._statuses.get(session.uid), program.detector.reading
        if reading.source != info.source or reading.state is not info.state:  # an event is on its way
            return last[1] if last and last[0] is info else (info.state_since, 0)
        if info.source == "file" or reading.until is None:
            return info.state_since, 0
        at = now + reading.until - time.monotonic() - TTL
        if last and last[0] is info and last[1][1]:
            # A line that is only repeated is renewed as it is about to run out, and not each time.
            was = last[1][0]
            if at - was < _PAUSE_SECONDS or now < was + TTL - _RENEW_SECONDS - _PAUSE_SECONDS:
                return last[1]
        return at, round(TTL * 1000)

    def _announce(self, statuses: dict[str, ProjectStatus]) -> None:
        before, self._announced = self._announced, statuses
        for project in sorted(before.keys() | statuses.keys()):
            if _is_news(before.get(project), statuses.get(project)):
                self._log.publish(ProjectChanged(project=project, status=statuses.get(project)))
        self._show(statuses)


def _is_news(before: ProjectStatus | None, after: ProjectStatus | None) -> bool:
    """A renewed TTL is not."""
    if before is None or after is None or before is after:
        return before is not after
    return replace(before, at=after.at, ttl_ms=after.ttl_ms) != after
