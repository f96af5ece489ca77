"""What a call costs. A price that is not known is None, never a guess and never zero."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from onrecord.domain.calls import Model, Price, Usage
from onrecord.providers.models import url_of

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, TieredPrices

# Parameters that buy another tariff, with the values that leave the list price in force.
_AT_LIST_PRICE = {
    "service_tier": (None, "auto", "default", "standard", "standard_only", "on_demand"),
    "speed": (None, "standard"),
    "inference_geo": (None, "global", "not_available"),
    "web_search_options": (None,),
}
_CHARGES_BEYOND_A_PRICE = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")


def price_of(
    model: Model, usage: Usage | None, served_model: str | None, at: datetime, tariff: Mapping[str, Any] | None = None
) -> Price | None:
    """Gives the declared price, else the vendor's at that time and size. No usage gives that of a short prompt.

    `tariff` is what the call was served at, where that is known, which need not be what the model asks for.
    """
    if model.price is not None:
        return model.price
    if (url := url_of(model)) is None:
        return None
    # A suffix such as ":free" sets the tariff, and the served name lacks it.
    listing = _listing(url, served_model) if served_model and ":" not in model.model else None
    if (listing := listing or _listing(url, model.model)) is None:
        return None
    conditions = tariff_in(model.params) | dict(tariff or {})
    special = {name: value for name, value in conditions.items() if value not in _AT_LIST_PRICE.get(name, ())}
    variants = (one for one in listing.price_variants or () if one.constraint is None or one.constraint.active(at))
    if special and not any(variant.when == special for variant in variants):
        return None
    rates = vars(listing.get_prices(at, special))
    output = rates.get("output_mtok", Decimal(0) if "embed" in listing.id else None)
    if rates.get("input_mtok") is None or output is None or any(map(rates.get, _CHARGES_BEYOND_A_PRICE)):
        return None
    size = usage.input_tokens if usage else 0
    cached, written = rates.get("cache_read_mtok"), rates.get("cache_write_mtok")
    return Price(
        input=_rate(rates["input_mtok"], size),
        output=_rate(output, size),
        cached_input=None if cached is None else _rate(cached, size),
        cache_write=None if written is None else _rate(written, size),
    )


def tariff_in(request: Mapping[str, Any]) -> dict[str, Any]:
    """Gives what a request, or a model's parameters, ask for that sets the price."""
    asked = {name: request[name] for name in _AT_LIST_PRICE if request.get(name) is not None}
    if tier := request.get("serviceTier"):
        asked["service_tier"] = tier.get("type") if isinstance(tier, dict) else tier
    if isinstance(performance := request.get("performanceConfig"), dict):
        asked["speed"] = performance.get("latency")
    return asked


def cost_of(usage: Usage | None, price: Price | None) -> float | None:
    """USD, summed in decimal so that the result is the one on the bill."""
    if price is None:
        return None
    if usage is None:
        return None if price.input or price.output or price.cached_input or price.cache_write else 0.0
    charges = (
        (usage.input_tokens - usage.cached_input_tokens - usage.cache_write_tokens, price.input),
        (usage.cached_input_tokens, price.input if price.cached_input is None else price.cached_input),
        (usage.cache_write_tokens, price.input if price.cache_write is None else price.cache_write),
        (usage.output_tokens, price.output),
    )
    return float(sum(tokens * Decimal(str(rate)) for tokens, rate in charges) / 1_000_000)


def _rate(rate: "Decimal | TieredPrices", input_tokens: int) -> float:
    if isinstance(rate, Decimal):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if input_tokens > tier.start), rate.base))


@lru_cache(maxsize=1024)
def _listing(url: str, name: str) -> "ModelInfo | None":
    parts = urlsplit(url)
    if parts.scheme != "https":
        return None
    from genai_prices.data import providers

    origin = f"https://{parts.netloc.lower().removesuffix(':443')}"
    for vendor in providers:
        # The patterns match prefixes, which would let api.openai.com.example.org pass for the vendor.
        if (match := re.match(vendor.api_pattern, origin + parts.path)) and match.end() >= len(origin):
            return vendor.find_model(name, all_providers=providers)
    return None
