"""All checkouts, and what ccmux remembers of them."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple
from weakref import WeakValueDictionary

import trio

from ccmux.base.paths import Paths
from ccmux.base.text import from_wire
from ccmux.errors import CcmuxError
from ccmux.events import Event, SessionExited, SessionInfo, SessionRenamed
from ccmux_server.checkouts import by_products
from ccmux_server.checkouts.checkout import Checkout
from ccmux_server.checkouts.records import GitRecords
from ccmux_server.checkouts.sandboxes import Sandboxes
from ccmux_server.events.log import EventLog
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.system.health import Problems

VARIABLES = ("CCMUX_PORT", "CCMUX_REPOSITORY")
"""What programs in a worktree get."""


class CheckoutClaim(NamedTuple):
    """Someone, such as `task 3`, has yet to finish in the checkout `path`, or to land work on the branch `target`."""

    who: str
    path: str
    repository: str
    target: str | None


class Checkouts:
    def __init__(
        self, nursery: trio.Nursery, paths: Paths, sessions: SessionRegistry, events: EventLog, problems: Problems
    ) -> None:
        self.paths = paths
        self.sessions = sessions
        self.events = events
        self.records = GitRecords(paths.state, problems)
        self.sandboxes = Sandboxes(paths, problems, lambda path: bool(self.at(path).sessions()))
        self.claims: Callable[[], Iterable[CheckoutClaim]] = tuple
        """Set by the tasks, so that nothing is removed from under one."""
        self.after_merge: list[Callable[[str], Awaitable[list[str]]]] = []
        self.after_removal: list[Callable[[str], Awaitable[list[str]]]] = []
        """Each is given the worktree's path, and returns notes for the user."""
        self._nursery = nursery
        self._in_use: WeakValueDictionary[str, Checkout] = WeakValueDictionary()

    def at(self, path: str) -> Checkout:
        """The one `Checkout` of the working copy whose top is `path`, in wire form."""
        return self._in_use.setdefault(
            path, Checkout(path, self.sessions, self.sandboxes, lambda: self._variables(path))
        )

    def of(self, info: SessionInfo) -> Checkout:
        """The checkout that a session was started in or, if that is no worktree, the one that it is in now."""
        return self.at(info.worktree or info.project)

    def handle_event(self, event: Event) -> None:
        session = self.sessions.get(event.uid) if isinstance(event, SessionRenamed | SessionExited) else None
        if session is None or (path := session.info.worktree) is None:
            return
        if isinstance(event, SessionRenamed):
            with contextlib.suppress(CcmuxError):
                self.records.note_name(path, event.session)
        elif not any(info.worktree for info in self.at(path).sessions()):  # it may have died in its set-up
            self._nursery.start_soon(lambda: by_products.end_run(from_wire(path), only=by_products.SET_UP))

    def _variables(self, path: str) -> dict[str, str]:
        record = self.records.worktrees.get(path)
        return dict(zip(VARIABLES, (str(record.port), record.repository), strict=True)) if record else {}
