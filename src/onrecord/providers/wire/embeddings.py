"""OpenAI's Embeddings API."""

from collections.abc import Iterable

from onrecord.domain.calls import Usage
from onrecord.providers.wire.parts import Json, Said, VendorWork, present, read_usage

PATH = "/embeddings"


def read(body: Json) -> Said:
    if not body["data"][0]["embedding"]:
        raise ValueError("the vector is empty")
    return Said(None, extras=present(body["data"], "embedding"))


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    raise ValueError("embeddings are not streamed")


def usage(reported: object) -> Usage | None:
    return read_usage(reported, "prompt_tokens", None)


def work_in(request: Json) -> VendorWork:
    return VendorWork()
