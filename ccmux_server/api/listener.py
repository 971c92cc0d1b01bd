"""The server's socket and its lock."""

import contextlib
import errno
import logging
import os
import socket
from collections.abc import Callable

import trio

from ccmux.base.files import try_lock
from ccmux.base.paths import Paths
from ccmux.errors import CcmuxError
from ccmux_server.system import calls
from ccmux_server.system.health import Problems

log = logging.getLogger(__name__)


class Listener:
    def __init__(self, paths: Paths, lock: int, problems: Problems) -> None:
        self.lock = lock
        self._paths = paths
        self._problems = problems
        self._bind()
        self._spare: int | None = None

    def _bind(self) -> None:
        try:
            self._socket = calls.listen_at(self._paths.socket)
        except OSError as error:
            raise CcmuxError(f"cannot make the socket {self._paths.socket}: {error.strerror}") from None
        self._identity = calls.identity(self._paths.socket)

    async def accept(self, admit: Callable[[socket.socket, str | None], None]) -> None:
        """Calls `admit` with each connection, and the reason to turn it away if there is one."""
        while True:
            with contextlib.suppress(OSError):
                self._spare = os.dup(0) if self._spare is None else self._spare
            try:
                await trio.lowlevel.wait_readable(self._socket)
                connection, _ = self._socket.accept()
            except (trio.ClosedResourceError, BlockingIOError, ConnectionError):
                continue
            except OSError as error:
                await self._refuse_for_lack_of_descriptors(error, admit)
                continue
            self._problems.clear("descriptors")
            calls.enlarge_send_buffer(connection)
            own = calls.peer_uid(connection) == os.getuid()
            admit(connection, None if own else "this server belongs to another user")

    async def _refuse_for_lack_of_descriptors(
        self, error: OSError, admit: Callable[[socket.socket, str | None], None]
    ) -> None:
        """Out of descriptors, a client would wait for ever. Closing the spare one makes room to tell it why."""
        reason = f"the server cannot take a client: {error.strerror}; sessions run on; close some clients or sessions"
        self._problems.set("descriptors", reason)
        if self._spare is not None and error.errno in (errno.EMFILE, errno.ENFILE):
            os.close(self._spare)
            self._spare = None
            with contextlib.suppress(OSError):
                admit(self._socket.accept()[0], reason)
        await trio.sleep(0.05)

    @property
    def reachable(self) -> bool:
        return calls.identity(self._paths.socket) == self._identity

    def recreate(self) -> None:
        """Makes the socket again, after someone deleted it or its whole folder."""
        self._paths.check_run_folder(create=True)
        self._paths.claim_state_folder()
        if calls.identity(self._paths.lock) != calls.identity(self.lock):
            if (lock := try_lock(self._paths.lock)) is None:
                raise CcmuxError("another server has taken this one's place; it is used again once that one stops")
            os.close(self.lock)
            self.lock = lock
        old = self._socket
        self._bind()
        trio.lowlevel.notify_closing(old)
        old.close()
        log.warning("the socket was deleted, and has been made again")

    def close(self) -> None:
        if self.reachable:
            with contextlib.suppress(OSError):
                os.unlink(self._paths.socket)
