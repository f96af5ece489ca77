"""Amazon Bedrock's InvokeModel, whose bodies are each model's own. The shape of a response says whose it is."""

from collections.abc import Iterable
from types import ModuleType

from onrecord.domain.calls import Usage
from onrecord.providers.wire import chat, converse, messages
from onrecord.providers.wire.parameters import Places
from onrecord.providers.wire.parts import Json, Receipt, Said, VendorWork, count, joined, present, stated, string

PATHS = (r"/model/(?P<model>.+)(?P<action>/invoke|/invoke-with-response-stream)",)
PLACES: Places = {}
_TEXTS = ("generation", "outputText", "completion", "text")  # of Llama, Titan, early Claude, Mistral and Cohere
_REASONS = ("stop_reason", "completionReason", "finish_reason")
_METRICS = "amazon-bedrock-invocationMetrics"  # in a stream's last event
_LOOKS: dict[str, ModuleType] = {"content": messages, "choices": chat, "output": converse}


def asks(request: Json) -> bool:
    return any(name in request for name in ("messages", "prompt", "inputText", "message"))


def work_in(request: Json) -> VendorWork:
    works = messages.work_in(request), converse.work_in(request)
    return VendorWork([act for work in works for act in work.acts], [tool for work in works for tool in work.reads])


def read(body: Json) -> Said:
    if wire := _spoken_in(body):
        said: Said = wire.read(body)
        return said
    first = _first_in(body)
    if (text := next((first[name] for name in _TEXTS if isinstance(first.get(name), str)), None)) is None:
        raise ValueError("the model's text is under no known name")
    return Said(text, string(next(iter(present([first], *_REASONS)), None)))


def receipt(body: Json) -> Receipt:
    if (wire := _spoken_in(body)) and (known := wire.receipt(body)).usage:
        assert isinstance(known, Receipt)
        return known
    counts = body | _first_in(body) | (body.get(_METRICS) or {})
    inputs = count(counts, "inputTokenCount") or count(counts, "prompt_token_count")
    outputs = count(counts, "outputTokenCount") or count(counts, "generation_token_count")
    return Receipt(None, Usage(input_tokens=inputs, output_tokens=outputs) if inputs and outputs else None)


def fold(events: Iterable[Json]) -> tuple[Json, bool]:
    events = list(events)
    for wire, mark in ((messages, "message"), (chat, "choices"), (converse, "messageStart")):
        if events and mark in events[0]:
            folded, whole = wire.fold(events)
            return folded | {_METRICS: events[-1].get(_METRICS)}, whole
    pieces = [_first_in(event) | event for event in events]
    body = {name: value for piece in pieces for name, value in stated(piece).items() if name not in _TEXTS}
    body = {name: body[name] for name in (*_REASONS, _METRICS, "error") if name in body}
    return body | {"text": joined(present(pieces, *_TEXTS))}, _METRICS in body


def _spoken_in(body: Json) -> ModuleType | None:
    return next((wire for key, wire in _LOOKS.items() if key in body and "text" not in _first_in(body)), None)


def _first_in(body: Json) -> Json:
    """Gives the first of a response's results, where it has a list of them."""
    results = present([body], "results", "outputs", "generations", "choices")
    return dict(results[0][0]) if results else body
