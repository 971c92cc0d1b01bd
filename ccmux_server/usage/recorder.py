"""Keeps the usage totals up to date, and saves them now and then. What is not yet saved is read from the event log."""

import contextlib
import os
import time

import msgspec
import trio

from ccmux.base.files import write_atomically
from ccmux.errors import CcmuxError
from ccmux.events import Event, InfoChanged, SessionEvent
from ccmux.formats.stored import FORMAT, read_stored
from ccmux.wire.reports import GetUsage, UsageReport
from ccmux_server.agents import spending
from ccmux_server.events.log import EventLog
from ccmux_server.operation import operation
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.session import Session
from ccmux_server.sessions.settings import Settings
from ccmux_server.system.health import Problems
from ccmux_server.system.timing import Signal
from ccmux_server.usage.totals import UsageTotals, summarise

_SAVE_INTERVAL_S = 10.0


class UsageRecorder:
    def __init__(self, settings: Settings, events: EventLog, sessions: SessionRegistry, problems: Problems) -> None:
        self._settings = settings
        self._events = events
        self._problems = problems
        self._sessions = sessions
        self._path = f"{settings.paths.state}/usage.json"
        self._unsaved = False
        self._changed = Signal()
        self._keep_file = False
        self._recorded: dict[str, object] = {}
        self._totals = self._load()
        self._catch_up()

    def handle_event(self, event: Event) -> None:
        self._totals.handle_event(event)
        if isinstance(event, SessionEvent):
            if isinstance(event, InfoChanged) and (session := self._sessions.get(event.uid)):
                self._record_tokens(session)
            elif event.uid not in self._totals.listed:
                self._recorded.pop(event.uid, None)
            self._unsaved = True
            self._changed.notify()

    @operation(stored=True)
    async def report(self, request: GetUsage) -> UsageReport:
        self._settings.refresh()
        self._sync_sessions()
        report = summarise(self._totals, {session.uid for session in self._sessions}, self._settings.prices)
        return msgspec.structs.replace(report, problems=self._problems.lines())

    async def run(self) -> None:
        self._sync_sessions()
        while True:
            await self._changed.until(lambda: self._unsaved)
            try:
                await trio.to_thread.run_sync(self._write, self._encoded())
            except OSError as error:
                self._unsaved = True
                self._problems.set("usage", f"cannot write {self._path}: {error.strerror}")
            else:
                if not self._keep_file:
                    self._problems.clear("usage")
            await trio.sleep(_SAVE_INTERVAL_S)

    def close(self) -> None:
        self._sync_sessions()
        if os.path.isdir(self._settings.paths.state):
            with contextlib.suppress(OSError):  # the next server reads the events instead
                self._write(self._encoded())

    def _sync_sessions(self) -> None:
        now, totals = time.time(), self._totals
        for uid in totals.listed.keys() - {session.uid for session in self._sessions}:
            del totals.listed[uid]
        for session in self._sessions:
            totals.sync_session(session.info, now)
            self._record_tokens(session)
            if session.program:
                totals.alive_at = now

    def _record_tokens(self, session: Session) -> None:
        info, prices = session.info, self._settings.prices
        if info.usage is None:
            return
        watch = session.program.conversation if session.program else None
        usage = watch.usage_by_model if watch else {}
        conversation = watch.conversation if watch else None
        # The agent's files may be a conversation ahead of the event, or only partly read again after a restart.
        exact = watch and usage and conversation and conversation.session_id == info.session_id
        if self._recorded.get(session.uid) == (facts := (info.session_id, info.usage, info.cost, exact and usage)):
            return
        self._recorded[session.uid] = facts
        for imported in session.record.conversation.before_import if session.record.conversation else ():
            self._totals.note_import(session.uid, imported)
        if watch and exact:
            whole = spending.with_costs(usage, watch.cost_by_model, watch.prices)
            self._totals.record_models(session.uid, info.session_id, whole, prices)
        self._totals.record_total(session.uid, info, prices)

    def _load(self) -> UsageTotals:
        advice = ", so only recent use is counted; remove it to start anew"
        try:
            return read_stored(self._path, UsageTotals, FORMAT, advice) or UsageTotals()
        except CcmuxError as error:
            self._keep_file = True
            self._problems.set("usage", str(error))
            return UsageTotals()

    def _catch_up(self) -> None:
        totals, log = self._totals, self._events
        if totals.log_id != log.log_id or totals.seq > log.seq:
            totals.seq = log.seq if totals.log_id == log.log_id else 0
            totals.log_id = log.log_id
            totals.forget_states()
        while events := log.after(totals.seq):
            for event in events:
                totals.handle_event(event)
                if isinstance(event, InfoChanged) and event.usage:
                    totals.record_total(event.uid, event, self._settings.prices)
            self._unsaved = True

    def _encoded(self) -> bytes:
        self._unsaved = False
        self._totals.shrink(self._settings.prices)
        return msgspec.json.encode(self._totals)

    def _write(self, data: bytes) -> None:
        self._keep_file = self._keep_file and os.path.lexists(self._path)
        if not self._keep_file:
            write_atomically(self._path, data, sync=True)
