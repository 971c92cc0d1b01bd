"""Runs a recording through detection on a virtual clock."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ccmux.detect.observations import Observation
from ccmux.detect.scheduler import FrameScheduler
from ccmux.events import SessionEvent

_SETTLE_S = 0.5
"""A recording may stop just after the screen that it was made to show."""


class RecordedResize(Struct, frozen=True):
    cols: int
    rows: int


RecordedEvent = tuple[float, bytes | RecordedResize | Observation]
"""A time, and the program's output or something else that happened then."""


def advance(scheduler: FrameScheduler, until: float) -> None:
    """Wakes at each deadline before `until`, but not at it, so that it does not matter how output is split."""
    while (deadline := scheduler.deadline) is not None and deadline < until:
        scheduler.wake(deadline)


def feed(scheduler: FrameScheduler, what: bytes | RecordedResize | Observation, now: float) -> None:
    if isinstance(what, bytes):
        scheduler.output(what, now)
    elif isinstance(what, RecordedResize):
        scheduler.resize(what.cols, what.rows, now)
    else:
        scheduler.observe(what, now)


def replay(scheduler: FrameScheduler, happenings: Iterable[RecordedEvent]) -> Iterator[SessionEvent]:
    now = 0.0
    for now, what in happenings:
        advance(scheduler, now)
        feed(scheduler, what, now)
        yield from scheduler.take_events()
    advance(scheduler, now + _SETTLE_S)
    scheduler.finish(now + _SETTLE_S)
    yield from scheduler.take_events()
