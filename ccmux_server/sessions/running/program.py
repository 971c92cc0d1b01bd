"""The running program of a session: carries its output to the screen, the viewers and the detector."""

import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import reduce
from typing import Any

import trio

from ccmux.detect.detector import Detector
from ccmux.detect.evidence.observations import Observation, Typed
from ccmux.detect.scheduler import FrameScheduler
from ccmux.errors import CcmuxError
from ccmux.terminal.terminal import FeedResult
from ccmux_server.agents.conversation import ConversationWatch
from ccmux_server.keeper.backup import ScreenBackup
from ccmux_server.keeper.client import ExitStatus
from ccmux_server.sessions.running.poller import ProcessPoller
from ccmux_server.sessions.running.recorder import SessionRecorder
from ccmux_server.sessions.session import Session
from ccmux_server.system.processes import ForegroundWatch
from ccmux_server.system.pty import Pty
from ccmux_server.system.timing import Alarm

log = logging.getLogger(__name__)

_LOOK_CAN_WAIT = 0.2
_BEAT = 1 / 64
"""All sessions think on one beat, so that one waking of the process serves several."""
_TURN_SECONDS = 0.0015
# The kernel hands out at most 4 kB a read. After a shorter one than this, another would only find nothing.
_LIKELY_MORE = 1024
# A PTY holds some 64 kB. More after the program's end comes from a process that it left behind.
_LAST_OUTPUT_BYTES = 256 * 1024


class Program:
    def __init__(self, session: Session, pid: int, master: int) -> None:
        services, now = session.services, time.monotonic()
        self.pid = pid
        self.pty = Pty(master)
        self.exit: ExitStatus | None = None
        self.lost = False
        try:
            self.detector = Detector(services.rules.registry, session.record.forced_agent, now=now)
        except CcmuxError:  # its rule file has gone since the session began
            self.detector = Detector(services.rules.registry, now=now)
        self.monitor = FrameScheduler(session.terminal, self.detector)
        self.conversation = ConversationWatch(services.prices, services.rules.registry, session.record.conversation)
        self.backup = ScreenBackup(session.uid, services.keeper)
        self.tape = SessionRecorder(session)
        self._session = session
        self._counters = services.counters
        self._lookout = ProcessPoller(ForegroundWatch(pid, master), self.conversation, self.detector, self._observe)
        self._alarm = Alarm()
        self._exited = trio.Event()
        self._unkept = False
        self._counted = (0, 0)

    async def run(self) -> None:
        """Returns once the program has ended and all its output is on the screen."""
        async with trio.open_nursery() as nursery:
            for task in (self._read, self._think, self.pty.keep_writing):
                nursery.start_soon(self._persist, task)
            await self._exited.wait()
            nursery.cancel_scope.cancel()
        left = _LAST_OUTPUT_BYTES
        while left > 0 and (data := self.pty.read(self._session.terminal.slice_bytes)):
            left -= len(data)
            self.absorb(data)
            await trio.lowlevel.checkpoint()
        await self._finish()

    async def _persist(self, task: Callable[[], Awaitable[None]]) -> None:
        """A fault in one session must not end the server, nor leave its own program blocked."""
        while True:
            with self._guarded():
                await task()
            await trio.sleep(1)

    def exited(self, status: ExitStatus) -> None:
        self.exit = status
        self._exited.set()

    def freeze(self) -> None:
        """Gives the keeper all that the next server needs. No output may be read after this."""
        if self._session.ready:
            self.backup.checkpoint(self._session.terminal)
        if self.pty.unwritten:
            self.backup.send("input", bytes(self.pty.unwritten))
        self._session.keep()
        self.tape.close()

    # Output

    async def _read(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self.pty.master)
            if not self._take_turn():
                # Nobody holds the terminal just now. Most likely the program is ending, but it may open it again.
                await trio.sleep(0.25)

    def _take_turn(self) -> bool:
        """Feeds each read by itself, so that the kernel fetches the next meanwhile. False if the PTY has hung up."""
        terminal, now = self._session.terminal, time.monotonic()
        pieces: list[bytes] = []
        outputs: list[FeedResult] = []
        while data := self.pty.read(terminal.slice_bytes):
            pieces.append(data)
            outputs.append(self._feed(data, now))
            if len(data) < _LIKELY_MORE or time.monotonic() > now + _TURN_SECONDS:
                break
        if pieces:
            self._deliver(reduce(FeedResult.then, outputs))
            self._note(b"".join(pieces), now)
        return data is not None

    def absorb(self, data: bytes, *, answer: bool = True, journalled: bool = False) -> None:
        now = time.monotonic()
        self._deliver(self._feed(data, now), answer)
        self._note(data, now, journalled)

    def _feed(self, data: bytes, now: float) -> FeedResult:
        try:
            return self.monitor.output(data, now)
        except Exception:
            self._failed()
            return FeedResult()

    def _note(self, data: bytes, now: float, journalled: bool = False) -> None:
        self._counters.bytes_out += len(data)
        if not journalled:
            self.backup.output(data, now)
        self.tape.output(data, now)
        self._lookout.stir(now)
        self._set_alarm()

    def _deliver(self, output: FeedResult, answer: bool = True) -> None:
        self._session.viewers.show(output)
        if output.answers and answer and not self.pty.full:
            self.pty.write(output.answers)
        if output.reports:
            self._unkept = True

    # Input

    def type(self, data: bytes) -> None:
        """Callers mind `pty.full`."""
        self.pty.write(data)
        self._counters.bytes_in += len(data)
        now = time.monotonic()
        self.tape.input(data, now, self.pty.takes_secret)
        self._lookout.stir(now, entered=b"\r" in data)
        try:
            self.monitor.observe(Typed(data), now)
        except Exception:
            self._failed()
        self._set_alarm()

    def resize(self, cols: int, rows: int) -> None:
        now = time.monotonic()
        self.monitor.resize(cols, rows, now)
        self.pty.resize(cols, rows)
        self.backup.resized(cols, rows)
        self.tape.resize(cols, rows, now)
        self._session.record.size = cols, rows
        self._unkept = True
        self._set_alarm()

    # Detection

    def hook(self, payload: dict[str, Any], at: float) -> None:
        self._unkept = True
        with self._guarded():
            self._lookout.hook(payload, at, time.monotonic())
        self._alarm.ring_by(0)

    def observe(self, observation: Observation) -> None:
        with self._guarded():
            self._observe(observation, time.monotonic())
        self._alarm.ring_by(0)

    def _observe(self, observation: Observation, now: float) -> None:
        self.monitor.observe(observation, now)
        self.tape.observe(observation, now)

    def files_changed(self) -> None:
        services, now = self._session.services, time.monotonic()
        self.conversation.prices, self.conversation.registry = services.prices, services.rules.registry
        self._lookout.stir(now)
        with self._guarded():
            for event in self.detector.use(services.rules.registry, now):
                self._session.publish(event)
        self._set_alarm()

    def _set_alarm(self) -> None:
        read, look = self.monitor.deadline, self._lookout.deadline
        # Waking costs as much as looking, so a look goes along with a reading that is due soon anyway.
        due = read if look is None or (read is not None and read < look + _LOOK_CAN_WAIT) else look
        if due is not None:
            self._alarm.ring_by(math.ceil(due / _BEAT) * _BEAT)

    async def _think(self) -> None:
        while True:
            now = time.monotonic()
            if self._lookout.deadline is not None and now >= self._lookout.deadline:
                with self._guarded():
                    # An agent that ccmux itself ends, a moment before its shell, is still the one to resume.
                    self._lookout.look(now, processes=not self._session.ending)
            with self._guarded():
                if released := self.monitor.wake(now):
                    self._deliver(released)
            self._report(now)
            self._set_alarm()
            self._alarm.ring_by(self.backup.deadline)
            await self._alarm.wait()

    def _report(self, now: float) -> None:
        session = self._session
        with self._guarded():
            self.backup.tend(session.terminal, now)
        for event in self.monitor.take_events():
            session.services.keeper.send_batch()  # its screen must never be behind what subscribers were told
            session.publish(event)
        if self._lookout.place:
            session.update(place=self._lookout.place)
        self.conversation.note_session_id(session.info.session_id)
        if self.conversation.conversation != session.record.conversation:
            session.record.conversation = self.conversation.conversation
            session.services.store.save(session.record)
            self._unkept = True
        if self._unkept:
            self._unkept = False
            session.keep()
        counted = session.terminal.parse_errors, self.detector.errors
        self._counters.parse_errors += counted[0] - self._counted[0]
        self._counters.detector_errors += counted[1] - self._counted[1]
        self._counted = counted
        session.viewers.show_title()
        session.changed.notify()

    async def _finish(self) -> None:
        session = self._session
        with self._guarded():
            self._deliver(session.terminal.release())
            self._lookout.look(time.monotonic(), processes=False)
            self.monitor.finish(time.monotonic())
        with self._guarded():
            self._report(time.monotonic())
            self.backup.checkpoint(session.terminal)
        self.tape.close()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._failed()

    def _failed(self) -> None:
        self._counters.detector_errors += 1
        log.exception("session %s had a fault, and carries on", self._session.name)
