import json
from datetime import UTC, datetime

import genai_prices
import pytest

from onrecord.domain.calls import Model, Price, Usage
from onrecord.providers import Relayed, cost_of, price_of, read_reply
from onrecord.providers.calling import step_of

MARCH = datetime(2026, 3, 1, tzinfo=UTC)
NOW = datetime(2027, 1, 1, tzinfo=UTC)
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


def recorded(url, name, request, response):
    """The step of an application's own call."""
    relayed = Relayed.of(url, {}, name)
    reply = read_reply(relayed.api, 200, {}, json.dumps(response).encode())
    return step_of(relayed, json.dumps(request).encode(), reply, NOW)


def listed(name, provider, **context):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    price = genai_prices.calc_price(
        usage, name, provider_id=provider, genai_request_timestamp=NOW, price_context=context
    )
    return float(price.total_price)


def at_openai(name, asked, served):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    response = {"model": name, "choices": [{"message": {"content": "a"}}], "usage": usage, "service_tier": served}
    return recorded("https://api.openai.com/v1/chat/completions", name, {"service_tier": asked}, response).cost_usd


@pytest.mark.parametrize(
    ("asked", "served", "charged"),
    [
        (None, "priority", "priority"),
        ("flex", "flex", "flex"),
        ("flex", None, "flex"),
        ("priority", "default", "default"),
        ("auto", "default", "default"),
    ],
)
def test_a_call_costs_what_the_tier_that_served_it_does(asked, served, charged):
    assert at_openai("gpt-5", asked, served) == listed("gpt-5", "openai", service_tier=charged)
    assert len({listed("gpt-5", "openai", service_tier=tier) for tier in ("default", "flex", "priority")}) == 3


def test_a_tier_with_no_listed_price_is_unknown():
    assert at_openai("gpt-5", None, "scale") is at_openai("gpt-4o", "flex", "flex") is None


@pytest.mark.parametrize(
    ("stated", "tier"),
    [
        ({"serviceTier": "flex"}, "flex"),
        ({"trafficType": "ON_DEMAND_PRIORITY"}, "priority"),
        ({"trafficType": "ON_DEMAND"}, ""),
    ],
)
def test_the_tiers_of_gemini(stated, tier):
    counts = {"promptTokenCount": 1000, "candidatesTokenCount": 100} | stated
    response = {
        "candidates": [{"content": {"parts": [{"text": "a"}]}, "finishReason": "STOP"}],
        "usageMetadata": counts,
    }
    url = "https://generativelanguage.googleapis.com/v1/models/gemini-4-neon:generateContent"
    assert recorded(url, "gemini-4-neon", {}, response).cost_usd == listed("gemini-4-neon", "google", service_tier=tier)


@pytest.mark.parametrize("name", ["amazon.nova-pro-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"])
def test_bedrock_has_its_list_price_except_on_another_tier(name):
    url = f"https://bedrock-runtime.us-east-1.amazonaws.com/model/{name}/converse"
    response = {
        "output": {"message": {"content": [{"text": "a"}]}},
        "usage": {"inputTokens": 1000, "outputTokens": 100},
    }
    assert recorded(url, name, {}, response).cost_usd == listed(name, "aws")
    assert recorded(url, name, {}, response | {"serviceTier": {"type": "flex"}}).cost_usd is None
