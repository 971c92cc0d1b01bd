import msgspec
import pytest

from ccmux.config.prices import Price, Prices
from ccmux.events import (
    Gap,
    InfoChanged,
    SessionExited,
    SessionInfo,
    SessionRemoved,
    SessionRenamed,
    SessionStarted,
    SessionUpdated,
    StateChanged,
    Usage,
)
from ccmux.states import State
from ccmux_server.usage import totals as book_module
from ccmux_server.usage.spending import reckoned
from ccmux_server.usage.summary import summarise
from ccmux_server.usage.totals import UsageTotals

SONNET, HAIKU, MILLION = "claude-sonnet-4-5", "claude-haiku-4-5", 1_000_000


class Desk:
    """A book that is stored and read again after every step."""

    def __init__(self):
        self.book, self.prices = UsageTotals(), Prices()

    def take(self, kind, uid, at=0.0, **fields):
        self.book.take(kind(**{"session": uid, "uid": uid, "at": at} | fields))
        self.book = msgspec.json.decode(msgspec.json.encode(self.book), type=UsageTotals)

    def start(self, uid, project="/p", at=0.0):
        self.take(SessionStarted, uid, at, info=SessionInfo(name=uid, uid=uid, project=project, started_at=at))

    def state(self, uid, state, at, agent="claude"):
        self.take(StateChanged, uid, at, state=State(state), previous=State.UNKNOWN, agent=agent)

    def spend(self, uid, conversation, millions, costs=None):
        usage = {model: Usage(input_tokens=count * MILLION) for model, count in millions.items()}
        costs = costs or {model: self.prices.cost(model, tokens) for model, tokens in usage.items()}
        self.book.enter_models(uid, conversation, reckoned(usage, costs, self.prices), self.prices)

    def total(self, uid, conversation, millions, cost=None):
        facts = InfoChanged(session_id=conversation, model=SONNET, usage=Usage(millions * MILLION), cost=cost)
        self.book.enter_total(uid, facts, self.prices)

    @property
    def report(self):
        return summarise(self.book, self.book.tabs, self.prices)

    def spent(self, rows, key):
        return {getattr(row, key): (row.usage.total // MILLION, row.cost) for row in getattr(self.report, rows)}


@pytest.fixture
def desk():
    desk = Desk()
    desk.start("a")
    return desk


def times(use):
    return use.worked_seconds, use.waited_seconds, use.idle_seconds


def test_time_is_split_into_work_waiting_and_idling_and_a_shells_is_left_out(desk):
    desk.state("a", "active", 1, agent=None)
    steps = [("idle", 100), ("thinking", 101), ("awaiting_confirmation", 111), ("tool_use", 131), ("unknown", 136)]
    for state, at in [*steps, ("error", 200), ("exited", 203)]:
        desk.state("a", state, at)
    desk.take(SessionExited, "a", 203, exit_code=0)
    desk.book.enter_time("a", 999)
    assert times(desk.report.total) == (15, 20, 4)
    assert (desk.report.total.usage, desk.report.total.cost) == (None, None)


def test_the_time_that_the_machine_was_off_is_nobodys_work(desk):
    desk.state("a", "thinking", 10)
    desk.take(InfoChanged, "a", 15)
    desk.state("a", "exited", 9000)
    desk.take(SessionExited, "a", 9000, lost=True)
    assert times(desk.report.total) == (5, 0, 0)


def test_time_across_lost_events_is_not_guessed(desk):
    desk.state("a", "thinking", 10)
    desk.book.take(Gap(seq=9, first=3, last=9))
    desk.state("a", "idle", 500)
    assert times(desk.report.total) == (0, 0, 0)


def test_a_cleared_conversation_stays_counted_and_a_resumed_one_counts_once(desk):
    desk.spend("a", "one", {SONNET: 1})
    desk.spend("a", "one", {SONNET: 2, HAIKU: 1})
    desk.spend("a", "two", {SONNET: 4})
    desk.spend("a", "one", {SONNET: 2, HAIKU: 1})
    desk.take(SessionRemoved, "a")
    desk.start("b", "/q")
    desk.spend("b", "two", {SONNET: 1})
    desk.spend("b", "two", {SONNET: 5})
    assert desk.spent("sessions", "name") == {"a": (7, 19), "b": (1, 3)}
    assert desk.spent("projects", "project") == {"/p": (7, 19), "/q": (1, 3)}
    assert desk.spent("models", "model") == {HAIKU: (1, 1), SONNET: (7, 21)}
    assert [row.removed for row in desk.report.sessions] == [True, False]


def test_use_follows_a_session_into_another_project_and_name(desk):
    desk.spend("a", "one", {SONNET: 1})
    desk.take(SessionUpdated, "a", cwd="/q", project="/q")
    desk.spend("a", "one", {SONNET: 3})
    desk.take(SessionRenamed, "a", session="api", previous="a")
    assert desk.spent("projects", "project") == {"/p": (1, 3), "/q": (2, 6)}
    assert desk.spent("sessions", "name") == {"api": (3, 9)}


def test_a_sum_from_the_log_is_put_right_once_the_models_are_known(desk):
    desk.spend("a", "one", {SONNET: 1})
    desk.total("a", "one", 3, cost=5.0)
    desk.total("a", "one", 2)
    assert desk.spent("models", "model") == {SONNET: (3, 5)}
    desk.spend("a", "one", {SONNET: 1, HAIKU: 2})
    assert desk.spent("models", "model") == {HAIKU: (2, 2), SONNET: (1, 3)}


def test_tokens_told_before_the_conversations_id_count_once(desk):
    desk.total("a", None, 1)
    desk.total("a", "one", 2)
    assert desk.spent("sessions", "name") == {"a": (2, 6)}


def test_the_agents_own_cost_holds_until_the_user_sets_a_price_and_an_unknown_model_has_none(desk):
    desk.spend("a", "one", {SONNET: 1, "local": 1}, costs={SONNET: 3.5, "local": None})
    assert desk.spent("models", "model") == {SONNET: (1, 3.5), "local": (1, None)}
    assert desk.report.total.cost is None
    desk.prices = Prices({"local": Price(0, 0)})
    assert desk.report.total.cost == 3.5
    desk.prices = Prices({"local": Price(0, 0), SONNET: Price(0, 0)})
    assert desk.report.total.cost == 0
    desk.prices = Prices({"local": Price(2, 2), SONNET: Price(10, 10)})
    assert desk.report.total.cost == 12
    desk.spend("a", "one", {SONNET: 2, "local": 1})
    desk.prices = Prices()
    assert desk.spent("models", "model") == {SONNET: (2, 6), "local": (1, None)}


def test_the_book_is_bounded_and_keeps_its_totals(desk, monkeypatch):
    monkeypatch.setattr(book_module, "MOST_ACCOUNTS", 5)
    monkeypatch.setattr(book_module, "MOST_CONVERSATIONS", 8)
    desk.spend("a", "long-lived", {SONNET: 1})
    for number in range(40):
        desk.start(uid := f"s{number}", f"/p{number // 2}", at=number * 10)
        desk.state(uid, "thinking", number * 10)
        desk.state(uid, "idle", number * 10 + 2)
        for conversation in "xy":
            desk.spend(uid, uid + conversation, {SONNET: 1})
        desk.take(SessionRemoved, uid)
        desk.book.shrink(desk.prices)
    desk.spend("a", "long-lived", {SONNET: 2})
    total = desk.report.total
    assert (total.usage.total, total.cost, total.worked_seconds) == (82 * MILLION, 246, 80)
    assert len(desk.book.accounts) == 5
    assert sum(len(account.conversations) for account in desk.book.accounts.values()) <= 8 + 5
    assert {"a", "s39"} <= desk.spent("sessions", "name").keys()
