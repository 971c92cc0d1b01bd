"""What each session has used in each project, as of one event, and the report made of it. It reads no file or clock."""

from collections.abc import Callable, Collection, Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import asdict

from ccmux.config.prices import Prices
from ccmux.events import (
    Event,
    Gap,
    InfoChanged,
    SessionEvent,
    SessionExited,
    SessionInfo,
    SessionRemoved,
    SessionStarted,
    SessionUpdated,
    StateChanged,
    Usage,
)
from ccmux.formats.stored import FORMAT, Versioned
from ccmux.states import State
from ccmux.wire.reports import ModelUse, ProjectUse, SessionUse, UsageReport, Use
from ccmux_server.agents import spending
from ccmux_server.agents.spending import ByModel

MAX_ENTRIES = 1000
MAX_CONVERSATIONS = 3000
_MERGED = ""


class UsageEntry(Struct, kw_only=True):
    """One session's use in one project. With no `uid`, that of the project's old sessions."""

    uid: str
    project: str
    name: str = ""
    agent: str | None = None
    used_at: float = 0.0
    worked: float = 0.0
    waited: float = 0.0
    idle: float = 0.0
    conversations: dict[str, ByModel] = {}
    """This entry's share of each conversation."""


class ListedSession(Struct, kw_only=True):
    """A listed session. Its time has been recorded up to `since`."""

    name: str
    project: str = ""
    agent: str | None = None
    state: State = State.STARTING
    since: float = 0.0
    run: float = 0.0
    """When the program started. It identifies a conversation that has no id."""
    conversation: str = ""
    imported: str = ""
    """The id of the conversation that it has imported. Its tokens there begin at zero, so no other has a share."""


class UsageTotals(Versioned, kw_only=True):
    format: int = FORMAT
    log_id: str = ""
    seq: int = 0
    alive_at: float = 0.0
    """When the sessions were last known to run, which is all that is known of when a power cut ended them."""
    listed: dict[str, ListedSession] = field(default_factory=dict, name="tabs")
    entries: dict[str, UsageEntry] = field(default_factory=dict, name="accounts")

    def sync_session(self, info: SessionInfo, now: float) -> None:
        """Carries on from how a session is now, in case some of its events were missed."""
        session = self.listed.setdefault(info.uid, ListedSession(name=info.name, run=info.started_at))
        self.record_time(info.uid, now)
        session.name, session.project, session.agent, session.state = info.name, _project(info), info.agent, info.state

    def handle_event(self, event: Event) -> None:
        """Records all but tokens, which the caller may know better than the event does."""
        self.seq = event.seq
        if isinstance(event, Gap):
            self.forget_states()
        if not isinstance(event, SessionEvent):
            return
        session = self.listed.setdefault(event.uid, ListedSession(name=event.session))
        if session.name != event.session:
            session.name = event.session
            for entry in self._entries_of(event.uid):
                entry.name = event.session
        match event:
            case SessionStarted(info=info):
                self.sync_session(info, event.at)
                session.run = info.started_at
            case StateChanged() if event.state is not State.EXITED:
                self.record_time(event.uid, event.at)
                session.agent, session.state, self.alive_at = event.agent, event.state, event.at
            case InfoChanged():
                self.alive_at = event.at
            case SessionUpdated() if _project(event) != session.project:
                self.record_time(event.uid, event.at)
                session.project = _project(event)
            case SessionExited():
                unseen = event.lost and event.exit_code is None and event.signal is None
                self.record_time(event.uid, self.alive_at if unseen else event.at)
                session.state = State.EXITED
            case SessionRemoved():
                del self.listed[event.uid]

    def forget_states(self) -> None:
        """Events were lost, so nothing says how long each state held."""
        for session in self.listed.values():
            session.state = State.UNKNOWN

    def record_time(self, uid: str, now: float) -> None:
        session = self.listed[uid]
        seconds, session.since = max(0.0, now - session.since), now
        if session.agent is None or session.state in (State.STARTING, State.UNKNOWN, State.EXITED):
            return
        entry = self._entry(uid)
        entry.used_at = max(entry.used_at, now)
        if session.state.busy:
            entry.worked += seconds
        elif session.state is State.AWAITING_CONFIRMATION:
            entry.waited += seconds
        else:
            entry.idle += seconds

    def note_import(self, uid: str, session_id: str) -> None:
        """The events do not tell of an import, so what was read from them after a crash is under the plain id."""
        if (session := self.listed[uid]).imported != session_id:
            session.imported = session_id
            for entry in self._entries_of(uid):
                if session_id in entry.conversations:
                    entry.conversations[self._conversation(uid, session_id)] = entry.conversations.pop(session_id)

    def record_models(self, uid: str, session_id: str | None, whole: ByModel, prices: Prices) -> None:
        """`whole` is all that a conversation has used so far. This session's share is what no other has recorded."""
        key = self._conversation(uid, session_id)
        shares = [entry for entry in self.entries.values() if key in entry.conversations]
        counted = sum(spending.tokens(entry.conversations[key]).total for entry in shares)
        if not whole or spending.tokens(whole).total < counted:
            return
        entry = self._entry(uid)
        others = spending.add((other.conversations[key] for other in shares if other is not entry), prices)
        entry.conversations.pop(key, None)  # the latest comes last
        if share := spending.subtract(spending.add([whole], prices), others, prices):
            entry.conversations[key] = share

    def record_total(self, uid: str, facts: InfoChanged | SessionInfo, prices: Prices) -> None:
        """Where only the sum is known, what has not been recorded yet is put down to the conversation's model."""
        key = self._conversation(uid, facts.session_id)
        counted = spending.add((entry.conversations.get(key, {}) for entry in self.entries.values()), prices)
        usage = spending.excess(facts.usage or Usage(), facts.earlier_usage or Usage())
        if usage.total <= (before := spending.tokens(counted)).total:
            return
        model, paid = facts.model or "unknown", spending.total_cost([0.0, *(one.cost for one in counted.values())])
        whole = None if facts.earlier_usage or facts.unpriced_models else facts.cost
        added = spending.excess(usage, before)
        cost = prices.cost(model, added) if whole is None or paid is None else max(0.0, whole - paid)
        more = spending.with_costs({model: added}, {model: cost}, prices)
        self.record_models(uid, facts.session_id, spending.add([counted, more], prices), prices)

    def shrink(self, prices: Prices) -> None:
        """Merges the oldest entries, so that the file stays small and its sums stay the same."""
        while len(self.entries) > MAX_ENTRIES:
            closed = (item for item in self._oldest_first() if item[1].uid not in self.listed and item[0] != " ")
            if (oldest := next(closed, None)) is None:
                break
            old = self.entries.pop(oldest[0])
            self._merge(old, old.project if old.uid else "", prices)
        excess = sum(len(entry.conversations) for entry in self.entries.values()) - MAX_CONVERSATIONS
        # A listed session's latest conversation is still being recorded, and would be counted again.
        kept = {_MERGED, *(session.conversation for session in self.listed.values())}
        for _, entry in self._oldest_first() if excess > 0 else ():
            if keys := [key for key in entry.conversations if key not in kept][: max(0, excess)]:
                parts = [entry.conversations.pop(key, {}) for key in (_MERGED, *keys)]
                entry.conversations[_MERGED] = spending.add(parts, prices)
                excess -= len(keys)

    def _merge(self, old: UsageEntry, project: str, prices: Prices) -> None:
        kept = self.entries.setdefault(f" {project}", UsageEntry(uid="", project=project))
        kept.used_at = max(kept.used_at, old.used_at)
        kept.worked, kept.waited, kept.idle = kept.worked + old.worked, kept.waited + old.waited, kept.idle + old.idle
        for key, share in old.conversations.items():
            kept.conversations[key] = spending.add([kept.conversations.get(key, {}), share], prices)

    def _oldest_first(self) -> list[tuple[str, UsageEntry]]:
        return sorted(self.entries.items(), key=lambda item: item[1].used_at)

    def _entries_of(self, uid: str) -> Iterator[UsageEntry]:
        return (entry for entry in self.entries.values() if entry.uid == uid)

    def _entry(self, uid: str) -> UsageEntry:
        session = self.listed[uid]
        entry = self.entries.setdefault(f"{uid} {session.project}", UsageEntry(uid=uid, project=session.project))
        entry.name, entry.agent = session.name, session.agent or entry.agent
        entry.used_at = max(entry.used_at, session.since)
        return entry

    def _conversation(self, uid: str, session_id: str | None) -> str:
        session = self.listed[uid]
        nameless = f"{uid} {session.run}"
        if session_id and session_id == session.imported:
            session_id = f"{session_id} {uid}"
        if session_id and session.conversation == nameless:  # an agent may tell its tokens before its id
            for entry in self._entries_of(uid):
                if nameless in entry.conversations:
                    entry.conversations.setdefault(session_id, entry.conversations.pop(nameless))
        session.conversation = session_id or nameless
        return session.conversation


def summarise(totals: UsageTotals, uids: Collection[str], prices: Prices) -> UsageReport:
    """Sessions and projects come in the order that they were last used. `uids` are those that `ls` shows."""
    entries = sorted(totals.entries.values(), key=lambda entry: entry.used_at)
    return UsageReport(
        sessions=tuple(
            SessionUse(
                **asdict(_use(group, prices)),
                name=group[-1].name,
                uid=uid,
                agent=group[-1].agent,
                project=group[-1].project,
                removed=uid not in uids,
            )
            for uid, group in _grouped(entries, lambda entry: entry.uid).items()
            if uid
        ),
        projects=tuple(
            ProjectUse(**asdict(_use(group, prices)), project=project)
            for project, group in _grouped(entries, lambda entry: entry.project).items()
        ),
        models=tuple(
            ModelUse(model=model, usage=spent.usage, cost=spent.cost)
            for model, spent in sorted(_spent(entries, prices).items())
        ),
        total=_use(entries, prices),
    )


def _grouped(entries: Iterable[UsageEntry], key: Callable[[UsageEntry], str]) -> dict[str, list[UsageEntry]]:
    groups: dict[str, list[UsageEntry]] = {}
    for entry in entries:
        groups[key(entry)] = [*groups.pop(key(entry), []), entry]
    return groups


def _spent(entries: Iterable[UsageEntry], prices: Prices) -> ByModel:
    return spending.add((share for entry in entries for share in entry.conversations.values()), prices)


def _use(entries: list[UsageEntry], prices: Prices) -> Use:
    spent = _spent(entries, prices)
    return Use(
        usage=spending.tokens(spent) if spent else None,
        cost=spending.known_cost(spent),
        unpriced_models=spending.unpriced(spent),
        worked_seconds=round(sum(entry.worked for entry in entries), 3),
        waited_seconds=round(sum(entry.waited for entry in entries), 3),
        idle_seconds=round(sum(entry.idle for entry in entries), 3),
    )


def _project(place: SessionInfo | SessionUpdated) -> str:
    """A worktree counts with its repository."""
    return place.repository or place.project
