"""The evaluator types that this installation has: built in, or offered by another package."""

from collections.abc import Mapping
from typing import Any

from onrecord.domain.errors import BadInput, suggestion
from onrecord.evaluators.base import Evaluator, describe
from onrecord.evaluators.correctness import JudgedCorrectness, LexicalCorrectness
from onrecord.evaluators.formats import JsonSchema, Regex
from onrecord.evaluators.groundedness import JudgedGroundedness, LexicalGroundedness, ModelGroundedness
from onrecord.evaluators.matching import Contains, Decision, ExactMatch, TokenF1
from onrecord.evaluators.python import Python
from onrecord.evaluators.relevance import JudgedRelevance, LexicalRelevance, ModelRelevance
from onrecord.evaluators.rubric import Rubric

ENTRY_POINTS = "onrecord.evaluators"
DEFAULT_METHOD = "lexical"

BUILT_IN: dict[str, type[Evaluator] | dict[str, type[Evaluator]]] = {
    "exact_match": ExactMatch,
    "contains": Contains,
    "token_f1": TokenF1,
    "regex": Regex,
    "json_schema": JsonSchema,
    "python": Python,
    "decision": Decision,
    "groundedness": {"lexical": LexicalGroundedness, "model": ModelGroundedness, "judge": JudgedGroundedness},
    "answer_relevance": {"lexical": LexicalRelevance, "model": ModelRelevance, "judge": JudgedRelevance},
    "correctness": {"lexical": LexicalCorrectness, "judge": JudgedCorrectness},
    "judge": Rubric,
}


def find_class(settings: Mapping[str, Any]) -> tuple[type[Evaluator], dict[str, str]]:
    """The class that the settings ask for, and the keys that chose it."""
    type_name = str(settings.get("type"))
    found = BUILT_IN.get(type_name) or _from_another_package(type_name)
    if not isinstance(found, dict):
        return found, {"type": type_name}
    method = str(settings.get("method", DEFAULT_METHOD))
    if method not in found:
        raise BadInput(f"The evaluator {type_name} has no method {method!r}. {suggestion(method, found)}")
    return found[method], {"type": type_name, "method": method}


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
