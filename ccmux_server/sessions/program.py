"""The running program of a session: carries its output to the screen, the viewers and the detector.

Its tasks read the PTY, write to it, release held input, poll, and keep the keeper's backup. The shared beat wakes the
detector and the poller when they are due. An idle session has no timer.
"""

import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import trio

from ccmux.detect.detector import Detector
from ccmux.detect.observations import Observation, Typed
from ccmux.detect.scheduler import FrameScheduler
from ccmux.errors import CcmuxError
from ccmux.events import SessionEvent
from ccmux.states import State
from ccmux.terminal.terminal import FeedResult
from ccmux_server.agents.conversation import ConversationWatch
from ccmux_server.keeper.backup import ScreenBackup
from ccmux_server.keeper.client import ExitStatus
from ccmux_server.sessions.input_gate import InputGate
from ccmux_server.sessions.poller import ProcessPoller
from ccmux_server.sessions.reader import OutputReader
from ccmux_server.sessions.recorder import SessionRecorder
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.shared_worker import SharedWorker
from ccmux_server.sessions.store import HandoverState
from ccmux_server.sessions.suspension import SuspensionWatch
from ccmux_server.system.beat import Beat
from ccmux_server.system.health import COUNTERS, Problems
from ccmux_server.system.processes import ForegroundWatch
from ccmux_server.system.pty import Pty
from ccmux_server.system.timing import Alarm
from ccmux_server.views.viewers import Viewers

log = logging.getLogger(__name__)

_LAST_POLL_TIMEOUT_S = 2.0
_SILENCE_BEFORE_REPAINT_S = 2.0
_REPAINT_S = 0.5
_COSTLY_READING_S = 0.01
_REST_AFTER_COSTLY_READING = 10
"""In multiples of its cost. A screen that is slow to read, as one full of combining marks, is read less often."""


class Program:
    def __init__(
        self,
        pid: int,
        master: int,
        handover: HandoverState,
        viewers: Viewers,
        settings: Settings,
        backup: ScreenBackup,
        beat: Beat,
        worker: SharedWorker,
        problems: Problems,
        report: Callable[["Program"], None],
    ) -> None:
        """`report` is called whenever the detector or the poller may have found something."""
        record, now = handover.record, time.monotonic()
        self.pid = pid
        self.pty = Pty(master)
        self.exit: ExitStatus | None = None
        self.lost = False
        self.keeper_is_behind = False
        """The handover state has changed in a way that raised no event."""
        try:
            self.detector = Detector(settings.registry, record.forced_agent, now=now, unix_time=_unix_time)
        except CcmuxError:  # its rule file has gone since the session began
            self.detector = Detector(settings.registry, now=now, unix_time=_unix_time)
        self.scheduler = FrameScheduler(viewers.terminal, self.detector)
        self.conversation = ConversationWatch(settings.prices, settings.registry, record.conversation, record.start)
        self.conversation.turns.process_started = record.info.started_at
        foreground, confined_to = ForegroundWatch(pid, master), record.info.worktree if record.info.sandbox else None
        self.poller = ProcessPoller(foreground, self.conversation, self.detector, self.observe, worker, confined_to)
        self.backup = backup
        self.gate = InputGate(self._write_input)
        self._handover = handover
        self._terminal = viewers.terminal
        self._viewers = viewers
        self._recorder = SessionRecorder(handover, problems)
        self._reader = OutputReader(
            self.pty, self._terminal, beat, lambda: bool(viewers.attached), self._parse, self._take_output
        )
        self._suspension = SuspensionWatch(pid, self.pty)
        self._checkpointing = trio.CancelScope()
        self._report = report
        self._beat = beat
        self._slow_work = Alarm()
        self._detecting = False
        self._rest_until = 0.0
        self._output_at = now
        self._exited = trio.Event()
        self._errors_counted = (0, 0)

    async def run(self, *, taken_over: bool) -> None:
        """Returns once the program has ended and all its output is on the screen."""
        self._detecting = True
        async with trio.open_nursery() as nursery:
            for task in (
                self._reader.keep_reading,
                self._keep_doing_slow_work,
                self._keep_polling,
                self.pty.keep_writing,
                self.gate.keep_releasing,
                self._suspension.keep_continuing,
            ):
                nursery.start_soon(self._restart_on_error, task)
            if taken_over:
                nursery.start_soon(self._repaint_if_unfinished)
            await self._exited.wait()
            with trio.move_on_after(_LAST_POLL_TIMEOUT_S):
                async with self.poller.lock:  # a poll that is cancelled loses what it has read
                    nursery.cancel_scope.cancel()
            nursery.cancel_scope.cancel()
        self._detecting = False
        with self._logging_errors():
            await self._reader.read_the_rest()
            self._deliver(self._terminal.release())
            await self._reader.catch_up()
        with self._logging_errors(), trio.move_on_after(_LAST_POLL_TIMEOUT_S):
            await self.poller.poll(processes=lambda: False, now=True)
        with self._logging_errors():
            self.scheduler.finish(time.monotonic())
        with self._logging_errors():
            self._report(self)
            await self._checkpoint_last_screen()
        self._recorder.close()

    async def _checkpoint_last_screen(self) -> None:
        while True:  # a resize starts it again
            with trio.CancelScope() as self._checkpointing:
                return await self.backup.checkpoint_in_steps(self._terminal)

    async def _restart_on_error(self, task: Callable[[], Awaitable[None]]) -> None:
        """A fault in one session must not end the server, nor leave its own program blocked."""
        while True:
            with self._logging_errors():
                await task()
            await trio.sleep(1)

    async def _repaint_if_unfinished(self) -> None:
        """A killed server may have read an agent's last frame and not lived to tell the keeper. The agent would then
        look busy for ever.
        """
        await trio.sleep(_SILENCE_BEFORE_REPAINT_S)
        while (left := self._output_at + _SILENCE_BEFORE_REPAINT_S - time.monotonic()) > 0:
            await trio.sleep(left)
        reading = self.detector.reading
        waits = reading.state in (State.IDLE, State.ERROR, State.AWAITING_CONFIRMATION) and not reading.draft
        if self.detector.agent is not None and not waits:
            await self.repaint()

    async def repaint(self) -> None:
        """Agents repaint only for a real change of size, so SIGWINCH alone is not enough."""
        self.pty.resize(max(self._terminal.cols - 1, 1), self._terminal.rows)
        try:
            await trio.sleep(_REPAINT_S)
        finally:
            self.pty.resize(self._terminal.cols, self._terminal.rows)

    def set_exited(self, status: ExitStatus) -> None:
        self.exit = status
        self._exited.set()

    def prepare_handover(self, *, with_screen: bool) -> None:
        self.gate.flush()
        if with_screen:
            self.backup.checkpoint(self._terminal)
        if self.pty.unwritten:
            self.backup.send("input", bytes(self.pty.unwritten))
        self._recorder.close()

    # Output

    def _take_output(self, result: FeedResult, data: bytes, now: float) -> None:
        self._deliver(result)
        if data:
            self._record_output(data, now)
        self._set_alarm()

    def read_waiting(self) -> None:
        """Reads the output that waits for the next beat. What happens next then comes after it, as it truly did."""
        with self._logging_errors():
            self._reader.read_waiting()

    @contextlib.asynccontextmanager
    async def output_paused(self) -> AsyncIterator[None]:
        await self._reader.catch_up()
        with self._reader.paused():
            yield
        self._set_alarm()

    def feed(self, data: bytes, *, answer_queries: bool = True, in_journal: bool = False) -> None:
        """Takes output that was read elsewhere than in the reading task."""
        now = time.monotonic()
        self._deliver(self._parse(data, now), answer_queries)
        self._record_output(data, now, in_journal)
        self._set_alarm()

    def _parse(self, data: bytes, now: float) -> FeedResult:
        try:
            return self.scheduler.output(data, now)
        except Exception:
            self._log_error()
            return FeedResult()

    def _deliver(self, result: FeedResult, answer_queries: bool = True) -> None:
        self._viewers.show(result)
        if result.answers and answer_queries and not self.pty.full:
            self.pty.write(result.answers)
            self._reader.hurry()
        if result.reports:
            self.keeper_is_behind = True

    def _record_output(self, data: bytes, now: float, in_journal: bool = False) -> None:
        COUNTERS.bytes_out += len(data)
        self._output_at = now
        if not in_journal:
            self.backup.output(data, now, self._terminal.modes)
        self._recorder.output(data, now)
        self.poller.schedule_poll(now)

    # Input

    def type(self, data: bytes) -> None:
        """The caller must check `pty.full`."""
        self.gate.type(data)

    def _write_input(self, data: bytes) -> None:
        self.read_waiting()
        self._reader.hurry()
        self._suspension.note_input(data)
        self.pty.write(data)
        COUNTERS.bytes_in += len(data)
        now = time.monotonic()
        self._beat.note_key(now)
        self._recorder.input(data, now, self.pty.takes_secret)
        self.poller.schedule_poll(now, after_enter=b"\r" in data)
        try:
            self.scheduler.observe(Typed(data), now)
        except Exception:
            self._log_error()
        self._set_alarm()

    def resize(self, cols: int, rows: int) -> None:
        self.read_waiting()
        now = time.monotonic()
        self._checkpointing.cancel()
        self.scheduler.resize(cols, rows, now)
        self.pty.resize(cols, rows)
        self.backup.resized(cols, rows)
        self._recorder.resize(cols, rows, now)
        self._handover.record.size = cols, rows
        self.keeper_is_behind = True
        self._set_alarm()

    # Detection

    def hook(self, payload: dict[str, Any], at: float) -> None:
        self.poller.add_hook(payload, at)

    def schedule_poll(self) -> None:
        self.poller.schedule_poll(time.monotonic())
        self._set_alarm()

    def observe(self, observation: Observation) -> None:
        self.read_waiting()
        now = time.monotonic()
        with self._logging_errors():
            self.scheduler.observe(observation, now)
            self._recorder.observe(observation, now)
        self.keeper_is_behind = True
        self._slow_work.ring_by(0)

    def use_settings(self, settings: Settings) -> list[SessionEvent]:
        """Takes new rules and prices. Returns the events that follow from them."""
        now, events = time.monotonic(), []
        self.conversation.prices, self.conversation.registry = settings.prices, settings.registry
        had_agent = self.detector.agent is not None
        with self._logging_errors():
            events = self.detector.use(settings.registry, now)
        if had_agent or self.detector.agent is not None:
            self.poller.schedule_poll(now)
        self._set_alarm()
        return events

    def _set_alarm(self) -> None:
        read, poll = self.scheduler.deadline, self.poller.deadline
        due = read if poll is None or (read is not None and read < poll + self.poller.max_delay) else poll
        if due is not None:
            self._beat.call_by(max(due, self._rest_until), self._on_beat)

    async def _keep_polling(self) -> None:
        while True:
            await self.poller.wait_for_work()
            with self._logging_errors():
                # An agent that ccmux itself ends, a moment before its shell, is still the one to resume.
                await self.poller.poll(processes=lambda: not self._handover.ending)
            self._report(self)
            self._set_alarm()

    def _on_beat(self) -> None:
        if self._detecting:
            if not self._reader.busy:
                self._detect()
            self._slow_work.ring_by(0 if self._reader.busy else self.backup.deadline)

    async def _keep_doing_slow_work(self) -> None:
        """What takes several turns of the loop: the rest of a long frame, and a checkpoint."""
        while True:
            await self._reader.catch_up()
            self._detect()
            await self._reader.catch_up()
            with self._logging_errors(), trio.CancelScope() as self._checkpointing, self._reader.paused():
                await self.backup.checkpoint_if_due(self._terminal, time.monotonic())
            self._slow_work.ring_by(self.backup.deadline)
            await self._slow_work.wait()

    def _detect(self) -> None:
        now = time.monotonic()
        if now >= self._rest_until:
            cpu_before = time.thread_time()
            self.poller.start_if_due(now)
            try:
                if released := self.scheduler.wake(now):
                    self._deliver(released)
            except Exception:
                self._log_error()
            if (cost_s := time.thread_time() - cpu_before) > _COSTLY_READING_S:
                self._rest_until = time.monotonic() + cost_s * _REST_AFTER_COSTLY_READING
        if self.scheduler.only_animates and not self.keeper_is_behind:
            self._viewers.show_title()  # nothing was found, so the tasks that wait for findings can sleep on
        else:
            self._report(self)
        errors = self._terminal.parse_errors, self.detector.errors
        COUNTERS.parse_errors += errors[0] - self._errors_counted[0]
        COUNTERS.detector_errors += errors[1] - self._errors_counted[1]
        self._errors_counted = errors
        self.backup.set_deadline(now)
        self._set_alarm()

    @contextlib.contextmanager
    def _logging_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._log_error()

    def _log_error(self) -> None:
        COUNTERS.detector_errors += 1
        log.exception("session %s had a fault, and carries on", self._handover.record.info.name)


def _unix_time(monotonic: float) -> float:
    return time.time() + monotonic - time.monotonic()
