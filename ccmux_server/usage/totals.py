"""What each session has used in each project, as of one event. It reads no file or clock."""

from collections.abc import Iterator

from msgspec import Struct, field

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
from ccmux_server.usage import spending
from ccmux_server.usage.spending import ByModel

MOST_ACCOUNTS = 1000
MOST_CONVERSATIONS = 3000
_FOLDED = ""


class Account(Struct, kw_only=True):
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
    """This account's share of each."""


class Tab(Struct, kw_only=True):
    """A listed session. Its time has been entered up to `since`."""

    name: str
    project: str = ""
    agent: str | None = None
    state: State = State.STARTING
    since: float = 0.0
    run: float = 0.0
    """Stands for the conversation of an agent that has no id for it."""
    conversation: str = ""


class UsageTotals(Versioned, kw_only=True):
    format: int = FORMAT
    log_id: str = ""
    seq: int = 0
    alive_at: float = 0.0
    """When the sessions were last known to run, which is all that is known of when a power cut ended them."""
    tabs: dict[str, Tab] = field(default_factory=dict)
    accounts: dict[str, Account] = field(default_factory=dict)

    def meet(self, info: SessionInfo, now: float) -> None:
        """Carries on from how a session is now, in case some of its events were missed."""
        tab = self.tabs.setdefault(info.uid, Tab(name=info.name, run=info.started_at))
        self.enter_time(info.uid, now)
        tab.name, tab.project, tab.agent, tab.state = info.name, info.project, info.agent, info.state

    def take(self, event: Event) -> None:
        """Takes all but tokens, which the caller may know better than the event does."""
        self.seq = event.seq
        if isinstance(event, Gap):
            self.stop_clocks()
        if not isinstance(event, SessionEvent):
            return
        tab = self.tabs.setdefault(event.uid, Tab(name=event.session))
        if tab.name != event.session:
            tab.name = event.session
            for account in self._accounts_of(event.uid):
                account.name = event.session
        match event:
            case SessionStarted(info=info):
                self.meet(info, event.at)
                tab.run = info.started_at
            case StateChanged() if event.state is not State.EXITED:
                self.enter_time(event.uid, event.at)
                tab.agent, tab.state, self.alive_at = event.agent, event.state, event.at
            case InfoChanged():
                self.alive_at = event.at
            case SessionUpdated() if event.project != tab.project:
                self.enter_time(event.uid, event.at)
                tab.project = event.project
            case SessionExited():
                unseen = event.lost and event.exit_code is None and event.signal is None
                self.enter_time(event.uid, self.alive_at if unseen else event.at)
                tab.state = State.EXITED
            case SessionRemoved():
                del self.tabs[event.uid]

    def stop_clocks(self) -> None:
        """Events were lost, so nothing says how long each state held."""
        for tab in self.tabs.values():
            tab.state = State.UNKNOWN

    def enter_time(self, uid: str, now: float) -> None:
        tab = self.tabs[uid]
        seconds, tab.since = max(0.0, now - tab.since), now
        if tab.agent is None or tab.state in (State.STARTING, State.UNKNOWN, State.EXITED):
            return
        account = self._account(uid)
        account.used_at = max(account.used_at, now)
        if tab.state.busy:
            account.worked += seconds
        elif tab.state is State.AWAITING_CONFIRMATION:
            account.waited += seconds
        else:
            account.idle += seconds

    def enter_models(self, uid: str, session_id: str | None, whole: ByModel, prices: Prices) -> None:
        """`whole` is all that a conversation has used so far. This session's share is what no other has entered."""
        key = self._conversation(uid, session_id)
        shares = [account for account in self.accounts.values() if key in account.conversations]
        counted = sum(spending.tokens(account.conversations[key]).total for account in shares)
        if not whole or spending.tokens(whole).total < counted:
            return
        account = self._account(uid)
        others = spending.added((other.conversations[key] for other in shares if other is not account), prices)
        account.conversations.pop(key, None)  # the latest comes last
        if share := spending.less(spending.added([whole], prices), others, prices):
            account.conversations[key] = share

    def enter_total(self, uid: str, facts: InfoChanged | SessionInfo, prices: Prices) -> None:
        """Where only the sum is known, what has not been entered yet is put down to the conversation's model."""
        key = self._conversation(uid, facts.session_id)
        counted = spending.added((account.conversations.get(key, {}) for account in self.accounts.values()), prices)
        if (facts.usage or Usage()).total <= (before := spending.tokens(counted)).total:
            return
        model, paid = facts.model or "unknown", spending.total_cost([0.0, *(one.cost for one in counted.values())])
        cost = None if facts.cost is None or paid is None else max(0.0, facts.cost - paid)
        more = spending.reckoned({model: spending.beyond(facts.usage or Usage(), before)}, {model: cost}, prices)
        self.enter_models(uid, facts.session_id, spending.added([counted, more], prices), prices)

    def shrink(self, prices: Prices) -> None:
        """Folds the oldest detail into sums, so that the book stays small and its totals stay true."""
        while len(self.accounts) > MOST_ACCOUNTS:
            closed = (item for item in self._oldest_first() if item[1].uid not in self.tabs and item[0] != " ")
            if (oldest := next(closed, None)) is None:
                break
            old = self.accounts.pop(oldest[0])
            self._fold(old, old.project if old.uid else "", prices)
        excess = sum(len(account.conversations) for account in self.accounts.values()) - MOST_CONVERSATIONS
        # A listed session's latest conversation is still being entered, and would be counted again.
        kept = {_FOLDED, *(tab.conversation for tab in self.tabs.values())}
        for _, account in self._oldest_first() if excess > 0 else ():
            if keys := [key for key in account.conversations if key not in kept][: max(0, excess)]:
                parts = [account.conversations.pop(key, {}) for key in (_FOLDED, *keys)]
                account.conversations[_FOLDED] = spending.added(parts, prices)
                excess -= len(keys)

    def _fold(self, old: Account, project: str, prices: Prices) -> None:
        kept = self.accounts.setdefault(f" {project}", Account(uid="", project=project))
        kept.used_at = max(kept.used_at, old.used_at)
        kept.worked, kept.waited, kept.idle = kept.worked + old.worked, kept.waited + old.waited, kept.idle + old.idle
        for key, share in old.conversations.items():
            kept.conversations[key] = spending.added([kept.conversations.get(key, {}), share], prices)

    def _oldest_first(self) -> list[tuple[str, Account]]:
        return sorted(self.accounts.items(), key=lambda item: item[1].used_at)

    def _accounts_of(self, uid: str) -> Iterator[Account]:
        return (account for account in self.accounts.values() if account.uid == uid)

    def _account(self, uid: str) -> Account:
        tab = self.tabs[uid]
        account = self.accounts.setdefault(f"{uid} {tab.project}", Account(uid=uid, project=tab.project))
        account.name, account.agent = tab.name, tab.agent or account.agent
        account.used_at = max(account.used_at, tab.since)
        return account

    def _conversation(self, uid: str, session_id: str | None) -> str:
        tab = self.tabs[uid]
        nameless = f"{uid} {tab.run}"
        if session_id and tab.conversation == nameless:  # an agent may tell its tokens before its id
            for account in self._accounts_of(uid):
                if nameless in account.conversations:
                    account.conversations.setdefault(session_id, account.conversations.pop(nameless))
        tab.conversation = session_id or nameless
        return tab.conversation
