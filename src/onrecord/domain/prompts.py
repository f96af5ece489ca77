"""Prompt templates: Jinja in a sandbox, where a missing variable is an error and a value is never markup."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from onrecord.domain.cases import Roles, Row
from onrecord.domain.conversations import Message, content_parts_in, conversation_in, from_cell
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.field_paths import with_inputs
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.values import as_text

_TOO_LONG = f"The rendered prompt is over {MAX_VALUE_BYTES // MIB} MiB, which is the limit. Shorten it."
_ONE_EXPRESSION = re.compile(r"\{\{([^{}]*)\}\}")


class _Environment(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(["*", "**"])

    def getattr(self, obj: Any, attribute: str) -> Any:
        # `row.items` means the column, not the method of a dict.
        return obj[attribute] if isinstance(obj, dict) and attribute in obj else super().getattr(obj, attribute)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for repeated, times in ((left, right), (right, left)):
            if isinstance(repeated, str | list) and isinstance(times, int) and len(repeated) * times > MAX_VALUE_BYTES:
                raise BadInput(_TOO_LONG)
        return super().call_binop(context, operator, float(left) if operator == "**" else left, right)


def _printed(value: Any) -> str:
    if type(value) is str:
        return value
    return str(value) if isinstance(value, Undefined) else as_text(value)


@cache
def _environment() -> _Environment:
    environment = _Environment(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_printed)
    environment.globals.clear()  # or a missing column named `range` would render as a function
    del environment.filters["random"]
    environment.filters["tojson"] = lambda value: as_text([value])[1:-1]  # Jinja's own escapes for HTML
    return environment


class _Cell(str):
    """A dataset's text that spells a conversation.

    An application's variables are never read so, or its users could write the system's turns.
    """

    value: Any

    def __getitem__(self, key: Any) -> Any:
        return self.value[key]


def templates_in(value: Any) -> Iterator[str]:
    """Yields each text in a prompt's messages that is a template."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        items = value if isinstance(value, list) else (item for key, item in value.items() if key != "role")
        yield from (text for item in items for text in templates_in(item))


def _column_in(message: Message) -> Callable[..., Any] | None:
    """Gives a function for the value of a user's message that is one variable and nothing else."""
    text = message.get("content")
    if message["role"] != "user" or not isinstance(text, str) or not (found := _ONE_EXPRESSION.fullmatch(text.strip())):
        return None
    match _environment().parse(found[0]).body:
        case [nodes.Output(nodes=[nodes.Name() | nodes.Getattr() | nodes.Getitem()])]:
            return _environment().compile_expression(found[1].strip("-+"))
    return None


class Prompt:
    """A prompt version, ready to render."""

    def __init__(self, messages: list[Message]) -> None:
        environment = _environment()
        self.messages = messages
        self.variables: set[str] = set()
        self._templates: dict[str, Template] = {}
        try:
            for text in templates_in(messages):
                if "{" in text or "\r" in text:  # any other renders as itself
                    self.variables |= meta.find_undeclared_variables(tree := environment.parse(text))
                    self._templates[text] = environment.from_string(tree)
            self._columns = [_column_in(message) for message in messages]
        except TemplateSyntaxError as error:
            raise BadInput(
                f"Line {error.lineno} of the template cannot be read: {error.message}. Write a column whose name has "
                'spaces as {{ row["Its name"] }}, and put literal {{, {% or {# inside {% raw %}…{% endraw %}.'
            ) from None

    def render(self, /, **variables: Any) -> list[Message]:
        """Gives the messages. A user's message that is only a variable takes its turns, if that is a conversation."""
        rendered: list[Message] = []
        room = MAX_VALUE_BYTES

        def filled(value: Any) -> Any:
            nonlocal room
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            if isinstance(value, list):
                return [filled(item) for item in value]
            if not isinstance(value, str):
                return value
            pieces = []
            for piece in self._templates[value].generate(variables) if value in self._templates else [value]:
                if (room := room - len(piece)) < 0:
                    raise BadInput(_TOO_LONG)
                pieces.append(piece)
            return "".join(pieces)

        try:
            for message, column in zip(self.messages, self._columns, strict=True):
                as_one = filled(message)  # which also holds a conversation to the limit
                value = column and column(variables)
                value = value.value if isinstance(value, _Cell) else value
                parts = content_parts_in(value)
                rendered += conversation_in(value) or [as_one | {"content": parts} if parts else as_one]
        except BadInput:
            raise
        except Exception as error:
            for name in sorted(self.variables - variables.keys()):
                if repr(name) in str(error):
                    known = variables.keys() - {"row"}
                    raise BadInput(f"The prompt uses {name!r}, which is missing. {suggestion(name, known)}") from None
            raise BadInput(f"The prompt cannot be rendered: {error}.") from None
        return rendered


def variables_of(row: Row, roles: Roles) -> Mapping[str, Any]:
    """Gives a template each column, role and field of `inputs` by its name, and the whole as `row`."""
    row = {name: _cell(value) for name, value in row.items()}
    by_role: Row = {role: row[column] for role, column in roles.items() if column in row}
    return {**with_inputs(row), "row": row, **by_role, **row}


def _cell(value: Any) -> Any:
    if (read := from_cell(value)) is value:
        return value
    cell = _Cell(value)
    cell.value = read
    return cell
