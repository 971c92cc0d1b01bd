"""What tokens cost: the list prices, and the user's own.

`prices.json` has each model's plain price. It keeps its place and shape, because after an upgrade the server of an
earlier release may still read it. `models.json` has the rest: where and when the price was read, and what changes it.
"""

import functools
import os
import re
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from ccmux.config.settings import Price
from ccmux.events import Usage

T = TypeVar("T")


class LongPrompt(Struct, frozen=True):
    """A request with a prompt `above` this many tokens costs these multiples. Null where they are not known."""

    above: int
    input: float | None = None
    output: float | None = None


class ModelTerms(Struct, frozen=True):
    source: str = ""
    read: str = ""
    speeds: dict[str, float] = {}
    """The multiple of the price at each speed but the standard one."""
    long_prompt: LongPrompt | None = None
    context_window: int | None = None
    """As the maker's own agent has it by default."""


class Rate(NamedTuple):
    """What, beside its model, decides a request's price."""

    speed: str | None = None
    long_prompt: bool = False


STANDARD_RATE = Rate()


def _read(name: str, kind: type[T]) -> T:
    with open(os.path.join(os.path.dirname(os.path.dirname(__file__)), name), "rb") as file:
        return msgspec.json.decode(file.read(), type=kind)


@functools.cache
def _list_prices() -> dict[str, Price]:
    return _read("prices.json", dict[str, Price])


@functools.cache
def _all_terms() -> dict[str, ModelTerms]:
    return _read("models.json", dict[str, ModelTerms])


def terms_of(model: str) -> ModelTerms:
    return _find(_all_terms(), model) or ModelTerms()


def rate_of(model: str, request: Usage, speed: str | None) -> Rate:
    long_prompt = terms_of(model).long_prompt
    return Rate(speed, bool(long_prompt and request.total - request.output_tokens > long_prompt.above))


class Prices:
    def __init__(self, overrides: Mapping[str, Price] | None = None) -> None:
        self._overrides = overrides or {}

    def is_overridden(self, model: str) -> bool:
        return _find(self._overrides, model) is not None

    def cost(
        self, model: str | None, usage: Usage, *, cached_for_an_hour: int = 0, rate: Rate = STANDARD_RATE
    ) -> float | None:
        """Dollars, or None if the price is not known. Cache writes that last an hour cost twice the input price.

        The user's own price holds at every rate.
        """
        price = model and (_find(self._overrides, model) or _find(_list_prices(), model))
        if not model or not price:
            return None
        multiples = (1.0, 1.0) if self.is_overridden(model) else _multiples(terms_of(model), rate)
        if multiples is None:
            return None
        cache_write = price.input * 1.25 if price.cache_write is None else price.cache_write
        cache_read = price.input * 0.1 if price.cache_read is None else price.cache_read
        prompt = (
            usage.input_tokens * price.input
            + (usage.cache_creation_input_tokens - cached_for_an_hour) * cache_write
            + cached_for_an_hour * price.input * 2
            + usage.cache_read_input_tokens * cache_read
        )
        return (prompt * multiples[0] + usage.output_tokens * price.output * multiples[1]) / 1e6


def _multiples(terms: ModelTerms, rate: Rate) -> tuple[float, float] | None:
    """Of the prompt's price and of the output's."""
    speed = terms.speeds.get(rate.speed) if rate.speed else 1.0
    length = terms.long_prompt if rate.long_prompt and terms.long_prompt else LongPrompt(0, 1.0, 1.0)
    return (speed * length.input, speed * length.output) if speed and length.input and length.output else None


@functools.lru_cache(maxsize=256)
def _plain_id(model: str) -> str:
    """A listed maker's model, less any provider's prefix, date, revision and context size."""
    makers = "|".join({re.escape(name.partition("-")[0]) for name in _list_prices()})
    suffixes = r"(?:-0)?(?:[-@]\d{8}|-\d{4}-\d\d-\d\d)?(?:-v\d+(?::\d+)?)?(?:\[\w+\])?"
    found = re.fullmatch(rf"(?:.*[./])?((?:{makers})-.+?){suffixes}", model)
    return found[1] if found else model


def _find(by_model: Mapping[str, T], model: str) -> T | None:
    return by_model.get(model) or by_model.get(_plain_id(model))
