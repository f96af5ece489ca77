"""What makes a case the same case in two datasets, wherever it stands in them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from onrecord.domain.cases import Roles, Row
from onrecord.domain.field_paths import without
from onrecord.domain.values import as_text, encode, in_key_order, is_blank

_DIGITS = 12


def case_ids(rows: Iterable[Row], roles: Roles) -> Iterator[str]:
    """Gives each row's `id` as text, or else a digest of its question, numbered from its second occurrence on."""
    if "id" in roles:
        yield from (as_text(row.get(roles["id"])) for row in rows)
        return
    # Counting by the short digest keeps ids distinct even where two questions share one.
    seen: Counter[str] = Counter()
    for row in rows:
        stem = hashlib.sha256(encode(_essence(row, roles))).hexdigest()[:_DIGITS]
        seen[stem] += 1
        yield stem if seen[stem] == 1 else f"{stem}-{seen[stem]}"


def _essence(row: Row, roles: Roles) -> Any:
    """Gives the question, or else all of the row but its label. It is given as text, so that CSV and JSON agree."""
    question = row.get(roles["question"]) if "question" in roles else None
    if not is_blank(question):
        return _text(question)
    rest = without(row, roles["expected"]) if "expected" in roles else row
    return sorted((name, _text(value)) for name, value in rest.items() if not is_blank(value))


def _text(value: Any) -> str:
    return as_text(in_key_order(value))
