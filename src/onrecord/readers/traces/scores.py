"""Scores that came with a trace. They name no evaluator version, so none can serve as a baseline."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from onrecord.readers.traces.attributes import first_text, mapping, numbered
from onrecord.readers.traces.spans import Attributes
from onrecord.readers.traces.tree import Tree


@dataclass(frozen=True)
class ImportedScore:
    name: str
    value: float | None  # None where there is only a label, or the evaluation failed
    reason: str | None = None
    label: str | None = None


def scores_in(tree: Tree) -> list[ImportedScore]:
    found = [score for event in tree.logs for score in _gen_ai(mapping(event.body) | event.attributes)]
    for node in tree.nodes:
        found += _gen_ai(node.span.attributes)
        found += [score for event in node.span.events for score in _gen_ai(event.attributes)]
        found += _openinference(node.span.attributes)
    return list(dict.fromkeys(found))


def _gen_ai(attributes: Attributes) -> Iterator[ImportedScore]:
    if name := first_text(attributes, "gen_ai.evaluation.name"):
        yield ImportedScore(
            name,
            _number(attributes.get("gen_ai.evaluation.score.value")),
            first_text(attributes, "gen_ai.evaluation.explanation", "error.type"),
            first_text(attributes, "gen_ai.evaluation.score.label"),
        )


def _openinference(attributes: Attributes) -> Iterator[ImportedScore]:
    is_scored = any(name.startswith(("evaluations.", "annotations.", "trace.")) for name in attributes)
    for kind in ("evaluation", "annotation") if is_scored else ():
        for item in numbered(attributes, f"{kind}s") + numbered(attributes, f"trace.{kind}s"):
            fields = mapping(mapping(item).get(kind))
            if name := first_text(fields, "name"):
                reason, label = first_text(fields, "explanation"), first_text(fields, "label")
                yield ImportedScore(name, _number(fields.get("score")), reason, label)


def _number(value: Any) -> float | None:
    return float(value) if isinstance(value, int | float) and abs(value) < 1e300 else None
