"""The server's sessions: finds and names them, and runs each from its start or takeover to its removal."""

import itertools
import logging
import os
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator

import msgspec
import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import one_line, to_wire
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import SessionEvent, SessionInfo, SessionRemoved, SessionStarted
from ccmux_server.events.log import EventLog
from ccmux_server.keeper.backup import ScreenBackup
from ccmux_server.keeper.client import ExitStatus, KeeperClient, SessionHandover
from ccmux_server.sessions.program import Program
from ccmux_server.sessions.rebuild import rebuild
from ccmux_server.sessions.session import Phase, Session
from ccmux_server.sessions.settings import Settings
from ccmux_server.sessions.shared_worker import SharedWorker
from ccmux_server.sessions.store import HandoverState, SessionRecord, SessionStore
from ccmux_server.system import ssh_agent
from ccmux_server.system.beat import Beat
from ccmux_server.system.health import COUNTERS, Problems, logging_faults
from ccmux_server.system.processes import is_alive
from ccmux_server.system.timing import KeyedLocks

log = logging.getLogger(__name__)


def new_uid() -> str:
    return "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(8))


class SessionRegistry:
    def __init__(
        self,
        nursery: trio.Nursery,
        settings: Settings,
        events: EventLog,
        keeper: KeeperClient,
        store: SessionStore,
        problems: Problems,
    ) -> None:
        self.shutting_down = False
        """The server has been signalled, as at a shutdown. Any exit is then a loss, even with status 0."""
        self.starting: dict[str, SessionInfo] = {}
        """The sessions whose programs are being started, by name. Their names are taken."""
        self.on_seen: list[Callable[[Session], None]] = []
        """Called whenever the user looks at a session."""
        self.on_running: list[Callable[[Session], object]] = []
        """Called when a session's program has been started or taken over, before any of its new output is read."""
        self.on_ended: list[Callable[[Session], object]] = []
        """Called when that program has ended."""
        self.locks = KeyedLocks()
        """By uid. Held to start, end or rename that session."""
        self._nursery = nursery
        self._settings = settings
        self._events = events
        self._keeper = keeper
        self._store = store
        self._problems = problems
        self._by_uid: dict[str, Session] = {}
        self._links_are_stale = False
        self._beat = Beat()
        self._worker = SharedWorker(self._beat)
        nursery.start_soon(self._beat.run)
        nursery.start_soon(self._worker.run)
        settings.on_change.append(self._use_new_settings)

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._by_uid.values()))

    def __len__(self) -> int:
        return len(self._by_uid)

    def running(self) -> list[Session]:
        return [session for session in self._by_uid.values() if session.program]

    def infos(self) -> tuple[SessionInfo, ...]:
        return tuple(session.info for session in self._by_uid.values())

    def get(self, name: str) -> Session | None:
        """By uid or by name."""
        return self._by_uid.get(name) or next((one for one in self._by_uid.values() if one.name == name), None)

    def find(self, name: str) -> Session:
        if (session := self.get(name)) is None:
            raise NotFound(f"no session is named {one_line(name, 80)!r}; `ccmux ls` lists them")
        return session

    async def flush(self) -> None:
        """Returns once the sessions' records are on disk, or have failed to get there."""
        await self._store.flush()

    async def resume_line(self, record: SessionRecord) -> str | None:
        """The shell command that continues a session's conversation without ccmux."""
        line = await trio.to_thread.run_sync(record.resume_line, self._settings.registry)
        return line and to_wire(line)

    def _use_new_settings(self) -> None:
        for session in self:
            for event in session.program.use_settings(self._settings) if session.program else ():
                session.publish(event)

    # Names

    def name_for(self, folder: str) -> str:
        base = one_line(os.path.basename(folder), limits.NAME_LENGTH - 4).replace(":", "-").lstrip("- ") or "session"
        names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        return next(name for name in names if self.get(name) is None and name not in self.starting)

    def check_name(self, name: str) -> Session | None:
        """Raises unless `name` can be given. Returns the ended session that has it now, if there is one."""
        if not name or name != one_line(name, limits.NAME_LENGTH) or ":" in name or name.startswith("-"):
            raise CcmuxError(
                f"{name[:80]!r} cannot be a session's name; use 1 to {limits.NAME_LENGTH} printable characters with"
                " no colon, and no dash or space in front"
            )
        holder = self.get(name)
        if name in self.starting or (holder and (holder.program or holder.name != name)):
            raise CcmuxError(f"the name {name!r} is taken; choose another, or run `ccmux attach {name}`")
        return holder

    # From start to removal

    def load(self, from_keeper: dict[str, SessionHandover]) -> None:
        """Takes over the keeper's sessions, and the stored ones that it does not have, which have ended."""
        found = {record.info.uid: HandoverState(record=record) for record in self._store.load()}
        for uid, one in from_keeper.items():
            try:
                found[uid] = msgspec.msgpack.decode(one.record, type=HandoverState)
            except msgspec.DecodeError as error:
                log.error("the keeper's record of %s is unreadable (%s); the session goes on without it", uid, error)
                blank = SessionRecord(info=SessionInfo(name=uid, uid=uid), folder="/")
                found.setdefault(uid, HandoverState(record=blank))
        # The last server may have died between logging an event and saving its effect.
        later: defaultdict[str, list[SessionEvent]] = defaultdict(list)
        for event in self._events.stored_for_sessions({uid: state.record.seq for uid, state in found.items()}):
            later[event.uid].append(event)
        self._events.skip_to(max((state.record.seq for state in found.values()), default=0))
        for uid, state in sorted(found.items(), key=lambda item: item[1].record.info.started_at):
            with logging_faults(f"loading session {uid}"):
                self._load_one(state, later[uid], from_keeper.get(uid))

    def _load_one(self, state: HandoverState, later: list[SessionEvent], held: SessionHandover | None) -> None:
        session = self._create(state, Phase.RESTORING if held else Phase.STORED)
        for event in later:
            session.apply(event)
        if any(isinstance(event, SessionRemoved) for event in later):
            self._delete_traces(session.uid)
        elif held:
            COUNTERS.dropped_output += held.dropped
            self._begin(session, held)
            self._store.save(session.record)
        else:
            self._by_uid[session.uid] = session
            session.publish_exit(None, lost=True)

    def make_room(self, replaced: Session | None) -> None:
        """For one more session. Removes those that ended long ago and, at the limit, the one that ended first."""
        ended = [one for one in self if one.has_ended and not one.info.lost and one is not replaced]
        resuming = {info.uid for info in self.starting.values()}
        excess = len(self) + len(self.starting) - bool(replaced) + 1 - limits.MAX_SESSIONS
        for session in sorted(ended, key=lambda one: one.info.state_since):
            too_old = self._settings.expiry.is_older(session.info.state_since, days=limits.ENDED_SESSION_DAYS)
            if (too_old or excess > 0) and session.uid not in resuming:
                self.remove(session)
                excess -= 1
        if excess > 0:
            raise CcmuxError(f"the server has its limit of {limits.MAX_SESSIONS} sessions; `ccmux kill` some")

    def add(self, state: HandoverState, spawned: SessionHandover) -> Session:
        """Lists a session whose program the keeper has just started. It replaces an ended one with its uid."""
        session = self._create(state, Phase.RUNNING)
        if earlier := self._by_uid.get(session.uid):
            earlier.enter(Phase.REMOVED)
        self._begin(session, spawned)
        return session

    def _create(self, state: HandoverState, phase: Phase) -> Session:
        return Session(state, phase, self._settings, self._events, self._keeper, self._store, self.on_seen)

    def _begin(self, session: Session, given: SessionHandover) -> None:
        self._by_uid[session.uid] = session
        if given.master is not None and given.pid is not None:
            session.program = Program(
                given.pid,
                given.master,
                session.handover,
                session.viewers,
                self._settings,
                ScreenBackup(session.uid, self._keeper),
                self._beat,
                self._worker,
                self._problems,
                session.take_findings,
            )
            if given.exit:
                session.program.set_exited(given.exit)
        if session.info.pid is None:
            session.publish(SessionStarted(info=replace(session.info, pid=given.pid)))
        self._nursery.start_soon(self._run_alone, session, given, name=f"session {session.uid}")

    async def _run_alone(self, session: Session, given: SessionHandover) -> None:
        with logging_faults(f"session {session.name}"):
            await self._run(session, given)

    async def _run(self, session: Session, given: SessionHandover) -> None:
        program = session.program
        if session.phase is Phase.RESTORING and given.journal:
            with logging_faults(f"rebuilding the screen of session {session.name}"):
                await rebuild(session.terminal, program, session.handover, given.journal)
        if session.phase is Phase.REMOVED:
            return
        if program:
            if taken_over := session.phase is Phase.RESTORING:
                session.enter(Phase.RUNNING)
            for listener in self.on_running:
                listener(session)
            await program.run(taken_over=taken_over)
            session.program = session.turn_follower = program.gate.watcher = None
            for listener in self.on_ended:
                listener(session)
            self._keeper.withdraw(program.pty.master)
            self._keeper.send("close", uid=session.uid)
            program.pty.close()
        session.enter(Phase.ENDED)
        lost = self.shutting_down or bool(program and program.lost)
        session.publish_exit(program.exit if program else given.exit, lost=lost)
        if session.info.exit_code == 0 and session.viewers.attached and not session.ending:
            self.remove(session)

    def note_exit(self, uid: str, pid: int, status: ExitStatus) -> None:
        if (session := self._by_uid.get(uid)) and session.program and session.program.pid == pid:
            session.program.set_exited(status)

    def give_to_new_keeper(self) -> None:
        for session in self:
            if session.has_screen:
                program = session.program
                running = program is not None and program.exit is None
                pid, master = (program.pid, program.pty.master) if program and running else (None, None)
                self._keeper.send("foster", session.encode_handover(), master, uid=session.uid, pid=pid)
                (program.backup if program else ScreenBackup(session.uid, self._keeper)).checkpoint(session.terminal)
                if program and running and not is_alive(program.pid):
                    program.lost = True  # whatever ended the keeper ended it too

    def prepare_handover(self) -> None:
        """Gives the keeper all that the next server needs. No output may be read after this."""
        for session in self:
            if session.program:
                with logging_faults(f"handing session {session.name} over"):
                    session.program.prepare_handover(with_screen=session.phase is Phase.RUNNING)
                    session.send_to_keeper()
                    self._store.save(session.record)

    def remove(self, session: Session) -> None:
        """For a session whose program has ended."""
        if session.phase is not Phase.REMOVED:
            session.enter(Phase.REMOVED)
            del self._by_uid[session.uid]
            session.publish(SessionRemoved())
            self._delete_traces(session.uid)

    def _delete_traces(self, uid: str) -> None:
        self._keeper.send("forget", uid=uid)
        self._store.remove(uid)
        self._problems.clear(f"recording {uid}")
        self._links_are_stale = True
        self._nursery.start_soon(self._remove_unused_links)

    async def _remove_unused_links(self) -> None:
        def uids() -> list[str]:
            return [*self._by_uid, *(info.uid for info in self.starting.values())]

        if self._links_are_stale:  # sessions that are removed together share one scan
            self._links_are_stale = False
            with logging_faults("removing the links to SSH agents"):
                await ssh_agent.remove_unused(self._settings.paths, uids)
