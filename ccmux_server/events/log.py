"""Numbers each event, stores it, and hands it to readers at their own pace."""

import contextlib
import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from ccmux.events import Event, Gap, SessionEvent
from ccmux_server.events.segments import Segments
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal

log = logging.getLogger(__name__)

_MAX_EVENTS_IN_MEMORY = 2000

AnyEvent = TypeVar("AnyEvent", bound=Event)


class EventLog:
    """A reader is only a `seq`, so one that is slow costs no memory and loses nothing that is still kept."""

    def __init__(self, segments: Segments, problems: Problems, save_memo: Callable[[bytes], None]) -> None:
        """`save_memo` gives the keeper a note for the next server's `restore_memo`, if events cannot be stored."""
        self._segments = segments
        self._problems = problems
        self._save_memo = save_memo
        log_id, newest = segments.open()
        self.log_id = log_id or secrets.token_hex(8)
        self.seq = newest[-1].seq if newest else segments.first_unused() - 1
        self.recent: deque[Event] = deque(newest, _MAX_EVENTS_IN_MEMORY)
        self.changed = Signal()
        self.listeners: list[Callable[[Event], None]] = []
        """Each is called with every event, in order, once it is stored. It may publish."""
        self._pending: deque[Event] = deque()

    def restore_memo(self, memo: bytes) -> None:
        log_id, _, seq = memo.decode().partition(" ")
        if seq and (log_id == self.log_id or self.seq == 0):
            self.log_id = log_id
            self.skip_to(int(seq))

    def skip_to(self, seq: int) -> None:
        """Events up to `seq` are known to have been sent, so their numbers must not be used again."""
        self.seq = max(self.seq, seq)

    def publish(self, event: AnyEvent, apply: Callable[[AnyEvent], None] | None = None) -> None:
        """`apply` gets the numbered event before any listener, so that they find its effect in place."""
        self.seq += 1
        event = replace(event, seq=self.seq, at=time.time())
        try:
            self._segments.append(self.log_id, event)
        except OSError as error:
            self._save_memo(f"{self.log_id} {self.seq}".encode())
            self._problems.set("events", f"events are not stored in {self._segments.folder}: {error.strerror}")
        else:
            self._problems.clear("events")
        self.recent.append(event)
        self.changed.notify()
        if apply:
            apply(event)
        self._call_listeners(event)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Event], None]) -> Iterator[None]:
        self.listeners.append(listener)
        try:
            yield
        finally:
            self.listeners.remove(listener)

    def _call_listeners(self, event: Event) -> None:
        self._pending.append(event)
        if len(self._pending) > 1:  # a listener has published
            return
        while self._pending:
            for listener in list(self.listeners):
                try:
                    listener(self._pending[0])
                except Exception:
                    log.exception("a listener failed on event %d", self._pending[0].seq)
            self._pending.popleft()

    def stored_for_sessions(self, since: Mapping[str, int]) -> list[SessionEvent]:
        """Each session's events after the `seq` that is given for its uid, from all the files of the log."""
        return self._segments.of_sessions(since)

    def latest(self, count: int) -> Iterator[Event]:
        seq = max(self.seq - count, 0)
        while events := self.after(seq):
            yield from events
            seq = events[-1].seq

    def after(self, seq: int) -> list[Event]:
        """The next stretch of events, with a `gap` for any that are not kept. Empty if `seq` is the newest."""
        if seq >= self.seq:
            return []
        found: Sequence[Event] = []
        in_memory_from = self.recent[0].seq if self.recent else self.seq + 1
        if seq + 1 < in_memory_from:
            found = [event for event in self._segments.after(seq) if event.seq < in_memory_from]
        if not found:
            found = [event for event in islice(reversed(self.recent), self.seq - seq) if event.seq > seq][::-1]
        if not found:
            return [_gap(seq + 1, self.seq)]
        events: list[Event] = []
        for event in found:
            if event.seq > seq + 1:
                events.append(_gap(seq + 1, event.seq - 1))
            if event.seq > seq:
                events.append(event)
                seq = event.seq
        return events


def _gap(first: int, last: int) -> Gap:
    return Gap(seq=last, at=time.time(), first=first, last=last)
