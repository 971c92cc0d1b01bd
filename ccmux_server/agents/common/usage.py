"""A conversation's tokens and their cost."""

import math
from typing import Annotated, NamedTuple

from msgspec import Meta
from msgspec.structs import astuple

from ccmux.config.prices import Prices
from ccmux.events import Usage

Tokens = Annotated[int, Meta(ge=0, le=1 << 40)]


class MessageUsage(NamedTuple):
    model: str
    usage: Usage
    cached_for_an_hour: int = 0


class ConversationUsage:
    """The totals are replaced, never changed in place, so a shallow copy is a snapshot of them."""

    def __init__(self) -> None:
        self.by_model: dict[str, Usage] = {}
        self._cached_for_an_hour: dict[str, int] = {}
        self._replies: dict[str, MessageUsage] = {}
        self.own_totals: dict[str, tuple[Usage, float]] = {}
        """What the agent itself has counted and charged for each model so far."""

    def add(self, reply_id: str, spent: MessageUsage) -> None:
        """A reply counts once, however often it is added: at its largest output, since that grows as it streams."""
        earlier = self._replies.get(reply_id) or MessageUsage(spent.model, Usage())
        if spent.usage.output_tokens < earlier.usage.output_tokens or spent.usage.total <= earlier.usage.total:
            return
        model = earlier.model
        self._replies[reply_id] = spent._replace(model=model)
        self.by_model = self.by_model | {model: self.by_model.get(model, Usage()) + spent.usage - earlier.usage}
        cached = self._cached_for_an_hour.get(model, 0) + spent.cached_for_an_hour - earlier.cached_for_an_hour
        self._cached_for_an_hour = self._cached_for_an_hour | {model: cached}

    @property
    def total(self) -> Usage:
        return sum(self.by_model.values(), Usage())

    def cost(self, prices: Prices) -> float | None:
        costs = self.cost_by_model(prices).values()
        return None if None in costs else round(math.fsum(cost or 0.0 for cost in costs), 8)

    def cost_by_model(self, prices: Prices) -> dict[str, float | None]:
        return {model: self._cost(model, prices) for model in {**self.by_model, **self.own_totals}}

    def _cost(self, model: str, prices: Prices) -> float | None:
        """By the user's price if there is one; else the agent's own total, and the list price for what came after."""
        usage = self.by_model.get(model, Usage())
        if model not in self.own_totals or prices.is_overridden(model):
            return prices.cost(model, usage, cached_for_an_hour=self._cached_for_an_hour.get(model, 0))
        counted, charged = self.own_totals[model]
        later = Usage(*(max(0, tokens) for tokens in astuple(usage - counted)))
        if not later.total:
            return charged
        longer = min(later.cache_creation_input_tokens, self._cached_for_an_hour.get(model, 0))
        rest = prices.cost(model, later, cached_for_an_hour=longer)
        return None if rest is None else charged + rest
