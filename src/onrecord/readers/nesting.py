"""Finds the roles of a dataset whose rows are nested, or are laid out as another tool writes them."""

import re
from collections.abc import Iterable
from typing import Any

from onrecord.domain.cases import Role, Roles, Row
from onrecord.domain.field_paths import INPUT_WRAPPERS
from onrecord.domain.values import is_blank
from onrecord.readers.roles import find_roles, fold

_DEEPEST, _MOST_PATHS = 4, 2000
_WHOLE_CASE = ("item", "row")  # the wrappers that hold the label too
_OUTPUT_WRAPPERS = ("reference_outputs", "outputs")
_ANSWER_FIELDS = ("answer", "output", "response", "text", "content", "completion", "message")
_LABELS_OF_AN_ITEM = ("ideal", "target", "correct_label", "correct_answer")
_PREFIXED = re.compile(r"(input|output|metadata)s?[._ ](.+)", re.IGNORECASE)


class Shape:
    """The fields that the rows' objects have, by path."""

    def __init__(self) -> None:
        self._fields: dict[str, dict[str, None]] = {}
        self._plain: set[str] = set()  # paths that hold something other than an object in some row
        self.paths: list[str] = []  # of the nested fields
        self.last_roles: set[Any] = set()  # who speaks last in each row's `messages`; None where that is not text
        self._ends_in_a_reply: dict[str, bool] = {}  # by path of a list, whether the assistant's text always ends it

    def add(self, row: Row) -> None:
        for column, value in row.items():
            self._add(column, value, 1)
        if isinstance(turns := row.get("messages"), list) and turns:
            last = turns[-1] if isinstance(turns[-1], dict) else {}
            self.last_roles.add(str(last.get("role")) if isinstance(last.get("content"), str) else None)

    def _add(self, path: str, value: Any, depth: int) -> None:
        if path.endswith(".messages") and not is_blank(value):
            self._ends_in_a_reply[path] = self._ends_in_a_reply.get(path, True) and _ends_in_a_reply(value)
        if not isinstance(value, dict) or depth > _DEEPEST:
            if path not in self._plain and not is_blank(value):
                self._plain.add(path)
            return
        known = self._fields.setdefault(path, {})
        for key, item in value.items():
            if key not in known and len(self.paths) < _MOST_PATHS:
                known[key] = None
                self.paths.append(f"{path}.{key}")
            if key in known:
                self._add(f"{path}.{key}", item, depth + 1)

    def ends_in_a_reply(self, path: str) -> bool:
        return self._ends_in_a_reply.get(path, False)

    def is_mixed(self, path: str) -> bool:
        return path in self._plain and path in self._fields

    def fields(self, path: str) -> list[str]:
        """Returns the fields at a path that holds an object wherever it holds anything."""
        return [] if path in self._plain else list(self._fields.get(path, ()))


def _ends_in_a_reply(turns: Any) -> bool:
    last = turns[-1] if isinstance(turns, list) and isinstance(turns[-1], dict) else {}
    is_text = isinstance(last.get("content"), str) and not is_blank(last["content"]) and not last.get("tool_calls")
    return is_text and last.get("role", last.get("type")) in ("assistant", "ai")


def nested_roles(columns: list[str], shape: Shape, chosen: Roles) -> Roles:
    """Returns the roles that were chosen or that columns' names give, and then those that the layout gives."""
    roles = find_roles(columns, chosen)
    taken = {column for role, column in chosen.items() if role not in ("id", "subject")}
    for role, path in (_of_conversation(columns, shape, roles) | _of_prefixes(columns)).items():
        if path not in taken:
            roles.setdefault(role, path)
    has_own_columns = (roles.keys() - chosen.keys()) & {"question", "expected"}
    for wrapper in (column for name in INPUT_WRAPPERS for column in columns if column.lower() == name):
        if not shape.fields(wrapper) or (wrapper.lower() in _WHOLE_CASE and has_own_columns):
            continue
        for role, path in _inside(wrapper, shape, chosen).items():
            if role not in chosen and roles.get(role, wrapper) == wrapper and path not in taken:
                roles[role] = path
    if "expected" not in chosen and (label := _label(columns, shape, roles)) and label not in taken:
        roles["expected"] = label
    return {role: roles[role] for role in ("id", "question", "context", "expected", "subject") if role in roles}


def _inside(wrapper: str, shape: Shape, chosen: Roles) -> Roles:
    fields = shape.fields(wrapper)
    is_whole_case = wrapper.lower() in _WHOLE_CASE
    wanted: set[Role] = {"question", "context", *(("id", "expected") if is_whole_case else ())}
    wanted |= {"expected"} if wrapper == "vars" else set()
    found = find_roles(fields, {}, wanted - chosen.keys())
    if "messages" in fields:
        found.setdefault("question", "messages")
    elif len(fields) == 1 and not found and not is_whole_case:
        found["question"] = fields[0]
    if is_whole_case and (label := _first(_LABELS_OF_AN_ITEM, fields)):
        found.setdefault("expected", label)
    return {role: f"{wrapper}.{field}" for role, field in found.items()}


def _label(columns: list[str], shape: Shape, roles: Roles) -> str | None:
    if label := roles.get("expected"):
        # An object there may well be the label itself, so only a bare wrapper around an answer is opened.
        fields = shape.fields(label)
        is_wrapper = (len(fields) == 1 and _named_answer(fields)) or {"role", "content"} <= {*fields}
        return _answer_in(label, shape) if fold(label) == "expectedoutput" and is_wrapper else label
    if (wrapper := _first(_OUTPUT_WRAPPERS, columns)) and ("inputs" in columns or shape.fields(wrapper)):
        return _answer_in(wrapper, shape)
    if _first(["input"], columns) and (label := _first(("ideal", "target"), columns)):
        return label
    return "answers.text" if "text" in shape.fields("answers") else None


def _answer_in(path: str, shape: Shape, *, is_outermost: bool = True) -> str:
    """Follows a path down to the answer. An object with several fields and no answer among them is the label."""
    fields = shape.fields(path)
    if shape.ends_in_a_reply(path):  # the state of a LangGraph agent
        return f"{path}[-1].content"
    if {*fields} == {"type", "data"}:  # a LangChain message
        return f"{path}.data.content" if "content" in shape.fields(f"{path}.data") else path
    if "content" in fields and {"role", "type", "additional_kwargs"} & {*fields}:
        return f"{path}.content"
    inner = is_outermost and (_named_answer(fields) or (len(fields) == 1 and fields[0]))
    return _answer_in(f"{path}.{inner}", shape, is_outermost=False) if inner else path


def _named_answer(fields: list[str]) -> str | None:
    return find_roles(fields, {}, {"expected"}).get("expected") or _first(_ANSWER_FIELDS, fields)


def _first(names: Iterable[str], among: list[str]) -> str | None:
    return next((found for name in names for found in among if fold(found) == fold(name)), None)


def _of_conversation(columns: list[str], shape: Shape, roles: Roles) -> Roles:
    """Reads a fine-tuning file, in which the assistant's last turn is the label."""
    if "messages" not in columns or not shape.last_roles or "question" in roles:
        return {}
    if shape.last_roles == {"assistant"}:
        return {"question": "messages[:-1]", "expected": "messages[-1].content"}
    return {"question": "messages"}


def _of_prefixes(columns: list[str]) -> Roles:
    """Reads a table in which each column is named like `input_question` or `outputs.answer`, as LangSmith's are."""
    parts: dict[str, dict[str, str]] = {"input": {}, "output": {}, "metadata": {}}
    for column in columns:
        if found := _PREFIXED.fullmatch(column):
            parts[found[1].lower()][found[2].lower()] = column
        elif fold(column) not in ("id", "metadata", "split", "splits"):
            return {}
    inputs, outputs = parts["input"], parts["output"]
    if not inputs or not outputs:
        return {}
    roles = {role: inputs[name] for role, name in find_roles([*inputs], {}, {"question", "context"}).items()}
    if len(inputs) == 1 and not roles:
        roles["question"] = next(iter(inputs.values()))
    if label := next(iter(outputs)) if len(outputs) == 1 else _named_answer([*outputs]):
        roles["expected"] = outputs[label]
    return roles
