"""A session: its screen, its viewers, its `ls` object, and the program that runs in it.

A session is always in one `Phase`, and `_TRANSITIONS` lists where each phase can lead. `resume` does not go back to
an earlier phase: it puts a new `Session` with the same uid in the place of the ended one.

The `ls` object changes only by events, through the same code that clients use. So a snapshot and the events after it
always agree.
"""

import enum
import logging
import signal
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import msgspec
import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.detect.registry import AgentKind
from ccmux.errors import SessionEnded
from ccmux.events import InfoChanged, PromptSent, SessionEvent, SessionExited, SessionInfo, SessionUpdated, StateChanged
from ccmux.rules.agent import AgentRules
from ccmux.states import State
from ccmux.terminal.colours import Colours
from ccmux.terminal.terminal import Terminal
from ccmux.wire import session_table
from ccmux_server.events.log import EventLog
from ccmux_server.keeper.client import ExitStatus, KeeperClient
from ccmux_server.sessions.program import Program
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.store import HandoverState, SessionStore
from ccmux_server.system.timing import Signal
from ccmux_server.views.viewers import Viewers

log = logging.getLogger(__name__)


class Phase(enum.Enum):
    RESTORING = "taken over from an earlier server, and its screen is being rebuilt"
    RUNNING = "its program runs"
    ENDED = "its program has ended, and its last screen is kept"
    STORED = "read from the disk, so it has no program and no screen"
    REMOVED = "no longer listed"


_TRANSITIONS = {
    Phase.RESTORING: {Phase.RUNNING, Phase.ENDED, Phase.REMOVED},
    Phase.RUNNING: {Phase.ENDED},
    Phase.ENDED: {Phase.REMOVED},
    Phase.STORED: {Phase.REMOVED},
    Phase.REMOVED: set(),
}
# A shell or an agent that catches one of these signals exits with 128 plus its number.
_ENDED_FROM_OUTSIDE = {128 + signal.SIGHUP, 128 + signal.SIGTERM, 128 + signal.SIGKILL}
_STOPPED_BY: dict[str | None, str] = {
    "stop": "server stop",
    "limit": "stopped at a task's limit",
    "fallback": "handed its task over at a usage limit",
}
"""The endings after which a session is lost, and so can be resumed."""
_SETTLE_TIMEOUT_S = 30.0


class BackgroundWork(NamedTuple):
    subagents: int
    commands: int


class OpenTurns(Protocol):
    """What a session needs of its `TurnFollower`."""

    @property
    def is_in_a_turn(self) -> bool: ...

    def note_findings(self) -> None: ...


class TurnWatcher(Protocol):
    """Takes a snapshot of the files when a turn begins and when it ends. Each wait has a time limit."""

    @property
    def takes_snapshots(self) -> bool: ...

    async def wait_for_first_snapshot(self) -> None: ...

    async def wait_for_last_snapshot(self) -> None: ...


class Session:
    def __init__(
        self,
        handover: HandoverState,
        phase: Phase,
        settings: Settings,
        events: EventLog,
        keeper: KeeperClient,
        store: SessionStore,
        on_seen: Sequence[Callable[["Session"], None]],
    ) -> None:
        self.handover = handover
        self.phase = phase
        self.record = handover.record
        self.uid = self.record.info.uid
        self.terminal = Terminal(*self.record.size, history=settings.config.history, engine=settings.engine)
        self.terminal.colours = handover.colours or settings.colours
        self.viewers = Viewers(self.terminal, self._resize, self.mark_seen)
        self.program: Program | None = None
        self.turn_follower: OpenTurns | None = None
        self.turn_watcher: TurnWatcher | None = None
        self.interrupting = False
        """While ccmux stops a turn, whose end then raises no alert."""
        self.reason_for_task: str | None = None
        """Says why a dialog in a task's turn was denied. If that turn ends, the task goes on with it."""
        self.changed = Signal()
        """Fires after each event, each change of phase, and each time that the detector has read the screen."""
        self._is_unknown = (
            bool(self.info.agent or self.info.source == "setup") if phase is Phase.RESTORING else handover.sets_up
        )
        """An agent or a set-up may be at work, and its processes, its files and its screen have yet to be read."""
        self._settings = settings
        self._events = events
        self._keeper = keeper
        self._store = store
        self._on_seen = on_seen

    @property
    def info(self) -> SessionInfo:
        return self.record.info

    @property
    def name(self) -> str:
        return self.record.info.name

    @property
    def has_screen(self) -> bool:
        return self.phase not in (Phase.STORED, Phase.REMOVED)

    @property
    def holds_conversation(self) -> bool:
        """Whether its agent has a known conversation open, or is about to. A shell that an agent has left has none."""
        if self.program is None or not (id := self.record.conversation and self.record.conversation.session_id):
            return False
        return self.info.agent is not None or any(id in word for word in self.record.resumed_command or ())

    @property
    def has_ended(self) -> bool:
        """Whether subscribers have been told of the program's end, by this server or an earlier one."""
        return self.record.over

    @property
    def is_working(self) -> bool:
        """Whether the session may be changing files: in its set-up, in a turn, at a dialog, or through subagents.

        This is the one definition of "working". A background command alone does not count, since it may be a server.
        """
        return self._is_at_work_itself or self._is_in_a_turn or self.background.subagents > 0

    @property
    def shows_turn(self) -> bool:
        """Whether the published state is one that an agent has only in mid-turn."""
        info = self.info
        asks = info.confirmation is not None and info.confirmation.kind in ("permission", "question", "plan")
        return info.agent is not None and (info.state.busy or asks)

    @property
    def is_settling(self) -> bool:
        """Whether the agent looks at rest, and it will soon be known whether its turn has ended."""
        rests = self.info.state in (State.IDLE, State.ERROR) and not self.background.subagents
        return self.program is not None and (self._is_unknown or (rests and self.is_working))

    @property
    def background(self) -> BackgroundWork:
        """What the running agent says that it has begun, and that still runs."""
        if self.program is None or self.program.detector.agent is None:
            return BackgroundWork(0, 0)
        turns, commands = self.program.conversation.turns.published
        return BackgroundWork(sum(len(one.subagents) for one in turns), commands)

    @property
    def waits_for_background(self) -> bool:
        """Whether the agent itself rests, while its subagents or its background commands run."""
        background, newest = self.background, self.program.conversation.turns.newest if self.program else None
        if not background.subagents:
            return background.commands > 0 and not self.is_working
        # The turn stays open, and the state may say `tool_use`. The transcript says whether the agent has had its say.
        return newest is not None and newest.outcome is not None and self.info.confirmation is None

    @property
    def prompted_at(self) -> float:
        """When the session last took a prompt from anyone, in Unix time. Zero if it never has."""
        return self.record.prompted_at

    @property
    def _is_in_a_turn(self) -> bool:
        return self.turn_follower is not None and self.turn_follower.is_in_a_turn

    @property
    def _is_at_work_itself(self) -> bool:
        if (program := self.program) is None:
            return False
        info = self.info
        asks = info.state is State.AWAITING_CONFIRMATION and not (
            info.confirmation and info.confirmation.kind == "trust"
        )
        sets_up = program.detector.setting_up or info.source == "setup"
        return self._is_unknown or sets_up or self.shows_turn or (asks and info.agent is not None)

    @property
    def ending(self) -> str | None:
        """`kill` or a key of `_STOPPED_BY`, once ccmux itself is ending the program."""
        return self.handover.ending

    @property
    def agent_rules(self) -> AgentRules | None:
        """The rule file of the agent that runs now. None for a shell or any other program."""
        kind = self._settings.registry.get(self.program.detector.agent or "") if self.program else None
        return kind.rules if isinstance(kind, AgentKind) else None

    def running_program(self) -> Program:
        if self.program is None:
            raise SessionEnded(f"session {self.name} has ended", "session_ended", session=self.name)
        return self.program

    def enter(self, phase: Phase) -> None:
        if phase not in _TRANSITIONS[self.phase]:
            raise RuntimeError(f"session {self.name} cannot go from {self.phase.name} to {phase.name}")
        self.phase = phase
        self.viewers.fit()
        self.viewers.wake()
        self.changed.notify()

    async def wait_until_restored(self) -> None:
        await self.changed.until(lambda: self.phase is not Phase.RESTORING)

    async def wait_until_known(self) -> None:
        """Returns once a session that was taken over has had its screen and its agent's files read."""
        await self.changed.until(lambda: not (self._is_unknown and self.program))

    async def wait_until_settled(self) -> None:
        """For whoever sees the agent at rest, and is about to ask `is_working`. It does not wait for real work."""
        with trio.move_on_after(_SETTLE_TIMEOUT_S):
            await self.changed.until(lambda: not self.is_settling)

    def note_prompt(self, at: float) -> None:
        if at > self.record.prompted_at:
            self.record.prompted_at = at
            if self.phase is not Phase.REMOVED:
                self._store.save(self.record)
            self.send_to_keeper()
            self.changed.notify()

    def take_reason(self) -> str | None:
        reason, self.reason_for_task = self.reason_for_task, None
        self.changed.notify()
        return reason

    def set_ending(self, reason: str | None) -> None:
        self.handover.ending = reason
        self.record.turn_was_cut = bool(reason) and self.shows_turn  # it may come to rest before it exits
        self.send_to_keeper()

    def set_colours(self, colours: Colours) -> None:
        self._settings.colours = self.handover.colours = self.terminal.colours = colours
        self.send_to_keeper()

    def _resize(self, cols: int, rows: int) -> None:
        if self.program and self.phase is Phase.RUNNING:
            self.program.resize(cols, rows)

    # Events

    def publish(self, event: SessionEvent) -> None:
        before = self.info
        self._events.publish(replace(event, session=event.session or self.name, uid=self.uid), self.apply)
        if not _is_progress(event, before):
            self.send_to_keeper()
        elif self.has_screen:  # should the server die first, the next one finds the event in the log
            self._keeper.send_soon("record", self.encode_handover(), uid=self.uid)
        if self.phase is not Phase.REMOVED and _worth_storing(event, before):
            self._store.save(self.record)
        if isinstance(event, StateChanged) and event.state != event.previous:
            if not _is_progress(event, before):
                log.info("%s: %s -> %s (%s)", self.name, event.previous, event.state, event.source)
            finished = event.previous.busy and event.state in (State.IDLE, State.ERROR)
            if event.state is not State.EXITED:  # a turn that nobody has seen stays so through a reboot
                self._update(unseen=bool(finished and event.agent and not self.viewers.watched))
        self.changed.notify()

    def apply(self, event: SessionEvent) -> None:
        if isinstance(event, StateChanged) and event.state is State.EXITED:
            self.record.turn_was_cut |= self.shows_turn
        self.record.info, self.record.seq = session_table.after(self.info, event), event.seq
        self.record.over |= isinstance(event, SessionExited)
        if isinstance(event, PromptSent) and event.id is not None:
            sent_ids = self.record.sent_ids
            sent_ids[event.id] = False
            if len(sent_ids) > limits.MAX_SENT_IDS:
                del sent_ids[next(iter(sent_ids))]

    def mark_seen(self) -> None:
        if self.info.unseen:
            self._update(unseen=False)
        for listener in self._on_seen:
            listener(self)

    def _update(self, **changes: object) -> None:
        info = self.info
        now = SessionUpdated(
            cwd=info.cwd, project=info.project, branch=info.branch, unseen=info.unseen, repository=info.repository
        )
        if (event := replace(now, **changes)) != now:
            self.publish(event)

    def take_findings(self, program: Program) -> None:
        """Publishes and stores what the program's detector and poller have found since the last call."""
        for event in program.scheduler.take_events():
            self._keeper.send_batch()  # its copy of the screen must never be behind what subscribers were told
            self.publish(event)
        if place := program.poller.place:
            self._update(**place._asdict())
        program.conversation.note_session_id(self.info.session_id)
        if program.conversation.conversation != self.record.conversation:
            self.record.conversation = program.conversation.conversation
            self._store.save(self.record)
            program.keeper_is_behind = True
        if program.keeper_is_behind:
            program.keeper_is_behind = False
            self.send_to_keeper()
        self.viewers.show_title()
        self._is_unknown &= not program.poller.has_read_all or program.scheduler.behind
        if self.turn_follower:
            self.turn_follower.note_findings()
        self.changed.notify()

    def publish_exit(self, status: ExitStatus | None, *, lost: bool) -> None:
        """Publishes whichever of the two events of an exit an earlier server has not."""
        if self.has_ended:
            return
        code, number = status or (None, None)
        # SIGINT is the user's own Ctrl-C.
        by_signal = number not in (None, signal.SIGINT) or code in _ENDED_FROM_OUTSIDE
        lost = self.ending != "kill" and (lost or by_signal or self.ending in _STOPPED_BY)
        if self.info.state is not State.EXITED:
            self.publish(
                StateChanged(
                    agent=self.info.agent,
                    state=State.EXITED,
                    previous=self.info.state,
                    description=_STOPPED_BY.get(self.ending) or _describe_exit(code, number),
                    confidence=1.0,
                    source="process",
                )
            )
        self.publish(SessionExited(exit_code=code, signal=number, lost=lost))

    # The keeper's copy

    def send_to_keeper(self) -> None:
        if self.has_screen:
            self._keeper.send("record", self.encode_handover(), uid=self.uid)

    def encode_handover(self) -> bytes:
        if self.program and self.phase is not Phase.RESTORING:  # until then, the detector has yet to load its state
            self.handover.detector = self.program.detector.save()
        return msgspec.msgpack.encode(self.handover)


def _describe_exit(code: int | None, number: int | None) -> str:
    if number is not None:
        return f"signal {number} ({signal.strsignal(number)})"
    return "ended" if code is None else f"exit {code}"


def _is_progress(event: SessionEvent, before: SessionInfo) -> bool:
    """Whether the event only says how a working agent is getting on, as when it turns from thinking to a tool."""
    if not (before.agent and before.state.busy) or _worth_storing(event, before):
        return False
    return event.state.busy if isinstance(event, StateChanged) else isinstance(event, InfoChanged)


def _worth_storing(event: SessionEvent, before: SessionInfo) -> bool:
    """What changes many times a turn is of no use after a reboot, and is not worth a write."""
    if isinstance(event, StateChanged):
        return event.agent != before.agent
    if isinstance(event, InfoChanged):
        return (event.session_id, event.model, event.usage) != (before.session_id, before.model, before.usage)
    if isinstance(event, SessionUpdated):
        return (event.cwd, event.branch, event.unseen) != (before.cwd, before.branch, before.unseen)
    return True
