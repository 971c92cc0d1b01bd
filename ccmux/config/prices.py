"""What tokens cost: the list prices in `prices.json`, and the user's own."""

import functools
import os
import re
from collections.abc import Mapping

import msgspec

from ccmux.config.settings import Price
from ccmux.events import Usage


@functools.cache
def _list_prices() -> dict[str, Price]:
    # The file keeps its place and shape: after an upgrade, the server of an earlier release may still read it.
    with open(os.path.join(os.path.dirname(os.path.dirname(__file__)), "prices.json"), "rb") as file:
        return msgspec.json.decode(file.read(), type=dict[str, Price])


class Prices:
    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._overrides = overrides or {}

    def is_overridden(self, model: str) -> bool:
        return _find(self._overrides, model) is not None

    def cost(self, model: str | None, usage: Usage, *, cached_for_an_hour: int = 0) -> float | None:
        """Dollars, or None if the price is not known. Cache writes that last an hour cost twice the input price."""
        price = model and (_find(self._overrides, model) or _find(_list_prices(), model))
        if not price:
            return None
        cache_write = price.input * 1.25 if price.cache_write is None else price.cache_write
        cache_read = price.input * 0.1 if price.cache_read is None else price.cache_read
        return (
            usage.input_tokens * price.input
            + usage.output_tokens * price.output
            + (usage.cache_creation_input_tokens - cached_for_an_hour) * cache_write
            + cached_for_an_hour * price.input * 2
            + usage.cache_read_input_tokens * cache_read
        ) / 1e6


@functools.lru_cache(maxsize=256)
def _plain_id(model: str) -> str:
    """A listed maker's model, less any provider's prefix, date, revision and context size."""
    makers = "|".join({re.escape(name.partition("-")[0]) for name in _list_prices()})
    found = re.fullmatch(rf"(?:.*[./])?((?:{makers})-.+?)(?:-0)?(?:[-@]\d{{8}})?(?:-v\d+(?::\d+)?)?(?:\[\w+\])?", model)
    return found[1] if found else model


def _find(prices: Mapping[str, Price], model: str) -> Price | None:
    return prices.get(model) or prices.get(_plain_id(model))
