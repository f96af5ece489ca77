from datetime import UTC, datetime

import genai_prices
import pytest

from onrecord.domain.calls import Model, Price, Usage
from onrecord.providers import cost_of, price_of

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
USAGE = Usage(input_tokens=1000, cached_input_tokens=800, output_tokens=100)


def model(**settings):
    return Model(**{"provider": "openai", "model": "gpt-4o"} | settings)


@pytest.mark.parametrize(
    ("usage", "price", "cost"),
    [
        (USAGE, Price(input=2, cached_input=0.5, output=8), 0.0016),
        (USAGE, Price(input=2, output=8), 0.0028),
        (USAGE, Price(input=2, cached_input=0, output=8), 0.0012),
        (USAGE, None, None),
        (None, Price(input=2, output=8), None),
        (None, Price(input=0, output=0), 0),
    ],
)
def test_cost(usage, price, cost):
    assert cost_of(usage, price) == cost


def test_a_declared_price_wins():
    free = Price(input=0, output=0)
    assert price_of(model(price=free), USAGE, "gpt-4o", MARCH) == free


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "no-such-model"},
        {"provider": "local"},
        {"base_url": "http://127.0.0.1:8000/v1"},
        {"base_url": "https://gateway.example/v1"},
        {"base_url": "https://api.openai.com.example/v1"},
        {"params": {"service_tier": "priority"}},
    ],
)
def test_unknown_prices(settings):
    assert price_of(model(**settings), USAGE, None, MARCH) is None


def test_the_served_model_sets_the_price():
    assert price_of(model(), None, None, MARCH) == Price(input=2.5, cached_input=1.25, output=10)
    assert price_of(model(), None, "gpt-4o-2024-05-13", MARCH).input == 5


@pytest.mark.parametrize("at", [datetime(2025, 5, 1, tzinfo=UTC), MARCH])
@pytest.mark.parametrize("size", [1000, 200_000, 200_001])
@pytest.mark.parametrize(
    ("vendor", "declared"),
    [
        ("openai", model(model="o3")),
        ("anthropic", model(provider="anthropic", model="claude-sonnet-4-5")),
        ("deepseek", model(model="deepseek-chat", base_url="https://api.deepseek.com")),
    ],
)
def test_dated_and_tiered_prices_cost_what_the_price_list_says(vendor, declared, size, at):
    usage = Usage(input_tokens=size, cached_input_tokens=300, cache_write_tokens=200, output_tokens=77)
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=size, cache_read_tokens=300, cache_write_tokens=200, output_tokens=77),
        declared.model,
        provider_id=vendor,
        genai_request_timestamp=at,
    )
    assert cost_of(usage, price_of(declared, usage, None, at)) == float(theirs.total_price)
