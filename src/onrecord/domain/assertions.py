"""promptfoo's assertions, as a case's label."""

import re
from typing import Any

from onrecord.domain.values import as_text

Assertion = dict[str, Any]  # `type`, and perhaps `value`

_TYPES = (
    r"equals|i?contains(?:-[a-z]+)?|is-(?:json|sql|xml|html|refusal|valid-[a-z-]+)|regex|starts-with|levenshtein"
    r"|javascript|python|ruby|webhook|llm-rubric|search-rubric|model-graded-[a-z]+|factuality|g-eval|pi|select-best"
    r"|similar|classifier|moderation|guardrails|answer-relevance|conversation-relevance|context-[a-z]+|max-score"
    r"|bleu|gleu|meteor|rouge-[nls]|perplexity(?:-score)?|cost|latency|finish-reason|word-count|tool-call-f1"
    r"|skill-used|trace-[a-z-]+|trajectory:[a-z-]+"
)
_CELL = re.compile(rf"((?:not-)?(?:{_TYPES})|(?:fn|eval|grade|file)(?=:))(?:\([\d.]+\))?(?::(.*))?", re.DOTALL)


def assertion_in(cell: Any) -> Assertion:
    """Reads a cell of an `__expected` column. One that names no type asks for equality."""
    if not (found := _CELL.fullmatch(as_text(cell).strip())):
        return {"type": "equals", "value": cell}
    kind, value = found[1], (found[2] or "").strip()
    if kind.endswith(("-any", "-all")):
        return {"type": kind, "value": [item.strip() for item in value.split(",")]}
    return {"type": kind, "value": value} if value else {"type": kind}


def assertions_in(label: Any) -> list[Assertion] | None:
    """Returns the assertions of a label that has the form {"assert": [...]}, and None for any other label."""
    listed = label.get("assert") if isinstance(label, dict) and len(label) == 1 else None
    return listed if is_assertion_list(listed) else None


def is_assertion_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(one, dict) and isinstance(one.get("type"), str) for one in value)
