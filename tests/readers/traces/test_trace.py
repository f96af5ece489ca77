import pytest
from hypothesis import given
from hypothesis import strategies as st

from onrecord.domain.errors import BadInput
from onrecord.domain.values import encode
from onrecord.readers.traces import ImportedScore, SpanEvent, gaps, interpret
from tests.readers.traces.kit import CALL, CHAT, log, one_call, span, tokens

TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}


def counts(trace):
    return trace.usage and (trace.usage.input_tokens, trace.usage.output_tokens)


def kinds(trace):
    return [step.kind for step in trace.steps]


@pytest.mark.parametrize("parent", [{}, CHAT, {"gen_ai.operation.name": "invoke_agent"}])
def test_a_parents_total_is_not_counted_again_nor_a_batch_sent_twice(parent):
    batch = [span(1, None, parent | tokens(22, 8)), span(2, 1, CALL | tokens(7, 3)), span(3, 1, CALL | tokens(15, 5))]
    trace = interpret(batch * 2)
    assert counts(trace) == (22, 8)
    assert kinds(trace) == ["span", "model", "model"]
    assert [step.usage and step.usage["input_tokens"] for step in trace.steps] == [None, 7, 15]
    assert trace.lacking == [gaps.GLUE_BETWEEN_CALLS]


def test_an_uncounted_call_makes_the_total_unknown_unless_a_parent_has_it():
    calls = [span(2, 1, CALL | tokens(7, 3)), span(3, 1, CALL)]
    assert counts(interpret([span(1), *calls])) is None
    assert counts(interpret([span(1, None, tokens(22, 8)), *calls])) == (22, 8)


def test_cached_tokens_are_part_of_the_input_however_they_are_reported():
    cached = {"gen_ai.usage.cache_read.input_tokens": 800}
    assert one_call(CALL | cached | tokens(200, 5)).usage == one_call(CALL | cached | tokens(1000, 5)).usage


@pytest.mark.parametrize(
    ("first", "second", "parent_of_second", "expected"),
    [(CHAT, CALL, 2, ["span", "model"]), (CALL, CHAT, 2, ["model", "span"]), (CALL, CHAT, 1, ["model", "span"])],
)
def test_one_call_traced_by_two_layers_is_one_call(first, second, parent_of_second, expected):
    trace = interpret([span(1), span(2, 1, first | tokens(7, 3)), span(3, parent_of_second, second | tokens(7, 3))])
    assert (kinds(trace)[1:], counts(trace), trace.lacking) == (expected, (7, 3), [])


def test_a_call_made_by_a_tool_is_a_call_of_its_own():
    trace = interpret([span(1, None, CALL | tokens(7, 3)), span(2, 1, TOOL), span(3, 2, CALL | tokens(5, 1))])
    assert (kinds(trace), counts(trace)) == (["model", "tool", "model"], (12, 4))


def test_a_judges_call_is_not_the_applications():
    judge = [span(3, 1, {"openinference.span.kind": "EVALUATOR"}), span(4, 3, CALL | tokens(90, 9))]
    trace = interpret([span(1), span(2, 1, CALL | tokens(7, 3)), *judge])
    assert (counts(trace), trace.lacking) == ((7, 3), [])


PIPELINE = [
    span(1, None, {"onrecord.decision": "deny", "user.id": "clerk"}, name="decide"),
    span(2, 1, {"input.value": "Capital?", "output.value": '{"answer": "Paris", "context": ["Paris is."]}'}),
    span(3, 2, {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Paris is."}),
    span(4, 2, TOOL | {"gen_ai.tool.call.arguments": '{"id": 7}', "onrecord.subject": ["C-2", 7]}),
    span(5, 2, CALL | {"gen_ai.response.model": "m-1"}),
    span(6, 99),
]


def test_a_pipeline_as_an_execution():
    trace = interpret(PIPELINE)
    assert (trace.workflow, trace.decision, trace.subjects) == ("decide", "deny", ["7", "C-2"])
    assert (trace.started_at, trace.finished_at) == ("2026-03-01T21:20:00.001000Z", "2026-03-01T21:20:09.999000Z")
    assert (trace.input, trace.output) == ({"input": "Capital?"}, {"answer": "Paris", "context": ["Paris is."]})
    assert kinds(trace) == ["span", "span", "retrieval", "tool", "model", "span"]
    assert trace.steps[2].response == [{"content": "Paris is."}]
    assert (trace.steps[3].name, trace.steps[3].request) == ("look", {"id": 7})
    assert (trace.served_models, trace.failed, trace.lacking) == (["m-1"], False, [])


@given(st.permutations([*PIPELINE, *PIPELINE[1:4], span(6, 99, name="altered")]))
def test_neither_order_nor_repetition_matters(spans):
    trace = interpret(spans)
    assert trace == interpret([*PIPELINE, span(6, 99, name="altered")])
    assert trace.lacking == [gaps.CONFLICTING_SPANS]


def test_an_output_that_code_made_from_the_answer_cannot_be_replayed():
    assert interpret([span(1, None, {"output.value": "deny"}), span(2, 1, CALL)]).lacking == [gaps.GLUE_AFTER_CALL]


def test_a_trace_without_a_model_call():
    trace = one_call({"enduser.id": "ada"})
    assert (trace.input, trace.output, trace.usage, trace.subjects) == ({}, None, None, ["ada"])
    assert trace.lacking == [gaps.NO_MODEL_CALL]


def test_a_lone_call_is_named_for_its_service():
    assert one_call(CALL, resource={"service.name": "claims"}).workflow == "claims"


def test_an_error_fails_the_trace_unless_it_was_handled():
    broken = {"status": "error", "events": (SpanEvent("exception", 1, {"exception.message": "broke"}),)}
    assert interpret([span(1, **broken)]).error == "broke"
    assert interpret([span(1), span(2, 1, CHAT, **broken)]).failed
    assert not interpret([span(1), span(2, 1, CHAT, **broken), span(3, 1, CALL)]).failed


def test_scores_from_log_events_span_events_and_attributes():
    def result(name, value):
        return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}

    listed = {f"evaluations.0.evaluation.{key}": value for key, value in {"name": "c", "label": "pass"}.items()}
    logged = log(
        "gen_ai.evaluation.result", None, 1, attributes=result("a", 0) | {"gen_ai.evaluation.explanation": "no"}
    )
    event = SpanEvent("gen_ai.evaluation.result", 1, result("b", {"doubleValue": "NaN"}))
    assert one_call(CALL | listed, [logged, logged], events=(event,)).scores == [
        ImportedScore("a", 0.0, "no"),
        ImportedScore("b", None),
        ImportedScore("c", None, label="pass"),
    ]


def test_cycles_and_long_chains_lose_no_span():
    chain = [span(number, number - 1) for number in range(4, 3000)]
    assert len(interpret([span(1, 2), span(2, 1), span(3, 3), *chain]).steps) == 2999


def test_no_spans_are_no_trace():
    with pytest.raises(BadInput):
        interpret([])


NAMES = [
    *CALL, *tokens(0, 0), "gen_ai.system_instructions", "gen_ai.tool.definitions", "gen_ai.prompt",
    "gen_ai.prompt.0", "gen_ai.prompt.0.content", "gen_ai.prompt.0.tool_calls.0.name", "gen_ai.output.type",
    "gen_ai.request.response_format", "llm.invocation_parameters", "llm.tools.0.tool", "input.value",
    "output.value", "llm.input_messages.0.message.contents.0", "onrecord.subject", "evaluations.0.evaluation",
]  # fmt: skip
KEYS = ["role", "parts", "type", "content", "text", "message", "messages", "model", "tool_calls", "function", "id"]
WORDS = ["", "chat", "anthropic", "user", "tool", "system", "text", "tool_call", "tool_result", "[NaN]", "{", "\ud83d"]
anything = st.recursive(
    st.sampled_from([None, True, 0, -1, 2.5, 10**90, *WORDS]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)


@given(st.dictionaries(st.sampled_from(NAMES), anything, max_size=6), st.sampled_from([CHAT, CALL]))
def test_any_attributes_give_a_trace_that_can_be_stored(attributes, base):
    trace = one_call(base | attributes)
    assert encode([trace.input, trace.output, *(step.stored() for step in trace.steps)])
    assert trace.lacking or trace.steps[0].request["messages"]
