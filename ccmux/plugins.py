"""Loads analyzer plug-ins, and runs them where they cannot stall the server."""

import ctypes
import functools
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from importlib.metadata import entry_points
from typing import Any, TypeVar

from msgspec.structs import replace

from ccmux.detect.analyzer import Analyzer, AnalyzerKind, Status
from ccmux.detect.observations import Process
from ccmux.detect.registry import check_name
from ccmux.terminal.frame import Frame
from ccmux.text import one_line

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
    return AnalyzerKind(functools.partial(_TimedAnalyzer, make, _Worker()))


class _Worker:
    """A thread that makes one plug-in's calls, while the caller waits for a time."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._job: Future[Any] | None = None

    def call(self, function: Callable[[], T]) -> T:
        if self._job and not self._job.done():
            raise TimeoutError("the analyzer is still stuck in an earlier call")
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=self._serve, name="analyzer", daemon=True)
            self._thread.start()
        job: Future[T] = Future()
        self._job = job
        self._jobs.put((function, job))
        try:
            return job.result(TIMEOUT)
        except TimeoutError:
            if job.done():
                return job.result()
        # Left alone, an endless loop would hold the interpreter's lock for half of all time.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
        )
        raise TimeoutError(f"the analyzer took over {TIMEOUT} s")

    def _serve(self) -> None:
        while True:
            function, job = self._jobs.get()
            try:
                job.set_result(function())
            except BaseException as error:
                if not job.done():
                    job.set_exception(error if isinstance(error, Exception) else RuntimeError(repr(error)))


class _TimedAnalyzer:
    def __init__(self, make: Callable[[], Analyzer], worker: _Worker) -> None:
        self._worker = worker
        self._analyzer = analyzer = worker.call(make)
        if not all(hasattr(analyzer, part) for part in ("name", "match", "parse")):
            raise TypeError("an analyzer needs a name, a match method and a parse method")
        self.name = check_name(analyzer.name)

    def match(self, frame: Frame, processes: Sequence[Process]) -> bool:
        return self._worker.call(lambda: bool(self._analyzer.match(_text_only(frame), processes)))

    def parse(self, frame: Frame) -> Status | None:
        status = self._worker.call(lambda: self._analyzer.parse(_text_only(frame)))
        if status is not None and not isinstance(status, Status):
            raise TypeError(f"parse must return a Status or None, not {type(status).__name__}")
        return status


def _text_only(frame: Frame) -> Frame:
    # Styles are read from the live screen, which a call that has timed out must not touch.
    return replace(frame, runs=lambda row: ())
