"""The token counts in a span's attributes, in any convention's spelling."""

from typing import Any

from onrecord.domain.calls import Usage
from onrecord.readers.traces.attributes import first
from onrecord.readers.traces.spans import Attributes

_INPUT = ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt")
_OUTPUT = ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion")
_CACHED = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
)
_WRITTEN = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "llm.token_count.prompt_details.cache_write",
)
_REASONING = (
    "gen_ai.usage.reasoning.output_tokens",
    "gen_ai.usage.reasoning_tokens",
    "llm.usage.reasoning_tokens",
    "llm.token_count.completion_details.reasoning",
)


def usage_in(attributes: Attributes, *, has_output: bool) -> Usage | None:
    if first(attributes, *_INPUT) is None:
        return None
    inputs, outputs, cached, written, reasoning = (
        _count(first(attributes, *names)) for names in (_INPUT, _OUTPUT, _CACHED, _WRITTEN, _REASONING)
    )
    outputs = outputs if has_output else 0
    if inputs is None or outputs is None:
        return None
    cached, written = cached or 0, written or 0
    if cached + written > inputs:  # counted beside the input, not within it
        inputs += cached + written
    if inputs + outputs == 0:  # as servers that do not count say
        return None
    return Usage(
        input_tokens=inputs,
        output_tokens=outputs,
        cached_input_tokens=cached,
        cache_write_tokens=written,
        reasoning_tokens=reasoning or 0,
    )


def _count(value: Any) -> int | None:
    if isinstance(value, str) and value.isdecimal() and len(value) < 13:
        value = int(value)
    return int(value) if type(value) in (int, float) and 0 <= value < 2**40 and value % 1 == 0 else None
