"""A session: its screen, its viewers, and what has been said of it. `Program` runs what is in it."""

import logging
import signal
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ccmux.errors import SessionEnded
from ccmux.events import (
    InfoChanged,
    SessionEvent,
    SessionExited,
    SessionInfo,
    SessionUpdated,
    StateChanged,
)
from ccmux.states import State
from ccmux.terminal.colours import Colours
from ccmux.terminal.terminal import Terminal
from ccmux.wire import session_table
from ccmux_server.sessions.services import Services
from ccmux_server.sessions.store import SessionRecord
from ccmux_server.system.timing import Signal
from ccmux_server.views.viewers import Viewers

if TYPE_CHECKING:
    from ccmux_server.sessions.running.program import Program

log = logging.getLogger(__name__)

# A shell or an agent that catches one of these signals exits with 128 plus its number.
_ENDED_FROM_OUTSIDE = {128 + signal.SIGHUP, 128 + signal.SIGTERM, 128 + signal.SIGKILL}


class HandoverState(msgspec.Struct, kw_only=True):
    """What the keeper holds for the next server, beside the screen. It never reaches the disk."""

    record: SessionRecord
    detector: bytes = b""
    sent: bytes = b""
    """The latest prompts that `send` typed, so that the next server types none again."""
    ending: str | None = None
    """`kill` or `stop`, once ccmux itself is ending the program."""
    colours: Colours | None = None
    recording: tuple[str, float] | None = None
    """The file, and when it began on the monotonic clock."""


class Session:
    def __init__(self, services: Services, kept: HandoverState) -> None:
        self.services = services
        self.kept = kept
        self.record = kept.record
        self.uid = kept.record.info.uid
        self.terminal = self.new_terminal(*self.record.size)
        self.viewers = Viewers(self)
        self.program: Program | None = None
        """None once the program has ended."""
        self.has_screen = False
        """A session that was read from the disk has none."""
        self.ready = False
        """Whether the screen has been rebuilt, after another server had it."""
        self.removed = False
        self.changed = Signal()
        """Fires after each event, and each time that the detector has looked."""
        self.used_at = 0.0

    @property
    def info(self) -> SessionInfo:
        return self.record.info

    @property
    def ending(self) -> str | None:
        return self.kept.ending

    def end_for(self, why: str | None) -> None:
        self.kept.ending = why
        self.keep()

    @property
    def name(self) -> str:
        return self.record.info.name

    def new_terminal(self, cols: int, rows: int) -> Terminal:
        terminal = Terminal(cols, rows, history=self.services.config.history, engine=self.services.engine)
        terminal.colours = self.kept.colours or self.services.colours
        return terminal

    def running(self) -> "Program":
        if self.program is None or self.program.pty.master < 0:
            raise SessionEnded(f"session {self.name} has ended; `ccmux resume {self.name}` starts it again")
        return self.program

    async def rebuilt(self) -> None:
        await self.changed.until(lambda: self.ready or self.removed)

    def publish(self, event: SessionEvent) -> None:
        before = self.info
        self.services.log.publish(replace(event, session=event.session or self.name, uid=self.uid), self.take_in)
        if not self.removed:
            self.keep()
            if _worth_storing(event, before):
                self.services.store.save(self.record)
        if isinstance(event, StateChanged) and event.state != event.previous:
            log.info("%s: %s -> %s (%s)", self.name, event.previous, event.state, event.source)
            finished = event.previous.busy and event.state in (State.IDLE, State.ERROR)
            self.update(unseen=bool(finished and event.agent and not self.viewers.watched))
        self.changed.notify()

    def take_in(self, event: SessionEvent) -> None:
        self.record.info, self.record.seq = session_table.after(self.info, event), event.seq
        self.record.over |= isinstance(event, SessionExited)

    def update(self, *, place: tuple[str, str, str | None] | None = None, unseen: bool | None = None) -> None:
        info = self.info
        cwd, project, branch = place or (info.cwd, info.project, info.branch)
        unseen = info.unseen if unseen is None else unseen
        if (cwd, project, branch, unseen) != (info.cwd, info.project, info.branch, info.unseen):
            self.publish(SessionUpdated(cwd=cwd, project=project, branch=branch, unseen=unseen))

    def keep(self) -> None:
        if self.has_screen:
            self.services.keeper.send("record", self.packed(), uid=self.uid)

    def packed(self) -> bytes:
        if self.program:
            self.kept.detector = self.program.detector.save()
        return msgspec.msgpack.encode(self.kept)

    def ended(self, code: int | None, number: int | None, *, lost: bool = False) -> None:
        """Says that the program has ended, as far as an earlier server has not said so."""
        if self.record.over:
            return
        # SIGINT is the user's own Ctrl-C. At a shutdown the server is signalled too, and an agent may exit with 0.
        by_signal = number not in (None, signal.SIGINT) or code in _ENDED_FROM_OUTSIDE or self.services.signalled
        lost = self.ending != "kill" and (lost or by_signal or self.ending == "stop")
        if self.info.state is not State.EXITED:
            self.publish(
                StateChanged(
                    agent=self.info.agent,
                    state=State.EXITED,
                    previous=self.info.state,
                    description="server stop" if self.ending == "stop" else _describe_exit(code, number),
                    confidence=1.0,
                    source="process",
                )
            )
        self.publish(SessionExited(exit_code=code, signal=number, lost=lost))


def _describe_exit(code: int | None, number: int | None) -> str:
    if number is not None:
        return f"signal {number} ({signal.strsignal(number)})"
    return "ended" if code is None else f"exit {code}"


def _worth_storing(event: SessionEvent, before: SessionInfo) -> bool:
    """What changes many times a turn is of no use after a reboot, and is not worth a write."""
    if isinstance(event, StateChanged):
        return event.agent != before.agent
    if isinstance(event, InfoChanged):
        return (event.session_id, event.model, event.usage) != (before.session_id, before.model, before.usage)
    if isinstance(event, SessionUpdated):
        return (event.cwd, event.branch) != (before.cwd, before.branch)
    return True
