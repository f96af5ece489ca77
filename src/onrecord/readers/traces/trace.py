"""What one trace says as a whole: the fields of an execution."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from onrecord.domain.calls import Usage
from onrecord.domain.errors import BadInput
from onrecord.domain.executions import Step
from onrecord.domain.ids import timestamp
from onrecord.domain.values import as_text, is_blank
from onrecord.readers.traces import gaps
from onrecord.readers.traces.attributes import first_text, parsed
from onrecord.readers.traces.model_calls import model_calls
from onrecord.readers.traces.nodes import Node
from onrecord.readers.traces.parcels import Parcel, subjects_among
from onrecord.readers.traces.scores import ImportedScore, scores_in
from onrecord.readers.traces.spans import LogEvent, Span
from onrecord.readers.traces.steps import error_of, input_of, model_step, other_step, output_of
from onrecord.readers.traces.times import DatedBy, Period
from onrecord.readers.traces.tree import Tree, tree_of
from onrecord.readers.traces.usage import counted_usage, total

_WORKFLOW_NAMES = ("onrecord.workflow", "gen_ai.workflow.name", "traceloop.workflow.name", "gen_ai.agent.name")


@dataclass(frozen=True)
class Trace:
    trace_id: str
    workflow: str
    started_at: str
    finished_at: str
    dated_by: DatedBy
    latency_ms: float | None
    error: str | None
    input: dict[str, Any]
    output: Any
    subjects: list[str]
    decision: str | None
    steps: list[Step]  # one for each span; their usage adds up without counting a token twice
    usage: Usage | None
    served_models: list[str]
    scores: list[ImportedScore]
    lacking: list[str]  # if empty, exactly one step is a model call, and its request is whole

    @property
    def failed(self) -> bool:
        return self.error is not None


def interpret(spans: Iterable[Span], logs: Iterable[LogEvent] = (), arrived: datetime | None = None) -> Trace:
    """Interprets the spans of one trace, which by default arrived now. Log events of other traces are passed over."""
    spans = list(spans)
    if len({span.trace_id for span in spans}) != 1:
        raise BadInput("An execution is made of one or more spans with the same trace id.")
    tree = tree_of(spans, (event for event in logs if event.trace_id == spans[0].trace_id))
    calls = model_calls(tree)
    counted = counted_usage(tree, set(calls))
    of_calls = {node: model_step(node, counted.get(node)) for node in calls}
    period = Period.of([node.span for node in tree.nodes], arrived or datetime.now(UTC))
    steps = [
        period.placing(of_calls[node][0] if node in of_calls else other_step(node, counted.get(node)), node.span)
        for node in sorted(tree.nodes, key=lambda node: node.order)
    ]
    last_call = of_calls[calls[-1]][0] if calls else None
    enclosing = _enclosing(tree, calls)
    output = next((value for value in map(output_of, enclosing) if value is not None), last_call and last_call.text)
    lacking = {gap for _, lacks in of_calls.values() for gap in lacks} | _lacking_code(calls, last_call, output)
    return Trace(
        trace_id=spans[0].trace_id,
        workflow=_workflow(tree),
        started_at=timestamp(period.started),
        finished_at=timestamp(period.finished),
        dated_by=period.dated_by,
        latency_ms=period.latency_ms,
        error=error_of(tree.nodes[0].span) or (last_call.error if last_call and output is None else None),
        input=_input(enclosing, calls),
        output=output,
        subjects=subjects_among(Parcel(spans).named),
        decision=next(iter(_values(tree, "onrecord.decision")), None),
        steps=steps,
        usage=total(counted.values()),
        served_models=list(dict.fromkeys(step.served_model for step in steps if step.served_model)),
        scores=scores_in(tree),
        lacking=sorted(lacking | ({gaps.CONFLICTING_SPANS} if tree.conflicting else set())),
    )


def _enclosing(tree: Tree, calls: list[Node]) -> list[Node]:
    """Returns the application's own spans that hold all of its model calls, the outermost first."""
    held = Counter(calls)
    for node in reversed(tree.nodes):
        if node.parent:
            held[node.parent] += held[node]
    return [node for node in tree.nodes if node.kind == "span" and not node.judging and held[node] == len(calls)]


def _input(enclosing: list[Node], calls: list[Node]) -> dict[str, Any]:
    given = next((value for value in map(input_of, enclosing) if value is not None), None)
    if given is not None:
        return given if isinstance(given, dict) else {"input": given}
    messages = calls[0].conversation.prompt if calls else []
    return {"messages": messages} if messages else {}


def _lacking_code(calls: list[Node], last_call: Step | None, output: Any) -> set[str]:
    """Says what a replay lacks.

    It has only the request to send, so the model's answer must be all that became the output.
    """
    if last_call is None:
        return {gaps.NO_MODEL_CALL}
    if len(calls) > 1:
        return {gaps.GLUE_BETWEEN_CALLS}
    answers = [output, output.get("answer")] if isinstance(output, dict) else [output]
    is_passed_on = last_call.text in answers or parsed(last_call.text) in answers
    return set() if is_passed_on else {gaps.GLUE_AFTER_CALL}


def _workflow(tree: Tree) -> str:
    root = tree.nodes[0]
    named = next((found[0] for name in _WORKFLOW_NAMES if (found := _values(tree, name))), None)
    service = first_text(root.span.resource, "service.name") or "unknown_service"
    by_service = root.kind == "model" and not service.startswith("unknown_service")
    return named or (service if by_service else root.span.name) or "trace"


def _values(tree: Tree, name: str) -> list[str]:
    """Returns an attribute's values throughout the trace, the outermost first."""
    traced = [
        node.labels.get(name, node.span.attributes.get(name, node.span.resource.get(name))) for node in tree.nodes
    ]
    values = [value for each in traced if each is not None for value in (each if isinstance(each, list) else [each])]
    return [as_text(value) for value in values if not is_blank(value)]
