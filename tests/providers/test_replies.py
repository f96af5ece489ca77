import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.calls import Usage
from onrecord.providers import api_of, read_reply
from tests.support.model_server import Request, answer, render

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
KEY = "sk-test/4f9a1c77d2e0"

each_api = pytest.mark.parametrize("api", PATHS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def wire(api, said, stream=False):
    return render(Request(PATHS[api], {}, b"", {"model": "m", "stream": stream}), said).body.encode()


def read(body, api="chat", status=200, headers=None, secrets=()):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return read_reply(api, status, headers or {}, body, secrets)


def chat(finish_reason="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish_reason}]}


@each_api
@streamed_or_not
def test_an_answer_survives_exactly(api, stream):
    text = " 007\x00\u2028é\ud83d \r\n"
    body = wire(api, answer(text, model="m-1"), stream)
    reply = read(body, api)
    assert (reply.outcome, reply.text, reply.cut_off, reply.served_model) == ("answered", text, False, "m-1")
    assert reply.usage == Usage(input_tokens=10, output_tokens=5)
    assert reply.response.encode() == body


@each_api
@streamed_or_not
@pytest.mark.parametrize(
    ("text", "finish_reason", "expected"),
    [
        ("Par", "length", ("answered", None, True)),
        (None, "length", ("failed", "empty", False)),
        (" \n", "stop", ("failed", "empty", False)),
        ("Par", "content_filter", ("failed", "refused", False)),
    ],
)
def test_endings_keep_their_usage(api, stream, text, finish_reason, expected):
    reply = read(wire(api, answer(text, finish_reason=finish_reason), stream), api)
    assert (reply.outcome, reply.cause, reply.cut_off) == expected
    assert reply.usage == Usage(input_tokens=10, output_tokens=5)


@each_api
@streamed_or_not
def test_tool_calls_alone_are_an_answer(api, stream):
    calls = [{"name": "history", "arguments": {"claim": 9007199254740993}}, {"name": "now", "arguments": {}}]
    reply = read(wire(api, answer(None, tool_calls=calls), stream), api)
    assert (reply.outcome, json.loads(reply.text)) == ("answered", calls)


@each_api
@streamed_or_not
def test_absent_usage_is_unknown(api, stream):
    reply = read(wire(api, answer("Paris", usage=None), stream), api)
    assert (reply.outcome, reply.text, reply.usage) == ("answered", "Paris", None)


@each_api
def test_a_cut_stream_keeps_its_text_and_has_no_usage(api):
    body = wire(api, answer("Paris"), stream=True)
    reply = read(body[: body.index(b'"ris"')], api)
    assert (reply.outcome, reply.cause, reply.text, reply.usage) == ("transient", "cut_stream", "Pa", None)


@each_api
def test_no_prefix_of_a_stream_gives_a_wrong_answer(api):
    body = wire(api, answer("Paris"), stream=True)
    for length in range(len(body)):
        reply = read(body[:length], api)
        assert reply.outcome == "transient" or reply.text == "Paris"
        assert reply.usage in (None, Usage(input_tokens=10, output_tokens=5))


@each_api
def test_an_error_within_a_stream_keeps_the_text(api):
    body = wire(api, answer("Paris"), stream=True)
    start = body[: body.rindex(b"\n\n", 0, body.index(b'"ris"')) + 2]
    event = b'data: {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}\n\n'
    reply = read(start + event, api)
    assert (reply.cause, reply.error, reply.text) == ("server_error", "Overloaded", "Pa")


def test_a_stream_may_have_comments_and_crlf():
    body = b": waiting\n\n" + wire("chat", answer("Paris", fingerprint="fp_1"), stream=True)
    reply = read(body.replace(b"\n", b"\r\n"))
    assert (reply.text, reply.fingerprint) == ("Paris", "fp_1")


def test_a_broken_event_midway_is_no_answer():
    assert read(wire("chat", answer("Paris"), stream=True).replace(b'"ris"', b"ris")).cause == "bad_response"


def test_a_character_split_between_events_is_whole():
    assert read(wire("chat", answer("\ud83d\ude00"), stream=True)).text == "😀"


def test_tokens_spent_on_reasoning_are_named():
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 64,
        "completion_tokens_details": {"reasoning_tokens": 64},
    }
    reply = read(chat("length", content=None) | {"usage": usage})
    assert reply.error.startswith("The tokens all went on reasoning")
    assert reply.usage == Usage(input_tokens=9, output_tokens=64, reasoning_tokens=64)


def test_only_the_text_parts_of_a_list_are_the_answer():
    parts = [
        {"type": "thinking", "thinking": "hm"},
        {"type": "text", "text": "Pa"},
        {"type": "text", "text": "ris"},
    ]
    assert read(chat(content=parts)).text == read({"content": parts}, "messages").text == "Paris"


def test_a_refusal_is_given_in_the_models_words():
    reply = read(chat(content=None, refusal="I will not."))
    assert (reply.outcome, reply.cause, reply.error) == ("failed", "refused", "I will not.")


def test_an_answer_that_the_server_broke_off_is_tried_again():
    assert read(chat("abort", content="Pa")).outcome == "transient"


@pytest.mark.parametrize(
    ("api", "usage"),
    [
        ("chat", {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 800}}),
        ("chat", {"prompt_tokens": 1000, "prompt_cache_hit_tokens": 800}),
        ("chat", {"prompt_tokens": 200, "prompt_tokens_details": {"cached_tokens": 800}}),
        ("responses", {"input_tokens": 1000, "input_tokens_details": {"cached_tokens": 800}}),
        ("messages", {"input_tokens": 200, "cache_read_input_tokens": 800}),
    ],
)
@streamed_or_not
def test_cached_tokens_in_each_spelling(api, usage, stream):
    usage = usage | {"completion_tokens" if api == "chat" else "output_tokens": 100}
    reply = read(wire(api, answer("a", usage=usage), stream), api)
    assert reply.usage == Usage(input_tokens=1000, cached_input_tokens=800, output_tokens=100)


@pytest.mark.parametrize(
    ("api", "usage", "expected"),
    [
        ("chat", {"prompt_tokens": 0, "completion_tokens": 0}, None),
        ("chat", {"prompt_tokens": 7}, None),
        ("chat", {"prompt_tokens": -1, "completion_tokens": 2}, None),
        (
            "chat",
            {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 109},
            Usage(input_tokens=7, output_tokens=102),
        ),
        (
            "messages",
            {"input_tokens": 7, "cache_creation_input_tokens": 30, "output_tokens": 2},
            Usage(input_tokens=37, cache_write_tokens=30, output_tokens=2),
        ),
    ],
)
def test_odd_usage(api, usage, expected):
    assert read(wire(api, answer("a", usage=usage)), api).usage == expected


@pytest.mark.parametrize(
    "body",
    [b"", b'{"choices": [{"mess', b"<html>Sign in</html>", b"[]", b"\xff", b"[" * 9999, {"choices": []}],
)
def test_a_200_that_is_no_response_is_transient(body):
    reply = read(body)
    assert (reply.outcome, reply.cause) == ("transient", "bad_response")


def test_bytes_that_are_not_utf8_are_kept():
    assert read(b"caf\xe9", status=500).response.encode(errors="surrogateescape") == b"caf\xe9"


@pytest.mark.parametrize(
    ("status", "error", "expected"),
    [
        (429, {"type": "insufficient_quota"}, "blocked quota"),
        (429, {"code": "project_spend_limit_exceeded"}, "blocked quota"),
        (429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "blocked quota"),
        (402, {}, "blocked quota"),
        (400, {"message": "Your credit balance is too low."}, "blocked quota"),
        (400, {"message": "You have reached your specified workspace API usage limits."}, "blocked quota"),
        (401, {}, "blocked bad_key"),
        (403, {"type": "permission_error"}, "blocked bad_key"),
        (403, {"message": "This model requires moderation. Your input was flagged."}, "failed refused"),
        (400, {"code": "content_filter"}, "failed refused"),
        (400, {"message": "temperature is deprecated for this model"}, "failed bad_request"),
        (400, {"message": "Unknown parameter: 'moderation'"}, "failed bad_request"),
        (413, {}, "failed bad_request"),
        (404, {"message": "Not Found"}, "failed bad_request"),
        (404, {"code": "model_not_found"}, "failed unknown_model"),
        (404, {"type": "not_found_error", "message": "model: claude-1"}, "failed unknown_model"),
        (429, {"code": 429, "message": "You exceeded your current quota."}, "transient rate_limit"),
        (408, {}, "transient timeout"),
        (409, {}, "transient server_error"),
        (500, {}, "transient server_error"),
        (529, {"type": "overloaded_error"}, "transient server_error"),
        (200, {}, "transient server_error"),
        (200, {"code": 429}, "transient rate_limit"),
        (200, {"code": 402}, "blocked quota"),
        (200, {"type": "invalid_request_error"}, "failed bad_request"),
    ],
)
def test_errors(status, error, expected):
    error = {"message": "No."} | error
    reply = read({"error": error}, status=status)
    assert (f"{reply.outcome} {reply.cause}", reply.error, reply.status) == (
        expected,
        error["message"],
        status,
    )


@pytest.mark.parametrize("body", [{"error": "No."}, {"detail": "No."}, [{"error": {"message": "No."}}]])
def test_the_providers_words_are_found_in_other_shapes(body):
    assert read(body, status=400).error == "No."


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"retry-after": "7", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "Mon, 02 Mar 2026 10:00:30 GMT", "Date": "Mon, 02 Mar 2026 10:00:00 GMT"}, 30),
        ({"Retry-After": "Mon, 02 Mar 2020 10:00:30 GMT"}, 0),
        *(({"Retry-After": junk}, None) for junk in ("soon", "nan", "inf", "-1", "")),
    ],
)
def test_retry_after(headers, seconds):
    assert read(b"", status=429, headers=headers).retry_after_s == seconds


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (401, json.dumps({"error": {"message": f"Bad key {KEY}"}}).replace("/", "\\/").encode()),
        (502, f"<p>{'.' * 290}{KEY}</p>".encode()),
        (200, wire("chat", answer(KEY, model=KEY, fingerprint=KEY))),
        (200, wire("chat", answer(KEY), stream=True)),
    ],
)
def test_no_part_of_a_key_is_left(status, body):
    reply = repr(read(body, status=status, secrets=iter([KEY])))
    assert "[redacted]" in reply
    assert KEY[:7] not in reply
    assert KEY[-7:] not in reply


def test_a_placeholder_key_does_not_damage_the_answer():
    assert read(chat(content="extra"), secrets=["x"]).text == "extra"


FIELDS = "choices message delta content text type error usage output data tool_calls function model".split()  # noqa: SIM905
SHAPES = st.recursive(
    st.none() | st.integers() | st.floats() | st.sampled_from(FIELDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
)


@given(SHAPES)
def test_no_shape_raises(shape):
    for api in [*PATHS, "embeddings"]:
        for status in (200, 400):
            for body in (shape, f"data: {json.dumps(shape)}\n\n".encode()):
                reply = read(body, api, status)
                assert (reply.outcome == "answered") == (reply.cause is None) == (reply.error is None)


def test_api_of():
    assert api_of("http://127.0.0.1/deployments/a/chat/completions?api-version=1") == "chat"
    assert [api_of(f"http://127.0.0.1{path}") for path in PATHS.values()] == list(PATHS)
    assert api_of("http://127.0.0.1/v1/embeddings") == "embeddings"
    assert api_of("http://127.0.0.1/v1/messages/count_tokens") is None
    assert api_of("http://127.0.0.1/v1/threads/t_1/messages") is None
