"""A limit on how long a command waits for a server that may be stuck."""

import contextlib
import signal
from collections.abc import Iterator

from ccmux.errors import TimedOut


@contextlib.contextmanager
def deadline(seconds: float, message: str) -> Iterator[None]:
    """Raises `TimedOut` inside the block. For the main thread only."""

    def ring(*_: object) -> None:
        raise TimedOut(message)

    before = signal.signal(signal.SIGALRM, ring)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
