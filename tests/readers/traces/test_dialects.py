"""Spans as other tracers write them. Each request is whole, or says what it lacks or may lack."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.values import encode
from onrecord.readers.traces import gaps, interpret
from tests.readers.traces.kit import CALL, QUESTION, log, one_call, span
from tests.readers.traces.test_requests import SCHEMA, WITH_TOOLS
from tests.readers.traces.test_trace import anything

BODY = {"model": "m", "messages": QUESTION}
TOOL = {"name": "look", "parameters": SCHEMA}
ASKED = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"id": "7"}'}}
COMPLETION = {"id": "x1", "model": "m-1", "choices": [{"message": {"content": "Paris"}, "finish_reason": "stop"}]}


def as_json(**values):
    return {name.replace("__", "."): json.dumps(value) for name, value in values.items()}


def call_of(trace):
    [step] = [step for step in trace.steps if step.kind == "model"]
    return step


def known_gaps(trace):
    return list(filter(gaps.stops_steps, trace.lacking))


def is_in_doubt(trace, word):
    return word in call_of(trace).doubt and call_of(trace).doubt in trace.lacking


VERCEL = {"ai.model.provider": "openai.chat", "ai.model.id": "m", "ai.telemetry.functionId": "decide"}
GENERATE = VERCEL | {
    "ai.operationId": "ai.generateText.doGenerate",
    "ai.prompt.messages": json.dumps(QUESTION),
    "ai.response.text": "Paris",
    "ai.usage.inputTokens": 60,
    "ai.usage.outputTokens": 40,
}


def test_vercel_gives_input_output_usage_and_the_settings_that_only_it_has():
    root = VERCEL | {"ai.operationId": "ai.generateText", "ai.prompt": '{"prompt": "Capital?"}'}
    root |= {"ai.response.text": "Paris", "ai.telemetry.metadata.onrecord.subject": "C-7", "ai.usage.inputTokens": 60}
    settings = {"ai.settings.seed": 7, "ai.settings.maxOutputTokens": 9, "ai.settings.maxRetries": 2}
    trace = interpret([span(1, None, root), span(2, 1, GENERATE | settings)])
    assert (trace.workflow, trace.subjects, trace.usage.input_tokens) == ("decide", ["C-7"], 60)
    assert (trace.input, trace.output) == ({"prompt": "Capital?"}, "Paris")
    assert (call_of(trace).request, known_gaps(trace)) == (BODY | {"seed": 7, "max_tokens": 9}, [])
    assert is_in_doubt(trace, "provider options")


@pytest.mark.parametrize(
    ("arguments", "result", "schema"),
    [
        ("input", {"output": {"type": "text", "value": "found"}}, "inputSchema"),
        ("args", {"result": "found"}, "parameters"),
    ],
)
def test_vercels_tool_turns_in_its_newer_and_older_form(arguments, result, schema):
    named = {"toolCallId": "c1", "toolName": "look"}
    turns = [
        {"role": "assistant", "content": [named | {"type": "tool-call", arguments: {"id": "7"}}]},
        {"role": "tool", "content": [named | {"type": "tool-result"} | result]},
    ]
    call = GENERATE | {"ai.response.text": "", "ai.prompt.tools": [json.dumps({"name": "look", schema: SCHEMA})]}
    call |= as_json(
        ai__prompt__messages=QUESTION + turns,
        ai__prompt__toolChoice={"type": "tool", "toolName": "look"},
        ai__response__toolCalls=[named | {arguments: '{"id": "8"}'}],
    )
    tool = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "look"}
    tool |= as_json(ai__toolCall__args={"id": "8"}, ai__toolCall__result="found")
    _, asked, ran = interpret([span(1), span(2, 1, call), span(3, 1, tool)]).steps
    assert asked.request["messages"][2:] == [
        {"role": "assistant", "tool_calls": [ASKED]},
        {"role": "tool", "content": "found", "tool_call_id": "c1"},
    ]
    assert asked.request["tool_choice"] == {"type": "function", "function": {"name": "look"}}
    assert asked.calls == [{"name": "look", "arguments": {"id": "8"}}]
    assert (ran.kind, ran.name, ran.request, ran.response) == ("tool", "look", {"id": "8"}, "found")


GENERATION = {
    "langfuse.observation.type": "generation",
    "langfuse.observation.model.name": "m",
    **as_json(
        langfuse__observation__input=QUESTION,
        langfuse__observation__output={"role": "assistant", "content": "Paris"},
    ),
}


def test_langfuse_gives_input_and_output_and_not_the_defaults_that_it_fills_in():
    filled = {"temperature": 1, "max_tokens": "Infinity", "top_p": 0.9, "frequency_penalty": 0, "presence_penalty": 0}
    root = {"langfuse.observation.type": "span", "langfuse.observation.output": "Paris", "langfuse.user.id": "ada"}
    root |= as_json(langfuse__observation__input={"args": [], "kwargs": {"question": "Capital?"}})
    found = {"langfuse.observation.type": "retriever", "langfuse.observation.output": '["Paris is."]'}
    call = GENERATION | as_json(langfuse__observation__model__parameters=filled)
    trace = interpret([span(1, None, root), span(2, 1, found), span(3, 1, call)])
    assert (trace.input, trace.output, trace.subjects) == ({"question": "Capital?"}, "Paris", ["ada"])
    assert (trace.steps[1].kind, trace.steps[1].response) == ("retrieval", ["Paris is."])
    assert (call_of(trace).request, known_gaps(trace)) == (BODY | {"top_p": 0.9}, [])
    assert is_in_doubt(trace, "stop sequences")


@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_tokens": 60, "completion_tokens": 40, "prompt_tokens_details": {"cached_tokens": 10}},
        {"input": 50, "input_cached_tokens": 10, "output": 30, "output_reasoning_tokens": 10, "total": 100},
        {"input_tokens": 50, "cache_read_input_tokens": 10, "output_tokens": 40},
    ],
)
def test_langfuses_counts_in_each_form(counts):
    usage = one_call(GENERATION | as_json(langfuse__observation__usage_details=counts)).usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_input_tokens) == (60, 40, 10)


def test_langfuse_has_the_whole_request_if_it_was_given_that():
    trace = one_call(GENERATION | as_json(langfuse__observation__input=BODY | {"stop": ["X"]}))
    assert (call_of(trace).request, trace.lacking) == (BODY | {"stop": ["X"]}, [])


@pytest.mark.parametrize("written", ['"007"', "007", '["007"]'])
@pytest.mark.parametrize("level", ["trace", "observation"])
def test_langfuses_metadata_names_the_subject_with_or_without_quotes(level, written):
    assert one_call(GENERATION | {f"langfuse.{level}.metadata.onrecord.subject": written}).subjects == ["007"]


@pytest.mark.parametrize("said", ["Paris", '{"city": "Paris"}'])
def test_langfuse_takes_a_bare_prompt_and_answer(said):
    step = call_of(
        one_call(GENERATION | {"langfuse.observation.input": "Capital?", "langfuse.observation.output": said})
    )
    assert (step.request["messages"], step.text) == ([{"role": "user", "content": "Capital?"}], said)


def mlflow(kind, given, result, **more):
    return as_json(mlflow__spanType=kind, mlflow__spanInputs=given, mlflow__spanOutputs=result, **more)


def test_mlflow_has_the_whole_request_and_writes_even_a_subject_as_json():
    sent = BODY | {"logit_bias": {"5": 1}, "reasoning_effort": "low"}
    call = mlflow("CHAT_MODEL", sent, COMPLETION, mlflow__chat__tokenUsage={"input_tokens": 60, "output_tokens": 40})
    root = mlflow("AGENT", {"question": "Capital?"}, "Paris", onrecord__subject="007", onrecord__decision="deny")
    trace = interpret([span(1, None, root), span(2, 1, mlflow("TOOL", {"id": 7}, "found")), span(3, 1, call)])
    assert (trace.input, trace.output, trace.lacking) == ({"question": "Capital?"}, "Paris", [])
    assert (trace.subjects, trace.decision, trace.usage.input_tokens, trace.served_models) == (
        ["007"],
        "deny",
        60,
        ["m-1"],
    )
    assert (call_of(trace).request, call_of(trace).doubt, trace.steps[1].kind) == (sent, None, "tool")


def test_mlflows_own_translation_keeps_the_arguments_beside_it():
    trace = one_call(CALL | as_json(model="m", seed=7, stream=False), resource={"telemetry.sdk.name": "mlflow"})
    assert (call_of(trace).request, trace.lacking) == (BODY | {"seed": 7}, [])


CONTENTS = [{"role": "user", "parts": [{"text": "Capital of France?"}]}]
CANDIDATE = {"content": {"parts": [{"text": "Paris", "function_call": None}]}, "finish_reason": "STOP"}
CONVERSATION = [{"role": "user", "content": [{"text": "Capital of France?"}]}]
CLAUDE = {"max_tokens": 9, "messages": QUESTION[1:], "thinking": {"type": "adaptive"}}
MESSAGE = {"content": [{"type": "text", "text": "Paris"}], "stop_reason": "end_turn"}
OUTPUT = [{"type": "message", "content": [{"type": "output_text", "text": "Paris"}]}]
DECLARED = {"name": "look", "parameters": {"properties": {"claim_id": {"type": "STRING"}}}}


@pytest.mark.parametrize(
    ("given", "result", "target", "body"),
    [
        (
            {
                "model": "models/g",
                "contents": "Capital of France?",
                "config": {"system_instruction": "Be brief.", "top_k": 5, "seed": None, "http_options": {"timeout": 9}}
                | {"thinking_config": {"thinking_budget": 128}, "tools": [{"function_declarations": [DECLARED]}]},
            },
            {"candidates": [CANDIDATE]},
            "/models/g:generateContent",
            {
                "contents": CONTENTS,
                "systemInstruction": {"role": "user", "parts": [{"text": "Be brief."}]},
                "generationConfig": {"topK": 5, "thinkingConfig": {"thinkingBudget": 128}},
                "tools": [{"functionDeclarations": [DECLARED]}],
            },
        ),
        (
            {"modelId": "amazon.nova:0", "messages": CONVERSATION, "guardrailConfig": {"guardrailIdentifier": "g"}},
            {"output": {"message": {"content": [{"text": "Paris"}]}}, "stopReason": "end_turn"},
            "/model/amazon.nova%3A0/converse",
            {"messages": CONVERSATION, "guardrailConfig": {"guardrailIdentifier": "g"}},
        ),
        (
            {"modelId": "anthropic.c", "body": json.dumps(CLAUDE)},
            {"ResponseMetadata": {}, "body": MESSAGE},
            "/model/anthropic.c/invoke",
            CLAUDE,
        ),
        (
            {"model": "m", "input": "Capital?", "reasoning": {"effort": "low"}, "stream": True},
            {"object": "response", "output": OUTPUT},
            "/responses",
            {"model": "m", "input": "Capital?", "reasoning": {"effort": "low"}},
        ),
    ],
)
def test_a_clients_own_arguments_give_the_body_of_its_api(given, result, target, body):
    trace = one_call(mlflow("LLM", given, result))
    assert (trace.lacking, trace.output, call_of(trace).target, call_of(trace).request) == ([], "Paris", target, body)
    assert trace.input["messages"][-1]["content"].startswith("Capital")


@pytest.mark.parametrize(
    ("given", "gap"),
    [
        ({"contents": "x", "config": {"response_schema": "<class 'Verdict'>"}}, gaps.NOT_JSON),
        ({"contents": "x", "config": {"tools": ["<function look at 0x1>"]}}, gaps.NOT_JSON),
        ({"contents": [{"inline_data": {"data": "b'PNG'"}}]}, gaps.NOT_JSON),
        ({"messages": QUESTION, "response_format": "Verdict"}, gaps.RESPONSE_FORMAT),
    ],
)
def test_an_argument_that_the_tracer_only_names_is_lacking(given, gap):
    assert one_call(mlflow("LLM", {"model": "m"} | given, COMPLETION)).lacking == [gap]


ADK = {"gcp.vertex.agent.event_id": "e1", "gen_ai.request.model": "gemini-x", "gen_ai.system": "gemini"}


def test_adks_request_is_taken_from_the_span_that_has_it():
    outer = ADK | as_json(
        gcp__vertex__agent__llm_request={"model": "gemini-x", "config": {"temperature": 0.2}, "contents": CONTENTS},
        gcp__vertex__agent__llm_response=CANDIDATE,
    )
    elided = [log("gen_ai.user.message", {"content": "<elided>"}, 1)]
    trace = interpret([span(2, None, outer, start_ns=1), span(1, 2, ADK)], elided)
    assert call_of(trace).request == {"contents": CONTENTS, "generationConfig": {"temperature": 0.2}}
    assert (trace.output, known_gaps(trace), is_in_doubt(trace, "files")) == ("Paris", [], True)


PYDANTIC = CALL | {"gen_ai.request.max_tokens": 9}


def pydantic(provider="openai", **asked):
    return PYDANTIC | {"gen_ai.provider.name": provider} | as_json(model_request_parameters=asked)


def test_pydantic_ais_own_parameters_reach_the_request():
    tools = [{"name": "look", "parameters_json_schema": SCHEMA, "strict": True}]
    trace = one_call(pydantic(thinking="low", output_tools=tools, allow_text_output=False))
    offered = {"tools": [{"type": "function", "function": TOOL | {"strict": True}}], "tool_choice": "required"}
    assert call_of(trace).request == BODY | offered | {"max_completion_tokens": 9, "reasoning_effort": "low"}


def test_the_anthropic_packages_thinking_reaches_the_request(server):
    from anthropic import Anthropic
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from onrecord.readers.traces import spans_from_protobuf

    provider, exported = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exported))
    server.script = lambda request: "Paris"
    tracing = {"tracer_provider": provider, "traces": {"content_mode": "content"}}
    Anthropic(base_url=server.origin, api_key="none", open_telemetry=tracing).messages.create(
        model="m",
        messages=QUESTION[1:],
        max_tokens=2000,
        thinking={"type": "enabled", "budget_tokens": 1024},
        output_config={"effort": "low"},
        stop_sequences=["END"],
        service_tier="auto",
    )
    trace = interpret(spans_from_protobuf(encode_spans(exported.get_finished_spans()).SerializeToString()))
    assert (call_of(trace).request, known_gaps(trace)) == (server.requests[0].body, [])


@pytest.mark.parametrize(
    ("attributes", "word"),
    [
        (CALL | {"gen_ai.openai.api_base": "https://example.test/v1/"}, "stop sequences"),
        (CALL | {"gen_ai.client.operation.duration": 0.1}, "seed"),
        (CALL | ADK, "temperature"),
        (pydantic(), "stop sequences"),
        (CALL | {"anthropic.message.stop_reason": "end_turn"}, "tools"),
        (CALL | {"openai.api.type": "responses"}, "earlier response"),
        (CALL | {"gen_ai.provider.name": "aws.bedrock", "gen_ai.request.model": "amazon.nova"}, "guardrail"),
    ],
)
def test_a_tracer_that_drops_parameters_without_a_sign_is_never_simply_replayable(attributes, word):
    trace = one_call(attributes)
    assert (is_in_doubt(trace, word), known_gaps(trace)) == (True, [])


@pytest.mark.parametrize(
    ("attributes", "gap"),
    [
        (pydantic("anthropic", thinking="low"), gaps.THINKING),
        (pydantic(output_mode="native"), gaps.RESPONSE_FORMAT),
        (pydantic(native_tools=[{"kind": "web_search"}]), gaps.TOOL_DEFINITIONS),
        (CALL | {"anthropic.content.truncated": True}, gaps.CUT_SHORT),
        (CALL | ADK | {"gen_ai.request.model": "openai/gpt-x"}, gaps.OTHER_API),
        (GENERATE | {"ai.operationId": "ai.generateObject.doGenerate"}, gaps.RESPONSE_FORMAT),
        (GENERATE | {"ai.prompt.messages": json.dumps(QUESTION)[:50]}, gaps.CUT_SHORT),
        (GENERATION | {"langfuse.observation.input": json.dumps(QUESTION)[:50]}, gaps.CUT_SHORT),
        (GENERATION | {"langfuse.observation.input": '{"args": ["C-7"], "kwargs": {}}'}, gaps.CONTENT_ABSENT),
        (CALL | {"gen_ai.provider.name": "aws.bedrock", "gen_ai.request.model": "claude-x"}, gaps.MODEL_NAME),
        (CALL | {"gen_ai.provider.name": "gcp.gemini", "gen_ai.request.logit_bias": '{"5": 1}'}, gaps.PARAMETER),
    ],
)
def test_what_a_span_shows_and_cannot_give_is_lacking(attributes, gap):
    trace = one_call(attributes)
    assert (known_gaps(trace), call_of(trace).request) == ([gap], attributes)


@pytest.mark.parametrize("provider", ["gcp.gemini", "gcp.vertex_ai", "google-gla", "google.generative-ai", "Google"])
def test_a_gemini_call_is_written_for_geminis_api(provider):
    step = call_of(one_call(WITH_TOOLS | {"gen_ai.provider.name": provider, "gen_ai.request.tool_choice": "required"}))
    assert (step.target, step.doubt) == ("/models/m:generateContent", gaps.REBUILT)
    assert step.request == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            *CONTENTS,
            {"role": "model", "parts": [{"functionCall": {"name": "look", "args": {"id": "7"}}}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {"output": "found"}}}]},
        ],
        "generationConfig": {"maxOutputTokens": 9},
        "tools": [{"functionDeclarations": [{"name": "look", "parametersJsonSchema": SCHEMA}]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
    }


def test_gemini_through_the_openai_package_stays_with_chat_completions():
    traced = CALL | {"gen_ai.provider.name": "Google", "gen_ai.openai.api_base": "https://example.test/openai/"}
    assert call_of(one_call(traced)).target == "/chat/completions"


def test_botocores_log_events_give_a_converse_request_with_each_result_once():
    use = {"toolUse": {"toolUseId": "c1", "name": "look", "input": {"id": "7"}}}
    result = {"toolResult": {"toolUseId": "c1", "content": [{"text": "found"}]}}
    events = [
        ("gen_ai.user.message", CONVERSATION[0]),
        ("gen_ai.assistant.message", {"content": [use], "tool_calls": [ASKED]}),
        ("gen_ai.tool.message", {"id": "c1", "content": [{"text": "found"}]}),
        ("gen_ai.user.message", {"content": [result]}),
        ("gen_ai.choice", {"message": {"content": [{"text": "Paris"}]}}),
    ]
    traced = {"gen_ai.system": "aws.bedrock", "gen_ai.request.model": "amazon.nova", "gen_ai.request.max_tokens": 9}
    traced["gen_ai.tool.definitions"] = [TOOL]
    step = call_of(one_call(traced, [log(name, body, time) for time, (name, body) in enumerate(events)]))
    assert (step.target, step.text) == ("/model/amazon.nova/converse", "Paris")
    assert step.request == {
        "messages": [*CONVERSATION, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}],
        "inferenceConfig": {"maxTokens": 9},
        "toolConfig": {"tools": [{"toolSpec": {"name": "look", "inputSchema": {"json": SCHEMA}}}]},
    }


BASES = [
    GENERATE | dict.fromkeys(["ai.prompt.tools", "ai.prompt.toolChoice", "ai.response.toolCalls"]),
    GENERATION | dict.fromkeys(["langfuse.observation.usage_details", "langfuse.observation.model.parameters"]),
    mlflow("LLM", BODY, COMPLETION, mlflow__chat__tools=None, mlflow__chat__tokenUsage=None),
    ADK | dict.fromkeys(["gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"]),
    pydantic(),
    *(WITH_TOOLS | {"gen_ai.provider.name": name, "gen_ai.request.tool_choice": None} for name in ("gemini", "aws")),
]


@pytest.mark.parametrize("base", BASES)
@given(st.data())
def test_any_values_give_a_trace_that_can_be_stored(base, data):
    changed = data.draw(st.dictionaries(st.sampled_from(sorted(base)), anything | anything.map(json.dumps), max_size=3))
    trace = interpret([span(1), span(2, 1, base | changed), span(3, 1, base)])
    assert encode([trace.input, trace.output, *(step.stored() for step in trace.steps)])
