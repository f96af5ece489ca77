"""Spans for tests, with short ids."""

import json

from onrecord.readers.traces import LogEvent, Span, interpret

TRACE = "ab" * 16
MARCH_NS = 1_772_400_000 * 10**9
QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Capital of France?"}]
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", "gen_ai.provider.name": "openai"}


def span(number, parent=None, attributes=None, **fields):
    """A higher number starts later and ends sooner."""
    offset = number * 10**6
    fields = {"name": f"span {number}", "start_ns": MARCH_NS + offset, "end_ns": MARCH_NS + 10**10 - offset} | fields
    return Span(TRACE, f"{number:016x}", parent and f"{parent:016x}", attributes=attributes or {}, **fields)


def log(name, body, time_ns, **fields):
    return LogEvent(TRACE, f"{1:016x}", name, time_ns, body, **fields)


def tokens(inputs, outputs):
    return {"gen_ai.usage.input_tokens": inputs, "gen_ai.usage.output_tokens": outputs}


def in_parts(messages):
    return [{"role": each["role"], "parts": [{"type": "text", "content": each["content"]}]} for each in messages]


CONTENT = {
    "gen_ai.input.messages": json.dumps(in_parts(QUESTION)),
    "gen_ai.output.messages": json.dumps(in_parts([{"role": "assistant", "content": "Paris"}])),
}
CALL = CHAT | CONTENT


def one_call(attributes, logs=(), **fields):
    return interpret([span(1, None, attributes, **fields)], logs)
