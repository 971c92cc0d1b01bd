"""The server's sessions: finding and naming them, and their lives from adoption to removal."""

import contextlib
import itertools
import logging
import os
import secrets
from collections.abc import Iterator

import msgspec
import trio
from msgspec.structs import replace

from ccmux.base import limits
from ccmux.base.text import one_line
from ccmux.errors import CcmuxError, NotFound
from ccmux.events import SessionEvent, SessionInfo, SessionRemoved, SessionStarted
from ccmux_server.keeper.backup import ScreenBackup
from ccmux_server.keeper.client import ExitStatus, SessionHandover
from ccmux_server.sessions import environment
from ccmux_server.sessions.rebuild import rebuild
from ccmux_server.sessions.running.program import Program
from ccmux_server.sessions.services import Services
from ccmux_server.sessions.session import HandoverState, Session
from ccmux_server.sessions.store import SessionRecord
from ccmux_server.system.processes import is_alive

log = logging.getLogger(__name__)


class SessionRegistry:
    def __init__(self, services: Services, nursery: trio.Nursery) -> None:
        self.naming = trio.Lock()
        """Held from choosing a name until the session that has it is listed."""
        self._services = services
        self._nursery = nursery
        self._by_uid: dict[str, Session] = {}

    def __iter__(self) -> Iterator[Session]:
        return iter(list(self._by_uid.values()))

    def __len__(self) -> int:
        return len(self._by_uid)

    def infos(self) -> tuple[SessionInfo, ...]:
        return tuple(session.info for session in self._by_uid.values())

    def get(self, name: str) -> Session | None:
        return self._by_uid.get(name) or next((one for one in self._by_uid.values() if one.name == name), None)

    def find(self, name: str) -> Session:
        if (session := self.get(name)) is None:
            raise NotFound(f"no session is named {one_line(name, 80)!r}; `ccmux ls` lists them")
        return session

    # Names

    def new_uid(self) -> str:
        return "".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(8))

    def name_for(self, folder: str) -> str:
        base = one_line(os.path.basename(folder), limits.NAME_LENGTH - 4).replace(":", "-").lstrip("- ") or "session"
        names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
        return next(name for name in names if self.get(name) is None)

    def check_name(self, name: str) -> Session | None:
        """Raises unless `name` can be given. Returns the ended session that would have to make way."""
        if not name or name != one_line(name, limits.NAME_LENGTH) or ":" in name or name.startswith("-"):
            raise CcmuxError(
                f"{name[:80]!r} cannot be a session's name; use 1 to {limits.NAME_LENGTH} printable characters with"
                " no colon, and no dash or space in front"
            )
        holder = self.get(name)
        if holder and (holder.program or holder.name != name):
            raise CcmuxError(f"the name {name!r} is taken; choose another, or run `ccmux attach {name}`")
        return holder

    # Lives

    def load(self, lent: dict[str, SessionHandover]) -> None:
        """Takes on the keeper's sessions, and the stored ones that it does not have, which have ended."""
        found: dict[str, HandoverState] = {
            record.info.uid: HandoverState(record=record) for record in self._services.store.load()
        }
        for uid, one in lent.items():
            try:
                found[uid] = msgspec.msgpack.decode(one.record, type=HandoverState)
            except msgspec.DecodeError as error:
                log.error("the keeper's record of %s is unreadable (%s); the session goes on without it", uid, error)
                found.setdefault(
                    uid, HandoverState(record=SessionRecord(info=SessionInfo(name=uid, uid=uid), folder="/"))
                )
        logged = [event for event in self._services.log.recent if isinstance(event, SessionEvent)]
        self._services.log.skip_to(max((kept.record.seq for kept in found.values()), default=0))
        for uid, kept in sorted(found.items(), key=lambda item: item[1].record.info.started_at):
            session = Session(self._services, kept)
            # The last server may have died between logging an event and saving its effect.
            later = [event for event in logged if event.uid == uid and event.seq > kept.record.seq]
            for event in later:
                session.take_in(event)
            if any(isinstance(event, SessionRemoved) for event in later):
                self._discard(session)
            elif uid in lent:
                self._services.counters.dropped_output += lent[uid].dropped
                self.begin(session, lent[uid])
                self._services.store.save(session.record)
            else:
                self._by_uid[uid], session.ready = session, True
                session.ended(None, None, lost=True)

    def begin(self, session: Session, lent: SessionHandover) -> None:
        """Lists a session whose program the keeper has started, just now or for an earlier server."""
        if earlier := self._by_uid.get(session.uid):
            earlier.removed = True
            earlier.changed.notify()
        self._by_uid[session.uid] = session
        session.has_screen, session.ready = True, not lent.journal
        if lent.master is not None and lent.pid is not None:
            session.program = Program(session, lent.pid, lent.master)
            if lent.exit:
                session.program.exited(lent.exit)
        if session.info.pid is None:
            session.publish(SessionStarted(info=replace(session.info, pid=lent.pid)))
        self._nursery.start_soon(self._live, session, lent, name=f"session {session.uid}")

    async def _live(self, session: Session, lent: SessionHandover) -> None:
        if not session.ready:
            try:
                await rebuild(session, lent.journal)
            except Exception:
                log.exception("the screen of session %s could not be rebuilt whole", session.name)
            session.ready = True
            session.viewers.fit()
            session.changed.notify()
        if program := session.program:
            await program.run()
            session.program = None
            self._services.keeper.withdraw(program.pty.master)
            self._services.keeper.send("close", uid=session.uid)
            program.pty.close()
        session.ended(*((program.exit if program else lent.exit) or (None, None)), lost=bool(program and program.lost))
        session.viewers.program_ended()
        session.changed.notify()
        if session.info.exit_code == 0 and len(session.viewers) and not session.ending:
            self.remove(session)

    def exited(self, uid: str, pid: int, status: ExitStatus) -> None:
        if (session := self._by_uid.get(uid)) and session.program and session.program.pid == pid:
            session.program.exited(status)

    def give_to_new_keeper(self) -> None:
        keeper = self._services.keeper
        for session in self:
            if session.has_screen:
                program = session.program
                running = program is not None and program.exit is None
                pid, master = (program.pid, program.pty.master) if program and running else (None, None)
                keeper.send("foster", session.packed(), master, uid=session.uid, pid=pid)
                (program.backup if program else ScreenBackup(session.uid, keeper)).checkpoint(session.terminal)
                if program and running and not is_alive(program.pid):
                    program.lost = True  # whatever ended the keeper ended it too

    def remove(self, session: Session) -> None:
        """For a session whose program has ended."""
        if not session.removed:
            del self._by_uid[session.uid]
            session.removed = True
            session.publish(SessionRemoved())
            self._discard(session)

    def _discard(self, session: Session) -> None:
        self._services.keeper.send("forget", uid=session.uid)
        self._services.store.remove(session.uid)
        self._services.problems.clear(f"recording {session.uid}")
        with contextlib.suppress(OSError):
            os.unlink(environment.ssh_agent_link(self._services.paths, session.uid))
