"""One call that two instrumentations trace is one step, and two calls that ran at once are two."""

import json

import pytest

from onrecord.readers.traces import interpret
from tests.readers.traces.kit import CALL, CHAT, MARCH_NS, QUESTION, in_parts, span, tokens

ONE = CALL | tokens(60, 40)
SENT = {"model": "m", "messages": QUESTION, "seed": 7}
OTHER = {
    "openinference.span.kind": "LLM",
    "input.value": json.dumps(SENT),
    "llm.output_messages.0.message.content": "Paris",
    "llm.token_count.prompt": 60,
    "llm.token_count.completion": 40,
}
LYON = {"gen_ai.output.messages": in_parts([{"role": "assistant", "content": "Lyon"}])}


def with_id(attributes, response_id):
    return attributes | {"gen_ai.response.id": response_id}


def counted(*spans):
    trace = interpret([span(1), *spans])
    return sum(step.kind == "model" for step in trace.steps), trace.usage.input_tokens + trace.usage.output_tokens


@pytest.mark.parametrize(
    "traced",
    [
        [ONE, OTHER],
        [OTHER, ONE],
        [ONE, OTHER, CHAT | tokens(60, 40)],
        [with_id(ONE, "r1"), with_id(ONE, "r1")],
        [with_id(CALL, "r1"), with_id(OTHER, "r1")],
    ],
)
def test_side_by_side_they_are_one_call(traced):
    assert counted(*(span(number, 1, one) for number, one in enumerate(traced, 2))) == (1, 100)


def test_they_need_not_have_one_parent():
    assert counted(span(2, 1), span(3, 2, ONE), span(4, 1, OTHER)) == (1, 100)


@pytest.mark.parametrize("parent", [1, 2])
@pytest.mark.parametrize("traced", [[ONE, OTHER], [OTHER, ONE]])
def test_the_one_with_the_clients_own_request_is_the_step(traced, parent):
    trace = interpret([span(1), span(2, 1, traced[0]), span(3, parent, traced[1])])
    assert ([step.request for step in trace.steps if step.kind == "model"], trace.lacking) == ([SENT], [])


@pytest.mark.parametrize(
    "traced",
    [[ONE, ONE], [with_id(ONE, "r1"), with_id(OTHER, "r2")], [ONE | LYON, OTHER], [ONE, ONE, OTHER, OTHER]],
)
def test_equal_calls_that_ran_at_once_stay_two(traced):
    assert counted(*(span(number, 1, one) for number, one in enumerate(traced, 2))) == (2, 200)


def test_one_instrumentation_may_write_an_attribute_for_only_one_of_two_calls():
    cached = ONE | {"gen_ai.usage.cache_read.input_tokens": 9}
    assert counted(span(2, 1, ONE, name="chat m"), span(3, 1, cached, name="chat m")) == (2, 200)


def test_two_questions_with_one_answer_are_two_calls():
    another = {"gen_ai.input.messages": in_parts([{"role": "user", "content": "City of light?"}])}
    assert counted(span(2, 1, ONE | another), span(3, 1, OTHER)) == (2, 200)


def test_a_call_that_follows_its_like_is_another():
    first = span(2, 1, with_id(ONE, "r1"), end_ns=MARCH_NS + 3 * 10**6)
    assert counted(first, span(4, 1, with_id(OTHER, "r1"))) == (2, 200)
