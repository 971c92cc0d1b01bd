"""Keeps the book of usage current, and on disk. The event log is its journal, so it need be saved only now and then."""

import contextlib
import os
import time

import msgspec
import trio

from ccmux.base.files import write_atomically
from ccmux.events import Event, InfoChanged, SessionEvent
from ccmux.formats.stored import FORMAT, Versioned, newer_format
from ccmux.wire.messages.reports import UsageReport
from ccmux_server.sessions.registry import SessionRegistry
from ccmux_server.sessions.services import Services
from ccmux_server.sessions.session import Session
from ccmux_server.system.timing import Signal
from ccmux_server.usage import spending
from ccmux_server.usage.summary import summarise
from ccmux_server.usage.totals import UsageTotals

_SAVE_SECONDS = 10.0


class UsageRecorder:
    def __init__(self, services: Services, sessions: SessionRegistry) -> None:
        self._services = services
        self._sessions = sessions
        self._path = f"{services.paths.state}/usage.json"
        self._unsaved = False
        self._changed = Signal()
        self._left_alone = False
        self._entered: dict[str, object] = {}
        self._book = self._load()
        self._catch_up()

    def take(self, event: Event) -> None:
        self._book.take(event)
        if isinstance(event, SessionEvent):
            if isinstance(event, InfoChanged) and (session := self._sessions.get(event.uid)):
                self._enter_tokens(session)
            elif event.uid not in self._book.tabs:
                self._entered.pop(event.uid, None)
            self._unsaved = True
            self._changed.notify()

    def report(self) -> UsageReport:
        self._meet_sessions()
        return summarise(self._book, {session.uid for session in self._sessions}, self._services.prices)

    async def run(self) -> None:
        self._meet_sessions()
        while True:
            await self._changed.until(lambda: self._unsaved)
            try:
                await trio.to_thread.run_sync(self._write, self._encoded())
            except OSError as error:
                self._unsaved = True
                self._services.problems.set("usage", f"cannot write {self._path}: {error.strerror}")
            else:
                if not self._left_alone:
                    self._services.problems.clear("usage")
            await trio.sleep(_SAVE_SECONDS)

    def close(self) -> None:
        self._meet_sessions()
        if os.path.isdir(self._services.paths.state):
            with contextlib.suppress(OSError):  # the next server reads the events instead
                self._write(self._encoded())

    def _meet_sessions(self) -> None:
        now, book = time.time(), self._book
        for uid in book.tabs.keys() - {session.uid for session in self._sessions}:
            del book.tabs[uid]
        for session in self._sessions:
            book.meet(session.info, now)
            self._enter_tokens(session)
            if session.program:
                book.alive_at = now

    def _enter_tokens(self, session: Session) -> None:
        info, prices = session.info, self._services.prices
        if info.usage is None:
            return
        watch = session.program.conversation if session.program else None
        usage = watch.usage_by_model if watch else {}
        conversation = watch.conversation if watch else None
        # The agent's files may be a conversation ahead of the event, or only partly read again after a restart.
        exact = watch and usage and conversation and conversation.session_id == info.session_id
        if self._entered.get(session.uid) == (facts := (info.session_id, info.usage, info.cost, exact and usage)):
            return
        self._entered[session.uid] = facts
        if watch and exact:
            whole = spending.reckoned(usage, watch.cost_by_model, watch.prices)
            self._book.enter_models(session.uid, info.session_id, whole, prices)
        self._book.enter_total(session.uid, info, prices)

    def _load(self) -> UsageTotals:
        try:
            with open(self._path, "rb") as file:
                data = file.read()
            if (found := msgspec.json.decode(data, type=Versioned).format) <= FORMAT:
                return msgspec.json.decode(data, type=UsageTotals)
            problem = newer_format(self._path, found)
        except FileNotFoundError:
            return UsageTotals()
        except (OSError, msgspec.DecodeError, UnicodeError) as error:
            problem = f"{self._path} cannot be read ({error}), so only recent use is counted; remove it to start anew"
        self._left_alone = True
        self._services.problems.set("usage", problem)
        return UsageTotals()

    def _catch_up(self) -> None:
        book, log = self._book, self._services.log
        if book.log_id != log.log_id or book.seq > log.seq:
            book.seq = log.seq if book.log_id == log.log_id else 0
            book.log_id = log.log_id
            book.stop_clocks()
        while events := log.after(book.seq):
            for event in events:
                book.take(event)
                if isinstance(event, InfoChanged) and event.usage:
                    book.enter_total(event.uid, event, self._services.prices)
            self._unsaved = True

    def _encoded(self) -> bytes:
        self._unsaved = False
        self._book.shrink(self._services.prices)
        return msgspec.json.encode(self._book)

    def _write(self, data: bytes) -> None:
        self._left_alone = self._left_alone and os.path.lexists(self._path)
        if not self._left_alone:
            write_atomically(self._path, data, sync=True)
