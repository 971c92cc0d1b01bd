"""The recording of a session, if the user asked for one."""

import contextlib
import io
import os
import time
from collections.abc import Callable, Iterator

from ccmux.base.files import open_private
from ccmux.base.text import from_wire, one_line
from ccmux.detect.evidence.observations import Observation
from ccmux.errors import CcmuxError
from ccmux.formats.recording import Recorder
from ccmux_server.sessions.session import HandoverState, Session


@contextlib.contextmanager
def prepared(kept: HandoverState, path: str | None) -> Iterator[None]:
    """Begins the file, and takes it back if the program cannot be started."""
    if not path:
        yield
        return
    now = time.monotonic()
    try:
        with open(from_wire(path), "xb", opener=open_private) as file:
            Recorder(file, *kept.record.size, kept.record.forced_agent, now)
    except OSError as error:
        raise CcmuxError(f"cannot record to {one_line(path)}: {error.strerror}; name a new file") from None
    kept.recording = path, now
    try:
        yield
    except CcmuxError:
        os.unlink(from_wire(path))
        raise


class _AfterHeader(io.BufferedWriter):
    """Adds to a recording that has its header already."""

    begun = False

    def write(self, data: bytes) -> int:  # type: ignore[override]
        skip, self.begun = not self.begun, True
        return len(data) if skip else super().write(data)


class SessionRecorder:
    """A recording that cannot be written ends, and the session goes on."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._recorder: Recorder | None = None
        if session.kept.recording:
            path, began = session.kept.recording
            try:
                file = _AfterHeader(io.FileIO(from_wire(path), "a", opener=open_private))
                self._recorder = Recorder(file, *session.record.size, None, began)
            except OSError as error:
                self._give_up(error)

    def output(self, data: bytes, now: float) -> None:
        if self._recorder:
            self._write(self._recorder.output, data, now)

    def input(self, data: bytes, now: float, secret: Callable[[], bool]) -> None:
        if self._recorder and not secret():
            self._write(self._recorder.input, data, now)

    def resize(self, cols: int, rows: int, now: float) -> None:
        if self._recorder:
            self._write(self._recorder.resize, cols, rows, now)

    def observe(self, observation: Observation, now: float) -> None:
        if self._recorder:
            self._write(self._recorder.observe, observation, now)

    def close(self) -> None:
        recorder, self._recorder = self._recorder, None
        if recorder:
            with contextlib.suppress(OSError):
                recorder.close()

    def _write(self, write: Callable[..., None], *arguments: object) -> None:
        try:
            write(*arguments)
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        session = self._session
        line = f"the recording of session {session.name} has stopped: {error.strerror}"
        session.services.problems.set(f"recording {session.uid}", line)
        session.kept.recording = None
        self.close()
