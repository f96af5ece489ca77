"""Which column plays which role."""

import re
from collections.abc import Container, Iterable

from onrecord.domain.cases import Role, Roles
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.ways_out import WayOut

# A name in an earlier group wins over one in a later group. Within a group, none wins.
_NAMES: dict[Role, list[list[str]]] = {
    "id": [["id"], ["case_id"]],
    "question": [["question", "input", "query", "user_input"]],
    "context": [["retrieval_context", "retrieved_contexts"], ["context", "contexts"]],
    "expected": [
        ["expected", "expected_output", "expected_answer", "expected_answers", "ground_truth"],
        ["reference", "reference_answer"],
    ],
    "subject": [["subject"]],
}
_KEY_ROLES = ("id", "subject")  # a column that is given one of these may play another role too


def fold(name: str) -> str:
    """Returns the name without letter case, spacing or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def role_names(chosen: Roles) -> set[str]:
    """Returns every name, folded, that would give a column a role."""
    usual = [name for groups in _NAMES.values() for group in groups for name in group]
    return {fold(name) for name in [*usual, *chosen.values()]} - {""}


def find_roles(columns: list[str], chosen: Roles, wanted: Container[Role] = _NAMES) -> Roles:
    """Returns the roles that the user chose, and the rest of those that are `wanted` by name.

    A role that was given to no column is kept as "", so that nothing else claims it.
    """
    for role in chosen:
        if role not in _NAMES:
            raise BadInput(f"`columns` names {role!r}, which is not a role. {suggestion(role, _NAMES)}")
    roles = {role: name and _chosen_column(role, name, columns) for role, name in chosen.items()}
    taken = {column for role, column in roles.items() if role not in _KEY_ROLES}
    free = [column for column in columns if column not in taken]
    for role, groups in _NAMES.items():
        for group in groups:
            if role in wanted and role not in roles and (column := _claimant(role, group, free)) is not None:
                roles[role] = column
    return {role: roles[role] for role in _NAMES if role in roles}


def names_a_column(name: str, columns: list[str]) -> bool:
    return fold(name) in map(fold, columns)


def _chosen_column(role: Role, name: str, columns: list[str]) -> str:
    column = name if name in columns else _claimant(role, [name], columns)
    if column is None:
        raise BadInput(
            f"`columns` gives the role `{role}` to {name!r}, but no column has that name. {suggestion(name, columns)}"
        )
    return column


def _claimant(role: Role, names: Iterable[str], columns: list[str]) -> str | None:
    wanted = {fold(name) for name in names}
    found = [column for column in columns if fold(column) in wanted]
    if len(found) > 1:
        raise BadInput(
            f"the columns {found[0]!r} and {found[1]!r} could both be the `{role}`.",
            WayOut("give_column", role=role, column=found[0]),
        )
    return found[0] if found else None
