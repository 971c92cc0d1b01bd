"""Runs a recording through a monitor on a virtual clock."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ccmux.detect.evidence.observations import Observation
from ccmux.detect.scheduler import FrameScheduler
from ccmux.events import SessionEvent

_SETTLING = 0.5
"""A recording may stop just after the screen that it was made to show."""


class RecordedResize(Struct, frozen=True):
    cols: int
    rows: int


Happening = tuple[float, bytes | RecordedResize | Observation]
"""A time, and the program's output or something else that happened then."""


def advance(monitor: FrameScheduler, until: float) -> None:
    """Meets every deadline before `until`. One at that very time waits, so it does not matter how output is cut."""
    while (deadline := monitor.deadline) is not None and deadline < until:
        monitor.wake(deadline)


def replay(monitor: FrameScheduler, happenings: Iterable[Happening]) -> Iterator[SessionEvent]:
    now = 0.0
    for now, what in happenings:
        advance(monitor, now)
        if isinstance(what, bytes):
            monitor.output(what, now)
        elif isinstance(what, RecordedResize):
            monitor.resize(what.cols, what.rows, now)
        else:
            monitor.observe(what, now)
        yield from monitor.take_events()
    advance(monitor, now + _SETTLING)
    monitor.finish(now + _SETTLING)
    yield from monitor.take_events()
