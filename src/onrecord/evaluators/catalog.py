"""The evaluator types that this installation has: built in, or offered by another package."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any, cast

from onrecord.domain.errors import BadInput, describe, suggestion
from onrecord.evaluators.base import Evaluator

ENTRY_POINTS = "onrecord.evaluators"
DEFAULT_METHOD = "lexical"

# By name, so that only the evaluators in use are imported.
BUILT_IN: dict[str, str | dict[str, str]] = {
    "exact_match": "matching.ExactMatch",
    "contains": "matching.Contains",
    "token_f1": "matching.TokenF1",
    "json_match": "structured.JsonMatch",
    "tool_calls": "structured.ToolCalls",
    "regex": "formats.Regex",
    "json_schema": "formats.JsonSchema",
    "assertions": "assertions.Assertions",
    "classification": "classification.Classification",
    "python": "python.Python",
    "decision": "matching.Decision",
    "groundedness": {
        "lexical": "groundedness.LexicalGroundedness",
        "model": "groundedness.ModelGroundedness",
        "judge": "groundedness.JudgedGroundedness",
    },
    "answer_relevance": {
        "lexical": "relevance.LexicalRelevance",
        "model": "relevance.ModelRelevance",
        "judge": "relevance.JudgedRelevance",
    },
    "correctness": {"lexical": "correctness.LexicalCorrectness", "judge": "correctness.JudgedCorrectness"},
    "judge": "rubric.Rubric",
}


def find_class(settings: Mapping[str, Any]) -> tuple[type[Evaluator], dict[str, str]]:
    """Returns the class that the settings ask for, and the keys that chose it."""
    type_name = str(settings.get("type"))
    if (found := BUILT_IN.get(type_name)) is None:
        return _from_another_package(type_name), {"type": type_name}
    if isinstance(found, str):
        return built_in(found), {"type": type_name}
    method = str(settings.get("method", DEFAULT_METHOD))
    if method not in found:
        raise BadInput(f"The evaluator {type_name} has no method {method!r}. {suggestion(method, found)}")
    return built_in(found[method]), {"type": type_name, "method": method}


def built_in(name: str) -> type[Evaluator]:
    module, _, kind = name.partition(".")
    return cast(type[Evaluator], getattr(import_module(f"{__package__}.{module}"), kind))


def _from_another_package(type_name: str) -> type[Evaluator]:
    from importlib.metadata import entry_points

    offered = entry_points(group=ENTRY_POINTS)
    targets = {point.value: point for point in offered.select(name=type_name)}
    if not targets:
        hint = suggestion(type_name, [*BUILT_IN, *sorted(offered.names)])
        raise BadInput(f"There is no evaluator type {type_name!r}. {hint}")
    if len(targets) > 1:
        rivals = " and ".join(sorted(targets))
        raise BadInput(f"The evaluator type {type_name!r} is claimed by {rivals}. Uninstall all but one.")
    [(target, point)] = targets.items()
    try:
        loaded = point.load()
    except Exception as error:
        raise BadInput(f"The evaluator type {type_name!r} failed to import: {describe(error)}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Evaluator)):
        raise BadInput(f"{target} is not a subclass of onrecord.evaluators.Evaluator.")
    return loaded
