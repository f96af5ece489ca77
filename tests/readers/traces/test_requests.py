import json

import pytest

from onrecord.readers.traces import SpanEvent, gaps
from tests.readers.traces.kit import CALL, CHAT, CONTENT, QUESTION, in_parts, log, one_call

BODY = {"model": "m", "messages": QUESTION}
OLDER = CHAT | {f"gen_ai.prompt.{n}.{key}": value for n, each in enumerate(QUESTION) for key, value in each.items()}
OLDER["gen_ai.completion.0.content"] = "Paris"
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.invocation_parameters": '{"model": "m", "stream": false, "_type": "openai-chat", "stop": null}',
    "llm.output_messages.0.message.contents.0.message_content.type": "text",
    "llm.output_messages.0.message.contents.0.message_content.text": "Paris",
    **{
        f"llm.input_messages.{n}.message.{key}": value for n, each in enumerate(QUESTION) for key, value in each.items()
    },
}
EVENTS = [
    ("gen_ai.system.message", {"content": "Be brief."}),
    ("gen_ai.user.message", {"content": "Capital of France?"}),
    ("gen_ai.choice", {"index": 0, "finish_reason": "stop", "message": {"content": "Paris"}}),
]
LOGS = [log(name, body, time) for time, (name, body) in enumerate(EVENTS)]
STRUCTURED = {key: json.loads(value) for key, value in CONTENT.items()}
SPELLINGS = {
    "current": {"attributes": CALL},
    "structured": {"attributes": CHAT | STRUCTURED},
    "instructions apart": {
        "attributes": CALL
        | {
            "gen_ai.system_instructions": '[{"type": "text", "content": "Be brief."}]',
            "gen_ai.input.messages": in_parts(QUESTION[1:]),
        }
    },
    "older": {"attributes": OLDER},
    "openinference": {"attributes": OPENINFERENCE},
    "log events, twice and backwards": {"attributes": CHAT, "logs": LOGS[::-1] * 2},
    "log events at one instant": {
        "attributes": CHAT,
        "logs": [log(name, body, 1, position=n) for n, (name, body) in enumerate(EVENTS)],
    },
    "details event": {
        "attributes": CHAT,
        "logs": [log("gen_ai.client.inference.operation.details", None, 1, attributes=STRUCTURED)],
    },
    "span events": {
        "attributes": CHAT,
        "events": tuple(SpanEvent(name, 1, {"gen_ai.event.content": json.dumps(body)}) for name, body in EVENTS),
    },
    "oldest span events": {
        "attributes": CHAT,
        "events": (
            SpanEvent("gen_ai.content.prompt", 1, {"gen_ai.prompt": json.dumps(QUESTION)}),
            SpanEvent("gen_ai.content.completion", 2, {"gen_ai.completion": '[{"content": "Paris"}]'}),
        ),
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_convention_gives_the_same_call(spelling):
    trace = one_call(**SPELLINGS[spelling])
    [step] = trace.steps
    assert trace.lacking == []
    assert (step.kind, step.name, step.request, step.text) == ("model", "m", BODY, "Paris")
    assert (trace.input, trace.output, step.target) == ({"messages": QUESTION}, "Paris", "/chat/completions")


def test_only_traced_parameters_are_sent():
    traced = {"temperature": 0, "max_tokens": 9, "stop_sequences": ["X"], "seed": 2**60, "stream": True}
    [step] = one_call(CALL | {f"gen_ai.request.{name}": value for name, value in traced.items()}).steps
    assert step.request == BODY | {"temperature": 0, "max_tokens": 9, "stop": ["X"], "seed": 2**60}


def test_the_eleventh_message_follows_the_tenth():
    messages = [{"role": "user", "content": str(n)} for n in range(12)]
    traced = {f"gen_ai.prompt.{n}.{key}": value for n, each in enumerate(messages) for key, value in each.items()}
    assert one_call(OLDER | traced).steps[0].request["messages"] == messages


def test_a_traced_body_is_taken_as_it_is_without_the_clients_options():
    sent = BODY | {"novel": 1, "stream": True, "extra_headers": {"a": "b"}, "extra_body": {"min_p": 0.1}}
    [step] = one_call(OPENINFERENCE | {"input.value": json.dumps(sent)}).steps
    assert step.request == BODY | {"novel": 1, "min_p": 0.1}


SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
LOOK = {"type": "tool_call", "id": "c1", "name": "look", "arguments": {"id": "7"}}
FOUND = [{"type": "text", "text": "found"}]
WITH_TOOLS = CALL | {
    "gen_ai.request.max_tokens": 9,
    "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "look", "parameters": SCHEMA}]),
    "gen_ai.input.messages": [
        *in_parts(QUESTION),
        {"role": "assistant", "parts": [LOOK]},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "found"}]},
    ],
    "gen_ai.output.messages": [{"role": "assistant", "parts": [LOOK], "finish_reason": "length"}],
}


def test_tool_calls_in_the_shape_of_chat_completions():
    [step] = one_call(WITH_TOOLS).steps
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"id": "7"}'}}
    assert step.request["messages"][2:] == [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "found", "tool_call_id": "c1"},
    ]
    assert step.request["tools"] == [{"type": "function", "function": {"name": "look", "parameters": SCHEMA}}]
    assert (step.text, step.cut_off) == ('[{"name": "look", "arguments": {"id": "7"}}]', True)


def test_anthropic_gets_its_own_shape():
    [step] = one_call(WITH_TOOLS | {"gen_ai.provider.name": "anthropic", "gen_ai.request.stop_sequences": ["X"]}).steps
    assert step.target == "/v1/messages"
    assert step.request == {
        "model": "m",
        "max_tokens": 9,
        "stop_sequences": ["X"],
        "system": "Be brief.",
        "tools": [{"name": "look", "input_schema": SCHEMA}],
        "messages": [
            QUESTION[1],
            {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "look", "input": {"id": "7"}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": FOUND}]},
        ],
    }


def asking(*parts):
    return CALL | {"gen_ai.input.messages": [{"role": "user", "parts": list(parts)}]}


@pytest.mark.parametrize(
    ("attributes", "gap"),
    [
        (CALL | {"gen_ai.input.messages": None}, gaps.CONTENT_ABSENT),
        (asking(), gaps.CONTENT_ABSENT),
        (OLDER | {"gen_ai.prompt.1.content": None}, gaps.CONTENT_ABSENT),
        (CALL | {"gen_ai.input.messages": CONTENT["gen_ai.input.messages"][:50]}, gaps.CUT_SHORT),
        (OLDER | {"gen_ai.prompt.3.role": "user", "gen_ai.prompt.3.content": "And?"}, gaps.CUT_SHORT),
        (OLDER | {"gen_ai.prompt.1.content": "Capital of... [truncated]"}, gaps.CUT_SHORT),
        (OLDER | {"gen_ai.prompt.1.content": "x" * 4096}, gaps.MAYBE_CUT_SHORT),
        (OLDER | {"gen_ai.prompt.0.content": "x" * 77, "gen_ai.prompt.1.content": "y" * 77}, gaps.MAYBE_CUT_SHORT),
        (OPENINFERENCE | {"llm.input_messages.1.message.content": "__REDACTED__"}, gaps.MASKED),
        (asking({"type": "text", "content": "Use [secret removed]"}), gaps.MASKED),
        (asking({"type": "text", "content": "See"}, {"type": "blob", "content": "AAAA"}), gaps.NOT_TEXT),
        (WITH_TOOLS | {"gen_ai.tool.definitions": None}, gaps.TOOL_DEFINITIONS),
        (WITH_TOOLS | {"gen_ai.tool.definitions": [{"name": "look"}]}, gaps.TOOL_DEFINITIONS),
        (CALL | {"gen_ai.output.type": "json"}, gaps.RESPONSE_FORMAT),
        (CALL | {"gen_ai.openai.request.response_format": "json_schema"}, gaps.RESPONSE_FORMAT),
        (CALL | {"gen_ai.request.novel": 1}, gaps.PARAMETER),
        (CALL | {"gen_ai.provider.name": "anthropic"}, gaps.PARAMETER),
        (CALL | {"gen_ai.request.model": None}, gaps.MODEL_NAME),
        (CALL | {"gen_ai.operation.name": "text_completion"}, gaps.OTHER_API),
    ],
)
def test_a_request_that_is_not_whole_is_kept_and_says_what_it_lacks(attributes, gap):
    trace = one_call(attributes)
    assert trace.lacking == [gap]
    assert trace.steps[0].request == attributes


def test_an_absent_answer_is_lacking_too():
    assert one_call(CALL | {"gen_ai.output.messages": None}).lacking == [gaps.ANSWER]


def test_what_the_sender_dropped_is_lacking():
    assert one_call(CALL, dropped=1).lacking == [gaps.DROPPED]


def test_events_without_their_content_are_lacking():
    assert gaps.CONTENT_ABSENT in one_call(CHAT, [log("gen_ai.user.message", {}, 1)]).lacking


def test_messages_that_cannot_be_put_in_order_are_lacking():
    assert one_call(CHAT, [log(name, body, 1) for name, body in EVENTS]).lacking == [gaps.MESSAGE_ORDER]
