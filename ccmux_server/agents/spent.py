"""What a session's agents have used in all its conversations. `/clear` starts a new one, and takes nothing back."""

from typing import NamedTuple

from ccmux.config.prices import Prices
from ccmux.events import Usage
from ccmux_server.agents import spending
from ccmux_server.agents.usage import ConversationUsage

_MAX_CONVERSATIONS = 100
_MERGED = ""

Spent = dict[str, spending.ByModel]
"""By the conversation's id, the latest last."""


class SessionTotal(NamedTuple):
    usage: Usage | None = None
    cost: float | None = None
    unpriced_models: tuple[str, ...] | None = None
    earlier_usage: Usage | None = None


class UsageSince(ConversationUsage):
    """What a conversation has used on top of `earlier`. It is only for reading."""

    def __init__(self, whole: ConversationUsage, earlier: spending.ByModel) -> None:
        super().__init__()
        self._whole, self._earlier = whole, earlier
        for model, usage in whole.by_model.items():
            if (added := spending.excess(usage, earlier[model].usage) if model in earlier else usage).total:
                self.by_model[model] = added

    def cost_by_model(self, prices: Prices) -> dict[str, float | None]:
        whole = spending.with_costs(self._whole.by_model, self._whole.cost_by_model(prices), prices)
        added = spending.subtract(whole, spending.add([self._earlier], prices), prices)
        return {model: spent.cost for model, spent in added.items()}


def with_conversation(spent: Spent, session_id: str, usage: ConversationUsage, prices: Prices) -> Spent:
    spent = {key: models for key, models in spent.items() if key != session_id}
    if len(spent) >= _MAX_CONVERSATIONS:
        oldest = next(key for key in spent if key != _MERGED)
        spent[_MERGED] = spending.add([spent.get(_MERGED, {}), spent.pop(oldest)], prices)
    return spent | {session_id: spending.with_costs(usage.by_model, usage.cost_by_model(prices), prices)}


def session_total(spent: Spent, session_id: str | None, prices: Prices) -> SessionTotal:
    if not spent:
        return SessionTotal()
    whole = spending.add(spent.values(), prices)
    earlier = spending.tokens(whole) - spending.tokens(spent.get(session_id, {}) if session_id else {})
    return SessionTotal(
        spending.tokens(whole),
        spending.known_cost(whole) if whole else 0.0,
        spending.unpriced(whole) or None,
        earlier if earlier.total else None,
    )
