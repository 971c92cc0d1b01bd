"""One status for each project, from those of its sessions and of other tools."""

import os
import time
from collections.abc import Iterable

from msgspec import Struct

from ccmux.base.text import to_wire
from ccmux.errors import CcmuxError
from ccmux.events import ProjectStatus, SessionInfo
from ccmux.formats import repository
from ccmux.states import State

_URGENCY = {State.AWAITING_CONFIRMATION: 0, State.ERROR: 1, State.IDLE: 3, State.EXITED: 5}
_COARSE = {
    State.AWAITING_CONFIRMATION: "idle",
    State.IDLE: "idle",
    State.ERROR: "error",
    State.INSTALLING: "installing",
}


class StatusDocument(Struct, frozen=True, kw_only=True):
    """`status.json`."""

    version: int = 1
    pid: int | None
    projects: dict[str, ProjectStatus]


def project_of(path: str) -> str:
    """The project that a session in this folder, or beside this file, would have."""
    try:
        real = os.path.realpath(path)
    except ValueError:
        raise CcmuxError(f"{path[:80]!r} cannot be a path; remove its NUL or broken character") from None
    return to_wire(repository.locate(os.path.dirname(real) if os.path.isfile(real) else real)[0])


def coarse(state: State) -> str:
    """One of the five states that readers of `status.json` know."""
    return _COARSE.get(state, "active" if state.busy else "unknown")


def timestamp(at: float) -> str:
    """RFC 3339 in UTC. All have one length, so they sort as text."""
    seconds, milliseconds = divmod(round(at * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{milliseconds:03}Z"


def session_status(info: SessionInfo, at: float, ttl_ms: int) -> ProjectStatus:
    return ProjectStatus(
        tool=info.agent,
        state=coarse(info.state),
        description=info.description,
        confidence=info.confidence,
        source=info.source,
        pane_id=info.name,
        project=info.project,
        ttl_ms=ttl_ms,
        at=timestamp(at),
        needs_input=info.state is State.AWAITING_CONFIRMATION,
        detail=info.state,
    )


def urgency(state: State) -> int:
    """The lower, the sooner the user is needed."""
    return _URGENCY.get(state, 2 if state.busy else 4)


def rank(status: ProjectStatus) -> tuple[int, float, str]:
    """The highest is the most urgent, then the most confident, then the newest."""
    return -urgency(status.detail), status.confidence, status.at


def by_project(statuses: Iterable[ProjectStatus]) -> dict[str, ProjectStatus]:
    """Each project's status, in the order of their paths."""
    return dict(sorted({status.project: status for status in sorted(statuses, key=rank)}.items()))
