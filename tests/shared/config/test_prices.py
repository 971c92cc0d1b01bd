import json

import pytest

from ccmux.config.prices import Prices, terms_of
from ccmux.config.settings import Price
from ccmux.events import Usage
from tests.support import ROOT

MILLION_EACH = Usage(*[1_000_000] * 4)


@pytest.mark.parametrize(
    "model",
    [
        "claude-sonnet-4-5",
        "claude-sonnet-4-5-20250929",
        "claude-sonnet-4-5[1m]",
        "claude-sonnet-4-5@20250929",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "claude-sonnet-4-20250514",
    ],
)
def test_a_model_has_its_list_price_however_its_id_is_decorated(model):
    assert Prices().cost(model, MILLION_EACH) == pytest.approx(3 + 15 + 3.75 + 0.3)


@pytest.mark.parametrize("model", [None, "", "gpt-test", "claude-sonnet-4-99", "claude-opus"])
def test_an_unknown_model_has_no_cost(model):
    assert Prices().cost(model, MILLION_EACH) is None


def test_the_users_prices_add_to_the_list_and_beat_it():
    prices = Prices({"gpt-test": Price(input=1, output=2), "claude-haiku-4-5": Price(input=0, output=7)})
    assert prices.cost("gpt-test", MILLION_EACH) == pytest.approx(1 + 2 + 1.25 + 0.1)
    assert prices.cost("claude-haiku-4-5-20251001", MILLION_EACH) == 7


def test_cache_writes_that_last_an_hour_cost_more():
    assert Prices().cost("claude-haiku-4-5", Usage(0, 0, 2_000_000, 0), cached_for_an_hour=1_000_000) == 1.25 + 2


def test_every_list_price_has_a_source_a_date_and_only_the_first_releases_keys():
    listed = json.loads((ROOT / "ccmux/prices.json").read_text())
    assert {"claude-fable-5-2", "claude-opus-4-1", "claude-haiku-5-5", "gpt-6.2-sol"} <= listed.keys()
    for model, price in listed.items():
        assert {"input", "output"} <= price.keys() <= {"input", "output", "cache_write", "cache_read"}
        assert terms_of(model).source
        assert terms_of(model).read
