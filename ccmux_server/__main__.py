"""usage: python -m ccmux_server [--lock FD] [--once FD]

`--lock` is the server's lock, already taken. `--once` is a connection to answer one request on, from stored data.
Until the server is ready, it writes what stops it to standard error. Then it closes that, which its starter waits for.
"""

import gc
import logging
import os
import socket
import sys
import time

from ccmux.base.files import hold_mark, try_lock
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError
from ccmux_server.system import calls


def _take_lock(paths: Paths) -> int:
    # A client that looks for a server holds the lock for a moment.
    for _ in range(20):
        if (lock := try_lock(paths.lock)) is not None:
            return lock
        time.sleep(0.025)
    sys.exit(0)


def _ready() -> None:
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), 2)
    gc.freeze()  # what was imported stays for good, and need not be walked at each collection
    gc.enable()


def _serve(descriptors: dict[str, int]) -> None:
    paths = Paths()
    paths.check_run_folder(create=True)
    lock = descriptors["--lock"] if "--lock" in descriptors else _take_lock(paths)
    paths.claim_state_folder()

    # These take a third of a second, which a server that lost the race for the lock is spared.
    import trio

    from ccmux_server import server
    from ccmux_server.system import health
    from ccmux_server.system.timing import MonotonicClock

    health.start_logging(paths.log)
    if "--once" in descriptors:
        _ready()
        trio.run(server.answer_once, paths, socket.socket(fileno=descriptors["--once"]), clock=MonotonicClock())
    else:
        hold_mark(paths.running_mark)
        trio.run(server.run, paths, lock, _ready, clock=MonotonicClock())


def main() -> None:
    gc.disable()  # until it is ready: a start makes many objects, and little garbage
    descriptors = dict(zip(sys.argv[1::2], map(int, sys.argv[2::2]), strict=True))
    for fd in descriptors.values():
        os.set_inheritable(fd, False)
    calls.detach()
    calls.raise_descriptor_limit()
    try:
        _serve(descriptors)
    except Exception as error:
        if logging.getLogger().handlers:
            logging.exception("the server failed")
        sys.exit(str(error) if isinstance(error, CcmuxError) else f"the server failed with {error!r}")


if __name__ == "__main__":
    main()
