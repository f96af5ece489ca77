"""Applies those of promptfoo's assertions that need neither a model nor code, with promptfoo's meaning."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from onrecord.domain.assertions import Assertion, assertions_in
from onrecord.domain.cases import Case, Role
from onrecord.domain.metrics import Verdict
from onrecord.domain.values import as_text, is_blank
from onrecord.evaluators.base import Evaluator, Unscorable
from onrecord.evaluators.formats import is_found
from onrecord.evaluators.strict_json import STRICT_JSON

_MOST_STARTS, _MOST_REPEATS = 200, 10_000
_NO_JSON = object()


def _json(text: str) -> Any:
    try:
        return STRICT_JSON.decode(text)
    except (ValueError, RecursionError):
        return _NO_JSON


def _contains_json(text: str) -> bool:
    for _, start in zip(range(_MOST_STARTS), re.finditer(r'\{\s*["}]', text), strict=False):
        with suppress(ValueError, RecursionError):
            return bool(STRICT_JSON.raw_decode(text, start.start()))
    return False


def _items(value: Any) -> list[str]:
    return [as_text(one) for one in value] if isinstance(value, list) else [*map(str.strip, as_text(value).split(","))]


_CHECKS: dict[str, Callable[[str, Any], bool]] = {
    "equals": lambda text, value: _json(text) == value if isinstance(value, dict | list) else text == as_text(value),
    "contains": lambda text, value: as_text(value) in text,
    "icontains": lambda text, value: as_text(value).lower() in text.lower(),
    "contains-any": lambda text, value: any(one in text for one in _items(value)),
    "contains-all": lambda text, value: all(one in text for one in _items(value)),
    "icontains-any": lambda text, value: any(one.lower() in text.lower() for one in _items(value)),
    "icontains-all": lambda text, value: all(one.lower() in text.lower() for one in _items(value)),
    "starts-with": lambda text, value: text.startswith(as_text(value)),
    "regex": lambda text, value: is_found(f"(?a){as_text(value)}", text),  # JavaScript's \w and \d are ASCII
    "is-json": lambda text, _: _json(text) is not _NO_JSON,
    "contains-json": lambda text, _: _contains_json(text),
}


def objection_to(assertion: Assertion) -> str | None:
    """Says why an assertion cannot be applied as promptfoo would."""
    kind, value = assertion["type"].removeprefix("not-"), assertion.get("value")
    if kind not in _CHECKS:
        return f"is not one that onrecord applies. Those are {', '.join(_CHECKS)}, and each with `not-`"
    if settings := sorted(assertion.keys() - {"type", "value", "metric"}):
        return f"has a `{settings[0]}`, which is not followed"
    if kind.endswith("json"):
        return None if is_blank(value) else "has a schema, which only the evaluator json_schema checks"
    if is_blank(value) or ("-a" in kind and not all(_items(value))):
        return "has a blank value"
    if re.search(r"\{\{|(^|\")file://", as_text(value)):
        return "takes its value from a template or a file, which is not followed"
    return _objection_to_pattern(as_text(value)) if kind == "regex" else None


def _objection_to_pattern(pattern: str) -> str | None:
    # Compiling writes out each count and each repeated group, which no time limit covers.
    size = 2 ** len(re.findall(r"[)+]\+|\)\{", pattern))
    counts = [max(int(count[:9]), 1) for count in re.findall(r"\{(\d+)", pattern)]
    for count in counts if re.search(r"[)}+*?]\{", pattern) else [max(counts, default=1)]:
        size *= count
    if size > _MOST_REPEATS or len(pattern) > 1000 or re.search(r"\(\?[a-z]*x|\(\?#", pattern):
        return "has a pattern that is too long, or repeats too much"
    try:
        is_found(f"(?a){pattern}", "")
    except ValueError as error:
        return f"cannot be used, since {error}"
    return None


class Assertions(Evaluator):
    """Scores 1 if the answer passes each of the case's assertions. An ordinary label asks for equality."""

    @property
    def needs(self) -> frozenset[Role]:
        return frozenset({"expected"})

    def evaluate(self, case: Case) -> Verdict:
        text, failed = as_text(case.output), []
        for one in assertions_in(case.expected) or [{"type": "equals", "value": case.expected}]:
            if objection := objection_to(one):
                raise Unscorable(f"The assertion `{one['type']}` {objection}.")
            if _CHECKS[one["type"].removeprefix("not-")](text, one.get("value")) == one["type"].startswith("not-"):
                failed.append(f"{one['type']} {as_text(one.get('value'))[:80]}".strip())
        return self.scored(not failed, f"It fails {'; '.join(failed)}." if failed else None)
