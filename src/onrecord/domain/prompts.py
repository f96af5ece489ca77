"""Prompt templates: Jinja in a sandbox, where a missing variable is an error and a value is never markup."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from jinja2 import StrictUndefined, TemplateSyntaxError, Undefined, meta
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from onrecord.domain.calls import Message
from onrecord.domain.cases import Roles, Row
from onrecord.domain.errors import BadInput, suggestion
from onrecord.domain.field_paths import with_inputs
from onrecord.domain.limits import MAX_VALUE_BYTES, MIB
from onrecord.domain.values import as_text

_TOO_LONG = f"The rendered prompt is over {MAX_VALUE_BYTES // MIB} MiB, which is the limit. Shorten it."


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


class Prompt:
    """A prompt version, ready to render."""

    def __init__(self, messages: list[Message]) -> None:
        environment = _environment()
        self.messages = messages
        self.variables: set[str] = set()
        try:
            parsed = [environment.parse(message["content"]) for message in messages]
            for tree in parsed:
                self.variables |= meta.find_undeclared_variables(tree)
            self._templates = [environment.from_string(tree) for tree in parsed]
        except TemplateSyntaxError as error:
            raise BadInput(
                f"Line {error.lineno} of the template cannot be read: {error.message}. Write a column whose name has "
                'spaces as {{ row["Its name"] }}, and put literal {{, {% or {# inside {% raw %}…{% endraw %}.'
            ) from None

    def render(self, /, **variables: Any) -> list[Message]:
        rendered, room = [], MAX_VALUE_BYTES
        try:
            for message, template in zip(self.messages, self._templates, strict=True):
                pieces = []
                for piece in template.generate(variables):
                    if (room := room - len(piece)) < 0:
                        raise BadInput(_TOO_LONG)
                    pieces.append(piece)
                rendered.append(message | {"content": "".join(pieces)})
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
    by_role: Row = {role: row[column] for role, column in roles.items() if column in row}
    return {**with_inputs(row), "row": row, **by_role, **row}
