"""Model endpoints and prices: the exact request, one try at sending it, and what came of it."""

from onrecord.providers.models import (
    Connections,
    api_for,
    asking_for,
    build_request,
    check_ready,
    concurrency_limit,
    freeze_model,
    model_at,
    resending,
    url_of,
)
from onrecord.providers.prices import cost_of, price_of
from onrecord.providers.provider import Provider
from onrecord.providers.relayed import Relayed, as_received
from onrecord.providers.replies import read_reply
from onrecord.providers.transport import Transport
from onrecord.providers.wire import Api, api_of

__all__ = [
    "Api",
    "Connections",
    "Provider",
    "Relayed",
    "Transport",
    "api_for",
    "api_of",
    "as_received",
    "asking_for",
    "build_request",
    "check_ready",
    "concurrency_limit",
    "cost_of",
    "freeze_model",
    "model_at",
    "price_of",
    "read_reply",
    "resending",
    "url_of",
]
