"""Names a case of a dataset by what it asks."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from onrecord.domain.assets import Asset
from onrecord.domain.cases import Row
from onrecord.domain.conversations import question_in, without_base64
from onrecord.domain.executions import Setup, WorkflowExecution
from onrecord.domain.values import as_text, is_blank
from onrecord.store.assets import roles_of
from onrecord.store.store import Store

_LONGEST_NAME = 200


def question_columns(store: Store, dataset: Asset, setup: Setup) -> list[str]:
    """Lists the columns that hold a case's question.

    Where none has that role, they are those that the set-up reads, but never the expected answer or an id.
    """
    roles, frozen = roles_of(dataset), setup.configuration
    if "question" in roles:
        return [roles["question"]]
    spare = [name for name in dataset.spec["columns"] if name not in roles.values()]
    if frozen.adapter == "prompt":
        template = as_text([one["content"] for one in store.get(Asset, frozen.prompts[""].id).spec["messages"]])
        spare = [name for name in spare if re.search(rf"\{{[{{%][^}}]{{0,200}}\b{re.escape(name)}\b", template)]
    return ([] if frozen.adapter == "column" else spare) or ([roles["context"]] if "context" in roles else [])


def question_of(row: Row, columns: list[str]) -> Any:
    """Returns the question as a person would read it, or None if the row has none."""
    filled = {name: row[name] for name in columns if not is_blank(row.get(name))}
    if len(filled) == 1:
        [value] = filled.values()
        return question_in(value) or without_base64(value)
    return "\n".join(f"{name}: {as_text(without_base64(value))}" for name, value in filled.items()) or None


def case_namer(store: Store) -> Callable[[WorkflowExecution, Any], str | None]:
    """Gives a function that names an execution's case in one line, from its input. It gives None if that is no row."""

    @cache
    def columns(dataset_id: str, setup_id: str) -> tuple[list[str], str | None]:
        dataset = store.get(Asset, dataset_id)
        return question_columns(store, dataset, store.get(Setup, setup_id)), roles_of(dataset).get("id")

    def name(execution: WorkflowExecution, row: Any) -> str | None:
        place = execution.saw[0]
        if not place.owner.startswith(f"{Asset.prefix}_") or not isinstance(row, dict):
            return None
        asking, id_column = columns(place.owner, execution.setup_id)
        if question := " ".join(as_text(question_of(row, asking))[: 4 * _LONGEST_NAME].split()):
            return question if len(question) <= _LONGEST_NAME else question[: _LONGEST_NAME - 1] + "…"
        return f"Case {as_text(row[id_column]) if id_column else place.position + 1}"

    return name


def case_name_of(store: Store, execution_id: str) -> str | None:
    execution = store.get(WorkflowExecution, execution_id)
    return case_namer(store)(execution, store.seen(execution.saw[:1])[0].value)
