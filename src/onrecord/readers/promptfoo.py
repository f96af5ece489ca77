"""promptfoo's tests, in which `__expected` columns or an `assert` list take the place of a label."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from onrecord.domain.assertions import Assertion, assertion_in, is_assertion_list
from onrecord.domain.cases import Row
from onrecord.domain.errors import BadInput
from onrecord.domain.field_paths import with_inputs
from onrecord.domain.values import is_blank

ASSERTIONS, EQUALS = "__assertions", "__equals"  # the columns that a label is put in
_STATES_ASSERTIONS = re.compile(r"(?i:__expected[ _]?\d*)|assert")
_NOT_FOLLOWED = re.compile(r"__prefix|__suffix|__threshold|__config:.*", re.IGNORECASE)
_NOT_FOLLOWED_IN_A_TEST = ("threshold", "options", "provider", "assertScoringFunction")


def is_promptfoos(column: str) -> bool:
    return column in (ASSERTIONS, EQUALS) or _STATES_ASSERTIONS.fullmatch(column) is not None


def label_of(columns: list[str], rows: Iterable[tuple[str, Row]]) -> tuple[str, Callable[[Row], Any] | None] | None:
    """Names the label's column, with how to fill it if the file lacks it. Gives None if these are not such tests.

    Where each test only asks for equality, its value is an ordinary label, which any evaluator can use.
    """
    stating = sorted(filter(_STATES_ASSERTIONS.fullmatch, columns))
    if not stating or (stating == ["assert"] and "vars" not in columns):
        return None

    def assertions(row: Row) -> list[Assertion]:
        cells = [assertion_in(row[name]) for name in stating if name != "assert" and not is_blank(row.get(name))]
        return cells + (row.get("assert") or [])

    only_equality = are_plain_cells = True
    for place, row in rows:
        _check(row, place)
        found = assertions(row)
        only_equality &= [(one["type"], one.keys() - {"metric"}) for one in found] in (
            [],
            [("equals", {"type", "value"})],
        )
        only_equality &= not any(isinstance(one.get("value"), list) or _is_indirect(one.get("value")) for one in found)
        are_plain_cells &= all(one.get("value") == row.get(stating[0]) for one in found)
    if not only_equality:
        return ASSERTIONS, lambda row: {"assert": found} if (found := assertions(row)) else None
    if are_plain_cells:
        return stating[0], None
    return EQUALS, lambda row: next((one["value"] for one in assertions(row)), None)


def _is_indirect(value: Any) -> bool:
    return isinstance(value, str) and (value.startswith("file://") or "{{" in value)


def _check(row: Row, place: str) -> None:
    """Refuses what would change a test's request or result in promptfoo, and would be passed over here."""
    if not is_assertion_list(row.get("assert") or []):
        raise BadInput(f"{place} has an `assert` that is not a list of assertions, each with its `type`.")
    if "assert" in row and not isinstance(row.get("vars") or {}, dict):
        raise BadInput(
            f"{place} has `vars` that are not named values. Write each as `name: value`, with a plain space."
        )
    for name, value in with_inputs(row).items():
        is_setting = _NOT_FOLLOWED.fullmatch(name) or (
            "vars" in row and name in row and name in _NOT_FOLLOWED_IN_A_TEST
        )
        if is_setting and not is_blank(value):
            raise BadInput(f"{place} sets promptfoo's `{name}`, which onrecord does not follow. Remove it.")
        if isinstance(value, str) and value.startswith("file://") and not is_promptfoos(name):
            raise BadInput(f"{place} takes `{name}` from a file, which onrecord does not read. Put its text there.")
