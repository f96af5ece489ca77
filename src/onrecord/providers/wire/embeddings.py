"""Embeddings: OpenAI's API, and those of Gemini, Vertex AI and Bedrock."""

from collections.abc import Iterable
from typing import Any

from onrecord.domain.calls import Usage
from onrecord.providers.wire.parameters import Places
from onrecord.providers.wire.parts import Json, Receipt, Said, VendorWork, count, present, read_usage, string

PATHS = (
    r"(?:/deployments/(?P<model>[^/]+))?(?P<action>/embeddings)",
    r"/models/(?P<model>[^/]+?)(?P<action>:embedContent|:batchEmbedContents)",
    r"/publishers/google/models/(?P<model>[^/]*embedding[^/]*?)(?P<action>:predict)",
    r"/model/(?P<model>.*embed.*)(?P<action>/invoke)",
)
PLACES: Places = {}
_INPUTS = ("input", "prompt", "content", "requests", "instances", "inputText", "inputImage", "texts", "inputs")


def asks(request: Json) -> bool:
    return any(name in request for name in (*_INPUTS, "images", "singleEmbeddingParams"))


def work_in(request: Json) -> VendorWork:
    return VendorWork()


def read(body: Json) -> Said:
    vectors = [_vector(item) for item in _items(body)]
    if not vectors[0]:
        raise ValueError("the vector is empty")
    return Said(None, extras=vectors)


def _items(body: Json) -> list[Any]:
    listed = body.get("data") or body.get("predictions") or body.get("embeddings") or [body]
    return next(iter(listed.values())) if isinstance(listed, dict) else listed  # Cohere's are listed by number type


def _vector(item: Any) -> Any:
    while isinstance(item, dict):
        item = present([item], "embedding", "embeddings", "values", "textEmbedding", "imageEmbedding")[0]
    return item


def receipt(body: Json) -> Receipt:
    statistics = present(present(body.get("predictions") or [], "embeddings"), "statistics")
    tokens = (
        count(body, "inputTextTokenCount")
        or count(body.get("usageMetadata"), "promptTokenCount")
        or sum(count(one, "token_count") or 0 for one in statistics)
    )
    usage = Usage(input_tokens=tokens, output_tokens=0) if tokens else None
    return Receipt(string(body.get("model")), read_usage(body.get("usage"), "prompt_tokens", None) or usage)


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    raise ValueError("embeddings are not streamed")
