"""The server's log, its counters, what is wrong with it now, and its watchdog."""

import contextlib
import io
import logging
import logging.handlers
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ccmux.base.files import open_private
from ccmux.base.paths import make_private_folder

log = logging.getLogger(__name__)

MAX_LOG_BYTES = 256_000
STALL_S = 1.0


@dataclass(slots=True)
class Counters:
    bytes_in: int = 0
    bytes_out: int = 0
    dropped_output: int = 0
    parse_errors: int = 0
    detector_errors: int = 0
    stalls: int = 0


COUNTERS = Counters()


class Problems:
    """What the user should be told, one line a topic, for as long as it holds."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[str], None]] = []
        self._lines: dict[str, str] = {}

    def __contains__(self, topic: str) -> bool:
        return topic in self._lines

    def set(self, topic: str, line: str) -> None:
        if self._lines.get(topic) != line:
            self._lines[topic] = line
            log.warning("%s", line)
            for listener in self._listeners:
                listener(line)

    def clear(self, topic: str) -> None:
        self._lines.pop(topic, None)

    def replace(self, topic: str, lines: list[str]) -> None:
        """For a topic with any number of lines."""
        wanted = {f"{topic}: {line}": line for line in lines}
        for key in [key for key in self._lines if key.startswith(f"{topic}: ") and key not in wanted]:
            self.clear(key)
        for key, line in wanted.items():
            self.set(key, line)

    @contextlib.contextmanager
    def listening(self, listener: Callable[[str], None]) -> Iterator[None]:
        """Calls `listener` with each problem, present or to come."""
        for line in self._lines.values():
            listener(line)
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    def lines(self) -> tuple[str, ...]:
        return tuple(self._lines.values())


class _PrivateLog(logging.handlers.RotatingFileHandler):
    def _open(self) -> io.TextIOWrapper:
        return open(self.baseFilename, "a", encoding="utf-8", errors="backslashreplace", opener=open_private)

    def handleError(self, record: logging.LogRecord) -> None:
        # A full disk must cost only the line. Closing also drops what is buffered, and the next line tries again.
        stream, self.stream = self.stream, None
        if stream:
            with contextlib.suppress(OSError):
                stream.close()


@contextlib.contextmanager
def logging_faults(what: str) -> Iterator[None]:
    """For work that concerns one session or one job, whose fault must not end the server."""
    try:
        yield
    except Exception:
        log.exception("%s failed", what)


def start_logging(path: str) -> None:
    with contextlib.suppress(OSError):
        make_private_folder(os.path.dirname(path))
    handler = _PrivateLog(path, maxBytes=MAX_LOG_BYTES, backupCount=3, delay=True)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.captureWarnings(True)


class Watchdog:
    """The tick reports a stall once it is over. A thread logs where the loop is stuck, in case it never is."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._ticked_at = time.monotonic()
        threading.Thread(target=self._watch, args=(threading.get_ident(),), daemon=True).start()

    def tick(self) -> None:
        previous, self._ticked_at = self._ticked_at, time.monotonic()
        if (late := self._ticked_at - previous - self._period) > STALL_S:
            COUNTERS.stalls += 1
            log.warning("the event loop stalled for %.1f s", late)

    def _watch(self, loop_thread: int) -> None:
        reported = None
        while True:
            time.sleep(5 * STALL_S)
            if self._ticked_at != reported and time.monotonic() - self._ticked_at > self._period + 3 * STALL_S:
                reported = self._ticked_at
                stack = "".join(traceback.format_stack(sys._current_frames().get(loop_thread)))
                log.error("the event loop is stalled, at:\n%s", stack)
