"""Recognising a model call, and reading what each API can answer."""

import base64
import json
import sys
from types import SimpleNamespace

import pytest
from botocore.session import Session
from google.genai.types import BlockedReason, FinishReason
from hypothesis import given
from hypothesis import strategies as st
from openai.types.responses import ResponseError

from onrecord.providers import api_of, read_reply, wire
from onrecord.providers.wire import WIRES, ModelCall, chat, model_call, with_model, work_in
from tests.support.model_server import Request, answer, aws_stream, render

VERTEX = "https://x/v1/projects/p/locations/l/publishers"
ASKED = {"model": "m", "messages": []}


def read(api, body, status=200, headers=None):
    return read_reply(api, status, headers or {}, body if isinstance(body, bytes) else json.dumps(body).encode())


def events(*all):
    return "".join(f"data: {json.dumps(one)}\r\n\r\n" for one in all).encode()


def candidate(*parts, **fields):
    return {"candidates": [{"content": {"parts": list(parts)}} | fields]}


@pytest.mark.parametrize(
    ("url", "body", "call"),
    [
        ("https://x/openai/deployments/prod/chat/completions?api-version=1", {"messages": []}, ("chat", "prod")),
        ("https://x/openai/deployments/prod/chat/completions", ASKED, ("chat", "m")),
        ("https://x/openai/v1/responses", {"model": "m", "input": "a"}, ("responses", "m")),
        ("https://x/v1/acct/gateway/anthropic/v1/messages?beta=true", ASKED, ("messages", "m")),
        (
            f"{VERTEX}/anthropic/models/claude@2025:streamRawPredict",
            {"anthropic_version": "v"},
            ("messages", "claude@2025"),
        ),
        (f"{VERTEX}/google/models/text-embedding-005:predict", {"instances": []}, ("embeddings", "text-embedding-005")),
        ("https://x/gemini/v1beta/models/g-2.5:streamGenerateContent?alt=sse", {"contents": []}, ("gemini", "g-2.5")),
        (
            "https://x/bedrock/model/arn:aws:bedrock:r:1:profile/a/converse",
            {"messages": []},
            ("converse", "arn:aws:bedrock:r:1:profile/a"),
        ),
        ("https://x/model/meta.llama3-v1%3A0/invoke", {"prompt": "a"}, ("invoke", "meta.llama3-v1:0")),
        ("https://x/model/cohere.embed-v4%3A0/invoke", {"texts": ["a"]}, ("embeddings", "cohere.embed-v4:0")),
        ("https://x/surveys/7/responses", {"model": "Phone 12", "stars": 5}, None),
        ("https://x/v1/messages", {"messages": [{"to": "+43", "text": "Denied"}]}, None),
        ("https://x/model/orders/invoke", {"order": 7}, None),
        ("https://x/v1/models/g:countTokens", {"contents": []}, None),
        (f"{VERTEX}/anthropic/models/count-tokens:rawPredict", ASKED, None),
        ("https://x/v1/responses/resp_1/cancel", ASKED, None),
    ],
)
def test_a_model_call_is_told_from_other_requests(url, body, call):
    assert model_call("POST", url, json.dumps(body)) == (call and ModelCall(*call))
    assert model_call("GET", url, json.dumps(body)) is model_call("POST", url, b"\xff") is None


@pytest.mark.parametrize(
    ("path", "before", "params", "after"),
    [
        (
            "/chat/completions",
            {"max_completion_tokens": 5, "seed": 1},
            {"max_tokens": 9, "seed": None},
            {"max_tokens": 9},
        ),
        ("/v1/messages", {"max_tokens": 5}, {"stop": "."}, {"max_tokens": 5, "stop_sequences": ["."]}),
        (
            "/responses",
            {"reasoning": {"summary": "auto"}},
            {"reasoning_effort": "low"},
            {"reasoning": {"summary": "auto", "effort": "low"}},
        ),
        (
            "/models/g:generateContent",
            {"generation_config": {"max_output_tokens": 5, "seed": 1}},
            {"generationConfig": {"maxOutputTokens": 9}, "top_p": 1},
            {"generationConfig": {"seed": 1, "maxOutputTokens": 9, "topP": 1}},
        ),
    ],
)
def test_params_replace_those_that_mean_the_same(path, before, params, after):
    address, body = with_model(path, json.dumps(before).encode(), None, params)
    assert (address, json.loads(body)) == (path, after)


def test_a_request_that_nothing_changes_keeps_its_bytes():
    body = b'{ "model": "m", "seed": 1 }'
    assert with_model("/chat/completions", body, "m", {"seed": 1})[1] is body


@pytest.mark.parametrize(
    "message", [{}, {"message": None}, {"message": {"content": None}}, {"message": {"content": "Part"}}]
)
@pytest.mark.parametrize(
    "reason", ["content_filter: PROHIBITED_CONTENT", "content_filter:OTHER", "SAFETY", "guardrail_intervened"]
)
def test_a_filtered_answer_is_refused_however_a_gateway_words_it(reason, message):
    assert read("chat", {"choices": [{"finish_reason": reason} | message]}).cause == "refused"
    assert (
        read("chat", events({"choices": [{"finish_reason": reason, "delta": message.get("message")}]})).cause
        == "refused"
    )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("reason", ["server_timeout", "pause_turn", "compaction", "model_context_window_exceeded"])
def test_an_answer_that_anthropic_stopped_is_cut_off(reason, stream):
    body = render(
        Request("/v1/messages", {}, b"", {"model": "m", "stream": stream}), answer("Pa", finish_reason=reason)
    ).body
    assert (reply := read("messages", body.encode())).outcome == "answered" and reply.cut_off


def test_only_a_finished_answer_of_gemini_or_bedrock_passes_for_whole_and_none_is_tried_again():
    replies = {one.value: read("gemini", candidate({"text": "a"}, finishReason=one.value)) for one in FinishReason}
    for reason in Session().get_service_model("bedrock-runtime").shape_for("StopReason").enum:
        replies[reason] = read("converse", {"output": {"message": {"content": [{"text": "a"}]}}, "stopReason": reason})
    whole = {reason for reason, reply in replies.items() if reply.outcome == "answered" and not reply.cut_off}
    assert whole == {"FINISH_REASON_UNSPECIFIED", "STOP", "end_turn", "tool_use", "stop_sequence"}
    assert {reply.outcome for reply in replies.values()} == {"answered", "failed"}
    assert {replies[reason].cause for reason in ("RECITATION", "SPII", "content_filtered")} == {"refused"}


@pytest.mark.parametrize("reason", BlockedReason)
def test_a_prompt_that_gemini_blocks_is_refused(reason):
    body = {"promptFeedback": {"blockReason": reason.value}}
    assert read("gemini", body).cause == read("gemini", events(body)).cause == "refused"


def test_only_the_errors_of_a_response_that_may_pass_are_tried_again():
    codes = ResponseError.model_fields["code"].annotation.__args__
    replies = {code: read("responses", {"output": [], "error": {"code": code, "message": "No."}}) for code in codes}
    transient = {code for code, reply in replies.items() if reply.outcome == "transient"}
    assert transient == {"server_error", "rate_limit_exceeded", "vector_store_timeout"}


@pytest.mark.parametrize(
    ("status", "advice", "outcome"),
    [(500, "false", "failed"), (409, "false", "failed"), (429, "false", "blocked"), (400, "true", "transient")],
)
def test_x_should_retry_is_obeyed(status, advice, outcome):
    assert read("chat", {"error": {"message": "No."}}, status, {"X-Should-Retry": advice}).outcome == outcome


def test_the_errors_of_gemini():
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    limit = {
        "code": 429,
        "status": "RESOURCE_EXHAUSTED",
        "message": "You exceeded your current quota",
        "details": details,
    }
    assert ((reply := read("gemini", {"error": limit}, 429)).cause, reply.retry_after_s) == ("rate_limit", 37)
    gone = {"code": 404, "status": "NOT_FOUND", "message": "models/g-1 is not found for API version v1"}
    assert read("gemini", {"error": gone}, 404).cause == "unknown_model"
    assert read("gemini", events(candidate({"text": "a"}), {"error": limit})).cause == "rate_limit"


def test_a_gemini_stream_reads_as_its_whole_response_without_the_thoughts():
    pieces = [
        candidate({"text": "Hm", "thought": True}),
        candidate({"text": "Pa"}),
        candidate({"text": "ris"}, finishReason="STOP"),
    ]
    assert read("gemini", events(*pieces)).text == read("gemini", pieces).text == "Paris"
    assert ((cut := read("gemini", events(*pieces[:2]))).cause, cut.text) == ("cut_stream", "Pa")


def test_arguments_that_gemini_streams_in_pieces_are_joined():
    arguments = [
        ("$.city", "stringValue", "Gr"),
        ("$.city", "stringValue", "az"),
        ("$.stops[0].days", "numberValue", 3),
    ]
    pieces = [{"partialArgs": [{"jsonPath": path, kind: value}]} for path, kind, value in arguments]
    stream = events(
        *(candidate({"functionCall": call}) for call in [{"name": "plan"}, *pieces]), candidate(finishReason="STOP")
    )
    assert json.loads(read("gemini", stream).text) == [
        {"name": "plan", "arguments": {"city": "Graz", "stops": [{"days": 3}]}}
    ]


def test_a_bedrock_stream_that_is_cut_damaged_or_failed_is_no_answer():
    whole = render(Request("/model/m/converse-stream", {}, b"", {}), answer("Paris")).body
    ends = whole.rindex(b"messageStop")
    assert {read("converse", whole[:length]).outcome for length in range(ends)} == {"transient"}
    assert read("converse", whole.replace(b"ris", b"rix")).cause == "cut_stream"
    causes = {
        "throttlingException": "rate_limit",
        "validationException": "bad_request",
        "internalServerException": "server_error",
    }
    assert {kind: read("converse", aws_stream([{kind: {"message": "No."}}]).body).cause for kind in causes} == causes


@pytest.mark.parametrize(
    "body",
    [
        {"generation": "Paris", "stop_reason": "stop"},
        {"outputs": [{"text": "Paris", "stop_reason": "stop"}]},
        {"results": [{"outputText": "Paris", "completionReason": "FINISH"}]},
        {"choices": [{"text": "Paris", "stop_reason": "stop"}]},
        {"choices": [{"message": {"content": "Paris"}, "finish_reason": "stop"}]},
        {"content": [{"type": "text", "text": "Paris"}], "stop_reason": "end_turn"},
        {"output": {"message": {"content": [{"text": "Paris"}]}}, "stopReason": "end_turn"},
    ],
)
def test_each_models_own_response_on_bedrock(body):
    assert ((reply := read("invoke", body)).outcome, reply.text) == ("answered", "Paris")


def test_a_models_own_stream_on_bedrock():
    metrics = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 7, "outputTokenCount": 2}}
    pieces = [{"generation": "Pa"}, {"generation": "ris", "stop_reason": "length"} | metrics]
    chunks = [{"chunk": {"bytes": base64.b64encode(json.dumps(piece).encode()).decode()}} for piece in pieces]
    reply = read("invoke", aws_stream(chunks).body)
    assert (reply.text, reply.cut_off, reply.usage.input_tokens) == ("Paris", True, 7)
    assert read("invoke", aws_stream(chunks[:1]).body).cause == "cut_stream"


@pytest.mark.parametrize(
    ("path", "request_", "acts", "reads"),
    [
        ("/models/g:generateContent", {"tools": [{"function_declarations": []}, {"googleSearch": {}}]}, 0, 1),
        ("/models/g:generateContent", {"tools": [{"mcpServers": [{}]}]}, 1, 0),
        ("/models/g:generateContent", {"tools": {"somethingNew": {}}}, 1, 0),
        (
            "/model/m/converse",
            {"toolConfig": {"tools": [{"toolSpec": {}}, {"systemTool": {"name": "nova_grounding"}}]}},
            0,
            1,
        ),
        ("/model/m/converse", {"toolConfig": {"tools": [{"systemTool": {"name": "send_mail"}}]}}, 1, 0),
        ("/model/m/converse", {"additionalModelRequestFields": {"mcp_servers": [{}]}}, 1, 0),
        ("/model/m/invoke", {"mcp_servers": [{}]}, 1, 0),
    ],
)
def test_what_a_request_has_the_vendor_do(path, request_, acts, reads):
    work = work_in(path, json.dumps(request_))
    assert (len(work.acts), len(work.reads)) == (acts, reads)


KEYS = "candidates content parts text output message usage usageMetadata toolUse choices results embeddings error type"
JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "text"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
)


@given(JSON)
def test_no_body_makes_reading_raise(body):
    for api in WIRES:
        for sent in (body, events(body), aws_stream([{"contentBlockDelta": body}, {"metadata": body}]).body):
            assert read(api, sent).status == 200


def test_another_package_adds_an_api_and_a_broken_one_is_left_out(tmp_path, monkeypatch, request, caplog):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text("[onrecord.apis]\nacme = acme_wire\nbroken = no_such\n")
    monkeypatch.syspath_prepend(tmp_path)
    acme = SimpleNamespace(**vars(chat) | {"PATHS": (r"/ask/(?P<model>\w+)",)})
    monkeypatch.setitem(sys.modules, "acme_wire", acme)
    wire._offered.cache_clear()
    request.addfinalizer(wire._offered.cache_clear)
    assert model_call("POST", "https://x/ask/big", '{"messages": []}') == ModelCall("acme", "big")
    assert with_model("https://x/ask/big", b"{}", "small", {})[0] == "https://x/ask/small"
    assert read(api_of("/ask/big"), {"choices": [{"message": {"content": "Paris"}}]}).text == "Paris"
    assert "'broken' cannot be loaded" in caplog.text
