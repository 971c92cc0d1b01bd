"""Loads analyzer plug-ins, and cuts short any call that would stall the server."""

import functools
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import entry_points
from typing import TypeVar

from ccmux.base.text import one_line
from ccmux.detect.evidence.observations import Process
from ccmux.detect.identify.analyzer import Analyzer, AnalyzerKind, Status
from ccmux.rules.files import check_name
from ccmux.terminal.frame import Frame

T = TypeVar("T")

GROUP = "ccmux.analyzers"
TIMEOUT = 0.25


def load_analyzers() -> Iterator[tuple[str, AnalyzerKind | str]]:
    """Each entry point, with its analyzer or else the problem with it."""
    for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
        try:
            yield point.value, analyzer_kind(point.load())
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            yield point.value, one_line(f"the analyzer {point.value} did not load ({cause}); mend or uninstall it", 500)


def analyzer_kind(make: Callable[[], Analyzer]) -> AnalyzerKind:
    return AnalyzerKind(functools.partial(_TimedAnalyzer, make))


class _OutOfTime(BaseException):
    """Not an `Exception`, which the plug-in might catch."""


def _timed(call: Callable[[], T]) -> T:
    """Only a signal stops all of a loop, a wait and a match by `re`, and only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return call()
    running = True

    def interrupt(*_: object) -> None:
        if running:
            raise _OutOfTime

    handler = signal.signal(signal.SIGALRM, interrupt)
    timer = signal.setitimer(signal.ITIMER_REAL, TIMEOUT, TIMEOUT)
    try:
        return call()
    except _OutOfTime:
        raise TimeoutError(f"the analyzer took over {TIMEOUT} s") from None
    except SystemExit as error:
        raise RuntimeError("the analyzer tried to exit") from error
    finally:
        running = False
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


class _TimedAnalyzer:
    def __init__(self, make: Callable[[], Analyzer]) -> None:
        self._analyzer = analyzer = _timed(make)
        if not all(hasattr(analyzer, part) for part in ("name", "match", "parse")):
            raise TypeError("an analyzer needs a name, a match method and a parse method")
        self.name = check_name(analyzer.name)

    def match(self, frame: Frame, processes: Sequence[Process]) -> bool:
        return _timed(lambda: bool(self._analyzer.match(frame, processes)))

    def parse(self, frame: Frame) -> Status | None:
        status = _timed(lambda: self._analyzer.parse(frame))
        if status is not None and not isinstance(status, Status):
            raise TypeError(f"parse must return a Status or None, not {type(status).__name__}")
        return status
